"""A store together with the history that is rebuilt from its events."""

import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from boxwise.errors import InputError, StorageError
from boxwise.history.events import Created, Event, Reshaped, Resumed, Started
from boxwise.history.history import History
from boxwise.history.trials import State
from boxwise.spaces import Space
from boxwise.spaces.tree import is_active
from boxwise.storage import Store
from boxwise.storage.conflicts import PendingDecision
from boxwise.storage.replay import Replay
from boxwise.storage.unsaved import UnsavedResults

EventBuilder = Callable[[History], Sequence[Event]]

_OR_NEW_STUDY = "or start a new study with another name or file"


class Journal:
    """Opens the study in `store`. The first `write` creates it, or changes its space to the one given.

    One thread at a time may call it. `history` is replaced by another object when the space changes.
    """

    def __init__(
        self, store: Store, space: Space | None, direction: str | None, default_direction: str = "minimize"
    ) -> None:
        self.store, self._direction, self._default_direction = store, direction, default_direction
        self._requested_space = space  # until it is in the log
        self._needs_shared_parameter, self._keeps_results = True, False
        self._is_shared = False  # whether another writer has been seen
        self.unsaved = UnsavedResults()
        self._setup_events: list[Event] = []  # what the next write must log first: the study, or its new space
        self._length = 0
        self._load()

    @property
    def history(self) -> History:
        return self._replay.history

    @property
    def is_new(self) -> bool:
        return self._length == 0

    @property
    def is_reshaping(self) -> bool:
        """Whether `history` is on a space that is not in the log yet."""
        return bool(self._setup_events)

    def sync(self) -> History:
        """The history, with whatever other processes have added."""
        self._catch_up()
        return self.history

    def write(self, build_events: EventBuilder, *, keep: bool = False) -> list[Event]:
        """Log the events built from the latest history. `build_events` must be quick, and may run more than once.

        With `keep`, a write that fails goes to `unsaved`, and is tried again before each later write.
        """
        try:
            self.flush()
            return self._write(build_events)
        except StorageError:
            if keep:
                self.unsaved.keep(lambda: self._write(build_events))
            raise

    def decide(self, build_events: EventBuilder) -> list[Event]:
        """Like `write`, for a slow `build_events`. Decisions run one at a time, and never block other writes."""
        self.flush()
        while True:
            with self.store.decision_lock() if self._is_shared else nullcontext():
                if not (events := list(build_events(self.sync()))):
                    return events
                decided = PendingDecision(events, self.history)
                with self.store.write_lock() if self._is_shared else nullcontext():
                    missed = self._catch_up() if self._is_shared else []
                    if decided.is_still_valid(missed, self.history) and self._append(events):
                        return events

    def reshape(self, space: Space, build_events: EventBuilder, keep_results: bool) -> None:
        """Search `space` from now on. `build_events` sees the new space; if it raises, nothing changes."""
        self.flush()
        self._requested_space, self._needs_shared_parameter, self._keeps_results = space, False, keep_results
        try:
            self._load()
            self._write(build_events)
        except BaseException:
            self._requested_space, self._is_consistent = None, False
            raise

    def flush(self) -> None:
        """Save the results that could not be stored earlier."""
        self.unsaved.flush()

    def _write(self, build_events: EventBuilder) -> list[Event]:
        while (events := list(build_events(self.sync()))) or self._setup_events:
            with self.store.write_lock() if self._is_shared else nullcontext():
                if self._is_shared and self._catch_up():
                    events = list(build_events(self.history))
                if self._append(events):
                    break
        self._requested_space = None
        return events

    def _append(self, events: list[Event]) -> bool:
        logged = [*self._setup_events, *events]
        if logged and not self.store.append(logged, self._length, _leases(events, self.history)):
            self._is_shared = True
            return False
        self._apply(events, len(logged))
        self._setup_events = []
        return True

    def _catch_up(self) -> list[Event]:
        if not self._is_consistent:
            self._load()
        if events := self.store.read(self._length):
            self._is_shared = True
            if self._setup_events or any(isinstance(event, Reshaped) for event in events):
                self._load()
            else:
                self._apply(events, len(events))
        return events

    def _apply(self, events: Sequence[Event], logged: int) -> None:
        self._is_consistent = False  # Ctrl-C half way would leave a history that matches no length of the log
        for event in events:
            self._replay.apply(event)
        self._length += logged
        self._is_consistent = True

    def _load(self) -> None:
        self._is_consistent = False
        with no_garbage_collection():
            events = self.store.read(0)
            space = self._requested_space
            setup_events: list[Event] = []
            if not events:
                assert space is not None
                setup_events = [Created(space.to_json(), self._direction or self._default_direction)]
            else:
                self._check_direction(events[0])
                stored = next(event.space for event in reversed(events) if isinstance(event, Created | Reshaped))
                if space is not None and _as_text(space.to_json()) != _as_text(stored):
                    self._check_shared_parameter(space, stored)
                    setup_events = [Reshaped(space.to_json(), self._keeps_results)]
                elif space is not None and list(space.parameters) != list(stored["parameters"]):
                    space = None  # the stored order keeps the suggestions the same
            replay, length = Replay([*events, *setup_events], space), len(events)
            del events  # before the garbage collector is enabled and scans them
        if length and setup_events:
            self._check_history_fits(replay, stored)
        self._replay: Replay = replay
        self._setup_events, self._length, self._is_consistent = setup_events, length, True

    def _check_direction(self, created: Event) -> None:
        assert isinstance(created, Created)
        if self._direction not in (None, created.direction):
            raise InputError(
                f"direction is {self._direction!r}, but the study in {self.store} is to {created.direction}; "
                f"use that direction, {_OR_NEW_STUDY}"
            )

    def _check_shared_parameter(self, space: Space, stored: dict[str, Any]) -> None:
        if self._needs_shared_parameter and not space.parameters.keys() & stored["parameters"].keys():
            raise InputError(
                f"the space has no parameter in common with the study in {self.store}, which has "
                f"{', '.join(stored['parameters']):.200}; check the path, {_OR_NEW_STUDY}"
            )

    def _check_history_fits(self, replay: Replay, stored: dict[str, Any]) -> None:
        history, space = replay.history, replay.history.space
        for name, parameter in space.parameters.items():
            if name not in stored["parameters"] and name not in replay.defaults:
                for trial in history.trials:
                    if name not in trial.params and trial.state != State.LOST and is_active(parameter, trial.params):
                        raise InputError(
                            f"trial {trial.number} in {self.store} has no {name!r}; give that parameter the value "
                            f"that earlier trials ran with, as in {type(parameter).__name__}(..., default=...), "
                            f"{_OR_NEW_STUDY}"
                        )
        for name, full in (history.settings.fidelity or {}).items():
            if name not in space.parameters or not space.parameters[name].contains(full):
                raise InputError(
                    f"the space leaves out {name}={full!r}, the full fidelity of the study in {self.store}; "
                    f"keep that value in the space, {_OR_NEW_STUDY}"
                )


def _leases(events: Sequence[Event], history: History) -> dict[int, float]:
    started = enumerate((event for event in events if isinstance(event, Started)), len(history.trials))
    resumed = [(event.number, event) for event in events if isinstance(event, Resumed)]
    grants: list[tuple[int, Started | Resumed]] = [*started, *resumed]
    return {number: grant.lease for number, grant in grants if grant.lease}


def _as_text(space: dict[str, Any]) -> str:
    return json.dumps(space, sort_keys=True)


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """A long log makes a million objects and no cycles; looking for cycles would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
