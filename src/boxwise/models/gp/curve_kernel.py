"""The covariance of learning curves, over parameters and steps.

    y(x, run, tau) = shared(tau) + f(x, tau) + own(run, tau) + noise,     tau = log step / log (steps in a long run)

`shared` is what all curves have in common. At any one step, `f` has the objective's own kernel. `f` and `own` drift
along tau, partly smoothly and partly as a random walk. That assumes no shape, so flat, late-rising and crossing curves
all fit. How fast they drift is learned, and says how far early ranks can be trusted. `own` also holds the error of a
running mean, as over folds. Inputs have two columns after the features: tau and the run's number.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy.special import exprel

from boxwise.maths.numerics import Array, Mask
from boxwise.models.gp.hyperparameters import HyperparameterPrior
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.stationary import STATIONARY_KERNELS

_DIFFERENCE = 1e-5
_SHARED_LENGTHSCALE, _SHARED_TREND = 0.9, 3.0
_BOUND_IN_SPREADS = 4


class StepScales(NamedTuple):
    """The hyperparameters along the steps. Variances are relative to the amplitude."""

    lengthscale: float  # of f, along tau
    roughness: float  # the share of f that is a random walk, as odds
    rotation: float  # of f over a whole run: at pi / 2 early ranks say nothing, and beyond that they reverse
    own: float  # the variance of `own`
    own_lengthscale: float
    own_roughness: float
    spreading: float  # how many times further apart runs are at the end than at the start
    lateness: float  # how many times faster curves change at the end than at the start
    running_mean: float  # the variance of one step's term in a running mean
    shared: float
    shared_roughness: float


_N_STEP_SCALES = len(StepScales._fields)


def _step_covariances(these: Array, those: Array, step_scales: Array, longest: int) -> tuple[Array, Array, Array]:
    """Covariances between taus: the factor of f, the extra within one run, and the shared part."""
    scales = StepScales(*step_scales)
    rate = np.log(scales.lateness)
    u, v = (tau * exprel(rate * tau) / exprel(rate) for tau in (these, those))
    gaps, spread = np.abs(u - v), scales.spreading ** (these + those - 1)

    def drift(lengthscale: float, roughness: float) -> Array:
        kernel = STATIONARY_KERNELS["matern32"]
        smooth = kernel.shape(kernel.stretch * (gaps / lengthscale) ** 2, False)[0]
        correlation: Array = (smooth + roughness * np.exp(-gaps)) / (1 + roughness)
        return correlation

    within = scales.own * spread * drift(scales.own_lengthscale, scales.own_roughness)
    within = within + scales.running_mean * running_mean_variance(np.maximum(these, those), longest)
    shared = scales.shared * (drift(_SHARED_LENGTHSCALE, scales.shared_roughness) + _SHARED_TREND * u * v)
    return spread * np.cos(scales.rotation * gaps) * drift(scales.lengthscale, scales.roughness), within, shared


def running_mean_variance(taus: Array, longest: int) -> Array:
    """The variance of (the mean of t terms - the mean of all terms), for independent terms of variance 1."""
    variance: Array = np.maximum(float(longest) ** -taus - 1 / longest, 0.0)
    return variance


class CurveKernel:
    """Stands in for a Kernel. `parameters` is that of the features, on the same rows as `inputs`."""

    def __init__(self, inputs: Array, parameters: Kernel, step_scales: Array, longest: int) -> None:
        self.features, self.lengthscales, self.trend = inputs, parameters.lengthscales, parameters.trend
        self._parameters, self.step_scales, self.longest = parameters, step_scales, longest
        self._taus, self._tau_index = np.unique(inputs[:, -2], return_inverse=True)

    def __call__(self, inputs: Array, slope: bool = False) -> tuple[Array, tuple[Array, ...] | None]:
        by_parameters, by_distance = self._parameters(inputs[:, :-2], slope)
        drift, within, shared = self._by_step(inputs)
        same_run = inputs[:, -1, None] == self.features[:, -1]
        covariance = by_parameters * drift
        covariance += shared
        np.add(covariance, within, out=covariance, where=same_run)
        return covariance, None if by_distance is None else (by_distance * drift, by_parameters, same_run)

    def along(self, inputs: Array, taus: Array) -> Array:
        """The prior covariances within each of b runs, at steps of shape (b, k)."""
        drift, within, shared = _step_covariances(taus[:, :, None], taus[:, None, :], self.step_scales, self.longest)
        covariance: Array = np.reshape(self._parameters.variance(inputs[:, :-2]), (-1, 1, 1)) * drift + within + shared
        return covariance

    def with_variance(self, inputs: Array, gradient: bool) -> tuple[Array, tuple[Array, ...] | None, Array, float]:
        return *self(inputs, gradient), self.variance(inputs), 0.0

    def variance(self, inputs: Array) -> Array:
        return self.along(inputs, inputs[:, -2:-1])[:, 0, 0]

    def lengthscale_gradient(self, slopes: tuple[Array, ...], weights: Array) -> Array:
        """There are few distinct taus, so the step hyperparameters use finite differences on that small table."""
        by_distance, by_parameters, same_run = slopes
        groups = np.eye(len(self._taus))[self._tau_index]
        grouped = [groups.T @ part @ groups for part in (weights * by_parameters, weights * same_run, weights)]
        shifted = self.step_scales[:, None] * np.exp(_DIFFERENCE * np.eye(_N_STEP_SCALES, _N_STEP_SCALES + 1))
        tables = _step_covariances(self._taus[:, None], self._taus, shifted[:, :, None, None], self.longest)
        sums = np.einsum("ktij,kij->t", tables, grouped)
        by_lengthscales = self._parameters.lengthscale_gradient(by_distance, weights)
        return np.append(by_lengthscales, (sums[:-1] - sums[-1]) / _DIFFERENCE)

    def trend_gradient(self, weights: Array) -> float:
        return self._parameters.trend_gradient(weights * self._by_step(self.features)[0])

    def on(self, inputs: Array) -> "CurveKernel":
        return CurveKernel(inputs, self._parameters.on(inputs[:, :-2]), self.step_scales, self.longest)

    def _by_step(self, inputs: Array) -> list[Array]:
        """Each has a row for each input, or one row if all are at the same step."""
        taus, tau_index = np.unique(inputs[:, -2], return_inverse=True)
        tables = _step_covariances(taus[:, None], self._taus, self.step_scales, self.longest)
        return [table[:, self._tau_index][tau_index if len(taus) > 1 else slice(None)] for table in tables]


@dataclass(frozen=True, kw_only=True)
class CurveHyperparameterPrior(HyperparameterPrior):
    """theta = log (length scales..., step hyperparameters..., noise, trend)."""

    step_medians: StepScales
    step_spreads: StepScales
    longest: int

    def kernel(self, features: Array, categorical: Mask, scales: Array) -> Kernel:
        of_steps, others = _split(scales)
        parameters = super().kernel(features[:, :-2], categorical, others)
        return cast(Kernel, CurveKernel(features, parameters, of_steps, self.longest))

    def median(self, d: int) -> Array:
        return np.insert(super().median(d), d, np.log(self.step_medians))

    def bounds(self, d: int) -> Array:
        limits = np.log(self.step_medians) + np.outer([-_BOUND_IN_SPREADS, _BOUND_IN_SPREADS], self.step_spreads)
        return np.insert(super().bounds(d), [d] * _N_STEP_SCALES, limits, axis=1)

    def log_density(self, theta: Array) -> tuple[float, Array]:
        of_steps, others = _split(theta)
        density, gradient = self._of_parameters.log_density(others)
        z = (of_steps - np.log(self.step_medians)) / self.step_spreads
        by_steps = -z / self.step_spreads
        return density - 0.5 * float(z @ z), np.concatenate([gradient[:-2], by_steps, gradient[-2:]])

    @property
    def _of_parameters(self) -> HyperparameterPrior:
        return HyperparameterPrior(**{name: getattr(self, name) for name in HyperparameterPrior.__dataclass_fields__})


def _split(theta: Array) -> tuple[Array, Array]:
    """The step hyperparameters, and the others."""
    start = len(theta) - 2 - _N_STEP_SCALES
    return theta[start:-2], np.concatenate([theta[:start], theta[-2:]])
