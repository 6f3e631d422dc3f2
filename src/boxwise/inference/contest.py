"""The runs that could go next, paused and new, ranked by one multi-stage index."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxwise.inference.context import Context
from boxwise.inference.runs import RunBeliefs, Runs
from boxwise.maths.formulas import gittins, log_expected_improvement
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.spaces import Near

OPEN_HORIZON = 10  # trials to plan for when there is no budget
_SHORTLIST = 6  # of the paused runs, and again of the new ones
_LEADERS = 3
_LISTED = 512
_PACE = 1.0
_HOPE = 0.5  # standard deviations: a run that is this close to the best is worth keeping budget for
_ANSWER_SHARE, _ANSWER_RUNS = 0.4, 3.0
_RATES = 2.0 ** np.arange(-5, 6)  # times a rough guess


@dataclass(frozen=True)
class Contest:
    context: Context

    @property
    def beliefs(self) -> RunBeliefs:
        return self.context.runs

    @cached_property
    def runs(self) -> Runs:
        """Those that the budget is likely to see to the end, or failing that, those that it may."""
        context = self.context
        runs = self.beliefs.paused
        if context.request.new:
            outlook = context.outlook(self._points())
            runs += self.beliefs.new(outlook)[outlook.new]
        else:
            runs = runs[runs.mean + runs.sd > self.beliefs.best]
        fits = runs.needed <= context.available
        runs = runs[fits if fits.any() else runs.left <= context.available]
        return runs[runs.log_chance >= context.least_log_chance(runs.log_chance)]

    @cached_property
    def untils(self) -> Indices:
        """The step that each run would be granted."""
        return self.beliefs.rungs(self.runs)[:, 0]

    @cached_property
    def multiplier(self) -> float:
        """Paced as for whole trials: the gain that the most promising run offers, over the budget that is left."""
        runs, context = self.runs, self.context
        bar = max(self.beliefs.best, runs.mean[runs.is_paused].max(initial=-np.inf))
        log_ei = self._log_ei(bar if bar > -np.inf else runs.mean.max())
        left = float(runs.left[log_ei.argmax()]) or context.costs.unit
        horizon = context.available if context.available < math.inf else OPEN_HORIZON * left
        paced = max(_PACE * math.exp(log_ei.max()) / (horizon + left), 1e-100)
        price = (context.history.settings.min_gain_per_cost or 0.0) / self.beliefs.unit
        return max(paced, min(price, math.exp((log_ei - np.log(self._stake)).max())))

    @cached_property
    def allowed(self) -> Mask:
        """Whatever runs next must leave enough to finish the leading run."""
        runs, context, best = self.runs, self.context, self.beliefs.best
        if not runs.is_paused.any():
            return np.ones(len(runs), dtype=bool)
        leader = np.where(runs.is_paused, runs.mean if best == -np.inf else self._log_ei(best), -np.inf).argmax()
        is_leader: Mask = np.arange(len(runs)) == leader
        if best == -np.inf and self._owes_an_answer(float(runs.left[leader])):
            return is_leader
        if runs.mean[leader] + _HOPE * runs.sd[leader] < best:
            return np.ones(len(runs), dtype=bool)
        return is_leader | (self._grants * np.exp(runs.doubt) + runs.needed[leader] <= context.available)

    def rough_index(self, multiplier: float) -> Array:
        """Of each run as one box, at a cost between that of its next grant and that of finishing."""
        runs = self.runs
        return gittins(runs.mean, runs.sd, math.log(multiplier) + np.log(self._stake) - runs.log_chance).value

    def winner(self, among: Mask, multiplier: float) -> tuple[int, float]:
        """The position and the index of the best of these runs."""
        short = self._shortlist(among, multiplier)
        index = self.beliefs.index(self.runs[short], np.full(len(short), multiplier))
        return int(short[index.argmax()]), float(index.max())

    def best_rate(self) -> tuple[int, float]:
        """The run with the highest gain per cost if it is dropped wisely, and that rate, in the model's units.

        That is the multiplier at which the highest index falls to the best score.
        """
        near = math.exp(max((self._log_ei(self.beliefs.best) - np.log(self._stake)).max(), -200))
        position, _ = self.winner(np.ones(len(self.runs), dtype=bool), near)
        index = self.beliefs.index(self.runs[np.full(len(_RATES), position)], near * _RATES)
        return position, near * math.exp(np.interp(-self.beliefs.best, -index, np.log(_RATES)))

    def _owes_an_answer(self, cost: float) -> bool:
        """The user should not wait long for a first result, and the model needs to see how a curve and its cost end."""
        history = self.context.history
        is_coming = any(history.trials[number].until == history.trials[number].steps for number in history.pending)
        return not is_coming and (self.context.spent_share > _ANSWER_SHARE or history.spent > _ANSWER_RUNS * cost)

    def _shortlist(self, among: Mask, multiplier: float) -> Indices:
        ranked = np.argsort(-self.rough_index(multiplier), kind="stable")
        ranked = ranked[among[ranked]]
        is_paused = self.runs.is_paused[ranked]
        return np.concatenate([ranked[is_paused][:_SHORTLIST], ranked[~is_paused][:_SHORTLIST]])

    def _log_ei(self, bar: float) -> Array:
        return log_expected_improvement(self.runs.mean, self.runs.sd, bar).value + self.runs.log_chance

    @cached_property
    def _grants(self) -> Array:
        return self.beliefs.cost(self.runs, self.untils[:, None])[:, 0]

    @cached_property
    def _stake(self) -> Array:
        return np.maximum(np.sqrt(self._grants * self.runs.left), 1e-6 * self.context.costs.unit)

    def _points(self) -> Array:
        context, beliefs = self.context, self.beliefs
        if context.given is not None:
            return context.given
        if (everything := context.space.all_points(min(context.breadth.listed, _LISTED))) is not None:
            return everything
        numbers, _, scores = beliefs.readings
        leaders = list(dict.fromkeys(numbers[np.argsort(-scores, kind="stable")].tolist()))[:_LEADERS]
        reach = np.minimum(beliefs.posterior.reach, 1.0)
        near = Near(context.observations.features[leaders], context.breadth.local, reach)
        return context.space.sample(context.rng("candidates"), context.breadth.spread, near)
