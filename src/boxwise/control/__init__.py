"""Ask and tell: settings, the chosen parts, each decision, and the only writer of the log."""
