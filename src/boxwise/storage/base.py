"""The contract of a store: an append-only list of events."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from boxwise.history.events import Event


class Store(Protocol):
    def read(self, after: int) -> list[Event]:
        """The events that follow the first `after`."""

    def append(self, events: Sequence[Event], after: int, leases: Mapping[int, float] | None = None) -> bool:
        """Add all of `events` durably, or none and return False if the log has grown beyond `after` events.

        `leases` maps trial numbers to seconds. A store with its own clock starts them in the same transaction.
        """

    def write_lock(self) -> AbstractContextManager[object]:
        """Block other writers until the next `append`, so that it cannot conflict. Hold it only briefly."""

    def decision_lock(self) -> AbstractContextManager[object]:
        """Let one process at a time choose a trial. It only avoids wasted work: `append` detects every conflict."""

    def renew(self, numbers: Sequence[int], seconds: float) -> None:
        """Make the leases of these trials last this long from now. Leases are kept beside the log, not in it."""

    def leased(self) -> set[int]:
        """The trials whose leases have time left, by the store's own clock."""

    def close(self) -> None: ...
