"""What more budget would buy: the estimate of future gain, as a distribution for each amount."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import FITTED, GainModel, is_too_early, power_product
from boxwise.analysis.break_even import gain_as_the_stop_sees_it
from boxwise.analysis.prediction import INTERVAL
from boxwise.analysis.remaining_trials import RemainingTrials, remaining_trials
from boxwise.errors import InputError
from boxwise.history.trials import State
from boxwise.maths.numerics import Array
from boxwise.surrogates.metric_bounds import infer_metric_bounds

_MAX_TRIALS = 1e6
_ROUNDING = 1 + 1e-9


@dataclass(frozen=True)
class Forecast:
    """How much the best value should improve if you spend `extra` more. `Study.forecast` returns it.

    Gains are in the objective's units, and never below 0. With several objectives they are shares of the front's
    hypervolume, so 0.02 means that it grows by 2%.

    Parameters
    ----------
    extra
        The additional cost.
    gain
        The typical gain. Real gains are often exactly 0, so this is smaller than `mean`.
    low, high
        An 80% interval for the gain: its 10th and 90th percentiles.
    chance
        The probability of any gain at all.
    mean
        The expected gain, with rare large gains counted in full. Compare this one with a price.
    limit
        The value that was taken to be the best possible, if that reduced the forecast.

    Examples
    --------
    >>> import boxwise as bw
    >>> def loss(params):
    ...     return bw.Result(abs(params["x"] - 0.3), cost=1)
    >>> study = bw.minimize(loss, {"x": bw.Float(0, 1)}, budget=12, seed=0, progress=False)
    >>> forecast = study.forecast(12)
    >>> 0 <= forecast.low <= forecast.gain <= forecast.high
    True
    """

    extra: float
    gain: float
    low: float
    high: float
    chance: float
    mean: float
    limit: float | None = None


def forecasts(context: Context, extras: Sequence[float], limit: float | None = None) -> list[Forecast] | None:
    history = context.history
    if history.has_several_objectives and limit is not None:
        raise InputError(
            f"limit is {limit!r}, but with several objectives the forecast is of hypervolume; leave it out"
        )
    limit = math.inf if history.has_several_objectives else limit
    ceiling = infer_metric_bounds(history).best if limit is None else history.sign * limit
    ceiling = math.inf if math.isinf(ceiling) else ceiling
    room = ceiling - (history.sign * (history.best.value or 0.0) if history.best else -math.inf)
    if room < 0:
        raise InputError(f"limit is {limit!r}, but a result is already better; give the best value that is possible")
    remaining = remaining_trials(context, unfinished=True)
    if not remaining.count:
        return [Forecast(extra, 0.0, 0.0, 0.0, 0.0, 0.0) for extra in extras]
    if is_too_early(context) or remaining.costs is None or (estimate := gain_as_the_stop_sees_it(context)) is None:
        return None
    features, growth = np.array(estimate.features), search_growth(remaining, estimate.spend, np.array(extras, float))
    growth *= estimate.signal_share  # this scales both the odds of a gain and its mean
    with np.errstate(over="ignore", invalid="ignore"):
        bounded, unbounded = (
            np.column_stack(forecast_arrays(features, estimate.gap, growth, most)).tolist() for most in (room, math.inf)
        )
    if not np.isfinite(bounded).all():  # results near the largest float
        return None
    return [
        replace(Forecast(extra, *row), limit=None if row == unbounded_row else history.sign * ceiling + 0.0)
        for extra, row, unbounded_row in zip(extras, bounded, unbounded, strict=True)
    ]


def search_growth(remaining: RemainingTrials, spend: float, extras: Array) -> Array:
    """log(1 + extra / spend), counting only the trials that are left and that each extra amount can pay for."""
    history, costs = remaining.context.history, remaining.costs
    tried = len(history.trials) - len(history.pending) - history.states[State.LOST]
    if costs is not None and not remaining.context.is_multistage:  # with steps, any amount buys some
        order = np.argsort(costs)
        affordable = np.searchsorted(costs[order], extras * _ROUNDING, side="right")
        extras = extras * np.append(0.0, remaining.shares[order].cumsum())[affordable]
    growth: Array = np.log1p(np.minimum(extras / spend, min(remaining.count, _MAX_TRIALS) / tried))
    return growth


def forecast_arrays(
    features: Array, gap: Array | float, growth: Array, room: Array | float, model: GainModel = FITTED
) -> tuple[Array, Array, Array, Array, Array]:
    """The fields of a `Forecast` from `gain` on, elementwise. `room` is the largest gain that is possible."""
    odds_rate = power_product(features, model.odds)
    chance = 1 - 1 / (1 + odds_rate * growth)
    size = gap * power_product(features, model.scale) * (1 / odds_rate + growth)  # the mean, given a gain

    def size_at(exponential: Array | float) -> Array:
        gains: Array = np.minimum(size * exponential**model.tail / math.gamma(1 + model.tail), room)
        return gains

    def quantile(level: Array | float) -> Array:
        return size_at(np.log(np.maximum(chance / (1 - level), 1.0)))

    low, high = quantile(INTERVAL[0]), quantile(INTERVAL[1])
    # The median has the least absolute error, but is 0 whenever a gain is less likely than not. This is close to it.
    gain = np.maximum(chance**2 * size_at(math.log(2)), low)
    return gain, low, np.maximum(high, gain), chance * (room > 0), np.maximum(chance * np.minimum(size, room), gain)
