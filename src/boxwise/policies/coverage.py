"""Giving every value of a Choice a trial, where the budget can pay for that.

A surrogate knows nothing about a value that has not run, and a few poor results can keep it from ever being suggested.
"""

from dataclasses import dataclass

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.history.trials import State
from boxwise.maths.numerics import Array, Indices, round_mantissa

NOMINAL_TRIALS = 30.0  # stand in for a budget where there is none
_SHARE = 0.6  # of the remaining budget, at most, for the untried values of one Choice


@dataclass(frozen=True)
class Untried:
    values: dict[int, Array]  # by feature column

    def __bool__(self) -> bool:
        return bool(self.values)

    def count(self, features: Array) -> Indices:
        """How many of these values each point has."""
        counts = np.zeros(len(features), dtype=np.intp)
        for column, values in self.values.items():
            counts += np.isin(features[:, column], values)
        return counts


def untried_values(context: Context) -> Untried:
    """The untried values of each Choice, if the budget covers them all."""
    history, layout = context.history, context.space.layout
    if not layout.categorical.any():
        return Untried({})
    tried = context.observations.features
    if history.states[State.LOST]:
        tried = tried[[trial.state != State.LOST for trial in history.trials]]
    columns = [j for j in np.flatnonzero(layout.categorical) if len(set(tried[:, j]) - {-1.0}) < layout.levels[j]]
    if not columns:
        return Untried({})
    if history.replaced:  # a value that was suggested has had its turn, even if the user ran another
        tried = np.vstack([tried, history.space.encode([params for params, _ in history.replaced.values()])])

    n_tried = len(tried)
    if belief := context.surrogates.belief:  # so has one that ran in an earlier study of the same task
        tried = np.vstack([tried, *context.observations.earlier.same_task_features(belief)])

    candidates = context.candidates
    features, costs = (
        candidates.features[candidates.new],
        candidates.cost_to_start(median=True)[candidates.new],
    )
    left = context.available if history.settings.budget else (NOMINAL_TRIALS - n_tried) * context.costs.unit
    found = {}
    for column in columns:
        is_untried = (features[:, column] >= 0) & ~np.isin(features[:, column], tried[:, column])
        by_cost = np.argsort(costs[is_untried], kind="stable")
        values, cheapest = np.unique(features[is_untried, column][by_cost], return_index=True)
        if len(values) and left > 0 and round_mantissa(costs[is_untried][by_cost][cheapest].sum() / left) <= _SHARE:
            found[int(column)] = values
    return Untried(found)
