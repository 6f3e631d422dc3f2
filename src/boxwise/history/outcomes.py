"""Checks the numbers that a trial reports, and decides which cost to charge."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from boxwise.errors import InputError
from boxwise.history.constraints import MAX_FINITE, Measured
from boxwise.history.events import Finished
from boxwise.history.history import History
from boxwise.history.trials import CostSource, State, Trial
from boxwise.values import as_number, finite_number, to_builtin


def read_value(label: str, value: Any) -> tuple[float | None, str | None]:
    """A finite value, or else the error to record for a failed trial."""
    number = value if value is None or type(value) is float else as_number(value)
    if number is None and value is not None:
        several = ". For several, give the study objectives= and report a dict" * isinstance(value, Mapping | tuple)
        raise InputError(f"the value of {label} is {value!r:.200}; report one number, or a bw.Result" + several)
    return (number, None) if number is not None and math.isfinite(number) else (None, f"its value was {number}")


def read_cost(label: str, cost: Any) -> float:
    number = finite_number(cost)
    if number is None or number < 0:
        raise InputError(f"the cost of {label} is {cost!r:.200}; report a finite number >= 0")
    return number


def read_stderr(label: str, stderr: Any) -> tuple[float | None, InputError | None]:
    """The standard error, and an error to raise later. An invalid one becomes None."""
    number = finite_number(stderr)
    if stderr is None or (number is not None and number >= 0):
        return number, None
    wanted = "one number, for the first objective" if isinstance(stderr, Mapping) else "a finite number >= 0"
    return None, InputError(f"the stderr of {label} is {stderr!r:.60}; report {wanted}, or leave it out")


def read_constraints(label: str, given: Any) -> tuple[Measured, InputError | None]:
    """The values by name or position, and an error to raise later. An invalid value becomes None, which is broken."""
    given = to_builtin(given, or_text=True)
    if not isinstance(given, Mapping):
        given = dict(enumerate(given if isinstance(given, list | tuple) else [] if given is None else [given]))
    read: Measured = {}
    deferred_error = None
    for name, value in given.items():
        number = None if isinstance(value, bool) else as_number(value)
        if number is None and value is not None:
            deferred_error = deferred_error or InputError(
                f"constraint {name!r} of {label} is {value!r:.60}; report a number that is at most 0 when it is met, "
                "as in constraints={'memory': used - limit}"
            )
        read[str(name)] = None if number is None or not number < math.inf else max(number, -MAX_FINITE)
    return read, deferred_error


def read_outcomes(label: str, given: Any) -> tuple[Measured, InputError | None]:
    """The values by name, and an error to raise later. NaN or an invalid value becomes None, which meets no limit."""
    remedy = "report numbers by name, as in outcomes={'memory': 890}"
    if not isinstance(given, Mapping):
        return {}, None if given is None else InputError(f"the outcomes of {label} are {given!r:.60}; {remedy}")
    read: Measured = {}
    deferred_error = None
    for name, value in given.items():
        if (number := as_number(value)) is None and value is not None:
            deferred_error = deferred_error or InputError(f"outcome {name!r} of {label} is {value!r:.60}; {remedy}")
        read[str(name)] = None if number is None or math.isnan(number) else min(max(number, -MAX_FINITE), MAX_FINITE)
    return read, deferred_error


class ResolvedCost(NamedTuple):
    cost: float | None
    source: CostSource | None
    deferred_error: InputError | None = None  # raised after the value has been saved


def resolve_cost(
    history: History, label: str, state: State, reported: Any, expected: float | None, seconds: Any
) -> ResolvedCost:
    """The cost to charge: reported, or else measured, or else `expected` (the known or predicted cost)."""
    try:
        if reported is not None and not history.takes_reported_cost:
            raise InputError(
                f"{label} reported a cost of {reported!r:.60}, but earlier trials reported none, and were timed. For "
                "another unit, start a new study; if it is seconds, make the budget a duration or pass comparable=True"
            )
        if reported is not None:
            return ResolvedCost(read_cost(label, reported), CostSource.REPORTED)
        if history.can_be_timed and seconds is not None:
            return ResolvedCost(read_cost(f"{label} in seconds", seconds), CostSource.MEASURED)
        if state == State.LOST:
            return ResolvedCost(None, None)
        if history.cost_is_known:
            return ResolvedCost(expected, CostSource.KNOWN)
        if state != State.FAILED:
            raise InputError(
                f"the cost of {label} is missing, but earlier trials reported one; report it too, "
                "or if cost is time, make the budget a duration such as '2h'"
            )
        deferred_error = None
    except InputError as error:
        deferred_error = InputError(f"{error}. The result was kept, at an estimated cost")
    timed = finite_number(seconds) if history.is_timed else None
    return ResolvedCost(expected if timed is None or timed < 0 else timed, CostSource.ESTIMATED, deferred_error)


def is_new_outcome(history: History, trial: Trial, event: Finished) -> bool:
    """Whether `event` changes the trial. The same result twice is ignored, and a different result is an error."""
    if trial.state in (State.PENDING, State.PAUSED, State.LOST):
        return event.state != trial.state
    if event.state == State.LOST:
        return False  # the result arrived just before the trial was abandoned
    stored = (trial.state, trial.value, history.reported[trial.number], trial.outcomes)
    told = (event.state, event.value, event.constraints or {}, event.outcomes or {})
    if stored == told and event.stderr in (None, trial.stderr):
        if trial.steps is not None:
            return False
        if trial.cost_source == CostSource.ESTIMATED:
            return event.cost_source == CostSource.REPORTED
        if event.cost_source != CostSource.REPORTED or event.cost == trial.cost:
            return False
    outcome = "failed" if trial.value is None else f"has the value {trial.value}"
    raise InputError(
        f"trial {trial.number} already {outcome}, at a cost of {trial.cost}; "
        "use add() for another result, or correct() to replace it"
    )
