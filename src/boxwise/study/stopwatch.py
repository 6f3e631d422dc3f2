"""Wall-clock time of trials, and of boxwise's own work between them (the overhead)."""

import time


class Stopwatch:
    """Times the trials that this process starts. Time spent inside `with stopwatch:` counts as overhead."""

    def __init__(self) -> None:
        self._overhead = self._entered_at = 0.0
        self._started_at: dict[int, float] = {}

    def __enter__(self) -> "Stopwatch":
        self._entered_at = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self._overhead = self.unlogged_overhead

    @property
    def unlogged_overhead(self) -> float:
        """The seconds of overhead that no event has recorded yet. Read it inside the `with` block."""
        return self._overhead + time.perf_counter() - self._entered_at

    def start_trial(self, number: int, logged_overhead: float) -> None:
        self._overhead -= logged_overhead
        self._started_at[number] = time.perf_counter()

    def elapsed(self, number: int) -> float | None:
        """The seconds since this process started the trial. None if it did not, or the trial has been told."""
        started_at = self._started_at.get(number)
        return None if started_at is None else time.perf_counter() - started_at

    def stop_trial(self, number: int) -> None:
        self._started_at.pop(number, None)
