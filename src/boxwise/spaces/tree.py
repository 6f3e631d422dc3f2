"""A space of named parameters, some of which are conditional. Its points equal their features."""

import math
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.spaces.base import CheckedParams, FeatureLayout, LocalSampling
from boxwise.spaces.lists import Choice, Ordinal
from boxwise.spaces.parameters import ABSENT, UNSET, Missing, Parameter
from boxwise.spaces.ranges import Int
from boxwise.values import Params, finite_number, to_builtin, typed_value_key, value_key

Constant = str | float | bool | None

MAX_PARAMETERS = 1000
_MAX_ALTERNATIVES = 32  # of one Choice in one round of neighbours
_MISSING_POSITION = -2.0  # of an active parameter that an earlier trial lacks; no valid point has it
_LEVEL_STEPS = np.concatenate([2.0 ** np.arange(64), -(2.0 ** np.arange(64))])


class TreeSpace:
    """What a dict of parameters becomes inside a study. The `Space` protocol describes its methods."""

    def __init__(self, entries: Mapping[str, Parameter | Constant]) -> None:
        parameters = _as_parameters(entries)
        self.parameters = {name: _with_listed_conditions(name, parameters) for name in parameters}
        self._names, self._columns = list(self.parameters), list(self.parameters.values())
        self._order = [self._names.index(name) for name in _parents_first(self.parameters)]
        self._conditions = {
            j: [(self._names.index(parent), self.parameters[parent].encode(values)) for parent, values in when.items()]
            for j in self._order
            if (when := self._columns[j].when)
        }
        self._levels = np.array([parameter.levels for parameter in self._columns], dtype=float)
        self._is_continuous: Mask = np.isinf(self._levels)
        self._discrete: list[int] = np.flatnonzero(~self._is_continuous).tolist()
        self.layout = FeatureLayout(
            categorical=np.array([parameter.categorical for parameter in self._columns]),
            is_integer=np.array([isinstance(parameter, Int) for parameter in self._columns]),
            cheap=np.array([math.nan if p.cheap is None else p.encode([p.cheap])[0] for p in self._columns]),
            cost_slopes=np.array([parameter.cost_slope for parameter in self._columns]),
            levels=self._levels,
            zero=np.array([parameter.zero for parameter in self._columns]),
            names=self._names,
            decode=self.decode,
        )
        # One fixed value for an inactive parameter, so that it cannot make an old point look new.
        self._inactive = np.where(self.layout.categorical, -1.0, 0.5)
        self._grids: dict[tuple[int, int], Array | None] = {}
        self._all_points: Array | None = None
        self._size_lower_bound = math.inf if any(p.levels == math.inf and not p.when for p in self._columns) else 0

    def check(self, params: Mapping[str, Any], instead_of: Params | None = None) -> CheckedParams:
        """A trial from an earlier space keeps its values, even those that this space would refuse."""
        if not isinstance(params, Mapping):
            raise InputError(f"params is {params!r}; give a dict with a value for each of {', '.join(self._names)}")
        earlier = instead_of or {}
        for name in params.keys() - self.parameters.keys() - earlier.keys():
            raise InputError(f"the space has no parameter {name!r}; {one_of(name, self._names)}")
        given = {**earlier, **params}
        checked: Params = {}
        for j in self._order:
            name, parameter = self._names[j], self._columns[j]
            value = given.get(name, parameter.default)
            if value is ABSENT or (parameter.when and not is_active(parameter, checked, self.parameters)):
                continue
            if value is UNSET:
                if earlier and is_active(parameter, earlier, self.parameters):
                    continue
                raise InputError(f"params has no value for {name!r}; give one from {parameter}")
            skips_check = name not in given or (name in earlier and not parameter.contains(earlier[name]))
            checked[name] = to_builtin(value, or_text=True) if skips_check else parameter.check(name, value)
        dropped = {name: to_builtin(given[name], or_text=True) for name in earlier if name not in self.parameters}
        return CheckedParams({name: checked[name] for name in self._names if name in checked} | dropped)

    def contains(self, params: Params, row: int | None = None) -> bool:
        return all(
            parameter.contains(params[name]) if name in params else not is_active(parameter, params, self.parameters)
            for name, parameter in self.parameters.items()
        )

    def fill(self, params: Mapping[str, Any]) -> CheckedParams:
        """A missing parameter takes its `default`, its `cheap` value, the middle of its range or its first choice."""
        defaults = {name: _fill_value(self._columns[j], self._inactive[j]) for j, name in enumerate(self._names)}
        return self.check(params, instead_of=defaults)

    def restore(self, params: Params) -> Params:
        return {
            name: self._restored(name, value) if isinstance(value, list | dict) else value
            for name, value in params.items()
        }

    def encode(self, params: list[Params]) -> Array:
        features = np.tile(self._inactive, (len(params), 1))
        for j, (name, parameter) in enumerate(self.parameters.items()):
            values = [one[name] for one in params if name in one]
            present = slice(None) if len(values) == len(params) else [name in one for one in params]
            features[present, j] = parameter.encode_any(values)
        return features

    def locate(self, params: list[Params], rows: list[int | None]) -> Array:
        points = self.encode(params)
        if not self._conditions and all(one.keys() >= self.parameters.keys() for one in params):
            return points
        # A trial of an earlier space may lack an active parameter, or have one that is now inactive.
        present = np.array([[name in one for name in self._names] for one in params], dtype=bool).reshape(points.shape)
        return np.where(self.active(points), np.where(present, points, _MISSING_POSITION), self._inactive)

    def rows(self, points: Array) -> list[int | None]:
        return [None] * len(points)

    def decode(self, points: Array) -> list[Params]:
        columns = [parameter.decode(points[:, j]) for j, parameter in enumerate(self._columns)]
        decoded = [dict(zip(self._names, values, strict=True)) for values in zip(*columns, strict=True)]
        for i, j in np.argwhere(~self.active(points)).tolist():
            del decoded[i][self._names[j]]
        return decoded

    def features(self, points: Array) -> Array:
        return points

    def all_points(self, limit: int) -> Array | None:
        if self._all_points is None and limit > self._size_lower_bound:
            self._all_points, self._size_lower_bound = self._enumerate(self._levels, limit), limit
        return self._all_points if self._all_points is not None and len(self._all_points) <= limit else None

    def sample(self, rng: np.random.Generator, count: int, near: LocalSampling | None = None) -> Array:
        points = self._discretize(rng.random((count, len(self._columns))))
        return self._snap(np.vstack([points, self._sample_near(rng, *near)]) if near else points, self._order)

    def grid(self, resolution: int, limit: int) -> Array | None:
        if (resolution, limit) not in self._grids:
            sizes = np.where(self._is_continuous, resolution, self._levels)
            self._grids[resolution, limit] = self._enumerate(sizes, limit)
        return self._grids[resolution, limit]

    def from_uniform(self, uniform: Array) -> Array:
        return self._snap(self._discretize(uniform.copy()), self._order)

    def vary(self, points: Array, columns: Indices, positions: Array) -> Array:
        varied = points.copy()
        varied[:, columns] = positions
        return self._snap(varied, columns.tolist())

    def neighbours(self, rng: np.random.Generator, point: Array) -> Array:
        """Change one discrete parameter: to another choice, or by 1, 2, 4, ... levels."""
        active = self.active(point[None])[0]
        moves = [(j, self._alternatives(rng, j, point[j : j + 1])) for j in self._discrete if active[j]]
        points = np.tile(point, (sum(len(column) for _, column in moves), 1))
        start = 0
        for j, column in moves:
            points[start : start + len(column), j] = column
            start += len(column)
        return self._snap(points, [j for j in self._discrete if not active[j]])

    def continuous(self, points: Array) -> Mask:
        return self.active(points) & self._is_continuous

    def snap(self, points: Array) -> Array:
        return self._snap(points.copy(), self._order)

    def to_json(self) -> dict[str, Any]:
        return {"parameters": {name: parameter.to_json() for name, parameter in self.parameters.items()}}

    def _restored(self, name: str, value: Any) -> Any:
        parameter = self.parameters.get(name)
        return parameter.check(name, value) if parameter and parameter.contains(value) else value

    def active(self, points: Array) -> Mask:
        """Which parameters of each point have their conditions met."""
        active = np.ones(points.shape, dtype=bool)
        for j, conditions in self._conditions.items():
            for parent, allowed in conditions:
                active[:, j] &= active[:, parent] & (np.abs(points[:, parent, None] - allowed) < 1e-12).any(axis=1)
        return active

    def _snap(self, points: Array, columns: list[int]) -> Array:
        for j in columns:
            points[:, j] = self._columns[j].snap(points[:, j])
        return np.where(self.active(points), points, self._inactive) if self._conditions else points

    def _discretize(self, uniform: Array) -> Array:
        for j in self._discrete:
            uniform[:, j] = self._columns[j].from_uniform(uniform[:, j])
        return uniform

    def _sample_near(self, rng: np.random.Generator, features: Array, count: int, lengthscales: Array) -> Array:
        shape = (count, len(self._columns))
        centres = features[rng.integers(len(features), size=count)]
        # Each point changes a random fraction of the coordinates, with a random step size.
        share, magnitude = rng.random((2, count, 1))
        draws = rng.random(shape)
        moved = draws <= np.maximum(share, draws.min(axis=1, keepdims=True))
        steps = rng.standard_normal(shape) * lengthscales * 0.01**magnitude
        if self._discrete:
            # A step under half a level would be rounded away, so it is raised to one level and taken less often.
            level = 1 / np.maximum(self._levels - 1, 1)
            moved &= self._is_continuous | (rng.random(shape) < 0.5) | (moved.sum(axis=1, keepdims=True) == 1)
            steps = np.copysign(np.maximum(np.abs(steps), level), steps)
        points: Array = np.clip(centres + moved * steps, 0, 1)
        if (categorical := self.layout.categorical).any():
            redrawn = np.floor(rng.random((count, categorical.sum())) * self._levels[categorical])
            points[:, categorical] = np.where((moved | (centres < 0))[:, categorical], redrawn, centres[:, categorical])
        return points

    def _alternatives(self, rng: np.random.Generator, j: int, position: Array) -> Array:
        parameter, count = self._columns[j], int(self._levels[j])
        if not parameter.categorical:
            levels = parameter.level_of(position) + _LEVEL_STEPS
            return parameter.at_level(levels[(levels >= 0) & (levels < count)])
        many = count > _MAX_ALTERNATIVES
        choices = (rng.integers(count, size=_MAX_ALTERNATIVES) if many else np.arange(count)).astype(float)
        others: Array = choices[choices != position[0]]
        return others

    def _enumerate(self, sizes: Array, limit: int) -> Array | None:
        points = self._inactive[None].copy()
        for j in self._order:
            active = self.active(points)[:, j]
            if not active.any():
                continue
            if (~active).sum() + active.sum() * sizes[j] > limit:
                return None
            parameter, levels = self._columns[j], np.arange(sizes[j])
            column = parameter.snap(levels / levels[-1]) if self._is_continuous[j] else parameter.at_level(levels)
            grown = np.repeat(points[active], len(column), axis=0)
            grown[:, j] = np.tile(column, active.sum())
            points = np.vstack([points[~active], grown])
        return points


def _fill_value(parameter: Parameter, middle: float) -> Any:
    if not isinstance(parameter.default, Missing) and parameter.contains(parameter.default):
        return parameter.default
    return parameter.decode(np.array([middle]))[0] if parameter.cheap is None else parameter.cheap


def is_active(parameter: Parameter, params: Mapping[str, Any], space: Mapping[str, Parameter] | None = None) -> bool:
    """Whether a parameter of a TreeSpace is active, given the values of its active parents.

    Pass `space` to tell 1 from 1.0 where a parent lists both.
    """
    return all(
        parent in params
        and value_key(params[parent]) in map(value_key, values)
        and (not space or typed_value_key(space[parent].check(parent, params[parent])) in map(typed_value_key, values))
        for parent, values in (parameter.when or {}).items()
    )


def _as_parameters(parameters: Mapping[str, Parameter | Constant]) -> dict[str, Parameter]:
    if not isinstance(parameters, Mapping) or not parameters:
        raise InputError(f"space is {parameters!r:.60}; give a dict such as {{'x': bw.Float(0, 1)}}, or a bw.Pool")
    if len(parameters) > MAX_PARAMETERS:
        raise InputError(f"the space has {len(parameters):,} parameters; fix some, to leave at most {MAX_PARAMETERS:,}")
    for name in parameters:
        if not isinstance(name, str) or not name:
            raise InputError(f"a parameter is named {name!r}; use a non-empty string")
    return {name: one if isinstance(one, Parameter) else _constant(name, one) for name, one in parameters.items()}


def _constant(name: str, value: Any) -> Parameter:
    """A list or a tuple is refused: it is more often meant as choices or as a range."""
    if finite_number(value) is not None and not hasattr(value, "__len__"):
        return Ordinal([value])
    if value is None or isinstance(value, str | bool | np.bool_):
        return Choice([value])
    is_nested = isinstance(value, list | tuple | dict)
    fixed = f"to fix it at this value, bw.Choice([{value!r:.60}])" if is_nested else "for a constant, a number or text"
    raise InputError(f"parameter {name!r} is {value!r:.200}; use bw.Float, bw.Int, bw.Ordinal, bw.Choice or, {fixed}")


def _with_listed_conditions(name: str, parameters: Mapping[str, Parameter]) -> Parameter:
    """The parameter with its condition validated and normalized: each parent maps to a list of its values."""
    listed = {}
    for parent_name, wanted in (parameters[name].when or {}).items():
        if (parent := parameters.get(parent_name)) is None:
            remedy = one_of(parent_name, parameters)
            raise InputError(f"{name!r} depends on {parent_name!r}, which is not a parameter; {remedy}")
        if parent.levels == math.inf:
            raise InputError(f"{name!r} depends on {parent_name!r}, which is continuous; depend on a discrete one")
        label = f"the value of {parent_name!r} that {name!r} depends on"
        try:
            listed[parent_name] = [parent.check(label, wanted)]
        except InputError:
            if not isinstance(wanted, list | tuple | set | frozenset | range) or not wanted:
                raise
            values = [parent.check(label, value) for value in wanted]
            listed[parent_name] = [values[i] for i in np.argsort(parent.encode(values))]
    return replace(parameters[name], when=listed) if listed else parameters[name]


def _parents_first(parameters: Mapping[str, Parameter]) -> list[str]:
    try:
        return list(TopologicalSorter({name: p.when or () for name, p in parameters.items()}).static_order())
    except CycleError as error:
        raise InputError(f"the conditions form a cycle, {' -> '.join(error.args[1])}; remove one of them") from None
