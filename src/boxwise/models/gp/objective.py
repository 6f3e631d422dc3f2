"""The default model of the objective: a Gaussian process on warped scores."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array, Indices
from boxwise.models.base import Belief, Data, GaussianPrediction, JointPosterior, Memo, Paths
from boxwise.models.gp.baseline_mean import BaselineMean
from boxwise.models.gp.builder import Means, Refit, Targets, build_gp
from boxwise.models.gp.cholesky import BLOCK
from boxwise.models.gp.cost_trend import CostTrend
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.hyperparameters import GPRegression, HyperparameterPrior, subsample_rows
from boxwise.models.gp.input_warping import InputWarp
from boxwise.models.gp.means import QuadraticMean
from boxwise.models.gp.noise_average import NoiseAverage, typical_stderr
from boxwise.models.gp.objective_prior import FITTED, ObjectivePrior
from boxwise.models.gp.paths import PosteriorPaths
from boxwise.models.gp.region_mean import RegionMean
from boxwise.models.gp.stationary import STATIONARY_KERNELS
from boxwise.models.gp.warping import OutputWarps
from boxwise.options import ValidatedOptions, among, between, positive

_TEXTBOOK = HyperparameterPrior(
    lengthscale=0.5, shared_spread=1.0, own_spread=0.9, noise=3e-3, noise_spread=3.0, scale=OutputScalePrior(1.0)
)
_MAX_POINTS, _MAX_POINTS_TO_FIT, _FAST_POINTS = 1000, 300, 60
_GROWTH = 0.1


@dataclass(frozen=True, kw_only=True)
class GP(ValidatedOptions):
    """The default surrogate: a Gaussian process with a length scale for each parameter, and noise.

    A hyperparameter that you give is fixed. The others are fitted to the results.

    Parameters
    ----------
    kernel
        The stationary kernel: `"matern32"`, `"matern52"` or `"squared-exponential"`.
    warp
        Whether to warp inputs and outputs, and use an additive trend and priors fitted to real tuning tasks.
        `False` gives the textbook GP.
    dome
        Whether the prior mean and the initial design favour the middle of each range. It follows `warp` by default.
    lengthscale
        One length scale for all parameters, as a share of each range.
    noise
        The noise variance, divided by the variance of the stationary kernel. A result's `stderr` adds to it.
    mean, sd
        The prior mean and standard deviation of the function, in the objective's units. They need `warp=False`.

    Raises
    ------
    InputError
        If an option is out of range, or `mean` or `sd` is given with `warp` or `dome`.

    Examples
    --------
    >>> import boxwise as bw
    >>> model = bw.models.GP(kernel="matern52", warp=False)
    >>> sorted(bw.Study({"x": bw.Float(0, 1)}, model=model).ask().params)
    ['x']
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
        (warps, targets), mean = warped(self, data, prior), prior_mean_of(self, data, prior)
        inputs = mean.input_warp(data.features)
        prior_means = mean(data.features, inputs)
        fit_rows = subsample_rows(count, _FAST_POINTS if data.fast_mode else _MAX_POINTS_TO_FIT, ranked)
        rows = subsample_rows(count, _FAST_POINTS, ranked) if data.fast_mode else _conditioning_rows(count, ranked)
        fitted = build_gp(
            inputs,
            data.layout.categorical,
            hyperprior_of(self, data, warps, prior),
            targets,
            Refit(memo, count, _GROWTH, fit_rows),
            Means.single(prior_means),
            rows,
        )
        best, theta = float((fitted.gp.fitted + prior_means[rows]).max()), np.array(fitted.memo["theta"])
        evidence_rows = subsample_rows(count, len(fit_rows))
        average = NoiseAverage(
            data, fitted.regression, theta, warps, fitted.warp, mean.input_warp, mean, evidence_rows, rows
        )
        return _WarpedPosterior(
            fitted.gp, warps, fitted.warp, mean, fitted.regression, data, fitted.memo, average, best
        )


def warped(model: GP, data: Data, prior: ObjectivePrior) -> tuple[OutputWarps, Targets]:
    warps, variances = OutputWarps(data.values, model.warp), None
    log_prior = -0.5 * ((warps.log_bends - prior.log_bend) / prior.log_bend_sd) ** 2 * model.warp
    if data.stderrs is not None:
        variances = warps.variances(data.stderrs)
        log_prior = np.where(warps.are_straight_over(typical_stderr(data)), log_prior, -np.inf)
    return warps, Targets(warps.targets, warps.log_slopes, log_prior, variances)


def prior_mean_of(model: GP, data: Data, prior: ObjectivePrior) -> "PriorMean":
    layout, heights = data.layout, (prior.range_height, prior.ordinal_height) if model.favours_middle else (0, 0)
    warp, quadratic = InputWarp(layout, prior.input_power if model.warp else None), QuadraticMean(layout, *heights)
    if model.warp and data.baseline is not None:
        quadratic = BaselineMean(quadratic, data, warp(data.baseline[None])[0])
    if model.favours_middle and data.region is not None:
        centre, narrowing = data.region
        if isinstance(quadratic, BaselineMean):
            centre = centre + quadratic.trust * (data.baseline - centre)
        quadratic = RegionMean(quadratic, warp(centre[None])[0], narrowing)
    return PriorMean(
        warp,
        quadratic,
        CostTrend(layout, *data.costs, prior.cost_height) if model.warp and data.costs else None,
        data.belief if model.warp else None,
    )


def hyperprior_of(model: GP, data: Data, warps: OutputWarps, prior: ObjectivePrior) -> HyperparameterPrior:
    if model.warp:
        hyperprior = prior.of_hyperparameters(data.layout.categorical)
        hyperprior = data.belief.adjust(hyperprior) if data.belief else hyperprior
    else:
        scale, unit, centre = _TEXTBOOK.scale, warps.unit(0, 0.0), float(warps.to_score(0, np.zeros(1))[0])
        scale = scale if model.sd is None else OutputScalePrior((model.sd / unit) ** 2, amplitude_is_known=True)
        scale = scale if model.mean is None else scale._replace(level=(data.sign * model.mean - centre) / unit)
        hyperprior = replace(_TEXTBOOK, scale=scale)
    stationary = STATIONARY_KERNELS[model.kernel]
    hyperprior = replace(hyperprior, dimensions=data.layout.dimensions)
    return replace(hyperprior, stationary=stationary, known_lengthscale=model.lengthscale, known_noise=model.noise)


def _conditioning_rows(count: int, ranked: Indices) -> Indices:
    """A large study's subset is chosen again only after each block of results, so that its factor can be extended."""
    if count <= _MAX_POINTS:
        return np.arange(count)
    settled = count // BLOCK * BLOCK
    subset = subsample_rows(settled, _MAX_POINTS // BLOCK * BLOCK, ranked[ranked < settled])
    return np.concatenate([subset, np.arange(settled, count)])


@dataclass(frozen=True)
class PriorMean:
    input_warp: InputWarp
    quadratic: QuadraticMean  # of the warped features
    cost_trend: CostTrend | None
    belief: Belief | None

    def __call__(self, features: Array, inputs: Array) -> Array:
        mean = self.quadratic(inputs) + self.cost_trend(features) if self.cost_trend else self.quadratic(inputs)
        return self.belief.default_share * mean + self.belief.mean(features).values if self.belief else mean

    def gradient_with(self, features: Array, inputs: Array, by_inputs: Array) -> Array:
        """By the features, of this mean plus a function whose gradient by the warped features is given."""
        share = self.belief.default_share if self.belief else 1.0
        gradient = self.input_warp.pull_back(features, by_inputs + share * self.quadratic.gradient(inputs))
        if self.belief and (slopes := self.belief.mean(features, True).gradient) is not None:
            gradient = gradient + slopes
        return gradient + share * self.cost_trend.slopes if self.cost_trend else gradient


@dataclass(frozen=True)
class _WarpedPosterior:
    gp: ExactGP
    warps: OutputWarps
    warp: int
    prior_mean: PriorMean
    regression: GPRegression
    data: Data
    memo: Memo
    noise_average: NoiseAverage  # it is fitted on first use
    best: float

    @property
    def recommended(self) -> int:
        average, data = self.noise_average, self.data
        if not average.is_noisy:
            return int(data.values.argmax())
        return int(average.rows[average.predict(data.features[average.rows])[0].argmax()])

    @property
    def is_noisy(self) -> bool:
        return self.noise_average.is_noisy

    @property
    def unit(self) -> float:
        return self.warps.unit(self.warp, self.best)

    @property
    def lengthscales(self) -> Array:
        return self.gp.kernel.lengthscales

    @property
    def noise_variance(self) -> float:
        known = 0.0 if self.data.stderrs is None else min(typical_stderr(self.data) / self.unit, 1e100)
        return self.gp.amplitude * self.gp.noise + known**2

    @property
    def latest_information(self) -> float:
        return self.gp.latest_information

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction:
        inputs = self.prior_mean.input_warp(features)
        mean, sd, mean_gradient, sd_gradient = self.gp.predict(inputs, gradient)
        if mean_gradient is not None and sd_gradient is not None:
            mean_gradient = self.prior_mean.gradient_with(features, inputs, mean_gradient)
            sd_gradient = self.prior_mean.input_warp.pull_back(features, sd_gradient)
        return GaussianPrediction(mean + self.prior_mean(features, inputs), sd, mean_gradient, sd_gradient)

    def to_score(self, values: Array) -> Array:
        return self.warps.to_score(self.warp, values)

    def covariance(self, these: Array, those: Array) -> Array:
        return self.gp.covariance(self.prior_mean.input_warp(these), self.prior_mean.input_warp(those))

    def paired_covariance(self, these: Array, those: Array, prior: bool = False) -> Array:
        these, those = self.prior_mean.input_warp(these), self.prior_mean.input_warp(those)
        if prior:
            return self.gp.amplitude * self.gp.kernel.paired(these, those)
        return self.gp.covariance(these, those, paired=True)

    def paths(self, rng: np.random.Generator, count: int) -> Paths:
        mean, residuals = self.prior_mean, PosteriorPaths(self.gp, self.data.layout, rng, count)

        def at(features: Array, gradient: bool) -> tuple[Array, Array | None]:
            inputs = mean.input_warp(features)
            values, slopes = residuals(inputs, gradient)
            slopes = None if slopes is None else mean.gradient_with(features, inputs, slopes)
            return values + mean(features, inputs)[:, None], slopes

        return at

    def fantasize(self, features: Array) -> JointPosterior:
        best = max(self.best, float(self.predict(features).mean.max()))
        return replace(self, gp=self.gp.fantasize(self.prior_mean.input_warp(features)), best=best)
