"""What is told about a trial, as the events to log. Nothing here writes."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boxwise.errors import InputError
from boxwise.history.constraints import Measured
from boxwise.history.events import Event, Finished, Noted, Released, Stepped
from boxwise.history.history import History
from boxwise.history.outcomes import (
    is_new_outcome,
    read_constraints,
    read_cost,
    read_outcomes,
    read_value,
    resolve_cost,
)
from boxwise.history.trials import UNFINISHED, CostSource, State, Trial
from boxwise.study.raw_result import EvaluatedParams, RawResult, each_step, is_list, total
from boxwise.surrogates.purchases import PurchaseLedger, granted_share, has_bought
from boxwise.values import Params, finite_number, is_subset, to_builtin

GetLedger = Callable[[], PurchaseLedger | None]  # raises if the cost is a function that this process was not given


class TellEvents(NamedTuple):
    events: list[Event]
    deferred_error: InputError | None = None  # to be raised once the value is safe


class _Price(NamedTuple):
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


def tell_events(history: History, given: Trial | int, raw: RawResult, prices: GetLedger) -> TellEvents:
    trial = find_trial(history, given)
    if raw.seconds is None and raw.state != State.LOST:  # another process asked; if it died, the gap is downtime
        since = history.pending[trial.number].at if trial.number in history.pending else trial.started
        raw = replace(raw, seconds=0.0 if trial.number in history.paused else max(time.time() - since, 0.0))
    constraints, unreadable = read_constraints(f"trial {trial.number}", raw.constraints)
    outcomes, bad_outcome = read_outcomes(f"trial {trial.number}", raw.outcomes)
    if trial.curve:
        constraints, outcomes = history.reported.get(trial.number, {}) | constraints, trial.outcomes | outcomes
    raw = replace(raw, constraints=constraints, outcomes=outcomes)
    has_no_more = raw.finished and trial.curve and raw.reached == trial.step and not is_list(raw.value)
    if has_no_more:  # it had ended, which only now is clear
        is_free = raw.cost is None and not history.can_be_timed
        events, deferred_error = _ending(history, trial, replace(raw, cost=0.0) if is_free else raw, prices)
    elif trial.steps is not None and raw.state == State.COMPLETE:
        events, deferred_error = _stepping(history, trial, given if isinstance(given, Trial) else trial, raw, prices)
    elif raw.reached is not None:
        raise InputError(f"reached is {raw.reached!r}, but trial {trial.number} has no steps; give the study steps=")
    else:
        events, deferred_error = _ending(history, trial, raw, prices)
    if not events and trial.cost_source != CostSource.ESTIMATED:
        deferred_error = None  # it has been told before, with a good cost
    if unreadable:
        deferred_error = InputError(
            f"{unreadable}. The value was kept, with that constraint broken until you correct() it"
        )
    elif bad_outcome:
        deferred_error = InputError(
            f"{bad_outcome}. The value was kept, with that outcome unknown until you correct() it"
        )
    return TellEvents(events + note_events(trial.number, raw.notes), deferred_error or _never_reported(history, events))


def _never_reported(history: History, events: list[Event]) -> InputError | None:
    """A constraint on a name that no trial reports would let the whole budget go without a feasible result."""
    for result in (event for event in events if isinstance(event, Finished) and event.state == State.COMPLETE):
        outcomes = result.outcomes or {}
        for constraint in history.constraints:
            name = constraint.outcome
            if name not in outcomes and not any(name in trial.outcomes for trial in reversed(history.trials)):
                others = f", only {', '.join(outcomes):.200}" if outcomes else ""
                return InputError(
                    f"the study has the constraint {constraint}, but trial {result.number} reported no outcome "
                    f"{name!r}{others}; report it, as in bw.Result(value, outcomes={{{name!r}: ...}}), with None if "
                    "it is not known yet. The value was kept, and cannot be the best until you correct() it"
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
    outcomes = trial.outcomes if raw.outcomes is None else raw.outcomes
    constraints, outcomes = sound(read_constraints(label, constraints)), sound(read_outcomes(label, outcomes))
    outcome = _outcome(history, trial, replace(raw, constraints=constraints, outcomes=outcomes))
    return [replace(outcome, cost=cost, cost_source=source), *note_events(trial.number, raw.notes)]


def sound(read: tuple[Measured, InputError | None]) -> Measured:
    measured, deferred_error = read
    if deferred_error:
        raise deferred_error
    return measured


def _ending(history: History, trial: Trial, raw: RawResult, prices: GetLedger) -> TellEvents:
    outcome = _outcome(history, trial, raw)
    quoted = 0.0 if trial.state == State.PAUSED else trial.expected_cost
    is_stale = outcome.params is not None or history.settings.purchases or quoted is None
    if is_stale and raw.cost is None and raw.state != State.LOST and trial.state != State.PAUSED:
        price = _known_price(trial, outcome.params or trial.params, granted_share(trial), prices)
        quoted = sum(price) if price else quoted
    cost, source, deferred_error = resolve_cost(
        history, f"trial {trial.number}", State(outcome.state), raw.cost, quoted, raw.seconds
    )
    if trial.curve and trial.state in UNFINISHED:
        if raw.state == State.LOST:
            return TellEvents([Released(trial.number, trial.step, cost, source)], deferred_error)
        cost = (trial.cost or 0.0) + (cost or 0.0)
    outcome = replace(outcome, cost=cost, cost_source=source)
    return TellEvents([outcome] if is_new_outcome(history, trial, outcome) else [], deferred_error)


def _stepping(history: History, trial: Trial, grant: Trial, raw: RawResult, prices: GetLedger) -> TellEvents:
    """`grant` is the trial as it was handed out, which says which steps these are."""
    label, (first, last) = f"trial {trial.number}", _stretch(trial, grant, raw)
    given = each_step(label, "values", raw.value, first, last - first) or [*[None] * (last - first - 1), raw.value]
    values = [read_value(label, value)[0] for value in given]
    outcome = _outcome(history, trial, replace(raw, value=given[-1]))
    # A worker that seemed dead, and the one that took over from it, may each get further than the other.
    is_news = first == trial.step or first <= len(trial.curve) < last
    if not is_news or trial.state in (State.COMPLETE, State.FAILED):
        if trial.curve[first:last] != tuple(values):
            raise InputError(
                f"{label} was already told other values for steps {first + 1} to {last}; ask() for more steps, "
                "or if these are later ones, say how far it ran with reached="
            )
        ends_now = raw.finished and trial.state == State.PAUSED and last == len(trial.curve)
        return TellEvents([replace(outcome, cost=trial.cost, cost_source=trial.cost_source)] if ends_now else [])

    paid, source, deferred_error = _step_costs(history, trial, grant, raw, first, last, prices)
    events: list[Event] = [
        Stepped(trial.number, first, values, paid, source, time.time(), outcome.constraints, outcome.outcomes)
    ]
    if last == trial.steps or raw.finished or values[-1] is None:
        events.append(replace(outcome, cost=(trial.cost or 0.0) + sum(one or 0.0 for one in paid), cost_source=source))
    elif outcome.params is not None:
        raise InputError(f"{label} has steps left, so its params cannot change; leave them out{_again(values[-1])}")
    return TellEvents(events, deferred_error)


def _stretch(trial: Trial, grant: Trial, raw: RawResult) -> tuple[int, int]:
    """The steps that are told: those after the first number, up to the second."""
    first, last = grant.step, (grant.until or 0) if raw.reached is None else raw.reached
    if grant.state != State.PENDING and grant.spells and raw.reached in (None, grant.step):
        first, last = grant.spells[-1][:2]  # told again, by its number
    if not isinstance(last, int | np.integer) or not first < last <= (trial.steps or 0):
        raise InputError(f"reached is {last!r} for trial {trial.number}; give a step from {first + 1} to {trial.steps}")
    return first, int(last)


def _step_costs(
    history: History, trial: Trial, grant: Trial, raw: RawResult, first: int, last: int, prices: GetLedger
) -> tuple[list[float | None], CostSource | None, InputError | None]:
    label, count, granted = f"trial {trial.number}", last - first, (grant.until or 0) - grant.step
    costs, seconds = (each_step(label, "costs", one, first, count) for one in (raw.cost, raw.seconds))
    price = _known_price(trial, trial.params, count / (trial.steps or 1), prices) if raw.cost is None else None
    if price is None and granted <= 0:  # the grant has lapsed, and its quote with it
        price = _Price((trial.step_costs[-1] or 0.0) * count)
    elif price is None and grant.expected_cost is not None:
        price = _Price(grant.expected_cost * count / granted)
    reported, timed = raw.cost if costs is None else total(costs), raw.seconds if seconds is None else total(seconds)
    cost, source, deferred_error = resolve_cost(history, label, State.PAUSED, reported, price and sum(price), timed)
    if shares := {CostSource.REPORTED: costs, CostSource.MEASURED: seconds}.get(source or CostSource.KNOWN):
        return [finite_number(one) for one in shares], source, deferred_error
    if price and source == CostSource.KNOWN:
        return (
            [price.running_cost / count + price.purchase_cost, *[price.running_cost / count] * (count - 1)],
            source,
            deferred_error,
        )
    return [None if cost is None else cost / count] * count, source, deferred_error


def _known_price(trial: Trial, params: Params, share: float, get_prices: GetLedger) -> _Price | None:
    """Of this share of a full run. None without the cost function, and then the price that was quoted stands."""
    with suppress(InputError):
        if prices := get_prices():
            costs, one = prices.for_result(), [dict(params)]
            purchase_cost = 0.0 if has_bought(trial) else float(costs.purchase_cost(one)[0])
            return _Price(float(costs.running_cost(one)[0]) * share, purchase_cost)
    return None


def _outcome(history: History, trial: Trial, raw: RawResult) -> Finished:
    """Without its cost. The constraints and outcomes of `told` have been read."""
    value, error = read_value(f"trial {trial.number}", raw.value) if raw.state == State.COMPLETE else (None, raw.error)
    ran, row = None, None
    if raw.params is not None and not (
        isinstance(raw.params, Mapping) and is_subset(raw.params, trial.params, typed=True)
    ):
        try:
            excused = trial.params | raw.params if isinstance(raw.params, EvaluatedParams) else trial.params
            ran, row = history.space.check(raw.params, instead_of=excused)
        except InputError as mistake:
            raise InputError(f"{mistake}{_again(value)}") from None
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
        outcomes=raw.outcomes or None,
    )


def _again(value: float | None) -> str:
    """A value cannot be recorded against params that are in doubt, so the error carries it."""
    return f". Nothing was recorded, so give the value, {value}, again"
