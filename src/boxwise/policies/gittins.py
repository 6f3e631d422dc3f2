"""The Pandora's box Gittins index (Xie et al., arXiv 2406.20062), with three ways to set its multiplier, lambda.

Each tries the point with the highest index, where a trial's cost counts as lambda times its expected cost.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from boxwise.context import Context
from boxwise.gains.contest import OPEN_HORIZON, Contest
from boxwise.maths.formulas import gittins
from boxwise.maths.numerics import Array
from boxwise.options import between, positive
from boxwise.policies.scored import ScoredPolicy
from boxwise.policies.stages import StagedIndex
from boxwise.record.trials import State
from boxwise.scores import Score, lift


class _Index(ScoredPolicy):
    def score(self, context: Context) -> Score:
        log_lambda = self.log_lambda(context)
        return lift(lambda mean, sd, log_cost: gittins(mean, sd, log_lambda + log_cost))

    @abstractmethod
    def log_lambda(self, context: Context) -> float: ...


@dataclass(frozen=True)
class PBGI(_Index, StagedIndex):
    """lambda = max (EI / cost) / (N + 1), where the budget left pays for N trials like the most promising one.

    Far from the end cost hardly counts, and near it the choice is close to gain per cost. The 1 keeps it from ever
    being that, under which a trifle can crowd out one dear trial. The user's own price of cost is a floor.
    """

    def log_lambda(self, context: Context) -> float:
        candidates = context.candidates
        log_cost = candidates.cost.log_mean
        log_ei = np.where(candidates.allowed, context.log_ei(candidates).values, -np.inf)
        horizon = math.exp(context.log_available - log_cost[log_ei.argmax()])
        log_best_rate = float((log_ei - log_cost).max())
        paced = log_best_rate - math.log1p(horizon if horizon < math.inf else OPEN_HORIZON)
        return max(paced, min(context.log_rate(context.history.settings.min_gain_per_cost), log_best_rate))

    def staged_multiplier(self, contest: Contest) -> float:
        return contest.multiplier


@dataclass(frozen=True)
class PBGIFixed(_Index, StagedIndex):
    """lambda is `multiplier`, in the objective's units for one unit of cost."""

    multiplier: float = positive(1e-4)

    def log_lambda(self, context: Context) -> float:
        return context.log_rate(self.multiplier)

    def staged_multiplier(self, contest: Contest) -> float:
        return self.multiplier / contest.beliefs.unit


@dataclass(frozen=True)
class PBGIDecay(_Index):
    """lambda starts at `multiplier`, and is divided by `decay` whenever a result leaves the best above the index."""

    multiplier: float = positive(0.1)
    decay: float = between(1, math.inf, 2.0)

    def log_lambda(self, context: Context) -> float:
        return context.log_rate(self.multiplier) - self._decays(context) * math.log(self.decay)

    def choose(self, context: Context) -> Array:
        found = context.maximize(self.score(context))
        index = float(context.objective.to_score(np.array([found.value]))[0])
        results = context.history.states[State.COMPLETE]
        context.remember(self, {"decays": self._decays(context), "index": index, "results": results})
        return found.point

    def _decays(self, context: Context) -> int:
        if (last := context.recall(self)) is None:
            return 0
        has_news = context.history.states[State.COMPLETE] > last["results"]
        return int(last["decays"] + (has_news and last["index"] < np.nanmax(context.observations.scores)))
