"""Checks the `objectives` and `thresholds` settings, and turns them into stored fields."""

from collections.abc import Mapping
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.history.events import Configured
from boxwise.history.objectives import MAX_OBJECTIVES
from boxwise.values import finite_number

_DIRECTIONS = ["minimize", "maximize"]


def parse_objectives(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) and name for name in given):
        raise InputError(
            f"objectives is {given!r:.100}; give a direction for each name, "
            "as in {'accuracy': 'maximize', 'latency': 'minimize'}"
        )
    if len(given) > MAX_OBJECTIVES:
        raise InputError(
            f"objectives has {len(given)} entries; give at most {MAX_OBJECTIVES}, and limit the rest with constraints"
        )
    for name, direction in given.items():
        if direction not in _DIRECTIONS:
            raise InputError(f"the direction of {name} is {direction!r:.60}; {one_of(direction, _DIRECTIONS)}")
    return dict(given)


def parse_thresholds(given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise InputError(f"thresholds is {given!r:.60}; give the worst value of interest by name: {{'latency': 50}}")
    for name, value in given.items():
        if finite_number(value) is None:
            raise InputError(f"the threshold of {name} is {value!r:.60}; give a finite number, or leave it out")
    return {name: float(value) for name, value in given.items()}


def objective_fields(
    objectives: dict[str, str], metric: str | None, stored: Configured, direction: str
) -> dict[str, Any]:
    """`metric` is the one given with them. A stored study keeps its order, so that of `objectives` does not matter."""
    if metric is not None and metric not in objectives:
        raise InputError(f"metric is {metric!r}, which is not one of the objectives; leave metric out")
    first = metric or (stored.metric if stored.metric in objectives else next(iter(objectives)))
    assert first is not None
    if objectives[first] != direction:
        raise InputError(
            f"objectives says to {objectives[first]} {first}, but the study's direction is {direction}; for a new "
            "study, use bw.Study(space, objectives=...) with no direction. A stored study's direction cannot change"
        )
    others = {
        name: objectives[name]
        for name in [*stored.other_objectives, *objectives]
        if name in objectives.keys() - {first}
    }
    # A threshold is a worst value, so it would mean the opposite in the other direction.
    same = {name for name, way in objectives.items() if stored.other_objectives.get(name, way) == way}
    kept = {name: value for name, value in stored.thresholds.items() if others and name in same}
    return {"metric": first, "other_objectives": others, "thresholds": kept}


def check_objectives(settings: Configured) -> None:
    names = [settings.metric or "value", *settings.other_objectives]
    if names[0] in settings.other_objectives:
        raise InputError(f"metric is {names[0]!r}, which is another of the study's objectives; leave metric out")
    check_thresholds(settings.thresholds, names)


def check_thresholds(thresholds: Mapping[str, float], names: list[str]) -> None:
    if thresholds and len(names) == 1:
        raise InputError("thresholds needs two or more objectives; give objectives too, or remove thresholds")
    for name in thresholds:
        if name not in names:
            raise InputError(f"thresholds names {name!r}, which is not an objective; {one_of(name, names)}")
