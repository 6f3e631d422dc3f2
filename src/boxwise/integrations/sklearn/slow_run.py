"""Running the best candidate again more slowly: a booster with a lower learning rate, or a forest with more trees.

A search that counts cost prefers quick runs, which rank the other settings in a fraction of the time. But the slow run
often scores better, so some of the budget is kept for it.
"""

from typing import NamedTuple

from boxwise.history.trials import BASELINE, State
from boxwise.spaces import Int
from boxwise.study import Study
from boxwise.values import Params

SEARCH_SHARE = 0.7  # of the budget, which is spent before that run


class Slowdown(NamedTuple):
    name: str
    factors: tuple[float, ...]  # for that parameter, from the slowest run to the quickest that is worth making


LOWER_RATE = Slowdown("learning_rate", (1 / 4, 1 / 3, 1 / 2, 2 / 3))
MORE_TREES = Slowdown("n_estimators", (16, 11, 8, 6, 4, 3, 2))


def slower_leader(study: Study, slowdown: Slowdown) -> Params | None:
    """The best candidate, as slow as its range and the remaining budget allow. None if they allow no slower one."""
    history, name = study.history, slowdown.name
    finished = [one for one in history.trials if one.state == State.COMPLETE and one.origin != BASELINE]
    if not finished:
        return None
    leader, parameter = max(finished, key=history.score).params, history.space.parameters[name]
    values = [leader[name] * factor for factor in slowdown.factors]
    values = values if isinstance(parameter, Int) else [float(f"{value:.3g}") for value in values]
    options = [leader | {name: value} for value in values if parameter.contains(value)]
    if not options or not (predictions := study.predict(options)):  # there are none while all scores are equal
        return None
    costs = [one.cost for one in predictions]
    return next((one for one, cost in zip(options, costs, strict=True) if cost and cost <= history.remaining), None)
