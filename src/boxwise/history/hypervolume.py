"""The hypervolume of a study's results: the volume that they dominate, measured from a reference point."""

from typing import NamedTuple

import numpy as np

from boxwise.history.constraints import MAX_FINITE
from boxwise.history.front import score_table, threshold_scores
from boxwise.history.history import History
from boxwise.history.trials import State, replace_trial
from boxwise.maths.numerics import Array, Indices, Mask, round_mantissa
from boxwise.maths.pareto import hypervolume, non_dominated

_MARGIN = 1.2  # so that the ends of the front add some volume
_MAX_QUARTILES = 3.0  # a diverged run can be on the front by being fast, and must not set the scale
_FIRST_TRIALS = 5
_MAX_LENGTH = 1e6


def reference_point(scores: Array, is_result: Mask, thresholds: Array) -> Array:
    """The worst scores of interest, given those of all trials in order (NaN for none), and which can be the best."""
    top = np.nanmax(scores, axis=0)
    gaps = top / 2 - scores / 2
    results = gaps[is_result if is_result.any() else ~np.isnan(gaps).any(axis=1)]
    known = [column[~np.isnan(column)] for column in gaps.T]
    median, quartile, widest = np.transpose([np.quantile(column, [0.5, 0.75, 1]) for column in known])
    gap = _MARGIN * results[non_dominated(-results)].max(axis=0)
    gap = np.where(quartile > 0, _MAX_QUARTILES * np.minimum(gap / _MAX_QUARTILES, quartile), gap)
    # The first trials are spread out. Later ones gather near the front, and alone would shut out the rest of it.
    gap = np.max([gap, median, [np.median(column[:_FIRST_TRIALS]) for column in known]], axis=0)
    gap = np.where(gap > 0, gap, widest)
    reference: Array = np.where(np.isinf(thresholds), top - 2 * gap, np.maximum(thresholds, top - 4 * widest))
    return reference


class Lengths(NamedTuple):
    """Turns scores into lengths with no unit, which are 0 at the reference point."""

    reference: Array
    half_span: Array  # 0 for an objective whose results are all equal

    @classmethod
    def of(cls, history: History, numbers: Indices, scores: Array, is_result: Mask) -> "Lengths":
        """For the complete trials. Unfinished runs count at their latest values, since only leading runs finish."""
        runs = [
            history.trials[number] for number in {*history.paused, *history.pending} if history.trials[number].curve
        ]
        latest = score_table(history, (replace_trial(run, value=run.curve[-1]) for run in runs))
        order = np.argsort([*numbers, *(run.number for run in runs)])
        scores = np.vstack([scores, np.where(np.abs(latest) < MAX_FINITE, latest, np.nan)])[order]
        is_result = np.append(is_result, np.zeros(len(runs), dtype=bool))[order]
        reference = reference_point(scores, is_result, threshold_scores(history))
        top, bottom = np.nanmax(scores, axis=0) / 2, np.nanmin(scores, axis=0) / 2
        return cls(reference, top - np.where(top > reference / 2, reference / 2, bottom))

    def __call__(self, scores: Array, objective: int | slice = slice(None)) -> Array:
        reference, half_span = self.reference[objective], self.half_span[objective]
        with np.errstate(all="ignore"):
            lengths = np.where(half_span > 0, (scores / 2 - reference / 2) / half_span, scores >= reference)
        return round_mantissa(np.clip(lengths, -_MAX_LENGTH, _MAX_LENGTH))


class ObservedVolume(NamedTuple):
    """The results that can be the best, oldest first, as lengths from the reference point."""

    numbers: Indices
    points: Array
    reference: Array  # in scores

    @classmethod
    def of(cls, history: History) -> "ObservedVolume | None":
        """None until there is a result."""
        if history.best is None:
            return None
        trials = [one for one in history.trials if one.state == State.COMPLETE and None not in one.values.values()]
        scores, is_result = score_table(history, trials), np.array([history.is_eligible(one) for one in trials])
        lengths = Lengths.of(history, numbers := np.array([one.number for one in trials]), scores, is_result)
        return cls(numbers[is_result], lengths(scores[is_result]), lengths.reference)

    def volume(self, chosen: Indices | slice = slice(None)) -> float:
        return hypervolume(self.points[chosen], np.zeros(len(self.reference)))


def hypervolume_curve(history: History) -> dict[int, float]:
    """For each trial that joined the front when it arrived, the hypervolume then, as a share of the present one."""
    observed, curve, front = ObservedVolume.of(history), {}, np.empty(0, dtype=np.intp)
    if observed is None or not (total := observed.volume()):
        return {}
    for position, point in enumerate(observed.points):
        if (point > 0).all() and not (observed.points[front] >= point).all(axis=1).any():
            front = np.append(front[(observed.points[front] > point).any(axis=1)], position)
            curve[int(observed.numbers[position])] = observed.volume(front) / total
    return curve
