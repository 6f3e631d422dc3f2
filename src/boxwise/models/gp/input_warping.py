"""The input scale of the objective's Gaussian process."""

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.spaces import FeatureLayout

_MAX_LOG_RATIO = 5.0  # of a range's ends: Float(1e-9, 1) means "from about 0", and not nine decades


class InputWarp:
    """Moves a positive linear range part of the way to a log scale, since 1 to 2 often matters more than 99 to 100.

        z = log(1 + a u) / log(1 + a),     1 + a = (high / low) ^ power

    Each value of a discrete range first moves to the middle of its cell, so that two values are not two extremes.
    With `power` None, nothing moves.
    """

    def __init__(self, layout: FeatureLayout, power: float | None) -> None:
        is_moved = ~layout.categorical & (power is not None)
        self._offset = is_moved * 0.5 / layout.levels
        self._shrink = 1 - 2 * self._offset
        self._columns = np.flatnonzero(is_moved & (layout.zero < 0) & bool(power))
        log_ratio = np.minimum(np.log1p(-1 / layout.zero[self._columns]), _MAX_LOG_RATIO)
        self._log_span = np.maximum((power or 0.0) * log_ratio, 1e-6)
        self._a = np.expm1(self._log_span)
        self._is_identity = not (self._offset.any() or len(self._columns))

    def __call__(self, features: Array) -> Array:
        if self._is_identity:
            return features
        warped: Array = self._offset + self._shrink * features
        if len(self._columns):
            scaled = self._a * warped[:, self._columns]  # below 0, for a trial of an earlier range, it is a line
            warped[:, self._columns] = (np.log1p(np.maximum(scaled, 0)) + np.minimum(scaled, 0)) / self._log_span
        return warped

    def pull_back(self, features: Array, gradient: Array) -> Array:
        """A gradient by the warped features, as one by the features."""
        if self._is_identity:
            return gradient
        pulled: Array = gradient * self._shrink
        cells = (self._offset + self._shrink * features)[:, self._columns]
        pulled[:, self._columns] *= self._a / (1 + self._a * np.maximum(cells, 0)) / self._log_span
        return pulled
