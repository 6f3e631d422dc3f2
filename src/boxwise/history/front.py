"""The Pareto front of a study's results, and the choice of one result from it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.history.constraints import Constraint, excesses, parse_constraint
from boxwise.history.history import History
from boxwise.history.trials import Trial
from boxwise.maths.numerics import Array, round_mantissa
from boxwise.maths.pareto import non_dominated
from boxwise.values import finite_number


def score_table(history: History, trials: Iterable[Trial]) -> Array:
    """Shape (trials, objectives), where larger is better. NaN where a trial has no value."""
    values = np.array([list(trial.values.values()) for trial in trials], dtype=float)
    scores: Array = values.reshape(-1, len(history.objectives)) * [objective.sign for objective in history.objectives]
    return scores


def threshold_scores(history: History) -> Array:
    """Minus infinity for an objective that has no threshold."""
    return np.array([-np.inf if one.threshold is None else one.sign * one.threshold for one in history.objectives])


def front_among(history: History, trials: Iterable[Trial]) -> list[Trial]:
    """Those that can be the best, are within the thresholds and are not dominated. Best first objective first."""
    eligible = [trial for trial in trials if history.is_eligible(trial)]
    scores = score_table(history, eligible)
    kept = np.flatnonzero(non_dominated(scores) & (scores >= threshold_scores(history)).all(axis=1))
    return [eligible[position] for position in kept[np.lexsort(-scores[kept].T[::-1])]]


def pareto_front(history: History) -> list[Trial]:
    return front_among(history, history.trials)


def pick(history: History, weights: Any = None, limits: Any = None) -> Trial | None:
    """The result within `limits` that has the highest weighted sum of scores, each scaled to its range on the front."""
    constraints = _parse_limits(history, limits)
    weighting = _parse_weights(history, weights, {constraint.outcome for constraint in constraints})
    front = pareto_front(history)
    within = front_among(history, (one for one in history.trials if _meets(one, constraints))) if constraints else front
    if not within:
        return None
    return within[best_compromise(score_table(history, within), score_table(history, front), weighting)]


def best_trial(history: History) -> Trial | None:
    """The best result or, with several objectives, the compromise that weights them equally."""
    return pick(history) if history.has_several_objectives else history.best


def best_without_loss(history: History, other: Trial) -> Trial | None:
    """The best result in the first objective, of those that are no worse than `other` in any later one."""
    if not history.has_several_objectives:
        return history.best
    front = pareto_front(history)
    is_worse = (score_table(history, front) < score_table(history, [other]))[:, 1:].any(axis=1)
    return next((front[position] for position in np.flatnonzero(~is_worse)), None)


def best_compromise(scores: Array, front: Array, weights: Array) -> int:
    """The first row of `scores` with the highest weighted sum, where each objective runs from 0 to 1 on `front`."""
    low, span = front.min(axis=0) / 2, np.ptp(front / 2, axis=0)  # halved, so that the widest floats cannot overflow
    return int(round_mantissa((scores / 2 - low) / np.where(span > 0, span, np.inf) @ weights).argmax())


def _meets(trial: Trial, constraints: list[Constraint]) -> bool:
    over = excesses(constraints, trial.outcomes | trial.values)
    return all((excess := over.get(one.outcome)) is not None and excess <= 0 for one in constraints)


def _parse_limits(history: History, limits: Any) -> list[Constraint]:
    if not isinstance(limits, Sequence | None):
        raise InputError(f"limits is {limits!r:.60}; give a list of limits as text, as in ['latency<=20']")
    constraints = [parse_constraint(text) for text in ([limits] if isinstance(limits, str) else limits or [])]
    known = [objective.name for objective in history.objectives]
    for name in (one.outcome for one in constraints):
        if name not in known and not any(name in trial.outcomes for trial in history.trials):
            raise InputError(f"limits names {name!r}, which is not an objective or an outcome; {one_of(name, known)}")
    return constraints


def _parse_weights(history: History, weights: Any, limited: set[str]) -> Array:
    """By default the objectives without a limit count equally: a limit says that anything within it will do."""
    names = [objective.name for objective in history.objectives]
    if weights is None:
        weights = dict.fromkeys([name for name in names if name not in limited] or names, 1.0)
    if not isinstance(weights, Mapping):
        raise InputError(f"weights is {weights!r:.60}; give numbers by objective, as in {{{names[0]!r}: 2}}")
    for name, weight in weights.items():
        if name not in names:
            raise InputError(f"weights names {name!r}, which is not an objective; {one_of(name, names)}")
        if (number := finite_number(weight)) is None or number < 0:
            raise InputError(f"the weight of {name} is {weight!r:.60}; give a finite number >= 0")
    found: Array = np.array([float(weights.get(name, 0.0)) for name in names])
    if not found.any():
        raise InputError(f"weights is {weights!r:.60}; give at least one objective a weight above 0")
    return found / float(found.max())
