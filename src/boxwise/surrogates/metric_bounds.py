"""The ends of a metric's scale, as far as its results give them away: a loss stops at 0, and a yield at 100."""

import math
from typing import NamedTuple

from boxwise.history.history import History

_FEWEST = 5  # results, all on one side of 0, before that side is taken for the whole scale
_FULL_MARKS = (1.0, 100.0)
_NEARLY = 0.95  # of any other power of ten, such as a mark out of 10
_MIN_TO_STOP = 8
_DISTINCT = 3  # values: two say nothing about a scale
_ATTEMPTS = 5  # later results that did not pass the limit
_PILE = 3  # results at the limit


class MetricBounds(NamedTuple):
    """Scores, so that `best` is the larger. Each is infinite where no end shows."""

    worst: float = -math.inf
    best: float = math.inf


def infer_metric_bounds(history: History) -> MetricBounds:
    scores = [history.sign * trial.value for trial in history.trials if trial.value is not None]
    if len(scores) < _FEWEST or min(scores) < 0 < max(scores) or not any(scores):
        return MetricBounds()
    if (top := max(scores)) <= 0:
        return MetricBounds(best=0.0)
    power = float(f"1e{math.ceil(math.log10(top))}")
    ends = [*_FULL_MARKS, power if top >= _NEARLY * power else math.inf, math.inf]
    return MetricBounds(0.0, min(end for end in ends if end >= top))


def has_reached_limit(history: History) -> bool:
    """Whether the best result is at the end of the scale, and the search has since failed to get past it.

    A metric can hit 0, 1 or 100 by chance, above all if it counts something. So whole numbers must also pile up there.
    """
    best, limit = history.best, infer_metric_bounds(history).best
    if best is None or best.value is None or history.sign * best.value != limit:
        return False
    values = [trial.value for trial in history.trials if trial.value is not None]
    if len(values) < _MIN_TO_STOP or len(set(values)) < _DISTINCT:
        return False
    is_count = all(float(value).is_integer() for value in values)
    is_tested = len(values) - 1 - values.index(best.value) >= _ATTEMPTS
    return is_tested and (not is_count or values.count(best.value) >= _PILE)
