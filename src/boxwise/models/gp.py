"""The default model of the objective: a Gaussian process on warped scores."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array
from boxwise.models.base import Data, JointPosterior, Memo, Paths, Prediction
from boxwise.models.cost_trend import CostTrend
from boxwise.models.dome import Dome
from boxwise.models.fitting import Prior, Regression, thinned
from boxwise.models.input_warping import InputWarp
from boxwise.models.objective_prior import FITTED, ObjectivePrior
from boxwise.models.paths import ProcessPaths
from boxwise.models.process import Process, Scale
from boxwise.models.profiles import PROFILES
from boxwise.models.warping import Warps
from boxwise.options import Checked, among, between, positive

_TEXTBOOK = Prior(lengthscale=0.5, shared_spread=1.0, own_spread=0.9, noise=3e-3, noise_spread=3.0, scale=Scale(1.0))
_MOST_POINTS, _MOST_POINTS_TO_FIT, _THRIFTY_POINTS = 1000, 300, 60
_GROWTH = 0.1
_CONVINCING = 2.0  # as a log likelihood ratio
_NEGLIGIBLE_NOISE = 0.002  # of the way from a typical first trial to the best


@dataclass(frozen=True, kw_only=True)
class GP(Checked):
    """A length scale for each parameter, and noise. `warp=False` is the textbook GP.

    With `warp`, the data choose an output warp, and the priors are those fitted to real tuning tasks.
    With `dome`, the prior mean and the initial design favour the middle of each range. It follows `warp`.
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
    def favours_middle(self) -> bool:
        return self.warp if self.dome is None else self.dome

    def fit(self, data: Data, memo: Memo | None, prior: ObjectivePrior = FITTED) -> JointPosterior:
        count, ranked = len(data.values), np.argsort(-data.values, kind="stable")
        warps, mean = Warps(data.values, self.warp), self._mean(data, prior)
        inputs = mean.input_warp(data.features)
        prior_means = mean(data.features, inputs)
        regression = Regression(
            inputs,
            data.layout.nominal,
            warps.targets - prior_means[:, None],
            warps.log_slopes,
            self._hyperprior(data, warps, prior),
            -0.5 * ((warps.log_bends - prior.log_bend) / prior.log_bend_sd) ** 2 * self.warp,
        )
        most = _THRIFTY_POINTS if data.thrifty else _MOST_POINTS_TO_FIT
        memo = regression.current(memo, count, _GROWTH, thinned(count, most, ranked))
        rows = thinned(count, _THRIFTY_POINTS if data.thrifty else _MOST_POINTS, ranked)
        process = regression.on(rows).process(np.array(memo["theta"]))
        fitted = process.fitted + prior_means[rows]
        leader = int(rows[fitted.argmax()])
        return _WarpedPosterior(
            process, warps, process.version, mean, regression, data, memo, leader, float(fitted.max())
        )

    def _mean(self, data: Data, prior: ObjectivePrior) -> "_PriorMean":
        layout, heights = data.layout, (prior.range_height, prior.ordinal_height) if self.favours_middle else (0, 0)
        return _PriorMean(
            InputWarp(layout, prior.input_power if self.warp else None),
            Dome(layout, *heights),
            CostTrend(layout, *data.costs, prior.cost_height) if self.warp and data.costs else None,
        )

    def _hyperprior(self, data: Data, warps: Warps, prior: ObjectivePrior) -> Prior:
        if self.warp:
            hyperprior = prior.of_hyperparameters(data.layout.nominal)
        else:
            scale, unit, centre = _TEXTBOOK.scale, warps.unit(0, 0.0), float(warps.to_score(0, np.zeros(1))[0])
            scale = scale if self.sd is None else Scale((self.sd / unit) ** 2, amplitude_is_known=True)
            scale = scale if self.mean is None else scale._replace(level=(data.sign * self.mean - centre) / unit)
            hyperprior = replace(_TEXTBOOK, scale=scale)
        profile = PROFILES[self.kernel]
        return replace(hyperprior, profile=profile, known_lengthscale=self.lengthscale, known_noise=self.noise)


@dataclass(frozen=True)
class _PriorMean:
    input_warp: InputWarp
    dome: Dome  # of the warped features
    cost_trend: CostTrend | None

    def __call__(self, features: Array, inputs: Array) -> Array:
        return self.dome(inputs) + self.cost_trend(features) if self.cost_trend else self.dome(inputs)

    def gradient_with(self, features: Array, inputs: Array, by_inputs: Array) -> Array:
        """By the features, of this mean plus a function whose gradient by the warped features is given."""
        gradient = self.input_warp.pull_back(features, by_inputs + self.dome.gradient(inputs))
        return gradient + self.cost_trend.slopes if self.cost_trend else gradient


@dataclass(frozen=True)
class _WarpedPosterior:
    process: Process
    warps: Warps
    warp: int
    prior_mean: _PriorMean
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
        inputs = self.prior_mean.input_warp(features)
        mean, sd, mean_gradient, sd_gradient = self.process.predict(inputs, gradient)
        if mean_gradient is not None and sd_gradient is not None:
            mean_gradient = self.prior_mean.gradient_with(features, inputs, mean_gradient)
            sd_gradient = self.prior_mean.input_warp.pull_back(features, sd_gradient)
        return Prediction(mean + self.prior_mean(features, inputs), sd, mean_gradient, sd_gradient)

    def to_score(self, values: Array) -> Array:
        return self.warps.to_score(self.warp, values)

    def covariance(self, these: Array, those: Array) -> Array:
        return self.process.covariance(self.prior_mean.input_warp(these), self.prior_mean.input_warp(those))

    def paired_covariance(self, these: Array, those: Array, prior: bool = False) -> Array:
        these, those = self.prior_mean.input_warp(these), self.prior_mean.input_warp(those)
        if prior:
            return self.process.amplitude * self.process.kernel.paired(these, those)
        return self.process.covariance(these, those, paired=True)

    def paths(self, rng: np.random.Generator, count: int) -> Paths:
        mean, about_the_mean = self.prior_mean, ProcessPaths(self.process, self.data.layout, rng, count)

        def at(features: Array, gradient: bool) -> tuple[Array, Array | None]:
            inputs = mean.input_warp(features)
            values, slopes = about_the_mean(inputs, gradient)
            slopes = None if slopes is None else mean.gradient_with(features, inputs, slopes)
            return values + mean(features, inputs)[:, None], slopes

        return at

    def expecting(self, features: Array) -> JointPosterior:
        best = max(self.best, float(self.predict(features).mean.max()))
        return replace(self, process=self.process.expecting(self.prior_mean.input_warp(features)), best=best)
