"""What more budget would buy.

A model's own expected gain can be ten times off either way, and real gains are often exactly zero. So the forecast has
two parts, the chance of any gain and its size, and each is a product of powers of the clues. The powers were fitted to
runs that really went on: benchmarks/forecast.py fits them again.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.analysis.forecast_features import forecast_features, is_too_early, search_growth
from boxwise.analysis.prediction import INTERVAL
from boxwise.analysis.remaining_trials import remaining_trials
from boxwise.errors import InputError
from boxwise.maths.numerics import Array
from boxwise.surrogates.metric_bounds import infer_metric_bounds


@dataclass(frozen=True)
class Forecast:
    """The improvement in the best value from spending `extra` more. It is in the user's units, and never below 0.

    `gain` is the point forecast, `low` to `high` an 80% interval, and `chance` that of any improvement at all. `mean`
    also counts rare windfalls in full, so it is the figure to set against a price. `limit` is the value that was taken
    to be the best possible, if that held any of them down.
    """

    extra: float
    gain: float
    low: float
    high: float
    chance: float
    mean: float
    limit: float | None = None


class ForecastModel(NamedTuple):
    """The powers of the clues, and under "e" the log of a constant factor."""

    rate: Mapping[str, float]  # of gains; the chance of any is 1 - exp(-rate)
    size: Mapping[str, float]  # the median gain where there is one, in gaps
    tail: float  # that gain is its median times (x / median x) ** tail, for an exponential x


FITTED_MODEL = ForecastModel(
    rate={"e": -0.15, "reach": 0.54, "hope": 0.27, "trust": 0.17, "age": -0.52, "ties": -0.61, "headroom": 0.14},
    size={"e": -0.07, "reach": 0.31, "hope": 0.11, "step": 0.15, "spread": 0.2},
    tail=1.23,
)


def forecasts(context: Context, extras: Sequence[float], limit: float | None = None) -> list[Forecast] | None:
    history = context.history
    ceiling = infer_metric_bounds(history).best if limit is None else history.sign * limit
    ceiling = math.inf if math.isinf(ceiling) else ceiling
    room = ceiling - (history.sign * (history.best.value or 0.0) if history.best else -math.inf)
    if room < 0:
        raise InputError(f"limit is {limit!r}, but a result has passed it; give the best value that is possible")
    ahead = remaining_trials(context, unfinished=True)
    if not ahead.count:
        return [Forecast(extra, 0.0, 0.0, 0.0, 0.0, 0.0) for extra in extras]
    if is_too_early(history) or not context.has_model or (reach := search_growth(ahead, extras)) is None:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        seen = forecast_features(ahead)._asdict() | {"reach": reach}
        held, free = (np.column_stack(forecast_arrays(seen | {"room": most})).tolist() for most in (room, math.inf))
    if not np.isfinite(held).all():  # results near the largest float
        return None
    return [
        replace(Forecast(extra, *row), limit=None if row == free_row else history.sign * ceiling + 0.0)
        for extra, row, free_row in zip(extras, held, free, strict=True)
    ]


def forecast_arrays(
    seen: Mapping[str, Array | float], law: ForecastModel = FITTED_MODEL
) -> tuple[Array, Array, Array, Array, Array]:
    """The fields of a `Forecast` from `gain` on, elementwise. Each rises with the reach."""
    chance = -np.expm1(-power_product(seen, law.rate))
    size, room = seen["gap"] * power_product(seen, law.size), seen["room"]

    def quantile(level: Array | float) -> Array:
        gains: Array = np.minimum(size * np.log2(np.maximum(chance / (1 - level), 1.0)) ** law.tail, room)
        return gains

    # No gain is inside the interval until it is unlikely, so the whole 20% is left above, and is shared out later.
    low, high = quantile(INTERVAL[0]), quantile(INTERVAL[1] - INTERVAL[0] * (1 - chance**2))
    # Absolute error asks for the median, often 0, and squared error for the mean. This lies between them.
    gain = np.maximum(chance**2 * np.minimum(size, room), low)
    mean = np.maximum(chance * np.minimum(size * math.gamma(1 + law.tail) / math.log(2) ** law.tail, room), gain)
    return gain, low, np.maximum(high, gain), chance * (room > 0), mean


def power_product(seen: Mapping[str, Array | float], powers: Mapping[str, float]) -> Array:
    factors = {**seen, "e": math.e}
    return np.asarray(math.prod(factors[name] ** power for name, power in powers.items()))
