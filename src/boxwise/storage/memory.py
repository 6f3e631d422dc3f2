"""A store that lasts as long as its process."""

from collections.abc import Sequence

from boxwise.record.events import Event


class MemoryStore:
    def __init__(self) -> None:
        self._events: list[Event] = []

    def __str__(self) -> str:
        return "memory"

    def read(self, after: int) -> list[Event]:
        return self._events[after:]

    def append(self, events: Sequence[Event], after: int) -> bool:
        if len(self._events) != after:
            return False
        self._events += events
        return True

    def close(self) -> None:
        pass
