"""More candidates for a `where` that rejects nearly every random point."""

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.spaces import Pool, Space
from boxwise.spaces.pool import MAX_ROWS
from boxwise.spaces.region import Region
from boxwise.surrogates.fitted import Surrogates

_ROUNDS = 12
_MAX_TRIALS = 200  # the latest, among which allowed points are sought


def more_allowed_points(surrogates: Surrogates, count: int) -> Array:
    """Up to `count` allowed points, from random walks that start at allowed trials. There may be none."""
    space, passes, rng = surrogates.space, surrogates.passes_where, surrogates.rng("narrow")
    assert passes is not None
    if isinstance(surrogates.history.space, Pool):
        rows = space.all_points(MAX_ROWS)
        assert rows is not None
        return rng.permutation(rows[passes(rows)])[:count]
    # Shares that must be small are allowed near the lowest corner, which random points never reach.
    corners = space.from_uniform(np.outer([0.0, 0.5, 1 - 1e-9], np.ones(len(space.layout.names))))
    seeds = np.vstack([surrogates.observations.features[-_MAX_TRIALS:], corners])
    seeds = _valid(surrogates, np.vstack([seeds, space.known_points]) if isinstance(space, Region) else seeds)
    is_allowed = passes(seeds)
    walkers = rng.choice(seeds[is_allowed] if is_allowed.any() else seeds, count)
    has_moved = np.zeros(count, dtype=bool)
    for _ in range(_ROUNDS):
        steps = _valid(surrogates, _step(space, rng, walkers))
        is_allowed = passes(steps)
        walkers[is_allowed], has_moved = steps[is_allowed], has_moved | is_allowed
    found: Array = np.unique(walkers[has_moved], axis=0)
    return found


def _step(space: Space, rng: np.random.Generator, points: Array) -> Array:
    """Move one, a few or all coordinates toward a random point, or exchange two, which keeps a sum and a count."""
    (count, size), each = points.shape, np.arange(len(points))
    targets, draws = rng.choice(space.from_uniform(rng.random(points.shape)), count), rng.random(points.shape)
    share, length = rng.random((2, count, 1))
    is_moved = draws <= np.maximum(2 * share**3, draws.min(axis=1, keepdims=True))
    moved = np.where(space.layout.categorical, targets, points + 0.003 ** (length**2) * (targets - points))
    moved = np.where(is_moved, moved, points)
    one, other = rng.integers(size, size=(2, count))
    swaps = each[(rng.random(count) < 0.25) & ~space.layout.categorical[one] & ~space.layout.categorical[other]]
    moved[swaps] = points[swaps]
    moved[swaps, one[swaps]], moved[swaps, other[swaps]] = points[swaps, other[swaps]], points[swaps, one[swaps]]
    return moved


def _valid(surrogates: Surrogates, features: Array) -> Array:
    """The nearest points that can run and have the request's fixed values."""
    space = surrogates.space
    columns = np.array([space.layout.names.index(name) for name in surrogates.request.fixed], dtype=np.intp)
    points = np.where(space.layout.categorical, features, np.clip(features, 0, 1))
    points[:, columns] = space.from_uniform(np.zeros((1, points.shape[1])))[0, columns]
    return space.snap(points)
