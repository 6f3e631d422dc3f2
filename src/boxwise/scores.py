"""What a policy maximises. A formula is lifted to a score here, so the chain rule is written once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from boxwise.inference.beliefs import Beliefs
from boxwise.inference.costs import Quote
from boxwise.maths.formulas import Partials
from boxwise.maths.numerics import Array, Mask
from boxwise.models.base import Prediction
from boxwise.search import Scores

_BOLD_MARGIN = 1.5
_EVEN_ODDS_SHARE = 0.1  # of the budget: with this much left, a last trial needs an even chance of fitting
_DIFFERENCE = 1e-6


@dataclass(frozen=True)
class Outlook:
    """What is believed about a batch of points, with gradients if `gradient` is set.

    It does not point back at its context: that cycle would keep each decision's matrices alive long after it.
    """

    beliefs: Beliefs
    points: Array
    gradient: bool
    expects_pending: bool
    bold: bool
    least_log_chance: float = -np.inf  # of a usable result, for a point to be allowed
    avoids_probed: bool = False

    @cached_property
    def features(self) -> Array:
        return self.beliefs.history.space.features(self.points)

    @cached_property
    def objective(self) -> Prediction:
        return self.beliefs.posterior(self.expects_pending).predict(self.features, self.gradient)

    @cached_property
    def cost(self) -> Quote:
        """Its log is that of the cost of a usable result. A box that is empty at times is one that costs more."""
        quote = self.beliefs.costs.quote(self.points, self.features, self.gradient)
        if self.beliefs.feasibility is None:
            return quote
        log, (log_chance, slopes) = quote.log, self.log_chance
        if slopes is not None:
            log = log._replace(mean_gradient=-slopes if log.mean_gradient is None else log.mean_gradient - slopes)
        return quote._replace(log=log._replace(mean=log.mean - log_chance))

    @cached_property
    def log_chance(self) -> Scores:
        """That a trial neither fails nor breaks a constraint."""
        feasibility = self.beliefs.feasibility
        return (
            feasibility.log_chance(self.features, self.gradient) if feasibility else Scores(np.zeros(len(self.points)))
        )

    @cached_property
    def new(self) -> Mask:
        """Whether each point could run but for its cost."""
        beliefs, replicates = self.beliefs, self.beliefs.history.settings.replicates
        new = np.ones(len(self.points), dtype=bool) if replicates else beliefs.observations.are_new(self.points)
        return new if beliefs.permits is None else new & beliefs.permits(self.points)

    @cached_property
    def allowed(self) -> Mask:
        allowed = self.new & (self._needed <= self.beliefs.available)
        if self.avoids_probed and (probed := self.beliefs.probed):
            allowed &= ~probed.holds(self.features)
        return (
            allowed if self.least_log_chance == -np.inf else allowed & (self.log_chance.values >= self.least_log_chance)
        )

    @property
    def _needed(self) -> Array:
        cost, history = self.cost, self.beliefs.history
        if not self.bold:
            return cost.needed
        needed = np.minimum(cost.needed, _BOLD_MARGIN * cost.typical)
        if history.pending or not history.settings.budget or history.remaining <= 0:
            return needed
        # The more of the budget a stop would leave unspent, the lower the chance of fitting that is worth taking.
        chance = _EVEN_ODDS_SHARE / (_EVEN_ODDS_SHARE + history.remaining / history.settings.budget)
        return np.minimum(needed, cost.typical * np.exp(np.minimum(ndtri(chance) * cost.log.sd, 100)))


Score = Callable[[Outlook], Scores]
Formula = Callable[[Array, Array, Array], Partials | Array]  # elementwise, of the mean, the sd and the log cost


def lift(formula: Formula, power: float = 1.0) -> Score:
    """The log cost is that of E[cost^power]^(1/power): the mean by default, and the median at 0.

    A formula that returns no partial derivatives is differenced in its three inputs, which needs no more of the model.
    """

    def score(outlook: Outlook) -> Scores:
        belief, (log_cost, log_cost_gradient) = outlook.objective, outlook.cost.log_moment(power)
        result = formula(belief.mean, belief.sd, log_cost)
        if belief.mean_gradient is None:
            return Scores(result.value if isinstance(result, Partials) else result)
        value, *partials = result if isinstance(result, Partials) else _differenced(formula, result, belief, log_cost)
        pairs = zip(partials, (belief.mean_gradient, belief.sd_gradient, log_cost_gradient), strict=True)
        terms = [(outer * inner.T).T for outer, inner in pairs if outer is not None and inner is not None]
        return Scores(value, sum(terms[1:], terms[0]))

    return score


def cheapness(outlook: Outlook) -> Scores:
    log_cost, gradient = outlook.cost.log_moment(1.0)
    return Scores(-log_cost, None if gradient is None else -gradient)


def only_where(score: Score, floor: float, of: Score) -> Score:
    """`score`, at points where another one is at least `floor`."""

    def restricted(outlook: Outlook) -> Scores:
        values, gradient = score(outlook)
        return Scores(np.where(of(outlook).values >= floor - 1e-9, values, -np.inf), gradient)

    return restricted


def _differenced(formula: Formula, value: Array, belief: Prediction, log_cost: Array) -> Partials:
    mean, sd, step = belief.mean, belief.sd, _DIFFERENCE * belief.sd
    nudged = [(mean + step, sd, log_cost), (mean, sd + step, log_cost), (mean, sd, log_cost + _DIFFERENCE)]
    rises = np.asarray(formula(*np.hstack(nudged))).reshape(3, -1) - value
    return Partials(value, rises[0] / step, rises[1] / step, rises[2] / _DIFFERENCE)
