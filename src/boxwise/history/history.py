"""The state of a study as a fold of its events: the trials, the queue and the ledger of cost."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple, assert_never

from boxwise.history.constraints import Constraint, Measured, Reporting, excesses, parse_constraint
from boxwise.history.events import (
    Configured,
    Created,
    Enqueued,
    Event,
    Finished,
    Noted,
    Released,
    Reshaped,
    Resumed,
    Started,
    Stepped,
    Stopped,
)
from boxwise.history.trials import NON_MODEL_ORIGINS, CostSource, Spell, State, StopReason, Trial, replace_trial
from boxwise.spaces import Space
from boxwise.values import Params, format_cost, is_subset, typed_value_key

_ROUNDING = 1e-11  # of the budget: three costs of 0.1 fit in 0.3
_UNSTARTED = Trial(0, {})


class Grant(NamedTuple):
    """Who runs a pending trial or holds a paused one, since when, and for how many seconds unless that is renewed."""

    owner: str | None = None
    at: float = 0.0
    lease: float | None = None


class History:
    """Only `apply` changes it, at a cost that does not grow with the study."""

    def __init__(self, space: Space, direction: str) -> None:
        self.space, self.direction = space, direction
        self.sign = 1.0 if direction == "maximize" else -1.0  # value * sign is a score: larger is better
        self.settings = Configured()
        self.constraints: list[Constraint] = []  # those of the settings
        self.reported: dict[int, Measured] = {}  # by trial, the constraints that the objective itself gave
        self.left_out: set[int] = set()  # the trials that a narrower space has no room for
        self._reporting = Reporting()
        self.trials: list[Trial] = []
        self.changes: list[int] = []  # a trial's number each time it changes, for readers to catch up by
        self.pending: dict[int, Grant] = {}
        self.paused: dict[int, Grant] = {}
        self.replaced: dict[int, tuple[Params, int | None]] = {}  # the suggestion and its row, where another ran
        self.queue: list[Enqueued] = []
        self.memos: dict[str, Any] = {}
        self.states: Counter[State] = Counter()
        self.best_number: int | None = None
        self.stop_reason: StopReason | None = None
        self.n_model_trials = 0  # results that the policy chose, after its initial design
        self.was_reshaped = False
        self.spent_at_last_result = 0.0
        self.grants = 0  # of a trial, or of more steps
        self.most_steps = 0  # in any trial's full run
        self._excused: set[int] = set()  # a long streak of failures points to a bug, and not to their params
        self.overhead = 0.0
        self.charged_overhead = 0.0
        self._spent = 0.0
        self._habit: CostSource | None = None  # whether trials report their cost or are timed, once one has shown it
        self._may_mix = False  # the user has said that reported costs can be added to timed ones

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
        return self.settings.cost_is_known

    @property
    def can_be_timed(self) -> bool:
        """Whether seconds on the clock may be charged, without mixing them with some other unit."""
        return not self.cost_is_known and (self.settings.in_seconds or self._habit != CostSource.REPORTED)

    @property
    def is_timed(self) -> bool:
        return not self.cost_is_known and self._habit == CostSource.MEASURED

    @property
    def takes_reported_cost(self) -> bool:
        """Whether a reported cost may be charged, without adding some other unit to seconds that a limit counts."""
        has_limit = self.settings.budget or self.settings.min_gain_per_cost
        return not (self.is_timed and has_limit) or self.settings.in_seconds or self._may_mix

    def is_uninformative(self, trial: Trial) -> bool:
        """Whether a trial ended without showing anything about its params."""
        return trial.state == State.LOST or trial.number in self._excused

    def is_eligible(self, trial: Trial) -> bool:
        """Whether a trial could be the answer."""
        return self.meets_settings(trial) and trial.number not in self.left_out

    def meets_settings(self, trial: Trial) -> bool:
        """Whether a trial is feasible and of full fidelity, wherever it lies."""
        return trial.feasible and is_subset(self.settings.fidelity or {}, trial.params)

    def unmeasured(self, trial: Trial) -> list[str]:
        """The constraints that a complete trial says nothing about. It is not feasible, but it did not break them."""
        if trial.state != State.COMPLETE or not (self.constraints or self._reporting.since):
            return []
        limited = dict.fromkeys(constraint.outcome for constraint in self.constraints)
        reported = limited | self.reported.get(trial.number, {})
        late = [name for name in self._reporting.missing(trial.number) if name not in reported]
        return [name for name in limited if name not in trial.outcomes] + late

    def format_cost(self, cost: float) -> str:
        return format_cost(cost, self.settings.in_seconds or self.is_timed or self.charged_overhead > 0)

    def apply(self, event: Event) -> None:
        match event:
            case Started():
                self._start(event)
            case Finished():
                self._finish(event)
            case Stepped():
                self._step(event)
            case Resumed():
                self._resume(event)
            case Released():
                self._release(event)
            case Created() | Reshaped():  # a history is built on its latest space
                self.was_reshaped |= isinstance(event, Reshaped)
            case Configured():
                self._configure(event)
            case Enqueued():
                self.queue.append(replace(event, params=self.space.restore(event.params)))
                self.stop_reason = None
            case Noted(number, notes):
                old = self.trials[number].notes
                merged = old | notes if isinstance(old, dict) and isinstance(notes, dict) else notes
                self.trials[number] = replace_trial(self.trials[number], notes=merged)
            case Stopped(text, kind, evidence):
                self.stop_reason = StopReason(text, kind, evidence)
                for number in evidence.get("excused", []):
                    self._excused.add(number)
                    self.changes.append(number)
                    self._requeue(self.trials[number])
            case _:
                assert_never(event)

    def _configure(self, event: Configured) -> None:
        old, self.settings, self.stop_reason = self.settings, event, None
        self.memos = self.memos if event.parts == old.parts else {}
        if self._habit == CostSource.MEASURED and event.comparable_trials > old.comparable_trials:
            self._may_mix = True
        if event.constraints != old.constraints:
            self.constraints = [parse_constraint(text) for text in event.constraints]
            self.memos = {role: memo for role, memo in self.memos.items() if role != "feasibility"}
            self._judge_all()

    def _judged(self, trial: Trial) -> Trial:
        """With its constraints as they stand today. A limit of the study replaces a reported one of the same name."""
        constraints = self.reported.get(trial.number, {}) | excesses(self.constraints, trial.outcomes)
        constraints |= dict.fromkeys(self.unmeasured(trial))
        return trial if constraints == trial.constraints else replace_trial(trial, constraints=constraints)

    def _judge_all(self) -> None:
        for trial in self.trials:
            if (judged := self._judged(trial)) is not trial:
                self.trials[trial.number] = judged
                self.changes.append(trial.number)
        self.best_number = None
        self._consider(self.trials)

    def _consider(self, contenders: list[Trial]) -> None:
        for one in contenders:
            if self.is_eligible(one) and (self.best is None or self.score(one) > self.score(self.best)):
                self.best_number = one.number

    def _start(self, event: Started) -> None:
        trial = replace_trial(
            _UNSTARTED,
            number=len(self.trials),
            params=self.space.restore(event.params),
            notes={},
            constraints={},
            outcomes={},
            row=event.row,
            origin=event.origin,
            expected_cost=event.expected_cost,
            expected_gain=event.expected_gain,
            chance=event.chance,
            stop_signal=event.stop_signal,
            overhead=event.overhead,
            started=event.at,
            owner=event.owner,
            steps=event.steps,
            until=event.until,
        )
        self.trials.append(trial)
        self.changes.append(trial.number)
        self.states[State.PENDING] += 1
        self.most_steps = max(self.most_steps, event.steps or 0)
        self._grant(trial.number, event)
        if event.origin == "enqueued":
            wanted = typed_value_key(trial.params)
            for place, waiting in enumerate(self.queue):
                if typed_value_key(waiting.params) == wanted:
                    del self.queue[place]
                    break

    def _resume(self, event: Resumed) -> None:
        old = self.trials[event.number]
        grant = {"step": event.step, "until": event.until, "expected_cost": event.expected_cost, "owner": event.owner}
        self._replace(replace_trial(old, state=State.PENDING, overhead=old.overhead + event.overhead, **grant))
        self._grant(event.number, event)

    def _grant(self, number: int, event: Started | Resumed) -> None:
        self.paused.pop(number, None)
        self.pending[number] = Grant(event.owner, event.at, event.lease)
        self.grants += 1
        self.memos |= event.memos
        self.overhead += event.overhead
        self.stop_reason = None

    def _step(self, event: Stepped) -> None:
        old, step = self.trials[event.number], event.step + len(event.values)
        grant = self.pending.pop(old.number, None) or self.paused.get(old.number) or Grant(at=event.at)
        trial = replace_trial(
            old,
            state=State.PAUSED,
            step=step,
            until=step,
            error=None,
            finished=None,  # it may have been given up as lost
            outcomes=event.outcomes or old.outcomes,
            curve=old.curve[: event.step] + tuple(event.values) + old.curve[step:],
            step_costs=old.step_costs[: event.step] + tuple(event.costs) + old.step_costs[step:],
            spells=(*old.spells, Spell(event.step, step, grant.at, event.at, grant.owner)),
        )
        if event.constraints:
            self.reported[trial.number] = event.constraints
        self._pause(self._judged(trial), sum(cost or 0.0 for cost in event.costs), event.cost_source, grant)
        self.stop_reason = None

    def _release(self, event: Released) -> None:
        self.pending.pop(event.number, None)
        trial = replace_trial(self.trials[event.number], state=State.PAUSED, step=event.step, until=event.step)
        self._pause(trial, event.cost or 0.0, event.cost_source, Grant())

    def _pause(self, trial: Trial, cost: float, source: str | None, grant: Grant) -> None:
        trial = replace_trial(
            trial, cost=(trial.cost or 0.0) + cost, cost_source=CostSource(source) if source else trial.cost_source
        )
        self._replace(trial)
        self.paused[trial.number] = grant if grant.owner else Grant()
        self._learn_habit(trial)

    def _finish(self, event: Finished) -> None:
        old = self.trials[event.number]
        trial = replace_trial(
            old,
            state=State(event.state),
            value=event.value,
            cost=event.cost,
            cost_source=CostSource(event.cost_source) if event.cost_source else None,
            charged=event.charged,
            error=event.error,
            finished=old.finished if old.state in (State.COMPLETE, State.FAILED) else event.at,
            params=old.params if event.params is None else self.space.restore(event.params),
            row=old.row if event.params is None else event.row,
            outcomes=event.outcomes or {},
            timed_out=event.timed_out,
        )
        if event.params is not None:
            self.replaced.setdefault(trial.number, (old.params, old.row))
        self.reported[trial.number] = reported = event.constraints or {}
        changes_others = trial.state == State.COMPLETE and self._reporting.add(trial.number, reported)
        self._replace(trial := self._judged(trial))
        self.pending.pop(trial.number, None)
        self.paused.pop(trial.number, None)
        self.stop_reason = None
        self._learn_habit(trial)
        self.spent_at_last_result = self._spent if trial.value is not None else self.spent_at_last_result
        self.n_model_trials += trial.state == State.COMPLETE != old.state and trial.origin not in NON_MODEL_ORIGINS
        if trial.state == State.LOST:
            self._requeue(trial)
        if changes_others or trial.number == self.best_number:  # the best has been corrected
            self._judge_all()
        else:
            self._consider([trial])

    def score(self, trial: Trial) -> float:
        return self.sign * (trial.value or 0.0)

    def _replace(self, trial: Trial) -> None:
        old, self.trials[trial.number] = self.trials[trial.number], trial
        self.changes.append(trial.number)
        self.states[old.state] -= 1
        self.states[trial.state] += 1
        if old.cost is not None and old.finished is not None:  # a correction; subtracting would leave rounding behind
            self._spent = self.charged_overhead = 0.0
            for one in self.trials:
                self._bill(one, _UNSTARTED)
        else:
            self._bill(trial, old)

    def _bill(self, trial: Trial, old: Trial) -> None:
        overhead = _timed_overhead(trial) - _timed_overhead(old)
        self.charged_overhead += overhead
        self._spent += (trial.cost or 0.0) * trial.charged - (old.cost or 0.0) * old.charged + overhead

    def _requeue(self, trial: Trial) -> None:
        if trial.origin == "enqueued":
            self.queue.insert(0, Enqueued(trial.params, trial.row))

    def _learn_habit(self, trial: Trial) -> None:
        has_limit = self.settings.budget or self.settings.min_gain_per_cost
        if self._habit is not None or (trial.origin == "added" and not has_limit):
            return
        if trial.cost_source == CostSource.MEASURED and trial.state in (State.COMPLETE, State.PAUSED):
            self._habit = CostSource.MEASURED
        elif trial.cost_source == CostSource.REPORTED:
            self._habit = CostSource.REPORTED
            if not self.settings.in_seconds:
                self._forget_timed_failures()

    def _forget_timed_failures(self) -> None:
        """They crashed before they could report, and were timed; it is now clear that the unit is not seconds."""
        for trial in self.trials:
            if trial.cost_source == CostSource.MEASURED:
                self._replace(replace_trial(trial, cost=None, cost_source=CostSource.ESTIMATED))


def _timed_overhead(trial: Trial) -> float:
    return trial.overhead if trial.cost_source == CostSource.MEASURED else 0.0
