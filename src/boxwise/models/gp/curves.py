"""A Gaussian process that predicts where a learning curve ends from how it began.

It is the objective's Gaussian process with one more input, the step: the prior mean, the warps and the kernel over
parameters are the same. `curve_kernel` describes the inputs, and the covariance along the steps.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from boxwise.maths.numerics import Array, Indices
from boxwise.models.base import Data, GaussianPrediction, Memo
from boxwise.models.gp.builder import Means, Refit, build_gp
from boxwise.models.gp.curve_kernel import CurveHyperparameterPrior, CurveKernel, StepScales, running_mean_variance
from boxwise.models.gp.exact import ExactGP
from boxwise.models.gp.objective import GP, PriorMean, hyperprior_of, prior_mean_of, warped
from boxwise.models.gp.objective_prior import FITTED, ObjectivePrior
from boxwise.models.gp.warping import OutputWarps

_MAX_POINTS, _MAX_POINTS_TO_FIT, _FAST_POINTS = 240, 120, 80
_GROWTH = 0.25
_LATE_WEIGHT = 8  # towards a refit, a reading at the end counts as this many more: late readings are the rare ones


@dataclass(frozen=True)
class CurvePrior:
    """The medians started from benchmarks/fit_curve_prior.py, and were then adjusted by regret on the same tables."""

    objective: ObjectivePrior
    rise: float  # expected from the first step to the last, in standard deviations of the readings
    medians: StepScales
    spreads: StepScales  # the standard deviations of their logs


FITTED_CURVES = CurvePrior(
    objective=replace(FITTED, range_height=0.3, cost_height=0.21, noise=0.02, trend=1.7),
    rise=0.8,
    medians=StepScales(
        lengthscale=0.95,
        roughness=0.1,
        rotation=0.6,
        own=0.11,
        own_lengthscale=0.85,
        own_roughness=0.3,
        spreading=1.2,
        lateness=1.15,
        running_mean=0.02,
        shared=0.2,
        shared_roughness=0.1,
    ),
    spreads=StepScales(
        lengthscale=0.7,
        roughness=1.5,
        rotation=0.8,
        own=1.2,
        own_lengthscale=0.5,
        own_roughness=1.5,
        spreading=0.6,
        lateness=0.8,
        running_mean=1.5,
        shared=1.0,
        shared_roughness=1.5,
    ),
)


class Curves(NamedTuple):
    readings: Data  # one row for each point on a curve; its features are inputs
    runs: Data  # one row for each run, with a rough score; the prior mean is built from it
    priority: Array  # if there are too many readings, the highest are kept
    longest: int  # the step at which tau is 1


def fit_curves(curves: Curves, memo: Memo | None, model: GP, prior: CurvePrior = FITTED_CURVES) -> "CurvePosterior":
    """The kernel and length scale of `model` are those over the parameters. Its mean and sd do not apply."""
    data, taus = curves.readings, curves.readings.features[:, -2]
    warps, targets = warped(model, data, prior.objective)
    mean = _CurveMean(prior_mean_of(model, curves.runs, prior.objective), prior.rise)
    inputs = mean.warp_inputs(data.features)
    hyperprior = CurveHyperparameterPrior(
        **vars(hyperprior_of(model, curves.runs, warps, prior.objective)),
        step_medians=prior.medians,
        step_spreads=prior.spreads,
        longest=curves.longest,
    )
    if memo and len(memo["theta"]) != len(hyperprior.median(len(data.layout.categorical))):
        memo = None  # it was stored by a version with another kernel

    def top_rows(limit: int) -> Indices:
        return np.sort(np.argsort(-curves.priority, kind="stable")[: _FAST_POINTS if data.fast_mode else limit])

    refit = Refit(memo, len(taus) + int(_LATE_WEIGHT * taus @ taus), _GROWTH, top_rows(_MAX_POINTS_TO_FIT))
    means = Means.single(mean(data.features, inputs))
    fitted = build_gp(inputs, data.layout.categorical, hyperprior, targets, refit, means, top_rows(_MAX_POINTS))
    step_variance = 0.0
    if targets.variances is not None:
        is_good = (data.values >= np.median(data.values)) & (taus < 1)
        of_one_step = targets.variances[is_good, fitted.warp] / running_mean_variance(taus[is_good], curves.longest)
        step_variance = float(np.median(of_one_step)) if is_good.any() else 0.0
    return CurvePosterior(fitted.gp, warps, fitted.warp, mean, step_variance, fitted.memo)


@dataclass(frozen=True)
class _CurveMean:
    of_parameters: PriorMean
    rise: float

    def warp_inputs(self, inputs: Array) -> Array:
        return np.column_stack([self.of_parameters.input_warp(inputs[:, :-2]), inputs[:, -2:]])

    def __call__(self, inputs: Array, warped_inputs: Array) -> Array:
        return self.of_parameters(inputs[:, :-2], warped_inputs[:, :-2]) + self.rise * inputs[:, -2]


@dataclass(frozen=True)
class CurvePosterior:
    """Its values are on the warped scale, where larger is better."""

    gp: ExactGP
    warps: OutputWarps
    warp: int
    prior_mean: _CurveMean
    step_variance: float  # of one step's term in a running mean, as the standard errors of good runs imply
    memo: Memo

    @property
    def lengthscales(self) -> Array:
        return self.gp.kernel.lengthscales

    def predict(self, inputs: Array) -> GaussianPrediction:
        warped_inputs = self.prior_mean.warp_inputs(inputs)
        mean, sd, *_ = self.gp.predict(warped_inputs)
        return GaussianPrediction(mean + self.prior_mean(inputs, warped_inputs), sd)

    def updates(self, inputs: Array, taus: Array) -> Array:
        """How far each future observation will move the expected end of its run, as a standard deviation.

        `taus` has shape (b, k), and each row ends in one or more copies of the run's end. The answer is the last row of
        the Cholesky factor of the observations' covariance.
        """
        k, gp, kernel = taus.shape[1], self.gp, cast(CurveKernel, self.gp.kernel)
        inputs = self.prior_mean.warp_inputs(inputs)
        future = np.repeat(inputs, k, axis=0)
        future[:, -2] = taus.ravel()
        covariance = gp.covariance_within(future, kernel.along(inputs, taus))
        noise = gp.noise * gp.amplitude + self.step_variance * running_mean_variance(taus, kernel.longest)
        covariance[:, range(k), range(k)] += np.where(taus == taus[:, -1:], 0.0, noise) + 1e-9 * gp.amplitude
        updates: Array = np.abs(np.linalg.cholesky(covariance)[:, -1])
        return updates

    def fantasize(self, inputs: Array) -> "CurvePosterior":
        return replace(self, gp=self.gp.fantasize(self.prior_mean.warp_inputs(inputs)))
