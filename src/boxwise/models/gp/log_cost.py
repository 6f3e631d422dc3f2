"""The default model of cost: a Gaussian process on log cost, about a linear trend."""

from dataclasses import dataclass

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.base import Data, GaussianPrediction, Memo, Predictor
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.hyperparameters import GPRegression, HyperparameterPrior, subsample_rows
from boxwise.spaces import FeatureLayout

# In natural logs, which have no unit: trials in the cheap and dear corners of a space differ about a hundredfold.
_PRIOR = HyperparameterPrior(
    lengthscale=0.5,
    shared_spread=0.7,
    own_spread=0.7,
    noise=0.1,
    noise_spread=2.0,
    scale=OutputScalePrior(0.25),
    trend=80.0,
)
_HINTED_SLOPE, _COUNT_SLOPE = 2.0, 1.0
_MAX_POINTS, _FAST_POINTS = 150, 40
_GROWTH = 0.25


@dataclass(frozen=True)
class LogCostGP:
    """Power laws are straight lines here, so they extrapolate; the Matern part learns whatever bends."""

    def fit(self, data: Data, memo: Memo | None) -> Predictor:
        count = len(data.values)
        rows = subsample_rows(count, _FAST_POINTS if data.fast_mode else _MAX_POINTS)
        slopes, features = expected_slopes(data.layout), data.features[rows]
        surprises = (data.values[rows] - features @ slopes)[:, None]
        regression = GPRegression(features, data.layout.categorical, surprises, np.zeros_like(surprises), _PRIOR)
        memo = regression.current(memo, count, _GROWTH)
        return _LogCost(regression.gp(np.array(memo["theta"])), slopes, memo)


def expected_slopes(layout: FeatureLayout) -> Array:
    """Before any evidence, cost rises away from a `cheap` end, and more gently with whole numbers."""
    slopes = np.where(np.isnan(layout.cheap), _COUNT_SLOPE * layout.is_integer, _HINTED_SLOPE * (1 - 2 * layout.cheap))
    return np.where(layout.categorical, 0.0, slopes)


@dataclass(frozen=True)
class _LogCost:
    gp: ExactGP
    slopes: Array
    memo: Memo

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction:
        surprise = self.gp.predict(features, gradient)
        mean = surprise.mean + features @ self.slopes
        sd = np.sqrt(surprise.sd**2 + self.gp.amplitude * self.gp.noise)
        if surprise.mean_gradient is None or surprise.sd_gradient is None:
            return GaussianPrediction(mean, sd)
        return GaussianPrediction(
            mean, sd, surprise.mean_gradient + self.slopes, surprise.sd_gradient * (surprise.sd / sd)[:, None]
        )
