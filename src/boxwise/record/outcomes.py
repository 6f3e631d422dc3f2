"""Turning what is reported about a trial into the event to log: its state, and the cost to charge."""

import math
import time
from typing import Any

from boxwise.errors import InputError
from boxwise.record.events import Finished
from boxwise.record.history import History
from boxwise.record.trials import CostSource, State, Trial
from boxwise.values import as_number, finite_number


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


def charge(
    history: History, trial: Trial, state: State, reported: Any, known: float | None, seconds: float | None
) -> tuple[float | None, CostSource | None, InputError | None]:
    """The cost to log and its source. A complaint about it is returned, to be raised once the value is safe."""
    label, complaint = f"trial {trial.number}", None
    if seconds is None and state != State.LOST:  # another process asked; if that one died, the gap is downtime
        seconds = max(time.time() - trial.started, 0.0)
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
    elif state == State.COMPLETE:
        complaint = InputError(
            f"the cost of {label} is missing; report it as before, or if cost is time, make the budget a duration"
        )
    if complaint:
        complaint = InputError(f"{complaint}. The result was kept, at an estimated cost")
    estimate = known if history.cost_is_known else seconds if history.is_timed else trial.expected_cost
    return estimate, CostSource.ESTIMATED, complaint


def may_replace(trial: Trial, told: Finished) -> bool:
    """Whether `told` is news. Telling a result twice is harmless; telling another one is refused."""
    if trial.state in (State.PENDING, State.LOST):
        return told.state != trial.state
    if (trial.state, trial.value) == (told.state, told.value):
        if trial.cost_source == CostSource.ESTIMATED:
            return told.cost_source == CostSource.REPORTED
        if told.cost_source != CostSource.REPORTED or told.cost == trial.cost:
            return False
    outcome = "failed" if trial.value is None else f"has the value {trial.value}"
    raise InputError(f"trial {trial.number} already {outcome}, at a cost of {trial.cost}; use add() for another result")
