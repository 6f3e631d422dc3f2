"""Stationary kernels, each a function of r^2 = stretch * (distance / length scale)^2.

Each gives k and, on request, dk/d(r^2). They overwrite their argument, the largest array of a decision.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from boxwise.maths.numerics import Array

_FINE_SHARE, _FINEST = 0.25, 1e-5


class StationaryKernel(NamedTuple):
    shape: Callable[[Array, bool], tuple[Array, Array | None]]
    stretch: float
    degrees: float  # of the Student t that is its spectral density


def _matern52(r2: Array, slope: bool) -> tuple[Array, Array | None]:
    """k = (1 + r + r^2 / 3) exp(-r)"""
    r = np.sqrt(r2)
    decay = np.negative(r)
    np.exp(decay, out=decay)
    r += 1
    r2 *= 1 / 3
    r2 += r
    r2 *= decay
    return r2, r * decay * (-1 / 6) if slope else None


def _matern32(r2: Array, slope: bool) -> tuple[Array, Array | None]:
    """k = (1 + r) exp(-r)"""
    r = np.sqrt(r2, out=r2)
    decay = np.negative(r)
    np.exp(decay, out=decay)
    r += 1
    r *= decay
    return r, np.multiply(decay, -0.5, out=decay) if slope else None


def _squared_exponential(r2: Array, slope: bool) -> tuple[Array, Array | None]:
    """k = exp(-r^2 / 2)"""
    k = np.exp(-0.5 * np.minimum(r2, 600))  # subnormal numbers are very slow to multiply
    return k, -0.5 * k if slope else None


STATIONARY_KERNELS = {
    "matern52": StationaryKernel(_matern52, 5.0, 5.0),
    "matern32": StationaryKernel(_matern32, 3.0, 3.0),
    "squared-exponential": StationaryKernel(_squared_exponential, 1.0, math.inf),
}
MATERN52 = STATIONARY_KERNELS["matern52"]


def frequencies(stationary: StationaryKernel, rng: np.random.Generator, d: int, count: int) -> Array:
    """Shape (d, count): E cos(w . gap) is the covariance at that gap, for unit length scales."""
    normal = rng.standard_normal((d, count))
    if stationary.degrees == math.inf:
        return normal
    return np.asarray(normal * np.sqrt(stationary.degrees / rng.chisquare(stationary.degrees, count)))


def weighted_frequencies(
    stationary: StationaryKernel, rng: np.random.Generator, d: int, count: int
) -> tuple[Array, Array]:
    """Like `frequencies`, with a weight for each, and far more of the high ones.

    Between close trials only fine detail is still uncertain, and a plain sample almost never has such frequencies.
    """
    if (degrees := stationary.degrees) == math.inf:
        return frequencies(stationary, rng, d, count), np.ones(count)
    fine = int(_FINE_SHARE * count)
    u = np.concatenate([_FINEST ** rng.random(fine), rng.chisquare(degrees, count - fine)])
    density = np.exp((degrees / 2 - 1) * np.log(u) - u / 2 - degrees / 2 * math.log(2) - gammaln(degrees / 2))
    fine_density = ((u >= _FINEST) & (u <= 1)) / (u * -math.log(_FINEST))
    weights = density / ((1 - _FINE_SHARE) * density + _FINE_SHARE * fine_density)
    return rng.standard_normal((d, count)) * np.sqrt(degrees / u), weights
