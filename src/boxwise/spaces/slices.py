"""The part of a space where some parameters are fixed, such as the temperature of one batch of experiments."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array, Mask
from boxwise.spaces import LocalSampling, Pool, Space
from boxwise.values import Params, is_subset, typed_value_key, value_key


def slice_space(space: Space, fixed: Params) -> Space:
    if not fixed:
        return space
    return cast(Space, _PoolSlice(space, fixed) if isinstance(space, Pool) else _Slice(space, fixed))


def into_slice(space: Space, points: Array) -> Array:
    """Points of the full space, with the fixed values if `space` is a slice."""
    return space._project(points) if isinstance(space, _Slice) else points


def has_values(space: Space, fixed: Params, params: Params) -> bool:
    """Whether params lie in the slice. 1 matches 1.0, unless the space has both."""
    if not is_subset(fixed, params):
        return False
    if not fixed:
        return True
    if isinstance(space, Pool):
        exact = {name: value for name, value in fixed.items() if any(_matching_rows(space, name, value))}
    else:
        exact = {name: value for name, value in space.fill(fixed).params.items() if name in fixed}
    return is_subset(exact, params, typed=True)


def _matching_rows(pool: Pool, name: str, value: Any, key: Callable[[Any], Any] = typed_value_key) -> list[bool]:
    return [key(one) == key(value) for one in pool.column(name)]


class _Slice:
    """Every point that it generates has the fixed values. All other methods are those of the full space."""

    def __init__(self, space: Space, fixed: Params) -> None:
        self._space, names = space, space.layout.names
        for name in fixed.keys() - set(names):
            raise InputError(f"the space has no parameter {name!r} to hold fixed; {one_of(name, names)}")
        self._columns = np.array([names.index(name) for name in fixed], dtype=np.intp)
        self._positions = space.encode([{**space.fill(fixed).params, **fixed}])[0, self._columns]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._space, name)

    def all_points(self, limit: int) -> Array | None:
        return self.grid(0, limit)

    def grid(self, resolution: int, limit: int) -> Array | None:
        points = self._space.grid(resolution, limit) if resolution else self._space.all_points(limit)
        return None if points is None else np.unique(self._project(points), axis=0)

    def sample(self, rng: np.random.Generator, count: int, near: LocalSampling | None = None) -> Array:
        return self._project(self._space.sample(rng, count, near))

    def from_uniform(self, uniform: Array) -> Array:
        return self._project(self._space.from_uniform(uniform))

    def neighbours(self, rng: np.random.Generator, point: Array) -> Array:
        return self._project(self._space.neighbours(rng, point))

    def continuous(self, points: Array) -> Mask:
        free = self._space.continuous(points)
        free[:, self._columns] = False
        return free

    def _project(self, points: Array) -> Array:
        return self._space.vary(points, self._columns, self._positions)


class _PoolSlice(_Slice):
    def __init__(self, space: Pool, fixed: Params) -> None:
        self._space = space
        matches = np.ones(len(space), dtype=bool)
        for name, value in fixed.items():
            exact = _matching_rows(space, name, value)
            matches &= exact if any(exact) else _matching_rows(space, name, value, value_key)
        if not matches.any():
            raise InputError(f"no row of the pool matches {fixed!r}; give values from one of its rows")
        self._rows = np.flatnonzero(matches).astype(float)[:, None]

    def grid(self, resolution: int, limit: int) -> Array:
        return self._rows

    def sample(self, rng: np.random.Generator, count: int, near: LocalSampling | None = None) -> Array:
        return self._rows

    def continuous(self, points: Array) -> Mask:
        return self._space.continuous(points)

    def _project(self, points: Array) -> Array:
        inside = points[np.isin(points[:, 0], self._rows)]
        return inside if len(inside) else self._rows[:1]
