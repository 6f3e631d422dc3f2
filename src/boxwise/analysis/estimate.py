"""What a number of further trials would cost, and how long they would take."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from boxwise.acquisition.context import Context
from boxwise.analysis.prediction import INTERVAL
from boxwise.analysis.remaining_trials import RemainingTrials, remaining_trials
from boxwise.history.history import History
from boxwise.history.trials import CostSource, State, Trial
from boxwise.maths.numerics import Array
from boxwise.surrogates.costs import KnownCosts
from boxwise.values import value_key

_SHARED_DOUBT = 0.25  # of the variance of log cost: trials follow one another into a region, so it never averages out
_OWN_DOUBT = 0.5


@dataclass(frozen=True)
class Estimate:
    """The summed `cost` of `n_trials` with an 80% interval, and the `seconds` on the clock if there is a way to know.

    `n_trials` is less than was asked about if the space has fewer left.
    """

    n_trials: int
    workers: int
    cost: float
    low: float
    high: float
    seconds: float | None


def estimate(context: Context, n_trials: int, workers: int, samples_evenly: bool) -> Estimate | None:
    history, ahead = context.history, remaining_trials(context, unfinished=False)
    if not (count := int(min(n_trials, ahead.count))):
        return Estimate(0, workers, 0.0, 0.0, 0.0, 0.0)
    if (costs := ahead.costs) is None:
        return None
    shares = np.full(len(costs), 1 / len(costs)) if samples_evenly else ahead.shares
    ended = [trial for trial in history.trials if trial.state not in (State.PENDING, State.LOST)]
    recent = [trial for trial in ended[len(ended) // 2 :] if trial.origin != "added"]
    paid = [trial.cost for trial in recent if trial.cost is not None and trial.cost_source != CostSource.ESTIMATED]
    once = 0.0
    if isinstance(context.costs, KnownCosts) and history.settings.purchases:
        params = history.space.decode(ahead.outlook.points)
        costs, paid = (
            context.costs.after_purchases(params).of(params),
            context.costs.of([t.params for t in recent]).tolist(),
        )
        once = _purchases(ahead, shares, count)

    each = whole = float(shares @ costs)
    if paid and not samples_evenly:  # the search's habits say as much as the cost model does
        lately = float(np.mean(paid)) + history.charged_overhead / len(history.trials)
        each = (lately if context.is_multistage and history.best else math.sqrt(whole * lately)) or whole
    log = context.costs.predict(ahead.outlook.points, ahead.outlook.features).log
    variance = float(np.var(log.mean) + shares @ log.sd**2)
    if context.is_multistage and each:  # how far runs will be taken is a doubt of its own
        variance += math.log(whole / each) ** 2 / 2
    sd = math.sqrt(variance * (1 / count if samples_evenly else _SHARED_DOUBT + _OWN_DOUBT / count))
    totals = count * each * np.exp(ndtri([0.5, *INTERVAL]) * sd)
    if not context.is_multistage:
        totals = np.clip(totals, *_limits(ahead, costs, count))
    cost, low, high = (totals + once).tolist()
    return Estimate(count, workers, cost, low, high, _seconds(history, recent, cost / count, count, workers))


def cost_is_seconds(history: History) -> bool:
    return history.settings.in_seconds or history.is_timed


def cost_unit(history: History) -> str:
    """The word after "per" in a rate."""
    return "second" if cost_is_seconds(history) else "unit of cost"


def _limits(ahead: RemainingTrials, costs: Array, count: int) -> tuple[float, float]:
    """Known prices settle the least and the most that so many trials can cost."""
    if not isinstance(ahead.context.costs, KnownCosts):
        return 0.0, math.inf
    if ahead.count == math.inf:
        return count * float(costs.min()), count * float(costs.max())
    ordered = np.sort(costs)
    return float(ordered[:count].sum()), float(ordered[-count:].sum())


def _purchases(ahead: RemainingTrials, shares: Array, count: int) -> float:
    """The price of each thing that is not yet bought, times the chance that one of the trials needs it."""
    history, total = ahead.context.history, 0.0
    params = history.space.decode(ahead.outlook.points)
    for name, value, price in history.settings.purchases or []:
        wanted = value_key(value)
        if all(value_key(trial.params.get(name)) != wanted for trial in history.trials if trial.state != State.LOST):
            needs = np.array([value_key(one.get(name)) == wanted for one in params])
            is_unavoidable = count > ahead.count - needs.sum()
            total += price * (1.0 if is_unavoidable else 1 - float(shares[~needs].sum()) ** count)
    return total


def _seconds(history: History, recent: list[Trial], each: float, count: int, workers: int) -> float | None:
    rounds = math.ceil(count / workers)
    if cost_is_seconds(history):
        return rounds * each
    if not recent:
        return None
    took = [
        sum(spell.finished - spell.started for spell in trial.spells) or (trial.finished or 0.0) - trial.started
        for trial in recent
    ]
    return rounds * max(float(np.mean(took)), 0.0) + count * float(np.mean([trial.overhead for trial in recent]))
