"""What more budget would buy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxwise.answers.prediction import INTERVAL
from boxwise.inference.context import Context

_RUNGS = 4


@dataclass(frozen=True)
class Forecast:
    """The improvement in the best value from spending `extra` more, in the user's units, and never below 0.

    `gain` is the point forecast, `low` to `high` an 80% interval, and `chance` that of any improvement.
    """

    extra: float
    gain: float
    low: float
    high: float
    chance: float


def forecasts(context: Context, extras: Sequence[float]) -> list[Forecast] | None:
    history, top = context.history, np.unique(context.observations.results)[-_RUNGS - 1 :]
    if not context.thorough().candidates.new.any():
        return [Forecast(extra, 0.0, 0.0, 0.0, 0.0) for extra in extras]
    if len(top) <= _RUNGS or history.best is None or not history.spent:
        return None
    gap, records = float(np.ptp(top)) / _RUNGS, np.log1p(np.array(extras) / history.spent)
    low, high = (gap * np.maximum(np.log(np.expm1(records) / (1 / q - 1) + 1e-300), 0) for q in INTERVAL)
    columns = (gap * records, low, high, -np.expm1(-records))
    return list(map(Forecast, extras, *(column.tolist() for column in columns)))
