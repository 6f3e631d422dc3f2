"""Choosing a Gaussian process's hyperparameters, and how much data to spend that effort on.

theta = log (length scales..., noise, trend), where the last two are relative to the amplitude.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import Memo
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.stationary import MATERN52, StationaryKernel
from boxwise.models.gp.trend import LINEAR, Curvature

_LENGTHSCALE_BOUNDS, _NOISE_BOUNDS, _TREND_BOUNDS = (0.01, 100.0), (1e-8, 100.0), (1e-3, 1e6)
_MAX_EVALUATIONS = 25
_TOLERANCE = 0.15


@dataclass(frozen=True)
class HyperparameterPrior:
    """Log-normal beliefs: each value is a median, and each spread the standard deviation of its log."""

    lengthscale: float  # of one parameter; with more of them each matters less
    shared_spread: float  # of all length scales together
    own_spread: float  # of each about the others, which lets many parameters share scarce evidence
    noise: float
    noise_spread: float
    scale: OutputScalePrior
    trend: float = 0.0  # of one parameter; more of them share it
    trend_spread: float = 1.0
    curvature: Curvature = LINEAR
    lengthscale_factors: Array | float = 1.0  # by parameter
    stationary: StationaryKernel = MATERN52
    known_lengthscale: float | None = None
    known_noise: float | None = None

    def median(self, d: int) -> Array:
        lengthscales = np.full(d, self.lengthscale * math.sqrt(d)) * self.lengthscale_factors
        return np.log([*lengthscales, self.noise, self.trend / d or 1.0])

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
        pull = np.concatenate([by_lengthscales, offset[d:] / [self.noise_spread**2, self.trend_spread**2]])
        return -0.5 * float(offset @ pull), -pull


@dataclass(frozen=True)
class GPRegression:
    """Observations, in each of w versions that are on offer, with the prior to fit them by."""

    features: Array
    categorical: Mask
    targets: Array  # (n, w)
    log_slopes: Array  # (n, w): the log derivative of each version's warp at each observation
    prior: HyperparameterPrior
    log_odds: Array | float = 0.0  # (w,): of each version, before any data

    def on(self, rows: Indices) -> "GPRegression":
        return replace(self, features=self.features[rows], targets=self.targets[rows], log_slopes=self.log_slopes[rows])

    def kernel(self, scales: Array) -> Kernel:
        trend = scales[-1] if self.prior.trend else 0.0
        return Kernel(self.features, self.categorical, scales[:-2], trend, self.prior.stationary, self.prior.curvature)

    def gp(self, theta: Array, slope: bool = False) -> ExactGP:
        scales = np.exp(theta)
        log_weights = self.log_slopes.sum(axis=0) + self.log_odds
        return ExactGP(self.kernel(scales), scales[-2], self.targets, log_weights, self.prior.scale, slope)

    def loss(self, theta: Array) -> tuple[float, Array]:
        """The negative log posterior of the hyperparameters, and its gradient."""
        gp = self.gp(theta, slope=True)
        log_prior, prior_gradient = self.prior.log_density(theta)
        return -gp.log_likelihood - log_prior, -gp.log_likelihood_gradient() - prior_gradient

    def current(self, memo: Memo | None, count: int, growth: float, rows: Indices | None = None) -> Memo:
        """Hyperparameters move slowly, so they are refitted, on `rows`, only once the data has grown by a share."""
        if memo is not None and count < memo["count"] * (1 + growth):
            return memo
        return (self if rows is None else self.on(rows)).refitted(memo, count)

    def refitted(self, memo: Memo | None, count: int) -> Memo:
        """Climb from the last fit, or from the prior where that now explains the data better."""
        starts = [self.prior.median(len(self.categorical)), *([np.array(memo["theta"])] if memo else [])]
        start = max(starts, key=lambda theta: self.gp(theta).log_likelihood + self.prior.log_density(theta)[0])
        return {"count": count, "theta": self._climb(start).round(6).tolist()}

    def evidence_of_noise(self, theta: Array) -> float:
        """The log of how much likelier the data are at `theta` than under the best fit that has no noise."""
        starts = (theta, self.prior.median(len(self.categorical)))
        noiseless = replace(self, prior=replace(self.prior, known_noise=10 * _NOISE_BOUNDS[0]))
        exact = [noiseless._climb(start) for start in starts]
        return self.gp(theta).log_likelihood - max(self.gp(one).log_likelihood for one in exact)

    def _climb(self, start: Array) -> Array:
        lowest, highest = self.prior.bounds(len(self.categorical))
        if np.array_equal(lowest, highest):
            return np.asarray(lowest)
        options: Any = {"maxfun": _MAX_EVALUATIONS, "gtol": _TOLERANCE, "ftol": 1e-6}
        fit = minimize(self.loss, start, jac=True, method="L-BFGS-B", bounds=Bounds(lowest, highest), options=options)
        return np.asarray(fit.x)


def even_order(numbers: Indices) -> Indices:
    """The golden ratio orders them evenly, and the same way from one decision to the next."""
    return np.argsort(numbers * 0.6180339887498949 % 1)


def subsample_rows(count: int, most: int, ranked: Indices | None = None) -> Indices:
    """At most `most` of `count` rows: a third from the top of `ranked`, the latest third, and others spread evenly."""
    if count <= most:
        return np.arange(count)
    keep = np.zeros(count, dtype=bool)
    keep[count - most // 3 :] = True
    if ranked is not None:
        keep[ranked[: most // 3]] = True
    others = np.flatnonzero(~keep)
    keep[others[even_order(others)[: most - keep.sum()]]] = True
    return np.flatnonzero(keep)
