"""Everything that one decision may see. Fits and candidate points are made on first use, and then shared."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from boxwise import search
from boxwise.beliefs import Beliefs
from boxwise.costs import Costs, Quote, relative_logs
from boxwise.formulas import Partials
from boxwise.history import History
from boxwise.models.base import Posterior, Prediction
from boxwise.numerics import Array, Mask, coarse
from boxwise.observations import Observations
from boxwise.search import Effort, Found, Scores
from boxwise.spaces import Near, Space
from boxwise.trials import State

_BOLD_MARGIN = 1.5
_LEADERS = 3  # the best trials, around which local candidates are drawn


@dataclass(frozen=True)
class Breadth:
    """How hard to search: score all points if there are at most `listed`, else `spread` and `local` ones."""

    listed: int
    spread: int
    local: int
    effort: Effort


THRIFTY = Breadth(256, 64, 64, Effort(starts=2, climbs=1, polishes=3))
USUAL = Breadth(2048, 160, 160, Effort(starts=4, climbs=3, polishes=6))
THOROUGH = Breadth(200_000, 2048, 1024, Effort(starts=12, climbs=10, polishes=20))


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

    @cached_property
    def features(self) -> Array:
        return self.beliefs.history.space.features(self.points)

    @cached_property
    def objective(self) -> Prediction:
        return self.beliefs.posterior(self.expects_pending).predict(self.features, self.gradient)

    @cached_property
    def cost(self) -> Quote:
        return self.beliefs.costs.quote(self.points, self.features, self.gradient)

    @cached_property
    def new(self) -> Mask:
        replicates = self.beliefs.history.settings.replicates
        return np.ones(len(self.points), dtype=bool) if replicates else self.beliefs.observations.are_new(self.points)

    @cached_property
    def allowed(self) -> Mask:
        cost = self.cost
        needed = np.minimum(cost.needed, _BOLD_MARGIN * cost.typical) if self.bold else cost.needed
        return self.new & (needed <= self.beliefs.available)


Score = Callable[[Outlook], Scores]
Formula = Callable[[Array, Array, Array], Partials]  # of the mean, the sd and the log cost


def lift(formula: Formula) -> Score:
    """The chain rule, from a formula's three partial derivatives to a gradient by the features."""

    def score(outlook: Outlook) -> Scores:
        belief, cost = outlook.objective, outlook.cost
        value, *partials = formula(belief.mean, belief.sd, cost.log_mean)
        if belief.mean_gradient is None:
            return Scores(value)
        inner = (belief.mean_gradient, belief.sd_gradient, cost.log_mean_gradient)
        terms = [
            (outer * by.T).T for outer, by in zip(partials, inner, strict=True) if outer is not None and by is not None
        ]
        return Scores(value, sum(terms[1:], terms[0]))

    return score


@dataclass(frozen=True)
class Context:
    """Scores are in the model's units, where larger is better, and costs are in `costs.unit`."""

    beliefs: Beliefs
    breadth: Breadth
    expects_pending: bool = True  # count on pending trials to come back as predicted, and so look elsewhere
    given: Array | None = None  # candidates to use in place of a sample
    bold: bool = False  # nothing is sure to fit the budget, so allow what is expected to fit with room to spare

    @property
    def history(self) -> History:
        return self.beliefs.history

    @property
    def space(self) -> Space:
        return self.beliefs.history.space

    @property
    def observations(self) -> Observations:
        return self.beliefs.observations

    @property
    def costs(self) -> Costs:
        return self.beliefs.costs

    @property
    def objective(self) -> Posterior:
        return self.beliefs.posterior(self.expects_pending)

    @property
    def available(self) -> float:
        return self.beliefs.available

    @cached_property
    def log_available(self) -> float:
        """The log of what may still be spent; infinite without a budget."""
        return float(relative_logs(np.array(self.available), self.costs.unit))

    @cached_property
    def log_price(self) -> float:
        """The log of the user's `min_gain_per_cost`; minus infinity without one."""
        if not (price := self.history.settings.min_gain_per_cost):
            return -np.inf
        return float(np.log(coarse(np.clip(price * self.costs.unit / self.objective.unit, 1e-300, 1e100))))

    @cached_property
    def has_model(self) -> bool:
        """Whether the scores differ, without which there is nothing to learn from."""
        scores = self.observations.scores
        return self.history.states[State.COMPLETE] >= 2 and bool(np.fmax.reduce(scores) > np.fmin.reduce(scores))

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream that depends on the seed, the trial and the purpose alone, so a reopened study repeats it."""
        history = self.history
        return np.random.default_rng([history.settings.seed, len(history.trials), zlib.crc32(purpose.encode())])

    def outlook(self, points: Array, gradient: bool = False) -> Outlook:
        return Outlook(self.beliefs, points, gradient, self.expects_pending, self.bold)

    def thorough(self) -> "Context":
        return replace(self, breadth=THOROUGH, given=None)

    def on_results_alone(self) -> "Context":
        return replace(self, expects_pending=False) if self.history.pending else self

    @cached_property
    def candidates(self) -> Outlook:
        """Where every search of this decision starts."""
        if self.given is not None:
            return self.outlook(self.given)
        if self._everything is not None:
            return self.outlook(self._everything)
        near = None
        if self.has_model:
            ranked = np.argsort(-self.observations.scores, kind="stable")[: self.history.states[State.COMPLETE]]
            near = Near(self.observations.features[ranked[:_LEADERS]], self.breadth.local, self._reach)
        return self.outlook(self.space.sample(self.rng("candidates"), self.breadth.spread, near))

    def maximize(self, score: Score, affordable: bool = True) -> Found:
        """The new point with the highest score, among those that the budget can pay for unless `affordable` is off."""

        def masked(outlook: Outlook) -> Scores:
            values, gradient = score(outlook)
            return Scores(np.where(outlook.allowed if affordable else outlook.new, values, -np.inf), gradient)

        effort = Effort(1, 0, 0) if self.lists_every_point else self.breadth.effort
        return search.maximize(
            lambda points, gradient: masked(self.outlook(points, gradient)),
            self.space,
            self.candidates.points,
            masked(self.candidates).values,
            self._reach,
            effort,
            self.rng("neighbours"),
        )

    @property
    def lists_every_point(self) -> bool:
        return self._everything is not None

    @cached_property
    def _everything(self) -> Array | None:
        # Sampling would seldom find the last few untried points of a space that is nearly used up.
        nearly_used_up = 2 * len(self.history.trials) if self.breadth is THOROUGH else 0
        return self.space.all_points(max(self.breadth.listed, nearly_used_up))

    @cached_property
    def _reach(self) -> Array:
        return np.minimum(self.objective.reach, 1.0) if self.has_model else np.ones(len(self.space.layout.nominal))
