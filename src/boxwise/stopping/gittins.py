"""Rules on the best expected gain per unit of cost (Xie et al., arXiv 2507.12453).

That rate is at most a price exactly when no Gittins index at that price exceeds the best value.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import (
    MIN_RESULTS,
    GainEstimate,
    estimate_gain,
    is_too_early,
    log_ei_per_cost,
    max_trials_without_signal,
    rate_in_users_units,
)
from boxwise.history.trials import State, StopReason
from boxwise.options import ValidatedOptions, between
from boxwise.stopping.base import Continue, MedianRule, Verdict, WarmupRule, record_statistic
from boxwise.surrogates.metric_bounds import has_reached_limit


def _flat(complete: int) -> StopReason:
    text = f"all {complete} trials gave the same value; check that the objective uses its parameters"
    return StopReason(text, "flat", {"trials": complete})


def _at_limit(value: float) -> StopReason:
    return StopReason(
        f"the best value is {value:g}, which looks like the best possible; if it is not, continue with "
        "stopping='gittins:natural_limit=false'",
        "limit",
        {"limit": value},
    )


def _not_worth_its_cost(context: Context, rate: float, cost: float, price: float) -> StopReason:
    of_what = " of the front's hypervolume" * context.history.has_several_objectives
    return StopReason(
        f"no trial is worth its cost: the best one is expected to gain {rate * cost:.3g}{of_what} for a cost of "
        f"{context.history.format_cost(cost)}, or {rate:.3g} per {context.history.cost_unit}, "
        f"which is under min_gain_per_cost = {price:g}",
        "gain",
        {"gain": rate * cost, "cost": cost, "gain_per_cost": rate, "min_gain_per_cost": price},
    )


class _NeedsPrice:
    uses_price: ClassVar[bool] = True
    several_objectives: ClassVar[bool] = True

    def validate(self, setup: StudySpec) -> None:
        if not setup.settings.min_gain_per_cost:
            raise setup.refuse("needs min_gain_per_cost; say what gain one unit of cost is worth")


@dataclass(frozen=True, kw_only=True)
class Gittins(ValidatedOptions, _NeedsPrice):
    """Stop when no trial's expected gain is worth its cost at the price `min_gain_per_cost`.

    This is the default rule of a study that has a price.

    Parameters
    ----------
    min_trials
        The number of results to wait for. The most common value counts once.
    calibrated
        Whether to use the estimate of gain that `Study.forecast` uses. `False` takes the surrogate's EI as it is.
    natural_limit
        Whether to stop also at the end of the metric's scale, such as an accuracy of 1.

    Raises
    ------
    InputError
        If the study has no `min_gain_per_cost`.

    Examples
    --------
    >>> import boxwise as bw
    >>> def loss(params):
    ...     return bw.Result(1 + (params["x"] - 0.3) ** 2, cost=1)
    >>> rule = bw.stopping.Gittins(min_trials=10)
    >>> study = bw.minimize(loss, {"x": bw.Float(0, 1)}, min_gain_per_cost=1e-3, stopping=rule, progress=False)
    >>> study.stop_reason.kind
    'gain'
    """

    min_trials: int = between(0, math.inf, MIN_RESULTS)
    calibrated: bool = True
    natural_limit: bool = True

    def check(self, context: Context) -> Verdict:
        history = context.history
        price, complete = history.settings.min_gain_per_cost or 0.0, history.states[State.COMPLETE]
        if self.natural_limit and history.best and complete >= self.min_trials and has_reached_limit(history):
            return _at_limit(history.best.value or 0.0)
        if not (context.runs.has_model if context.is_multistage else context.has_model):
            return _flat(complete) if complete >= max(max_trials_without_signal(context), self.min_trials) else None
        if is_too_early(context, self.min_trials):
            return None
        estimate = estimate_gain(context, thorough=False)
        if estimate and self._rate(estimate) <= price and not context.is_multistage:  # a stop needs the wider search
            estimate = estimate_gain(context)
        if estimate is None:
            return None
        rate = self._rate(estimate)
        return Continue(rate) if rate > price else _not_worth_its_cost(context, rate, estimate.next_cost, price)

    def _rate(self, estimate: GainEstimate) -> float:
        return estimate.rate if self.calibrated else estimate.model_rate


@dataclass(frozen=True, kw_only=True)
class PublishedGittins(WarmupRule, _NeedsPrice):
    """The Gittins stopping rule as published, on the surrogate's own EI per cost.

    Parameters
    ----------
    wait
        The number of trials after the initial design in which it does not stop.
    window
        It compares the mean rate over this many results with the price.

    Raises
    ------
    InputError
        If the study has no `min_gain_per_cost`.

    Examples
    --------
    >>> import boxwise as bw
    >>> def loss(params):
    ...     return bw.Result((params["x"] - 0.3) ** 2, cost=1)
    >>> rule = bw.stopping.PublishedGittins(wait=5)
    >>> study = bw.minimize(loss, {"x": bw.Float(0, 1)}, min_gain_per_cost=1e-3, stopping=rule, progress=False)
    >>> study.stop_reason.kind
    'gain'
    """

    window: int = between(1, 1000, 1)

    def check(self, context: Context) -> StopReason | None:
        if not context.has_model:
            return None
        price, acquisition = context.history.settings.min_gain_per_cost or 0.0, log_ei_per_cost(context)
        found = context.maximize(acquisition)
        if rate_in_users_units(context, found.value) <= price:
            found = max(found, context.thorough().maximize(acquisition), key=lambda one: one.value)
        rate = rate_in_users_units(context, found.value)
        mean_rate = float(np.mean(record_statistic(self, context, rate, last=self.window)))
        if context.history.best is None or context.n_model_trials < self.wait or mean_rate > price:
            return None
        if self.window == 1:
            return _not_worth_its_cost(context, rate, context.costs.expected(found.point) or 0.0, price)
        text = (
            f"the best expected gain has averaged {mean_rate:.3g} per {context.history.cost_unit}, "
            f"which is under min_gain_per_cost = {price:g}"
        )
        return StopReason(text, "gain", {"gain_per_cost": mean_rate, "min_gain_per_cost": price})


@dataclass(frozen=True, kw_only=True)
class LogEIPCMedian(MedianRule):
    """Stop when the best EI per cost falls far below its own early values. It needs no price.

    Parameters
    ----------
    wait
        The number of early values, during which it does not stop.
    factor
        It stops below this multiple of their median.

    Examples
    --------
    >>> import boxwise as bw
    >>> def loss(params):
    ...     return bw.Result((params["x"] - 0.3) ** 2, cost=1)
    >>> rule = bw.stopping.LogEIPCMedian(wait=3, factor=0.5)
    >>> bw.minimize(loss, {"x": bw.Float(0, 1)}, stopping=rule, seed=0, progress=False).stop_reason.kind
    'converged'
    """

    several_objectives: ClassVar[bool] = True

    _meaning = "the best expected gain per unit of cost"

    def _statistic(self, context: Context) -> float:
        return rate_in_users_units(context, context.maximize(log_ei_per_cost(context)).value)
