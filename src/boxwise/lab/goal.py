"""A campaign's objectives, and what a gain in them is worth."""

from collections.abc import Mapping

from boxwise.errors import InputError
from boxwise.formatting import format_number
from boxwise.history.history import History
from boxwise.history.objectives import directions_of
from boxwise.lab.campaign import LabSettings
from boxwise.lab.constraints import outcome_names
from boxwise.sheets.cells import column_key, read_number
from boxwise.values import parse_number

_SHARE = 0.01  # of the front's hypervolume; with several objectives, --worth is the price of this gain


def read_objectives(given: Mapping[str, str], history: History | None) -> dict[str, str]:
    """The objectives from now on. Those that the study knows keep their spelling, and its first stays the first."""
    stored = directions_of(history.settings, history.direction) if history else {}
    spellings = {column_key(name): name for name in [*(outcome_names(history) if history else ()), *stored]}
    objectives = {spellings.setdefault(column_key(name), name): direction for name, direction in given.items()}
    if len(objectives) < len(given):
        raise InputError(f"two of the objectives {', '.join(given)} would share a column; keep one, or rename it")
    if history is None or not given:
        return objectives or stored
    metric, direction = history.settings.metric, history.direction
    first = metric if metric is not None and metric in objectives else next(iter(objectives))
    if objectives[first] != direction:
        raise InputError(f"the study's direction is {direction}; remove --{objectives[first]}, or start a new one")
    if metric not in (None, first) and history.trials:
        raise InputError(
            f"the stored results are for {metric!r}; to add {first!r}, give --{direction} {metric} too; "
            "or start a new study"
        )
    return {first: direction} | objectives


def min_gain_per_cost(worth: str | None, objectives: Mapping[str, str], history: History | None) -> float | None:
    """From --worth, or None to keep the stored one."""
    has_several = len(objectives) > 1
    gain = f"grow the front's hypervolume by {_SHARE:.0%}" if has_several else "improve the result by 1"
    if worth is None:
        if history and history.settings.min_gain_per_cost and history.has_several_objectives != has_several:
            raise InputError(f"--worth now means what you would pay to {gain}; give it again, or give --worth inf")
        return None
    amount = read_number(worth.strip()) or parse_number(worth)  # such as $20, or inf
    if amount is None or not amount > 0:
        raise InputError(f"--worth is {worth}; give what you would pay to {gain}, a number above 0")
    return (_SHARE if has_several else 1) / amount


def break_even(history: History, rate: float) -> str:
    """The break-even price, inverted into the unit of --worth."""
    asked, size, gain = history.settings.min_gain_per_cost, 1.0, f"improving {history.objectives[0].name} by 1"
    if history.has_several_objectives:
        size, gain = _SHARE, f"growing the front's hypervolume by {_SHARE:.0%}"
    yours = f"you said {size / asked:.6g}" if asked else "say what it is worth with suggest --worth"
    unit = " experiments" if LabSettings.of(history.settings).counts else ""
    return f"continue if {gain} is worth more than {format_number(size / rate)}{unit}; {yours}"
