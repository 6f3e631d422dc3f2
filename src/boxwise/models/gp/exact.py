"""A Gaussian process with given hyperparameters, conditioned on data.

    y = level + f(x) + e,     f ~ GP(0, amplitude * k),     e ~ N(0, amplitude * noise)

Unless they are known, the level has a flat prior and the amplitude an inverse-gamma one, so both come in closed form
at every step. With R = K + noise I = L L', "whitened" means multiplied by the inverse of L. Observations may
also have known variances, which add to the noise. The amplitude must then be given.
"""

import math
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from boxwise.maths.numerics import Array
from boxwise.models.base import GaussianPrediction
from boxwise.models.gp.cholesky import extend, inverse_cholesky, whitener_of
from boxwise.models.gp.kernels import Kernel

_AMPLITUDE_PRIOR_WEIGHT = 2.0  # in observations
_ENTRIES_AT_ONCE = 2**15  # a block of covariances this size stays in the processor's cache
_MIN_VARIANCE = 1e-14
_JITTER = 1e-8


class OutputScalePrior(NamedTuple):
    """The prior of the amplitude, and the level (a constant mean) if it is known."""

    amplitude: float
    amplitude_is_known: bool = False
    level: float | None = None
    inflation: float = 0.0  # variances grow by 1 + inflation / n, for the uncertainty in fitted hyperparameters


class ExactGP:
    """`targets` has shape (n, w): the same observations under w transforms. The most probable one is used."""

    def __init__(
        self,
        kernel: Kernel,
        noise: float,
        targets: Array,
        log_weights: Array,
        scale: OutputScalePrior,
        slope: bool,
        known_variances: Array | None = None,
    ) -> None:
        self.kernel, self.noise, self._knows_level = kernel, noise, scale.level is not None
        self._scale = scale
        self._noises = np.full(len(targets), noise)
        if known_variances is not None:
            self._noises += known_variances / scale.amplitude
        self._slope: Array | None = None
        if slope:
            covariance, self._slope = kernel(kernel.features, slope)
            self._set_whitener(inverse_cholesky(covariance, self._noises))
        else:
            self._set_whitener(whitener_of(kernel, self._noises))

        levels, whitened = self._whiten(targets - (scale.level or 0.0))
        squared_errors = np.einsum("ij,ij->j", whitened, whitened)
        self._degrees = len(targets) - (not self._knows_level)
        if scale.amplitude_is_known:
            amplitudes = np.full(len(squared_errors), scale.amplitude)
            log_fits = log_weights - 0.5 * (
                squared_errors / scale.amplitude + self._degrees * math.log(scale.amplitude)
            )
        else:
            degrees = self._degrees + _AMPLITUDE_PRIOR_WEIGHT
            amplitudes = (squared_errors + _AMPLITUDE_PRIOR_WEIGHT * scale.amplitude) / degrees
            log_fits = log_weights - 0.5 * degrees * np.log(amplitudes)

        self.column = int(log_fits.argmax())
        self._squared_error = float(squared_errors[self.column])
        self.level = float(levels[self.column]) + (scale.level or 0.0)
        self.fitted_amplitude, self._fit = float(amplitudes[self.column]), float(log_fits[self.column])
        self.amplitude = self.fitted_amplitude * (1 + scale.inflation / len(targets))
        self._alpha = whitened[:, self.column] @ self._whitener
        self.fitted: Array = targets[:, self.column] - self._noises * self._alpha  # the posterior mean at the data
        self.noise_variances: Array = self.amplitude * self._noises

    @property
    def log_evidence(self) -> float:
        """The marginal likelihood, up to a constant that is the same for every prior of the amplitude."""
        scale = self._scale
        return self.log_likelihood + (0 if scale.amplitude_is_known else _AMPLITUDE_PRIOR_WEIGHT / 2) * math.log(
            scale.amplitude
        )

    @cached_property
    def log_likelihood(self) -> float:
        """The marginal likelihood, up to a constant."""
        return self._fit + float(np.log(self._whitener.diagonal()).sum()) + 0.5 * math.log(self._level_variance or 1.0)

    def log_likelihood_gradient(self) -> Array:
        """By the logs of the length scales, the noise and the trend. Needs `slope`."""
        assert self._slope is not None
        by_covariance = self._by_covariance()
        by_trend = self.kernel.trend_gradient(by_covariance) if self.kernel.trend else 0.0
        by_lengthscales = self.kernel.lengthscale_gradient(self._slope, by_covariance)
        return 0.5 * np.array([*by_lengthscales, self.noise * by_covariance.trace(), by_trend], dtype=np.float64)

    def amplitude_gradient(self) -> float:
        """Of the log likelihood, by the log of a given amplitude. The known variances stay as they are."""
        by_known = self._by_covariance().diagonal() @ (self._noises - self.noise)
        return 0.5 * float(self._squared_error / self.fitted_amplitude - self._degrees - by_known)

    @property
    def latest_information(self) -> float:
        """KL(now || before the last observation), which is that of the marginal at that point."""
        precision = self._whitener[:, -1] @ self._whitener[:, -1]
        precision -= self._level_variance * (self._whitened_ones @ self._whitener[:, -1]) ** 2
        noise_share = min(float(self._noises[-1] * precision), 1.0)  # of the variance that it was predicted with
        squared_z = float(self._alpha[-1] ** 2 / (self.amplitude * precision))
        return 0.5 * (-math.log(noise_share) + (1 - noise_share) * (squared_z - 1))

    def predict(self, points: Array, gradient: bool = False) -> GaussianPrediction:
        """The noise-free value."""
        block = max(_ENTRIES_AT_ONCE // len(self._alpha), 128)
        if len(points) <= block or gradient:
            return self._predict(points, gradient)
        parts = [self._predict(points[start : start + block], False) for start in range(0, len(points), block)]
        return GaussianPrediction(
            np.concatenate([part.mean for part in parts]), np.concatenate([part.sd for part in parts])
        )

    def covariance(self, these: Array, those: Array, paired: bool = False) -> Array:
        (whitened, level_weight), (other_whitened, other_level_weight) = (
            self._whiten_covariance(self.kernel(points)[0]) for points in (these, those)
        )
        if paired:
            prior, explained = self.kernel.paired(these, those), np.einsum("ij,ij->i", whitened, other_whitened)
        else:
            prior, explained, level_weight = (
                self.kernel.on(those)(these)[0],
                whitened @ other_whitened.T,
                level_weight[:, None],
            )
        covariance: Array = self.amplitude * (
            prior - explained + self._level_variance * level_weight * other_level_weight
        )
        return covariance

    def covariance_within(self, points: Array, prior: Array) -> Array:
        """Within each of b groups of k consecutive points, given the kernel's value there, of shape (b, k, k)."""
        whitened, level_weight = (
            part.reshape(*prior.shape[:2], -1) for part in self._whiten_covariance(self.kernel(points)[0])
        )
        covariance: Array = (
            prior
            - whitened @ whitened.swapaxes(1, 2)
            + self._level_variance * level_weight * level_weight.swapaxes(1, 2)
        )
        return self.amplitude * covariance

    def mean_without(self, values: Array) -> tuple[Array, Array]:
        """The level and kernel weights of the posterior mean, with each column of `values` taken from the data."""
        levels, whitened = self._whiten(values)
        return self.level - levels, self._alpha[:, None] - self._whitener.T @ whitened

    def fantasize(self, points: Array) -> "ExactGP":
        """A copy conditioned on its own mean at `points`, without noise. Only its variances differ."""
        fantasy = copy(self)
        fantasy.kernel = self.kernel.on(np.vstack([self.kernel.features, points]))
        covariance, _ = fantasy.kernel(points)
        zeros = np.zeros(len(points))
        fantasy._set_whitener(extend(self._whitener, covariance, _JITTER))
        fantasy._alpha = np.concatenate([self._alpha, zeros])
        fantasy.noise_variances = np.concatenate([self.noise_variances, zeros + self.amplitude * _JITTER])
        return fantasy

    def _by_covariance(self) -> Array:
        """Twice the gradient of the log likelihood by R."""
        ones = self._whitened_ones @ self._whitener
        pair = np.stack([self._alpha / self.fitted_amplitude**0.5, ones * self._level_variance**0.5])
        by_covariance: Array = pair.T @ pair
        by_covariance -= self._whitener.T @ self._whitener
        return by_covariance

    def _set_whitener(self, whitener: Array) -> None:
        self._whitener, self._whitened_ones = whitener, whitener.sum(axis=1)
        self._level_variance = 0.0 if self._knows_level else 1 / float(self._whitened_ones @ self._whitened_ones)

    def _whiten(self, values: Array) -> tuple[Array, Array]:
        """The best level for each column, and the whitened residuals about it."""
        whitened = self._whitener @ values
        levels = self._level_variance * self._whitened_ones @ whitened
        return levels, whitened - self._whitened_ones[:, None] * levels

    def _whiten_covariance(self, covariance: Array) -> tuple[Array, Array]:
        """Whitened covariances with the data, which overwrite them, and the weight left on the level."""
        whitened = blas.dtrmm(1.0, self._whitener, covariance.T, lower=1, overwrite_b=1).T
        return whitened, 1 - whitened @ self._whitened_ones

    def _predict(self, points: Array, gradient: bool) -> GaussianPrediction:
        kernel = self.kernel
        covariance, slope, prior_variance, half_prior_gradient = kernel.with_variance(points, gradient)
        mean = self.level + covariance @ self._alpha
        whitened, level_weight = self._whiten_covariance(covariance)
        variance = prior_variance - np.einsum("ij,ij->i", whitened, whitened) + self._level_variance * level_weight**2
        sd = np.sqrt(self.amplitude * np.maximum(variance, _MIN_VARIANCE))
        if slope is None:
            return GaussianPrediction(mean, sd)
        whitened += (self._level_variance * level_weight)[:, None] * self._whitened_ones
        weights = blas.dtrmm(1.0, self._whitener, whitened.T, lower=1, trans_a=1, overwrite_b=1).T
        half_variance_gradient = half_prior_gradient - kernel.point_gradient(points, slope, weights)
        sd_gradient = half_variance_gradient * (self.amplitude / sd)[:, None]
        return GaussianPrediction(mean, sd, kernel.point_gradient(points, slope, self._alpha), sd_gradient)
