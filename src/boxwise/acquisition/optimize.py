"""The acquisition optimizer: local search over discrete parameters, then gradient ascent over continuous ones."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from boxwise.maths.numerics import Array, Scores
from boxwise.spaces import LocalSampling, Space
from boxwise.spaces.region import Region

_MAX_NEIGHBOURS = 512
_N_NEARBY = 48
_FIRST_STEP = 0.05  # of a lengthscale
_STEP_LENGTHS = np.array([1.0, 0.25, 3.0])  # tried side by side, in place of a line search


class Scorer(Protocol):
    def __call__(self, points: Array, gradient: bool) -> Scores: ...


class OptimizerEffort(NamedTuple):
    starts: int
    n_local_steps: int
    n_gradient_steps: int


class Optimum(NamedTuple):
    point: Array
    value: float


def maximize(
    score: Scorer,
    space: Space,
    points: Array,
    values: Array,
    lengthscales: Array,
    effort: OptimizerEffort,
    rng: np.random.Generator,
) -> Optimum:
    """The best point found. Its value is that of the point as it will run, after rounding."""
    top = np.argsort(-values, kind="stable")[: effort.starts]
    starts = points[top[: max(np.count_nonzero(values[top] > -np.inf), 1)]]
    best = _local_search(score, space, Optimum(starts[0], float(values[top[0]])), effort.n_local_steps, rng)
    starts[0] = best.point
    if not space.continuous(starts).any():
        return best
    project = space.project if isinstance(space, Region) and space.linear.names else None
    refined = gradient_ascent(score, starts, space.continuous(starts) * lengthscales, effort.n_gradient_steps, project)
    if refined is None:
        return _shrinking_search(score, space, best, lengthscales, effort.n_gradient_steps // 2, rng)
    finalists = space.snap(np.vstack([refined, starts]))
    return _best_of(finalists, score(finalists, False).values)


def _best_of(points: Array, values: Array) -> Optimum:
    return Optimum(points[values.argmax()], float(values.max()))


def _local_search(score: Scorer, space: Space, best: Optimum, rounds: int, rng: np.random.Generator) -> Optimum:
    for _ in range(rounds):
        neighbours = space.neighbours(rng, best.point)
        if len(neighbours) > _MAX_NEIGHBOURS:
            neighbours = rng.choice(neighbours, _MAX_NEIGHBOURS, replace=False)
        if len(neighbours) == 0:
            break
        best_neighbour = _best_of(neighbours, score(neighbours, False).values)
        if best_neighbour.value <= best.value:
            break
        best = best_neighbour
    return best


def _shrinking_search(
    score: Scorer, space: Space, best: Optimum, lengthscales: Array, rounds: int, rng: np.random.Generator
) -> Optimum:
    """For a score with no gradient: sample ever closer around the best point."""
    for shrink in range(rounds):
        nearby = space.sample(rng, 0, LocalSampling(best.point[None], _N_NEARBY, lengthscales / 2**shrink))
        best = max(best, _best_of(nearby, score(nearby, False).values), key=lambda found: found.value)
    return best


def gradient_ascent(
    score: Scorer,
    x: Array,
    lengthscales: Array,
    iterations: int,
    project: Callable[[Array, Array], Array] | None = None,
) -> Array | None:
    """Projected gradient ascent with Barzilai-Borwein steps, in units of `lengthscales` (0 for a fixed coordinate).

    All starts move in one batch, since a call to `score` costs much the same for one point as for a dozen.
    `project(points, lengthscales)` replaces the projection onto the unit cube. Returns None if there is no gradient.
    """
    value, slope = score(x, True)
    if slope is None:
        return None
    each, metric = np.arange(len(x)), lengthscales**2
    rate = _FIRST_STEP / (np.sqrt(np.einsum("ij,ij->i", metric * slope, slope)) + 1e-100)
    for _ in range(iterations):
        tried = x + _STEP_LENGTHS[:, None, None] * (rate[:, None] * metric * slope)
        if project:
            tried = project(tried.reshape(-1, x.shape[1]), np.tile(lengthscales, (len(_STEP_LENGTHS), 1)))
        else:
            np.minimum(np.maximum(tried, 0.0, out=tried), np.maximum(x, 1.0), out=tried)
            tried = np.where(lengthscales > 0, tried, x).reshape(-1, x.shape[1])
        values, slopes = score(tried, True)
        assert slopes is not None
        length = values.reshape(-1, len(x)).argmax(axis=0)
        pick = length * len(x) + each
        better = values[pick] > value
        move, slope_change = tried[pick] - x, slope - slopes[pick]
        if np.abs(move).max() < 1e-5:
            break
        curvature, change_norm = (
            np.einsum("ij,ij->i", move, slope_change),
            np.einsum("ij,ij->i", metric * slope_change, slope_change),
        )
        next_rate = np.where(curvature > 0, curvature / (change_norm + 1e-100), 3 * rate * _STEP_LENGTHS[length])
        rate = np.where(better, next_rate, rate / 16)
        x = np.where(better[:, None], tried[pick], x)
        slope = np.where(better[:, None], slopes[pick], slope)
        value = np.maximum(value, values[pick])
    return x
