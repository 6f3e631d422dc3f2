"""The state of a study as a fold of its events: the trials, the queue and the ledger of cost."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any, assert_never

from boxwise.record.events import Configured, Created, Enqueued, Event, Finished, Noted, Started, Stopped
from boxwise.record.trials import UNCHOSEN, CostSource, State, StopReason, Trial
from boxwise.spaces import Space
from boxwise.values import Params, format_cost, identity, is_subset

_ROUNDING = 1e-11  # of the budget: three costs of 0.1 fit in 0.3


class History:
    """Only `apply` changes it, at a cost that does not grow with the study."""

    def __init__(self, space: Space, direction: str) -> None:
        self.space, self.direction = space, direction
        self.sign = 1.0 if direction == "maximize" else -1.0  # value * sign is a score: larger is better
        self.settings = Configured()
        self.trials: list[Trial] = []
        self.changes: list[int] = []  # a trial's number each time it starts or finishes, for readers to catch up by
        self.pending: dict[int, str | None] = {}  # with the process that runs each
        self.replaced: dict[int, tuple[Params, int | None]] = {}  # the suggestion and its row, where another ran
        self.queue: list[Enqueued] = []
        self.memos: dict[str, Any] = {}
        self.states: Counter[State] = Counter()
        self.best_number: int | None = None
        self.stop_reason: StopReason | None = None
        self.steps = 0  # results that the policy chose, after its initial design
        self._excused: set[int] = set()  # a long streak of failures points to a bug, and not to their params
        self.overhead = 0.0
        self.charged_overhead = 0.0
        self._spent = 0.0
        self._habit: CostSource | None = None  # whether trials report their cost or are timed, once one has shown it

    @property
    def best(self) -> Trial | None:
        return None if self.best_number is None else self.trials[self.best_number]

    @property
    def spent(self) -> float:
        budget = self.settings.budget
        return budget if budget and abs(self._spent - budget) <= _ROUNDING * budget else self._spent

    @property
    def remaining(self) -> float:
        return (self.settings.budget or math.inf) - self.spent

    @property
    def available(self) -> float:
        """The most that the next trial may cost, with what pending trials have reserved set aside."""
        reserved = sum(self.trials[number].expected_cost or 0.0 for number in self.pending)
        return self.remaining - reserved + _ROUNDING / 2 * (self.settings.budget or 0.0)

    @property
    def cost_is_known(self) -> bool:
        return self.settings.cost_function or self.settings.cost_column is not None

    @property
    def can_be_timed(self) -> bool:
        """Whether seconds on the clock may be charged, without mixing them with some other unit."""
        return not self.cost_is_known and (self.settings.in_seconds or self._habit != CostSource.REPORTED)

    @property
    def is_timed(self) -> bool:
        return not self.cost_is_known and self._habit == CostSource.MEASURED

    def is_blameless(self, trial: Trial) -> bool:
        """Whether a trial ended without showing anything about its params."""
        return trial.state == State.LOST or trial.number in self._excused

    def format_cost(self, cost: float) -> str:
        return format_cost(cost, self.settings.in_seconds or self.is_timed or self.charged_overhead > 0)

    def apply(self, event: Event) -> None:
        match event:
            case Created():
                pass
            case Configured():
                self.memos = self.memos if event.parts == self.settings.parts else {}
                self.settings, self.stop_reason = event, None
            case Enqueued():
                self.queue.append(replace(event, params=self.space.restore(event.params)))
                self.stop_reason = None
            case Started():
                self._start(event)
            case Finished():
                self._finish(event)
            case Noted(number, notes):
                old = self.trials[number].notes
                merged = old | notes if isinstance(old, dict) and isinstance(notes, dict) else notes
                self.trials[number] = replace(self.trials[number], notes=merged)
            case Stopped(text, kind, evidence):
                self.stop_reason = StopReason(text, kind, evidence)
                for number in evidence.get("excused", []):
                    self._excused.add(number)
                    self.changes.append(number)
                    self._requeue(self.trials[number])
            case _:
                assert_never(event)

    def _start(self, event: Started) -> None:
        trial = Trial(
            len(self.trials),
            self.space.restore(event.params),
            row=event.row,
            origin=event.origin,
            expected_cost=event.expected_cost,
            expected_gain=event.expected_gain,
            chance=event.chance,
            overhead=event.overhead,
            started=event.at,
        )
        self.trials.append(trial)
        self.changes.append(trial.number)
        self.pending[trial.number] = event.owner
        self.states[State.PENDING] += 1
        self.memos |= event.memos
        self.overhead += event.overhead
        self.stop_reason = None
        if event.origin == "enqueued":
            del self.queue[[identity(waiting.params) for waiting in self.queue].index(identity(event.params))]

    def _finish(self, event: Finished) -> None:
        old = self.trials[event.number]
        trial = replace(
            old,
            state=State(event.state),
            value=event.value,
            cost=event.cost,
            cost_source=CostSource(event.cost_source) if event.cost_source else None,
            charged=event.charged,
            error=event.error,
            finished=event.at,
            params=old.params if event.params is None else self.space.restore(event.params),
            row=old.row if event.params is None else event.row,
        )
        if event.params is not None:
            self.replaced.setdefault(trial.number, (old.params, old.row))
        self._replace(trial)
        self.pending.pop(trial.number, None)
        self.stop_reason = None
        if self._habit is None and (trial.origin != "added" or self.settings.budget or self.settings.min_gain_per_cost):
            self._learn_habit(trial)
        self.steps += trial.state == State.COMPLETE != old.state and trial.origin not in UNCHOSEN
        if trial.state == State.LOST:
            self._requeue(trial)
        best = self.best
        if (
            trial.value is not None
            and is_subset(self.settings.fidelity or {}, trial.params)
            and (best is None or best.value is None or self.sign * (trial.value - best.value) > 0)
        ):
            self.best_number = trial.number

    def _replace(self, trial: Trial) -> None:
        old, self.trials[trial.number] = self.trials[trial.number], trial
        self.changes.append(trial.number)
        self.states[old.state] -= 1
        self.states[trial.state] += 1
        is_correction = old.cost is not None  # rare, and subtracting would leave rounding behind
        if is_correction:
            self._spent = self.charged_overhead = 0.0
        for one in self.trials if is_correction else [trial]:
            overhead = one.overhead if one.cost_source == CostSource.MEASURED else 0.0
            self.charged_overhead += overhead
            self._spent += (one.cost or 0.0) * one.charged + overhead

    def _requeue(self, trial: Trial) -> None:
        if trial.origin == "enqueued":
            self.queue.insert(0, Enqueued(trial.params, trial.row))

    def _learn_habit(self, trial: Trial) -> None:
        if trial.cost_source == CostSource.MEASURED and trial.state == State.COMPLETE:
            self._habit = CostSource.MEASURED
        elif trial.cost_source == CostSource.REPORTED:
            self._habit = CostSource.REPORTED
            if not self.settings.in_seconds:
                self._forget_timed_failures()

    def _forget_timed_failures(self) -> None:
        """They crashed before they could report, and were timed; it is now clear that the unit is not seconds."""
        for trial in self.trials:
            if trial.cost_source == CostSource.MEASURED:
                self._replace(replace(trial, cost=None, cost_source=CostSource.ESTIMATED))
