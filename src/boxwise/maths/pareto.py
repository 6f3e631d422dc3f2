"""Pareto fronts and their hypervolume. A point is a row of k scores, and larger is better in each."""

from typing import NamedTuple

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask


def non_dominated(points: Array) -> Mask:
    """Which points no other point matches in every score and beats in one. Equal points are all kept."""
    kept, left = np.zeros(len(points), dtype=bool), np.lexsort(-points.T)
    while len(left):  # nothing that comes later in this order can dominate the first
        rest = points[left]
        kept[left[(rest == rest[0]).all(axis=1)]] = True
        left = left[(rest > rest[0]).any(axis=1)]
    return kept


class Boxes(NamedTuple):
    """Boxes that do not overlap, as their corners. Both have shape (boxes, k), and `upper` may be infinite."""

    lower: Array
    upper: Array


def open_boxes(points: Array, reference: Array) -> Boxes:
    """The region above `reference` that no point dominates, cut into boxes (Lacour et al., arXiv 1510.01963).

    There is one box for each lowest corner of that region: n + 1 for two scores, and at most 2n + 1 for three.
    """
    points = points[(points > reference).all(axis=1)]
    points = np.unique(points[non_dominated(points)], axis=0)
    # The method needs scores without ties, so it works on ranks. Rank 0 is the reference, and the last is infinity.
    order, scores = np.argsort(points, axis=0, kind="stable"), np.arange(len(reference))
    levels = np.vstack([reference, np.take_along_axis(points, order, axis=0), np.full(len(reference), np.inf)])
    supports = _supports(np.argsort(order, axis=0) + 1)
    upper = np.where(scores[:, None] < scores, supports, len(points) + 1).min(axis=1)
    boxes = Boxes(levels[supports[:, scores, scores], scores], levels[upper, scores])
    has_volume = (boxes.upper > boxes.lower).all(axis=1)
    return Boxes(boxes.lower[has_volume], boxes.upper[has_volume])


def _supports(ranks: Indices) -> Indices:
    """Shape (corners, k, k). Row j is the point that bounds the corner in score j, so the diagonal is the corner."""
    count, k = ranks.shape
    scores, is_own = np.arange(k), np.eye(k, dtype=bool)
    if k == 2:  # a staircase, which needs no search
        steps = np.vstack([[0, count + 1], ranks[np.argsort(ranks[:, 0])], [count + 1, 0]])
        return np.stack([steps[:-1], steps[1:]], axis=1)
    supports = np.where(is_own, 0, count + 1)[None]
    for point in ranks:
        is_cut = (supports[:, scores, scores] < point).all(axis=1)
        cut = supports[is_cut]
        # A corner that is raised in one score stays a lowest corner if its other supports still reach above it.
        corner, score = np.nonzero(point < np.where(is_own, count + 1, cut).min(axis=1))
        raised = cut[corner]
        raised[np.arange(len(corner)), score] = point
        supports = np.concatenate([supports[~is_cut], raised])
    return supports


def hypervolume(points: Array, reference: Array) -> float:
    """The volume above `reference` that the points dominate."""
    points = points[(points > reference).all(axis=1)]
    if not len(points):
        return 0.0
    top = points.max(axis=0)
    return max(float(np.prod(top - reference)) - improvement(open_boxes(points, reference), top), 0.0)


def improvement(boxes: Boxes, point: Array) -> float:
    """The hypervolume that `point` would add, given the open boxes of a front."""
    return float(np.maximum(np.minimum(boxes.upper, point) - boxes.lower, 0.0).prod(axis=1).sum())
