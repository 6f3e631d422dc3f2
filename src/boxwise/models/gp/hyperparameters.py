"""Priors on a Gaussian process's hyperparameters, their MAP estimate, and the subset of the data to fit them on.

theta = log (length scales..., noise, trend), where the last two are relative to the amplitude.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.stationary import MATERN52, StationaryKernel
from boxwise.models.gp.trend import LINEAR, Curvature

_LENGTHSCALE_BOUNDS, _NOISE_BOUNDS, _TREND_BOUNDS = (0.01, 100.0), (1e-8, 100.0), (1e-3, 1e6)
_MAX_EVALUATIONS = 25
_TOLERANCE = 0.15


@dataclass(frozen=True)
class HyperparameterPrior:
    """Log-normal priors: each value is a median, and each spread is the standard deviation of its log."""

    lengthscale: float  # for one parameter; it grows with the square root of their number
    shared_spread: float  # of all length scales together
    own_spread: float  # of each around the others, so that many parameters can share scarce data
    noise: float
    noise_spread: float
    scale: OutputScalePrior
    trend: float = 0.0  # the variance of the additive part, shared among the parameters
    trend_spread: float = 1.0
    curvature: Curvature = LINEAR
    lengthscale_factors: Array | float = 1.0  # by parameter
    stationary: StationaryKernel = MATERN52
    known_lengthscale: float | None = None
    known_noise: float | None = None
    dimensions: int | None = None  # how many of the parameters are not constants; all by default

    def kernel(self, features: Array, categorical: Mask, scales: Array) -> Kernel:
        """The kernel for `scales`, which is exp(theta)."""
        trend = scales[-1] if self.trend else 0.0
        return Kernel(features, categorical, scales[:-2], trend, self.stationary, self.curvature)

    def median(self, d: int) -> Array:
        varying = self.dimensions or d
        lengthscales = np.full(d, self.lengthscale * math.sqrt(varying)) * self.lengthscale_factors
        return np.log([*lengthscales, self.noise, self.trend / varying or 1.0])

    def bounds(self, d: int) -> Array:
        """The lowest and highest theta, shape (2, d + 2)."""
        lengthscale = (self.known_lengthscale,) * 2 if self.known_lengthscale else _LENGTHSCALE_BOUNDS
        noise = (self.known_noise,) * 2 if self.known_noise else _NOISE_BOUNDS
        return np.log([*[lengthscale] * d, noise, _TREND_BOUNDS if self.trend else (1.0, 1.0)]).T

    def log_density(self, theta: Array) -> tuple[float, Array]:
        d = len(theta) - 2
        offset = theta - self.median(d)
        shared = offset[:d].mean()
        by_lengthscales = (offset[:d] - shared) / self.own_spread**2 + shared / self.shared_spread**2 / d
        precision_offset = np.concatenate([by_lengthscales, offset[d:] / [self.noise_spread**2, self.trend_spread**2]])
        return -0.5 * float(offset @ precision_offset), -precision_offset


@dataclass(frozen=True)
class GPRegression:
    """Observations and a prior. Each of the w columns of `targets` is one candidate warp and mean."""

    features: Array
    categorical: Mask
    targets: Array  # (n, w)
    log_slopes: Array  # (n, w): the log derivative of each column's warp at each observation
    prior: HyperparameterPrior
    log_prior_weights: Array | float = 0.0  # (w,): the log prior probability of each column
    known_variances: Array | None = None  # (n,): they need one column, and a known amplitude

    def on(self, rows: Indices | None) -> "GPRegression":
        if rows is None:
            return self
        known = None if self.known_variances is None else self.known_variances[rows]
        targets, log_slopes = self.targets[rows], self.log_slopes[rows]
        return replace(
            self, features=self.features[rows], targets=targets, log_slopes=log_slopes, known_variances=known
        )

    def with_amplitude(self, amplitude: float) -> "GPRegression":
        return replace(self, prior=replace(self.prior, scale=self.prior.scale._replace(amplitude=amplitude)))

    def gp(self, theta: Array, slope: bool = False) -> ExactGP:
        scales = np.exp(theta)
        log_weights = self.log_slopes.sum(axis=0) + self.log_prior_weights
        kernel = self.prior.kernel(self.features, self.categorical, scales)
        return ExactGP(kernel, scales[-2], self.targets, log_weights, self.prior.scale, slope, self.known_variances)

    def loss(self, theta: Array) -> tuple[float, Array]:
        """The negative log posterior of the hyperparameters, and its gradient."""
        gp = self.gp(theta, slope=True)
        log_prior, prior_gradient = self.prior.log_density(theta)
        return -gp.log_likelihood - log_prior, -gp.log_likelihood_gradient() - prior_gradient

    def fit(self, previous: Array | None) -> Array:
        """The MAP estimate of theta. It starts from the previous one, or from the prior's median if that is better."""
        starts = [self.prior.median(len(self.categorical)), *([] if previous is None else [previous])]
        start = max(starts, key=lambda theta: self.gp(theta).log_likelihood + self.prior.log_density(theta)[0])
        return self._optimize(start)

    def noiseless_fits(self, theta: Array) -> list[Array]:
        """The MAP estimates that have no noise, starting from `theta` and from the prior's median."""
        starts = (theta, self.prior.median(len(self.categorical)))
        noiseless = replace(self, prior=replace(self.prior, known_noise=10 * _NOISE_BOUNDS[0]))
        return [noiseless._optimize(start) for start in starts]

    def _optimize(self, start: Array) -> Array:
        return minimize_loss(self.loss, start, self.prior.bounds(len(self.categorical)))


def minimize_loss(loss: Callable[[Array], tuple[float, Array]], start: Array, bounds: Array) -> Array:
    lowest, highest = bounds
    if np.array_equal(lowest, highest):
        return np.asarray(lowest)
    options: Any = {"maxfun": _MAX_EVALUATIONS, "gtol": _TOLERANCE, "ftol": 1e-6}
    fit = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=Bounds(lowest, highest), options=options)
    return np.asarray(fit.x)


def even_order(numbers: Indices) -> Indices:
    """A low-discrepancy order, by the golden ratio, which is the same from one decision to the next."""
    return np.argsort(numbers * 0.6180339887498949 % 1)


def subsample_rows(count: int, limit: int, ranked: Indices | None = None) -> Indices:
    """At most `limit` of `count` rows: a third from the top of `ranked`, the latest third, and others spread evenly."""
    if count <= limit:
        return np.arange(count)
    keep = np.zeros(count, dtype=bool)
    keep[count - limit // 3 :] = True
    if ranked is not None:
        keep[ranked[: limit // 3]] = True
    others = np.flatnonzero(~keep)
    keep[others[even_order(others)[: limit - keep.sum()]]] = True
    return np.flatnonzero(keep)
