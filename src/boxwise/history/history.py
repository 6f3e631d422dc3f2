"""The state of a study, built by applying its events in order: the trials, the queue and the cost spent."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, assert_never

from boxwise.errors import InputError
from boxwise.history.constraints import Constraint, LateConstraints, Measured, excesses, parse_constraint
from boxwise.history.earlier import EarlierRecord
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
    WarmStarted,
)
from boxwise.history.objectives import Objective, objectives_of
from boxwise.history.trials import NON_MODEL_ORIGINS, CostSource, Spell, State, StopReason, Trial, replace_trial
from boxwise.spaces import Space
from boxwise.spaces.where import Where
from boxwise.values import Params, format_cost, is_subset, typed_value_key

_BUDGET_TOLERANCE = 1e-11  # relative to the budget, so that three costs of 0.1 fit in 0.3
_UNSTARTED = Trial(0, {})


class Assignment(NamedTuple):
    """The worker that runs a pending trial or holds a paused one, since when, and its lease in seconds."""

    owner: str | None = None
    at: float = 0.0
    lease: float | None = None


class History:
    """A study's state. Only `apply` changes it, in a time that usually does not grow with the number of trials."""

    def __init__(self, space: Space, direction: str) -> None:
        self.space, self.direction = space, direction
        self.sign = 1.0 if direction == "maximize" else -1.0  # value * sign is a score: larger is better
        self.settings = Configured()
        self.objectives: list[Objective] = objectives_of(self.settings, direction)
        self.earlier: list[EarlierRecord] = []  # the studies of a warm start
        self.constraints: list[Constraint] = []  # those of the settings
        self.reported: dict[int, Measured] = {}  # by trial, the constraints that the objective itself gave
        self.changing_outcomes: set[str] = set()  # those that a run reported with different values at different steps
        self.left_out: set[int] = set()  # the trials that lie outside the current space
        self.ruled_out: set[int] = set()  # those that break the current formulas of `where`
        self._where: Where | None = None
        self._late_constraints = LateConstraints()
        self.trials: list[Trial] = []
        self.changes: list[int] = []  # a trial's number each time it changes, so that caches can update
        self.pending: dict[int, Assignment] = {}
        self.paused: dict[int, Assignment] = {}
        self.replaced: dict[int, tuple[Params, int | None]] = {}  # the suggestion, if other params ran
        self.baseline_trials: list[int] = []  # those that were given the baseline's params, or ran them
        self.queue: list[Enqueued] = []
        self.memos: dict[str, Any] = {}
        self.states: Counter[State] = Counter()
        self.best_number: int | None = None
        self.stop_reason: StopReason | None = None
        self.n_model_trials = 0  # results that the policy chose, after its initial design
        self.was_reshaped = False
        self.spent_at_last_result = 0.0
        self.steps_run = self.steps_at_last_result = 0  # summed over all trials
        self.grants = 0  # how often a trial was started or resumed
        self.most_steps = 0  # the longest full run of any trial
        self._bug_failures: set[int] = set()  # failures in a long streak, which suggests a bug and not bad params
        self.overhead = 0.0
        self.charged_overhead = 0.0
        self._spent = 0.0
        self._cost_source: CostSource | None = None  # REPORTED or MEASURED, set by the first trial that shows it
        self._may_mix_units = False  # the user confirmed that reported costs can be added to measured seconds

    @property
    def has_several_objectives(self) -> bool:
        return len(self.objectives) > 1

    @property
    def best(self) -> Trial | None:
        """The eligible trial with the best `value`. With several objectives, history/front.py has the best results."""
        return None if self.best_number is None else self.trials[self.best_number]

    @property
    def spent(self) -> float:
        budget = self.settings.budget
        return budget if budget and abs(self._spent - budget) <= _BUDGET_TOLERANCE * budget else self._spent

    @property
    def remaining(self) -> float:
        return (self.settings.budget or math.inf) - self.spent

    @property
    def available(self) -> float:
        """The most that the next trial may cost, after subtracting what pending trials have reserved."""
        reserved = sum(self.trials[number].expected_cost or 0.0 for number in self.pending)
        return self.remaining - reserved + _BUDGET_TOLERANCE / 2 * (self.settings.budget or 0.0)

    @property
    def cost_is_known(self) -> bool:
        return self.settings.cost_is_known

    @property
    def can_be_timed(self) -> bool:
        """Whether wall-clock seconds can be charged without mixing them with another unit of cost."""
        return not self.cost_is_known and (self.settings.in_seconds or self._cost_source != CostSource.REPORTED)

    @property
    def is_timed(self) -> bool:
        return not self.cost_is_known and self._cost_source == CostSource.MEASURED

    @property
    def cost_is_seconds(self) -> bool:
        return self.settings.in_seconds or self.is_timed

    @property
    def cost_unit(self) -> str:
        """The word after "per" in a rate."""
        return "second" if self.cost_is_seconds else "unit of cost"

    @property
    def takes_reported_cost(self) -> bool:
        """Whether a reported cost can be charged without mixing its unit with seconds that count toward a limit."""
        has_limit = self.settings.budget or self.settings.min_gain_per_cost
        return not (self.is_timed and has_limit) or self.settings.in_seconds or self._may_mix_units

    def is_uninformative(self, trial: Trial) -> bool:
        """Whether a trial ended without showing anything about its params."""
        return trial.state == State.LOST or trial.number in self._bug_failures

    def is_eligible(self, trial: Trial) -> bool:
        """Whether a trial can be the best."""
        return self.meets_settings(trial) and not self.is_outside(trial.number)

    def is_outside(self, number: int) -> bool:
        """Whether the current space or `where` excludes a trial."""
        return number in self.left_out or number in self.ruled_out

    def meets_settings(self, trial: Trial) -> bool:
        """Whether a trial is feasible, has every objective and is of full fidelity, even if outside the space."""
        has_objectives = not self.has_several_objectives or None not in trial.values.values()
        return trial.feasible and has_objectives and is_subset(self.settings.fidelity or {}, trial.params)

    def measurements(self, trial: Trial) -> Measured:
        """What constraints can limit: the outcomes, and each of several objectives."""
        has_first = self.has_several_objectives and trial.value is not None
        return trial.outcomes | {self.objectives[0].name: trial.value} if has_first else trial.outcomes

    def is_baseline(self, params: Params) -> bool:
        baseline = self.settings.baseline
        return baseline is not None and len(params) == len(baseline) and is_subset(params, baseline, typed=True)

    def unmeasured(self, trial: Trial) -> list[str]:
        """The constraints that a complete trial did not measure. It is not feasible, but it did not break them."""
        if trial.state != State.COMPLETE or not (self.constraints or self._late_constraints.since):
            return []
        limited = dict.fromkeys(constraint.outcome for constraint in self.constraints)
        reported = limited | self.reported.get(trial.number, {})
        late = [name for name in self._late_constraints.missing(trial.number) if name not in reported]
        return [name for name in limited if name not in self.measurements(trial)] + late

    def format_cost(self, cost: float) -> str:
        return format_cost(cost, self.cost_is_seconds or self.charged_overhead > 0)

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
            case WarmStarted(studies):
                self.earlier, self.memos, self.stop_reason = [*map(EarlierRecord.from_json, studies)], {}, None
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
                    self._bug_failures.add(number)
                    self.changes.append(number)
                    self._requeue(self.trials[number])
            case _:
                assert_never(event)

    def _configure(self, event: Configured) -> None:
        old, self.settings, self.stop_reason = self.settings, event, None
        self.memos = self.memos if event.parts == old.parts else {}
        if self._cost_source == CostSource.MEASURED and event.comparable_trials > old.comparable_trials:
            self._may_mix_units = True
        if typed_value_key(event.baseline) != typed_value_key(old.baseline):
            self.changes += self.baseline_trials
            former = [self.trials[number] for number in self.baseline_trials]
            self.left_out.update(one.number for one in former if not self.space.contains(one.params, one.row))
            self.baseline_trials = []
            for trial in self.trials:
                self._check_for_baseline(trial)
            self._reapply_limits()
        if event.where != old.where or (event.where and event.baseline != old.baseline):
            self._reapply_where()
        self.objectives = objectives_of(event, self.direction)
        if is_renamed := event.objective_names != old.objective_names:
            self.trials[:] = [replace_trial(trial, objectives=event.objective_names) for trial in self.trials]
        if event.constraints != old.constraints or is_renamed:
            self.constraints = [parse_constraint(text) for text in event.constraints]
            self.memos = {role: memo for role, memo in self.memos.items() if role != "feasibility"}
            self._reapply_limits()

    def _check_for_baseline(self, trial: Trial) -> None:
        """Today's settings are always an option, so they can be the best wherever they lie."""
        suggested = self.replaced.get(trial.number, (trial.params,))[0]
        if trial.number not in self.baseline_trials and (self.is_baseline(trial.params) or self.is_baseline(suggested)):
            self.baseline_trials.append(trial.number)
            self.left_out.discard(trial.number)
            self.ruled_out.discard(trial.number)
            self.changes.append(trial.number)

    def _reapply_where(self) -> None:
        before, self.ruled_out, self._where = self.ruled_out, set(), None
        with suppress(InputError):  # formulas that were replaced since may name a parameter of an earlier space
            self._where = Where(self.settings.where, self.space) if self.settings.where else None
        for trial in self.trials:
            self._check_where(trial)
        self.changes += sorted(before ^ self.ruled_out)
        self._reapply_limits()

    def _check_where(self, trial: Trial) -> None:
        """A suggestion that was allowed still counts if slightly other params ran, as when a mixture is weighed."""
        if self._where and trial.number not in self.baseline_trials:
            suggested = self.replaced.get(trial.number, (trial.params,))[0]
            is_allowed = self._where.admits_result(trial.params) or self._where.admits_result(suggested)
            (self.ruled_out.discard if is_allowed else self.ruled_out.add)(trial.number)

    def _with_limits(self, trial: Trial) -> Trial:
        """The trial under the current limits. A limit of the study replaces a reported constraint of the same name."""
        constraints = self.reported.get(trial.number, {}) | excesses(self.constraints, self.measurements(trial))
        constraints |= dict.fromkeys(self.unmeasured(trial))
        return trial if constraints == trial.constraints else replace_trial(trial, constraints=constraints)

    def _reapply_limits(self) -> None:
        for trial in self.trials:
            if (updated := self._with_limits(trial)) is not trial:
                self.trials[trial.number] = updated
                self.changes.append(trial.number)
        self.best_number = None
        self._update_best(self.trials)

    def _update_best(self, trials: list[Trial]) -> None:
        for one in trials:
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
            objectives=self.settings.objective_names,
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
        self._check_for_baseline(trial)
        self._check_where(trial)
        self.states[State.PENDING] += 1
        self.most_steps = max(self.most_steps, event.steps or 0)
        self._assign(trial.number, event)
        if event.origin == "enqueued":
            wanted = typed_value_key(trial.params)
            for position, waiting in enumerate(self.queue):
                if typed_value_key(waiting.params) == wanted:
                    del self.queue[position]
                    break

    def _resume(self, event: Resumed) -> None:
        old = self.trials[event.number]
        granted = {"step": event.step, "until": event.until, "expected_cost": event.expected_cost, "owner": event.owner}
        self._replace(replace_trial(old, state=State.PENDING, overhead=old.overhead + event.overhead, **granted))
        self._assign(event.number, event)

    def _assign(self, number: int, event: Started | Resumed) -> None:
        self.paused.pop(number, None)
        self.pending[number] = Assignment(event.owner, event.at, event.lease)
        self.grants += 1
        self.memos |= event.memos
        self.overhead += event.overhead
        self.stop_reason = None

    def _step(self, event: Stepped) -> None:
        old, step = self.trials[event.number], event.step + len(event.values)
        assignment = self.pending.pop(old.number, None) or self.paused.get(old.number) or Assignment(at=event.at)
        self.changing_outcomes |= {
            name for name, value in (event.outcomes or {}).items() if old.outcomes.get(name) not in (None, value)
        }
        stderrs = old.step_stderrs
        if stderrs or event.stderrs:
            known, new = stderrs or (None,) * len(old.curve), event.stderrs or [None] * len(event.values)
            stderrs = (*known[: event.step], *new, *known[step:])
        trial = replace_trial(
            old,
            state=State.PAUSED,
            step=step,
            until=step,
            error=None,
            finished=None,  # it may have been marked as lost
            outcomes=event.outcomes or old.outcomes,
            curve=old.curve[: event.step] + tuple(event.values) + old.curve[step:],
            step_costs=old.step_costs[: event.step] + tuple(event.costs) + old.step_costs[step:],
            step_stderrs=stderrs,
            spells=(*old.spells, Spell(event.step, step, assignment.at, event.at, assignment.owner)),
        )
        if event.constraints:
            self.reported[trial.number] = event.constraints
        self._pause(self._with_limits(trial), sum(cost or 0.0 for cost in event.costs), event.cost_source, assignment)
        self.stop_reason = None

    def _release(self, event: Released) -> None:
        self.pending.pop(event.number, None)
        trial = replace_trial(self.trials[event.number], state=State.PAUSED, step=event.step, until=event.step)
        self._pause(trial, event.cost or 0.0, event.cost_source, Assignment())

    def _pause(self, trial: Trial, cost: float, source: str | None, assignment: Assignment) -> None:
        trial = replace_trial(
            trial, cost=(trial.cost or 0.0) + cost, cost_source=CostSource(source) if source else trial.cost_source
        )
        self._replace(trial)
        self.paused[trial.number] = assignment if assignment.owner else Assignment()
        self._infer_cost_source(trial)

    def _finish(self, event: Finished) -> None:
        old = self.trials[event.number]
        trial = replace_trial(
            old,
            state=State(event.state),
            value=event.value,
            stderr=event.stderr,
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
            self._check_for_baseline(trial)
            self._check_where(trial)
        self.reported[trial.number] = reported = event.constraints or {}
        changes_others = trial.state == State.COMPLETE and self._late_constraints.add(trial.number, reported)
        self._replace(trial := self._with_limits(trial))
        self.pending.pop(trial.number, None)
        self.paused.pop(trial.number, None)
        self.stop_reason = None
        self._infer_cost_source(trial)
        self.spent_at_last_result = self._spent if trial.value is not None else self.spent_at_last_result
        self.steps_at_last_result = self.steps_run if trial.value is not None else self.steps_at_last_result
        self.n_model_trials += trial.state == State.COMPLETE != old.state and trial.origin not in NON_MODEL_ORIGINS
        if trial.state == State.LOST:
            self._requeue(trial)
        if changes_others or trial.number == self.best_number:  # the best has been corrected
            self._reapply_limits()
        else:
            self._update_best([trial])

    def score(self, trial: Trial) -> float:
        return self.sign * (trial.value or 0.0)

    def _replace(self, trial: Trial) -> None:
        old, self.trials[trial.number] = self.trials[trial.number], trial
        self.changes.append(trial.number)
        self.states[old.state] -= 1
        self.steps_run += len(trial.curve) - len(old.curve)
        self.states[trial.state] += 1
        if old.cost is not None and old.finished is not None:  # a correction; subtracting would leave rounding errors
            self._spent = self.charged_overhead = 0.0
            for one in self.trials:
                self._charge(one, _UNSTARTED)
        else:
            self._charge(trial, old)

    def _charge(self, trial: Trial, old: Trial) -> None:
        overhead = _timed_overhead(trial) - _timed_overhead(old)
        self.charged_overhead += overhead
        self._spent += (trial.cost or 0.0) * trial.charged - (old.cost or 0.0) * old.charged + overhead

    def _requeue(self, trial: Trial) -> None:
        if trial.origin == "enqueued":
            self.queue.insert(0, Enqueued(trial.params, trial.row))

    def _infer_cost_source(self, trial: Trial) -> None:
        has_limit = self.settings.budget or self.settings.min_gain_per_cost
        if self._cost_source is not None or (trial.origin == "added" and not has_limit):
            return
        if trial.cost_source == CostSource.MEASURED and trial.state in (State.COMPLETE, State.PAUSED):
            self._cost_source = CostSource.MEASURED
        elif trial.cost_source == CostSource.REPORTED:
            self._cost_source = CostSource.REPORTED
            if not self.settings.in_seconds:
                self._forget_timed_failures()

    def _forget_timed_failures(self) -> None:
        """Trials that failed before reporting a cost were charged seconds. Undo that, since cost has another unit."""
        for trial in self.trials:
            if trial.cost_source == CostSource.MEASURED:
                self._replace(replace_trial(trial, cost=None, cost_source=CostSource.ESTIMATED))


def _timed_overhead(trial: Trial) -> float:
    return trial.overhead if trial.cost_source == CostSource.MEASURED else 0.0
