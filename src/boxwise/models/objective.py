"""The default model of the objective: a Gaussian process on warped scores."""

import math
from dataclasses import dataclass, replace

import numpy as np

from boxwise.models.base import Data, Memo, Posterior, Prediction
from boxwise.models.fitting import Prior, Regression, is_stale, thinned
from boxwise.models.process import Process
from boxwise.models.warping import Warps
from boxwise.numerics import Array, Indices

_PRIOR = Prior(lengthscale=0.5, shared_spread=1.0, own_spread=0.9, noise=3e-3, noise_spread=3.0, amplitude=1.0)
_MOST_POINTS, _MOST_POINTS_TO_FIT, _THRIFTY_POINTS = 1000, 300, 60
_CONVINCING = 2.0  # as a log likelihood ratio
_GROWTH = 0.1
_NEGLIGIBLE_NOISE = 0.002  # of the way from a typical first trial to the best


@dataclass(frozen=True)
class GP:
    """Matern-5/2 with a length scale for each parameter and fitted noise. With `warp`, the data choose a warp."""

    warp: bool = True

    def fit(self, data: Data, memo: Memo | None) -> Posterior:
        count, ranked = len(data.values), np.argsort(-data.values, kind="stable")
        warps = Warps(data.values, self.warp)
        regression = Regression(data.features, data.layout.nominal, warps.targets, warps.log_slopes, _PRIOR)
        if memo is None or is_stale(memo, count, _GROWTH):
            most = _THRIFTY_POINTS if data.thrifty else _MOST_POINTS_TO_FIT
            memo = regression.on(thinned(count, most, ranked)).refitted(memo, count)
        rows = thinned(count, _THRIFTY_POINTS if data.thrifty else _MOST_POINTS, ranked)
        process = regression.on(rows).process(np.array(memo["theta"]))
        return _WarpedPosterior(process, warps, regression, data.values, rows, memo, float(process.fitted.max()))


@dataclass(frozen=True)
class _WarpedPosterior:
    process: Process
    warps: Warps
    regression: Regression
    scores: Array
    rows: Indices  # of the scores that the process has seen
    memo: Memo
    best: float

    @property
    def recommended(self) -> int:
        # A little of the fitted noise is only the model's misfit, which is no reason to overrule a result.
        noise_sd = math.sqrt(self.process.amplitude * self.process.noise) * self.unit
        first = np.sort(self.scores[:10])
        is_noisy = noise_sd > _NEGLIGIBLE_NOISE * (float(self.scores.max()) - float(first[len(first) // 2]))
        if is_noisy:
            sample = self.regression.on(thinned(len(self.scores), _MOST_POINTS_TO_FIT))
            is_noisy = sample.evidence_of_noise(np.array(self.memo["theta"])) > _CONVINCING
        return int(self.rows[self.process.fitted.argmax()] if is_noisy else self.scores.argmax())

    @property
    def unit(self) -> float:
        return self.warps.unit(self.process.warp, self.best)

    @property
    def reach(self) -> Array:
        return self.process.kernel.lengthscales

    def predict(self, features: Array, gradient: bool = False) -> Prediction:
        return self.process.predict(features, gradient)

    def to_score(self, values: Array) -> Array:
        return self.warps.to_score(self.process.warp, values)

    def expecting(self, features: Array) -> Posterior:
        best = max(self.best, float(self.predict(features).mean.max()))
        return replace(self, process=self.process.expecting(features), best=best)
