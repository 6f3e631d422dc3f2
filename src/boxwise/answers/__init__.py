"""What a study tells its user."""
