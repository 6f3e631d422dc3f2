"""Stopping rules say when more trials are not worth their cost."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from boxwise.context import Context, lift
from boxwise.formulas import log_improvement_per_cost
from boxwise.trials import State, StopReason

__all__ = ["Gittins", "StoppingRule"]

_FLAT_TRIALS, _FLAT_TRIALS_PER_PARAMETER = 50, 10


@runtime_checkable
class StoppingRule(Protocol):
    def check(self, context: Context) -> StopReason | None:
        """A reason to stop, or None to go on. The context holds real results only."""


@dataclass(frozen=True)
class Gittins:
    """Stop when no trial's expected gain is worth its expected cost (Xie et al., arXiv 2507.12453).

    That is when no Gittins index at the price `min_gain_per_cost` exceeds the best value. The model is not trusted
    with this before it has `min_trials` results that differ from the most common one.
    """

    min_trials: int = 8

    def check(self, context: Context) -> StopReason | None:
        history, scores = context.history, context.observations.scores
        if not (price := history.settings.min_gain_per_cost):
            return None
        complete = history.states[State.COMPLETE]
        patience = max(_FLAT_TRIALS, _FLAT_TRIALS_PER_PARAMETER * len(context.space.layout.nominal))
        if not context.has_model:
            text = f"all {complete} trials gave the same value; check that the objective uses its parameters"
            return StopReason(text, "flat", {"trials": complete}) if complete >= patience else None
        ties = np.unique(scores[~np.isnan(scores)], return_counts=True)[1].max() - 1
        if complete - ties < self.min_trials and complete < patience:
            return None

        rate = lift(partial(log_improvement_per_cost, best=context.objective.best))
        if (rate(context.candidates).values[context.candidates.allowed] > context.log_price).any():
            return None
        # A maximum that was missed would end the study too soon, so a stop needs the wider search.
        found = context.thorough().maximize(rate)
        if found.value > context.log_price or found.value == -math.inf:
            return None
        cost = context.costs.expected(found.point) or 0.0
        gain_per_cost = price * math.exp(found.value - context.log_price)
        return StopReason(
            f"no trial is worth its cost: the best one is expected to gain {gain_per_cost * cost:.3g} for "
            f"{history.format_cost(cost)}, a rate of {gain_per_cost:.3g}, under min_gain_per_cost = {price:g}",
            "gain",
            {"gain": gain_per_cost * cost, "cost": cost, "gain_per_cost": gain_per_cost, "min_gain_per_cost": price},
        )
