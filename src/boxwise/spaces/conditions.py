"""Infers a parameter's `when` condition from the trials that have the parameter and those that do not."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from boxwise.spaces.parameters import Parameter
from boxwise.spaces.ranges import Int
from boxwise.values import Params, typed_value_key

_MAX_LEVELS = 100  # of a parent

When = dict[str, list[Any]]


def satisfies(when: When, params: Params) -> bool:
    return all(
        name in params and typed_value_key(params[name]) in map(typed_value_key, values)
        for name, values in when.items()
    )


def infer_condition(
    active: list[Params], inactive: list[Params], candidates: Mapping[str, Parameter], max_parents: float = math.inf
) -> When | None:
    """A condition on `candidates` that is true in every `active` trial and in no `inactive` one, or None.

    Parents are added greedily: the next one is the candidate that rules out the most inactive trials. A tie goes to a
    list of values before an integer range, and then to the earlier candidate.
    """
    if not active:
        return None
    parents = [name for name, one in candidates.items() if one.levels <= _MAX_LEVELS and all(name in p for p in active)]
    parents.sort(key=lambda name: isinstance(candidates[name], Int))
    when: When = {}
    while inactive:
        options = [{name: _allowed(name, candidates[name], active, inactive)} for name in parents if name not in when]
        unexplained = [[params for params in inactive if satisfies(option, params)] for option in options]
        best = min(range(len(options)), key=lambda i: len(unexplained[i]), default=None)
        if best is None or len(unexplained[best]) == len(inactive) or len(when) >= max_parents:
            return None
        when, inactive = when | options[best], unexplained[best]
    return when if all(when.values()) else None


def _allowed(name: str, parent: Parameter, active: list[Params], inactive: list[Params]) -> list[Any]:
    """The parent's values in active trials. For a range: an interval that ends halfway to the inactive values."""
    values, seen = parent.decode(parent.at_level(np.arange(parent.levels))), [params[name] for params in active]
    if not hasattr(parent, "low"):
        keys = set(map(typed_value_key, seen))
        return [value for value in values if typed_value_key(value) in keys]
    others, low, high = [params[name] for params in inactive if name in params], min(seen), max(seen)
    below = max((other for other in others if other < low), default=-math.inf)
    above = min((other for other in others if other > high), default=math.inf)
    return [value for value in values if (below + low) / 2 <= value <= (high + above) / 2]
