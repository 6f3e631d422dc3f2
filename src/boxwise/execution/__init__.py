"""Running objectives for a study: the loop, its scheduler, failures, leases and checkpoints."""
