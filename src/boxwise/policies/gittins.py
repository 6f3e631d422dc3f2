"""The Pandora's box Gittins index (Xie et al., arXiv 2406.20062), with three ways to set its multiplier, lambda.

Each tries the point with the highest index, where a trial's cost counts as lambda times its expected cost.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import is_on_plateau
from boxwise.acquisition.multistage import MultiStageAcquisition
from boxwise.acquisition.pacing import paced_log_lambda
from boxwise.acquisition.scores import AcquisitionFunction, restrict_acquisition
from boxwise.history.trials import State, StopReason
from boxwise.maths.numerics import Array, Scores
from boxwise.options import between, positive
from boxwise.policies.base import Proposal
from boxwise.policies.coverage import untried_values
from boxwise.policies.initial_design import initial_design
from boxwise.policies.model_based import ScoredPolicy
from boxwise.policies.multistage import MultiStagePolicy
from boxwise.surrogates.costs import relative_logs


class _Index(ScoredPolicy):
    cost_power: ClassVar[float] = 1.0  # which moment of an uncertain cost counts: 1 for the mean, 0 for the median

    def score(self, context: Context) -> AcquisitionFunction:
        return context.improvement.index(self.log_lambda(context), self.cost_power, context.candidates)

    @abstractmethod
    def log_lambda(self, context: Context) -> float: ...


@dataclass(frozen=True)
class PBGI(_Index, MultiStagePolicy):
    """The default policy: the Pandora's box Gittins index, with lambda paced by the budget.

    It sets `lambda = max(EI / cost) / (1 + N / 2)`, where the remaining budget pays for N trials like the one with the
    highest EI. Far from the end cost hardly counts, and near it the choice is close to EI per cost. Adding 1 stops the
    rule from reducing to EI per cost, which prefers many cheap, useless trials to one expensive, useful one. The
    study's `min_gain_per_cost` is a lower bound on lambda.

    An uncertain cost counts at its median, since its mean would keep the search out of every unmeasured region.
    Every value of a `Choice` gets a trial, if the budget can pay for that. If the results look noisy, up to an
    eighth of the spend goes to measuring the leaders again.

    With several objectives, improvement is in hypervolume, and a point's index is the shift of the front at which its
    expected improvement equals lambda times its cost.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda params: 1.0, policy=bw.policies.PBGI())
    >>> study.optimize(lambda params: abs(params["x"] - 0.3), progress=False).trials[-1].origin
    'pbgi'
    """

    cost_power: ClassVar[float] = 0.0
    repeats_leaders: ClassVar[bool] = True
    several_objectives: ClassVar[bool] = True

    def propose(self, context: Context) -> Proposal | StopReason:
        # On a plateau the surrogate would only follow its tilt, for gains that are not worth the price.
        if context.history.settings.min_gain_per_cost and is_on_plateau(context):
            return initial_design(context)
        return super().propose(context)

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
        log_price = context.log_rate(context.history.settings.min_gain_per_cost)
        return paced_log_lambda(context, float((log_ei - log_cost).max()), horizon, log_price)

    def multistage_multiplier(self, acquisition: MultiStageAcquisition) -> float:
        return acquisition.multiplier


@dataclass(frozen=True)
class PBGIFixed(_Index, MultiStagePolicy):
    """The Gittins index with a fixed lambda, as published.

    Parameters
    ----------
    multiplier
        Lambda, in the objective's units per unit of cost.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.PBGIFixed(multiplier=0.01)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=6, cost=lambda params: 1.0, policy=policy)
    >>> study.optimize(lambda params: abs(params["x"] - 0.3), progress=False).trials[-1].origin
    'pbgi-fixed'
    """

    multiplier: float = positive(1e-4)

    several_objectives: ClassVar[bool] = True

    def log_lambda(self, context: Context) -> float:
        return context.log_rate(self.multiplier)

    def multistage_multiplier(self, acquisition: MultiStageAcquisition) -> float:
        return self.multiplier / acquisition.surrogates.unit


@dataclass(frozen=True)
class PBGIDecay(_Index):
    """The Gittins index with a lambda that falls whenever the stopping rule would have ended the search.

    Parameters
    ----------
    multiplier
        The first lambda, in the objective's units per unit of cost.
    decay
        Lambda is divided by this when the best result is above the index of the last trial.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.PBGIDecay(multiplier=0.1, decay=2)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=6, cost=lambda params: 1.0, policy=policy)
    >>> study.optimize(lambda params: abs(params["x"] - 0.3), progress=False).trials[-1].origin
    'pbgi-decay'
    """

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
        has_new_result = context.history.states[State.COMPLETE] > last["results"]
        return int(last["decays"] + (has_new_result and last["index"] < np.nanmax(context.observations.scores)))
