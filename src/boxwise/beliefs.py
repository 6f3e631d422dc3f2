"""The models of one decision, each fitted to the history on first use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxwise.costs import Costs, EqualCosts, KnownCosts, LearnedCosts, relative_logs
from boxwise.history import History
from boxwise.models.base import CostModel, Data, Memo, Model, Posterior
from boxwise.numerics import Array
from boxwise.observations import Observations

_OVERHEAD_SHARE = 0.2  # of timed spend; above it, decisions turn thrifty


def fit_objective(model: Model, history: History, observations: Observations, thrifty: bool = False) -> Posterior:
    numbers, scores = observations.scored()
    data = Data(observations.features[numbers], scores, history.space.layout, thrifty)
    return model.fit(data, history.memos.get("objective"))


@dataclass(frozen=True)
class Beliefs:
    history: History
    observations: Observations
    model: Model
    cost_model: CostModel
    known_costs: KnownCosts | None

    @cached_property
    def thrifty(self) -> bool:
        history = self.history
        return history.charged_overhead > _OVERHEAD_SHARE * history.spent and self.cost_matters

    @cached_property
    def cost_matters(self) -> bool:
        """With no budget and no price, the clock's jitter would only keep a seed from repeating its run."""
        settings = self.history.settings
        return bool(settings.budget or settings.min_gain_per_cost) or not self.history.charged_overhead

    @cached_property
    def objective(self) -> Posterior:
        return fit_objective(self.model, self.history, self.observations, self.thrifty)

    def posterior(self, expects_pending: bool) -> Posterior:
        return self._expectant if expects_pending and self.history.pending else self.objective

    @cached_property
    def _expectant(self) -> Posterior:
        return self.objective.expecting(self.observations.features[list(self.history.pending)])

    @cached_property
    def available(self) -> float:
        return self.history.available

    @cached_property
    def costs(self) -> Costs:
        if self.known_costs is not None:
            return self.known_costs
        numbers, costs = self.observations.costed()
        if len(costs) == 0:
            return EqualCosts(None)
        costs = costs + self.history.charged_overhead / len(self.history.trials)
        usual = float(costs.mean())
        if usual == 0 or not self.cost_matters or self._is_constant(costs, self.observations.features[numbers]):
            return EqualCosts(usual)
        space = self.history.space
        data = Data(self.observations.features[numbers], relative_logs(costs, usual), space.layout, self.thrifty)
        return LearnedCosts(space, self.cost_model.fit(data, self.history.memos.get("cost")), usual)

    def _is_constant(self, costs: Array, features: Array) -> bool:
        """Equal costs show little until every parameter has varied; but at the end, doubt would waste a trial."""
        if len(costs) < 2 or np.ptp(costs) > 1e-12 * costs[0]:
            return False
        has_varied = len(costs) >= 5 and np.ptp(features, axis=0).min() > 0.3
        return bool(has_varied or self.available < 1.5 * costs[0])

    def new_memos(self) -> dict[str, Memo]:
        """What the fits made so far want logged for the next decision."""
        objective, costs = vars(self).get("objective"), vars(self).get("costs")
        fits = {"objective": objective, "cost": costs.log_cost if isinstance(costs, LearnedCosts) else None}
        return {role: fit.memo for role, fit in fits.items() if fit and fit.memo != self.history.memos.get(role)}
