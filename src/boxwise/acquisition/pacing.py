"""Lambda, the price of cost in the Gittins index, paced so that the search fits the remaining budget."""

import math

from boxwise.acquisition.context import Context
from boxwise.values import is_subset

DEFAULT_HORIZON = 10  # trials to plan for when there is no budget


def paced_log_lambda(context: Context, log_best_rate: float, horizon: float, log_price: float) -> float:
    """lambda = (the best gain per cost) / (1 + horizon / 2), where the remaining budget pays for `horizon` trials.

    The user's price is a lower bound, as long as some trial is worth it.
    """
    horizon = (horizon if horizon < math.inf else DEFAULT_HORIZON) * _share_with_fixed_values(context)
    return max(log_best_rate - math.log1p(horizon / 2), min(log_price, log_best_rate))


def _share_with_fixed_values(context: Context) -> float:
    """The share of later trials that is expected to have this request's fixed values. Only those gain by exploring."""
    history, fixed = context.history, context.request.fixed
    if not fixed:
        return 1.0
    return (1 + sum(is_subset(fixed, trial.params) for trial in history.trials)) / (1 + len(history.trials))
