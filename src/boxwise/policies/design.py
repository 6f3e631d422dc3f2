"""The first trials, before there is a model: spread out, but cheaply, after CArBO (Lee et al., arXiv 2003.10870)."""

import math

import numpy as np

from boxwise.context import Context, Outlook
from boxwise.numerics import Array
from boxwise.policies.base import Proposal
from boxwise.spaces import Near
from boxwise.trials import State

_MOST_REMEMBERED = 200
_FEWEST = 5
_BUDGET_SHARE = 1 / 8
_COST_WEIGHT = 0.3
_MOST = 2.0
_FIRST = 0.3


def needs_design(context: Context) -> bool:
    history = context.history
    count = history.states[State.COMPLETE] + len(history.pending)
    if not context.has_model or count < _FEWEST:
        return True
    share = history.spent / (history.settings.budget or math.inf)
    return count < _MOST * (len(context.space.layout.nominal) + 1) and share < _BUDGET_SHARE * (1 - 1e-9)


def design(context: Context) -> Proposal:
    rng = context.rng("design")
    ones = np.ones(len(context.space.layout.nominal))
    tried = context.observations.features[-_MOST_REMEMBERED:]
    near = Near(tried, 64, ones) if len(tried) else Near(_opening(context, rng)[None], 64, 1e-9 * ones)
    outlook = Outlook(context, context.space.sample(rng, 128, near))
    if not outlook.allowed.any():
        outlook = context.candidates
    merit = _log_distance(context, outlook.features, near.centres) * (1 if len(tried) else -1)
    merit -= _COST_WEIGHT * outlook.cost.log_mean
    return Proposal(outlook.points[np.where(outlook.allowed, merit, -np.inf).argmax()], "design")


def _opening(context: Context, rng: np.random.Generator) -> Array:
    layout = context.space.layout
    guess = np.where(layout.counts, _FIRST, 0.5) + rng.uniform(-0.15, 0.15, len(layout.cheap))
    return np.where(np.isnan(layout.cheap), guess, layout.cheap)


def _log_distance(context: Context, features: Array, others: Array) -> Array:
    nominal = context.space.layout.nominal
    gaps = features[:, None] - others
    gaps[..., nominal] = 0.5 * (gaps[..., nominal] != 0)
    return 0.5 * np.log((gaps**2).sum(axis=2).min(axis=1) + 1e-12)
