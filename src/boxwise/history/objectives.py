"""A study's objectives, and results that give a value for each.

The first objective is a trial's `value`, in the study's direction. The others are stored among its outcomes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from boxwise.errors import InputError
from boxwise.history.constraints import MAX_FINITE, Measured
from boxwise.history.events import Configured
from boxwise.history.trials import Result

MAX_OBJECTIVES = 4


class Objective(NamedTuple):
    name: str
    direction: str
    threshold: float | None = None  # worse values are of no interest

    @property
    def sign(self) -> float:
        return 1.0 if self.direction == "maximize" else -1.0


def directions_of(settings: Configured, direction: str) -> dict[str, str]:
    """Each objective's direction by name. `direction` is that of the first. If it has no name, it is called "value"."""
    return {settings.metric or "value": direction} | settings.other_objectives


def objectives_of(settings: Configured, direction: str) -> list[Objective]:
    directions = directions_of(settings, direction)
    return [Objective(name, way, settings.thresholds.get(name)) for name, way in directions.items()]


def describe_objectives(directions: Mapping[str, str]) -> str:
    return " and ".join(f"{direction} {name}" for name, direction in directions.items())


def split_values(given: Any, outcomes: Any, names: Sequence[str]) -> tuple[Any, Any]:
    """A result as a value and outcomes. It may be a dict by name, or a tuple with a value for each of several `names`.

    Anything else is passed on as it is, and so is a dict if the study's objective has no name.
    """
    is_row = isinstance(given, list | tuple) and not any(isinstance(one, Mapping | Result) for one in given)
    if is_row and 1 < len(names) == len(given):
        given = dict(zip(names, given, strict=True))
    if not names or not isinstance(given, Mapping):
        return given, outcomes
    others = {name: value for name, value in given.items() if name != names[0]}
    return given.get(names[0]), {**outcomes, **others} if isinstance(outcomes, Mapping) else others


def check_has_first(label: str, given: Any, names: Sequence[str]) -> None:
    """A dict without the first objective, or a tuple of the wrong length, is a mistake and not a failed trial."""
    if names and isinstance(given, Mapping) and names[0] not in given:
        raise InputError(f"{label} is {given!r:.200}, with no {names[0]!r}; {remedy(names)}. Nothing was recorded")
    if names[1:] and isinstance(given, list | tuple) and len(given) != len(names):
        problem = f"{label} is {given!r:.200}, but the study has {len(names)} objectives"
        raise InputError(f"{problem}; {remedy(names)}. Nothing was recorded")


def remedy(names: Sequence[str]) -> str:
    return f"report every objective by name, as in {{{', '.join(f'{name!r}: ...' for name in names)}}}"


def missing_objective(outcomes: Mapping[str, float | None], names: Sequence[str]) -> str | None:
    return next((name for name in names[1:] if name not in outcomes), None)


def fail_without_number(
    value: float | None, error: str | None, outcomes: Measured, names: Sequence[str]
) -> tuple[float | None, str | None, Measured]:
    """A trial fails if any objective is None, NaN or infinite. Its first objective is then kept as an outcome."""
    for name in names[1:] if value is not None else ():
        if (other := outcomes.get(name, 0.0)) is None or abs(other) >= MAX_FINITE:
            return None, f"its {name} was not a finite number", outcomes | {names[0]: value}
    return value, error, outcomes
