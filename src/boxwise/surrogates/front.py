"""The front as the models see it: the results with their noise taken out, and the region that they leave open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boxwise.history.hypervolume import Lengths
from boxwise.maths.hypervolume_improvement import Axis, OpenRegion
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.maths.pareto import non_dominated
from boxwise.models.base import Posterior
from boxwise.surrogates.front_priors import tied_at_best
from boxwise.surrogates.observations import Observations

_MAX_RESULTS = 300  # the leading results, among which the front of the posterior means is sought
_RESOLUTION = 2.0**-24  # on a model's scale
_INNER_KNOTS = np.linspace(0, 1, 7)  # from the reference to the top, to follow the bend of an output warp
_OUTER_KNOTS = np.array([0.3, 1.0, 2.0])  # above the top
_TIE_POWER = 3.0
_WIDE_GRID = np.sinh(np.linspace(-12, 12, 97))


class ObservedObjective(NamedTuple):
    """The scale of another model, on which results count as they were observed."""

    to_score: Callable[[Array], Array]
    to_level: Callable[[float], float]


@dataclass(frozen=True)
class FrontModel:
    """Levels are on each model's own scale. Volume is measured in scores, so that no output warp distorts it."""

    posteriors: Sequence[Posterior]
    lengths: Lengths
    scales: Sequence["VolumeScale"]
    numbers: Indices  # of the results that may be on the front
    means: Array  # (n, k): their posterior means, and then those of any pending trials

    @classmethod
    def of(
        cls, posteriors: Sequence[Posterior], observations: Observations, first: ObservedObjective | None = None
    ) -> "FrontModel":
        """With `first`, the first objective is on that scale in place of its posterior's."""
        scores, results = observations.score_table, observations.result_numbers
        complete = np.flatnonzero(~np.isnan(scores).any(axis=1))
        lengths = Lengths.of(observations.history, complete, scores[complete], np.isin(complete, results))
        numbers = _leading(scores, results)
        to_scores: list[Callable[[Array], Array]] = [one.to_score for one in posteriors]
        means = _means(posteriors, observations.features[numbers])
        if first:
            to_scores[0], means[:, 0] = first.to_score, [first.to_level(score) for score in scores[numbers, 0]]
        scales = [VolumeScale.of(one, lengths, place, scores[complete, place]) for place, one in enumerate(to_scores)]
        return cls(posteriors, lengths, scales, numbers, means)

    def fantasize(self, features: Array) -> "FrontModel":
        """The model if trials at `features` returned exactly their predicted means."""
        means = np.vstack([self.means, _means(self.posteriors, features)])
        return replace(self, posteriors=[one.fantasize(features) for one in self.posteriors], means=means)

    @cached_property
    def is_on_front(self) -> Mask:
        return non_dominated(self.means) & (self.means > self._reference).all(axis=1)

    @property
    def leaders(self) -> Indices:
        """The numbers of the results whose means are on the front."""
        return self.numbers[self.is_on_front[: len(self.numbers)]]

    @cached_property
    def region(self) -> OpenRegion:
        front = self.means[self.is_on_front]
        return OpenRegion(front, [scale.axis(levels) for scale, levels in zip(self.scales, front.T, strict=True)])

    @cached_property
    def volume(self) -> float:
        return self.region.dominated_volume()

    @property
    def _reference(self) -> Array:
        return np.array([scale.reference for scale in self.scales])


class VolumeScale(NamedTuple):
    """Turns a level on one model's scale into a length, which is 0 at the level `reference`."""

    length: Callable[[Array], Array]
    reference: float
    best: float = np.inf  # the level of the best score, if it may be a bound
    unbounded: float = 1.0  # the probability that it is not one

    @classmethod
    def of(cls, to_score: Callable[[Array], Array], lengths: Lengths, objective: int, scores: Array) -> "VolumeScale":
        if not lengths.half_span[objective]:  # nothing is known of the scale, so the model's own stands in
            return cls(lambda levels: levels + 1, -1.0)

        def length(levels: Array) -> Array:
            return lengths(to_score(levels), objective)

        # A Gaussian always leaves room past a bound, such as the smallest size. Unusually many ties reveal one.
        values, counts = np.unique(tied_at_best(scores), return_counts=True)
        excess_ties = counts[-1] / counts[:-1].mean() if len(counts) > 1 else 1.0
        if excess_ties <= 1:
            return cls(length, _level(length, 0.0))
        best = _level(length, float(lengths(values[-1:], objective)[0]))
        return cls(length, _level(length, 0.0), best, excess_ties**-_TIE_POWER)

    def axis(self, front: Array) -> Axis:
        top = front.max(initial=self.reference)
        inner = self.reference + _INNER_KNOTS[:-1] * (top - self.reference)
        bound = [self.best] if self.reference < self.best < np.inf else []
        knots = np.unique(np.concatenate([inner, front, bound, top + _OUTER_KNOTS]))
        slopes = np.diff(self.length(knots)) / np.diff(knots)
        return Axis(knots[:-1], np.where(knots[:-1] >= self.best, self.unbounded * slopes, slopes))


def _level(length: Callable[[Array], Array], wanted: float) -> float:
    """The level that has this length. A posterior has no inverse of `to_score`."""
    grid = _WIDE_GRID
    for _ in range(3):
        above = min(max(int(np.searchsorted(length(grid), wanted)), 1), len(grid) - 1)
        grid = np.linspace(grid[above - 1], grid[above], len(grid))
    return float(grid[0])


def _means(posteriors: Sequence[Posterior], features: Array) -> Array:
    if not len(features):
        return np.empty((0, len(posteriors)))
    means: Array = np.rint(np.column_stack([one.predict(features).mean for one in posteriors]) / _RESOLUTION)
    return means * _RESOLUTION


def _leading(scores: Array, numbers: Indices) -> Indices:
    """The front of these results, and as many of the layers behind it as fit."""
    if len(numbers) <= _MAX_RESULTS:
        return numbers
    kept = np.empty(0, dtype=np.intp)
    while len(kept) < _MAX_RESULTS:
        is_front = non_dominated(scores[numbers])
        kept, numbers = np.append(kept, numbers[is_front]), numbers[~is_front]
    return kept
