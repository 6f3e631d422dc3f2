"""What more budget would buy.

A model's own expected gain can be ten times off either way, and real gains are often exactly zero. So the forecast has
two parts, the chance of any gain and its size, and each is a product of powers of the clues. The powers were fitted to
runs that really went on: benchmarks/forecast.py fits them again.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwise.answers.clues import clues, is_too_early, reaches
from boxwise.answers.prediction import INTERVAL
from boxwise.answers.prospects import prospects
from boxwise.inference.context import Context
from boxwise.maths.numerics import Array


@dataclass(frozen=True)
class Forecast:
    """The improvement in the best value from spending `extra` more. It is in the user's units, and never below 0.

    `gain` is the point forecast, `low` to `high` an 80% interval, and `chance` that of any improvement at all. `mean`
    also counts rare windfalls in full, so it is the figure to set against a price.
    """

    extra: float
    gain: float
    low: float
    high: float
    chance: float
    mean: float


class Law(NamedTuple):
    """The powers of the clues, and under "e" the log of a constant factor."""

    rate: Mapping[str, float]  # of gains; the chance of any is 1 - exp(-rate)
    size: Mapping[str, float]  # the median gain where there is one, in gaps
    tail: float  # that gain is its median times (x / median x) ** tail, for an exponential x


FITTED = Law(
    rate={"e": -0.17, "reach": 0.63, "hope": 0.25, "trust": 0.33, "age": -0.61, "ties": -0.35, "headroom": 0.13},
    size={"e": 0.3, "reach": 0.35, "step": 0.25, "spread": 0.15},
    tail=1.25,
)


def forecasts(context: Context, extras: Sequence[float]) -> list[Forecast] | None:
    history = context.history
    ahead = prospects(context, unfinished=True)
    if not ahead.count:
        return [Forecast(extra, 0.0, 0.0, 0.0, 0.0, 0.0) for extra in extras]
    if is_too_early(history) or not context.has_model or (reach := reaches(ahead, extras)) is None:
        return None
    columns = figures(clues(ahead)._asdict() | {"reach": reach})
    return list(map(Forecast, extras, *(column.tolist() for column in columns)))


def figures(seen: Mapping[str, Array | float], law: Law = FITTED) -> tuple[Array, Array, Array, Array, Array]:
    """The fields of a `Forecast` from `gain` on, elementwise. Each rises with the reach."""
    chance = -np.expm1(-product(seen, law.rate))
    size = seen["gap"] * product(seen, law.size)

    def quantile(level: Array | float) -> Array:
        gains: Array = size * (np.log(np.maximum(chance / (1 - level), 1.0)) / math.log(2)) ** law.tail
        return gains

    # No gain is inside the interval until it is unlikely, so the whole 20% is left above, and is shared out later.
    low, high = quantile(INTERVAL[0]), quantile(INTERVAL[1] - INTERVAL[0] * (1 - chance**2))
    # Absolute error asks for the median, often 0, and squared error for the mean. This lies between them.
    gain = chance**1.5 * size
    mean = chance * size * math.gamma(1 + law.tail) / math.log(2) ** law.tail
    return gain, low, np.maximum(high, gain), chance, mean


def product(seen: Mapping[str, Array | float], powers: Mapping[str, float]) -> Array:
    factors = {**seen, "e": math.e}
    return np.asarray(math.prod(factors[name] ** power for name, power in powers.items()))
