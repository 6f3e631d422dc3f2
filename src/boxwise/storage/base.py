"""The contract of a store: an append-only list of events."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from boxwise.history.events import Event


class Store(Protocol):
    def read(self, after: int) -> list[Event]:
        """Every event but the first `after`."""

    def append(self, events: Sequence[Event], after: int, leases: Mapping[int, float] | None = None) -> bool:
        """Add all of `events` durably, or none and return False if the log has grown beyond `after` events.

        `leases` are the seconds that these events grant to trials. A store with a clock of its own starts them too.
        """

    def write_lock(self) -> AbstractContextManager[object]:
        """Keep other writers waiting until the next `append`, so that it wins. Only for a moment."""

    def decision_lock(self) -> AbstractContextManager[object]:
        """Wait for others who have taken a turn, and for nobody else. This saves work; `append` alone settles races."""

    def renew(self, numbers: Sequence[int], seconds: float) -> None:
        """Make the leases of these trials last this long from now. Leases are kept beside the log, not in it."""

    def leased(self) -> set[int]:
        """The trials whose leases have time left, by the store's own clock."""

    def close(self) -> None: ...
