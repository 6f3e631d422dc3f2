"""The additive part of a covariance: a polynomial in each ordered parameter, and an offset for each value of a Choice.

    k(x, x') = basis(x) . basis(x') + (the number of Choices on which x and x' agree) / 12

The basis has a line for each parameter and, with `Curvature`, a parabola for each and one for all of them together.
"""

import math
from typing import NamedTuple

import numpy as np

from boxwise.maths.numerics import Array, Mask

CHOICE_VARIANCE = 1 / 12  # a choice may shift the trend as much as a line does on average
_UNIT_PARABOLA = math.sqrt(15)  # gives (x - 1/2)^2 the variance of x - 1/2


class Curvature(NamedTuple):
    """Prior standard deviations of the parabolas, over that of the lines."""

    own: float
    shared: float


LINEAR = Curvature(0.0, 0.0)


class Basis:
    def __init__(self, categorical: Mask, curvature: Curvature) -> None:
        self._ordered, self._is_curved = 1.0 * ~categorical, curvature != LINEAR
        self._own, self._shared = (_UNIT_PARABOLA * sd for sd in curvature)

    def __call__(self, points: Array) -> Array:
        """Shape (m, d), or (m, 2 d + 1) with curvature."""
        lines = (points - 0.5) * self._ordered
        if not self._is_curved:
            return lines
        parabolas = lines * lines - self._ordered / 12
        return np.concatenate([lines, self._own * parabolas, self._shared * parabolas.sum(axis=1, keepdims=True)], 1)

    def gradient(self, points: Array, weights: Array) -> Array:
        """Of basis(x) . weights at each point, for weights of shape (k,) or (m, k)."""
        d = len(self._ordered)
        slopes = weights[..., :d]
        if self._is_curved:
            slopes = slopes + 2 * (points - 0.5) * (self._own * weights[..., d:-1] + self._shared * weights[..., -1:])
        gradient: Array = slopes * self._ordered
        return gradient
