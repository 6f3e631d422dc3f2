"""A Gaussian process with given hyperparameters, conditioned on data.

    y = level + f(x) + e,     f ~ GP(0, amplitude * k),     e ~ N(0, amplitude * noise)

The level has a flat prior and the amplitude an inverse-gamma one, so both come in closed form at every step.
With R = K + noise I = L L', "whitened" means multiplied by the inverse of L.
"""

import logging
from copy import copy
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from boxwise.models.base import Prediction
from boxwise.models.kernel import Kernel
from boxwise.numerics import Array

logger = logging.getLogger("boxwise")

_AMPLITUDE_PRIOR_WEIGHT = 2.0  # in observations
_ENTRIES_AT_ONCE = 2**15  # a block of covariances this size stays in the processor's cache
_SMALLEST_VARIANCE = 1e-14


class Process:
    """`targets` has shape (n, w): the same observations under w warps. The most probable of them is used."""

    def __init__(
        self, kernel: Kernel, noise: float, targets: Array, log_jacobians: Array, usual_amplitude: float, slope: bool
    ) -> None:
        self.kernel, self.noise = kernel, noise
        covariance, self._slope = kernel(kernel.features, slope)
        self._whitener = _inverse_cholesky(covariance, noise)
        self._white_ones = self._whitener.sum(axis=1)
        self._level_precision = float(self._white_ones @ self._white_ones)

        white = self._whitener @ targets
        levels = self._white_ones @ white / self._level_precision
        white -= self._white_ones[:, None] * levels
        degrees = len(targets) - 1 + _AMPLITUDE_PRIOR_WEIGHT
        amplitudes = (np.einsum("ij,ij->j", white, white) + _AMPLITUDE_PRIOR_WEIGHT * usual_amplitude) / degrees
        fits = log_jacobians - 0.5 * degrees * np.log(amplitudes)

        self.warp = int(fits.argmax())
        self.level, self.amplitude = float(levels[self.warp]), float(amplitudes[self.warp])
        self._fit = float(fits[self.warp])
        self._alpha = white[:, self.warp] @ self._whitener
        self.fitted: Array = targets[:, self.warp] - noise * self._alpha  # the posterior mean at the data

    @cached_property
    def log_likelihood(self) -> float:
        """The marginal likelihood, up to a constant."""
        return self._fit + float(np.log(self._whitener.diagonal()).sum() - 0.5 * np.log(self._level_precision))

    def log_likelihood_gradient(self) -> Array:
        """By the logs of the length scales, the noise and the trend. Needs `slope`."""
        assert self._slope is not None
        ones = self._white_ones @ self._whitener
        pair = np.stack([self._alpha / self.amplitude**0.5, ones / self._level_precision**0.5])
        by_covariance = pair.T @ pair
        by_covariance -= self._whitener.T @ self._whitener
        by_trend = self.kernel.trend_gradient(by_covariance) if self.kernel.trend else 0.0
        by_lengthscales = self.kernel.lengthscale_gradient(self._slope, by_covariance)
        return 0.5 * np.append(by_lengthscales, [self.noise * by_covariance.trace(), by_trend]).astype(np.float64)

    def predict(self, points: Array, gradient: bool = False) -> Prediction:
        """The noise-free value."""
        block = max(_ENTRIES_AT_ONCE // len(self._alpha), 128)
        if len(points) <= block or gradient:
            return self._predict(points, gradient)
        parts = [self._predict(points[start : start + block], False) for start in range(0, len(points), block)]
        return Prediction(np.concatenate([part.mean for part in parts]), np.concatenate([part.sd for part in parts]))

    def expecting(self, points: Array) -> "Process":
        """A copy that has seen its own mean at `points`, without noise. Only its variances differ."""
        wider = copy(self)
        wider.kernel = self.kernel.including(points)
        covariance, _ = wider.kernel(points)
        n = len(self._alpha)
        white = covariance[:, :n] @ self._whitener.T
        corner = _inverse_cholesky(covariance[:, n:] - white @ white.T, 1e-8)
        blocks = [[self._whitener, np.zeros((n, len(points)))], [-corner @ white @ self._whitener, corner]]
        wider._whitener = np.asfortranarray(np.block(blocks))
        wider._white_ones = wider._whitener.sum(axis=1)
        wider._level_precision = float(wider._white_ones @ wider._white_ones)
        wider._alpha = np.concatenate([self._alpha, np.zeros(len(points))])
        return wider

    def _predict(self, points: Array, gradient: bool) -> Prediction:
        covariance, slope = self.kernel(points, gradient)
        mean = self.level + covariance @ self._alpha
        white = blas.dtrmm(1.0, self._whitener, covariance.T, lower=1, overwrite_b=1).T
        level_share = (1 - white @ self._white_ones) / self._level_precision
        unexplained = self.kernel.variance(points) - np.einsum("ij,ij->i", white, white)
        sd = np.sqrt(
            self.amplitude * np.maximum(unexplained + self._level_precision * level_share**2, _SMALLEST_VARIANCE)
        )
        if slope is None:
            return Prediction(mean, sd)
        white += level_share[:, None] * self._white_ones
        weights = blas.dtrmm(1.0, self._whitener, white.T, lower=1, trans_a=1, overwrite_b=1).T
        half_variance_gradient = self.kernel.variance_gradient(points) / 2 - self.kernel.point_gradient(
            points, slope, weights
        )
        sd_gradient = half_variance_gradient * (self.amplitude / sd)[:, None]
        return Prediction(mean, sd, self.kernel.point_gradient(points, slope, self._alpha), sd_gradient)


def _inverse_cholesky(covariance: Array, noise: float) -> Array:
    """The inverse of the lower Cholesky factor of covariance + noise I, with more noise if rounding demands it."""
    while noise < 1e6:
        matrix = covariance.T.copy(order="F")
        np.einsum("ii->i", matrix)[:] += noise
        factor, failed = lapack.dpotrf(matrix, lower=1, overwrite_a=1)
        if not failed:
            inverse: Array = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
            return inverse
        noise = max(100 * noise, 1e-10)
        logger.info("the covariance of %d points is singular; adding %g to its diagonal", len(matrix), noise)
    raise np.linalg.LinAlgError("the covariance is not finite")
