"""Ranges that are too narrow: the best result is at one end, and the model expects better results beyond it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.analysis.prediction import FinalScoreModel, final_score_model
from boxwise.maths.numerics import Array
from boxwise.spaces import Float, Parameter, TreeSpace
from boxwise.values import finite_number

_AT_END = 0.02  # a value within this share of the range from an end is at that end
_GRID = np.linspace(0, 1, 11)  # positions in the range; the three nearest to an end give the trend there
_MIN_SDS = 3.0  # the end must beat some other position by this many standard deviations, or the effect may be chance


@dataclass(frozen=True)
class RangeEnd:
    """The `side` ("low" or "high") of a parameter's range that should be widened, and the value at that end."""

    parameter: str
    side: str
    bound: Any

    def __str__(self) -> str:
        return (
            f"Widen the range of {self.parameter} {'above' if self.side == 'high' else 'below'} {self.bound!r}: "
            "the best result is at that end, and the model expects better results beyond it."
        )


def ranges_to_widen(context: Context, min_gain: float) -> list[RangeEnd]:
    """The range ends where one more step (about a tenth of the range) should gain over `min_gain`, in user units."""
    history, space = context.history, context.history.space
    if history.has_several_objectives:  # a trade-off puts the best of one objective at the end of a range
        return []
    # A pool is a fixed list of candidates, so it has no ranges.
    if history.best is None or not isinstance(space, TreeSpace) or (model := final_score_model(context)) is None:
        return []
    best, found = context.observations.features[history.best.number], []
    for column, (name, parameter) in enumerate(space.parameters.items()):
        if name not in history.best.params or name in (history.settings.fidelity or {}):
            continue
        for end, positions in _open_ends(name, parameter):
            if abs(best[column] - positions[0]) <= _AT_END:
                line = np.tile(best, (len(positions), 1))
                line[:, column] = positions
                if _gain_beyond(model, space.snap(line), positions) > min_gain:
                    found.append(end)
    return found


def _open_ends(name: str, parameter: Parameter) -> Iterator[tuple[RangeEnd, Array]]:
    """Each end that is not a natural limit, such as 0, with positions that run from it to the other end."""
    if parameter.categorical or len(positions := np.unique(parameter.snap(_GRID))) < 3:
        return
    first, last = parameter.decode(positions[[0, -1]])
    if None not in (finite_number(first), finite_number(last)) and first > last:  # an Ordinal listed from the top
        first, last, positions = last, first, positions[::-1]
    is_float = isinstance(parameter, Float)
    is_count = not is_float and first == 1
    is_share = last == 1 and not getattr(parameter, "log", False)
    is_percentage = is_float and (first, last) == (0, 100)
    # None in a list, as in max_depth=[4, 8, None], means "no limit".
    if first not in (0, None) and not is_count:
        yield RangeEnd(name, "low", first), positions
    if last not in (0, None) and not is_share and not is_percentage:
        yield RangeEnd(name, "high", last), positions[::-1]


def _gain_beyond(model: FinalScoreModel, line: Array, positions: Array) -> float:
    """The gain from one step past the first point of this line of features. 0 if the trend is not clear."""
    prediction = model.predict(line)
    if not (prediction.mean[0] - prediction.mean > _MIN_SDS * np.hypot(prediction.sd[0], prediction.sd)).any():
        return 0.0
    # Outside the range a GP falls back to its prior, so extend a parabola instead. Unlike a straight line, a
    # parabola turns back if the optimum is exactly at the end.
    scores, distances = model.to_score(prediction.mean[:3]), np.abs(positions[:3] - positions[0])
    slopes = -np.diff(scores) / np.diff(distances)
    return float(distances[1] * (slopes[0] + 2 * distances[1] * (slopes[0] - slopes[1]) / distances[2]))
