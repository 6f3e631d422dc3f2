"""Expected improvement, with and without regard to cost."""

from dataclasses import dataclass
from functools import partial

from boxwise.context import Context, Score, lift
from boxwise.formulas import log_expected_improvement, log_improvement_per_cost
from boxwise.policies.scored import ScoredPolicy


@dataclass(frozen=True)
class LogEI(ScoredPolicy):
    """Expected improvement. Cost only rules out what the budget cannot pay for."""

    def score(self, context: Context) -> Score:
        return lift(lambda mean, sd, _: log_expected_improvement(mean, sd, context.objective.best))


@dataclass(frozen=True)
class EIPerCost(ScoredPolicy):
    """Expected improvement over expected cost."""

    def score(self, context: Context) -> Score:
        return lift(partial(log_improvement_per_cost, best=context.objective.best))
