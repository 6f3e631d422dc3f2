"""A Gaussian process over settings and steps, which predicts where a learning curve ends from how it began.

    y(x, run, tau) = shared(tau) + f(x, tau) + own(run, tau) + noise,     tau = log step / log (steps in a long run)

`shared` is the rise that all curves have in common. `f` and `own` drift along tau as a random walk that slowly forgets,
which assumes no shape, so flat, late-rising and diverging curves all fit. How fast it forgets is learned, and that is
what decides how early a run can be judged. Inputs have two columns after the features: tau and the run's number.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import Data, Memo, Prediction
from boxwise.models.dome import HEIGHTS, LOG_ODDS, Dome
from boxwise.models.fitting import Prior, Regression, is_stale
from boxwise.models.kernel import Kernel
from boxwise.models.process import Process, Scale
from boxwise.models.profiles import PROFILES
from boxwise.models.warping import Warps

_MEMORY, _MEMORY_SPREAD = 2.5, 0.7  # in tau: first and last step then correlate by exp(-1 / memory)
_OWN, _OWN_SPREAD = 0.2, 1.0  # the variance of `own` over that of f
_SHARED, _SHARED_REACH, _SHARED_TREND = 0.15, 0.5, 0.5
_RISE = 1.5  # expected from the first step to the last, in standard deviations of the readings
_MOST_READINGS, _MOST_TO_FIT, _THRIFTY_READINGS = 240, 140, 80
_DOME = 0.4  # of its usual height, since the readings also spread along the steps
_GROWTH = 0.2
_PROFILE = PROFILES["matern32"]


class _CurveKernel:
    """Stands in for a Kernel. Its scales are the settings' length scales, then the memory and the share of `own`."""

    trend = 0.0

    def __init__(self, inputs: Array, nominal: Mask, scales: Array) -> None:
        self.features, self._nominal, self._scales = inputs, nominal, scales
        self.lengthscales, (self._memory, self._own) = scales[:-2], scales[-2:]
        self._settings = Kernel(inputs[:, :-2], nominal, self.lengthscales, profile=_PROFILE)

    def __call__(self, inputs: Array, slope: bool = False) -> tuple[Array, tuple[Array, ...] | None]:
        alike, by_distance = self._settings(inputs[:, :-2], slope)
        taus, which = np.unique(inputs[:, -2], return_inverse=True)
        lags, shared = self._in_time(taus[:, None], self.features[:, -2])
        kept = np.exp(-lags)[which]
        own = self._own * (inputs[:, -1, None] == self.features[:, -1])
        alike += own
        alike *= kept
        slopes = (by_distance * kept, alike * lags[which], own * kept) if by_distance is not None else None
        return alike + shared[which], slopes

    def along(self, taus: Array) -> Array:
        """The prior covariances within each of b runs, at steps of shape (b, k)."""
        lags, shared = self._in_time(taus[:, :, None], taus[:, None, :])
        covariances: Array = (1 + self._own) * np.exp(-lags) + shared
        return covariances

    def variance(self, inputs: Array) -> Array:
        return self.along(inputs[:, -2:-1])[:, 0, 0]

    def lengthscale_gradient(self, slopes: tuple[Array, ...], weights: Array) -> Array:
        by_settings = self._settings.lengthscale_gradient(slopes[0], weights)
        return np.append(by_settings, [np.vdot(slope, weights) for slope in slopes[1:]])

    def on(self, inputs: Array) -> "_CurveKernel":
        return _CurveKernel(inputs, self._nominal, self._scales)

    def _in_time(self, these: Array, those: Array) -> tuple[Array, Array]:
        gaps = np.abs(these - those)
        bends = (1 + gaps / _SHARED_REACH) * np.exp(-gaps / _SHARED_REACH)
        return gaps / self._memory, _SHARED * bends + _SHARED_TREND * these * those


@dataclass(frozen=True)
class _CurvePrior(Prior):
    """theta = log (length scales..., memory, own, noise, unused trend)."""

    def median(self, d: int) -> Array:
        return np.insert(super().median(d), d, np.log([_MEMORY, _OWN]))

    def bounds(self, d: int) -> Array:
        return np.insert(super().bounds(d), [d, d], np.log([[0.1, 1e-4], [1000.0, 10.0]]), axis=1)

    def log_density(self, theta: Array) -> tuple[float, Array]:
        density, gradient = Prior(**vars(self)).log_density(np.delete(theta, [-4, -3]))
        offset = theta[-4:-2] - np.log([_MEMORY, _OWN])
        pull = offset / np.square([_MEMORY_SPREAD, _OWN_SPREAD])
        return density - 0.5 * float(offset @ pull), np.insert(gradient, len(gradient) - 2, -pull)


_PRIOR = _CurvePrior(0.5, 1.0, 0.9, noise=0.03, noise_spread=1.5, scale=Scale(1.0))


class _CurveRegression(Regression):
    def kernel(self, scales: Array) -> Kernel:
        return cast(Kernel, _CurveKernel(self.features, self.nominal, scales[:-2]))


def fit_curves(data: Data, promise: Array, memo: Memo | None) -> "CurvePosterior":
    """`data.features` are inputs. If there are too many readings, those with the most `promise` are kept."""
    warps, count = Warps(data.values, bent=True), len(data.values)
    domes = np.outer(Dome(data.layout)(data.features[:, :-2]), HEIGHTS * _DOME)
    surprises = warps.targets - _RISE * data.features[:, -2, None]
    targets = (surprises[:, None, :] - domes[:, :, None]).reshape(count, -1)
    log_slopes, log_odds = np.tile(warps.log_slopes, len(HEIGHTS)), np.repeat(LOG_ODDS, warps.targets.shape[1])
    regression = _CurveRegression(data.features, data.layout.nominal, targets, log_slopes, _PRIOR, log_odds)

    def kept(most: int) -> Indices:
        return np.sort(np.argsort(-promise, kind="stable")[: _THRIFTY_READINGS if data.thrifty else most])

    if memo is None or is_stale(memo, count, _GROWTH):
        memo = regression.on(kept(_MOST_TO_FIT)).refitted(memo, count)
    process = regression.on(kept(_MOST_READINGS)).process(np.array(memo["theta"]))
    height, warp = divmod(process.version, warps.targets.shape[1])
    return CurvePosterior(process, warps, warp, Dome(data.layout, HEIGHTS[height] * _DOME), memo)


@dataclass(frozen=True)
class CurvePosterior:
    """On the model's own increasing scale."""

    process: Process
    warps: Warps
    warp: int
    dome: Dome
    memo: Memo

    @property
    def reach(self) -> Array:
        return self.process.kernel.lengthscales

    def predict(self, inputs: Array) -> Prediction:
        mean, sd, *_ = self.process.predict(inputs)
        return Prediction(mean + self.dome(inputs[:, :-2]) + _RISE * inputs[:, -2], sd)

    def updates(self, inputs: Array, taus: Array) -> Array:
        """How far each reading still to come will move the expected end of its run, as a standard deviation.

        `taus` has shape (b, k), and each row ends in one or more copies of the run's end. The answer is the last row of
        the Cholesky factor of the readings' covariance.
        """
        k, process = taus.shape[1], self.process
        ahead = np.repeat(inputs, k, axis=0)
        ahead[:, -2] = taus.ravel()
        prior = cast(_CurveKernel, process.kernel).along(taus)
        covariance = process.covariance_within(ahead, prior)
        noise = np.where(taus == taus[:, -1:], 1e-9, process.noise) * process.amplitude
        covariance[:, range(k), range(k)] += noise
        updates: Array = np.abs(np.linalg.cholesky(covariance)[:, -1])
        return updates

    def expecting(self, inputs: Array) -> "CurvePosterior":
        return replace(self, process=self.process.expecting(inputs))
