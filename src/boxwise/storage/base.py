"""The contract of a store: an append-only list of events."""

from collections.abc import Sequence
from typing import Protocol

from boxwise.record.events import Event


class Store(Protocol):
    def read(self, after: int) -> list[Event]:
        """Every event but the first `after`."""

    def append(self, events: Sequence[Event], after: int) -> bool:
        """Add all of `events` durably, or none and return False if the log has grown beyond `after` events."""

    def close(self) -> None: ...
