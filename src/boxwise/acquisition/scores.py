"""Acquisition functions and their input. A formula becomes one here, so the chain rule is written only once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from boxwise.maths.formulas import Partials
from boxwise.maths.hypervolume_improvement import LogImprovement
from boxwise.maths.numerics import Array, Mask, Scores
from boxwise.models.base import GaussianPrediction, Predictor
from boxwise.surrogates.costs import CostPrediction
from boxwise.surrogates.fitted import Surrogates

_RELAXED_COST_MARGIN = 1.5  # with a relaxed budget, at most this many times a trial's median cost must be left
_EVEN_ODDS_SHARE = 0.1  # of the budget: with this much left, a last trial needs a 50% probability of fitting
_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class Outlook:
    """Predictions at a batch of points: objective, cost, feasibility, and whether each point may run.

    They include gradients if `gradient` is set. The other options are those of `CandidateSearch`. An outlook does not
    refer back to its search, because that cycle would keep each decision's matrices in memory long after it.
    """

    surrogates: Surrogates
    points: Array
    gradient: bool
    fantasize_pending: bool
    relax_budget: bool
    min_log_feasibility: float = -np.inf
    avoid_probed: bool = False

    @cached_property
    def features(self) -> Array:
        return self.surrogates.history.space.features(self.points)

    @cached_property
    def objective(self) -> GaussianPrediction:
        return self.surrogates.posterior(self.fantasize_pending).predict(self.features, self.gradient)

    @cached_property
    def objectives(self) -> GaussianPrediction:
        """With several objectives: their predictions of shape (m, k), and gradients of shape (m, k, d)."""
        posteriors = self.surrogates.front(self.fantasize_pending).posteriors
        parts = zip(*(posterior.predict(self.features, self.gradient) for posterior in posteriors), strict=True)
        return GaussianPrediction(*(np.stack(part, axis=1) for part in parts if part[0] is not None))

    @cached_property
    def log_ehvi(self) -> LogImprovement:
        """With several objectives: the log of the expected hypervolume improvement."""
        region = self.surrogates.front(self.fantasize_pending).region
        mean, sd, mean_gradient, _ = self.objectives
        return region.log_expected_improvement(mean, sd, mean_gradient is not None)

    @cached_property
    def cost(self) -> CostPrediction:
        """`cost.log` is divided by the probability of success: on average, that is the cost of one usable result."""
        predicted = self.surrogates.costs.predict(self.points, self.features, self.gradient)
        if self.surrogates.feasibility is None:
            return predicted
        log, (log_feasibility, slopes) = predicted.log, self.log_feasibility
        if slopes is not None:
            log = log._replace(mean_gradient=-slopes if log.mean_gradient is None else log.mean_gradient - slopes)
        return predicted._replace(log=log._replace(mean=log.mean - log_feasibility))

    @cached_property
    def log_feasibility(self) -> Scores:
        """The log probability that a trial neither fails nor breaks a constraint."""
        feasibility = self.surrogates.feasibility
        return (
            feasibility.log_feasibility(self.features, self.gradient)
            if feasibility
            else Scores(np.zeros(len(self.points)))
        )

    @cached_property
    def new(self) -> Mask:
        """Whether each point is untried and passes `where`, whatever its cost."""
        surrogates, replicates = self.surrogates, self.surrogates.history.settings.replicates
        new = np.ones(len(self.points), dtype=bool) if replicates else surrogates.observations.are_new(self.points)
        return new if surrogates.passes_where is None else new & surrogates.passes_where(self.points)

    @cached_property
    def allowed(self) -> Mask:
        """Whether each point may be suggested: it is new, fits the budget, and passes the search's other filters."""
        allowed = self.new & (self._needed <= self.surrogates.reservation.available)
        if self.avoid_probed and (probed := self.surrogates.reservation.probed):
            allowed &= ~probed.contains(self.features)
        return (
            allowed
            if self.min_log_feasibility == -np.inf
            else allowed & (self.log_feasibility.values >= self.min_log_feasibility)
        )

    def cost_to_start(self, median: bool = False) -> Array:
        """What starting at each point may cost. A run that can pause risks only its first step and its purchases."""
        steps_of, known = self.surrogates.steps_of, self.surrogates.known_costs
        needed = self.cost.median if median else self.cost.needed
        if not self.surrogates.is_multistage or steps_of is None:
            return needed
        upfront = known.purchase_cost_at(self.points) if known else 0.0
        return (needed - upfront) / steps_of(self.points) + upfront

    @property
    def _needed(self) -> Array:
        cost, history = self.cost, self.surrogates.history
        if not self.relax_budget:
            return cost.needed
        needed = np.minimum(cost.needed, _RELAXED_COST_MARGIN * cost.median)
        if history.pending or not history.settings.budget or history.remaining <= 0:
            return needed
        # The more of the budget a stop would leave unspent, the lower the probability of fitting that is worth taking.
        probability = _EVEN_ODDS_SHARE / (_EVEN_ODDS_SHARE + history.remaining / history.settings.budget)
        return np.minimum(needed, cost.median * np.exp(np.minimum(ndtri(probability) * cost.log.sd, 100)))


AcquisitionFunction = Callable[[Outlook], Scores]
# An elementwise function of the mean, the sd and the log cost
AcquisitionFormula = Callable[[Array, Array, Array], Partials | Array]


def acquisition_from_formula(
    formula: AcquisitionFormula, power: float = 1.0, of: Predictor | None = None
) -> AcquisitionFunction:
    """Apply a formula to an outlook's predictions, with gradients by the chain rule.

    The formula gets the log of E[cost^power]^(1/power): the mean cost by default, and the median at 0. If it returns no
    partial derivatives, they come from finite differences in its three inputs, which need no more model predictions.
    `of` is a model to use in place of the objective's.
    """

    def score(outlook: Outlook) -> Scores:
        prediction = outlook.objective if of is None else of.predict(outlook.features, outlook.gradient)
        log_cost, log_cost_gradient = outlook.cost.log_moment(power)
        result = formula(prediction.mean, prediction.sd, log_cost)
        if prediction.mean_gradient is None:
            return Scores(result.value if isinstance(result, Partials) else result)
        value, *partials = (
            result if isinstance(result, Partials) else _finite_differences(formula, result, prediction, log_cost)
        )
        pairs = zip(partials, (prediction.mean_gradient, prediction.sd_gradient, log_cost_gradient), strict=True)
        terms = [(outer * inner.T).T for outer, inner in pairs if outer is not None and inner is not None]
        return Scores(value, sum(terms[1:], terms[0]))

    return score


def negative_log_cost(outlook: Outlook) -> Scores:
    log_cost, gradient = outlook.cost.log_moment(1.0)
    return Scores(-log_cost, None if gradient is None else -gradient)


def restrict_acquisition(score: AcquisitionFunction, floor: float, of: AcquisitionFunction) -> AcquisitionFunction:
    """`score` at the points where `of` is at least `floor`, and minus infinity elsewhere."""

    def restricted(outlook: Outlook) -> Scores:
        values, gradient = score(outlook)
        return Scores(np.where(of(outlook).values >= floor - 1e-9, values, -np.inf), gradient)

    return restricted


def _finite_differences(
    formula: AcquisitionFormula, value: Array, prediction: GaussianPrediction, log_cost: Array
) -> Partials:
    mean, sd, step = prediction.mean, prediction.sd, _DIFFERENCE_STEP * prediction.sd
    shifted = [(mean + step, sd, log_cost), (mean, sd + step, log_cost), (mean, sd, log_cost + _DIFFERENCE_STEP)]
    changes = np.asarray(formula(*np.hstack(shifted))).reshape(3, -1) - value
    return Partials(value, changes[0] / step, changes[1] / step, changes[2] / _DIFFERENCE_STEP)
