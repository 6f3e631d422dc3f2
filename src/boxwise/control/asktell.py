"""Ask and tell: the only writer of a study's log. Each call reads the log, decides, and appends."""

import secrets
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from boxwise.control.decision import Start, decide
from boxwise.control.parts import MissingPartError, Parts
from boxwise.control.settings import Changes, Settings, check_direction
from boxwise.errors import InputError, StorageError
from boxwise.inference.beliefs import Beliefs, fit_objective
from boxwise.inference.context import THOROUGH, Context
from boxwise.inference.costs import KnownCosts
from boxwise.inference.observations import Observations
from boxwise.maths.threads import one_blas_thread
from boxwise.policies.per_cost import FrontPoint, improvement_front
from boxwise.record.events import Configured, Enqueued, Event, Finished, Noted, Started, Stopped, to_record
from boxwise.record.history import History
from boxwise.record.outcomes import charge, may_replace, read_cost, read_value
from boxwise.record.trials import CostSource, Recommendation, Result, State, StopReason, Trial
from boxwise.spaces import SpaceLike, as_space
from boxwise.storage import Location, open_store
from boxwise.storage.journal import Journal
from boxwise.values import Params, is_subset, plain


class AskTell:
    def __init__(
        self,
        space: SpaceLike | None,
        *,
        direction: str | None = None,
        storage: Location | None = None,
        name: str | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        check_direction(direction)
        changes = Changes(settings)
        searched = None if space is None and storage is not None else as_space(space or {})
        self._journal = Journal(open_store(storage, name, create=searched is not None), searched, direction)
        self._observations = Observations(self._journal.history)
        self._given_parts: dict[str, Any] = {}
        self._known_costs: KnownCosts | None = None
        self._lock = threading.RLock()
        self._handed_out: dict[int, float] = {}  # when, for each pending trial
        self._stopwatch = _Stopwatch()
        self._configure(changes)

    def configure(self, **settings: Unpack[Settings]) -> None:
        """Change settings, such as `budget`, for the rest of the study."""
        self._configure(Changes(settings))

    def ask(self, *, owner: str | None = None) -> Trial | None:
        """The next trial, or None if nothing is worth starting. Unless trials are pending, `stop_reason` says why.

        `owner` is for `optimize`, which names its process so that the trial can be released if that process dies.
        """

        def plan(history: History) -> list[Event]:
            with one_blas_thread():
                decision = decide(self._beliefs(), self._parts())
            if isinstance(decision, Start):
                return [Started(**vars(decision), at=time.time(), overhead=self._stopwatch.unbilled, owner=owner)]
            return [] if decision is None else _stopping(history, decision)

        with self._lock, self._stopwatch:
            match self._journal.write(plan):
                case [Started(overhead=overhead)]:
                    trial = own_copy(self._journal.history.trials[-1])
                    self._stopwatch.bill(overhead)
                    self._handed_out[trial.number] = time.perf_counter()
                    return trial
            return None

    def tell(
        self,
        trial: Trial | int,
        value: float | Result | None,
        cost: float | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        notes: Any = None,
    ) -> Trial:
        """Record a result durably. None, NaN or an infinity is a failure.

        Without `cost`, the known cost is charged, or else the seconds since `ask`. `params` gives the values that ran,
        where they differ from those suggested.
        """
        value, cost, notes = _unpack(value, cost, notes)
        number, error = read_value(f"trial {getattr(trial, 'number', trial)}", value)
        return self._finish(trial, State.FAILED if error else State.COMPLETE, number, cost, error, notes, params)

    def fail(self, trial: Trial | int, cost: float | None = None, *, error: object = None, notes: Any = None) -> Trial:
        """Record that a trial gave no result. It is charged, and the search keeps away from its params."""
        text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else str(error or "it failed")
        return self._finish(trial, State.FAILED, None, cost, text, notes)

    def abandon(self, trial: Trial | int, cost: float | None = None, *, error: str = "it was abandoned") -> Trial:
        """Give up a pending trial without blaming its params, and free the budget that it reserved."""
        return self._finish(trial, State.LOST, None, cost, error)

    def add(
        self,
        params: Mapping[str, Any],
        value: float | Result | None,
        cost: float | None = None,
        *,
        charge: bool = True,
        notes: Any = None,
    ) -> Trial:
        """Record a result from elsewhere. Its cost counts as spent unless `charge` is off."""
        value, cost, notes = _unpack(value, cost, notes)
        space, label = self._journal.history.space, "the added result"
        checked, row = space.check(params)
        number, error = read_value(label, value)
        source = CostSource.REPORTED if cost is not None else CostSource.KNOWN if self._known_costs else None
        paid = read_cost(label, cost) if cost is not None else self._known_cost(checked)
        state = State.FAILED if error else State.COMPLETE

        def plan(history: History) -> list[Event]:
            now, index = time.time(), len(history.trials)
            finished = Finished(index, state, now, number, paid, source, bool(charge), error)
            return [Started(checked, row, "added", now), finished, *_noting(index, notes)]

        with self._lock:
            self._journal.write(plan)
            return own_copy(self._journal.history.trials[-1])

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Try these params next, unless they have been tried or the budget cannot pay for them."""
        waiting = Enqueued(*self._journal.history.space.fill(params))
        with self._lock:
            self._journal.write(lambda history: [waiting])

    def note(self, trial: Trial | int, notes: Any) -> None:
        """Attach notes to a trial at any time. A dict is merged into the notes that it has."""
        with self._lock:
            self._journal.write(lambda history: _noting(_look_up(history, trial).number, notes))

    def record_stop(self, reason: StopReason) -> None:
        """For whatever drives `ask` and `tell`: log why it ended, as `stop_reason`."""
        with self._lock:
            self._journal.write(lambda history: _stopping(history, reason))

    def close(self) -> None:
        """Release the database. Nothing is lost without this, since every result is written as it arrives."""
        self._journal.store.close()

    @property
    def history(self) -> History:
        """The study's whole state, for reading only."""
        with self._lock:
            return self._journal.sync()

    @property
    def recommended(self) -> Recommendation | None:
        """The finished trial that the model believes is best, which discounts a lucky one. None before any result."""
        with self._lock, one_blas_thread():
            history = self.history
            if history.best is None:
                return None
            self._observations.update()
            try:
                posterior = fit_objective(self._parts()["model"], history, self._observations)
            except MissingPartError:
                return None
            trial = history.trials[self._observations.scored()[0][posterior.recommended]]
            if trial.state != State.COMPLETE or not is_subset(history.settings.fidelity or {}, trial.params):
                trial = history.best
            belief = posterior.predict(self._observations.features[[trial.number]])
            predicted = history.sign * float(posterior.to_score(belief.mean)[0])
            return Recommendation(**vars(own_copy(trial)), predicted=predicted)

    def pareto_front(self) -> list[FrontPoint]:
        """The next trials that no other beats in both expected improvement and cost, cheapest first."""
        with self._lock, one_blas_thread():
            self._journal.sync()
            return improvement_front(Context(self._beliefs(), THOROUGH))

    def _configure(self, changes: Changes) -> None:
        def plan(history: History) -> list[Event]:
            stored = Configured(seed=secrets.randbits(32)) if self._journal.is_new else history.settings
            settings = changes.over(stored, history.space, has_trials=bool(history.trials))
            if not self._journal.is_new and to_record(settings) == to_record(stored) and not changes.parts:
                return []
            Parts(settings, self._given_parts | changes.parts).validate(history.space)
            return [settings] if self._journal.is_new or to_record(settings) != to_record(stored) else []

        with self._lock:
            history, known = self._journal.history, self._known_costs
            if source := changes.cost or (known is None and history.settings.cost_column):
                known = KnownCosts(history.space, source)
            self._journal.write(plan)
            self._given_parts, self._known_costs = self._given_parts | changes.parts, known

    def _parts(self) -> Parts:
        return Parts(self._journal.history.settings, self._given_parts)

    def _beliefs(self) -> Beliefs:
        history, chosen = self._journal.history, self._parts()
        self._observations.update()
        return Beliefs(history, self._observations, chosen["model"], chosen["cost_model"], self._prices())

    def _known_cost(self, params: Params) -> float | None:
        prices = self._prices()
        return float(prices.of([dict(params)])[0]) if prices else None

    def _prices(self) -> KnownCosts | None:
        if self._journal.history.cost_is_known and self._known_costs is None:
            raise InputError("this study's cost is a function, which is not stored; pass it again as cost=")
        return self._known_costs

    def _finish(
        self,
        given: Trial | int,
        state: State,
        value: float | None,
        cost: Any,
        error: str | None,
        notes: Any = None,
        params: Mapping[str, Any] | None = None,
    ) -> Trial:
        arrived = time.perf_counter()
        complaints: list[InputError] = []

        def plan(history: History) -> list[Event]:
            trial, ran, row = _look_up(history, given), None, None
            known = trial.expected_cost
            if params is not None and not is_subset(params, trial.params):
                ran, row = history.space.check(params, instead_of=trial.params)
                known = self._known_cost(ran) if cost is None and self._known_costs else known
            seconds = arrived - self._handed_out[trial.number] if trial.number in self._handed_out else None
            charged, source, complaint = charge(history, trial, state, cost, known, seconds)
            complaints[:] = [complaint] if complaint else []
            told = Finished(trial.number, state, time.time(), value, charged, source, trial.charged, error, ran, row)
            return [*([told] if may_replace(trial, told) else []), *_noting(trial.number, notes)]

        with self._lock, self._stopwatch:
            try:
                self._journal.write(plan)
            except StorageError as failure:
                outcome = f"trial {getattr(given, 'number', given)} gave {error if value is None else value}"
                raise StorageError(f"{failure}. Not saved, so tell it again: {outcome}") from failure
            finished = _look_up(self._journal.history, given)
            self._handed_out.pop(finished.number, None)
        if complaints and finished.cost_source == CostSource.ESTIMATED:
            raise complaints[0]
        return own_copy(finished)


class _Stopwatch:
    """Counts the seconds spent in ask and tell until a trial's log entry carries them."""

    def __init__(self) -> None:
        self._banked = self._since = 0.0

    def __enter__(self) -> None:
        self._since = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self._banked = self.unbilled

    @property
    def unbilled(self) -> float:
        return self._banked + time.perf_counter() - self._since

    def bill(self, seconds: float) -> None:
        self._banked -= seconds


def _look_up(history: History, trial: Trial | int) -> Trial:
    number = trial.number if isinstance(trial, Trial) else trial
    if not isinstance(number, int | np.integer) or not 0 <= number < len(history.trials):
        raise InputError(f"this study has no trial {number!r:.200}; pass a trial from ask(), or its number")
    if isinstance(trial, Trial) and trial.started != history.trials[number].started:
        raise InputError(f"trial {number} comes from another study; tell it there, or use add() here")
    return history.trials[number]


def _unpack(value: Any, cost: Any, notes: Any) -> tuple[Any, Any, Any]:
    if not isinstance(value, Result):
        return value, cost, notes
    return value.value, value.cost if cost is None else cost, value.notes if notes is None else notes


def _noting(number: int, notes: Any) -> list[Event]:
    return [] if notes is None else [Noted(number, plain(notes, or_text=True))]


def _stopping(history: History, reason: StopReason) -> list[Event]:
    return [] if reason == history.stop_reason else [Stopped(str(reason), reason.kind, reason.evidence)]


def own_copy(trial: Trial) -> Trial:
    """Objectives pop and change their params, which must not rewrite the history."""
    return replace(trial, params=plain(trial.params))
