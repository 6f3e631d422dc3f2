"""The main effects on log cost, as a prior mean for the objective: a more expensive trial is often a better one."""

import math

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.embedding import OneHotEmbedding
from boxwise.models.gp.hyperparameters import subsample_rows
from boxwise.models.gp.log_cost import expected_slopes
from boxwise.spaces import FeatureLayout

_RIDGE = 0.05  # the variance that main effects leave unexplained, over that of one slope
_MAX_POINTS = 150
_LEAST_SPREAD = 0.3  # in log cost: differences much smaller than this say nothing about the score


class CostTrend:
    """A ridge regression of log cost, scaled so that its standard deviation over the space is at most `height`."""

    def __init__(self, layout: FeatureLayout, features: Array, log_costs: Array, height: float) -> None:
        rows = subsample_rows(len(log_costs), _MAX_POINTS)
        self._embed = OneHotEmbedding(layout)
        sources = self._embed.sources
        inputs, weights = self._embed(features[rows]), expected_slopes(layout)[sources]
        inputs -= inputs.mean(axis=0)
        residuals = log_costs[rows] - log_costs[rows].mean() - inputs @ weights
        if inputs.shape[1] <= len(rows):
            weights += np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(len(weights)), inputs.T @ residuals)
        else:
            weights += inputs.T @ np.linalg.solve(inputs @ inputs.T + _RIDGE * np.eye(len(rows)), residuals)
        variance = weights**2 @ np.where(layout.categorical, 0.5 / layout.levels, 1 / 12)[sources]
        self._weights = weights * height / math.sqrt(variance + _LEAST_SPREAD**2)
        self.slopes: Array = self._embed.pull_back(self._weights[None])[0]
        self._has_choices = bool(layout.categorical.any())

    def __call__(self, features: Array) -> Array:
        return self._embed(features) @ self._weights if self._has_choices else (features - 0.5) @ self.slopes
