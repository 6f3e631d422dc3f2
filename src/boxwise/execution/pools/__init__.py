"""Where trials run: in this process, in worker processes, or on the user's executor."""
