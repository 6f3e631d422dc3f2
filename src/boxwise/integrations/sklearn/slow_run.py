"""Running the best booster again with a lower learning rate.

A search that counts cost prefers high rates, which rank the other settings in a fraction of the time. But a lower rate
with more rounds often scores better, so some of the budget is kept for one such run.
"""

from boxwise.history.trials import BASELINE, State
from boxwise.spaces import Float
from boxwise.study import Study
from boxwise.values import Params

SEARCH_SHARE = 0.7  # of the budget, which is spent before that run
_SLOWDOWNS = (4, 3, 2, 1.5)  # more gains next to nothing, and less is not worth a run


def slower_leader(study: Study, name: str) -> Params | None:
    """The best candidate, with its rate `name` as low as the remaining budget allows. None if it cannot be lowered."""
    history = study.history
    finished = [one for one in history.trials if one.state == State.COMPLETE and one.origin != BASELINE]
    rates = history.space.parameters[name]
    if not finished or not isinstance(rates, Float):
        return None
    leader = max(finished, key=history.score).params
    lower = [float(f"{leader[name] / slowdown:.3g}") for slowdown in _SLOWDOWNS]
    options = [leader | {name: rate} for rate in lower if rate >= rates.low]
    if not options or (predictions := study.predict(options)) is None:  # as when all scores are equal
        return None
    costs = [one.cost for one in predictions]
    return next((one for one, cost in zip(options, costs, strict=True) if cost and cost <= history.remaining), None)
