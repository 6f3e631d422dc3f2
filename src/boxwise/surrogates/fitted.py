"""The models of one decision, each fitted to the history on first use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from boxwise.history.history import History
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import CostModel, Data, Model, Posterior
from boxwise.models.gp.objective import GP
from boxwise.spaces import Space
from boxwise.spaces.slices import slice_space
from boxwise.surrogates.cost_fitting import CostFit
from boxwise.surrogates.costs import Costs, KnownCosts, LearnedCosts, ScaledCosts, relative_logs
from boxwise.surrogates.curves import LATER_STEPS_SD, CostCurve
from boxwise.surrogates.elapsed import elapsed_costs
from boxwise.surrogates.feasibility import Feasibility, PosteriorWithIncumbent, fit_feasibility
from boxwise.surrogates.observations import Observations
from boxwise.surrogates.pending import PendingCosts, ProbedRegions
from boxwise.values import Params

_CONTENDERS = 50
_NOISE_SAMPLE = 50  # measured trials, at which a cost model's spread is mostly noise
_PENDING_FIT = 0.9  # the probability that pending trials stay within what is reserved for them
_OVERHEAD_SHARE = 0.2  # of timed spend; above it, decisions turn thrifty


def fit_objective(model: Model, history: History, observations: Observations, fast_mode: bool = False) -> Posterior:
    numbers, scores = observations.scored()
    features, costs = observations.features[numbers], _differing_costs(history, observations)
    data = Data(features, scores, history.space.layout, fast_mode, history.sign, history.settings.seed, costs)
    memo = history.memos.get("objective")
    if type(model) is not GP:  # a user's model may have state of its own
        return model.fit(data, memo)
    return observations.objective_fit.of(data, (model, memo), lambda: model.fit(data, memo))


def _differing_costs(history: History, observations: Observations) -> tuple[Array, Array] | None:
    numbers, costs = observations.costed()
    if not len(costs) or not np.ptp(costs) > 1e-12 * costs[0] or not _cost_matters(history):
        return None
    return observations.features[numbers], relative_logs(costs, float(costs.mean()))


def _cost_matters(history: History) -> bool:
    """With no budget and no price, the clock's jitter would only keep a seed from repeating its run."""
    settings = history.settings
    is_asked_for = settings.cost_prior or settings.parts.get("cost_model")
    return bool(settings.budget or settings.min_gain_per_cost or is_asked_for) or not history.charged_overhead


@dataclass(frozen=True)
class AskRequest:
    """What the caller of `ask` can take on."""

    owner: str | None = None
    fixed: Params = field(default_factory=dict)
    new: bool = True
    resumable: frozenset[int] | None = None  # the paused runs that could ever go on; None for all
    whole: bool = False
    interruptible: bool = False  # the caller ends running trials once the budget is used up
    handed_out: frozenset[int] = frozenset()  # the pending trials that this process gave out


@dataclass(frozen=True)
class Surrogates:
    history: History
    observations: Observations
    model: Model
    cost_model: CostModel
    known_costs: KnownCosts | None
    request: AskRequest = field(default_factory=AskRequest)
    passes_where: Callable[[Array], Mask] | None = None  # the user's own condition on points
    steps_of: Callable[[Array], Indices] | None = None  # in a full run at each point
    is_multistage: bool = False  # the study has steps, and a policy that uses them
    unreserved_cost: float = 0.0  # what pending trials will cost beyond their quotes
    remembered: dict[str, Any] = field(default_factory=dict)  # by the policy and the stopping rules
    signals: dict[str, float] = field(default_factory=dict)  # for the log of the trial that this decision starts

    @cached_property
    def space(self) -> Space:
        return slice_space(self.history.space, self.request.fixed)

    @cached_property
    def fast_mode(self) -> bool:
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
        return _cost_matters(self.history)

    @cached_property
    def objective(self) -> Posterior:
        observations = self.observations
        posterior = fit_objective(self.model, self.history, observations, self.fast_mode)
        if not observations.broke_constraint.any():
            return posterior
        # While no result is feasible, any that is would be a gain, so the score to beat is the lowest.
        numbers, scores = observations.scored()
        is_feasible = ~observations.broke_constraint[numbers]
        sign, contends = (1, is_feasible) if is_feasible.any() else (-1, ~is_feasible)
        contenders = numbers[contends][np.argsort(-sign * scores[contends], kind="stable")[:_CONTENDERS]]
        means = posterior.predict(observations.features[contenders]).mean
        return cast(Posterior, PosteriorWithIncumbent(posterior, sign * float((sign * means).max())))

    @cached_property
    def feasibility(self) -> Feasibility | None:
        feasibility = fit_feasibility(self.observations, self.history.memos.get("feasibility"))
        self.remembered.update({"feasibility": feasibility.memo} if feasibility else {})
        return feasibility

    @property
    def has_fitted(self) -> bool:
        return "objective" in vars(self)

    def posterior(self, fantasize_pending: bool) -> Posterior:
        return self._fantasized if fantasize_pending and self.history.pending else self.objective

    @cached_property
    def _fantasized(self) -> Posterior:
        return self.objective.fantasize(self.observations.features[list(self.history.pending)])

    @cached_property
    def available(self) -> float:
        """The most that the next trial may cost, once enough is reserved for the pending ones."""
        history = self.history
        if not self._has_uncertain_pending or not history.settings.budget:
            return history.available - self.unreserved_cost
        unreserved_cost = history.available + sum(
            history.trials[number].expected_cost or 0.0 for number in history.pending
        )
        if self._pending_costs is None:
            return unreserved_cost - float(np.nansum(self._elapsed))
        # A trial that can be ended cannot break the budget, so it need not hold up the other workers.
        return unreserved_cost - self._pending_costs.total(0.5 if self.request.interruptible else _PENDING_FIT)

    @cached_property
    def probed(self) -> ProbedRegions | None:
        """Where a second trial would double a risk to the budget that a pending one is already taking."""
        if not self._has_uncertain_pending or not self.history.settings.budget:
            return None
        features = self.observations.features
        return ProbedRegions.by(
            features[list(self.history.pending)], self._measured_features, self.history.space.layout
        )

    @cached_property
    def costs(self) -> Costs:
        if self.known_costs is not None:
            return self.known_costs
        pending, trials = self._pending_costs, self.history.trials
        if pending is None or not pending.is_overdue.any():
            return self._measured_costs
        likely = zip(
            self.history.pending, (pending.medians() / self._granted_shares).tolist(), pending.is_overdue, strict=True
        )
        return self._fit_costs({n: cost for n, cost, is_late in likely if is_late and not trials[n].curve})

    @cached_property
    def _measured_costs(self) -> Costs:
        return self._fit_costs({})

    def _fit_costs(self, overdue: dict[int, float]) -> Costs:
        fit = CostFit(self.history, self.observations, self.cost_model, self.cost_matters, self.fast_mode, overdue)
        if self.steps_of is not None and len(self.step_costs[1]):
            return fit.of_runs(*self.step_costs, self.steps_of)
        return fit.of_trials()

    @property
    def _has_uncertain_pending(self) -> bool:
        settings = self.history.settings
        has_limit = settings.budget or settings.min_gain_per_cost
        return bool(self.history.pending and has_limit) and not settings.cost_is_known

    @cached_property
    def _elapsed(self) -> Array:
        return elapsed_costs(self.history, self.request.handed_out)

    @cached_property
    def _measured_features(self) -> Array:
        numbers = self.observations.costed()[0]
        numbers = np.union1d(numbers, self.step_costs[1]) if self.steps_of else numbers
        earlier = self.history.space.encode([params for params, _ in self.history.settings.cost_prior or []])
        return np.vstack([earlier, self.observations.features[numbers]])

    @cached_property
    def _granted_shares(self) -> Array:
        """The work up to the end of each pending grant, over that of the longest run."""
        history = self.history
        if self.steps_of is None:
            return np.ones(len(history.pending))
        work, longest = self.step_costs[0].work, max(history.most_steps, 1)
        return work(np.array([history.trials[n].until or longest for n in history.pending])) / work(np.array(longest))

    @cached_property
    def _pending_costs(self) -> PendingCosts | None:
        """None unless costs are learned, and something has been."""
        if not self._has_uncertain_pending:
            return None
        history, costs = self.history, self._measured_costs
        trials = [history.trials[number] for number in history.pending]
        features = self.observations.features[list(history.pending)]
        whole = costs.whole if isinstance(costs, ScaledCosts) else costs
        log, predicted, _ = whole.predict(features, features)  # learned costs read only the features
        if not predicted.all():
            return None
        is_resumed = np.array([bool(trial.curve and trial.expected_cost) for trial in trials])
        predicted = np.where(is_resumed, [t.expected_cost or 0.0 for t in trials], predicted * self._granted_shares)
        sd, measured = np.where(is_resumed, LATER_STEPS_SD, log.sd), self._measured_features[-_NOISE_SAMPLE:]
        noise = float(whole.predict(measured, measured).log.sd.min(initial=np.inf))
        return PendingCosts(predicted, sd, noise, self._elapsed, len(self._measured_features))

    @cached_property
    def step_costs(self) -> tuple[CostCurve, Indices, Array]:
        """How cost builds up along a run, the runs whose steps have a cost, and each one's cost for a unit of work."""
        history, known = self.history, self.known_costs
        cost_curve, numbers, levels = self.observations.curves.costs(self.cost_matters and known is None)
        if known is None:
            return cost_curve, numbers, levels
        runs = [history.trials[number] for number in sorted({*numbers.tolist(), *history.paused})]
        runs = [run for run in runs if not history.was_reshaped or history.space.holds(run.params, run.row)]
        levels = known.running_cost([dict(run.params) for run in runs]) / [run.steps or 1 for run in runs]
        return cost_curve, np.array([run.number for run in runs], dtype=np.intp), levels

    def new_memos(self) -> dict[str, Any]:
        """What the fits and parts want logged for the next decision."""
        objective, costs = self.objective if self.has_fitted else None, vars(self).get("costs")
        costs = costs.whole if isinstance(costs, ScaledCosts) else costs
        fits = {"objective": objective, "cost": costs.log_cost if isinstance(costs, LearnedCosts) else None}
        memos = {role: fit.memo for role, fit in fits.items() if fit and fit.memo} | self.remembered
        return {key: memo for key, memo in memos.items() if memo != self.history.memos.get(key)}
