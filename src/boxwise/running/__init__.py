"""Running objectives for a study. `loop` hands tasks to a crew: this process, worker processes or an executor."""
