"""A prior mean that is highest in the middle of each range.

People choose a range to bracket the best value, so its ends are seldom best. A level prior mean sends the search to
the corners, where it knows least. A listed parameter has no dome: its values are what is on offer, not a bracket.
"""

import math

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.spaces import Layout

_DEPTH = 10.0  # in standard deviations of the scores
HEIGHTS = np.array([1.0, 0.4, 0.0])  # multiples of the dome that the data choose among
LOG_ODDS = np.array([0.0, -1.5, -3.0])  # of each, before any data


class Dome:
    """mean(x) = -depth * sum_j (x_j - 1/2)^2 / sqrt(d), so its spread over the space does not grow with d."""

    def __init__(self, layout: Layout, height: float = 1.0) -> None:
        is_range = layout.counts | np.isinf(layout.levels)
        self._curvatures = height * _DEPTH / math.sqrt(len(is_range)) * is_range

    def __call__(self, features: Array) -> Array:
        squares: Array = np.minimum((features - 0.5) ** 2, 0.25)  # a trial from an earlier, wider range is at the rim
        return -squares @ self._curvatures

    def gradient(self, features: Array) -> Array:
        return -2 * (features - 0.5) * self._curvatures
