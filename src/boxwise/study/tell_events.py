"""Checks a reported result and builds the events that record it. Nothing here writes."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from boxwise.errors import InputError
from boxwise.history.events import Event, Finished, Noted, Released, Stepped
from boxwise.history.history import History
from boxwise.history.objectives import fail_without_number, missing_objective, remedy
from boxwise.history.outcomes import (
    is_new_outcome,
    read_constraints,
    read_cost,
    read_outcomes,
    read_stderr,
    read_value,
    resolve_cost,
)
from boxwise.history.trials import UNFINISHED, CostSource, State, Trial
from boxwise.study.raw_result import EvaluatedParams, RawResult, each_step, is_list, total
from boxwise.surrogates.purchases import PurchaseLedger, granted_share, has_bought
from boxwise.values import Params, finite_number, is_subset, to_builtin

Checked = TypeVar("Checked")
GetLedger = Callable[[], PurchaseLedger | None]  # raises if the cost is a function that this process was not given


class TellEvents(NamedTuple):
    events: list[Event]
    deferred_error: InputError | None = None  # raised after the value has been saved


class _CostParts(NamedTuple):
    running_cost: float
    purchase_cost: float = 0.0


def find_trial(history: History, trial: Trial | int) -> Trial:
    number = trial.number if isinstance(trial, Trial) else trial
    if not isinstance(number, int | np.integer) or not 0 <= number < len(history.trials):
        raise InputError(f"this study has no trial {number!r:.200}; pass a trial from ask(), or its number")
    if isinstance(trial, Trial) and trial.started != history.trials[number].started:
        raise InputError(f"trial {number} comes from another study; tell it there, or use add() here")
    return history.trials[number]


def note_events(number: int, notes: object) -> list[Event]:
    return [] if notes is None else [Noted(number, to_builtin(notes, or_text=True))]


def tell_events(history: History, given: Trial | int, raw: RawResult, get_ledger: GetLedger) -> TellEvents:
    trial = find_trial(history, given)
    raw = raw.with_one_value(f"trial {trial.number}", history.settings.objective_names, trial.steps is not None)
    # Another process started it. For a lost trial, the time since then may be downtime, so it is not counted.
    if raw.seconds is None and raw.state != State.LOST:
        since = history.pending[trial.number].at if trial.number in history.pending else trial.started
        raw = replace(raw, seconds=0.0 if trial.number in history.paused else max(time.time() - since, 0.0))
    constraints, bad_constraint = read_constraints(f"trial {trial.number}", raw.constraints)
    outcomes, bad_outcome = read_outcomes(f"trial {trial.number}", raw.outcomes)
    stderr, bad_stderr = read_stderr(f"trial {trial.number}", raw.stderr)
    if trial.curve:
        constraints, outcomes = history.reported.get(trial.number, {}) | constraints, trial.outcomes | outcomes
    raw = replace(raw, constraints=constraints, outcomes=outcomes, stderr=stderr)
    has_no_new_steps = raw.finished and trial.curve and raw.reached == trial.step and not is_list(raw.value)
    if has_no_new_steps:  # the run turns out to have ended at its last reported step
        is_free = raw.cost is None and not history.can_be_timed
        events, deferred_error = _finish_events(history, trial, replace(raw, cost=0.0) if is_free else raw, get_ledger)
    elif trial.steps is not None and raw.state == State.COMPLETE:
        events, deferred_error = _step_events(
            history, trial, given if isinstance(given, Trial) else trial, raw, get_ledger
        )
    elif raw.reached is not None:
        raise InputError(f"reached is {raw.reached!r}, but trial {trial.number} has no steps; give the study steps=")
    else:
        events, deferred_error = _finish_events(history, trial, raw, get_ledger)
    if not events and trial.cost_source != CostSource.ESTIMATED:
        deferred_error = None  # it was told before, with a valid cost
    if bad_constraint:
        deferred_error = InputError(
            f"{bad_constraint}. The value was kept, and that constraint counts as broken until you call correct()"
        )
    elif bad_outcome:
        deferred_error = InputError(
            f"{bad_outcome}. The value was kept, and that outcome is unknown until you call correct()"
        )
    elif bad_stderr and any(isinstance(event, Finished) and event.value is not None for event in events):
        deferred_error = InputError(f"{bad_stderr}. The value was kept; to add its stderr, call correct()")
    return TellEvents(
        events + note_events(trial.number, raw.notes), deferred_error or _check_outcomes_reported(history, events)
    )


def _check_outcomes_reported(history: History, events: list[Event]) -> InputError | None:
    """An error for a missing objective, or for a constraint on an outcome that no trial reports."""
    names = history.settings.objective_names
    for result in (event for event in events if isinstance(event, Finished) and event.state == State.COMPLETE):
        outcomes = result.outcomes or {}
        if missing := missing_objective(outcomes, names):
            others = f", but has {', '.join(outcomes):.200}" if outcomes else ""
            return InputError(
                f"trial {result.number} has no {missing!r}{others}; {remedy(names)}. "
                "The result was kept, but cannot be among the best until you call correct()"
            )
        for constraint in history.constraints:
            name = constraint.outcome
            is_reported = name in outcomes or (history.has_several_objectives and name in names)
            if not is_reported and not any(name in trial.outcomes for trial in reversed(history.trials)):
                others = f", only {', '.join(outcomes):.200}" if outcomes else ""
                is_on_params = any(word in history.space.parameters for word in re.findall(r"[\w.]+", name))
                return InputError(
                    f"the study has the constraint {constraint}, but trial {result.number} reported no outcome "
                    f"{name!r}{others}; report it, as in bw.Result(value, outcomes={{{name!r}: ...}}), with None if "
                    "it is not known yet. The value was kept, but cannot be the best until you call correct()"
                    + f". To limit the parameters themselves, give where={str(constraint)!r} instead"
                    * is_on_params
                )
    return None


def correction_events(history: History, given: Trial | int, raw: RawResult) -> list[Event]:
    trial = find_trial(history, given)
    label, cost, source = f"trial {trial.number}", trial.cost, trial.cost_source
    if trial.state in UNFINISHED:
        raise InputError(f"{label} is {trial.state}, so there is nothing to correct; use tell()")
    if raw.cost is not None:
        cost, source = read_cost(label, raw.cost), CostSource.REPORTED
    constraints = history.reported[trial.number] if raw.constraints is None else raw.constraints
    names, outcomes = history.settings.objective_names, trial.outcomes if raw.outcomes is None else raw.outcomes
    if history.has_several_objectives and isinstance(outcomes, Mapping):  # an objective that is left out is kept
        kept = {name: trial.outcomes[name] for name in names[1:] if name in trial.outcomes}
        if trial.state == State.COMPLETE:  # None is then from before it was an objective, and means "not measured"
            kept = {name: value for name, value in kept.items() if value is not None}
        outcomes = kept | {name: value for name, value in outcomes.items() if name != names[0]}
    if names and isinstance(raw.value, Mapping):
        raw = replace(raw, value={names[0]: trial.values[names[0]], **raw.value})
    raw = replace(raw, outcomes=outcomes).with_one_value(label, names, has_steps=False)
    outcomes = raw.outcomes
    constraints, outcomes = or_raise(read_constraints(label, constraints)), or_raise(read_outcomes(label, outcomes))
    stderr = trial.stderr if raw.stderr is None else or_raise(read_stderr(label, raw.stderr))
    finished = _finished_event(history, trial, replace(raw, constraints=constraints, outcomes=outcomes, stderr=stderr))
    return [replace(finished, cost=cost, cost_source=source), *note_events(trial.number, raw.notes)]


def or_raise(read: tuple[Checked, InputError | None]) -> Checked:
    """The result of a reader such as `read_outcomes`, with its error raised now instead of deferred."""
    measured, deferred_error = read
    if deferred_error:
        raise deferred_error
    return measured


def _finish_events(history: History, trial: Trial, raw: RawResult, get_ledger: GetLedger) -> TellEvents:
    finished = _at_best_step(history, _finished_event(history, trial, raw), trial.curve, trial.step_stderrs)
    expected = 0.0 if trial.state == State.PAUSED else trial.expected_cost
    is_stale = finished.params is not None or history.settings.purchases or expected is None
    if is_stale and raw.cost is None and raw.state != State.LOST and trial.state != State.PAUSED:
        known = _known_cost(trial, finished.params or trial.params, granted_share(trial), get_ledger)
        expected = sum(known) if known else expected
    cost, source, deferred_error = resolve_cost(
        history, f"trial {trial.number}", State(finished.state), raw.cost, expected, raw.seconds
    )
    if trial.curve and trial.state in UNFINISHED:
        if raw.state == State.LOST:
            return TellEvents([Released(trial.number, trial.step, cost, source)], deferred_error)
        cost = (trial.cost or 0.0) + (cost or 0.0)
    finished = replace(finished, cost=cost, cost_source=source)
    return TellEvents([finished] if is_new_outcome(history, trial, finished) else [], deferred_error)


def _step_events(history: History, trial: Trial, asked: Trial, raw: RawResult, get_ledger: GetLedger) -> TellEvents:
    """`asked` is the trial as `ask` returned it, which says which steps are being reported."""
    label, (first, last) = f"trial {trial.number}", _step_range(trial, asked, raw)
    given = each_step(label, "values", raw.value, first, last - first) or [*[None] * (last - first - 1), raw.value]
    values = [read_value(label, value)[0] for value in given]
    finished = _finished_event(history, trial, replace(raw, value=given[-1]))
    # After a lease expires, two workers may report the same run. Accept whichever gets further.
    is_new = first == trial.step or first <= len(trial.curve) < last
    if not is_new or trial.state in (State.COMPLETE, State.FAILED):
        if trial.curve[first:last] != tuple(values):
            raise InputError(
                f"{label} was already told other values for steps {first + 1} to {last}; ask() for more steps, "
                "or if these are later steps, pass the last one that ran as reached="
            )
        ends_now = raw.finished and trial.state == State.PAUSED and last == len(trial.curve)
        finished = _at_best_step(history, finished, trial.curve, trial.step_stderrs)
        return TellEvents([replace(finished, cost=trial.cost, cost_source=trial.cost_source)] if ends_now else [])

    paid, source, deferred_error = _step_costs(history, trial, asked, raw, first, last, get_ledger)
    stderrs = [read_stderr(label, one) for one in raw.step_stderrs or [None] * len(values)][:-1]
    if bad_stderr := next((error for _, error in stderrs if error), None):
        deferred_error = deferred_error or InputError(f"{bad_stderr}. The values were kept")
    known = [*(stderr for stderr, _ in stderrs), finished.stderr]
    stepped = Stepped(
        trial.number, first, values, paid, source, time.time(), finished.constraints, raw.outcomes or None
    )
    events: list[Event] = [replace(stepped, stderrs=known) if any(one is not None for one in known) else stepped]
    if last == trial.steps or raw.finished or values[-1] is None:
        earlier = trial.step_stderrs[:first] or [None] * first
        finished = _at_best_step(history, finished, [*trial.curve[:first], *values], [*earlier, *known])
        events.append(replace(finished, cost=(trial.cost or 0.0) + sum(one or 0.0 for one in paid), cost_source=source))
    elif finished.params is not None:
        raise InputError(
            f"{label} has steps left, so its params cannot change; leave them out{_not_recorded(values[-1])}"
        )
    return TellEvents(events, deferred_error)


def _at_best_step(
    history: History, finished: Finished, curve: Sequence[float | None], stderrs: Sequence[float | None]
) -> Finished:
    """Apply the `best_step` setting. A value that the objective returns counts as one more step."""
    if not history.settings.best_step or not curve or finished.value is None:
        return finished
    values, stderrs = [finished.value, *curve], [finished.stderr, *(stderrs or [None] * len(curve))]
    best = int(np.nanargmax(history.sign * np.array(values, dtype=float)))
    return replace(finished, value=values[best], stderr=stderrs[best])


def _step_range(trial: Trial, asked: Trial, raw: RawResult) -> tuple[int, int]:
    """The reported steps: those after the first number, up to and including the second."""
    first, last = asked.step, (asked.until or 0) if raw.reached is None else raw.reached
    if asked.state != State.PENDING and asked.spells and raw.reached in (None, asked.step):
        first, last = asked.spells[-1][:2]  # the same steps are told again, by the trial's number
    if not isinstance(last, int | np.integer) or not first < last <= (trial.steps or 0):
        raise InputError(f"reached is {last!r} for trial {trial.number}; give a step from {first + 1} to {trial.steps}")
    return first, int(last)


def _step_costs(
    history: History, trial: Trial, asked: Trial, raw: RawResult, first: int, last: int, get_ledger: GetLedger
) -> tuple[list[float | None], CostSource | None, InputError | None]:
    label, count, granted = f"trial {trial.number}", last - first, (asked.until or 0) - asked.step
    costs, seconds = (each_step(label, "costs", one, first, count) for one in (raw.cost, raw.seconds))
    expected = _known_cost(trial, trial.params, count / (trial.steps or 1), get_ledger) if raw.cost is None else None
    if expected is None and granted <= 0:  # the lease expired, so there is no expected cost for these steps
        expected = _CostParts((trial.step_costs[-1] or 0.0) * count)
    elif expected is None and asked.expected_cost is not None:
        expected = _CostParts(asked.expected_cost * count / granted)
    reported, timed = raw.cost if costs is None else total(costs), raw.seconds if seconds is None else total(seconds)
    cost, source, deferred_error = resolve_cost(
        history, label, State.PAUSED, reported, expected and sum(expected), timed
    )
    if per_step := {CostSource.REPORTED: costs, CostSource.MEASURED: seconds}.get(source or CostSource.KNOWN):
        return [finite_number(one) for one in per_step], source, deferred_error
    if expected and source == CostSource.KNOWN:
        return (
            [expected.running_cost / count + expected.purchase_cost, *[expected.running_cost / count] * (count - 1)],
            source,
            deferred_error,
        )
    return [None if cost is None else cost / count] * count, source, deferred_error


def _known_cost(trial: Trial, params: Params, share: float, get_ledger: GetLedger) -> _CostParts | None:
    """The known cost of this share of a full run. None without the cost function: use the expected cost then."""
    with suppress(InputError):
        if ledger := get_ledger():
            costs, one = ledger.for_result(), [dict(params)]
            purchase_cost = 0.0 if has_bought(trial) else float(costs.purchase_cost(one)[0])
            return _CostParts(float(costs.running_cost(one)[0]) * share, purchase_cost)
    return None


def _finished_event(history: History, trial: Trial, raw: RawResult) -> Finished:
    """The event without its cost. The constraints, outcomes and stderr in `raw` must already be checked."""
    value, error = read_value(f"trial {trial.number}", raw.value) if raw.state == State.COMPLETE else (None, raw.error)
    value, error, outcomes = fail_without_number(value, error, raw.outcomes, history.settings.objective_names)
    ran, row = None, None
    if raw.params is not None and not (
        isinstance(raw.params, Mapping) and is_subset(raw.params, trial.params, typed=True)
    ):
        try:
            allowed = trial.params | raw.params if isinstance(raw.params, EvaluatedParams) else trial.params
            ran, row = history.space.check(raw.params, instead_of=allowed)
        except InputError as invalid:
            raise InputError(f"{invalid}{_not_recorded(value)}") from None
    return Finished(
        trial.number,
        State.FAILED if error and raw.state == State.COMPLETE else raw.state,
        time.time(),
        value,
        charged=trial.charged,
        error=error,
        params=ran,
        row=row,
        constraints=raw.constraints or None,
        timed_out=raw.timed_out,
        outcomes=outcomes or None,
        stderr=None if value is None else raw.stderr,
    )


def _not_recorded(value: float | None) -> str:
    """A value cannot be recorded with invalid params, so the error message repeats it."""
    return f". Nothing was recorded, so give the value, {value}, again"
