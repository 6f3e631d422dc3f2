"""A Gaussian process over settings and steps, which predicts where a learning curve ends from how it began.

    y(x, run, tau) = shared(tau) + f(x, tau) + own(run, tau) + noise,     tau = log step / log (steps in a long run)

`shared` is the rise that all curves have in common. `f` and `own` drift along tau, partly smoothly and partly as a
random walk. That assumes no shape, so flat, late-rising and diverging curves all fit. How fast they drift is learned,
and decides how early a run can be judged. Inputs have two columns after the features: tau and the run's number.
"""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import Data, GaussianPrediction, Memo
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.hyperparameters import GPRegression, HyperparameterPrior
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.means import MEAN_SCALE_LOG_ODDS, MEAN_SCALES, QuadraticMean
from boxwise.models.gp.objective import GP
from boxwise.models.gp.stationary import STATIONARY_KERNELS, StationaryKernel
from boxwise.models.gp.warping import OutputWarps

# The median of each trait of the curves, and the standard deviation of its log.
_TRAITS = {
    "memory": (1.0, 0.7),  # the length scale along tau
    "roughness": (0.1, 2.0),  # the variance of a random walk beside the smooth part
    "own": (0.1, 1.5),  # the variance of `own` over that of f
    "spreading": (1.6, 0.7),  # how many times further apart runs are at the end than at the start
    "settling": (0.7, 1.0),  # how much more happens early than late
    "early noise": (0.02, 1.5),
}
_MEDIANS, _SPREADS = np.array(list(_TRAITS.values())).T
_NUDGE = 1e-5
_SHARED, _SHARED_REACH, _SHARED_TREND = 0.15, 0.9, 0.5
_RISE = 1.5  # expected from the first step to the last, in standard deviations of the readings
_MAX_READINGS, _MAX_TO_FIT, _FAST_READINGS = 240, 140, 80
_DOME = 0.4  # of its usual height, since the readings also spread along the steps
_MILDEST_WARP = 3  # of the eight, from straight to logarithmic
_GROWTH = 0.2


def _in_time(these: Array, those: Array, traits: Array) -> tuple[Array, Array, Array]:
    """Covariances between taus: the factor of f, the extra within one run, and that of the shared rise."""
    memory, roughness, own, spreading, settling, early_noise = traits
    u, v = (np.expm1(-settling * tau) / np.expm1(-settling) for tau in (these, those))
    gaps = np.abs(u - v)
    drift = (_smooth(gaps / memory) + roughness * np.exp(-gaps)) * spreading ** (these + those - 1)
    within = own * drift + early_noise * (these == those) * (1 - these) ** 2
    return drift, within, _SHARED * _smooth(gaps / _SHARED_REACH) + _SHARED_TREND * u * v


def _smooth(gaps: Array) -> Array:
    matern: Array = (1 + math.sqrt(3) * gaps) * np.exp(-math.sqrt(3) * gaps)
    return matern


class _CurveKernel:
    """Stands in for a Kernel. Its scales are the settings' length scales, and then the traits."""

    trend = 0.0

    def __init__(self, inputs: Array, categorical: Mask, scales: Array, stationary: StationaryKernel) -> None:
        self.features, self._categorical, self._scales = inputs, categorical, scales
        self.lengthscales, self._traits = np.split(scales, [len(categorical)])
        self._settings = Kernel(inputs[:, :-2], categorical, self.lengthscales, stationary=stationary)
        self._taus, self._which = np.unique(inputs[:, -2], return_inverse=True)

    def __call__(self, inputs: Array, slope: bool = False) -> tuple[Array, tuple[Array, ...] | None]:
        alike, by_distance = self._settings(inputs[:, :-2], slope)
        taus, which = np.unique(inputs[:, -2], return_inverse=True)
        in_time = _in_time(taus[:, None], self._taus, self._traits)
        drift, within, shared = (part[:, self._which][which] for part in in_time)
        same_run = inputs[:, -1, None] == self.features[:, -1]
        slopes = None if by_distance is None else (by_distance * drift, alike, same_run)
        return alike * drift + same_run * within + shared, slopes

    def along(self, taus: Array) -> Array:
        """The prior covariances within each of b runs, at steps of shape (b, k)."""
        drift, within, shared = _in_time(taus[:, :, None], taus[:, None, :], self._traits)
        return drift + within + shared

    def variance(self, inputs: Array) -> Array:
        return self.along(inputs[:, -2:-1])[:, 0, 0]

    def lengthscale_gradient(self, slopes: tuple[Array, ...], weights: Array) -> Array:
        """There are few distinct taus, so the traits are differenced on that small table."""
        by_distance, alike, same_run = slopes
        groups = np.eye(len(self._taus))[self._which]
        pulls = [groups.T @ part @ groups for part in (weights * alike, weights * same_run, weights)]
        nudged = self._traits[:, None] * np.exp(_NUDGE * np.eye(len(_TRAITS), len(_TRAITS) + 1))
        tables = _in_time(self._taus[:, None], self._taus, nudged[:, :, None, None])
        sums = np.einsum("ktij,kij->t", tables, pulls)
        return np.append(self._settings.lengthscale_gradient(by_distance, weights), (sums[:-1] - sums[-1]) / _NUDGE)

    def on(self, inputs: Array) -> "_CurveKernel":
        return _CurveKernel(inputs, self._categorical, self._scales, self._settings.stationary)


@dataclass(frozen=True)
class _CurvePrior(HyperparameterPrior):
    """theta = log (length scales..., traits..., noise, unused trend)."""

    def median(self, d: int) -> Array:
        return np.insert(super().median(d), d, np.log(_MEDIANS))

    def bounds(self, d: int) -> Array:
        return np.insert(super().bounds(d), [d] * len(_TRAITS), np.log(_MEDIANS) + [[-5], [4]] * _SPREADS, axis=1)

    def log_density(self, theta: Array) -> tuple[float, Array]:
        traits = slice(-2 - len(_TRAITS), -2)
        density, gradient = HyperparameterPrior(**vars(self)).log_density(np.delete(theta, traits))
        offset = theta[traits] - np.log(_MEDIANS)
        pull = offset / _SPREADS**2
        return density - 0.5 * float(offset @ pull), np.insert(gradient, len(gradient) - 2, -pull)


_PRIOR = _CurvePrior(0.5, 1.0, 0.9, noise=0.01, noise_spread=2.0, scale=OutputScalePrior(1.0))
_DEFAULT = GP()


class _CurveRegression(GPRegression):
    def kernel(self, scales: Array) -> Kernel:
        return cast(Kernel, _CurveKernel(self.features, self.categorical, scales[:-2], self.prior.stationary))


def fit_curves(data: Data, promise: Array, memo: Memo | None, options: GP = _DEFAULT) -> "CurvePosterior":
    """`data.features` are inputs. If there are too many readings, those with the most `promise` are kept.

    The kernel and length scale of `options` are those over the settings. Its mean and sd do not apply.
    """
    warps, count, heights = (
        OutputWarps(data.values, options.warp),
        len(data.values),
        (MEAN_SCALES if options.favours_middle else np.zeros(1)) * _DOME,
    )
    domes = np.outer(QuadraticMean(data.layout)(data.features[:, :-2]), heights)
    surprises = warps.targets - _RISE * data.features[:, -2, None]
    targets = (surprises[:, None, :] - domes[:, :, None]).reshape(count, -1)
    log_slopes, log_odds = (
        np.tile(warps.log_slopes, len(heights)),
        np.repeat(MEAN_SCALE_LOG_ODDS[: len(heights)], warps.targets.shape[1]),
    )
    # Runs that sit at chance level are so alike that they would vote for a straight scale, which blurs the best ones.
    if options.warp:
        log_odds = np.where(np.arange(len(log_odds)) % warps.targets.shape[1] < _MILDEST_WARP, -np.inf, log_odds)
    stationary = STATIONARY_KERNELS[options.kernel]
    prior = replace(_PRIOR, stationary=stationary, known_lengthscale=options.lengthscale, known_noise=options.noise)
    regression = _CurveRegression(data.features, data.layout.categorical, targets, log_slopes, prior, log_odds)

    def kept(most: int) -> Indices:
        return np.sort(np.argsort(-promise, kind="stable")[: _FAST_READINGS if data.fast_mode else most])

    memo = regression.current(memo, count, _GROWTH, kept(_MAX_TO_FIT))
    gp = regression.on(kept(_MAX_READINGS)).gp(np.array(memo["theta"]))
    height, warp = divmod(gp.version, warps.targets.shape[1])
    return CurvePosterior(gp, warps, warp, QuadraticMean(data.layout, heights[height]), memo)


@dataclass(frozen=True)
class CurvePosterior:
    """On the model's own increasing scale."""

    gp: ExactGP
    warps: OutputWarps
    warp: int
    dome: QuadraticMean
    memo: Memo

    @property
    def lengthscales(self) -> Array:
        return self.gp.kernel.lengthscales

    def predict(self, inputs: Array) -> GaussianPrediction:
        mean, sd, *_ = self.gp.predict(inputs)
        return GaussianPrediction(mean + self.dome(inputs[:, :-2]) + _RISE * inputs[:, -2], sd)

    def updates(self, inputs: Array, taus: Array) -> Array:
        """How far each reading still to come will move the expected end of its run, as a standard deviation.

        `taus` has shape (b, k), and each row ends in one or more copies of the run's end. The answer is the last row of
        the Cholesky factor of the readings' covariance.
        """
        k, gp = taus.shape[1], self.gp
        ahead = np.repeat(inputs, k, axis=0)
        ahead[:, -2] = taus.ravel()
        prior = cast(_CurveKernel, gp.kernel).along(taus)
        covariance = gp.covariance_within(ahead, prior)
        noise = np.where(taus == taus[:, -1:], 1e-9, gp.noise) * gp.amplitude
        covariance[:, range(k), range(k)] += noise
        updates: Array = np.abs(np.linalg.cholesky(covariance)[:, -1])
        return updates

    def fantasize(self, inputs: Array) -> "CurvePosterior":
        return replace(self, gp=self.gp.fantasize(inputs))
