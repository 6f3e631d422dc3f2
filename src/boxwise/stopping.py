"""Stopping rules say when more trials are not worth their cost."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from boxwise.context import Context, lift
from boxwise.formulas import log_improvement_per_cost
from boxwise.numerics import Mask, tail
from boxwise.trials import State, StopReason

__all__ = ["Gittins", "StoppingRule"]

_FEWEST_BETS = 20
_FLAT_TRIALS, _FLAT_TRIALS_PER_PARAMETER = 50, 10


@runtime_checkable
class StoppingRule(Protocol):
    def check(self, context: Context) -> StopReason | None:
        """A reason to stop, or None to go on. The context holds real results only."""


@dataclass(frozen=True)
class Gittins:
    """Stop when no trial's expected gain is worth its expected cost (Xie et al., arXiv 2507.12453).

    That is when no Gittins index at the price `min_gain_per_cost` exceeds the best value. The model is not trusted
    with this before it has `min_trials` results that differ from the most common one. If `sceptical`, the study
    also stops when the gains that the model promises keep failing to arrive.
    """

    min_trials: int = 8
    sceptical: bool = True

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
        rates = np.where(context.candidates.allowed, rate(context.candidates).values, -np.inf)
        if rates.max() > context.log_price:
            return _broken_promises(context, rates > context.log_price, price) if self.sceptical else None
        # A maximum that was missed would end the study too soon, so a stop needs the wider search.
        found = context.thorough().maximize(rate)
        if found.value == -math.inf:
            return None
        if found.value > context.log_price:
            return _broken_promises(context, rates == rates.max(), price) if self.sceptical else None
        cost = context.costs.expected(found.point) or 0.0
        gain_per_cost = price * math.exp(found.value - context.log_price)
        return StopReason(
            f"no trial is worth its cost: the best one is expected to gain {gain_per_cost * cost:.3g} for "
            f"{history.format_cost(cost)}, a rate of {gain_per_cost:.3g}, under min_gain_per_cost = {price:g}",
            "gain",
            {"gain": gain_per_cost * cost, "cost": cost, "gain_per_cost": gain_per_cost, "min_gain_per_cost": price},
        )


def _broken_promises(context: Context, tempting: Mask, price: float) -> StopReason | None:
    """Stop if the latter half of the spend would not have paid even had the next trial's bet come off.

    A model that fits badly can promise gains for ever. This bounds what its promises may cost.
    """
    history, posterior = context.history, context.objective
    spent = np.cumsum([(trial.cost or 0.0) * (trial.origin != "added") for trial in history.trials])
    bests = np.fmax.accumulate(context.observations.scores)
    halfway = int(np.searchsorted(spent, spent[-1] / 2 * (1 - 1e-9)))
    if len(spent) - 1 - halfway < _FEWEST_BETS:
        return None
    cost, gained = float(spent[-1] - spent[halfway]), float(bests[-1]) - float(bests[halfway])
    mean, sd = context.candidates.objective.mean[tempting], context.candidates.objective.sd[tempting]
    prize = posterior.unit * float((sd * tail((mean - posterior.best) / sd).h_over_cdf).max())  # E[gain | gain > 0]
    if not gained + prize < price * cost:
        return None
    return StopReason(
        f"trials have stopped paying: the last {history.format_cost(cost)} gained {gained:.3g}, and with the "
        f"{prize:.3g} that a lucky trial might add, that rate is still under min_gain_per_cost = {price:g}",
        "gain",
        {"gain": gained + prize, "cost": cost, "gain_per_cost": (gained + prize) / cost, "min_gain_per_cost": price},
    )
