"""The first trials of a study with a warm start: where the earlier studies did well, and not all in one place."""

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.maths.numerics import Array, round_mantissa
from boxwise.models.gp.transfer import TransferBelief
from boxwise.policies.base import Proposal
from boxwise.policies.coverage import untried_values
from boxwise.spaces.region import moved_into

# In standard deviations of the scores, for a trial that takes the whole budget. It is small because a retune has a
# small budget, and the earlier best is often both expensive and still the best.
_COST_WEIGHT = 1.0
_OPTIMISM = 2.5  # in standard deviations of the prior
_SPREAD, _NOISE = 0.6, 0.05  # of what the sources leave unexplained: its standard deviation, and its noise variance
_MAX_TRIED = 100
_FREE_TRIALS = 3  # later ones cover the untried values of each Choice


def warm_design(context: Context, belief: TransferBelief) -> Proposal:
    """The highest upper confidence bound of the prior, given where trials have been placed, less a cost.

    The first trial repeats one of the best earlier ones, if it can: the result there is known, and not interpolated.
    """
    context, tried = context.likely_feasible(), context.observations.features[-_MAX_TRIED:]
    candidates, sources = context.candidates, belief.sources
    if not len(tried) and len(best := context.observations.earlier.best_points):
        candidates = context.search.allowed_among(moved_into(context.space, best))
    weights = belief.weights / (np.abs(belief.weights).sum() or 1.0)
    score = sources(candidates.features) @ weights
    if len(tried):
        score -= _OPTIMISM * _explained_sd(belief, candidates.features, tried)
    if budget := context.history.settings.budget:
        score -= _COST_WEIGHT * round_mantissa(candidates.cost.median / budget)
    allowed = candidates.allowed
    if len(tried) >= _FREE_TRIALS and (counts := untried_values(context).count(candidates.features) * allowed).any():
        allowed = counts == counts.max()
    return Proposal(candidates.points[np.where(allowed, score, -np.inf).argmax()], "design")


def _explained_sd(belief: TransferBelief, features: Array, tried: Array) -> Array:
    """How much of the prior's standard deviation at each point the trials at `tried` will remove."""
    sources, points = belief.sources, np.vstack([features, tried])
    # The new objective differs from the sources' average as they differ from each other, and in new ways too.
    means = sources(points)
    deviations = (means - means.mean(axis=1, keepdims=True)) / np.sqrt(sources.count)
    m = len(features)
    prior = (deviations[:m] ** 2).sum(axis=1) + _SPREAD**2 * sources.prior_variance(features)
    covariance = deviations[m:] @ deviations.T + _SPREAD**2 * sources.prior_covariance(tried, points)
    cross, among_tried = np.hsplit(covariance, [m])
    explained = (cross * np.linalg.solve(among_tried + _NOISE * np.eye(len(tried)), cross)).sum(axis=0)
    removed: Array = np.sqrt(prior) - np.sqrt(np.maximum(prior - explained, 0))
    return removed
