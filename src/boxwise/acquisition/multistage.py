"""The multi-stage Gittins index, which ranks paused runs and new runs together."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from boxwise.acquisition.budget import spent_share
from boxwise.acquisition.candidates import feasibility_threshold
from boxwise.acquisition.context import Context
from boxwise.acquisition.pacing import paced_log_lambda
from boxwise.maths.formulas import gittins, log_expected_improvement
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.surrogates.multistage_tuning import MULTISTAGE_TUNING
from boxwise.surrogates.runs import Runs, RunSurrogates

_RATE_GRID = 2.0 ** np.arange(-5, 6)  # multiples of a first guess, between which the best gain per cost is interpolated


class RunChoice(NamedTuple):
    position: int  # in `MultiStageAcquisition.runs`
    value: float  # its Gittins index
    until: int  # the step at which it should pause next


@dataclass(frozen=True)
class MultiStageAcquisition:
    """The runs that could go next, and their indices. Scores are in the curve model's units."""

    context: Context

    @property
    def surrogates(self) -> RunSurrogates:
        return self.context.runs

    @cached_property
    def runs(self) -> Runs:
        """The runs that can still win, and that the budget is likely to finish, or else is expected to."""
        context, best = self.context, self.surrogates.best
        runs = self.surrogates.paused
        runs = runs + context.search.new_runs if context.request.new else runs[runs.mean + runs.sd > best]
        # While much is left, even an unlikely new run teaches the model something that a later run can use.
        is_leftover = context.history.best is not None and context.available < (context.history.best.cost or 0.0)
        can_win = ndtr((runs.mean - best) / runs.sd) >= MULTISTAGE_TUNING.min_chance
        runs = runs[can_win | (~runs.is_paused & (not is_leftover))]
        fits = runs.needed <= context.available
        runs = runs[fits if fits.any() else runs.remaining_cost <= context.available]
        return runs[runs.log_feasibility >= feasibility_threshold(runs.log_feasibility)]

    @cached_property
    def multiplier(self) -> float:
        """Lambda, paced as for whole trials. Each run counts as one trial at its effective cost."""
        return self._paced(MULTISTAGE_TUNING.horizon_factor)

    def _paced(self, horizon_factor: float) -> float:
        context, log_ei, cost = self.context, self._log_ei_over_leader, self._effective_cost
        horizon = horizon_factor * context.available / cost[log_ei.argmax()]
        price = context.history.settings.min_gain_per_cost
        log_price = math.log(price) - math.log(self.surrogates.unit) if price else -math.inf
        log_lambda = paced_log_lambda(context, float((log_ei - np.log(cost)).max()), horizon, log_price)
        return max(math.exp(log_lambda), 1e-100)

    @cached_property
    def _log_ei_over_leader(self) -> Array:
        runs = self.runs
        incumbent = max(self.surrogates.best, runs.mean[runs.is_paused].max(initial=-np.inf))
        if self.context.search.slice_incumbent:
            incumbent = min(incumbent, runs.mean.max())
        return self._log_ei(incumbent if incumbent > -np.inf else runs.mean.max())

    @cached_property
    def spendable(self) -> Array:
        """What each run may spend next, so that enough is left to finish the leading paused run."""
        runs, best = self.runs, self.surrogates.best
        spendable = np.full(len(runs), self.context.available)
        if (can_lead := runs.is_paused & (self._next_grant_costs <= spendable)).any():
            leader = np.where(can_lead, runs.mean if best == -np.inf else self._log_ei(best), -np.inf).argmax()
            if (
                runs.mean[leader] > best
                and runs.is_available[leader]
                and self._is_overdue(float(runs.remaining_cost[leader]))
            ):
                spendable[:] = -np.inf
            elif runs.mean[leader] + MULTISTAGE_TUNING.leader_margin_sds * runs.sd[leader] > best:
                spendable = (self.context.available - runs.needed[leader]) / np.exp(runs.log_cost_sd)
            spendable[leader] = self.context.available
        return spendable

    @cached_property
    def allowed(self) -> Mask:
        return (self._next_grant_costs <= self.spendable) & self.runs.is_available

    def single_stage_index(self, multiplier: float) -> Array:
        """A quick approximation: each run is one trial, at a cost between its next grant and its remaining cost."""
        runs = self.runs
        cost = self._effective_cost + runs.upfront * (self._purchase_weight(multiplier) - 1)
        return gittins(runs.mean, runs.sd, math.log(multiplier) + np.log(cost) - runs.log_feasibility).value

    def best_run(self, among: Mask, multiplier: float) -> RunChoice:
        shortlist = self._shortlist(among, multiplier)
        runs = self.runs[shortlist]
        weighted = replace(runs, upfront=runs.upfront * self._purchase_weight(multiplier))
        index, untils = self.surrogates.index(weighted, np.full(len(shortlist), multiplier))
        position, until = int(shortlist[index.argmax()]), untils[index.argmax()]
        fits = (
            self.surrogates.cost(self.runs[np.array([position])], np.array([[until]]))[0, 0] <= self.spendable[position]
        )
        return RunChoice(position, float(index.max()), int(until if fits else self._next_rungs[position]))

    def best_rate(self) -> tuple[int, float]:
        """The run with the highest gain per cost, if it is stopped early when that is best, and that rate.

        The rate is the multiplier at which the highest index equals the best score, in the model's units.
        """
        guess = math.exp(max((self._log_ei(self.surrogates.best) - np.log(self._effective_cost)).max(), -200))
        position = self.best_run(np.ones(len(self.runs), dtype=bool), guess).position
        index, _ = self.surrogates.index(self.runs[np.full(len(_RATE_GRID), position)], guess * _RATE_GRID)
        return position, guess * math.exp(np.interp(-self.surrogates.best, -index, np.log(_RATE_GRID)))

    def _purchase_weight(self, multiplier: float) -> float:
        """Dropping a run does not return its purchases, so they are paced with a shorter horizon than its steps."""
        has_purchases = self.runs.upfront.any() and multiplier == self.multiplier
        return self._paced(MULTISTAGE_TUNING.purchase_horizon_factor) / multiplier if has_purchases else 1.0

    def _is_overdue(self, cost: float) -> bool:
        """Whether to finish the leading run now. `cost` is its remaining cost.

        The index alone would delay it until the budget ends, because cheap first steps always give some information.
        But the user should not wait long for a result, and the model needs to see how curves and their costs end.
        """
        history = self.context.history
        is_finishing = any(history.trials[number].until == history.trials[number].steps for number in history.pending)
        is_late = history.best is None and spent_share(self.context.history) > MULTISTAGE_TUNING.first_result_share
        # With equal costs the two sides can be exactly equal, and rounding must not decide then.
        has_waited = self.surrogates.spent_since_last_result > MULTISTAGE_TUNING.result_interval * cost * (1 + 1e-9)
        return not is_finishing and (is_late or has_waited)

    def _shortlist(self, among: Mask, multiplier: float) -> Indices:
        ranked = np.argsort(-self.single_stage_index(multiplier), kind="stable")
        ranked = ranked[among[ranked]]
        is_paused = self.runs.is_paused[ranked]
        return np.concatenate(
            [ranked[is_paused][: MULTISTAGE_TUNING.shortlist], ranked[~is_paused][: MULTISTAGE_TUNING.shortlist]]
        )

    def _log_ei(self, incumbent: float) -> Array:
        return log_expected_improvement(self.runs.mean, self.runs.sd, incumbent).value + self.runs.log_feasibility

    @cached_property
    def _next_rungs(self) -> Indices:
        return self.surrogates.rungs(self.runs)[:, 0]

    @cached_property
    def _next_grant_costs(self) -> Array:
        return self.surrogates.cost(self.runs, self._next_rungs[:, None])[:, 0]

    @cached_property
    def _effective_cost(self) -> Array:
        """The geometric mean of each run's next grant and its remaining cost."""
        return np.maximum(np.sqrt(self._next_grant_costs * self.runs.remaining_cost), 1e-6 * self.context.costs.unit)
