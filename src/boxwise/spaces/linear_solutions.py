"""Exact answers about a linear region: whether it has any point, and all its points if they are few."""

from itertools import count

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.spaces.linear_region import LinearRegion, sum_range

_MAX_NODES = 2000  # of branch and bound; a limit on time would make suggestions depend on the machine
_MAX_PARTIAL_VALUES = 10_000_000
_INFEASIBLE = 2


def solve(region: LinearRegion) -> tuple[Array | None, bool]:
    """One solution if a mixed-integer program finds one, and whether it proves that there is none."""
    from scipy.optimize import Bounds, LinearConstraint, milp  # slow to import

    columns, size, (lower, upper, low, high) = region.columns, len(region.names), region.widest
    if (low > high).any():
        return None, True
    # The variables are the values, as steps or as shares of their range, and then whether each is switched on.
    is_stepped = (columns.step > 0) & ~region.is_conditional & (lower < upper) & (columns.span < 1e9 * columns.step)
    unit, start = np.where(is_stepped, columns.step, columns.span), np.where(is_stepped, lower, 0.0)
    weights, is_count, is_counted = region.weights, region.is_count[:, None], region.counts.any(axis=0)
    rules, shift = np.hstack([weights * unit * ~is_count, weights * is_count]), (weights * ~is_count) @ start
    scale = np.abs(rules).max(axis=1)
    floor = np.where(lower == 0, region.least_above_zero / np.where(columns.is_continuous, 100, 1), lower)
    below, above = (np.hstack([np.eye(size), -np.diag(ends / unit)])[is_counted] for ends in (floor, upper))
    constraints = [LinearConstraint(rules / scale[:, None], (low - shift) / scale, (high - shift) / scale)]
    if is_counted.any():
        offset = -(start / unit)[is_counted]
        constraints += [LinearConstraint(below, offset, np.inf), LinearConstraint(above, -np.inf, offset)]
    last = np.where(is_stepped, np.rint((upper - start) / unit), upper / unit)
    found = milp(
        np.zeros(2 * size),
        integrality=np.append(is_stepped, is_counted).astype(int),
        bounds=Bounds(np.append((lower - start) / unit, np.zeros(size)), np.append(last, np.ones(size))),
        constraints=constraints,
        options={"node_limit": _MAX_NODES},
    )
    if found.x is None:
        return None, found.status == _INFEASIBLE
    return (start + unit * found.x[:size]) * ((found.x[size:] > 0.5) | ~is_counted), False


def all_solutions(region: LinearRegion, limit: int) -> Array | None:
    """Rows of values that include every solution, or None if there are too many. All must be discrete and active."""
    weights, is_count = region.weights, region.is_count[:, None]
    lower, upper = region.lower, region.upper
    tolerance = 1e-9 * (np.abs(weights) @ np.maximum(np.abs(lower), np.abs(upper))) * ~region.is_count
    values, totals = np.zeros((1, 0)), np.zeros((1, len(weights)))
    for j, parameter in zip(count(), region.columns.parameters):
        size = 1 if lower[j] == upper[j] else parameter.levels
        if len(values) > 4 * limit or len(values) * size * len(weights) > _MAX_PARTIAL_VALUES:
            return None
        levels, later = lower[j : j + 1] if size == 1 else region.columns.levels(j), slice(j + 1, None)
        least, most = sum_range(weights[:, later], lower[later], upper[later])
        least, most = np.where(region.is_count, 0, least), np.where(region.is_count, weights[:, later].sum(1), most)
        grown = totals[:, None] + (weights[:, j, None] * np.where(is_count, levels != 0, levels)).T
        can_hold = (grown + least <= region.high + tolerance) & (grown + most >= region.low - tolerance)
        earlier, level = np.nonzero(can_hold.all(axis=2))
        if len(earlier) > 4 * limit:
            return None
        values, totals = np.column_stack([values[earlier], levels[level]]), grown[earlier, level]
    return values
