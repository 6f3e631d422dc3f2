"""Everything that one decision may see. Fits and candidate points are made on first use, and then shared."""

import zlib
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from boxwise import search
from boxwise.inference.beliefs import Beliefs, Request
from boxwise.inference.costs import Costs, relative_logs
from boxwise.inference.observations import Observations
from boxwise.inference.runs import RunBeliefs, Runs
from boxwise.maths.formulas import log_expected_improvement
from boxwise.maths.numerics import Array, Indices, coarse
from boxwise.models.base import JointPosterior, Posterior
from boxwise.record.history import History
from boxwise.record.trials import State, StopReason
from boxwise.scores import Outlook, Score, lift
from boxwise.search import Effort, Found, Scores
from boxwise.spaces import Near, Space
from boxwise.values import count_of

_LEAST_CHANCE = 0.75  # of a usable result, as a share of the best chance on offer
_SUPPORT = 512  # more points at which to look for a drawn function's maximum
_REAL_SEARCH = 6  # results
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
PAUSING = Breadth(512, 160, 160, USUAL.effort)  # a run takes several decisions
THOROUGH = Breadth(200_000, 2048, 1024, Effort(starts=12, climbs=10, polishes=20))


@dataclass(frozen=True)
class Context:
    """Scores are in the model's units, where larger is better, and costs are in `costs.unit`."""

    beliefs: Beliefs
    breadth: Breadth
    expects_pending: bool = True  # count on pending trials to come back as predicted, and so look elsewhere
    given: Array | None = None  # candidates to use in place of a sample
    bold: bool = False  # nothing is sure to fit the budget, so allow what is expected to fit with room to spare
    floor: float = -np.inf  # on the log chance of a usable result
    avoids_probed: bool = False  # start no second trial where a pending one is the first to measure cost

    @property
    def history(self) -> History:
        return self.beliefs.history

    @property
    def space(self) -> Space:
        return self.beliefs.space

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
    def joint(self) -> JointPosterior:
        """The objective's posterior, for parts that have checked `needs_joint_model`."""
        return cast(JointPosterior, self.objective)

    @cached_property
    def runs(self) -> RunBeliefs:
        """In a study with steps, what the learning curves say."""
        return RunBeliefs(self.beliefs, self.expects_pending)

    @cached_property
    def new_runs(self) -> Runs:
        return self.runs.new(self.candidates.points, self.candidates.cost)[self.candidates.new]

    @property
    def request(self) -> Request:
        return self.beliefs.request

    @property
    def pauses(self) -> bool:
        return self.beliefs.pauses

    @property
    def available(self) -> float:
        return self.beliefs.available

    @cached_property
    def log_available(self) -> float:
        """The log of what may still be spent; infinite without a budget."""
        return float(relative_logs(np.array(self.available), self.costs.unit))

    @cached_property
    def spent_share(self) -> float:
        """Of the budget; 0 without one."""
        return float(coarse(np.array(self.history.spent / (self.history.settings.budget or np.inf))))

    def log_rate(self, rate: float | None) -> float:
        """The log of a rate in the user's objective units for each of their units of cost; minus infinity for none."""
        return (
            float(np.log(coarse(np.clip(rate * self.costs.unit / self.objective.unit, 1e-300, 1e100))))
            if rate
            else -np.inf
        )

    @property
    def dimensions(self) -> int:
        return len(self.space.layout.names)

    @property
    def steps(self) -> int:
        """The number of results that the policy chose, after its initial design."""
        return self.history.steps

    @property
    def log_ei(self) -> Score:
        best = self.objective.best
        return lift(lambda mean, sd, _: log_expected_improvement(mean, sd, best))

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
        self.beliefs.remembered[_key(owner)] = state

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

    def at_stake(self, outlook: Outlook, typical: bool = False) -> Array:
        """What starting at each point may cost. A run that can pause risks only its first step and purchases."""
        steps_of, known = self.beliefs.steps_of, self.beliefs.known_costs
        needed = outlook.cost.typical if typical else outlook.cost.needed
        if not self.pauses or steps_of is None:
            return needed
        upfront = known.buying_at(outlook.points) if known else 0.0
        return (needed - upfront) / steps_of(outlook.points) + upfront

    def including(self, *points: Array) -> "Context":
        return replace(self, given=np.vstack([self.candidates.points, *points]))

    @cached_property
    def support(self) -> Array:
        """Features that stand for the whole space, tried or not, when asking where a maximum is."""
        more = [] if self.lists_every_point else [self.space.sample(self.rng("support"), _SUPPORT)]
        everywhere = self._everything if self._everything is not None else np.vstack([self.candidates.points, *more])
        return np.vstack([self.space.features(everywhere), self.observations.features[self._ranked[:_SUPPORT]]])

    def sample_maxima(self, count: int, features: Array | None = None) -> Array:
        """The maxima of functions drawn from the posterior. Each is at least the highest mean, as the true one is."""
        features = self.support if features is None else features
        maxima: Array = self.objective.paths(self.rng("maxima"), count)(features, False)[0].max(axis=0)
        return np.maximum(maxima, float(self.objective.predict(features).mean.max()) + 1e-4)

    def outlook(self, points: Array, gradient: bool = False) -> Outlook:
        return Outlook(self.beliefs, points, gradient, self.expects_pending, self.bold, self.floor, self.avoids_probed)

    def cautious(self) -> "Context":
        """Leaving out points that are likely to fail or to break a constraint."""
        if self.beliefs.feasibility is None:
            return self
        candidates = self.candidates
        return replace(self, floor=self.least_log_chance(candidates.log_chance.values[candidates.allowed]))

    @staticmethod
    def least_log_chance(on_offer: Array) -> float:
        return float(on_offer.max(initial=-np.inf) + np.log(_LEAST_CHANCE))

    def thorough(self) -> "Context":
        return replace(self, breadth=THOROUGH, given=None)

    def on_results_alone(self) -> "Context":
        return replace(self, expects_pending=False, avoids_probed=False) if self.history.pending else self

    @cached_property
    def candidates(self) -> Outlook:
        """Where every search of this decision starts."""
        if self.given is not None:
            return self.outlook(self.given)
        if self._everything is not None:
            return self.outlook(self._everything)
        near = None
        if self.pauses and self.runs.has_model:
            centres = self.observations.features[self.runs.leaders[:_LEADERS]]
            near = Near(centres, self.breadth.local, np.minimum(self.runs.posterior.reach, 1.0))
        elif self.has_model:
            near = Near(self.observations.features[self._ranked[:_LEADERS]], self.breadth.local, self._reach)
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
    def _ranked(self) -> Indices:
        scores, broke = self.observations.scores, self.observations.broke_constraint
        return np.lexsort((-scores, broke | np.isnan(scores), np.isnan(scores)))[: self.history.states[State.COMPLETE]]

    @cached_property
    def _reach(self) -> Array:
        return np.minimum(self.objective.reach, 1.0) if self.has_model else np.ones(self.dimensions)


def _key(owner: object) -> str:
    """The same in every process: a dataclass's repr holds its settings, but a plain object's holds its address."""
    if isinstance(owner, tuple):
        return " ".join(map(_key, owner))
    return repr(owner) if isinstance(owner, str) or is_dataclass(owner) else type(owner).__name__
