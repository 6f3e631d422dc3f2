"""How much of the budget is spent, and the stop reason for a budget that has run out."""

import numpy as np

from boxwise.history.history import History
from boxwise.history.trials import State, StopReason
from boxwise.maths.numerics import round_mantissa
from boxwise.values import count_of

_MIN_USEFUL_RESULTS = 6  # with fewer, the stop reason says that the budget was too small


def spent_share(history: History) -> float:
    """The share of the budget that is spent; 0 without a budget."""
    return float(round_mantissa(np.array(history.spent / (history.settings.budget or np.inf))))


def out_of_budget(history: History, problem: str | None = None, needed: float | None = None) -> StopReason:
    """`problem` says why what is left cannot be used, and `needed` is the cost of the cheapest trial."""
    budget, left, amount = history.settings.budget or np.inf, history.remaining, history.format_cost
    if problem:
        text = f"the budget of {amount(budget)} has {amount(left)} left, which {problem}"
    else:
        text = f"the budget of {amount(budget)} is spent" + (f", with an overshoot of {amount(-left)}" if left else "")
    if not (complete := history.states[State.COMPLETE]) or complete + len(history.paused) < _MIN_USEFUL_RESULTS:
        text += f"; with {count_of(complete, 'result')} there was no real search, so raise the budget"
    return StopReason(
        text, "budget", {"budget": budget, "spent": history.spent, "overshoot": max(-left, 0.0), "needed": needed}
    )
