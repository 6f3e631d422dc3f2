"""Candidate search: which points one decision considers, and the search for the best of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from boxwise.acquisition import optimize
from boxwise.acquisition.improvement import HypervolumeImprovement, Improvement, ValueImprovement
from boxwise.acquisition.narrow_regions import more_allowed_points
from boxwise.acquisition.optimize import OptimizerEffort, Optimum
from boxwise.acquisition.scores import AcquisitionFunction, Outlook
from boxwise.maths.numerics import Array, Scores
from boxwise.models.base import Posterior
from boxwise.spaces import LocalSampling
from boxwise.spaces.region import moved_into
from boxwise.surrogates.feasibility import PosteriorWithIncumbent
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.front_runs import FrontRunSurrogates
from boxwise.surrogates.runs import Runs, RunSurrogates

_N_CENTRES = 3  # local candidates are drawn around this many of the best trials
_N_FRONT_CENTRES = 16  # or, with several objectives, around this many trials on the front
_MIN_PASSING_WHERE = 16  # with fewer candidates that `where` allows, more are sought
_N_WALKERS = 96
_MIN_FEASIBILITY_RATIO = 0.75  # of the highest probability of a usable result among the candidates


@dataclass(frozen=True)
class SearchEffort:
    """How hard to search.

    A space of at most `max_enumerated` points is scored in full. A larger one is sampled: `n_global` points anywhere,
    and `n_local` points near the best trials.
    """

    max_enumerated: int
    n_global: int
    n_local: int
    optimizer_effort: OptimizerEffort


FAST_EFFORT = SearchEffort(256, 64, 64, OptimizerEffort(starts=2, n_local_steps=1, n_gradient_steps=3))
DEFAULT_EFFORT = SearchEffort(2048, 160, 160, OptimizerEffort(starts=4, n_local_steps=3, n_gradient_steps=6))
MULTISTAGE_EFFORT = SearchEffort(512, 160, 160, DEFAULT_EFFORT.optimizer_effort)  # a run takes several decisions
THOROUGH_EFFORT = SearchEffort(200_000, 2048, 1024, OptimizerEffort(starts=12, n_local_steps=10, n_gradient_steps=20))


def feasibility_threshold(log_feasibility: Array) -> float:
    """The lowest log probability of a usable result that is accepted, given those of all the candidates."""
    return float(log_feasibility.max(initial=-np.inf) + np.log(_MIN_FEASIBILITY_RATIO))


@dataclass(frozen=True)
class CandidateSearch:
    """Candidates are drawn on first use, and then shared by the stopping rule and the policy."""

    surrogates: Surrogates
    effort: SearchEffort
    fantasize_pending: bool = True  # assume that pending trials return their predicted values, and so look elsewhere
    points: Array | None = None  # candidates to use instead of a sample
    relax_budget: bool = False  # no trial is sure to fit the budget, so allow those that are likely to
    min_log_feasibility: float = -np.inf  # points with a lower log probability of a usable result are not allowed
    avoid_probed: bool = False  # do not allow regions where a pending trial is the first to measure the cost
    slice_incumbent: bool = False  # measure improvement against the best that the request's fixed values allow

    @cached_property
    def objective(self) -> Posterior:
        """The objective's posterior, with the score to beat in this search.

        Where the fixed values are worse than those of the best trial, no point can beat that trial. Expected
        improvement would then be tiny everywhere, and highest where the model knows least, so the search would only
        explore. With `slice_incumbent`, the score to beat is the highest posterior mean among the candidates instead.
        """
        posterior = self.surrogates.posterior(self.fantasize_pending)
        if not self.slice_incumbent:
            return posterior
        candidates = self.candidates
        counts = candidates.allowed | ~self.surrogates.observations.are_new(candidates.points)
        if not counts.any():
            return posterior
        log_feasibility = candidates.log_feasibility.values
        counts &= log_feasibility >= feasibility_threshold(log_feasibility[counts])
        best = min(posterior.best, float(candidates.objective.mean[counts].max()))
        return cast(Posterior, PosteriorWithIncumbent(posterior, best))

    @cached_property
    def improvement(self) -> Improvement:
        if self.surrogates.history.has_several_objectives:
            return HypervolumeImprovement(self.surrogates.front(self.fantasize_pending))
        return ValueImprovement(self.objective)

    def outlook(self, points: Array, gradient: bool = False) -> Outlook:
        return Outlook(
            self.surrogates,
            points,
            gradient,
            self.fantasize_pending,
            self.relax_budget,
            self.min_log_feasibility,
            self.avoid_probed,
        )

    @cached_property
    def candidates(self) -> Outlook:
        if self.points is not None:
            return self.outlook(self.points)
        if self.all_points is not None:
            return self.outlook(self.all_points)
        surrogates = self.surrogates
        points = surrogates.space.sample(surrogates.rng("candidates"), self.effort.n_global, self._local())
        if len(earlier := surrogates.observations.earlier.best_points):
            points = np.vstack([moved_into(surrogates.space, earlier), points])
        sampled = self.outlook(points)
        if surrogates.passes_where is None or sampled.new[: self.effort.n_global].sum() >= _MIN_PASSING_WHERE:
            return sampled
        return self.outlook(np.vstack([more_allowed_points(surrogates, _N_WALKERS), points]))

    def allowed_among(self, points: Array) -> Outlook:
        """These points if any of them is allowed, and otherwise the candidates."""
        outlook = self.outlook(points)
        return outlook if outlook.allowed.any() else self.candidates

    def maximize(self, acquisition: AcquisitionFunction, affordable: bool = True) -> Optimum:
        def masked(outlook: Outlook) -> Scores:
            values, gradient = acquisition(outlook)
            return Scores(np.where(outlook.allowed if affordable else outlook.new, values, -np.inf), gradient)

        return optimize.maximize(
            lambda points, gradient: masked(self.outlook(points, gradient)),
            self.surrogates.space,
            self.candidates.points,
            masked(self.candidates).values,
            self._lengthscales,
            OptimizerEffort(1, 0, 0) if self.is_enumerated else self.effort.optimizer_effort,
            self.surrogates.rng("neighbours"),
        )

    @cached_property
    def runs(self) -> RunSurrogates:
        kind = FrontRunSurrogates if self.surrogates.history.has_several_objectives else RunSurrogates
        return kind(self.surrogates, self.fantasize_pending)

    @cached_property
    def new_runs(self) -> Runs:
        """In a study with steps, the untried candidates as runs that could start."""
        return self.runs.new(self.candidates.points, self.candidates.cost)[self.candidates.new]

    @property
    def is_enumerated(self) -> bool:
        return self.all_points is not None

    @cached_property
    def all_points(self) -> Array | None:
        """Every point of the space, or None if there are too many."""
        # Sampling would seldom find the last few untried points of a space that is nearly used up.
        nearly_used_up = 2 * len(self.surrogates.history.trials) if self.effort is THOROUGH_EFFORT else 0
        return self.surrogates.space.all_points(max(self.effort.max_enumerated, nearly_used_up))

    def _local(self) -> LocalSampling | None:
        surrogates, observations = self.surrogates, self.surrogates.observations
        if surrogates.has_model and surrogates.history.has_several_objectives:
            centres = surrogates.rng("centres").permutation(surrogates.front(False).leaders)[:_N_FRONT_CENTRES]
            centres = centres if len(centres) else observations.ranked()[:_N_CENTRES]
            return LocalSampling(observations.features[centres], self.effort.n_local, self._lengthscales)
        if surrogates.is_multistage and self.runs.has_model:
            best, lengthscales = np.array(self.runs.leaders), np.minimum(self.runs.posterior.lengthscales, 1.0)
        elif surrogates.has_model:
            best, lengthscales = observations.ranked(), self._lengthscales
        else:
            return None
        return LocalSampling(observations.features[best[:_N_CENTRES]], self.effort.n_local, lengthscales)

    @cached_property
    def _lengthscales(self) -> Array:
        surrogates = self.surrogates
        if not surrogates.has_model:
            return np.ones(len(surrogates.space.layout.names))
        shortest: Array = np.min([posterior.lengthscales for posterior in surrogates.objectives], axis=0, initial=1.0)
        return shortest
