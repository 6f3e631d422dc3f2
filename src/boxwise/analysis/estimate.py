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

# Shares of the variance of log cost. Trials follow one another into a region, so the shared part never averages out.
_SHARED_VARIANCE = 0.25
_INDEPENDENT_VARIANCE = 0.5


@dataclass(frozen=True)
class Estimate:
    """The expected cost and time of more trials, as returned by `Study.estimate`.

    Attributes
    ----------
    n_trials : int
        The number of trials. It is less than you asked for if the space has fewer left.
    workers : int
        How many trials run at once.
    cost : float
        The total cost of the trials, in the study's unit of cost.
    low : float
        The low end of an 80% interval for `cost`.
    high : float
        The high end of that interval.
    seconds : float or None
        The wall-clock time for all the trials. None if cost is not time and no trial has been timed yet.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, cost=lambda params: 2.5)
    >>> estimate = study.estimate(8, workers=2)
    >>> estimate.n_trials, round(estimate.cost, 2), estimate.seconds
    (8, 20.0, None)
    """

    n_trials: int
    workers: int
    cost: float
    low: float
    high: float
    seconds: float | None


def estimate(context: Context, n_trials: int, workers: int, samples_evenly: bool) -> Estimate | None:
    history, remaining = context.history, remaining_trials(context, unfinished=False)
    if not (count := int(min(n_trials, remaining.count))):
        return Estimate(0, workers, 0.0, 0.0, 0.0, 0.0)
    if (costs := remaining.costs) is None:
        return None
    shares = np.full(len(costs), 1 / len(costs)) if samples_evenly else remaining.shares
    ended = [trial for trial in history.trials if trial.state not in (State.PENDING, State.LOST)]
    recent = [trial for trial in ended[len(ended) // 2 :] if trial.origin != "added"]
    paid = [trial.cost for trial in recent if trial.cost is not None and trial.cost_source != CostSource.ESTIMATED]
    purchases = 0.0
    if isinstance(context.costs, KnownCosts) and history.settings.purchases:
        params = history.space.decode(remaining.outlook.points)
        costs, paid = (
            context.costs.after_purchases(params).of(params),
            context.costs.of([t.params for t in recent]).tolist(),
        )
        purchases = _purchase_cost(remaining, shares, count)

    per_trial = modelled = float(shares @ costs)
    if paid and not samples_evenly:  # recent trials are as good a guide as the cost model
        recent_mean = float(np.mean(paid)) + history.charged_overhead / len(history.trials)
        per_trial = (
            recent_mean if context.is_multistage and history.best else math.sqrt(modelled * recent_mean)
        ) or modelled
    log = context.costs.predict(remaining.outlook.points, remaining.outlook.features).log
    variance = float(np.var(log.mean) + shares @ log.sd**2)
    if context.is_multistage and per_trial:  # it is also uncertain how many steps each run will get
        variance += math.log(modelled / per_trial) ** 2 / 2
    sd = math.sqrt(variance * (1 / count if samples_evenly else _SHARED_VARIANCE + _INDEPENDENT_VARIANCE / count))
    totals = count * per_trial * np.exp(ndtri([0.5, *INTERVAL]) * sd)
    if not context.is_multistage:
        totals = np.clip(totals, *_cost_bounds(remaining, costs, count))
    cost, low, high = (totals + purchases).tolist()
    return Estimate(count, workers, cost, low, high, _wall_seconds(history, recent, cost / count, count, workers))


def _cost_bounds(remaining: RemainingTrials, costs: Array, count: int) -> tuple[float, float]:
    """The least and the most that `count` trials can cost, if costs are known."""
    if not isinstance(remaining.context.costs, KnownCosts):
        return 0.0, math.inf
    if remaining.count == math.inf:
        return count * float(costs.min()), count * float(costs.max())
    ordered = np.sort(costs)
    return float(ordered[:count].sum()), float(ordered[-count:].sum())


def _purchase_cost(remaining: RemainingTrials, shares: Array, count: int) -> float:
    """The expected cost of purchases: each unpaid price, times the probability that a trial needs that item."""
    history, total = remaining.context.history, 0.0
    params = history.space.decode(remaining.outlook.points)
    for name, value, price in history.settings.purchases or []:
        wanted = value_key(value)
        if all(value_key(trial.params.get(name)) != wanted for trial in history.trials if trial.state != State.LOST):
            needs = np.array([value_key(one.get(name)) == wanted for one in params])
            is_unavoidable = count > remaining.count - needs.sum()
            total += price * (1.0 if is_unavoidable else 1 - float(shares[~needs].sum()) ** count)
    return total


def _wall_seconds(history: History, recent: list[Trial], per_trial: float, count: int, workers: int) -> float | None:
    rounds = math.ceil(count / workers)
    if history.cost_is_seconds:
        return rounds * per_trial
    if not recent:
        return None
    durations = [
        sum(spell.finished - spell.started for spell in trial.spells) or (trial.finished or 0.0) - trial.started
        for trial in recent
    ]
    return rounds * max(float(np.mean(durations)), 0.0) + count * float(np.mean([trial.overhead for trial in recent]))
