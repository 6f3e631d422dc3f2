"""A prior mean that falls away from the middle of a narrow region, such as a mixture.

Nearly all mixtures of 20 shares lie within 0.2 of their mean, but the corners lie at 1. A model that is scaled for the
box knows least about those corners, and would try each of them first.
"""

import math

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.gp.means import QuadraticMean

_DEPTH = 2.3  # in standard deviations of the scores: the curvature that a range has in a box


class RegionMean(QuadraticMean):
    """The usual mean, less a bowl that is as steep in the region's own units as the usual one is in a box.

    Beyond the depth of a box's corners it grows only as a logarithm, so a few results can show that a corner is best.
    """

    def __init__(self, usual: QuadraticMean, centre: Array, narrowing: Array) -> None:
        """`narrowing` is each feature's variance in the box over that in the region, and at least 1."""
        self._usual, self._centre = usual, centre
        self._corner = _DEPTH * math.sqrt(len(centre)) / 4
        self._weights = 4 * (narrowing - 1) / len(centre)

    def __call__(self, features: Array) -> Array:
        mean: Array = self._usual(features) - self._corner * np.log1p((features - self._centre) ** 2 @ self._weights)
        return mean

    def gradient(self, features: Array) -> Array:
        gaps = features - self._centre
        slopes = 2 * gaps * self._weights / (1 + gaps**2 @ self._weights)[:, None]
        gradient: Array = self._usual.gradient(features) - self._corner * slopes
        return gradient
