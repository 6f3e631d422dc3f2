"""Entropy search: choose the trial that gives the most information about the maximum, or about its location."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.maxima import sample_maxima, support_features
from boxwise.acquisition.scores import AcquisitionFunction, Outlook, acquisition_from_formula
from boxwise.maths.numerics import Array, Scores, normal_tail
from boxwise.options import between
from boxwise.policies.initial_design import squared_distances
from boxwise.policies.model_based import ScoredPolicy

_NEIGHBOURS = 8
_EP_SWEEPS = 25
_TINY = 1e-300


def max_value_information(gamma: Array) -> Array:
    """The entropy that a Gaussian loses when it is cut off `gamma` standard deviations above its mean."""
    return np.where(gamma < 20, gamma * normal_tail(gamma).pdf_over_cdf / 2, 0.0) - log_ndtr(gamma)


@dataclass(frozen=True)
class MES(ScoredPolicy):
    """Max-value entropy search: choose the point that tells most about the best value. Its name is `"mes"`.

    Each sampled maximum is taken over a finite set of points. In many dimensions it is therefore too low.

    Parameters
    ----------
    samples : int, default 10
        The number of sampled maxima.
    alpha : float, default 0
        The information is divided by `cost ** alpha`. 0 ignores cost, and 1 gives information per unit of cost.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.MES(alpha=1.0)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    samples: int = between(1, 1000, 10)
    alpha: float = between(0, math.inf, 0.0)

    def score(self, context: Context) -> AcquisitionFunction:
        maxima = sample_maxima(context, self.samples)

        def formula(mean: Array, sd: Array, log_cost: Array) -> Array:
            information = max_value_information((maxima[:, None] - mean) / sd).mean(axis=0)
            return np.asarray(np.log(information + _TINY) - self.alpha * log_cost)

        return acquisition_from_formula(formula)


@dataclass(frozen=True)
class PES(ScoredPolicy):
    """Predictive entropy search: choose the point that tells most about where the optimum is. Its name is `"pes"`.

    The paper makes a sampled point a local maximum by conditions on derivatives. Here the point must instead beat the
    best value and its eight nearest candidates, which works in any space.

    Parameters
    ----------
    samples : int, default 8
        The number of sampled maximizers.

    Raises
    ------
    InputError
        When the study is created, if its model is not `gp`.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.PES(samples=2)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    samples: int = between(1, 100, 8)

    def validate(self, setup: StudySpec) -> None:
        setup.needs_joint_model()

    def score(self, context: Context) -> AcquisitionFunction:
        posterior, support = context.joint, np.unique(support_features(context), axis=0)
        peaks = posterior.paths(context.rng("maximisers"), self.samples)(support, False)[0].argmax(axis=0)
        anchors = [
            support[np.argsort(distances, kind="stable")[: 1 + _NEIGHBOURS]]
            for distances in squared_distances(context, support[peaks], support)
        ]
        conditioned = [
            PosteriorGivenMaximum(posterior.predict(a).mean, posterior.covariance(a, a), posterior.best)
            for a in anchors
        ]

        def information(outlook: Outlook) -> Scores:
            mean, variance, noise = outlook.objective.mean, outlook.objective.sd**2, posterior.noise_variance
            covariances = np.hsplit(posterior.covariance(outlook.features, np.vstack(anchors)), self.samples)
            remaining = [
                peak.variance(mean, variance, cross) for peak, cross in zip(conditioned, covariances, strict=True)
            ]
            return Scores(0.5 * (np.log(variance + noise) - np.log(np.array(remaining) + noise).mean(axis=0)))

        return information


class PosteriorGivenMaximum:
    """The posterior, given that the first of some jointly Gaussian values is above `best` and all the others."""

    def __init__(self, mean: Array, covariance: Array, best: float) -> None:
        # The margins u = (f_0 - best, f_0 - f_1, ...) are all positive.
        self._contrast = -np.eye(len(mean))
        self._contrast[:, 0] = 1
        margins = self._contrast @ mean - best * np.eye(len(mean))[0]
        margin_covariance = self._contrast @ covariance @ self._contrast.T
        self._shift, self._shrink = _expectation_propagation(margins, margin_covariance)
        self._peak = covariance[0] @ self._contrast.T
        self._peak_mean = mean[0] + self._peak @ self._shift
        self._peak_variance = covariance[0, 0] - self._peak @ self._shrink @ self._peak

    def variance(self, mean: Array, variance: Array, covariances: Array) -> Array:
        """At other points, given also that they are below the peak; `covariances` are with the values above."""
        cross = covariances @ self._contrast.T
        shrunk = cross @ self._shrink
        own, shared = variance - np.einsum("ij,ij->i", shrunk, cross), covariances[:, 0] - shrunk @ self._peak
        gap_variance = np.maximum(own + self._peak_variance - 2 * shared, 1e-6 * variance)
        a = (self._peak_mean - mean - cross @ self._shift) / np.sqrt(gap_variance)
        return np.asarray(np.clip(own - _truncation(a)[1] * (own - shared) ** 2 / gap_variance, 0, variance))


def _truncation(z: Array) -> tuple[Array, Array]:
    """Keeping N(z, 1) above 0 raises its mean by the first, and takes the second from its variance."""
    at_z = normal_tail(z)
    return at_z.pdf_over_cdf, np.minimum(at_z.pdf_over_cdf * at_z.h_over_cdf, 1 - 1e-6)


def _expectation_propagation(mean: Array, covariance: Array) -> tuple[Array, Array]:
    """Given u > 0, the mean of u moves by covariance @ shift, and it loses covariance @ shrink @ covariance."""
    covariance = covariance + (1e-9 * covariance.diagonal().max() + 1e-12) * np.eye(len(mean))
    precisions, scaled_means = np.zeros((2, len(mean)))  # natural parameters of each constraint's Gaussian site
    for _ in range(_EP_SWEEPS):
        root = np.sqrt(precisions)
        shrink = root[:, None] * np.linalg.inv(np.eye(len(mean)) + root[:, None] * covariance * root) * root
        shift = scaled_means - shrink @ (mean + covariance @ scaled_means)
        variances = np.maximum((covariance - covariance @ shrink @ covariance).diagonal(), 1e-14)
        cavity_variance = 1 / np.maximum(1 / variances - precisions, 1 / covariance.diagonal())
        cavity_mean = cavity_variance * ((mean + covariance @ shift) / variances - scaled_means)
        rise, loss = _truncation(np.maximum(cavity_mean / np.sqrt(cavity_variance), -10))
        cut_mean, cut_variance = cavity_mean + np.sqrt(cavity_variance) * rise, cavity_variance * (1 - loss)
        # Half steps, since all constraints are updated at once.
        precisions = (precisions + np.maximum(1 / cut_variance - 1 / cavity_variance, 0)) / 2
        scaled_means = (scaled_means + cut_mean / cut_variance - cavity_mean / cavity_variance) / 2
    return shift, shrink
