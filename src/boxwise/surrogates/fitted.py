"""The models of one decision, each fitted to the history on first use."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from boxwise.history.history import History
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import CostModel, Data, Model, Posterior
from boxwise.models.gp.noise_average import NoiseAverage, repeats_differ
from boxwise.models.gp.objective import GP
from boxwise.models.gp.objective_prior import FITTED
from boxwise.models.gp.transfer import TransferBelief
from boxwise.spaces import Space
from boxwise.spaces.slices import slice_space
from boxwise.spaces.where import Where
from boxwise.surrogates.cost_fitting import CostFit
from boxwise.surrogates.costs import Costs, KnownCosts, LearnedCosts, ScaledCosts, relative_logs
from boxwise.surrogates.curves import StepCosts
from boxwise.surrogates.feasibility import Feasibility, PosteriorWithIncumbent, fit_feasibility
from boxwise.surrogates.front import FrontModel
from boxwise.surrogates.front_priors import prior_among_several, tied_at_best
from boxwise.surrogates.observations import Observations
from boxwise.surrogates.request import AskRequest
from boxwise.surrogates.reservation import Reservation

_N_INCUMBENT_CANDIDATES = 50  # the best results, among which the highest posterior mean is sought
_MAX_OVERHEAD_SHARE = 0.2  # of the time spent; if decisions take more, they switch to fast mode


def fit_objective(
    model: Model, history: History, observations: Observations, fast_mode: bool = False, objective: int = 0
) -> Posterior:
    """`objective` is a position among the study's objectives. Standard errors are those of the first."""
    numbers, scores = observations.scored(objective)
    features, costs = observations.features[numbers], _differing_costs(history, observations)
    layout, stderrs = history.space.layout, None if objective else observations.stderrs(numbers)
    prior = FITTED
    if history.has_several_objectives:
        scores = tied_at_best(scores)
        prior = prior_among_several(scores, observations.full_costs(numbers) if costs else np.full(len(scores), np.nan))
    name, sign = history.objectives[objective].name, history.objectives[objective].sign
    belief = observations.earlier.belief(features, scores, (name, sign) if objective else None)
    data = Data(features, scores, layout, fast_mode, sign, history.settings.seed, costs, stderrs, belief)
    data = replace(data, baseline=observations.baseline, region=observations.region)
    memo = history.memos.get(_memo_key(history, objective))
    if type(model) is not GP:  # a user's model may have state of its own
        return model.fit(data, memo)
    return observations.objective_fits[objective].of(data, (model, memo, prior), lambda: model.fit(data, memo, prior))


def _memo_key(history: History, objective: int) -> str:
    return f"objective {history.objectives[objective].name}" if objective else "objective"


def _differing_costs(history: History, observations: Observations) -> tuple[Array, Array] | None:
    numbers, costs = observations.costed()
    if not len(costs) or not np.ptp(costs) > 1e-12 * costs[0] or not _cost_matters(history):
        return None
    return observations.features[numbers], relative_logs(costs, float(costs.mean()))


def _cost_matters(history: History) -> bool:
    """Without a budget or a price, measured times are not modelled: their noise would stop a seed from repeating."""
    settings = history.settings
    is_requested = settings.cost_prior or settings.parts.get("cost_model")
    return bool(settings.budget or settings.min_gain_per_cost or is_requested) or not history.charged_overhead


@dataclass(frozen=True)
class Surrogates:
    """The models of the objective, the cost and feasibility, with the data and the request that they are for."""

    history: History
    observations: Observations
    model: Model
    cost_model: CostModel
    known_costs: KnownCosts | None
    request: AskRequest = field(default_factory=AskRequest)
    passes_where: Callable[[Array], Mask] | None = None  # the user's `where` condition
    formulas: Where | None = None  # the part of it that is given as text
    steps_of: Callable[[Array], Indices] | None = None  # the number of steps in a full run at each point
    is_multistage: bool = False  # the study has steps, and a policy that uses them
    unreserved_cost: float = 0.0  # what pending trials will cost beyond their `expected_cost`
    memo_updates: dict[str, Any] = field(default_factory=dict)  # state to store for later decisions

    @cached_property
    def space(self) -> Space:
        fixed = self.request.fixed
        return self.formulas.restrict(fixed) if self.formulas else slice_space(self.history.space, fixed)

    @cached_property
    def fast_mode(self) -> bool:
        """Whether to trade accuracy for speed. Decisions are made one at a time, so a slow one delays every worker."""
        history = self.history
        workers = 1 + sum(bool(grant.lease) for grant in history.pending.values())
        if workers > 1:  # time matters whatever the unit of cost, and a parallel search is not repeatable anyway
            recent = [trial for trial in history.trials[-4 * workers :] if trial.finished and trial.owner]
            running = sum((trial.finished or 0.0) - trial.started for trial in recent)
            if sum(trial.overhead for trial in recent) * workers > _MAX_OVERHEAD_SHARE * running:
                return True
        return history.charged_overhead * workers > _MAX_OVERHEAD_SHARE * history.spent and self.cost_matters

    @cached_property
    def cost_matters(self) -> bool:
        return _cost_matters(self.history)

    @cached_property
    def has_model(self) -> bool:
        """Whether two scores differ. Until then there is nothing to fit."""
        scores = self.observations.score_table
        scores = scores[~np.isnan(scores).any(axis=1)]
        return bool((scores != scores[:1]).any())

    @cached_property
    def objective(self) -> Posterior:
        observations = self.observations
        posterior = fit_objective(self.model, self.history, observations, self.fast_mode)
        if not observations.broke_constraint.any():
            return posterior
        # While no result is feasible, any feasible one is a gain, so the score to beat is the lowest.
        numbers, scores = observations.scored()
        is_feasible = ~observations.broke_constraint[numbers]
        sign, is_candidate = (1, is_feasible) if is_feasible.any() else (-1, ~is_feasible)
        top = numbers[is_candidate][np.argsort(-sign * scores[is_candidate], kind="stable")[:_N_INCUMBENT_CANDIDATES]]
        means = posterior.predict(observations.features[top]).mean
        return cast(Posterior, PosteriorWithIncumbent(posterior, sign * float((sign * means).max())))

    @cached_property
    def belief(self) -> TransferBelief | None:
        """What the earlier studies say about the objective, given the results so far. None without a warm start."""
        numbers, scores = self.observations.scored()
        return self.observations.earlier.belief(self.observations.features[numbers], scores)

    @cached_property
    def objectives(self) -> list[Posterior]:
        others = range(1, len(self.history.objectives))
        fitted = (fit_objective(self.model, self.history, self.observations, self.fast_mode, one) for one in others)
        return [self.objective, *fitted]

    def front(self, fantasize_pending: bool) -> FrontModel:
        """For a study with several objectives."""
        return self._fantasized_front if fantasize_pending and self.history.pending else self._front

    @cached_property
    def _front(self) -> FrontModel:
        return FrontModel.of(self.objectives, self.observations)

    @cached_property
    def _fantasized_front(self) -> FrontModel:
        return self._front.fantasize(self.observations.features[list(self.history.pending)])

    @property
    def noise_average(self) -> NoiseAverage | None:
        """The objective's posterior averaged over noise levels. Only the default GP has one. It takes several fits."""
        return getattr(self.objective, "noise_average", None) if self.has_model else None

    @cached_property
    def has_measured_noise(self) -> bool:
        """Whether a trial reported a standard error, or the same params gave different values."""
        numbers, scores = self.observations.scored()
        has_stderrs = self.observations.stderrs(numbers) is not None
        return has_stderrs or bool(repeats_differ(self.observations.features[numbers], scores).any())

    @cached_property
    def feasibility(self) -> Feasibility | None:
        feasibility = fit_feasibility(self.observations, self.history.memos.get("feasibility"))
        self.memo_updates.update({"feasibility": feasibility.memo} if feasibility else {})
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
    def costs(self) -> Costs:
        if self.known_costs is not None:
            return self.known_costs
        overdue = self.reservation.overdue_costs()
        return self._cost_fit.fit(overdue) if overdue else self._cost_fit.measured

    @property
    def step_costs(self) -> StepCosts:
        return self._cost_fit.step_costs

    @cached_property
    def reservation(self) -> Reservation:
        return Reservation(self._cost_fit, self.request, self.unreserved_cost)

    @cached_property
    def _cost_fit(self) -> CostFit:
        return CostFit(
            self.history,
            self.observations,
            self.cost_model,
            self.known_costs,
            self.steps_of,
            self.cost_matters,
            self.fast_mode,
        )

    def rng(self, purpose: str) -> np.random.Generator:
        """It depends only on the seed, the trial number and the purpose, so a reopened study repeats it."""
        history = self.history
        return np.random.default_rng([history.settings.seed, len(history.trials), zlib.crc32(purpose.encode())])

    def new_memos(self) -> dict[str, Any]:
        """The changed state of the models, the policy and the rules, to store for the next decision."""
        objective, costs = self.objective if self.has_fitted else None, vars(self).get("costs")
        costs = costs.whole if isinstance(costs, ScaledCosts) else costs
        fits = {"objective": objective, "cost": costs.log_cost if isinstance(costs, LearnedCosts) else None}
        fits |= {_memo_key(self.history, place): fit for place, fit in enumerate(vars(self).get("objectives", []))}
        memos = {role: fit.memo for role, fit in fits.items() if fit and fit.memo} | self.memo_updates
        return {key: memo for key, memo in memos.items() if memo != self.history.memos.get(key)}
