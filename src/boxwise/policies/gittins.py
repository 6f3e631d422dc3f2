"""The Pandora's box Gittins index (Xie et al., arXiv 2406.20062), with three ways to set its multiplier, lambda.

Each tries the point with the highest index, where a trial's cost counts as lambda times its expected cost.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.acquisition.multistage import DEFAULT_HORIZON, MultiStageAcquisition
from boxwise.acquisition.scores import AcquisitionFunction, acquisition_from_formula, restrict_acquisition
from boxwise.history.trials import State
from boxwise.maths.formulas import gittins
from boxwise.maths.numerics import Array, Scores
from boxwise.options import between, positive
from boxwise.policies.coverage import untried_values
from boxwise.policies.model_based import ScoredPolicy
from boxwise.policies.multistage import MultiStagePolicy
from boxwise.surrogates.costs import relative_logs


class _Index(ScoredPolicy):
    cost_power: ClassVar[float] = 1.0  # which moment of an uncertain cost counts: 1 for the mean, 0 for the median

    def score(self, context: Context) -> AcquisitionFunction:
        log_lambda = self.log_lambda(context)
        return acquisition_from_formula(
            lambda mean, sd, log_cost: gittins(mean, sd, log_lambda + log_cost), self.cost_power
        )

    @abstractmethod
    def log_lambda(self, context: Context) -> float: ...


@dataclass(frozen=True)
class PBGI(_Index, MultiStagePolicy):
    """lambda = max (EI / cost) / (1 + N / 2), where the remaining budget pays for N trials like the most promising one.

    Far from the end cost hardly counts, and near it the choice is close to EI per cost. Adding 1 stops the rule from
    reducing to EI per cost, which prefers many cheap, useless trials to one expensive, useful one. The user's
    `min_gain_per_cost` is a lower bound on lambda.

    An uncertain cost counts at its median. Its mean would keep the search out of every region that it has not measured.
    """

    cost_power: ClassVar[float] = 0.0

    def choose(self, context: Context) -> Array:
        score = self.score(context)
        if untried := untried_values(context):
            # The cost of an untried value is bound to be uncertain, so that is not held against it.
            among_untried = restrict_acquisition(
                score, 1, of=lambda outlook: Scores(untried.count(outlook.features).astype(float))
            )
            if (found := context.with_search(relax_budget=True).maximize(among_untried)).value > -np.inf:
                return found.point
        return context.maximize(score).point

    def log_lambda(self, context: Context) -> float:
        candidates = context.candidates
        log_cost = candidates.cost.log.mean
        log_ei = np.where(candidates.allowed, context.log_ei(candidates).values, -np.inf)
        log_available = float(relative_logs(np.array(context.available), context.costs.unit))
        horizon = math.exp(log_available - log_cost[log_ei.argmax()])
        log_best_rate = float((log_ei - log_cost).max())
        paced = log_best_rate - math.log1p((horizon if horizon < math.inf else DEFAULT_HORIZON) / 2)
        return max(paced, min(context.log_rate(context.history.settings.min_gain_per_cost), log_best_rate))

    def multistage_multiplier(self, acquisition: MultiStageAcquisition) -> float:
        return acquisition.multiplier


@dataclass(frozen=True)
class PBGIFixed(_Index, MultiStagePolicy):
    """lambda is `multiplier`, in the objective's units for one unit of cost."""

    multiplier: float = positive(1e-4)

    def log_lambda(self, context: Context) -> float:
        return context.log_rate(self.multiplier)

    def multistage_multiplier(self, acquisition: MultiStageAcquisition) -> float:
        return self.multiplier / acquisition.surrogates.unit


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
