"""The seconds that trials take, and those that boxwise takes between them."""

import time


class Stopwatch:
    """Times the trials that this process hands out, and its own work until a log entry carries those seconds."""

    def __init__(self) -> None:
        self._banked = self._since = 0.0
        self._handed_out: dict[int, float] = {}

    def __enter__(self) -> "Stopwatch":
        self._since = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self._banked = self.unbilled

    @property
    def unbilled(self) -> float:
        return self._banked + time.perf_counter() - self._since

    def hand_out(self, number: int, billed: float) -> None:
        self._banked -= billed
        self._handed_out[number] = time.perf_counter()

    def since_handed_out(self, number: int) -> float | None:
        since = self._handed_out.get(number)
        return None if since is None else time.perf_counter() - since

    def take_back(self, number: int) -> None:
        self._handed_out.pop(number, None)
