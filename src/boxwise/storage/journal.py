"""A store together with the history folded from it. Writers decide outside any lock, and retry if they lose a race."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from boxwise.errors import InputError
from boxwise.record.events import Created, Event
from boxwise.record.history import History
from boxwise.spaces import Parameter, Space, space_from_json
from boxwise.storage import Store


class Journal:
    """Opens the study in `store`. If there is none yet, the first `write` creates it."""

    def __init__(self, store: Store, space: Space | None, direction: str | None) -> None:
        self.store = store
        self._length = 0
        events = store.read(0)
        if events:
            created = events[0]
            assert isinstance(created, Created)
            self._check_same(created, space, direction)
            if space is None or list(space.to_json()["parameters"]) != list(created.space["parameters"]):
                space = space_from_json(created.space)
            direction = created.direction
        assert space is not None
        self.history = History(space, direction or "minimize")
        self._apply(events)

    @property
    def is_new(self) -> bool:
        return self._length == 0

    def sync(self) -> History:
        """The history, with whatever other processes have added."""
        self._apply(self.store.read(self._length))
        return self.history

    def write(self, plan: Callable[[History], Sequence[Event]]) -> list[Event]:
        """Log the events that `plan` makes from the latest history. It runs again if another writer gets in first."""
        while events := list(plan(self.sync())):
            if self.is_new:
                events.insert(0, Created(self.history.space.to_json(), self.history.direction))
            if self.store.append(events, self._length):
                self._apply(events)
                break
            if self.is_new:
                created = self.store.read(0)[0]
                assert isinstance(created, Created)
                self._check_same(created, self.history.space, self.history.direction)
        return events

    def _apply(self, events: Sequence[Event]) -> None:
        for event in events:
            self.history.apply(event)
            self._length += 1

    def _check_same(self, created: Created, space: Space | None, direction: str | None) -> None:
        remedy = "go back to that, or start a new study with another name or file"
        if direction not in (None, created.direction):
            raise InputError(
                f"direction is {direction!r}, but the study in {self.store} is to {created.direction}; {remedy}"
            )
        if space is not None and (difference := _difference(space.to_json(), created.space)):
            raise InputError(f"the space differs from the one in {self.store}, {difference}; {remedy}")


def _difference(given: dict[str, Any], stored: dict[str, Any]) -> str | None:
    def differ(one: Any, other: Any) -> bool:
        return json.dumps(one, sort_keys=True) != json.dumps(other, sort_keys=True)

    for name in stored["parameters"] | given["parameters"]:
        if name not in stored["parameters"]:
            return f"which has no {name!r}"
        if differ(given["parameters"].get(name), stored["parameters"][name]):
            return f"where {name!r} is {Parameter.from_json(stored['parameters'][name])}"
    return "which has other pool rows" if differ(given.get("rows"), stored.get("rows")) else None
