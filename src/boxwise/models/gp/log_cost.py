"""The default model of cost: a Gaussian process on log cost, about a linear trend."""

from dataclasses import dataclass, replace

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.base import Data, GaussianPrediction, Memo, Predictor
from boxwise.models.gp.builder import Means, Refit, Targets, build_gp
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.hyperparameters import HyperparameterPrior, subsample_rows
from boxwise.spaces import FeatureLayout

# In natural logs, which have no unit: trials in the cheap and expensive corners of a space differ about a hundredfold.
_PRIOR = HyperparameterPrior(
    lengthscale=0.5,
    shared_spread=0.7,
    own_spread=0.7,
    noise=0.1,
    noise_spread=2.0,
    scale=OutputScalePrior(0.25),
    trend=80.0,
)
_HINTED_SLOPE, _INTEGER_SLOPE = 2.0, 1.0
_HINTED_PRIOR = replace(_PRIOR, trend=8.0)  # where the slopes are given, only their errors are left to learn
_MAX_POINTS, _FAST_POINTS = 150, 40
_GROWTH = 0.25


@dataclass(frozen=True)
class LogCostGP:
    """The default cost model: a Gaussian process on log cost, with a linear trend and a Matern-5/2 kernel.

    A power law in a log-scaled parameter is a straight line in log cost, so the trend extrapolates it. Before any
    data, cost is expected to follow a parameter's `cost_power`. Without one, it is expected to rise away from a `cheap`
    value, and more gently with each `Int`.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"n": bw.Int(1, 100, log=True)}, cost_model=bw.models.LogCostGP())
    >>> for n in (1, 3, 10, 30):
    ...     _ = study.add({"n": n}, 1 / n, cost=2 * n)
    >>> 150 < study.predict([{"n": 100}])[0].cost < 400
    True
    """

    def fit(self, data: Data, memo: Memo | None) -> Predictor:
        count = len(data.values)
        rows = subsample_rows(count, _FAST_POINTS if data.fast_mode else _MAX_POINTS)
        slopes, features = expected_slopes(data.layout), data.features[rows]
        targets, means = Targets.unwarped(data.values[rows]), Means.single(features @ slopes)
        has_hints = np.isfinite(data.layout.cost_slopes)
        prior = _HINTED_PRIOR if has_hints.any() and (has_hints | (data.layout.levels == 1)).all() else _PRIOR
        prior = replace(prior, dimensions=data.layout.dimensions)
        fitted = build_gp(features, data.layout.categorical, prior, targets, Refit(memo, count, _GROWTH), means)
        return _LogCost(fitted.gp, slopes, fitted.memo)


def expected_slopes(layout: FeatureLayout) -> Array:
    """Before any evidence, cost follows `cost_power`, or rises away from a `cheap` end, or gently with an Int."""
    slopes = np.where(
        np.isnan(layout.cheap), _INTEGER_SLOPE * layout.is_integer, _HINTED_SLOPE * (1 - 2 * layout.cheap)
    )
    return np.where(layout.categorical, 0.0, np.where(np.isnan(layout.cost_slopes), slopes, layout.cost_slopes))


@dataclass(frozen=True)
class _LogCost:
    gp: ExactGP
    slopes: Array
    memo: Memo

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction:
        residual = self.gp.predict(features, gradient)
        mean = residual.mean + features @ self.slopes
        sd = np.sqrt(residual.sd**2 + self.gp.amplitude * self.gp.noise)
        if residual.mean_gradient is None or residual.sd_gradient is None:
            return GaussianPrediction(mean, sd)
        return GaussianPrediction(
            mean, sd, residual.mean_gradient + self.slopes, residual.sd_gradient * (residual.sd / sd)[:, None]
        )
