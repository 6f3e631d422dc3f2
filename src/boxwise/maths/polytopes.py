"""Projecting onto and sampling from the polytope {x: matrix @ x = 0, lower <= x <= upper}.

An inequality takes this form with a slack variable, so `matrix` has full row rank.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import qr, solve_triangular

from boxwise.maths.numerics import Array, Indices, Mask

_PRECISION = 1e-13
_MAX_NEWTON_STEPS = 40
_BLOCK = 256  # points that are projected at once, to bound memory
_N_BASES = 16
_N_CHAINS = 512
_BURN_IN_STEPS, _REFRESH_STEPS = 60, 3  # for each variable
_FLAT = 1e-8  # a polytope that is thinner than this share of its box has a lower dimension


def project(matrix: Array, points: Array, lower: Array, upper: Array, weights: Array) -> Array:
    """The nearest points by sum((x - point)**2 / weights). Bounds and weights have one row for each point.

    This is Newton's method on the dual, with an exact line search. If a point's bounds leave nothing in the polytope,
    its result is within the bounds only.
    """
    unclipped, sizes = points.copy(), np.abs(matrix.T)
    for start in range(0, len(points), _BLOCK):
        todo = np.arange(start, min(start + _BLOCK, len(points)))
        for _ in range(_MAX_NEWTON_STEPS):
            x = np.minimum(np.maximum(unclipped[todo], lower[todo]), upper[todo])
            residuals = x @ matrix.T
            is_outside = (np.abs(residuals) > _PRECISION * (np.abs(x) @ sizes + 1e-3)).any(axis=1)
            if not len(todo := todo[is_outside]):
                break
            z, low, high, weight = unclipped[todo], lower[todo], upper[todo], weights[todo]
            curvature = weight * (((z >= low) & (z <= high) & (low < high)) + 1e-10)
            hessians = (matrix * curvature[:, None, :]) @ matrix.T
            duals = np.linalg.solve(hessians, residuals[is_outside, :, None])[..., 0]
            duals /= np.abs(duals).max(axis=1, keepdims=True)
            slope = (duals * residuals[is_outside]).sum(axis=1)
            length, can_reach = _line_search(z, low, high, weight, duals @ matrix, slope)
            unclipped[todo] = z - length[:, None] * weight * (duals @ matrix)
            todo = todo[can_reach]
    projected: Array = np.minimum(np.maximum(unclipped, lower), upper)
    return projected


def _line_search(z: Array, low: Array, high: Array, weight: Array, normal: Array, slope: Array) -> tuple[Array, Mask]:
    """Where the dual's piecewise linear slope reaches 0, and whether it does."""
    speed = weight * np.where((np.abs(normal) > 1e-12) & (low < high), normal, 0.0)
    ends = np.maximum(np.stack([z - high, z - low]) / np.where(speed == 0, np.inf, speed), 0)
    enter, leave, rate = ends.min(axis=0), ends.max(axis=0), speed * normal
    knots, each = np.hstack([enter, leave]), np.arange(len(z))
    order = each[:, None], np.argsort(knots, axis=1, kind="stable")
    knots, rates = knots[order], np.maximum(np.hstack([rate, -rate])[order].cumsum(axis=1)[:, :-1], 0)
    drops = rates * np.diff(knots, axis=1)
    left = slope[:, None] - drops.cumsum(axis=1)
    piece = np.minimum((left > 0).sum(axis=1), left.shape[1] - 1)
    before = np.where(piece > 0, left[each, piece - 1], slope)
    share = before / np.maximum(drops[each, piece], np.maximum(before, 1e-300))
    return knots[each, piece] + share * (knots[each, piece + 1] - knots[each, piece]), left[:, -1] < 1e-9


class PolytopeSampler:
    """Hit-and-run along sparse directions, such as moving some of one share to another.

    Samples are uniform, and log-uniform in the variables marked `is_log`. The chains are mixed once, from a fixed seed,
    and each call takes a few more steps from there. So a call is quick, and depends only on its own generator.
    """

    def __init__(self, matrix: Array, lower: Array, upper: Array, is_log: Mask) -> None:
        self._matrix, self._lower, self._upper, self._is_log = matrix, lower.copy(), upper.copy(), is_log
        self.centre = self._find_centre()  # None if the polytope is empty

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        chains = self._chains[:, rng.permutation(max(count, _N_CHAINS))[:count] % _N_CHAINS]
        return self._walk(rng, chains, _REFRESH_STEPS).T

    def _find_centre(self) -> Array | None:
        """The point farthest from the bounds. A variable that cannot leave a bound is pinned to it."""
        from scipy.optimize import linprog  # slow to import

        (rows, size), lower, upper = self._matrix.shape, self._lower, self._upper
        while (lower <= upper).all():
            margins = np.tile(upper - lower, 2)[:, None]
            found = linprog(
                np.append(np.zeros(size), -1),
                np.hstack([np.vstack([-np.eye(size), np.eye(size)]), margins]),
                np.append(-lower, upper),
                np.hstack([self._matrix, np.zeros((rows, 1))]),
                np.zeros(rows),
                [(None, None)] * size + [(0, 0.5)],
            )
            if found.x is None:
                break
            at_lower, at_upper = (np.abs(found.ineqlin.marginals) * margins[:, 0] > 1e-9).reshape(2, size)
            if found.x[-1] > _FLAT or not (at_lower | at_upper).any():
                centre: Array = project(self._matrix, found.x[None, :-1], lower[None], upper[None], np.ones((1, size)))
                return centre.ravel()
            upper[at_lower], lower[at_upper] = lower[at_lower], upper[at_upper]
        return None

    @cached_property
    def _directions(self) -> list[tuple[Indices, Array]]:
        """The variables of each move, and their changes. The first changes by 1, and the rest make up for it."""
        rng, free = np.random.default_rng(0), np.flatnonzero(self._lower < self._upper)
        directions = []
        for _ in range(_N_BASES if len(free) else 0):
            columns = self._matrix[:, free]
            scales = np.exp(rng.uniform(-2, 2, len(free))) / np.maximum(np.linalg.norm(columns, axis=0), 1e-12)
            _, triangle, order = qr(columns * scales, mode="economic", pivoting=True)
            rank = int((np.abs(np.diag(triangle)) > 1e-10).sum())
            triangle = triangle[:rank] / scales[order]
            changes = -solve_triangular(triangle[:, :rank], triangle[:, rank:]) if rank else triangle
            for lead, change in zip(order[rank:], changes.T, strict=True):
                moves = np.abs(change) > 1e-12
                directions.append((free[np.append(lead, order[:rank][moves])], np.append(1.0, change[moves])[:, None]))
        return directions

    @cached_property
    def _chains(self) -> Array:
        assert self.centre is not None
        return self._walk(np.random.default_rng(1), np.tile(self.centre[:, None], _N_CHAINS), _BURN_IN_STEPS)

    def _walk(self, rng: np.random.Generator, chains: Array, steps_per_variable: int) -> Array:
        """`chains` has one column for each chain, and is changed in place."""
        if not self._directions:
            return chains
        for choice in rng.integers(len(self._directions), size=steps_per_variable * len(chains)).tolist():
            variables, direction = self._directions[choice]
            x, lower, upper = chains[variables], self._lower[variables, None], self._upper[variables, None]
            to_lower, to_upper = (lower - x) / direction, (upper - x) / direction
            back, ahead = np.minimum(to_lower, to_upper).max(axis=0), np.maximum(to_lower, to_upper).min(axis=0)
            share, is_log = rng.random(chains.shape[1]), self._is_log[variables]
            if is_log[0]:
                first, last = np.maximum(x[0] + back, lower[0]), np.maximum(x[0] + ahead, lower[0])
                length = first * (last / first) ** share - x[0]
            else:
                length = back + share * (ahead - back)
            moved = np.minimum(np.maximum(x + length * direction, lower), upper)
            if is_log[1:].any():  # a Metropolis step for the density of the other variables
                moved = np.where(
                    rng.random(chains.shape[1]) < (x / np.maximum(moved, 1e-300))[1:][is_log[1:]].prod(0), moved, x
                )
            chains[variables] = moved
        return chains
