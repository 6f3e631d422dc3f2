"""The covariance: a stationary kernel with a length scale for each parameter, plus an optional additive trend.

    r^2 = stretch * sum_j gap_j^2 / lengthscale_j^2,     k = stationary(r^2) + trend * additive(x, x')

The gap of a categorical parameter is 1 between different choices. Nothing here builds an array of shape (n, n, d).
"""

import numpy as np

from boxwise.maths.numerics import Array, Mask
from boxwise.models.gp.stationary import MATERN52, StationaryKernel
from boxwise.models.gp.trend import CHOICE_VARIANCE, LINEAR, Basis, Curvature


class Kernel:
    """The covariance of any points with the n points in `features`."""

    def __init__(
        self,
        features: Array,
        categorical: Mask,
        lengthscales: Array,
        trend: float = 0.0,
        stationary: StationaryKernel = MATERN52,
        curvature: Curvature = LINEAR,
    ) -> None:
        self.features, self.categorical, self.lengthscales, self.trend = features, categorical, lengthscales, trend
        self._categorical_columns: list[int] = np.flatnonzero(categorical).tolist()
        self.stationary, self._weights = stationary, stationary.stretch / lengthscales**2
        self._ordered = 1.0 * ~categorical
        self._ordered_weights = self._weights * self._ordered
        self._centred = self._centre(features)
        self._curvature, self.basis = curvature, Basis(categorical, curvature)
        self._basis_values = self.basis(features) if trend else self._centred
        # With these rows, one matrix product gives |a|^2 + |b|^2 - 2 a.b for every pair.
        self._distance_factor = np.empty((len(categorical) + 2, len(features)))
        self._distance_factor[:-2] = (-2 * self._ordered_weights * self._centred).T
        self._distance_factor[-2] = self._centred**2 @ self._ordered_weights
        self._distance_factor[-1] = 1.0

    def __call__(self, points: Array, slope: bool = False) -> tuple[Array, Array | None]:
        """Covariances of shape (m, n), and on request the derivative of their stationary part by r^2."""
        return self._covariance(points, self.basis(points) if self.trend else None, slope)

    def with_variance(self, points: Array, gradient: bool) -> tuple[Array, Array | None, Array | float, Array | float]:
        """As a call, and then the variance at each point and half of its gradient. They share the trend's basis."""
        if not self.trend:
            return *self._covariance(points, None, gradient), 1.0, 0.0
        values = self.basis(points)
        half_gradient = self.trend * self.basis.gradient(points, values) if gradient else 0.0
        return *self._covariance(points, values, gradient), self._variance(values), half_gradient

    def _covariance(self, points: Array, basis_values: Array | None, slope: bool) -> tuple[Array, Array | None]:
        centred = self._centre(points)
        padded = np.empty((len(points), len(self._distance_factor)))
        padded[:, :-2], padded[:, -2], padded[:, -1] = centred, 1.0, centred**2 @ self._ordered_weights
        r2 = padded @ self._distance_factor
        for j in self._categorical_columns:
            r2 += self._weights[j] * self._differs(points, j)
        covariance, slopes = self.stationary.shape(np.abs(r2, out=r2), slope)
        if basis_values is not None:
            additive = self._additive(points, basis_values)
            covariance += np.multiply(additive, self.trend, out=additive)
        return covariance, slopes

    def paired(self, these: Array, those: Array) -> Array:
        """The covariance of each row of `these` with the same row of `those`."""
        squared_gaps = np.where(self.categorical, these != those, (these - those) ** 2)
        covariance = self.stationary.shape(squared_gaps @ self._weights, False)[0]
        if self.trend:
            agreements = ((these == those) & self.categorical).sum(axis=1)
            covariance += self.trend * ((self.basis(these) * self.basis(those)).sum(1) + CHOICE_VARIANCE * agreements)
        return covariance

    def variance(self, points: Array) -> Array | float:
        return self._variance(self.basis(points)) if self.trend else 1.0

    def _variance(self, values: Array) -> Array:
        additive: Array = np.einsum("ij,ij->i", values, values) + CHOICE_VARIANCE * len(self._categorical_columns)
        return 1 + self.trend * additive

    def point_gradient(self, points: Array, slope: Array, weights: Array) -> Array:
        """The gradient of sum_i weights_i k(x, x_i) at each point x; `weights` has shape (n,) or (m, n)."""
        weighted = slope * weights
        gaps = weighted.sum(axis=1, keepdims=True) * (points - 0.5) - weighted @ self._centred
        gradient: Array = 2 * self._ordered_weights * gaps
        if self.trend:
            gradient += self.trend * self.basis.gradient(points, weights @ self._basis_values)
        return gradient

    def lengthscale_gradient(self, slope: Array, weights: Array) -> Array:
        """The gradient of sum(weights * K) by the log length scales, for symmetric `weights` of shape (n, n)."""
        weighted = slope * weights
        squared_gaps = 2 * (
            weighted.sum(axis=1) @ self._centred**2 - (self._centred * (weighted @ self._centred)).sum(axis=0)
        )
        for j in self._categorical_columns:
            squared_gaps[j] = np.vdot(weighted, self._differs(self.features, j))
        gradient: Array = -2 * self._weights * squared_gaps
        return gradient

    def trend_gradient(self, weights: Array) -> float:
        """The derivative of sum(weights * K) by the log of `trend`."""
        return self.trend * float(np.vdot(weights, self._additive(self.features, self._basis_values)))

    @property
    def identity(self) -> tuple[object, ...]:
        """Kernels with equal identities give the same matrix at their points."""
        arrays = (self.features, self.categorical, self.lengthscales)
        return (*(array.tobytes() for array in arrays), self.trend, self.stationary, self._curvature)

    def on(self, features: Array) -> "Kernel":
        return Kernel(features, self.categorical, self.lengthscales, self.trend, self.stationary, self._curvature)

    def _centre(self, points: Array) -> Array:
        return (points - 0.5) * self._ordered

    def _differs(self, points: Array, j: int) -> Mask:
        differs: Mask = points[:, j, None] != self.features[:, j]
        return differs

    def _additive(self, points: Array, basis_values: Array) -> Array:
        additive = basis_values @ self._basis_values.T
        for j in self._categorical_columns:
            additive += CHOICE_VARIANCE * ~self._differs(points, j)
        return additive
