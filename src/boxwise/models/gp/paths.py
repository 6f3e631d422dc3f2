"""Sample paths of a Gaussian process: a draw from the prior by random Fourier features, then a pathwise update."""

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.embedding import OneHotEmbedding
from boxwise.models.gp.exact import ExactGP
from boxwise.models.gp.stationary import weighted_frequencies
from boxwise.models.gp.trend import CHOICE_VARIANCE
from boxwise.spaces import FeatureLayout

_N_FEATURES = 1024
_BLOCK = 2048


class PosteriorPaths:
    """path(x) = prior(x) + mean(x) - [the mean that observing prior + noise in place of the data would give]."""

    def __init__(self, gp: ExactGP, layout: FeatureLayout, rng: np.random.Generator, count: int) -> None:
        kernel = gp.kernel
        self._kernel, self._embed = kernel, OneHotEmbedding(layout)
        lengthscales = kernel.lengthscales[self._embed.sources, None]
        frequencies, weights = weighted_frequencies(kernel.stationary, rng, len(lengthscales), _N_FEATURES)
        scales = np.sqrt(2 * gp.amplitude / _N_FEATURES * weights)
        # Single precision: its cosine is ten times as fast, and its error is far under that of so few features.
        self._frequencies = (frequencies / lengthscales).astype("f4")
        self._phases = rng.uniform(0, 2 * np.pi, _N_FEATURES).astype("f4")
        self._fourier_weights = rng.standard_normal((_N_FEATURES, count), dtype="f4") * scales[:, None].astype("f4")
        trend_sd, is_choice = np.sqrt(gp.amplitude * kernel.trend), layout.categorical[self._embed.sources, None]
        self._coefficients = trend_sd * rng.standard_normal((kernel.basis(kernel.features[:1]).shape[1], count))
        self._offsets = (
            trend_sd * np.sqrt(2 * CHOICE_VARIANCE) * is_choice * rng.standard_normal((len(is_choice), count))
        )
        at_data = self._prior(kernel.features, self._angles(kernel.features))
        noise = rng.standard_normal(at_data.shape) * np.sqrt(gp.noise_variances)[:, None]
        self._levels, self._weights = gp.mean_without(at_data + noise)

    def __call__(self, features: Array, gradient: bool) -> tuple[Array, Array | None]:
        if len(features) > _BLOCK and not gradient:
            return np.vstack([self(features[i : i + _BLOCK], False)[0] for i in range(0, len(features), _BLOCK)]), None
        angles = self._angles(features)
        covariance, slope = self._kernel(features, gradient)
        values = self._prior(features, angles) + self._levels + covariance @ self._weights
        if slope is None:
            return values, None
        prior_gradient = self._embed.pull_back(-(np.sin(angles) * self._fourier_weights[:, 0]) @ self._frequencies.T)
        prior_gradient += self._kernel.basis.gradient(features, self._coefficients[:, 0])
        return values, prior_gradient + self._kernel.point_gradient(features, slope, self._weights[:, 0])

    def _prior(self, features: Array, angles: Array) -> Array:
        trend = self._kernel.basis(features) @ self._coefficients + self._embed(features) @ self._offsets
        values: Array = np.cos(angles) @ self._fourier_weights + trend
        return values

    def _angles(self, features: Array) -> Array:
        angles: Array = self._embed(features).astype("f4") @ self._frequencies
        angles += self._phases
        return angles
