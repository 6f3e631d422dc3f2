"""Some numeric parameters of a space as one array of their values, since a linear rule is linear in those."""

import math
from collections.abc import Sequence

import numpy as np

from boxwise.maths.numerics import Array, Mask
from boxwise.spaces.lists import Choice, Ordinal
from boxwise.spaces.parameters import Parameter
from boxwise.spaces.ranges import Float, Int


def number_range(parameter: Parameter) -> tuple[float, float] | None:
    """The lowest and highest value that can be suggested. None unless all values are numbers or bools."""
    if isinstance(parameter, Float | Int):
        return float(parameter.low), float(parameter.decode(np.ones(1))[0])
    assert isinstance(parameter, Ordinal | Choice)
    if not all(isinstance(value, int | float) and abs(value) < 1e100 for value in parameter.values):
        return None
    return float(min(parameter.values)), float(max(parameter.values))


class NumericColumns:
    """Arrays have one column for each parameter. Continuous values are rounded only by `nearest`."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self.low, self.high = np.array([number_range(one) for one in parameters], dtype=float).reshape(-1, 2).T
        self.span = np.where(self.high > self.low, self.high - self.low, 1.0)
        self.is_continuous: Mask = np.array([one.levels == math.inf for one in parameters], dtype=bool)
        self.is_log: Mask = np.array([getattr(one, "log", False) for one in parameters], dtype=bool)
        self.step = np.array([getattr(one, "step", None) or 0.0 for one in parameters], dtype=float)
        self._listed = {
            j: np.array(one.values, dtype=float)
            for j, one in enumerate(parameters)
            if isinstance(one, Ordinal | Choice)
        }
        self._sorted = {j: np.unique(values) for j, values in self._listed.items()}
        self._logs = np.flatnonzero(self.is_log & self.is_continuous)
        self._log_span = np.log(self.high[self._logs] / self.low[self._logs])
        self._discrete: list[int] = np.flatnonzero(~self.is_continuous).tolist()

    def values(self, positions: Array) -> Array:
        values: Array = self.low + positions * self.span
        values[:, self._logs] = self.low[self._logs] * np.exp(positions[:, self._logs] * self._log_span)
        values[np.abs(values) < 1e-15 * np.abs(self.low)] = 0.0  # in a range that spans 0
        for j in self._discrete:
            level = self.parameters[j].level_of(positions[:, j])
            values[:, j] = self._listed[j][level.astype(int)] if j in self._listed else self._at_level(j, level)
        return values

    def positions(self, values: Array) -> Array:
        values = np.minimum(np.maximum(values, self.low), self.high)
        positions: Array = (values - self.low) / self.span
        positions[:, self._logs] = np.log(values[:, self._logs] / self.low[self._logs]) / self._log_span
        for j in self._discrete:
            if j in self._listed:
                level = np.abs(values[:, j, None] - self._listed[j]).argmin(axis=1).astype(float)
            else:
                level = np.rint((values[:, j] - self.low[j]) / self.step[j])
            positions[:, j] = self.parameters[j].at_level(level)
        return positions

    def slopes(self, values: Array) -> Array:
        """The change of each value for a unit change of its position."""
        slopes = np.tile(self.span, (len(values), 1))
        low, high = self.low[self.is_log], self.high[self.is_log]
        slopes[:, self.is_log] = np.maximum(values[:, self.is_log], low) * np.maximum(np.log(high / low), 1e-9)
        return slopes

    def nearest(self, values: Array, columns: Mask) -> Array:
        """The values with these columns rounded as their parameters round them."""
        positions, rounded = self.positions(values), values.copy()
        for j in np.flatnonzero(columns).tolist():
            rounded[:, j] = self.parameters[j].decode(positions[:, j])
        return rounded

    def adjacent(self, values: Array) -> Array:
        """For discrete columns, the next lower and the next higher values, shape (2, points, columns)."""
        adjacent: Array = values + np.array([-1, 1])[:, None, None] * self.step
        for j, listed in self._sorted.items():
            places = np.searchsorted(listed, values[:, j]) + np.array([[-1], [1]])
            adjacent[:, :, j] = listed[np.clip(places, 0, len(listed) - 1)]
        return adjacent

    def levels(self, j: int) -> Array:
        """All the values of a discrete column, in ascending order."""
        return self._sorted[j] if j in self._sorted else self._at_level(j, np.arange(self.parameters[j].levels))

    def _at_level(self, j: int, level: Array) -> Array:
        values: Array = self.low[j] + level * self.step[j]
        return np.where(np.abs(values) < 1e-9 * self.step[j], 0.0, values)
