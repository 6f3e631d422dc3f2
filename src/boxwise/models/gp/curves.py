"""A Gaussian process over parameters and steps, tau_index predicts where a learning curve ends from how it began.

    y(x, run, tau) = shared(tau) + f(x, tau) + own(run, tau) + noise,     tau = log step / log (steps in a long run)

`shared` is the rise that all curves have in common. `f` and `own` drift along tau, partly smoothly and partly as a
random walk. That assumes no shape, so flat, late-rising and diverging curves all fit. How fast they drift is learned,
and decides how early a run can be judged. Inputs have two columns after the features: tau and the run's number.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import Data, GaussianPrediction, Memo
from boxwise.models.gp.builder import Means, Refit, Targets, build_gp
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.hyperparameters import HyperparameterPrior
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.means import QuadraticMean
from boxwise.models.gp.objective import GP
from boxwise.models.gp.stationary import STATIONARY_KERNELS, StationaryKernel
from boxwise.models.gp.warping import OutputWarps

# The median of each hyperparameter along the steps, and the standard deviation of its log.
_STEP_PRIORS = {
    "lengthscale": (1.0, 0.7),  # along tau
    "roughness": (0.1, 2.0),  # the variance of a random walk beside the smooth part
    "own": (0.1, 1.5),  # the variance of `own` over that of f
    "spreading": (1.6, 0.7),  # how many times further apart runs are at the end than at the start
    "settling": (0.7, 1.0),  # how much more happens early than late
    "early noise": (0.02, 1.5),
}
_MEDIANS, _SPREADS = np.array(list(_STEP_PRIORS.values())).T
_DIFFERENCE = 1e-5
_SHARED, _SHARED_LENGTHSCALE, _SHARED_TREND = 0.15, 0.9, 0.5
_RISE = 1.5  # expected from the first step to the last, in standard deviations of the observations
_MAX_POINTS, _MAX_POINTS_TO_FIT, _FAST_POINTS = 240, 140, 80
_MEAN_HEIGHTS = 0.4 * np.array([1.0, 0.4, 0.0])  # of the quadratic mean, for the data to choose among
_MEAN_LOG_PRIOR = np.array([0.0, -1.5, -3.0])
_MILDEST_WARP = 3  # of the eight, from straight to logarithmic
_GROWTH = 0.2


def _step_covariances(these: Array, those: Array, step_scales: Array) -> tuple[Array, Array, Array]:
    """Covariances between taus: the factor of f, the extra within one run, and that of the shared rise."""
    lengthscale, roughness, own, spreading, settling, early_noise = step_scales
    u, v = (np.expm1(-settling * tau) / np.expm1(-settling) for tau in (these, those))
    gaps = np.abs(u - v)
    drift = (_matern32(gaps / lengthscale) + roughness * np.exp(-gaps)) * spreading ** (these + those - 1)
    within = own * drift + early_noise * (these == those) * (1 - these) ** 2
    return drift, within, _SHARED * _matern32(gaps / _SHARED_LENGTHSCALE) + _SHARED_TREND * u * v


def _matern32(distances: Array) -> Array:
    kernel = STATIONARY_KERNELS["matern32"]
    return kernel.shape(kernel.stretch * distances**2, False)[0]


class _CurveKernel:
    """Stands in for a Kernel. Its scales are the parameters' length scales, and then the step hyperparameters."""

    trend = 0.0

    def __init__(self, inputs: Array, categorical: Mask, scales: Array, stationary: StationaryKernel) -> None:
        self.features, self._categorical, self._scales = inputs, categorical, scales
        self.lengthscales, self._step_scales = np.split(scales, [len(categorical)])
        self._parameter_kernel = Kernel(inputs[:, :-2], categorical, self.lengthscales, stationary=stationary)
        self._taus, self._tau_index = np.unique(inputs[:, -2], return_inverse=True)

    def __call__(self, inputs: Array, slope: bool = False) -> tuple[Array, tuple[Array, ...] | None]:
        by_parameters, by_distance = self._parameter_kernel(inputs[:, :-2], slope)
        taus, tau_index = np.unique(inputs[:, -2], return_inverse=True)
        by_step = _step_covariances(taus[:, None], self._taus, self._step_scales)
        drift, within, shared = (part[:, self._tau_index][tau_index] for part in by_step)
        same_run = inputs[:, -1, None] == self.features[:, -1]
        slopes = None if by_distance is None else (by_distance * drift, by_parameters, same_run)
        return by_parameters * drift + same_run * within + shared, slopes

    def along(self, taus: Array) -> Array:
        """The prior covariances within each of b runs, at steps of shape (b, k)."""
        drift, within, shared = _step_covariances(taus[:, :, None], taus[:, None, :], self._step_scales)
        return drift + within + shared

    def variance(self, inputs: Array) -> Array:
        return self.along(inputs[:, -2:-1])[:, 0, 0]

    def lengthscale_gradient(self, slopes: tuple[Array, ...], weights: Array) -> Array:
        """There are few distinct taus, so the step hyperparameters use finite differences on that small table."""
        by_distance, by_parameters, same_run = slopes
        groups = np.eye(len(self._taus))[self._tau_index]
        grouped = [groups.T @ part @ groups for part in (weights * by_parameters, weights * same_run, weights)]
        shifted = self._step_scales[:, None] * np.exp(_DIFFERENCE * np.eye(len(_STEP_PRIORS), len(_STEP_PRIORS) + 1))
        tables = _step_covariances(self._taus[:, None], self._taus, shifted[:, :, None, None])
        sums = np.einsum("ktij,kij->t", tables, grouped)
        return np.append(
            self._parameter_kernel.lengthscale_gradient(by_distance, weights), (sums[:-1] - sums[-1]) / _DIFFERENCE
        )

    def on(self, inputs: Array) -> "_CurveKernel":
        return _CurveKernel(inputs, self._categorical, self._scales, self._parameter_kernel.stationary)


@dataclass(frozen=True)
class _CurvePrior(HyperparameterPrior):
    """theta = log (length scales..., step hyperparameters..., noise, unused trend)."""

    def kernel(self, features: Array, categorical: Mask, scales: Array) -> Kernel:
        return cast(Kernel, _CurveKernel(features, categorical, scales[:-2], self.stationary))

    def median(self, d: int) -> Array:
        return np.insert(super().median(d), d, np.log(_MEDIANS))

    def bounds(self, d: int) -> Array:
        return np.insert(super().bounds(d), [d] * len(_STEP_PRIORS), np.log(_MEDIANS) + [[-5], [4]] * _SPREADS, axis=1)

    def log_density(self, theta: Array) -> tuple[float, Array]:
        step_scales = slice(-2 - len(_STEP_PRIORS), -2)
        density, gradient = HyperparameterPrior(**vars(self)).log_density(np.delete(theta, step_scales))
        offset = theta[step_scales] - np.log(_MEDIANS)
        precision_offset = offset / _SPREADS**2
        return density - 0.5 * float(offset @ precision_offset), np.insert(
            gradient, len(gradient) - 2, -precision_offset
        )


_PRIOR = _CurvePrior(0.5, 1.0, 0.9, noise=0.01, noise_spread=2.0, scale=OutputScalePrior(1.0))
_DEFAULT = GP()


def fit_curves(data: Data, priority: Array, memo: Memo | None, options: GP = _DEFAULT) -> "CurvePosterior":
    """`data.features` are inputs. If there are too many observations, those with the highest `priority` are kept.

    The kernel and length scale of `options` are those over the parameters. Its mean and sd do not apply.
    """
    warps = OutputWarps(data.values, options.warp)
    heights = _MEAN_HEIGHTS if options.favours_middle else np.zeros(1)
    quadratics = np.outer(QuadraticMean(data.layout)(data.features[:, :-2]), heights)
    means = Means(quadratics, _MEAN_LOG_PRIOR[: len(heights)])
    # Runs at chance level are so by_parameters that they would favour a linear scale, tau_index blurs the best runs.
    is_too_mild = options.warp & (np.arange(warps.targets.shape[1]) < _MILDEST_WARP)
    residuals = warps.targets - _RISE * data.features[:, -2, None]
    targets = Targets(residuals, warps.log_slopes, np.where(is_too_mild, -np.inf, 0.0))
    stationary = STATIONARY_KERNELS[options.kernel]
    prior = replace(_PRIOR, stationary=stationary, known_lengthscale=options.lengthscale, known_noise=options.noise)

    def top_rows(limit: int) -> Indices:
        return np.sort(np.argsort(-priority, kind="stable")[: _FAST_POINTS if data.fast_mode else limit])

    refit = Refit(memo, len(data.values), _GROWTH, top_rows(_MAX_POINTS_TO_FIT))
    fitted = build_gp(data.features, data.layout.categorical, prior, targets, refit, means, top_rows(_MAX_POINTS))
    return CurvePosterior(fitted.gp, warps, fitted.warp, QuadraticMean(data.layout, heights[fitted.mean]), fitted.memo)


@dataclass(frozen=True)
class CurvePosterior:
    """Its values are on the warped scale, where larger is better."""

    gp: ExactGP
    warps: OutputWarps
    warp: int
    quadratic: QuadraticMean
    memo: Memo

    @property
    def lengthscales(self) -> Array:
        return self.gp.kernel.lengthscales

    def predict(self, inputs: Array) -> GaussianPrediction:
        mean, sd, *_ = self.gp.predict(inputs)
        return GaussianPrediction(mean + self.quadratic(inputs[:, :-2]) + _RISE * inputs[:, -2], sd)

    def updates(self, inputs: Array, taus: Array) -> Array:
        """How far each future observation will move the expected end of its run, as a standard deviation.

        `taus` has shape (b, k), and each row ends in one or more copies of the run's end. The answer is the last row of
        the Cholesky factor of the observations' covariance.
        """
        k, gp = taus.shape[1], self.gp
        future = np.repeat(inputs, k, axis=0)
        future[:, -2] = taus.ravel()
        prior = cast(_CurveKernel, gp.kernel).along(taus)
        covariance = gp.covariance_within(future, prior)
        noise = np.where(taus == taus[:, -1:], 1e-9, gp.noise) * gp.amplitude
        covariance[:, range(k), range(k)] += noise
        updates: Array = np.abs(np.linalg.cholesky(covariance)[:, -1])
        return updates

    def fantasize(self, inputs: Array) -> "CurvePosterior":
        return replace(self, gp=self.gp.fantasize(inputs))
