"""Infers the condition under which a parameter is active, from the trials with and without it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from boxwise.spaces import Int, Parameter
from boxwise.values import Params, typed_value_key

_MAX_LEVELS = 100  # of a parent

When = dict[str, list[Any]]


def holds(when: When, params: Params) -> bool:
    return all(
        name in params and typed_value_key(params[name]) in map(typed_value_key, values)
        for name, values in when.items()
    )


def infer_condition(active: list[Params], inactive: list[Params], earlier: Mapping[str, Parameter]) -> When | None:
    """A condition on `earlier` parameters that holds in all `active` trials and in no `inactive` one, or None."""
    parents = [name for name in earlier if earlier[name].levels <= _MAX_LEVELS and all(name in p for p in active)]
    parents.sort(key=lambda name: isinstance(earlier[name], Int))  # a tie goes to a choice
    when: When = {}
    while inactive:
        options = [{name: _allowed(name, earlier[name], active, inactive)} for name in parents if name not in when]
        left = [[params for params in inactive if holds(option, params)] for option in options]
        best = min(range(len(options)), key=lambda i: len(left[i]), default=None)
        if best is None or len(left[best]) == len(inactive):
            return None
        when, inactive = when | options[best], left[best]
    return when if all(when.values()) else None


def _allowed(name: str, parent: Parameter, active: list[Params], inactive: list[Params]) -> list[Any]:
    """The choices that were seen with it, or an interval that reaches halfway to those seen without it."""
    values, seen = parent.decode(parent.at_level(np.arange(parent.levels))), [params[name] for params in active]
    if not hasattr(parent, "low"):
        keys = set(map(typed_value_key, seen))
        return [value for value in values if typed_value_key(value) in keys]
    others, low, high = [params[name] for params in inactive if name in params], min(seen), max(seen)
    below = max((other for other in others if other < low), default=-math.inf)
    above = min((other for other in others if other > high), default=math.inf)
    return [value for value in values if (below + low) / 2 <= value <= (high + above) / 2]
