"""The Gittins index of a box that opens in stages, whose expected reward moves as a Gaussian random walk.

Stage t costs k_t and moves the expected reward m by s_t Z. Against a sure alternative g only u = m - g matters:

    Q_T(u) = u,     Q_t(u) = E max(Q_{t+1}(u + s_t Z), 0) - k_t,     index = m - r  where  Q_0(r) = 0
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from boxwise.errors import InputError
from boxwise.maths.formulas import gittins_index
from boxwise.maths.numerics import Array, Indices, normal_tail

_FINE = 1025  # grid points, which gives about five digits
_MAX_STAGES = 10_000
_NARROW, _CELLS = np.linspace(1e-12, 1, 201), np.arange(1, 9)[:, None]
_WIDENED = (
    2
    * _NARROW
    * (np.exp(normal_tail(0 * _NARROW).log_h) + 2 * np.exp(normal_tail(-_CELLS / _NARROW).log_h).sum(axis=0))
)


def multistage_index(mean: ArrayLike, sds: ArrayLike, costs: ArrayLike) -> Array:
    """The Gittins index of a run whose final reward has this `mean` now, and which may be dropped after any stage.

    Stage t costs `costs[t]`, in the units of the reward, and moves the expected reward by a normal step with standard
    deviation `sds[t]`. Going on pays exactly when the best alternative is below the index. `mean` may be an array.
    """
    steps, prices = np.atleast_1d(np.asarray(sds, dtype=float)), np.atleast_1d(np.asarray(costs, dtype=float))
    if steps.shape != prices.shape or steps.ndim != 1 or not 0 < len(steps) <= _MAX_STAGES:
        shapes = f"sds has shape {steps.shape} and costs {prices.shape}"
        raise InputError(f"{shapes}; give one of each for every stage, from 1 to {_MAX_STAGES:,} stages")
    gittins_index(0.0, steps, prices)  # refuses what is negative or not finite
    at_once = gittins_index(mean, np.linalg.norm(steps), prices.sum())
    if not steps[1:].any() and not prices[1:].any():
        return at_once
    first_paid = np.flatnonzero(prices)[0] if prices.any() else len(prices)
    if steps[:first_paid].any():  # a free look beats any alternative
        return at_once + np.inf
    if not steps.any():
        return at_once
    index: Array = (
        np.asarray(mean, dtype=float) - index_offsets(steps[None, first_paid:], prices[None, first_paid:], _FINE)[0]
    )
    return index[()]


def index_offsets(sds: Array, costs: Array, size: int) -> Array:
    """r for each row of stages, shape (b, T), on a grid of `size` points. A row may end in stages of zeros.

    max(Q, 0) is taken as piecewise linear, and then its Gaussian smoothing is exact. All terms of that sum are
    positive, so tiny costs keep their digits, which they would lose in a Fourier transform.
    """
    spread, total = np.sqrt((sds**2).sum(axis=1, keepdims=True)), costs.sum(axis=1, keepdims=True)
    sds, costs, total = sds / spread, costs / spread, total / spread
    # The roots lie between that of paying only the first stage and the whole cost; past them, Q is soon a line.
    depth = np.sqrt(-2 * np.log(np.clip(costs[:, :1], 1e-300, 0.1)))
    low, high = -depth - 1, total + 4
    spacing = (high - low) / (size - 1)
    grid = low + spacing * np.arange(size)
    sds = np.maximum(sds, 1e-9)[:, :, None]
    left_half = spacing[:, None] * _gain(np.arange(1.0 - size, 1), _narrowed(sds / spacing[:, None]))
    right_half = left_half[..., -2::-1] + spacing[:, None] * np.arange(1, size)
    smoothers = sliding_window_view(np.concatenate([left_half, right_half], axis=2), size, axis=2)
    rows, q, is_void = np.arange(len(sds)), grid, (costs == 0) & (sds[:, :, 0] < 1e-3)
    for t in reversed(range(costs.shape[1])):
        kept, root = np.maximum(q, 0.0), _root(grid, q, rows)
        slopes = np.diff(kept, axis=1) / spacing
        bends = np.maximum(np.diff(slopes, axis=1, prepend=0.0, append=1.0), 0.0)
        # The kink at the root falls between two grid points. Left smeared over them, it would add to Q at every stage.
        cell = np.clip(((root - low[:, 0]) / spacing[:, 0]).astype(int), 0, size - 2)
        kink = (q[rows, cell + 1] - q[rows, cell]) / spacing[:, 0] * (q[:, 0] < 0)
        bends[rows, cell] = 0.0
        bends[rows, cell + 1] = np.maximum(bends[rows, cell + 1] - (kink - slopes[rows, cell]), 0.0)
        smoothed = np.einsum("bji,bi->bj", smoothers[:, t], bends[:, ::-1])
        gain = kept[:, :1] + smoothed + kink[:, None] * _gain(grid - root[:, None], sds[:, t])
        q = np.where(is_void[:, t, None], q, gain - costs[:, t, None])
    # The gain falls off like a normal tail, so the last root is far sharper in logs.
    logs = np.log(np.maximum(gain, 1e-300)) - np.log(np.maximum(costs[:, :1], 1e-300))
    is_tail = sds[:, 0, 0] > spacing[:, 0]
    found: Array = np.where(is_tail, _root(grid, logs, rows), _root(grid, q, rows)) * spread[:, 0]
    return found


def _narrowed(sds: Array) -> Array:
    """Straight lines between grid points add variance of their own, which would favour boxes with many stages.

    In grid spacings, this is the standard deviation to smooth by so that the variance comes out right.
    """
    return np.where(sds > 1, np.sqrt(np.abs(sds**2 - 1 / 6)), np.interp(sds**2, _WIDENED, _NARROW)) + 1e-12


def _gain(u: Array, sd: Array) -> Array:
    """E max(u + sd Z, 0)."""
    gain: Array = sd * np.exp(normal_tail(u / sd).log_h)
    return gain


def _root(grid: Array, rising: Array, rows: Indices) -> Array:
    above = np.clip((rising <= 0).sum(axis=1), 1, grid.shape[1] - 1)
    left, right, before, after = grid[rows, above - 1], grid[rows, above], rising[rows, above - 1], rising[rows, above]
    root: Array = left + (right - left) * np.clip(-before / np.maximum(after - before, 1e-300), 0, 1)
    return root
