"""The runs that could go next, paused and new, ranked by one multi-stage index."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boxwise.acquisition.budget import spent_share
from boxwise.acquisition.candidates import feasibility_threshold
from boxwise.acquisition.context import Context
from boxwise.maths.formulas import gittins, log_expected_improvement
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.surrogates.runs import Runs, RunSurrogates

DEFAULT_HORIZON = 10  # trials to plan for when there is no budget
_SHORTLIST = 6  # of the paused runs, and again of the new ones
_PACING_FACTOR = 8.0  # by measurement: lower, and a few dear runs crowd out the cheaper ones that could have finished
_PURCHASE_PACE = 3.0  # by measurement: at 1 most of a budget goes on purchases, and at 8 none is ever made
_LEADER_MARGIN_SDS = 0.5  # standard deviations: a run that is this close to the best is worth keeping budget for
_ANSWER_SHARE, _ANSWER_RUNS = 0.4, 3.0
_RATES = 2.0 ** np.arange(-5, 6)  # times a rough guess


class RunChoice(NamedTuple):
    position: int  # among the contest's runs
    value: float  # its index
    until: int


@dataclass(frozen=True)
class MultiStageAcquisition:
    context: Context

    @property
    def surrogates(self) -> RunSurrogates:
        return self.context.runs

    @cached_property
    def runs(self) -> Runs:
        """Those that the budget is likely to see to the end, or failing that, those that it may."""
        context = self.context
        runs = self.surrogates.paused
        runs = (
            runs + context.search.new_runs if context.request.new else runs[runs.mean + runs.sd > self.surrogates.best]
        )
        fits = runs.needed <= context.available
        runs = runs[fits if fits.any() else runs.remaining_cost <= context.available]
        return runs[runs.log_feasibility >= feasibility_threshold(runs.log_feasibility)]

    @cached_property
    def multiplier(self) -> float:
        """Paced as for whole trials: the gain that the most promising run offers, over the budget that is left."""
        return max(_PACING_FACTOR * self._paced, self._price)

    @cached_property
    def _paced(self) -> float:
        runs, context = self.runs, self.context
        log_ei = self._log_ei_over_leader
        left = float(runs.remaining_cost[log_ei.argmax()]) or context.costs.unit
        horizon = context.available if context.available < math.inf else DEFAULT_HORIZON * left
        return max(math.exp(log_ei.max()) / (horizon + left), 1e-100)

    @cached_property
    def _price(self) -> float:
        price = (self.context.history.settings.min_gain_per_cost or 0.0) / self.surrogates.unit
        return min(price, math.exp((self._log_ei_over_leader - np.log(self._effective_cost)).max()))

    @cached_property
    def _log_ei_over_leader(self) -> Array:
        runs = self.runs
        bar = max(self.surrogates.best, runs.mean[runs.is_paused].max(initial=-np.inf))
        return self._log_ei(bar if bar > -np.inf else runs.mean.max())

    @cached_property
    def spendable(self) -> Array:
        """What each run may spend next. It must leave enough to finish the leading run."""
        runs, best = self.runs, self.surrogates.best
        spendable = np.full(len(runs), np.inf)
        if runs.is_paused.any():
            leader = np.where(runs.is_paused, runs.mean if best == -np.inf else self._log_ei(best), -np.inf).argmax()
            if (
                runs.mean[leader] > best
                and runs.is_available[leader]
                and self._is_overdue(float(runs.remaining_cost[leader]))
            ):
                spendable[:] = -np.inf
            elif runs.mean[leader] + _LEADER_MARGIN_SDS * runs.sd[leader] > best:
                spendable = (self.context.available - runs.needed[leader]) / np.exp(runs.log_cost_sd)
            spendable[leader] = np.inf
        return spendable

    @cached_property
    def allowed(self) -> Mask:
        return (self._grants <= self.spendable) & self.runs.is_available

    def single_stage_index(self, multiplier: float) -> Array:
        """Of each run as one box, at a cost between that of its next grant and that of finishing."""
        runs = self.runs
        stake = np.maximum(
            self._effective_cost - runs.upfront * (1 - self._purchase_weight(multiplier)), 1e-6 * self._effective_cost
        )
        return gittins(runs.mean, runs.sd, math.log(multiplier) + np.log(stake) - runs.log_feasibility).value

    def best_run(self, among: Mask, multiplier: float) -> RunChoice:
        short = self._shortlist(among, multiplier)
        weighted = replace(self.runs[short], upfront=self.runs.upfront[short] * self._purchase_weight(multiplier))
        index, untils = self.surrogates.index(weighted, np.full(len(short), multiplier))
        position, until = int(short[index.argmax()]), untils[index.argmax()]
        fits = (
            self.surrogates.cost(self.runs[np.array([position])], np.array([[until]]))[0, 0] <= self.spendable[position]
        )
        return RunChoice(position, float(index.max()), int(until if fits else self._next_rungs[position]))

    def best_rate(self) -> tuple[int, float]:
        """The run with the highest gain per cost if it is dropped wisely, and that rate, in the model's units.

        That is the multiplier at which the highest index falls to the best score.
        """
        near = math.exp(max((self._log_ei(self.surrogates.best) - np.log(self._effective_cost)).max(), -200))
        position = self.best_run(np.ones(len(self.runs), dtype=bool), near).position
        index, _ = self.surrogates.index(self.runs[np.full(len(_RATES), position)], near * _RATES)
        return position, near * math.exp(np.interp(-self.surrogates.best, -index, np.log(_RATES)))

    def _purchase_weight(self, multiplier: float) -> float:
        """A purchase serves all later runs, so it counts for less than steps. The user's own rate applies in full."""
        return max(_PURCHASE_PACE * self._paced, self._price) / multiplier if multiplier == self.multiplier else 1.0

    def _is_overdue(self, cost: float) -> bool:
        """The index would put off a likely best until the budget's end, while cheap first steps still teach a little.

        But the user should not wait long for it, and the model needs to see how curves and their costs end.
        """
        history = self.context.history
        is_coming = any(history.trials[number].until == history.trials[number].steps for number in history.pending)
        is_late = history.best is None and spent_share(self.context.history) > _ANSWER_SHARE
        return not is_coming and (is_late or history.spent - history.spent_at_last_result > _ANSWER_RUNS * cost)

    def _shortlist(self, among: Mask, multiplier: float) -> Indices:
        ranked = np.argsort(-self.single_stage_index(multiplier), kind="stable")
        ranked = ranked[among[ranked]]
        is_paused = self.runs.is_paused[ranked]
        return np.concatenate([ranked[is_paused][:_SHORTLIST], ranked[~is_paused][:_SHORTLIST]])

    def _log_ei(self, bar: float) -> Array:
        return log_expected_improvement(self.runs.mean, self.runs.sd, bar).value + self.runs.log_feasibility

    @cached_property
    def _next_rungs(self) -> Indices:
        return self.surrogates.rungs(self.runs)[:, 0]

    @cached_property
    def _grants(self) -> Array:
        return self.surrogates.cost(self.runs, self._next_rungs[:, None])[:, 0]

    @cached_property
    def _effective_cost(self) -> Array:
        return np.maximum(np.sqrt(self._grants * self.runs.remaining_cost), 1e-6 * self.context.costs.unit)
