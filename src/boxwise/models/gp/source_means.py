"""The posterior means of earlier studies, which transfer learning calls sources.

Sources share their kernel and one set of inducing points, so any weighted sum of them costs as much as one small GP.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxwise.maths.numerics import Array, Mask, Scores
from boxwise.models.gp.builder import Targets
from boxwise.models.gp.cholesky import inverse_cholesky
from boxwise.models.gp.exact import ExactGP
from boxwise.models.gp.hyperparameters import GPRegression, subsample_rows
from boxwise.models.gp.input_warping import InputWarp
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.objective_prior import FITTED
from boxwise.models.gp.warping import OutputWarps
from boxwise.spaces import FeatureLayout

_MAX_INDUCING, _MIN_INDUCING = 300, 40  # points in all, and for one group of sources
_MAX_SOURCES_TO_FIT, _MAX_POINTS_TO_FIT = 8, 64
_LOG_NOISES = np.log([1e-4, 3e-3, 0.03, 0.3, 3, 30])
_LEAST_VARIANCE = 0.1
_JITTER = 1e-9


class Source(NamedTuple):
    features: Array  # in the new study's space
    scores: Array  # on any scale; larger is better
    known: Mask  # the columns of the parameters that it varied


class _Group(NamedTuple):
    """Sources that know the same columns. Their means are constant along the others."""

    members: list[int]
    columns: Mask
    kernel: Kernel  # at the inducing points
    coefficients: Array  # (inducing points, members)
    theta: Array
    noise_variance: float


def warped_targets(scores: Array) -> Targets:
    """Standardised scores under each output warp. They are the same on every linear scale."""
    warps = OutputWarps(scores, True)
    log_prior = -0.5 * ((warps.log_bends - FITTED.log_bend) / FITTED.log_bend_sd) ** 2
    return Targets(warps.targets, warps.log_slopes, log_prior)


class SourceMeans:
    """Each of k sources' predicted standardised scores, up to a constant."""

    def __init__(self, layout: FeatureLayout, sources: Sequence[Source]) -> None:
        self.count, self._warp = len(sources), InputWarp(layout, FITTED.input_power)
        self._categorical, self._prior = layout.categorical, FITTED.of_hyperparameters(layout.categorical)
        alike = defaultdict[bytes, list[int]](list)
        for position, source in enumerate(sources):
            alike[source.known.tobytes()].append(position)
        self._groups = [self._fit(sources, members) for members in alike.values()]

        d, shares = len(layout.names), np.array([len(group.members) / self.count for group in self._groups])
        thetas = np.tile(self._prior.median(d), (len(shares), 1))
        for theta, group in zip(thetas, self._groups, strict=True):
            theta[np.append(group.columns, [True, True])] = group.theta
        self.theta: Array = shares @ thetas  # the log hyperparameters of a typical source
        self.noise_variance = float(shares @ [group.noise_variance for group in self._groups])
        self._typical = np.exp((self.theta + self._prior.median(d)) / 2)
        sample = np.vstack([source.features for source in sources])
        sample, self._amplitude = sample[subsample_rows(len(sample), _MAX_POINTS_TO_FIT)], 1.0
        covariance = self.prior_covariance(sample, sample)
        self._amplitude = 1 / max(float(covariance.diagonal().mean() - covariance.mean()), _LEAST_VARIANCE)

    def __call__(self, features: Array) -> Array:
        """Shape (m, k)."""
        inputs, means = self._warp(features), np.empty((len(features), self.count))
        for group in self._groups:
            means[:, group.members] = group.kernel(inputs[:, group.columns])[0] @ group.coefficients
        return means

    def weighted(self, weights: Array, features: Array, gradient: bool = False) -> Scores:
        inputs, total, slopes = self._warp(features), np.zeros(len(features)), np.zeros_like(features)
        for group in self._groups:
            known, coefficients = inputs[:, group.columns], group.coefficients @ weights[group.members]
            covariance, slope = group.kernel(known, gradient)
            total += covariance @ coefficients
            if slope is not None:
                slopes[:, group.columns] += group.kernel.point_gradient(known, slope, coefficients)
        return Scores(total, self._warp.pull_back(features, slopes) if gradient else None)

    def prior_covariance(self, these: Array, those: Array) -> Array:
        """Of a function that is unrelated to the sources, but varies as much over their trials."""
        kernel = self._prior.kernel(self._warp(those), self._categorical, self._typical)
        return self._amplitude * kernel(self._warp(these))[0]

    def prior_variance(self, features: Array) -> Array | float:
        inputs = self._warp(features)
        return self._amplitude * self._prior.kernel(inputs[:1], self._categorical, self._typical).variance(inputs)

    def _fit(self, sources: Sequence[Source], members: list[int]) -> _Group:
        columns = sources[members[0]].known
        categorical = self._categorical[columns]
        prior, regressions = FITTED.of_hyperparameters(categorical), []
        for features, scores, _ in (sources[member] for member in members):
            targets, log_slopes, log_prior, _ = warped_targets(scores)
            inputs = self._warp(features)[:, columns]
            regressions.append(GPRegression(inputs, categorical, targets, log_slopes, prior, log_prior))
        theta = _shared_hyperparameters(regressions)
        limit = max(_MAX_INDUCING * len(members) // self.count, _MIN_INDUCING)
        kernel = prior.kernel(_inducing_points(regressions, limit), categorical, np.exp(theta))
        gps, covariance = [_with_own_noise(one, theta) for one in regressions], kernel(kernel.features)[0]
        means = np.column_stack([gp.predict(kernel.features).mean - gp.level for gp in gps])
        whitener = inverse_cholesky(covariance, _JITTER)
        noise = float(np.median([gp.fitted_amplitude * gp.noise for gp in gps]))
        return _Group(members, columns, kernel, whitener.T @ (whitener @ means), theta, noise)


def _shared_hyperparameters(regressions: list[GPRegression]) -> Array:
    """The median of the sources' own estimates, which one odd source cannot move. Short ones say too little."""
    largest = sorted(regressions, key=lambda one: -len(one.targets))[:_MAX_SOURCES_TO_FIT]
    largest = [one for one in largest if 2 * len(one.targets) >= min(len(largest[0].targets), _MAX_POINTS_TO_FIT)]
    thetas = [one.on(subsample_rows(len(one.targets), _MAX_POINTS_TO_FIT)).fit(None) for one in largest]
    shared: Array = np.median(thetas, axis=0).round(6)
    return shared


def _with_own_noise(regression: GPRegression, theta: Array) -> ExactGP:
    """A source that the shared kernel does not suit counts as noisy, and its mean is then nearly flat."""
    sample = regression.on(subsample_rows(len(regression.targets), _MAX_POINTS_TO_FIT))
    thetas = [theta, *(np.array([*theta[:-2], noise, theta[-1]]) for noise in _LOG_NOISES if noise > theta[-2])]
    return regression.gp(max(thetas, key=lambda one: sample.gp(one).log_likelihood))


def _inducing_points(regressions: list[GPRegression], limit: int) -> Array:
    """Every trial if there are few, and the means are then exact. Otherwise each source's best, and a sample."""
    points = np.vstack([one.features for one in regressions])
    if len(distinct := np.unique(points, axis=0)) <= limit:
        return distinct
    ranks = np.concatenate([np.argsort(np.argsort(-one.targets[:, 0], kind="stable")) for one in regressions])
    best, others = np.split(np.argsort(ranks, kind="stable"), [limit // 3])
    sample = np.random.default_rng(0).choice(others, limit - len(best), replace=False)
    return np.unique(points[np.concatenate([best, sample])], axis=0)
