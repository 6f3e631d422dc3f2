"""What a study's model and its own record say about the gains still to come, as ratios that have no unit."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxwise.answers.prospects import Prospects
from boxwise.inference.calibration import trust
from boxwise.maths.numerics import Array
from boxwise.record.history import History
from boxwise.record.trials import State

FEWEST_RESULTS = 8
_PATIENCE = 50  # results, after which it no longer matters that most of them tie
_RUNGS = 4  # gaps between the top scores
_HOPEFULS = 128
_WIDEST = 100.0  # no clue strays further from 1, so that one absurd score cannot carry a forecast away
_MOST_TRIALS = 1e6
_ROUNDING = 1 + 1e-9


class Clues(NamedTuple):
    gap: float  # between the top scores, in the user's units
    hope: float  # the summed chances that the model gives its likeliest points of beating the best
    trust: float  # gains that arrived over gains that the model promised
    age: float  # the share of the results that have come since the top ones
    ties: float  # results that equal the best
    headroom: float  # from the median to the best, over the range: small where scores crowd against a ceiling
    step: float  # the gain of the most promising trial if it gains at all, in gaps
    spread: float  # one standard deviation of the model's scores near the best, in gaps


def is_too_early(history: History) -> bool:
    """The most common value counts once. Paused runs count for up to half, since the model learns from them too."""
    values = Counter(trial.value for trial in history.trials if trial.state == State.COMPLETE)
    if len(values) < 2 or history.best is None:
        return True
    informative = values.total() - max(values.values()) + 1 + min(len(history.paused), FEWEST_RESULTS // 2)
    return informative < FEWEST_RESULTS and values.total() < _PATIENCE


def clues(ahead: Prospects) -> Clues:
    context, history = ahead.context, ahead.context.history
    scores = history.sign * np.array([trial.value for trial in history.trials if history.is_eligible(trial)])
    leader, unit = int(ahead.log_gains.argmax()), context.objective.unit
    step = unit * math.exp(ahead.log_gains[leader]) / max(float(ahead.chances[leader]), 1e-300)
    best, count = float(scores.max()), len(scores)
    drops = best - np.unique(scores)[-2::-1][:_RUNGS]
    gap = math.exp(np.median(np.log(drops / np.arange(1, len(drops) + 1)))) if len(drops) else step or unit
    ratios = [
        np.sort(ahead.chances)[-_HOPEFULS:].sum(),
        trust(context),
        1 - np.argsort(-scores, kind="stable")[:_RUNGS].mean() / count,
        np.count_nonzero(scores == best),
        (best - np.median(scores)) / np.ptp(scores) if len(drops) else 0.5,
        step / gap,
        unit / gap,
    ]
    return Clues(gap, *np.clip(ratios, 1 / _WIDEST, _WIDEST).tolist())


def reaches(ahead: Prospects, extras: Sequence[float]) -> Array | None:
    """How much further each extra budget takes the search: log(1 + the trials that it buys / the trials so far).

    That is the number of new bests that a random search would expect. None while nothing is known about cost.
    """
    history, costs, amounts = ahead.context.history, ahead.costs, np.array(extras, dtype=float)
    if costs is None:
        return None
    tried = len(history.trials) - len(history.pending) - history.states[State.LOST]
    if ahead.context.pauses:  # most runs end early, and a little budget still buys some steps
        each, within = sum(trial.cost or 0.0 for trial in history.trials) / tried, np.ones(len(amounts))
    else:
        order = np.argsort(costs)
        affordable = np.searchsorted(costs[order], amounts * _ROUNDING, side="right")
        each, within = float(ahead.shares @ costs), np.append(0.0, ahead.shares[order].cumsum())[affordable]
    bought = amounts * within / each if each else np.where(amounts > 0, np.inf, 0.0)
    further: Array = np.log1p(np.minimum(bought, min(ahead.count, _MOST_TRIALS)) / tried)
    return further
