"""The models of one decision, each fitted to the history on first use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.special import erfcx

from boxwise.inference.costs import Costs, EqualCosts, KnownCosts, LearnedCosts, ScaledCosts, relative_logs
from boxwise.inference.curves import Profile
from boxwise.inference.feasibility import Feasibility, WithBest, fit_feasibility
from boxwise.inference.observations import Observations
from boxwise.inference.slices import sliced
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import CostModel, Data, Model, Posterior
from boxwise.record.history import History
from boxwise.spaces import Space
from boxwise.values import Params

_CONTENDERS = 50
_BEYOND_TIMEOUT = 0.3  # in log cost, at least: the model had no reason to expect the first timeout
_FREE = 1e-6  # of the usual cost
_OVERHEAD_SHARE = 0.2  # of timed spend; above it, decisions turn thrifty


def fit_objective(model: Model, history: History, observations: Observations, thrifty: bool = False) -> Posterior:
    numbers, scores = observations.scored()
    data = Data(
        observations.features[numbers], scores, history.space.layout, thrifty, history.sign, history.settings.seed
    )
    return model.fit(data, history.memos.get("objective"))


@dataclass(frozen=True)
class Request:
    """What the caller of `ask` can take on."""

    owner: str | None = None
    fixed: Params = field(default_factory=dict)
    new: bool = True
    resumable: frozenset[int] | None = None  # the paused runs that could ever go on; None for all
    whole: bool = False


@dataclass(frozen=True)
class Beliefs:
    history: History
    observations: Observations
    model: Model
    cost_model: CostModel
    known_costs: KnownCosts | None
    request: Request = field(default_factory=Request)
    permits: Callable[[Array], Mask] | None = None  # the user's own condition on points
    steps_of: Callable[[Array], Indices] | None = None  # in a full run at each point
    pauses: bool = False  # the study has steps, and a policy that uses them
    remembered: dict[str, Any] = field(default_factory=dict)  # by the policy and the stopping rules
    signals: dict[str, float] = field(default_factory=dict)  # for the log of the trial that this decision starts

    @cached_property
    def space(self) -> Space:
        return sliced(self.history.space, self.request.fixed)

    @cached_property
    def thrifty(self) -> bool:
        """Decisions are made one at a time, so with many workers each second of deciding holds up that many."""
        history = self.history
        workers = 1 + sum(bool(grant.lease) for grant in history.pending.values())
        if workers > 1:  # the clock counts whatever the unit of cost, and such a search does not repeat anyway
            recent = [trial for trial in history.trials[-4 * workers :] if trial.finished and trial.owner]
            running = sum((trial.finished or 0.0) - trial.started for trial in recent)
            if sum(trial.overhead for trial in recent) * workers > _OVERHEAD_SHARE * running:
                return True
        return history.charged_overhead * workers > _OVERHEAD_SHARE * history.spent and self.cost_matters

    @cached_property
    def cost_matters(self) -> bool:
        """With no budget and no price, the clock's jitter would only keep a seed from repeating its run."""
        settings = self.history.settings
        return bool(settings.budget or settings.min_gain_per_cost) or not self.history.charged_overhead

    @cached_property
    def objective(self) -> Posterior:
        observations = self.observations
        posterior = fit_objective(self.model, self.history, observations, self.thrifty)
        if not observations.broke_constraint.any():
            return posterior
        scores = np.where(observations.broke_constraint, np.nan, observations.scores)
        has_any = not np.isnan(scores).all()
        numbers = np.argsort(-scores if has_any else observations.scores, kind="stable")[:_CONTENDERS]
        means = posterior.predict(
            observations.features[numbers[~np.isnan(scores[numbers])] if has_any else numbers]
        ).mean
        return cast(Posterior, WithBest(posterior, float(means.max() if has_any else means.min())))

    @cached_property
    def feasibility(self) -> Feasibility | None:
        feasibility = fit_feasibility(self.observations, self.history.memos.get("feasibility"))
        self.remembered.update({"feasibility": feasibility.memo} if feasibility else {})
        return feasibility

    @property
    def has_fitted(self) -> bool:
        return "objective" in vars(self)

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
        if self.steps_of is not None and len(self.step_costs[1]):
            return self._by_length(self.steps_of)
        numbers, costs = self.observations.costed()
        features = self.observations.features[numbers]
        costs = costs + self.history.charged_overhead / max(len(self.history.trials), 1)
        if self.history.settings.cost_prior:
            features, costs = self._with_earlier_study(features, costs)
        if len(costs) == 0:
            return EqualCosts(None)
        if not costs.any() or not self.cost_matters or self._is_constant(costs, features):
            return EqualCosts(float(costs.mean()))
        return self._with_timeouts(features, costs)

    def _with_timeouts(self, features: Array, costs: Array) -> LearnedCosts:
        """A trial that was cut off counts at the cost to expect of it, given that it cost more than it did."""
        learned, (numbers, bounds) = self._learned(features, costs), self.observations.timeouts()
        if not len(numbers):
            return learned
        cut_off, floors = self.observations.features[numbers], relative_logs(bounds, learned.unit)
        mean, sd, *_ = learned.log_cost.predict(cut_off)
        expected = mean + sd * np.sqrt(2 / np.pi) / erfcx(np.maximum((floors - mean) / sd, -20) / np.sqrt(2))
        bounds = learned.unit * np.exp(np.maximum(expected, floors + _BEYOND_TIMEOUT))
        return self._learned(np.vstack([features, cut_off]), np.concatenate([costs, bounds]))

    @cached_property
    def step_costs(self) -> tuple[Profile, Indices, Array]:
        return self.observations.curves.costs(self.cost_matters)

    def _by_length(self, steps_of: Callable[[Array], Indices]) -> Costs:
        """Unfinished runs count too, each as if it ran as long as the longest."""
        profile, numbers, levels = self.step_costs
        longest = float(profile.work(np.array(self.history.most_steps)))
        features, costs = self.observations.features[numbers], levels * longest
        if self.history.settings.cost_prior:
            features, costs = self._with_earlier_study(features, costs)
        is_equal = not costs.any() or not self.cost_matters or self._is_constant(costs, features)
        inner = EqualCosts(float(costs.mean())) if is_equal else self._learned(features, costs)
        return ScaledCosts(inner, lambda points: profile.work(steps_of(points)) / longest)

    def _learned(self, features: Array, costs: Array) -> LearnedCosts:
        space, usual = self.history.space, float(costs.mean())
        # A free trial has no log. Counting it as far cheaper than any other would make every slope absurd.
        costs = np.maximum(costs, costs[costs > _FREE * usual].min() / 10)
        data = Data(features, relative_logs(costs, usual), space.layout, self.thrifty)
        return LearnedCosts(space, self.cost_model.fit(data, self.history.memos.get("cost")), usual)

    def _with_earlier_study(self, features: Array, costs: Array) -> tuple[Array, Array]:
        """Its costs join ours, rescaled by one factor, since the data or the machine may have changed."""
        params, their_costs = zip(*self.history.settings.cost_prior or [], strict=True)
        their_features, scaled = self.history.space.encode(list(params)), np.array(their_costs)
        if costs.any():
            earlier = self._learned(their_features, scaled)
            predicted = earlier.unit * np.exp(earlier.log_cost.predict(features[costs > 0]).mean)
            scaled = scaled * np.median(costs[costs > 0] / predicted)
        return np.vstack([their_features, features]), np.concatenate([scaled, costs])

    def _is_constant(self, costs: Array, features: Array) -> bool:
        """Equal costs show little until every parameter has varied; but at the end, doubt would waste a trial."""
        if len(costs) < 2 or len(self.observations.timeouts()[0]) or np.ptp(costs) > 1e-12 * costs[0]:
            return False
        has_varied = len(costs) >= 5 and np.ptp(features, axis=0).min() > 0.3
        return bool(has_varied or self.available < 1.5 * costs[0])

    def new_memos(self) -> dict[str, Any]:
        """What the fits and parts want logged for the next decision."""
        objective, costs = self.objective if self.has_fitted else None, vars(self).get("costs")
        costs = costs.whole if isinstance(costs, ScaledCosts) else costs
        fits = {"objective": objective, "cost": costs.log_cost if isinstance(costs, LearnedCosts) else None}
        memos = {role: fit.memo for role, fit in fits.items() if fit and fit.memo} | self.remembered
        return {key: memo for key, memo in memos.items() if memo != self.history.memos.get(key)}
