"""A store that lasts as long as its process."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from boxwise.history.events import Event


class MemoryStore:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._lease_ends: dict[int, float] = {}

    def __str__(self) -> str:
        return "memory"

    def read(self, after: int) -> list[Event]:
        return self._events[after:]

    def append(self, events: Sequence[Event], after: int, leases: Mapping[int, float] | None = None) -> bool:
        if len(self._events) != after:
            return False
        self._events += events
        return True

    def write_lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    decision_lock = write_lock

    def renew(self, numbers: Sequence[int], seconds: float) -> None:
        self._lease_ends.update(dict.fromkeys(numbers, time.monotonic() + seconds))

    def leased(self) -> set[int]:
        now = time.monotonic()
        return {number for number, end in self._lease_ends.copy().items() if end > now}

    def close(self) -> None:
        pass
