"""Fitting a Gaussian process to observations with known standard errors.

Known variances do not scale with the amplitude, and differ by output warp. So neither the amplitude nor the warp comes
in closed form: the amplitude is fitted with theta, and each warp is tried in turn. The fitted noise stays, for what the
standard errors leave out, such as the effect of a training seed.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from boxwise.maths.numerics import Array, Indices
from boxwise.models.gp.hyperparameters import GPRegression, minimize_loss

_AMPLITUDE_SPREAD = 1.5  # the standard deviation of its log
_AMPLITUDE_BOUNDS = (1e-4, 1e4)


@dataclass(frozen=True)
class KnownNoiseRegression:
    regression: GPRegression
    variances: Array  # (n, w), like the targets

    @property
    def _log_prior_weights(self) -> Array:
        return np.broadcast_to(self.regression.log_prior_weights, self.variances.shape[1])

    def on(self, rows: Indices | None) -> "KnownNoiseRegression":
        return self if rows is None else KnownNoiseRegression(self.regression.on(rows), self.variances[rows])

    def given(self, warp: int, amplitude: float) -> GPRegression:
        whole, prior = self.regression, self.regression.prior
        return replace(
            whole,
            targets=whole.targets[:, [warp]],
            log_slopes=whole.log_slopes[:, [warp]],
            log_prior_weights=float(self._log_prior_weights[warp]),
            prior=replace(prior, scale=prior.scale._replace(amplitude=amplitude, amplitude_is_known=True)),
            known_variances=self.variances[:, warp],
        )

    def best_warp(self, theta: Array, amplitude: float) -> int:
        warps: list[int] = np.flatnonzero(self._log_prior_weights > -np.inf).tolist()
        return max(warps, key=lambda warp: self.given(warp, amplitude).gp(theta).log_likelihood)

    def loss(self, warp: int, point: Array) -> tuple[float, Array]:
        """The negative log posterior and its gradient, at theta followed by the log amplitude."""
        theta, prior = point[:-1], self.regression.prior
        gp = self.given(warp, math.exp(point[-1])).gp(theta, slope=True)
        log_prior, prior_gradient = prior.log_density(theta)
        z = (point[-1] - math.log(prior.scale.amplitude)) / _AMPLITUDE_SPREAD
        by_amplitude = gp.amplitude_gradient() - z / _AMPLITUDE_SPREAD
        gradient = np.append(gp.log_likelihood_gradient() + prior_gradient, by_amplitude)
        return 0.5 * z**2 - gp.log_likelihood - log_prior, -gradient

    def fit(self, previous: tuple[Array, float] | None) -> tuple[Array, float]:
        """The MAP estimate of theta and the amplitude, under the warp that is most probable at the start."""
        prior, d = self.regression.prior, len(self.regression.categorical)
        theta, amplitude = previous or (prior.median(d), prior.scale.amplitude)
        warp = self.best_warp(theta, amplitude)
        limits = (prior.scale.amplitude,) * 2 if prior.scale.amplitude_is_known else _AMPLITUDE_BOUNDS
        bounds = np.column_stack([prior.bounds(d), np.log(limits)])
        point = minimize_loss(lambda at: self.loss(warp, at), np.append(theta, math.log(amplitude)), bounds)
        return point[:-1], math.exp(point[-1])
