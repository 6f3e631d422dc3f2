"""The default model of the objective: a Gaussian process on warped scores."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from boxwise.errors import InputError
from boxwise.models.base import Data, JointPosterior, Memo, Paths, Prediction
from boxwise.models.fitting import Prior, Regression, is_stale, thinned
from boxwise.models.paths import ProcessPaths
from boxwise.models.process import Process, Scale
from boxwise.models.profiles import PROFILES
from boxwise.models.warping import Warps
from boxwise.numerics import Array, Indices
from boxwise.options import Checked, among, between, positive

_PRIOR = Prior(lengthscale=0.5, shared_spread=1.0, own_spread=0.9, noise=3e-3, noise_spread=3.0, scale=Scale(1.0))
_MOST_POINTS, _MOST_POINTS_TO_FIT, _THRIFTY_POINTS = 1000, 300, 60
_GROWTH = 0.1
_CONVINCING = 2.0  # as a log likelihood ratio
_NEGLIGIBLE_NOISE = 0.002  # of the way from a typical first trial to the best


@dataclass(frozen=True, kw_only=True)
class GP(Checked):
    """A length scale for each parameter, and noise. With `warp`, the data choose an output warp.

    A hyperparameter that is given is not fitted. `lengthscale` is a share of each parameter's range. `noise` is its
    variance over that of the function. `mean` and `sd` are the function's own, in the objective's units.
    """

    kernel: str = among(*PROFILES)
    warp: bool = True
    lengthscale: float | None = positive(None)
    noise: float | None = between(1e-12, math.inf, None)
    mean: float | None = None
    sd: float | None = positive(None)

    joint: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.warp and (self.mean, self.sd) != (None, None):
            raise InputError("GP has a fixed mean or sd, which a warp would distort; set warp=False")

    def fit(self, data: Data, memo: Memo | None) -> JointPosterior:
        count, ranked = len(data.values), np.argsort(-data.values, kind="stable")
        warps = Warps(data.values, self.warp)
        prior = self._prior(warps, data.sign)
        regression = Regression(data.features, data.layout.nominal, warps.targets, warps.log_slopes, prior)
        if memo is None or is_stale(memo, count, _GROWTH):
            most = _THRIFTY_POINTS if data.thrifty else _MOST_POINTS_TO_FIT
            memo = regression.on(thinned(count, most, ranked)).refitted(memo, count)
        rows = thinned(count, _THRIFTY_POINTS if data.thrifty else _MOST_POINTS, ranked)
        process = regression.on(rows).process(np.array(memo["theta"]))
        return _WarpedPosterior(process, warps, regression, data, rows, memo, float(process.fitted.max()))

    def _prior(self, warps: Warps, sign: float) -> Prior:
        scale = _PRIOR.scale
        if not self.warp:
            unit, centre = warps.unit(0, 0.0), float(warps.to_score(0, np.zeros(1))[0])
            scale = scale if self.sd is None else Scale((self.sd / unit) ** 2, amplitude_is_known=True)
            scale = scale if self.mean is None else scale._replace(level=(sign * self.mean - centre) / unit)
        profile = PROFILES[self.kernel]
        return replace(_PRIOR, scale=scale, profile=profile, known_lengthscale=self.lengthscale, known_noise=self.noise)


@dataclass(frozen=True)
class _WarpedPosterior:
    process: Process
    warps: Warps
    regression: Regression
    data: Data
    rows: Indices  # of the data that the process has seen
    memo: Memo
    best: float

    @property
    def recommended(self) -> int:
        # A little of the fitted noise is only the model's misfit, which is no reason to overrule a result.
        scores = self.data.values
        first = np.sort(scores[:10])
        progress = float(scores.max()) - float(first[len(first) // 2])
        is_noisy = math.sqrt(self.noise_variance) * self.unit > _NEGLIGIBLE_NOISE * progress
        if is_noisy and self.regression.prior.known_noise is None:
            sample = self.regression.on(thinned(len(scores), _MOST_POINTS_TO_FIT))
            is_noisy = sample.evidence_of_noise(np.array(self.memo["theta"])) > _CONVINCING
        return int(self.rows[self.process.fitted.argmax()] if is_noisy else scores.argmax())

    @property
    def unit(self) -> float:
        return self.warps.unit(self.process.warp, self.best)

    @property
    def reach(self) -> Array:
        return self.process.kernel.lengthscales

    @property
    def noise_variance(self) -> float:
        return self.process.amplitude * self.process.noise

    @property
    def latest_information(self) -> float:
        return self.process.latest_information

    def predict(self, features: Array, gradient: bool = False) -> Prediction:
        return self.process.predict(features, gradient)

    def to_score(self, values: Array) -> Array:
        return self.warps.to_score(self.process.warp, values)

    def covariance(self, these: Array, those: Array) -> Array:
        return self.process.covariance(these, those)

    def paired_covariance(self, these: Array, those: Array, prior: bool = False) -> Array:
        if prior:
            return self.process.amplitude * self.process.kernel.paired(these, those)
        return self.process.covariance(these, those, paired=True)

    def paths(self, rng: np.random.Generator, count: int) -> Paths:
        return ProcessPaths(self.process, self.data.layout, rng, count)

    def expecting(self, features: Array) -> JointPosterior:
        best = max(self.best, float(self.predict(features).mean.max()))
        return replace(self, process=self.process.expecting(features), best=best)
