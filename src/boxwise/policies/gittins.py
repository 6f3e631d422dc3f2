"""The Pandora's box Gittins index (Xie et al., arXiv 2406.20062)."""

import math
from dataclasses import dataclass

import numpy as np

from boxwise.context import Context, Score, lift
from boxwise.formulas import gittins, log_expected_improvement
from boxwise.policies.scored import ScoredPolicy

_OPEN_HORIZON = 10  # trials to plan for when neither a budget nor a price says


@dataclass(frozen=True)
class PBGI(ScoredPolicy):
    """Try the point with the highest Gittins index, where a trial's cost counts as lambda times its expected cost."""

    def score(self, context: Context) -> Score:
        log_lambda = paced_log_lambda(context)
        return lift(lambda mean, sd, log_cost: gittins(mean, sd, log_lambda + log_cost))


def paced_log_lambda(context: Context) -> float:
    """lambda = max (EI / cost) / N, where the budget left pays for N trials like the most promising one.

    A long way from the end cost hardly counts, and at the end the choice is by gain per cost. The user's own price of
    cost is a floor, since nothing under it is worth buying.
    """
    candidates = context.candidates
    belief, log_cost = candidates.objective, candidates.cost.log_mean
    log_ei = log_expected_improvement(belief.mean, belief.sd, context.objective.best).value
    log_ei = np.where(candidates.allowed, log_ei, -np.inf)
    log_horizon = max(context.log_available - log_cost[log_ei.argmax()], 0.0)
    if log_horizon == math.inf:
        log_horizon = math.log(_OPEN_HORIZON)
    log_best_rate = float((log_ei - log_cost).max())
    return max(log_best_rate - log_horizon, min(context.log_price, log_best_rate))
