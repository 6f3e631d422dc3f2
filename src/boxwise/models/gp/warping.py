"""Output warps. Real scores have long bad tails, from which a Gaussian would infer an equally long good tail.

With gap = best score - score, the family is -log(1 + gap / bend): linear for gaps under `bend`, and logarithmic
for larger ones. Above the best score each warp is linear, so one factor converts a gain to the user's units.
Below the worst it is linear too, since no result says that the tail goes on.
"""

import math

import numpy as np

from boxwise.maths.numerics import Array, Mask, round_mantissa

_N_WARPS = 8
_CHANCE_SHARE = 0.1
_MAX_JUMP = 1e4  # between consecutive gaps; a larger one leads to a penalty such as 1e50, whose size means nothing
_NARROWED_JUMP = 3.0
_MIN_BEND_IN_STDERRS = 10.0
_MAX_STDERR = 1e3  # in standard deviations of the targets


class OutputWarps:
    """The standardized scores under each of w warps: `targets` and their `log_slopes`, both of shape (n, w)."""

    def __init__(self, scores: Array, nonlinear: bool) -> None:
        self._best = float(scores.max())
        gaps = self._best / 2 - scores / 2  # halved, so that the widest floats cannot overflow
        gaps[gaps < 4e-16 * abs(self._best)] = 0
        distinct = np.unique(gaps[gaps > 0])
        if len(distinct) == 0:
            distinct = np.ones(1)
        # The smallest gaps are chance. With a bend far below them, the likelihood would favour a spike at the best.
        lowest = min(max(2, int(len(distinct) * _CHANCE_SHARE)), len(distinct)) - 1
        self._scale = 2 * float(distinct[lowest])
        gaps = round_mantissa(_without_jumps(gaps, distinct[lowest:]))

        span = np.log(max(gaps.max(), 1.0))
        self._bends = np.exp(np.linspace(span + 3, -1, _N_WARPS)) if nonlinear else np.exp([span + 20])
        positive = np.sort(gaps[gaps > 0])
        median_gap = math.sqrt(positive[(len(positive) - 1) // 2] * positive[len(positive) // 2]) if gaps.any() else 1.0
        self.log_bends: Array = np.log(self._bends / median_gap)  # the scale on which a prior is stated
        raw = -np.log1p(gaps[:, None] / self._bends)
        self._lowest = raw.min(axis=0)
        self._centres = raw.sum(axis=0) / len(raw)
        centred = raw - self._centres
        self._spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(raw))
        self._spreads[self._spreads == 0] = 1.0
        self.targets: Array = centred / self._spreads
        self.log_slopes: Array = raw - np.log(self._bends * self._spreads)

    def unit(self, warp: int, target: float) -> float:
        """Score per unit of target, at this target."""
        raw = min(max(self._centres[warp] + self._spreads[warp] * target, self._lowest[warp]), 0.0)
        return self._scale * float(self._bends[warp] * self._spreads[warp] * np.exp(-raw))

    def variances(self, stderrs: Array) -> Array:
        """The variance of each target, shape (n, w), from its score's standard error and the warp's slope there."""
        with np.errstate(over="ignore"):
            relative = round_mantissa(np.minimum(stderrs / self._scale, 1e150))
            variances: Array = np.minimum(relative[:, None] * np.exp(self.log_slopes), _MAX_STDERR) ** 2
        return variances

    def are_straight_over(self, stderr: float) -> Mask:
        """Which warps hardly bend within noise of this size. The others would give lucky results too little weight."""
        are_straight: Mask = self._bends >= _MIN_BEND_IN_STDERRS * (stderr / self._scale)
        are_straight[0] = True
        return are_straight

    def to_target(self, warp: int, score: float) -> float:
        gap = float(round_mantissa(np.array(2 * (self._best / 2 - score / 2) / self._scale)) / self._bends[warp])
        curved = min(max(gap, 0.0), math.expm1(-self._lowest[warp]))
        raw = -math.log1p(curved) - (gap - curved) / (1 + curved)
        return float((raw - self._centres[warp]) / self._spreads[warp])

    def to_score(self, warp: int, targets: Array) -> Array:
        raw = self._centres[warp] + self._spreads[warp] * targets
        curved = np.clip(raw, self._lowest[warp], 0.0)
        with np.errstate(over="ignore"):
            gaps = np.expm1(-curved) - (raw - curved) * np.exp(-curved)
            scores: Array = self._best - self._scale * (self._bends[warp] * gaps)
        return scores


def _without_jumps(gaps: Array, distinct: Array) -> Array:
    """Gaps in units of the first of the sorted `distinct` gaps, with every huge ratio between neighbours narrowed."""
    unit = float(distinct[0])
    log_distinct = np.log(distinct) - np.log(unit)
    if log_distinct[-1] < np.log(_MAX_JUMP):
        return gaps / unit
    steps = np.diff(log_distinct, prepend=0.0)
    narrowed = np.cumsum(np.where(steps > np.log(_MAX_JUMP), np.log(_NARROWED_JUMP), steps))
    narrowed_gaps = np.exp(np.minimum(narrowed, 300.0))[np.searchsorted(distinct, gaps)]
    return np.where(gaps < unit, np.minimum(gaps, unit) / unit, narrowed_gaps)
