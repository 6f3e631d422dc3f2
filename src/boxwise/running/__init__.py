"""Running objectives for a study."""
