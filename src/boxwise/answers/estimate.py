"""What a number of further trials would cost, and how long they would take."""

import math
from dataclasses import dataclass

import numpy as np

from boxwise.answers.prediction import INTERVAL, expected_costs
from boxwise.inference.context import Context
from boxwise.record.trials import State


@dataclass(frozen=True)
class Estimate:
    """The expected summed `cost` of `n_trials` with an 80% interval, and the `seconds` on the clock if known."""

    n_trials: int
    workers: int
    cost: float
    low: float
    high: float
    seconds: float | None


def estimate(context: Context, n_trials: int, workers: int) -> Estimate | None:
    history = context.history
    outlook = context.outlook(context.space.sample(context.rng("estimate"), 512))
    costs = expected_costs(context, outlook.points, outlook.features)
    if costs is None:
        return None
    each, (low, high) = float(costs.mean()), np.quantile(costs, INTERVAL).tolist()
    took = [t.finished - t.started for t in history.trials if t.finished and t.state == State.COMPLETE]
    seconds = each if history.settings.in_seconds or history.is_timed else float(np.mean(took)) if took else None
    rounds = math.ceil(n_trials / workers)
    return Estimate(n_trials, workers, n_trials * each, n_trials * low, n_trials * high, seconds and rounds * seconds)
