"""A baseline's params, which may lie outside the space."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array
from boxwise.spaces.base import CheckedParams, Space
from boxwise.spaces.parameters import ABSENT, UNLISTED_OFFSET, UNSET, Parameter
from boxwise.spaces.pool import Pool
from boxwise.spaces.ranges import Float, Int
from boxwise.spaces.tree import TreeSpace, is_active
from boxwise.spaces.where import Where
from boxwise.values import Params, is_subset, to_builtin


def complete_baseline(space: Space, given: Any, where: Sequence[str] = ()) -> CheckedParams:
    """The given values as they are. A missing one is its parameter's `default`, or else as for an enqueued trial."""
    if not isinstance(given, Mapping):
        raise InputError(f"baseline is {given!r:.60}; give a dict of today's settings, such as {{'lr': 0.1}}")
    known = space.parameters
    names = list(dict.fromkeys([*known, *(space.candidates[0] if isinstance(space, Pool) else ())]))
    for name in given.keys() - set(names):
        raise InputError(f"baseline names {name!r}, which is not a parameter; {one_of(name, names)}")
    values = {name: _plain(name, value, known.get(name)) for name, value in given.items()}
    if isinstance(space, Pool):
        if any(is_subset(values, row) for row in space.candidates):
            return Where(where, space).fill(values)
        for name in known:
            if name not in values and is_active(known[name], values):
                raise InputError(f"baseline matches no row of the pool, so it needs every parameter; give {name!r} too")
    else:
        values = _filled(values, known, Where(where, space))
    return CheckedParams({name: values[name] for name in names if name in values})


def baseline_features(space: Space, params: Params) -> Array:
    """Where models place the baseline. 0 on a log scale means "off", and None or -1 for a size means "no limit"."""
    features: Array = space.encode([params])[0]
    for column, (name, parameter) in enumerate(space.parameters.items()):
        if isinstance(parameter, Float | Int) and name in params and not parameter.contains(params[name]):
            if str(params[name]).lower() in ("none", "null") or (params[name] == -1 and parameter.low >= 0):
                features[column] = 1 + UNLISTED_OFFSET
            elif params[name] == 0 and parameter.log:
                features[column] = -UNLISTED_OFFSET
    return features


def _plain(name: str, value: Any, parameter: Parameter | None) -> Any:
    try:
        value = to_builtin(value)
    except TypeError as error:
        raise InputError(f"baseline has {name}: {error}; give a name, and look it up in the objective") from None
    is_collection_for_range = isinstance(parameter, Float | Int) and isinstance(value, list | tuple | dict)
    if is_collection_for_range or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(f"baseline has {name}={value!r:.60}; give one finite number, text or None")
    # For a Float, 1 must not become 1.0: to some libraries the first is a count and the second a share.
    is_listed_or_whole = parameter and not isinstance(parameter, Float) and parameter.contains(value)
    return parameter.check(name, value) if parameter and is_listed_or_whole else value


def _filled(given: Params, known: Mapping[str, Parameter], where: Where) -> Params:
    """Values that the user chose stay, even if `where` forbids them. Made-up ones move to where it allows them."""
    values = dict(given)
    while missing := [name for name in known if _needs_value(name, known, values)]:
        values |= {name: _missing_value(name, known) for name in missing}
    if not where.broken_by(values):
        return values
    chosen = {name: value for name, value in values.items() if name in given or known[name].default is not UNSET}
    with suppress(InputError):
        inside = {name: value for name, value in chosen.items() if known[name].contains(value)}
        if not where.broken_by(moved := where.fill(inside).params | chosen):
            return moved
    return values


def _needs_value(name: str, known: Mapping[str, Parameter], values: Params) -> bool:
    return name not in values and known[name].default is not ABSENT and is_active(known[name], values, known)


def _missing_value(name: str, known: Mapping[str, Parameter]) -> Any:
    if known[name].default is not UNSET:
        return to_builtin(known[name].default)
    return TreeSpace({name: replace(known[name], when=None)}).fill({}).params[name]
