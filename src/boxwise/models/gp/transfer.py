"""How far to trust earlier studies, learned from the new results by Bayesian model averaging.

    target = level + scale * (slope * guide(x) + spread * residual(x) + noise)

The guide is one source's mean, the average of all, or that of all but one. A relation gives the slope and the spread.
The level and the scale are free, so only the shape is compared. All combinations have a closed-form likelihood.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from boxwise.maths.numerics import Array, Indices, Scores
from boxwise.models.gp.hyperparameters import HyperparameterPrior, subsample_rows
from boxwise.models.gp.source_means import SourceMeans, warped_targets


class Relation(NamedTuple):
    probability: float  # before any result
    slope: float
    spread: float  # of what the guide leaves unexplained, against a function that is unrelated to it


RELATIONS = (
    Relation(0.07, 1.0, 0.08),  # the same task
    Relation(0.15, 1.0, 0.3),  # the same task, after a drift
    Relation(0.6, 0.9, 0.7),  # a similar task
    Relation(0.12, 0.0, 1.0),  # an unrelated one
    Relation(0.04, -0.9, 0.7),  # a similar task, upside down
    Relation(0.02, -1.0, 0.2),  # the same task, with the wrong direction
)
_CONSENSUS = 0.7  # the probability that the guide is an average, and not one source
_LOG_SCALE, _LOG_SCALE_SD = 0.3, 1.5  # results in a good region vary less than the whole space does
# How far, on a log scale, the surrogate's priors move to what the sources suggest
_LENGTHSCALE_SHARE, _NOISE_SHARE, _AMPLITUDE_SHARE = 0.9, 0.7, 0.7
_SCALES = np.geomspace(0.3, 300, 28)
_MAX_POINTS = 48
_NEAR = 0.03  # a distance between features
_ROUGHNESS_BOUNDS = (1e-5, 0.05)
_FREE_LEVEL = 1e6  # the prior variance of the level


@dataclass(frozen=True)
class TransferBelief:
    """What the sources say about the new objective, on the scale of its standardised results."""

    sources: SourceMeans
    weights: Array  # of each source
    trust: Array  # from even odds, the probability that each source alone ranks params as the new results do
    reversal: Array  # and that it ranks them the other way round
    same_task: float  # the probability that the guide leaves little unexplained
    default_share: float  # of the surrogate's usual prior mean
    residual_variance: float  # of what the mean leaves unexplained, against a cold start

    @property
    def shares(self) -> Array:
        """The weights, scaled so that their sizes and `default_share` add up to 1."""
        shares: Array = self.weights * (1 - self.default_share) / (np.abs(self.weights).sum() or 1.0)
        return shares

    def mean(self, features: Array, gradient: bool = False) -> Scores:
        return self.sources.weighted(self.weights, features, gradient)

    def adjust(self, prior: HyperparameterPrior) -> HyperparameterPrior:
        theta, d, reliance = self.sources.theta, len(self.sources.theta) - 2, 1 - self.default_share
        shifts = np.exp(_LENGTHSCALE_SHARE * reliance * (theta[:d] - prior.median(d)[:d]))
        noise = prior.noise * float(2 * np.exp(theta[-2]) / prior.noise) ** (_NOISE_SHARE * reliance)
        scale = prior.scale._replace(amplitude=prior.scale.amplitude * self.residual_variance**_AMPLITUDE_SHARE)
        return replace(prior, lengthscale_factors=prior.lengthscale_factors * shifts, noise=noise, scale=scale)


def infer_belief(sources: SourceMeans, features: Array, scores: Array) -> TransferBelief:
    """The belief after these results. With fewer than two that differ, it is the prior."""
    k, (probabilities, slopes, spreads) = sources.count, np.array(RELATIONS).T
    guides, guide_probabilities = _guides(k)
    log_scale_prior = -0.5 * ((np.log(_SCALES) - _LOG_SCALE) / _LOG_SCALE_SD) ** 2
    logs = np.zeros((len(guides), 1, 1)) + np.log(probabilities)[:, None] + log_scale_prior  # guide, relation, scale
    if len(np.unique(scores[rows := _distinct_rows(features)])) > 1:
        logs = logs + _log_likelihoods(sources, guides, features[rows], *_targets(scores, rows))
    agrees = slopes > 0
    even_odds = -np.log(np.where(agrees, probabilities @ agrees, probabilities @ ~agrees))
    alone = softmax(logs[:k] + even_odds[:, None], axis=(1, 2)).sum(axis=2)
    joint = softmax(logs + np.log(guide_probabilities)[:, None, None])
    by_relation, log_variances = joint.sum(axis=0), 2 * np.log(spreads[:, None] * _SCALES)
    return TransferBelief(
        sources,
        weights=((joint @ _SCALES) @ slopes) @ guides,
        trust=alone @ agrees,
        reversal=alone @ (slopes < 0),
        same_task=float(by_relation.sum(axis=1) @ (agrees & (spreads < 0.5))),
        default_share=1 - abs(float(by_relation.sum(axis=1) @ np.sign(slopes))),
        residual_variance=float(np.exp((by_relation * log_variances).sum())),
    )


def _guides(k: int) -> tuple[Array, Array]:
    """The weights of the sources in each guide, shape (g, k), with each source alone first. And their probabilities."""
    guides = [np.eye(k), np.full((1, k), 1 / k)]
    shares = [np.full(k, (1 - _CONSENSUS) / k), np.full(1, _CONSENSUS / 2)]
    if k > 2:
        guides.append((1 - np.eye(k)) / (k - 1))
        shares.append(np.full(k, _CONSENSUS / 2 / k))
    return np.vstack(guides), np.concatenate(shares)


def _distinct_rows(features: Array) -> Indices:
    """A sample of the results, without near repeats. Those say nothing of the shape, but would outweigh the others."""
    rows = subsample_rows(len(features), _MAX_POINTS)
    return rows[~np.tril(cdist(features[rows], features[rows]) < _NEAR, -1).any(axis=1)]


def _targets(scores: Array, rows: Indices) -> tuple[Array, Array]:
    """These rows under each output warp, standardised over all results. And the log weight of each warp."""
    warped, order = warped_targets(scores[rows]), np.argsort(scores[rows])
    nearest = order[np.minimum(np.searchsorted(scores[rows][order], scores), len(rows) - 1)]
    sds = warped.values[nearest].std(axis=0) + 1e-12
    return warped.values / sds, (warped.log_slopes - np.log(sds)).sum(axis=0) + warped.log_prior


def _roughness(sources: SourceMeans) -> float:
    """The share of the residual's variance that is not smooth. It is tiny only if the sources are free of noise."""
    return float(np.clip(10 * sources.noise_variance, *_ROUGHNESS_BOUNDS))


def _log_likelihoods(sources: SourceMeans, guides: Array, features: Array, targets: Array, log_weights: Array) -> Array:
    """Shape (guides, relations, scales). The output warp is averaged out."""
    _, slopes, spreads = np.array(RELATIONS).T
    # In the eigenvectors of the residual's covariance, the results are independent. The last one is the level.
    eigenvalues, basis = np.linalg.eigh(sources.prior_covariance(features, features) + _FREE_LEVEL)
    targets, guided = basis[:, :-1].T @ targets, guides @ sources(features).T @ basis[:, :-1]
    precisions = 1 / (spreads[:, None] ** 2 * (eigenvalues[:-1] + _roughness(sources)) + sources.noise_variance)
    target_squares = (precisions @ targets**2)[:, None]  # relation, 1, warp
    products = ((guided[:, None] * precisions * slopes[:, None]) @ targets)[:, :, None]  # guide, relation, 1, warp
    guide_squares = (guided**2 @ precisions.T * slopes**2)[:, :, None, None]
    scales = _SCALES[:, None]
    logs = log_weights - 0.5 * (target_squares / scales**2 - 2 * products / scales + guide_squares)
    logs += 0.5 * np.log(precisions).sum(axis=1)[:, None, None] - len(targets) * np.log(scales)
    total: Array = np.log(np.exp(logs - logs.max()).sum(axis=3) + 1e-300)
    return total
