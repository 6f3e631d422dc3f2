"""Running a user's program as an objective, and reading its metric from its output."""
