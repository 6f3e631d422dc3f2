"""The default model of the objective: a Gaussian process on warped scores."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array
from boxwise.models.base import Data, JointPosterior, Memo, Paths, Prediction
from boxwise.models.dome import HEIGHTS, LOG_ODDS, Dome
from boxwise.models.fitting import Prior, Regression, thinned
from boxwise.models.paths import ProcessPaths
from boxwise.models.process import Process, Scale
from boxwise.models.profiles import PROFILES
from boxwise.models.warping import Warps
from boxwise.options import Checked, among, between, positive

_PRIOR = Prior(lengthscale=0.5, shared_spread=1.0, own_spread=0.9, noise=3e-3, noise_spread=3.0, scale=Scale(1.0))
_MOST_POINTS, _MOST_POINTS_TO_FIT, _THRIFTY_POINTS = 1000, 300, 60
_GROWTH = 0.1
_CONVINCING = 2.0  # as a log likelihood ratio
_NEGLIGIBLE_NOISE = 0.002  # of the way from a typical first trial to the best


@dataclass(frozen=True, kw_only=True)
class GP(Checked):
    """A length scale for each parameter, and noise. With `warp`, the data choose an output warp.

    With `dome`, the prior mean favours the middle of each range. It follows `warp`, so `warp=False` is the textbook GP.
    A hyperparameter that is given is not fitted. `lengthscale` is a share of each parameter's range. `noise` is its
    variance over that of the function. `mean` and `sd` are the function's own, in the objective's units.
    """

    kernel: str = among("matern32", "matern52", "squared-exponential")
    warp: bool = True
    dome: bool | None = None
    lengthscale: float | None = positive(None)
    noise: float | None = between(1e-12, math.inf, None)
    mean: float | None = None
    sd: float | None = positive(None)

    joint: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.warp or self.dome) and (self.mean, self.sd) != (None, None):
            raise InputError(
                "GP has a fixed mean or sd, which a warp or dome would distort; set warp=False, dome=False"
            )

    @property
    def _heights(self) -> Array:
        return HEIGHTS if self.dome or (self.dome is None and self.warp) else np.zeros(1)

    def fit(self, data: Data, memo: Memo | None) -> JointPosterior:
        count, ranked = len(data.values), np.argsort(-data.values, kind="stable")
        warps = Warps(data.values, self.warp)
        regression = self._regression(data, warps)
        most = _THRIFTY_POINTS if data.thrifty else _MOST_POINTS_TO_FIT
        memo = regression.current(memo, count, _GROWTH, thinned(count, most, ranked))
        rows = thinned(count, _THRIFTY_POINTS if data.thrifty else _MOST_POINTS, ranked)
        process = regression.on(rows).process(np.array(memo["theta"]))
        height, warp = divmod(process.version, warps.targets.shape[1])
        dome = Dome(data.layout, self._heights[height])
        fitted = process.fitted + dome(data.features[rows])
        leader = int(rows[fitted.argmax()])
        return _WarpedPosterior(process, warps, warp, dome, regression, data, memo, leader, float(fitted.max()))

    def _regression(self, data: Data, warps: Warps) -> Regression:
        """Each warp of the scores, less each height of dome."""
        heights = self._heights
        domes = np.outer(Dome(data.layout)(data.features), heights)
        targets = (warps.targets[:, None, :] - domes[:, :, None]).reshape(len(domes), -1)
        log_odds = np.repeat(LOG_ODDS[: len(heights)], warps.targets.shape[1])
        log_slopes, prior = np.tile(warps.log_slopes, len(heights)), self._prior(warps, data.sign)
        return Regression(data.features, data.layout.nominal, targets, log_slopes, prior, log_odds)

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
    warp: int
    dome: Dome
    regression: Regression
    data: Data
    memo: Memo
    leader: int  # the observation with the highest posterior mean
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
        return self.leader if is_noisy else int(scores.argmax())

    @property
    def unit(self) -> float:
        return self.warps.unit(self.warp, self.best)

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
        mean, sd, mean_gradient, sd_gradient = self.process.predict(features, gradient)
        if mean_gradient is not None:
            mean_gradient += self.dome.gradient(features)
        return Prediction(mean + self.dome(features), sd, mean_gradient, sd_gradient)

    def to_score(self, values: Array) -> Array:
        return self.warps.to_score(self.warp, values)

    def covariance(self, these: Array, those: Array) -> Array:
        return self.process.covariance(these, those)

    def paired_covariance(self, these: Array, those: Array, prior: bool = False) -> Array:
        if prior:
            return self.process.amplitude * self.process.kernel.paired(these, those)
        return self.process.covariance(these, those, paired=True)

    def paths(self, rng: np.random.Generator, count: int) -> Paths:
        about_the_dome = ProcessPaths(self.process, self.data.layout, rng, count)

        def at(features: Array, gradient: bool) -> tuple[Array, Array | None]:
            values, slopes = about_the_dome(features, gradient)
            return values + self.dome(features)[:, None], None if slopes is None else slopes + self.dome.gradient(
                features
            )

        return at

    def expecting(self, features: Array) -> JointPosterior:
        best = max(self.best, float(self.predict(features).mean.max()))
        return replace(self, process=self.process.expecting(features), best=best)
