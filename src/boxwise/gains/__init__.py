"""What going on would buy."""
