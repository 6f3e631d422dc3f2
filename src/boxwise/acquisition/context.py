"""Everything that one decision may see. Fits and candidate points are made on first use, and then shared."""

import zlib
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from boxwise.acquisition import optimize
from boxwise.acquisition.optimize import OptimizerEffort, Optimum
from boxwise.acquisition.scores import AcquisitionFunction, Outlook, acquisition_from_formula
from boxwise.history.history import History
from boxwise.history.trials import State, StopReason
from boxwise.maths.formulas import log_expected_improvement
from boxwise.maths.numerics import Array, Indices, Scores, round_mantissa
from boxwise.models.base import JointPosterior, Posterior
from boxwise.spaces import LocalSampling, Space
from boxwise.surrogates.costs import Costs, relative_logs
from boxwise.surrogates.fitted import AskRequest, Surrogates
from boxwise.surrogates.observations import Observations
from boxwise.surrogates.runs import Runs, RunSurrogates
from boxwise.values import count_of

_LEAST_CHANCE = 0.75  # of a usable result, as a share of the best chance on offer
_SUPPORT = 512  # more points at which to look for a drawn function's maximum
_REAL_SEARCH = 6  # results
_LEADERS = 3  # the best trials, around which local candidates are drawn


@dataclass(frozen=True)
class SearchEffort:
    """How hard to search: score all points if there are at most `listed`, else `spread` and `local` ones."""

    max_enumerated: int
    n_global: int
    n_local: int
    optimizer_effort: OptimizerEffort


FAST_EFFORT = SearchEffort(256, 64, 64, OptimizerEffort(starts=2, n_local_steps=1, n_gradient_steps=3))
DEFAULT_EFFORT = SearchEffort(2048, 160, 160, OptimizerEffort(starts=4, n_local_steps=3, n_gradient_steps=6))
MULTISTAGE_EFFORT = SearchEffort(512, 160, 160, DEFAULT_EFFORT.optimizer_effort)  # a run takes several decisions
THOROUGH_EFFORT = SearchEffort(200_000, 2048, 1024, OptimizerEffort(starts=12, n_local_steps=10, n_gradient_steps=20))


@dataclass(frozen=True)
class Context:
    """Scores are in the model's units, where larger is better, and costs are in `costs.unit`."""

    surrogates: Surrogates
    effort: SearchEffort
    fantasize_pending: bool = True  # count on pending trials to come back as predicted, and so look elsewhere
    given: Array | None = None  # candidates to use in place of a sample
    relax_budget: bool = False  # nothing is sure to fit the budget, so allow what is expected to fit with room to spare
    floor: float = -np.inf  # on the log chance of a usable result
    avoids_probed: bool = False  # start no second trial where a pending one is the first to measure cost

    @property
    def history(self) -> History:
        return self.surrogates.history

    @property
    def space(self) -> Space:
        return self.surrogates.space

    @property
    def observations(self) -> Observations:
        return self.surrogates.observations

    @property
    def costs(self) -> Costs:
        return self.surrogates.costs

    @property
    def objective(self) -> Posterior:
        return self.surrogates.posterior(self.fantasize_pending)

    @property
    def joint(self) -> JointPosterior:
        """The objective's posterior, for parts that have checked `needs_joint_model`."""
        return cast(JointPosterior, self.objective)

    @cached_property
    def runs(self) -> RunSurrogates:
        """In a study with steps, what the learning curves say."""
        return RunSurrogates(self.surrogates, self.fantasize_pending)

    @cached_property
    def new_runs(self) -> Runs:
        return self.runs.new(self.candidates.points, self.candidates.cost)[self.candidates.new]

    @property
    def request(self) -> AskRequest:
        return self.surrogates.request

    @property
    def is_multistage(self) -> bool:
        return self.surrogates.is_multistage

    @property
    def available(self) -> float:
        return self.surrogates.available

    @cached_property
    def log_available(self) -> float:
        """The log of what may still be spent; infinite without a budget."""
        return float(relative_logs(np.array(self.available), self.costs.unit))

    @cached_property
    def spent_share(self) -> float:
        """Of the budget; 0 without one."""
        return float(round_mantissa(np.array(self.history.spent / (self.history.settings.budget or np.inf))))

    def log_rate(self, rate: float | None) -> float:
        """The log of a rate in the user's objective units for each of their units of cost; minus infinity for none."""
        return (
            float(np.log(round_mantissa(np.clip(rate * self.costs.unit / self.objective.unit, 1e-300, 1e100))))
            if rate
            else -np.inf
        )

    @property
    def dimensions(self) -> int:
        return len(self.space.layout.names)

    @property
    def n_model_trials(self) -> int:
        """The number of results that the policy chose, after its initial design."""
        return self.history.n_model_trials

    @property
    def log_ei(self) -> AcquisitionFunction:
        best = self.objective.best
        return acquisition_from_formula(lambda mean, sd, _: log_expected_improvement(mean, sd, best))

    @cached_property
    def has_model(self) -> bool:
        """Whether the scores differ, without which there is nothing to learn from."""
        scores = self.observations.scores
        return self.history.states[State.COMPLETE] >= 2 and bool(np.fmax.reduce(scores) > np.fmin.reduce(scores))

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream that depends on the seed, the trial and the purpose alone, so a reopened study repeats it."""
        history = self.history
        return np.random.default_rng([history.settings.seed, len(history.trials), zlib.crc32(purpose.encode())])

    def remember(self, owner: object, state: Any) -> None:
        """Keep JSON for later decisions. It is logged with the trial that this one starts, so it survives a restart."""
        self.surrogates.remembered[_key(owner)] = state

    def recall(self, owner: object, default: Any = None) -> Any:
        """What `owner` asked to keep in an earlier decision."""
        return self.history.memos.get(_key(owner), default)

    def out_of_budget(self, problem: str | None = None, needed: float | None = None) -> StopReason:
        """The reason to give when what is left of the budget, if anything, has this problem."""
        history = self.history
        budget, left, amount = history.settings.budget or np.inf, history.remaining, history.format_cost
        if problem:
            text = f"the budget of {amount(budget)} has {amount(left)} left, which {problem}"
        else:
            text = f"the budget of {amount(budget)} is spent" + (
                f", with an overshoot of {amount(-left)}" if left else ""
            )
        if not (complete := history.states[State.COMPLETE]) or complete + len(history.paused) < _REAL_SEARCH:
            text += f"; with {count_of(complete, 'result')} there was no real search, so raise the budget"
        return StopReason(
            text, "budget", {"budget": budget, "spent": history.spent, "overshoot": max(-left, 0.0), "needed": needed}
        )

    def allowed_among(self, points: Array) -> Outlook:
        """These points if any is allowed, and otherwise the candidates."""
        outlook = self.outlook(points)
        return outlook if outlook.allowed.any() else self.candidates

    def cost_to_start(self, outlook: Outlook, median: bool = False) -> Array:
        """What starting at each point may cost. A run that can pause risks only its first step and purchases."""
        steps_of, known = self.surrogates.steps_of, self.surrogates.known_costs
        needed = outlook.cost.median if median else outlook.cost.needed
        if not self.is_multistage or steps_of is None:
            return needed
        upfront = known.purchase_cost_at(outlook.points) if known else 0.0
        return (needed - upfront) / steps_of(outlook.points) + upfront

    def with_candidates(self, *points: Array) -> "Context":
        return replace(self, given=np.vstack([self.candidates.points, *points]))

    @cached_property
    def support(self) -> Array:
        """Features that stand for the whole space, tried or not, when asking where a maximum is."""
        more = [] if self.is_enumerated else [self.space.sample(self.rng("support"), _SUPPORT)]
        everywhere = self._everything if self._everything is not None else np.vstack([self.candidates.points, *more])
        return np.vstack([self.space.features(everywhere), self.observations.features[self._ranked[:_SUPPORT]]])

    def sample_maxima(self, count: int, features: Array | None = None) -> Array:
        """The maxima of functions drawn from the posterior. Each is at least the highest mean, as the true one is."""
        features = self.support if features is None else features
        maxima: Array = self.objective.paths(self.rng("maxima"), count)(features, False)[0].max(axis=0)
        return np.maximum(maxima, float(self.objective.predict(features).mean.max()) + 1e-4)

    def outlook(self, points: Array, gradient: bool = False) -> Outlook:
        return Outlook(
            self.surrogates, points, gradient, self.fantasize_pending, self.relax_budget, self.floor, self.avoids_probed
        )

    def likely_feasible(self) -> "Context":
        """Leaving out points that are likely to fail or to break a constraint."""
        if self.surrogates.feasibility is None:
            return self
        candidates = self.candidates
        return replace(self, floor=self.min_log_feasibility(candidates.log_feasibility.values[candidates.allowed]))

    @staticmethod
    def min_log_feasibility(on_offer: Array) -> float:
        return float(on_offer.max(initial=-np.inf) + np.log(_LEAST_CHANCE))

    def thorough(self) -> "Context":
        return replace(self, effort=THOROUGH_EFFORT, given=None)

    def without_fantasies(self) -> "Context":
        return replace(self, fantasize_pending=False, avoids_probed=False) if self.history.pending else self

    @cached_property
    def candidates(self) -> Outlook:
        """Where every search of this decision starts."""
        if self.given is not None:
            return self.outlook(self.given)
        if self._everything is not None:
            return self.outlook(self._everything)
        near = None
        if self.is_multistage and self.runs.has_model:
            centres = self.observations.features[self.runs.leaders[:_LEADERS]]
            near = LocalSampling(centres, self.effort.n_local, np.minimum(self.runs.posterior.lengthscales, 1.0))
        elif self.has_model:
            near = LocalSampling(
                self.observations.features[self._ranked[:_LEADERS]], self.effort.n_local, self._lengthscales
            )
        return self.outlook(self.space.sample(self.rng("candidates"), self.effort.n_global, near))

    def maximize(self, score: AcquisitionFunction, affordable: bool = True) -> Optimum:
        """The new point with the highest score, among those that the budget can pay for unless `affordable` is off."""

        def masked(outlook: Outlook) -> Scores:
            values, gradient = score(outlook)
            return Scores(np.where(outlook.allowed if affordable else outlook.new, values, -np.inf), gradient)

        optimizer_effort = OptimizerEffort(1, 0, 0) if self.is_enumerated else self.effort.optimizer_effort
        return optimize.maximize(
            lambda points, gradient: masked(self.outlook(points, gradient)),
            self.space,
            self.candidates.points,
            masked(self.candidates).values,
            self._lengthscales,
            optimizer_effort,
            self.rng("neighbours"),
        )

    @property
    def is_enumerated(self) -> bool:
        return self._everything is not None

    @cached_property
    def _everything(self) -> Array | None:
        # Sampling would seldom find the last few untried points of a space that is nearly used up.
        nearly_used_up = 2 * len(self.history.trials) if self.effort is THOROUGH_EFFORT else 0
        return self.space.all_points(max(self.effort.max_enumerated, nearly_used_up))

    @cached_property
    def _ranked(self) -> Indices:
        scores, broke = self.observations.scores, self.observations.broke_constraint
        return np.lexsort((-scores, broke | np.isnan(scores), np.isnan(scores)))[: self.history.states[State.COMPLETE]]

    @cached_property
    def _lengthscales(self) -> Array:
        return np.minimum(self.objective.lengthscales, 1.0) if self.has_model else np.ones(self.dimensions)


def _key(owner: object) -> str:
    """The same in every process: a dataclass's repr holds its settings, but a plain object's holds its address."""
    if isinstance(owner, tuple):
        return " ".join(map(_key, owner))
    return repr(owner) if isinstance(owner, str) or is_dataclass(owner) else type(owner).__name__
