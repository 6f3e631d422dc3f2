"""Turning what is reported about a trial into the event to log: its state, and the cost to charge."""

import math
from collections.abc import Mapping
from typing import Any

from boxwise.errors import InputError
from boxwise.record.events import Finished
from boxwise.record.history import History
from boxwise.record.trials import CostSource, State, Trial
from boxwise.values import as_number, finite_number, plain

_HUGE = 1e300


def read_value(label: str, value: Any) -> tuple[float | None, str | None]:
    """A finite value, or else the error to record for a failed trial."""
    number = None if value is None else as_number(value)
    if number is None and value is not None:
        raise InputError(f"the value of {label} is {value!r:.200}; report one number, or a bw.Result")
    return (number, None) if number is not None and math.isfinite(number) else (None, f"its value was {number}")


def read_cost(label: str, cost: Any) -> float:
    number = finite_number(cost)
    if number is None or number < 0:
        raise InputError(f"the cost of {label} is {cost!r:.200}; report a finite number >= 0")
    return number


def read_constraints(label: str, given: Any) -> dict[str, float | None] | None:
    """By name, or else by position. One that could not be measured is None, and counts as broken."""
    given = plain(given, or_text=True)
    named = given if isinstance(given, Mapping) else dict(enumerate(given)) if isinstance(given, list | tuple) else None
    if given is not None and named is None:
        named = {0: given}
    read: dict[str, float | None] = {}
    for name, value in (named or {}).items():
        number = as_number(value)
        if isinstance(value, bool) or (number is None and value is not None):
            raise InputError(
                f"constraint {name!r} of {label} is {value!r:.60}; report a number that is at most 0 when it is met, "
                "as in constraints={'memory': used - limit}"
            )
        read[str(name)] = None if number is None or not number < math.inf else max(number, -_HUGE)
    return read or None


def charge(
    history: History, trial: Trial, state: State, reported: Any, known: float | None, seconds: float | None
) -> tuple[float | None, CostSource | None, InputError | None]:
    """The cost to log and its source. A complaint about it is returned, to be raised once the value is safe."""
    label, complaint = f"trial {trial.number}", None
    if reported is not None:
        try:
            return read_cost(label, reported), CostSource.REPORTED, None
        except InputError as error:
            complaint = error
    elif history.can_be_timed and seconds is not None:
        return seconds, CostSource.MEASURED, None
    elif state == State.LOST:
        return None, None, None
    elif history.cost_is_known:
        return known, CostSource.KNOWN, None
    elif state in (State.COMPLETE, State.PAUSED):
        complaint = InputError(
            f"the cost of {label} is missing; report it as before, or if cost is time, make the budget a duration"
        )
    if complaint:
        complaint = InputError(f"{complaint}. The result was kept, at an estimated cost")
    estimate = known if history.cost_is_known else seconds if history.is_timed else trial.expected_cost
    return estimate, CostSource.ESTIMATED, complaint


def may_replace(trial: Trial, told: Finished) -> bool:
    """Whether `told` is news. Telling a result twice is harmless; telling another one is refused."""
    if trial.state in (State.PENDING, State.PAUSED, State.LOST):
        return told.state != trial.state
    if told.state == State.LOST:
        return False  # the result came in just before it was given up
    if (trial.state, trial.value, trial.constraints) == (told.state, told.value, told.constraints or {}):
        if trial.steps is not None:
            return False
        if trial.cost_source == CostSource.ESTIMATED:
            return told.cost_source == CostSource.REPORTED
        if told.cost_source != CostSource.REPORTED or told.cost == trial.cost:
            return False
    outcome = "failed" if trial.value is None else f"has the value {trial.value}"
    raise InputError(
        f"trial {trial.number} already {outcome}, at a cost of {trial.cost}; "
        "use add() for another result, or correct() to replace it"
    )
