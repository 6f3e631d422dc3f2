"""What is told about a trial, as the events to log. Nothing here writes."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from boxwise.errors import InputError
from boxwise.record.events import Event, Finished, Noted, Released, Started, Stepped
from boxwise.record.history import History
from boxwise.record.outcomes import charge, may_replace, read_constraints, read_cost, read_value
from boxwise.record.trials import CostSource, Result, State, Trial
from boxwise.values import Params, count_of, finite_number, is_subset, plain

_KEPT_FROM_ELSEWHERE = ("expected_cost", "overhead", "expected_gain", "chance", "stop_signal", "steps", "until")

KnownCost = Callable[[Params], float | None]


@dataclass(frozen=True)
class Told:
    """As the user gave it, unchecked."""

    state: State  # COMPLETE stands for any value, which may yet turn out to be a failure
    value: Any = None
    cost: Any = None
    seconds: Any = None  # on the clock
    error: str | None = None
    notes: Any = None
    constraints: Any = None
    params: Mapping[str, Any] | None = None
    timed_out: bool = False
    reached: int | None = None
    finished: bool = False

    def unpacked(self) -> "Told":
        """With the parts of a Result, or of a list of them, in their own fields."""
        many = _is_list(self.value) and any(isinstance(one, Result) for one in self.value)
        if not many and not isinstance(self.value, Result):
            return self
        results = [one if isinstance(one, Result) else Result(one) for one in (self.value if many else [self.value])]
        parts: dict[str, Any] = {
            name: next((part for one in results[::-1] if (part := getattr(one, name)) is not None), None)
            for name in ("cost", "notes", "constraints")
        }
        if many and parts["cost"] is not None:
            parts["cost"] = [0.0 if one.cost is None else one.cost for one in results]
        value = [one.value for one in results] if many else results[0].value
        return replace(self, value=value, **{name: part for name, part in parts.items() if getattr(self, name) is None})


class Plan(NamedTuple):
    events: list[Event]
    complaint: InputError | None = None  # about the cost, to be raised once the value is safe


def look_up(history: History, trial: Trial | int) -> Trial:
    number = trial.number if isinstance(trial, Trial) else trial
    if not isinstance(number, int | np.integer) or not 0 <= number < len(history.trials):
        raise InputError(f"this study has no trial {number!r:.200}; pass a trial from ask(), or its number")
    if isinstance(trial, Trial) and trial.started != history.trials[number].started:
        raise InputError(f"trial {number} comes from another study; tell it there, or use add() here")
    return history.trials[number]


def noting(number: int, notes: Any) -> list[Event]:
    return [] if notes is None else [Noted(number, plain(notes, or_text=True))]


def telling(history: History, given: Trial | int, told: Told, known_cost: KnownCost) -> Plan:
    trial = look_up(history, given)
    if told.seconds is None and told.state != State.LOST:  # another process asked; if it died, the gap is downtime
        since = history.pending[trial.number].at if trial.number in history.pending else trial.started
        told = replace(told, seconds=0.0 if trial.number in history.paused else max(time.time() - since, 0.0))
    if told.finished and trial.curve and told.reached == trial.step:  # it had ended, which only now is clear
        plan = _ending(
            history, trial, replace(told, cost=told.cost or (None if history.can_be_timed else 0.0)), known_cost
        )
    elif trial.steps is not None and told.state == State.COMPLETE:
        plan = _stepping(history, trial, given if isinstance(given, Trial) else trial, told)
    elif told.reached is not None:
        raise InputError(f"reached is {told.reached!r}, but trial {trial.number} has no steps; give the study steps=")
    else:
        plan = _ending(history, trial, told, known_cost)
    return plan._replace(events=plan.events + noting(trial.number, told.notes))


def correcting(history: History, given: Trial | int, told: Told) -> list[Event]:
    trial = look_up(history, given)
    if trial.state in (State.PENDING, State.PAUSED):
        raise InputError(f"trial {trial.number} is {trial.state}, so there is nothing to correct; use tell()")
    cost, source = trial.cost, trial.cost_source
    if told.cost is not None:
        cost, source = read_cost(f"trial {trial.number}", told.cost), CostSource.REPORTED
    told = replace(told, constraints=trial.constraints if told.constraints is None else told.constraints)
    return [_outcome(history, trial, told, cost, source), *noting(trial.number, told.notes)]


def adding(history: History, number: int, trial: Trial, known_cost: KnownCost) -> list[Event]:
    """A trial from elsewhere, in any state, as trial `number`."""
    label, now = "the added result", time.time()
    params, row = history.space.check(trial.params)
    kept = {name: getattr(trial, name) for name in _KEPT_FROM_ELSEWHERE}
    events: list[Event] = [Started(params, row, "added", trial.started or now, **kept)]
    cost = known_cost(params) if trial.cost is None and trial.state != State.LOST else trial.cost
    source = trial.cost_source or (CostSource.KNOWN if trial.cost is None else CostSource.REPORTED)
    if trial.curve:
        values = [read_value(label, value)[0] for value in trial.curve]
        costs = [None if one is None else read_cost(label, one) for one in trial.step_costs or [None] * len(values)]
        if len(costs) != len(values) or trial.steps is None or trial.steps < len(values):
            raise InputError(f"{label} has a curve of {len(values)} values; give as many step costs, and its steps")
        events.append(Stepped(number, 0, values, costs, source, trial.finished or now))
    if trial.state == State.PAUSED and trial.curve:
        rest = max(read_cost(label, trial.cost or 0.0) - sum(one or 0.0 for one in trial.step_costs), 0.0)
        events.append(Released(number, 0, rest))  # its state is elsewhere
    elif trial.state not in (State.PENDING, State.PAUSED):
        value, error = read_value(label, trial.value) if trial.state == State.COMPLETE else (None, trial.error)
        events.append(
            Finished(
                number,
                State.FAILED if error and trial.state == State.COMPLETE else State(trial.state),
                trial.finished or now,
                value,
                None if cost is None else read_cost(label, cost),
                None if cost is None else source,
                bool(trial.charged),
                error,
                constraints=read_constraints(label, trial.constraints),
                timed_out=trial.timed_out,
            )
        )
    return events + noting(number, None if isinstance(trial.notes, dict) and not trial.notes else trial.notes)


def _ending(history: History, trial: Trial, told: Told, known_cost: KnownCost) -> Plan:
    outcome = _outcome(history, trial, told, None, None)
    known = trial.expected_cost if trial.state != State.PAUSED else 0.0
    if history.cost_is_known and told.cost is None and trial.steps is None and told.state != State.LOST:
        is_stale = outcome.params is not None or history.settings.purchases or known is None
        with suppress(InputError):  # without the cost function, the price that was quoted stands
            known = known_cost(outcome.params or trial.params) if is_stale else known
    cost, source, complaint = charge(history, trial, State(outcome.state), told.cost, known, told.seconds)
    if trial.curve and trial.state in (State.PENDING, State.PAUSED):
        if told.state == State.LOST:
            return Plan([Released(trial.number, trial.step, cost, source)], complaint)
        cost = (trial.cost or 0.0) + (cost or 0.0)
    outcome = replace(outcome, cost=cost, cost_source=source)
    return Plan([outcome] if may_replace(trial, outcome) else [], complaint)


def _outcome(history: History, trial: Trial, told: Told, cost: float | None, source: CostSource | None) -> Finished:
    label, ran, row = f"trial {trial.number}", None, None
    value, error = read_value(label, told.value) if told.state == State.COMPLETE else (None, told.error)
    state = State.FAILED if error and told.state == State.COMPLETE else told.state
    if told.params is not None and not is_subset(told.params, trial.params):
        ran, row = history.space.check(told.params, instead_of=trial.params)
    constraints = read_constraints(label, told.constraints)
    return Finished(
        trial.number,
        state,
        time.time(),
        value,
        cost,
        source,
        trial.charged,
        error,
        ran,
        row,
        constraints,
        told.timed_out,
    )


def _stepping(history: History, trial: Trial, grant: Trial, told: Told) -> Plan:
    """`grant` is the trial as it was handed out, which says which steps these are."""
    assert trial.steps is not None
    label, first = f"trial {trial.number}", grant.step
    last = (grant.until or 0) if told.reached is None else told.reached
    if grant.state != State.PENDING and grant.spells and told.reached is None:
        first, last = grant.spells[-1][:2]  # told again, by its number
    if not isinstance(last, int | np.integer) or not first < last <= trial.steps:
        raise InputError(f"reached is {last!r} for {label}; give a step from {first + 1} to {trial.steps}")
    count = int(last) - first
    given = _each(label, "values", told.value, first, count) or [*[None] * (count - 1), told.value]
    values = [read_value(label, value)[0] for value in given]
    if first != trial.step or trial.state in (State.COMPLETE, State.FAILED):
        if trial.curve[first:last] == tuple(values):
            return Plan([])
        raise InputError(f"{label} was already told other values for steps {first + 1} to {last}; ask() for more steps")

    costs, seconds = (_each(label, "costs", one, first, count) for one in (told.cost, told.seconds))
    granted = max((grant.until or 0) - grant.step, 1)
    known = None if grant.expected_cost is None else grant.expected_cost * count / granted
    reported = told.cost if costs is None else _total(costs)
    cost, source, complaint = charge(
        history, trial, State.PAUSED, reported, known, told.seconds if seconds is None else _total(seconds)
    )
    shares = {CostSource.REPORTED: costs, CostSource.MEASURED: seconds}.get(source or CostSource.KNOWN)
    paid = [finite_number(one) for one in shares] if shares else [None if cost is None else cost / count] * count
    events: list[Event] = [Stepped(trial.number, first, values, paid, source, time.time())]
    if last == trial.steps or told.finished or values[-1] is None:
        total = (trial.cost or 0.0) + sum(one or 0.0 for one in paid)
        events.append(_outcome(history, trial, replace(told, value=given[-1]), total, source))
    elif told.params is not None and not is_subset(told.params, trial.params):
        raise InputError(f"{label} has steps left, so its params cannot change; leave out params=")
    return Plan(events, complaint)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def _each(label: str, noun: str, given: Any, first: int, count: int) -> list[Any] | None:
    """One for each step, or None if one was given for them all."""
    if not _is_list(given):
        return None
    if len(given) != count:
        raise InputError(
            f"{label} was told {len(given)} {noun} for {count_of(count, 'step')}, {first + 1} to {first + count}; "
            "give one for each of those steps, or say how far it ran with reached="
        )
    return list(given)


def _total(costs: list[Any]) -> Any:
    """A bad cost is passed on as it is, to be refused by name."""
    numbers = [finite_number(cost) for cost in costs]
    bad = [str(cost) if cost is None else cost for cost, n in zip(costs, numbers, strict=True) if n is None or n < 0]
    return bad[0] if bad else sum(number or 0.0 for number in numbers)
