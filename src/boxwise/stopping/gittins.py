"""Rules on the best expected gain per unit of cost (Xie et al., arXiv 2507.12453).

That rate is at most a price exactly when no Gittins index at that price exceeds the best value.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boxwise.acquisition.calibration import N_TOP_GAPS, calibrate_log_rate, empirical_gain_rate
from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.multistage import MultiStageAcquisition
from boxwise.acquisition.optimize import Optimum
from boxwise.acquisition.scores import AcquisitionFunction, acquisition_from_formula
from boxwise.history.trials import State, StopReason
from boxwise.maths.formulas import log_improvement_per_cost
from boxwise.options import ValidatedOptions, between
from boxwise.stopping.base import Continue, MedianRule, Verdict, WarmupRule, max_trials_without_signal, record_statistic
from boxwise.surrogates.metric_bounds import has_reached_limit

_FLAT_TRIALS = 50
_FINISHED_RUNS = 2
_LOOKS_PER_RESULT = 2  # an unfinished run says less than a result
_RECORD_WEIGHT = 0.5


def _log_rate(context: Context) -> AcquisitionFunction:
    return acquisition_from_formula(
        lambda mean, sd, log_cost: log_improvement_per_cost(mean, sd, log_cost, context.objective.best)
    )


def _in_users_units(context: Context, found: Optimum) -> float:
    return math.exp(found.value) * context.objective.unit / context.costs.unit


def _not_worth_it(context: Context, found: Optimum, price: float) -> StopReason:
    return _not_worth(context, _in_users_units(context, found), context.costs.expected(found.point) or 0.0, price)


def _flat(complete: int, patience: int) -> StopReason | None:
    text = f"all {complete} trials gave the same value; check that the objective uses its parameters"
    return StopReason(text, "flat", {"trials": complete}) if complete >= patience else None


def _at_limit(value: float) -> StopReason:
    return StopReason(
        f"the best value is {value:g}, which looks like the best possible; if it is not, go on with "
        "stopping='gittins:natural_limit=false'",
        "limit",
        {"limit": value},
    )


def _not_worth(context: Context, rate: float, cost: float, price: float) -> StopReason:
    return StopReason(
        f"no trial is worth its cost: the best one is expected to gain {rate * cost:.3g} for "
        f"{context.history.format_cost(cost)}, a rate of {rate:.3g}, under min_gain_per_cost = {price:g}",
        "gain",
        {"gain": rate * cost, "cost": cost, "gain_per_cost": rate, "min_gain_per_cost": price},
    )


class _Priced:
    uses_price: ClassVar[bool] = True

    def validate(self, setup: StudySpec) -> None:
        if not setup.settings.min_gain_per_cost:
            raise setup.refuse("needs min_gain_per_cost; say what gain one unit of cost is worth")


@dataclass(frozen=True, kw_only=True)
class Gittins(ValidatedOptions, _Priced):
    """Stops when no trial's expected gain is worth its expected cost at the price `min_gain_per_cost`.

    The model is not trusted with this before it has `min_trials` results, counting the most common value once. If
    `calibrated`, its forecast is corrected by the gains that the study has seen. With `natural_limit` it also stops
    at the end of the metric's scale, such as an accuracy of 1.
    """

    min_trials: int = between(0, math.inf, 8)
    calibrated: bool = True
    natural_limit: bool = True

    def check(self, context: Context) -> Verdict:
        price, complete = context.history.settings.min_gain_per_cost or 0.0, context.history.states[State.COMPLETE]
        best = context.history.best
        if self.natural_limit and best and complete >= self.min_trials and has_reached_limit(context.history):
            return _at_limit(best.value or 0.0)
        if context.is_multistage:
            return self._check_runs(context, price)
        patience = max(max_trials_without_signal(context), self.min_trials)
        if not context.has_model:
            return _flat(complete, patience)
        if best is None:
            return None  # nothing has met the constraints yet
        ties = np.unique(context.observations.results, return_counts=True)[1].max() - 1
        if complete - ties < self.min_trials and complete < patience:
            return None

        def forecast(log_rate: float) -> float:
            return calibrate_log_rate(context, log_rate) if self.calibrated else log_rate

        log_price, candidates = context.log_rate(price), context.candidates
        if (log_rate := forecast(_log_rate(context)(candidates).values[candidates.allowed].max())) <= log_price:
            # A maximum that was missed would end the study too soon, so a stop needs the wider search.
            point, log_rate = context.thorough().maximize(_log_rate(context))
            if -math.inf < (log_rate := forecast(log_rate)) <= log_price:
                return _not_worth_it(context, Optimum(point, log_rate), price)
        return Continue(price * math.exp(min(log_rate - log_price, 100)))

    def _check_runs(self, context: Context, price: float) -> Verdict:
        """The same rule for runs that may be dropped part of the way: no multi-stage index is above the best."""
        history, surrogates = context.history, context.runs
        if not surrogates.has_model:
            return _flat(history.states[State.COMPLETE], _FLAT_TRIALS)
        latest = surrogates.latest_scores
        is_early = len(np.unique(latest)) < _LOOKS_PER_RESULT * self.min_trials and len(latest) < _FLAT_TRIALS
        has_few_results = len(context.observations.results) < _FINISHED_RUNS
        if is_early or history.best is None or (has_few_results and history.states[State.COMPLETE] < _FLAT_TRIALS):
            return None
        if not len((acquisition := MultiStageAcquisition(context)).runs):
            return None
        position, rate = acquisition.best_rate()
        rate *= surrogates.unit
        if self.calibrated and 0 < (record := empirical_gain_rate(context)) < math.inf:
            gaps = min(len(np.unique(context.observations.results)) - 1, N_TOP_GAPS)  # one small gap may be a plateau
            rate *= float(np.clip(record / (rate or record), 0.01, 100)) ** (_RECORD_WEIGHT * gaps / N_TOP_GAPS)
        if rate > price:
            return Continue(rate)
        return _not_worth(context, rate, float(acquisition.runs.remaining_cost[position]), price)


@dataclass(frozen=True, kw_only=True)
class PublishedGittins(WarmupRule, _Priced):
    """The rule with its paper's guards: a `wait`, and the mean of the rate over the last `window` results."""

    window: int = between(1, 1000, 1)

    def check(self, context: Context) -> StopReason | None:
        if not context.has_model:
            return None
        price, found = context.history.settings.min_gain_per_cost or 0.0, context.maximize(_log_rate(context))
        if _in_users_units(context, found) <= price:
            found = max(found, context.thorough().maximize(_log_rate(context)), key=lambda one: one.value)
        mean_rate = float(np.mean(record_statistic(self, context, _in_users_units(context, found), last=self.window)))
        if context.history.best is None or context.n_model_trials < self.wait or mean_rate > price:
            return None
        if self.window == 1:
            return _not_worth_it(context, found, price)
        text = f"the best expected gain per cost has averaged {mean_rate:.3g}, under min_gain_per_cost = {price:g}"
        return StopReason(text, "gain", {"gain_per_cost": mean_rate, "min_gain_per_cost": price})


@dataclass(frozen=True, kw_only=True)
class LogEIPCMedian(MedianRule):
    """The same rate, measured against its own early values in place of a price."""

    _meaning = "the best expected gain per cost"

    def _statistic(self, context: Context) -> float:
        return _in_users_units(context, context.maximize(_log_rate(context)))
