"""What a study's model and its own record say about the gains still to come, as ratios that have no unit."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from boxwise.acquisition.calibration import calibration_ratio
from boxwise.acquisition.context import Context
from boxwise.analysis.remaining_trials import RemainingTrials
from boxwise.history.history import History
from boxwise.history.trials import State
from boxwise.maths.numerics import Array, normal_tail

MIN_RESULTS = 8
_PATIENCE = 50  # results, after which it no longer matters that most of them tie
_RUNGS = 4  # gaps between the top scores
_HOPEFULS = 128
_WIDEST = 100.0  # no clue strays further from 1, so that one absurd score cannot carry a forecast away
_MAX_TRIALS = 1e6
_ROUNDING = 1 + 1e-9


class ForecastFeatures(NamedTuple):
    gap: float  # between the top scores, in the user's units
    hope: float  # the summed chances that the model gives its likeliest points of beating the best
    trust: float  # gains that arrived over gains that the model promised
    age: float  # the share of the results that have come since the top ones
    ties: float  # results that equal the best
    headroom: float  # from the median to the best, over the range: small where scores crowd against a ceiling
    step: float  # the gain of the most promising trial if it gains at all, in gaps
    spread: float  # one standard deviation of the model's scores near the best, in gaps


class _Leads(NamedTuple):
    """What a model expects of the trials that could come next, on its own scale."""

    excess: Array  # the mean, less the score to beat
    sd: Array
    log_feasibility: Array  # of a usable result
    unit: float


def is_too_early(history: History) -> bool:
    """The most common value counts once. Paused runs count too, since the model learns from them."""
    values = Counter(trial.value for trial in history.trials if trial.state == State.COMPLETE)
    if len(values) < 2 or history.best is None:
        return True
    informative = values.total() - max(values.values()) + 1 + len(history.paused)
    return informative < MIN_RESULTS and values.total() < _PATIENCE


def forecast_features(ahead: RemainingTrials) -> ForecastFeatures:
    context = ahead.context
    leads, scores = _leads(ahead), _scores(context)
    at_z = normal_tail(leads.excess / leads.sd)
    leader = (np.log(leads.sd) + at_z.log_h + leads.log_feasibility).argmax()
    step = leads.unit * float(leads.sd[leader] * at_z.h_over_cdf[leader])
    best, gap = float(scores.max()), top_gap(scores) or step
    ratios = [
        np.sort(ndtr(leads.excess / leads.sd) * np.exp(leads.log_feasibility))[-_HOPEFULS:].sum(),
        calibration_ratio(context),
        1 - np.argsort(-scores, kind="stable")[:_RUNGS].mean() / len(scores),
        np.count_nonzero(scores == best),
        (best - np.median(scores)) / np.ptp(scores) if np.ptp(scores) else 0.5,
        step / gap,
        leads.unit / gap,
    ]
    return ForecastFeatures(gap, *np.clip(np.array(ratios, dtype=float), 1 / _WIDEST, _WIDEST).tolist())


def top_gap(scores: Array) -> float:
    """The usual step between the top scores, whatever one near tie or one penalty does. 0 if all are equal."""
    drops = scores.max() - np.unique(scores)[-2::-1][:_RUNGS]
    return math.exp(np.median(np.log(drops / np.arange(1, len(drops) + 1)))) if len(drops) else 0.0


def _leads(ahead: RemainingTrials) -> _Leads:
    context, outlook = ahead.context, ahead.outlook
    if context.is_multistage and context.runs.has_model:  # few runs finish, so most of what is known is in the curves
        runs = context.runs.paused + context.runs.new(outlook.points[: ahead.untried])
        if len(runs):
            return _Leads(runs.mean - context.runs.best, runs.sd, runs.log_feasibility, context.runs.unit)
    posterior, prediction = context.objective, outlook.objective
    return _Leads(prediction.mean - posterior.best, prediction.sd, outlook.log_feasibility.values, posterior.unit)


def _scores(context: Context) -> Array:
    """Of the results that could be the answer, oldest first, and where the runs that fell behind would have ended."""
    history = context.history
    scores = {one.number: history.sign * (one.value or 0.0) for one in history.trials if history.is_eligible(one)}
    if context.is_multistage and context.runs.has_model:
        paused, curves = context.runs.paused, context.runs.posterior
        behind = paused[paused.mean < context.runs.best]
        scores |= zip(behind.numbers.tolist(), curves.warps.to_score(curves.warp, behind.mean).tolist(), strict=True)
    return np.array([scores[number] for number in sorted(scores)])


def search_growth(ahead: RemainingTrials, extras: Sequence[float]) -> Array | None:
    """How much further each extra budget takes the search: log(1 + the trials that it buys / the trials so far).

    That is the number of new bests that a random search would expect. None while nothing is known about cost.
    """
    history, costs, amounts = ahead.context.history, ahead.costs, np.array(extras, dtype=float)
    if costs is None:
        return None
    tried = len(history.trials) - len(history.pending) - history.states[State.LOST]
    if ahead.context.is_multistage:  # most runs end early, and a little budget still buys some steps
        each, within = sum(trial.cost or 0.0 for trial in history.trials) / tried, np.ones(len(amounts))
    else:
        order = np.argsort(costs)
        affordable = np.searchsorted(costs[order], amounts * _ROUNDING, side="right")
        each, within = float(ahead.shares @ costs), np.append(0.0, ahead.shares[order].cumsum())[affordable]
    bought = amounts * within / each if each else np.where(amounts > 0, np.inf, 0.0)
    further: Array = np.log1p(np.minimum(bought, min(ahead.count, _MAX_TRIALS)) / tried)
    return further
