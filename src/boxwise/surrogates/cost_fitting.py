"""Fit the cost model to the costs of earlier trials."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import erfcx

from boxwise.history.history import History
from boxwise.history.trials import State
from boxwise.maths.numerics import Array, Indices
from boxwise.models.base import CostModel, Data
from boxwise.surrogates.costs import Costs, EqualCosts, KnownCosts, LearnedCosts, ScaledCosts, relative_logs
from boxwise.surrogates.curves import StepCosts
from boxwise.surrogates.earlier_costs import corrected_costs
from boxwise.surrogates.observations import Observations

_MIN_TIMEOUT_EXCESS = 0.3  # in log cost, over the cost at the timeout: the model cannot foresee the first one
_MAX_EARLIER_SHARE = 0.25  # of the budget, for the typical cost in earlier studies to be taken as it is
_NEGLIGIBLE_COST = 1e-6  # of the mean cost


@dataclass(frozen=True)
class CostFit:
    history: History
    observations: Observations
    model: CostModel
    known_costs: KnownCosts | None
    steps_of: Callable[[Array], Indices] | None
    cost_matters: bool
    fast_mode: bool

    @cached_property
    def measured(self) -> Costs:
        """The fit to measured costs alone."""
        return self.fit({})

    def fit(self, overdue: dict[int, float]) -> Costs:
        """`overdue` adds the likely full cost of each pending trial that is running late."""
        if self.steps_of is not None and len(self.step_costs.numbers):
            return self._fit_runs(self.steps_of, overdue)
        numbers, costs = self.observations.costed()
        costs = costs + self.history.charged_overhead / max(len(self.history.trials), 1)
        return self._fitted(numbers, costs, overdue, self._with_timeouts)

    @cached_property
    def step_costs(self) -> StepCosts:
        history, known = self.history, self.known_costs
        measured = self.observations.curves.costs(self.cost_matters and known is None)
        if known is None:
            return measured
        runs = [history.trials[number] for number in sorted({*measured.numbers.tolist(), *history.paused})]
        runs = [run for run in runs if not history.was_reshaped or history.space.contains(run.params, run.row)]
        per_step = known.running_cost([dict(run.params) for run in runs]) / [run.steps or 1 for run in runs]
        return StepCosts(measured.curve, np.array([run.number for run in runs], dtype=np.intp), per_step)

    def _fit_runs(self, steps_of: Callable[[Array], Indices], overdue: dict[int, float]) -> Costs:
        """Each run counts as if it ran as long as the longest: unfinished ones too, and results that have no curve."""
        cost_curve, numbers, cost_per_work = self.step_costs
        history, longest = self.history, float(cost_curve.work(np.array(self.history.most_steps)))
        whole = [
            trial
            for trial in (history.trials[number] for number in np.setdiff1d(self.observations.costed()[0], numbers))
            if trial.state == State.COMPLETE and not trial.curve and history.space.contains(trial.params, trial.row)
        ]
        if whole:
            steps = steps_of(history.space.locate([trial.params for trial in whole], [trial.row for trial in whole]))
            numbers = np.concatenate([[trial.number for trial in whole], numbers])
            cost_per_work = np.concatenate(
                [np.array([trial.cost for trial in whole]) / cost_curve.work(steps), cost_per_work]
            )
        at_longest = self._fitted(numbers, cost_per_work * longest, overdue, self._learned)
        return ScaledCosts(at_longest, lambda points: cost_curve.work(steps_of(points)) / longest)

    def _fitted(
        self, numbers: Indices, costs: Array, overdue: dict[int, float], learn: Callable[[Array, Array], LearnedCosts]
    ) -> Costs:
        features = self.observations.features[[*numbers, *overdue]]
        costs = np.append(costs, [*overdue.values()])
        if earlier := self.observations.earlier.costs:
            features, costs = self._with_earlier_studies(earlier, features, costs)
        if len(costs) == 0:
            return EqualCosts(None)
        if not costs.any() or not self.cost_matters or self._is_constant(features, costs):
            return EqualCosts(float(costs.mean()))
        return learn(features, costs)

    def _learned(self, features: Array, costs: Array) -> LearnedCosts:
        space, mean_cost = self.history.space, float(costs.mean())
        # A free trial has no log. A tiny cost in its place would distort every slope, so use a moderate one.
        costs = np.maximum(costs, costs[costs > _NEGLIGIBLE_COST * mean_cost].min() / 10)
        data = Data(features, relative_logs(costs, mean_cost), space.layout, self.fast_mode)
        return LearnedCosts(space, self.model.fit(data, self.history.memos.get("cost")), mean_cost)

    def _with_timeouts(self, features: Array, costs: Array) -> LearnedCosts:
        """A timeout is a censored cost. It counts at its expected cost, given that this is above what was spent."""
        learned, (numbers, bounds) = self._learned(features, costs), self.observations.timeouts()
        if not len(numbers):
            return learned
        timed_out, log_bounds = self.observations.features[numbers], relative_logs(bounds, learned.unit)
        mean, sd, *_ = learned.log_cost.predict(timed_out)
        expected = mean + sd * np.sqrt(2 / np.pi) / erfcx(np.maximum((log_bounds - mean) / sd, -20) / np.sqrt(2))
        bounds = learned.unit * np.exp(np.maximum(expected, log_bounds + _MIN_TIMEOUT_EXCESS))
        return self._learned(np.vstack([features, timed_out]), np.concatenate([costs, bounds]))

    def _with_earlier_studies(self, earlier: tuple[Array, Array], features: Array, costs: Array) -> tuple[Array, Array]:
        """Add the costs of earlier studies, corrected by those of this one."""
        history, (earlier_features, earlier_costs) = self.history, earlier
        if costs.any():
            earlier_costs = corrected_costs(history.space.layout, earlier, features[costs > 0], costs[costs > 0])
        elif not history.settings.cost_prior and np.median(earlier_costs) > _MAX_EARLIER_SHARE * history.remaining:
            return features, costs  # they may be in another unit, and must not keep the first trial from running
        return np.vstack([earlier_features, features]), np.concatenate([earlier_costs, costs])

    def _is_constant(self, features: Array, costs: Array) -> bool:
        """Whether to treat all costs as equal.

        Equal costs prove little until every parameter has varied. But at the end of the budget, a margin for
        uncertainty would waste the last trial.
        """
        if len(costs) < 2 or len(self.observations.timeouts()[0]) or np.ptp(costs) > 1e-12 * costs[0]:
            return False
        has_varied = len(costs) >= 5 and np.ptp(features, axis=0).min() > 0.3
        left = self.history.remaining - len(self.history.pending) * costs[0]
        return bool(has_varied or left < 1.5 * costs[0])
