"""What a policy maximises. A formula is lifted to a score here, so the chain rule is written once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from boxwise.maths.formulas import Partials
from boxwise.maths.numerics import Array, Mask, Scores
from boxwise.models.base import GaussianPrediction
from boxwise.surrogates.costs import CostPrediction
from boxwise.surrogates.fitted import Surrogates

_BOLD_MARGIN = 1.5
_EVEN_ODDS_SHARE = 0.1  # of the budget: with this much left, a last trial needs an even chance of fitting
_DIFFERENCE = 1e-6


@dataclass(frozen=True)
class Outlook:
    """What is believed about a batch of points, with gradients if `gradient` is set.

    It does not point back at its context: that cycle would keep each decision's matrices alive long after it.
    """

    surrogates: Surrogates
    points: Array
    gradient: bool
    fantasize_pending: bool
    relax_budget: bool
    min_log_feasibility: float = -np.inf  # of a usable result, for a point to be allowed
    avoid_probed: bool = False

    @cached_property
    def features(self) -> Array:
        return self.surrogates.history.space.features(self.points)

    @cached_property
    def objective(self) -> GaussianPrediction:
        return self.surrogates.posterior(self.fantasize_pending).predict(self.features, self.gradient)

    @cached_property
    def cost(self) -> CostPrediction:
        """Its log is that of the cost of a usable result. A box that is empty at times is one that costs more."""
        predicted = self.surrogates.costs.predict(self.points, self.features, self.gradient)
        if self.surrogates.feasibility is None:
            return predicted
        log, (log_feasibility, slopes) = predicted.log, self.log_feasibility
        if slopes is not None:
            log = log._replace(mean_gradient=-slopes if log.mean_gradient is None else log.mean_gradient - slopes)
        return predicted._replace(log=log._replace(mean=log.mean - log_feasibility))

    @cached_property
    def log_feasibility(self) -> Scores:
        """That a trial neither fails nor breaks a constraint."""
        feasibility = self.surrogates.feasibility
        return (
            feasibility.log_feasibility(self.features, self.gradient)
            if feasibility
            else Scores(np.zeros(len(self.points)))
        )

    @cached_property
    def new(self) -> Mask:
        """Whether each point could run but for its cost."""
        surrogates, replicates = self.surrogates, self.surrogates.history.settings.replicates
        new = np.ones(len(self.points), dtype=bool) if replicates else surrogates.observations.are_new(self.points)
        return new if surrogates.passes_where is None else new & surrogates.passes_where(self.points)

    @cached_property
    def allowed(self) -> Mask:
        allowed = self.new & (self._needed <= self.surrogates.reservation.available)
        if self.avoid_probed and (probed := self.surrogates.reservation.probed):
            allowed &= ~probed.holds(self.features)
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
        needed = np.minimum(cost.needed, _BOLD_MARGIN * cost.median)
        if history.pending or not history.settings.budget or history.remaining <= 0:
            return needed
        # The more of the budget a stop would leave unspent, the lower the chance of fitting that is worth taking.
        chance = _EVEN_ODDS_SHARE / (_EVEN_ODDS_SHARE + history.remaining / history.settings.budget)
        return np.minimum(needed, cost.median * np.exp(np.minimum(ndtri(chance) * cost.log.sd, 100)))


AcquisitionFunction = Callable[[Outlook], Scores]
AcquisitionFormula = Callable[
    [Array, Array, Array], Partials | Array
]  # elementwise, of the mean, the sd and the log cost


def acquisition_from_formula(formula: AcquisitionFormula, power: float = 1.0) -> AcquisitionFunction:
    """The log cost is that of E[cost^power]^(1/power): the mean by default, and the median at 0.

    A formula that returns no partial derivatives is differenced in its three inputs, which needs no more of the model.
    """

    def score(outlook: Outlook) -> Scores:
        prediction, (log_cost, log_cost_gradient) = outlook.objective, outlook.cost.log_moment(power)
        result = formula(prediction.mean, prediction.sd, log_cost)
        if prediction.mean_gradient is None:
            return Scores(result.value if isinstance(result, Partials) else result)
        value, *partials = (
            result if isinstance(result, Partials) else _differenced(formula, result, prediction, log_cost)
        )
        pairs = zip(partials, (prediction.mean_gradient, prediction.sd_gradient, log_cost_gradient), strict=True)
        terms = [(outer * inner.T).T for outer, inner in pairs if outer is not None and inner is not None]
        return Scores(value, sum(terms[1:], terms[0]))

    return score


def negative_log_cost(outlook: Outlook) -> Scores:
    log_cost, gradient = outlook.cost.log_moment(1.0)
    return Scores(-log_cost, None if gradient is None else -gradient)


def restrict_acquisition(score: AcquisitionFunction, floor: float, of: AcquisitionFunction) -> AcquisitionFunction:
    """`score`, at points where another one is at least `floor`."""

    def restricted(outlook: Outlook) -> Scores:
        values, gradient = score(outlook)
        return Scores(np.where(of(outlook).values >= floor - 1e-9, values, -np.inf), gradient)

    return restricted


def _differenced(
    formula: AcquisitionFormula, value: Array, prediction: GaussianPrediction, log_cost: Array
) -> Partials:
    mean, sd, step = prediction.mean, prediction.sd, _DIFFERENCE * prediction.sd
    nudged = [(mean + step, sd, log_cost), (mean, sd + step, log_cost), (mean, sd, log_cost + _DIFFERENCE)]
    rises = np.asarray(formula(*np.hstack(nudged))).reshape(3, -1) - value
    return Partials(value, rises[0] / step, rises[1] / step, rises[2] / _DIFFERENCE)
