"""A prior mean that is highest in the middle of each range.

People often choose a range to bracket the best value. A constant prior mean sends the search to the corners, where it
knows least.
"""

import math

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.spaces import FeatureLayout

_DEPTH = 10.0  # in standard deviations of the scores


class QuadraticMean:
    """mean(x) = -depth * sum_j (x_j - 1/2)^2 / sqrt(d), so its spread over the space does not grow with d."""

    def __init__(self, layout: FeatureLayout, height: float = 1.0, listed_height: float = 0.0) -> None:
        """`height` is for each Float and Int, and `listed_height` for each Ordinal."""
        is_range = layout.is_integer | np.isinf(layout.levels)
        heights = np.where(is_range, height, listed_height * ~layout.categorical)
        self._curvatures = heights * _DEPTH / math.sqrt(layout.dimensions)

    def __call__(self, features: Array) -> Array:
        squares: Array = np.minimum((features - 0.5) ** 2, 0.25)  # flat beyond the range
        return -squares @ self._curvatures

    def gradient(self, features: Array) -> Array:
        return -2 * (features - 0.5) * self._curvatures
