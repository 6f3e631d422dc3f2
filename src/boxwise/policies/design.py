"""The first trials, before there is a model: spread out, but cheaply, after CArBO (Lee et al., arXiv 2003.10870)."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from boxwise.context import Context
from boxwise.numerics import Array, Mask, coarse
from boxwise.policies.base import Proposal
from boxwise.spaces import Layout, Near
from boxwise.trials import State

_FEWEST = 5
_BUDGET_SHARE = 1 / 8
_SMALL_SHARE = 1 / 100
_COST_WEIGHT = 0.3
_LEEWAY = 2.5  # times the cheapest candidate
_NOMINAL_TRIALS = 30.0  # stand in for a budget where there is none
_SPREAD, _NEARBY, _MOST_REMEMBERED = 128, 64, 200


def needs_design(context: Context) -> bool:
    """Five trials, then up to two for each parameter while an eighth of the budget lasts; more if all scores tie."""
    history = context.history
    count = history.states[State.COMPLETE] + len(history.pending)
    if not context.has_model or count < _FEWEST:
        return True
    share = history.spent / (history.settings.budget or math.inf)
    return count < 2 * (len(context.space.layout.nominal) + 1) and share < _BUDGET_SHARE * (1 - 1e-9)


def design(context: Context) -> Proposal:
    """The first trial is near the opening guess, and each later one far from those before, for what it costs."""
    rng, layout = context.rng("design"), context.space.layout
    tried, everywhere = context.observations.features[-_MOST_REMEMBERED:], np.ones(len(layout.nominal))
    near = (
        Near(tried, _NEARBY, everywhere) if len(tried) else Near(_opening(layout, rng)[None], _NEARBY, everywhere / 1e9)
    )
    outlook = context.outlook(context.space.sample(rng, _SPREAD, near))
    if not outlook.allowed.any():
        outlook = context.candidates
    squares = _squared_distance(outlook.features, near.centres, layout.nominal)
    if len(tried):
        # Far enough is enough: the farthest points are corners. Ties go to the first candidate, a uniform draw.
        place = 0.5 * np.log(np.clip(squares, 1e-12, len(layout.nominal) / 12))
    else:
        place = -0.5 * np.log(squares + 0.01)
    # Cost does not count under a hundredth of the budget. A trial that might take half the design's share is a last
    # resort, which keeps the steps short while it is unknown which way cost rises.
    needed = coarse(outlook.cost.needed / (context.history.settings.budget or _NOMINAL_TRIALS * context.costs.unit))
    safe = outlook.allowed & (needed <= max(_BUDGET_SHARE / 2, _LEEWAY * needed[outlook.allowed].min()))
    merit = place - _COST_WEIGHT * np.log(np.maximum(needed, _SMALL_SHARE))
    return Proposal(outlook.points[np.where(safe, merit, -np.inf).argmax()], "design")


def _opening(layout: Layout, rng: np.random.Generator) -> Array:
    """Where the user says it is cheap; otherwise about the middle, with whole numbers on the small side."""
    guess = np.where(layout.counts, 0.3, 0.5) + rng.uniform(-0.15, 0.15, len(layout.cheap))
    return np.where(np.isnan(layout.cheap), np.where(layout.nominal, -1.0, guess), layout.cheap)


def _squared_distance(features: Array, others: Array, nominal: Mask) -> Array:
    squares = cdist(features[:, ~nominal], others[:, ~nominal], "sqeuclidean")
    if nominal.any():
        squares += cdist(features[:, nominal], others[:, nominal], "hamming") * nominal.sum() / 4
    return np.asarray(squares.min(axis=1))
