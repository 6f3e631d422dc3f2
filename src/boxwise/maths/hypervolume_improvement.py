"""Expected hypervolume improvement (EHVI) of independent Gaussian predictions, and the Gittins index built on it.

Over a box, the expected volume that a new point dominates is a product of one integral for each objective:

    integral of P(f > t) du(t) from lower to upper

Here t is on the model's scale, and u(t) is the same level in the units in which volume counts. With u linear between
knots, each piece is a slope times a difference of two expected improvements. For one objective, EHVI is EI.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from boxwise.maths.numerics import Array, Indices
from boxwise.maths.pareto import open_boxes

_TINY = 1e-300
_ENTRIES_AT_ONCE = 2**16
_MAX_Z = 38.0  # the normal density underflows here
_MAX_DOUBLINGS = 60


class Axis(NamedTuple):
    """One objective's levels. They rise from the reference point, and include each point of the front."""

    knots: Array  # on the model's scale
    slopes: Array  # units of volume for each of the model's, from each knot to the next, and beyond the last


class LogImprovement(NamedTuple):
    value: Array  # (m,)
    by_mean: Array | None = None  # (m, k)
    by_sd: Array | None = None


class OpenRegion:
    """The region that a front leaves open. `front` has shape (n, k), on the models' scales."""

    def __init__(self, front: Array, axes: Sequence[Axis]) -> None:
        self.axes, self._highest = axes, front.max(axis=0, initial=-np.inf)
        boxes = open_boxes(front, np.array([axis.knots[0] for axis in axes]))
        self._sides: list[Indices] = [  # for each axis, the knots at which each box starts and ends
            np.searchsorted(axis.knots, np.stack([boxes.lower[:, j], boxes.upper[:, j]])) for j, axis in enumerate(axes)
        ]

    def dominated_volume(self) -> float:
        """The front's hypervolume: the box up to its highest levels, less the open part of it."""
        whole, sides = 1.0, list[Array]()
        for axis, level, (lower, upper) in zip(self.axes, self._highest, self._sides, strict=True):
            lengths = np.cumsum(np.append(0.0, axis.slopes[:-1] * np.diff(axis.knots)))
            top = np.searchsorted(axis.knots, level)
            whole, sides = (
                whole * lengths[top],
                [*sides, lengths[np.minimum(upper, top)] - lengths[np.minimum(lower, top)]],
            )
        return max(float(whole - np.prod(sides, axis=0).sum()), 0.0)

    def log_expected_improvement(self, mean: Array, sd: Array, gradient: bool = False) -> LogImprovement:
        """For predictions of shape (m, k)."""
        block = max(_ENTRIES_AT_ONCE // self._sides[0].shape[1], 16)
        if len(mean) > block and not gradient:
            starts = range(0, len(mean), block)
            parts = [self.log_expected_improvement(mean[at : at + block], sd[at : at + block]).value for at in starts]
            return LogImprovement(np.concatenate(parts))
        sides = self._expected_sides(mean, sd, gradient)
        lengths = [np.maximum(side[:, 0], 0.0) for side in sides]
        total = math.prod(lengths[1:], start=lengths[0]).sum(axis=0) + _TINY
        if not gradient:
            return LogImprovement(np.log(total))
        slopes = [
            np.einsum(
                "bdm,bm->dm", side[:, 1:], math.prod(lengths[:j] + lengths[j + 1 :], start=np.ones_like(lengths[0]))
            )
            for j, side in enumerate(sides)
        ]
        by_mean, by_sd = np.stack(slopes, axis=-1) / total[:, None]
        return LogImprovement(np.log(total), by_mean, by_sd)

    def probability_of_improvement(self, mean: Array, sd: Array) -> Array:
        inside = np.ones((1, len(mean)))
        for j, (axis, (lower, upper)) in enumerate(zip(self.axes, self._sides, strict=True)):
            above = ndtr((mean[:, j] - np.append(axis.knots, np.inf)[:, None]) / sd[:, j])
            inside = inside * (above[lower] - above[upper])
        probability: Array = inside.sum(axis=0)
        return probability

    def _expected_sides(self, mean: Array, sd: Array, gradient: bool) -> list[Array]:
        """For each axis, shape (boxes, 1 or 3, m): the expected length that is dominated, and its derivatives."""
        sides = []
        for j, (axis, (lower, upper)) in enumerate(zip(self.axes, self._sides, strict=True)):
            over = mean[:, j] - axis.knots[:, None]
            z = np.clip(over / sd[:, j], -_MAX_Z, _MAX_Z)
            cdf, pdf = ndtr(z), np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
            ei = np.zeros((len(over) + 1, 3 if gradient else 1, len(mean)))
            ei[:-1, 0] = over * cdf + sd[:, j] * pdf
            if gradient:
                ei[:-1, 1], ei[:-1, 2] = cdf, pdf
            # Summed from the top, so that the small terms of a far tail are not lost.
            ei[:-1] = np.cumsum(((ei[:-1] - ei[1:]) * axis.slopes[:, None, None])[::-1], axis=0)[::-1]
            sides.append(ei[lower] - ei[upper])
        return sides


def highest_index(log_improvement: Callable[[float, Indices], Array], log_cost: Array) -> float:
    """The highest Gittins index among some options: the shift of the front at which the best one just pays its cost.

    `log_improvement(shift, options)` falls as the front is shifted up, so an option that does not pay at one shift need
    not be scored at a larger one.
    """
    options = np.arange(len(log_cost))
    known: dict[float, float] = {}

    def best_margin(shift: float) -> float:
        nonlocal options
        if shift not in known:
            margins = log_improvement(shift, options) - log_cost[options]
            options, known[shift] = options[margins > 0] if margins.max() > 0 else options, float(margins.max())
        return known[shift]

    near, far = 0.0, math.copysign(0.25, best_margin(0.0))
    for _ in range(_MAX_DOUBLINGS):
        if best_margin(near) * best_margin(far) <= 0:
            return float(brentq(best_margin, near, far, xtol=1e-9, rtol=1e-3))
        near, far = far, 2 * far
    return 0.0  # the costs are beyond the range of a float, so no shift meets them
