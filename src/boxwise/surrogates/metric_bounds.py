"""Infer the bounds of a metric from its values: a loss cannot go below 0, and a percentage cannot go above 100."""

import math
from typing import NamedTuple

from boxwise.history.history import History

_MIN_RESULTS = 5  # all on one side of 0, before 0 is taken as a bound
_COMMON_MAXIMA = (1.0, 100.0)
_NEAR_POWER_OF_TEN = 0.95  # another power of ten is a bound once a value reaches this share of it
_MIN_RESULTS_TO_STOP = 8
_MIN_DISTINCT_VALUES = 3  # two values say nothing about a scale
_MIN_LATER_RESULTS = 5  # after the best one, none of which passed the bound
_MIN_TIES_AT_BOUND = 3  # for a metric in whole numbers


class MetricBounds(NamedTuple):
    """Bounds on the score, so `best` is the larger one. Each is infinite if the values suggest no bound."""

    worst: float = -math.inf
    best: float = math.inf


def observed_scores(history: History, objective: int = 0) -> list[float]:
    """`objective` is a position among the study's objectives."""
    name, sign = history.objectives[objective].name, history.objectives[objective].sign
    values = (one.outcomes.get(name) if objective else one.value for one in history.trials if one.value is not None)
    return [sign * value for value in values if value is not None]


def infer_metric_bounds(history: History, objective: int = 0) -> MetricBounds:
    scores = observed_scores(history, objective)
    if len(scores) < _MIN_RESULTS or min(scores) < 0 < max(scores) or not any(scores):
        return MetricBounds()
    if (top := max(scores)) <= 0:
        return MetricBounds(best=0.0)
    power = float(f"1e{math.ceil(math.log10(top))}")
    ends = [*_COMMON_MAXIMA, power if top >= _NEAR_POWER_OF_TEN * power else math.inf, math.inf]
    return MetricBounds(0.0, min(end for end in ends if end >= top))


def has_reached_limit(history: History) -> bool:
    """Whether the best result is at the end of the scale, and the search has since failed to get past it.

    A metric can hit 0, 1 or 100 by chance, especially a count. So whole numbers must hit the bound several times.
    """
    best, limit = history.best, infer_metric_bounds(history).best
    if history.has_several_objectives or best is None or best.value is None or history.sign * best.value != limit:
        return False
    values = [trial.value for trial in history.trials if trial.value is not None]
    if len(values) < _MIN_RESULTS_TO_STOP or len(set(values)) < _MIN_DISTINCT_VALUES:
        return False
    is_count = all(float(value).is_integer() for value in values)
    is_tested = len(values) - 1 - values.index(best.value) >= _MIN_LATER_RESULTS
    return is_tested and (not is_count or values.count(best.value) >= _MIN_TIES_AT_BOUND)
