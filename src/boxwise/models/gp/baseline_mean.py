"""A prior mean that peaks at the baseline, for as long as the baseline is among the better results."""

import math

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.base import Data
from boxwise.models.gp.means import QuadraticMean

_DEPTH = 5.0  # as for QuadraticMean, in standard deviations of the scores
_CHOICE_SQUARE = 0.1  # the squared distance between two values of a Choice


class BaselineMean(QuadraticMean):
    """trust * (a bowl around the baseline) + (1 - trust) * (the usual mean). Inputs are the warped features.

    The trust is 1 while no result beats the baseline, and falls to 0 as half of them do.
    """

    def __init__(self, usual: QuadraticMean, data: Data, centre: Array) -> None:
        own = (data.features == data.baseline).all(axis=1)
        beaten = np.count_nonzero(data.values[~own] > data.values[own].mean()) if own.any() else 0
        self.trust = max(1 - 2 * beaten / (len(data.values) + 1), 0.0)
        self._usual, self._centre, self._is_choice = usual, centre, data.layout.categorical
        self._depth = self.trust * _DEPTH / math.sqrt(data.layout.dimensions)

    def __call__(self, features: Array) -> Array:
        gaps = features - self._centre
        squares = np.where(self._is_choice, _CHOICE_SQUARE * (gaps != 0), np.minimum(gaps**2, 1.0))
        mean: Array = (1 - self.trust) * self._usual(features) - self._depth * squares.sum(axis=1)
        return mean

    def gradient(self, features: Array) -> Array:
        gaps = features - self._centre
        slopes = 2 * gaps * (~self._is_choice & (np.abs(gaps) < 1))
        gradient: Array = (1 - self.trust) * self._usual.gradient(features) - self._depth * slopes
        return gradient
