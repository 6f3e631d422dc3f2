"""The part of a space that the formulas of `where` allow."""

import math
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.spaces.base import LocalSampling, Space
from boxwise.spaces.linear_region import Bounds, LinearRegion
from boxwise.spaces.linear_solutions import all_solutions, solve
from boxwise.spaces.rules import LinearRule, WhereFormula
from boxwise.spaces.slices import into_slice, slice_space
from boxwise.spaces.tree import TreeSpace
from boxwise.values import Params

_MAX_FILTERED = 20_000  # a space with no more points is listed in full, and then filtered
_N_FIRST, _N_NEARBY, _SEARCH_ROUNDS = 1024, 96, 100  # of the search for a first allowed point
_SWAP_SHARE, _N_SWAPS = 0.25, 64
_DIGITS = 13  # of a value that an equality keeps from being rounded


class Region:
    """A space whose points are moved into the linear rules. Methods that are not here are those of the full space.

    Other formulas can only reject points, and rounding can fail. So `passes` has the last word.
    """

    def __init__(
        self, space: TreeSpace, rules: Sequence[LinearRule], others: Sequence[WhereFormula], fixed: Params
    ) -> None:
        self._tree, self._space, self._others = space, slice_space(space, fixed), others
        [rounded] = space.decode(space.snap(space.encode([{**space.fill(fixed).params, **fixed}])))
        held = {name: fixed[name] if space.parameters[name].levels == math.inf else rounded.get(name) for name in fixed}
        self.linear = LinearRegion(rules, space.parameters, {name: held[name] for name in fixed if name in rounded})
        self._columns = np.array([space.layout.names.index(name) for name in self.linear.names], dtype=np.intp)
        self._fixed, self._has_conditions = fixed, any(one.when for one in space.parameters.values())
        self._all_points: Array | None = None
        self._size_lower_bound = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_space"), name)

    def passes(self, points: Array) -> Mask:
        passes = self.linear.holds(*self._values(points))
        if self._others and passes.any():
            passes[passes] = [all(one(params) for one in self._others) for params in self.decode(points[passes])]
        return passes

    def decode(self, points: Array) -> list[Params]:
        """A value is not rounded if that would break an equality."""
        decoded, (values, active), columns = self._tree.decode(points), self._values(points), self.linear.columns
        size = np.where(columns.is_log, values, np.maximum(np.abs(columns.low), np.abs(columns.high)))
        differs = np.abs(columns.nearest(values, columns.is_continuous) - values) > 1e-14 * size
        for i, j in np.argwhere(differs & active).tolist():
            exact = float(f"{values[i, j]:.{_DIGITS}g}")
            decoded[i][self.linear.names[j]] = min(max(exact, float(columns.low[j])), float(columns.high[j]))
        return decoded

    def sample(self, rng: np.random.Generator, count: int, near: LocalSampling | None = None) -> Array:
        points = self._draw(rng, count, near)
        allowed = points[self.passes(points)]
        return allowed if len(allowed) else self.known_points if len(self.known_points) else points

    def from_uniform(self, uniform: Array) -> Array:
        """A point outside the region is replaced by a random one inside, since moving it would favour the boundary."""
        points = self._space.from_uniform(uniform)
        return self._redraw_outside(np.random.default_rng(zlib.crc32(uniform.tobytes())), points)

    def all_points(self, limit: int) -> Array | None:
        if self._all_points is None and limit > self._size_lower_bound:
            self._all_points, self._size_lower_bound = self._allowed(self._enumerate(limit)), limit
        return self._all_points if self._all_points is not None and len(self._all_points) <= limit else None

    def grid(self, resolution: int, limit: int) -> Array | None:
        return self._allowed(self._space.grid(resolution, limit))

    def vary(self, points: Array, columns: Indices, positions: Array) -> Array:
        """Other parameters make up for the change, if the rules need that."""
        return self._repair(self._space.vary(points, columns, positions), np.isin(self._columns, columns))

    def neighbours(self, rng: np.random.Generator, point: Array) -> Array:
        """One discrete move, for which a few random parameters make up, or one ingredient in place of another."""
        points = self._space.neighbours(rng, point)
        is_moved = np.abs(points - point)[:, self._columns] > 1e-4
        points = self._repair(points, is_moved, rng.random(is_moved.shape) ** 4 + 1e-3)
        if len(self.linear.counts):
            points = np.vstack([points, self._repair(self._swap(rng, np.tile(point, (_N_SWAPS, 1))))])
        return points[self.passes(points)]

    def snap(self, points: Array) -> Array:
        return self._repair(self._with_exact_columns(into_slice(self._space, self._tree.snap(points)), points))

    def project(self, points: Array, lengthscales: Array) -> Array:
        """The nearest unrounded points in the linear rules, in units of `lengthscales` (0 for a fixed coordinate)."""
        inside, steps = np.clip(points, 0, 1), lengthscales[:, self._columns]
        inside = np.where(lengthscales > 0, inside, points)
        if not self.linear.names:
            return inside
        # Values beyond their bounds are kept, since the nearest point depends on them. A log scale is linearized.
        (values, active), columns = self._values(inside), self.linear.columns
        slopes = columns.slopes(values)
        values += slopes * (points - inside)[:, self._columns]
        bounds = self._bounds(values, active, steps == 0)
        moved = columns.positions(self.linear.project(values, bounds, slopes * np.where(steps > 0, steps, 1e-3)))
        inside[:, self._columns] = np.where(steps > 0, moved, inside[:, self._columns])
        return inside

    @cached_property
    def known_points(self) -> Array:
        """Some allowed points. It is empty if there are none, or if a long search finds none."""
        rng = np.random.default_rng(0)
        points = self._space.sample(rng, _N_NEARBY)
        if self.linear.names:
            solution, is_empty = solve(self.linear)
            if is_empty:
                return points[:0]
            if solution is not None:
                points[::2, self._columns] = self.linear.columns.positions(solution[None])
            points = self.snap(points)
        if (passes := self.passes(points)).any():
            return points[passes]
        if (listed := self.all_points(_MAX_FILTERED)) is not None:
            return listed[:_N_NEARBY]
        points = np.vstack([points, self._draw(rng, _N_FIRST, None)])
        for _ in range(_SEARCH_ROUNDS):  # an evolution strategy on the distance from meeting the formulas
            if (passes := self.passes(points)).any():
                break
            gaps = np.array([sum(one.shortfall(params) for one in self._others) for params in self.decode(points)])
            best = points[np.lexsort((gaps, ~self.linear.holds(*self._values(points))))[:4]]
            scales = np.full(best.shape[1], 10.0 ** -rng.integers(3))
            points = np.vstack([best, self._draw(rng, 0, LocalSampling(best, _N_NEARBY, scales))])
        return points[self.passes(points)]

    def _draw(self, rng: np.random.Generator, count: int, near: LocalSampling | None) -> Array:
        points = self._redraw_outside(rng, self._space.sample(rng, count))
        if near is None:
            return points
        local = self._space.sample(rng, 0, near)
        if len(self.linear.counts):
            swapped = rng.random(len(local)) < _SWAP_SHARE
            local[swapped] = self._swap(rng, local[swapped])
        # Random weights let a few parameters make up for a step, so that zeros can stay zero.
        steps = np.maximum(near.lengthscales[self._columns], 1e-3) * (rng.random((len(local), len(self._columns))) ** 2)
        is_zero = self._values(local)[0] == 0
        return np.vstack([points, self._repair(local, steps=np.where(is_zero, steps / 30, steps) + 1e-5)])

    def _redraw_outside(self, rng: np.random.Generator, points: Array) -> Array:
        if not (outside := ~self.linear.holds(*self._values(points))).any():
            return points
        redrawn = points[outside]
        values, active = self._values(redrawn)
        if (drawn := self.linear.sample(rng, len(redrawn))) is not None:
            values = drawn * active
        bounds = self.linear.bounds(values, active, np.zeros_like(active), rng.random(values.shape))
        points[outside] = self._with_values(redrawn, self.linear.snap(values, bounds, None))
        return points

    def _repair(self, points: Array, held: Mask | bool = False, steps: Array | float = 1.0) -> Array:
        """Move points into the linear rules, and round them. `steps` says how freely each parameter moves."""
        if not self.linear.names or not len(points):
            return points
        values, active = self._values(points)
        bounds = self._bounds(values, active, np.broadcast_to(held, values.shape))
        return self._with_values(points, self.linear.snap(values, bounds, self.linear.columns.slopes(values) * steps))

    def _bounds(self, values: Array, active: Mask, held: Mask) -> Bounds:
        columns = self.linear.columns
        sizes = np.where(columns.low < 0, np.abs(values), values) / columns.span
        return self.linear.bounds(values, active, held, sizes)

    def _swap(self, rng: np.random.Generator, points: Array) -> Array:
        """Exchange the values of two counted parameters, one zero and one not."""
        values, each = self._values(points)[0], np.arange(len(points))
        draws = rng.random(values.shape) + 4 * (
            self.linear.counts.any(axis=0) & (self.linear.lower < self.linear.upper)
        )
        on, off = (draws + (values != 0)).argmax(axis=1), (draws + (values == 0)).argmax(axis=1)
        values[each, on], values[each, off] = values[each, off], values[each, on]
        return self._with_values(points, values)

    def _values(self, points: Array) -> tuple[Array, Mask]:
        active = self._tree.active(points)[:, self._columns]
        return self.linear.columns.values(points[:, self._columns]) * active, active

    def _with_values(self, points: Array, values: Array) -> Array:
        changed = points.copy()
        changed[:, self._columns] = self.linear.columns.positions(values)
        return self._with_exact_columns(self._tree.snap(changed), changed) if self._has_conditions else changed

    def _with_exact_columns(self, snapped: Array, exact: Array) -> Array:
        """Undo the rounding of the continuous parameters in the linear rules."""
        is_exact = self._tree.continuous(snapped)[:, self._columns]
        snapped[:, self._columns] = np.where(is_exact, exact[:, self._columns], snapped[:, self._columns])
        return snapped

    def _allowed(self, points: Array | None) -> Array | None:
        return None if points is None else points[self.passes(points)]

    def _enumerate(self, limit: int) -> Array | None:
        """Points that include all the allowed ones. A small region of a vast grid is listed without the grid."""
        if self._has_conditions or not self.linear.names:
            return self._space.all_points(max(limit, _MAX_FILTERED))
        parameters, names = self._tree.parameters, self._tree.layout.names
        if any(one.levels == math.inf for name, one in parameters.items() if name not in self._fixed):
            return None
        if (solutions := all_solutions(self.linear, limit)) is None:
            return None
        points = np.repeat(self._space.from_uniform(np.zeros((1, len(names)))), len(solutions), axis=0)
        points[:, self._columns] = self.linear.columns.positions(solutions)
        for j, (name, parameter) in enumerate(parameters.items()):
            if name not in self.linear.names and name not in self._fixed:
                if len(points) * parameter.levels > max(limit, _MAX_FILTERED):
                    return None
                column = np.tile(parameter.at_level(np.arange(parameter.levels)), len(points))
                points = np.repeat(points, int(parameter.levels), axis=0)
                points[:, j] = column
        return points


def moved_into(space: Space, points: Array) -> Array:
    """Points of the full space, moved into `space` if that is a slice or a region of it."""
    return space.snap(points) if isinstance(space, Region) else into_slice(space, points)
