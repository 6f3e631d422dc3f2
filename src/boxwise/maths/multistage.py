"""The Gittins index of a run with several stages, whose expected reward follows a Gaussian random walk.

Stage t costs k_t and moves the expected reward m by s_t Z. Against a sure alternative g only u = m - g matters:

    Q_T(u) = u,     Q_t(u) = E max(Q_{t+1}(u + s_t Z), 0) - k_t,     index = m - r  where  Q_0(r) = 0
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from boxwise.errors import InputError
from boxwise.maths.formulas import gittins_index
from boxwise.maths.numerics import Array, Indices, normal_tail

_GRID_SIZE = 1025  # grid points, which gives about five digits
_MAX_STAGES = 10_000
# A lookup table for `_corrected_sds`, in grid spacings: the variance of smoothing by each sd and then interpolating.
_TABLE_SDS, _CELLS = np.linspace(1e-12, 1, 201), np.arange(1, 9)[:, None]
_TAIL_SUMS = np.exp(normal_tail(-_CELLS / _TABLE_SDS).log_h).sum(axis=0)
_TABLE_VARIANCES = 2 * _TABLE_SDS * (np.exp(normal_tail(0 * _TABLE_SDS).log_h) + 2 * _TAIL_SUMS)


def multistage_index(mean: ArrayLike, sds: ArrayLike, costs: ArrayLike) -> Array:
    """Compute the Gittins index of a run that can be stopped after any stage.

    Each stage has a cost and changes the expected final reward by a Gaussian step. The reward is received only after
    the last stage. Continuing is worthwhile exactly when the best alternative is below the index. Larger rewards are
    better.

    Parameters
    ----------
    mean : array_like
        The expected final reward now.
    sds : array_like of shape (n_stages,)
        For each stage, the standard deviation of the change in the expected reward.
    costs : array_like of shape (n_stages,)
        The cost of each stage, in the reward's units.

    Returns
    -------
    numpy.ndarray or float
        The index, with the shape of `mean`.

    Raises
    ------
    InputError
        If `sds` and `costs` differ in length, have no stages or more than 10,000, or hold a negative or non-finite
        number, or if `mean` is not finite.

    Examples
    --------
    The option to stop halfway raises the index, for the same total variance and cost.

    >>> import boxwise as bw
    >>> one_stage = bw.multistage_index(0.0, sds=[1.0], costs=[0.1])
    >>> two_stages = bw.multistage_index(0.0, sds=[0.8, 0.6], costs=[0.05, 0.05])
    >>> round(float(one_stage), 3), bool(two_stages > one_stage)
    (0.902, True)
    """
    steps, prices = np.atleast_1d(np.asarray(sds, dtype=float)), np.atleast_1d(np.asarray(costs, dtype=float))
    if steps.shape != prices.shape or steps.ndim != 1 or not 0 < len(steps) <= _MAX_STAGES:
        shapes = f"sds has shape {steps.shape} and costs {prices.shape}"
        raise InputError(f"{shapes}; give one of each for every stage, from 1 to {_MAX_STAGES:,} stages")
    gittins_index(0.0, steps, prices)  # refuses what is negative or not finite
    single_stage = gittins_index(mean, np.linalg.norm(steps), prices.sum())
    if not steps[1:].any() and not prices[1:].any():
        return single_stage
    first_paid = np.flatnonzero(prices)[0] if prices.any() else len(prices)
    if steps[:first_paid].any():  # free information is always worth having
        return single_stage + np.inf
    if not steps.any():
        return single_stage
    index: Array = (
        np.asarray(mean, dtype=float)
        - index_offsets(steps[None, first_paid:], prices[None, first_paid:], _GRID_SIZE)[0]
    )
    return index[()]


def index_offsets(sds: Array, costs: Array, size: int) -> Array:
    """r for each row of stages, shape (b, T), on a grid of `size` points. A row may end in stages of zeros.

    max(Q, 0) is taken as piecewise linear, and then its Gaussian smoothing is exact. All terms of that sum are
    positive, so tiny costs keep their digits, which they would lose in a Fourier transform.
    """
    total_sd, total = np.sqrt((sds**2).sum(axis=1, keepdims=True)), costs.sum(axis=1, keepdims=True)
    sds, costs, total = sds / total_sd, costs / total_sd, total / total_sd
    # The grid spans the roots for the first stage's cost and for the total cost. Beyond them, Q is nearly linear.
    depth = np.sqrt(-2 * np.log(np.clip(costs[:, :1], 1e-300, 0.1)))
    low, high = -depth - 1, total + 4
    spacing = (high - low) / (size - 1)
    grid = low + spacing * np.arange(size)
    sds = np.maximum(sds, 1e-9)[:, :, None]
    left_half = spacing[:, None] * _gain(np.arange(1.0 - size, 1), _corrected_sds(sds / spacing[:, None]))
    right_half = left_half[..., -2::-1] + spacing[:, None] * np.arange(1, size)
    smoothers = sliding_window_view(np.concatenate([left_half, right_half], axis=2), size, axis=2)
    rows, q, is_padding = np.arange(len(sds)), grid, (costs == 0) & (sds[:, :, 0] < 1e-3)
    for t in reversed(range(costs.shape[1])):
        clipped, root = np.maximum(q, 0.0), _root(grid, q, rows)
        slopes = np.diff(clipped, axis=1) / spacing
        slope_changes = np.maximum(np.diff(slopes, axis=1, prepend=0.0, append=1.0), 0.0)
        # max(Q, 0) has a corner between two grid points. Interpolating across it would overstate Q at every stage.
        cell = np.clip(((root - low[:, 0]) / spacing[:, 0]).astype(int), 0, size - 2)
        root_slope = (q[rows, cell + 1] - q[rows, cell]) / spacing[:, 0] * (q[:, 0] < 0)
        slope_changes[rows, cell] = 0.0
        slope_changes[rows, cell + 1] = np.maximum(
            slope_changes[rows, cell + 1] - (root_slope - slopes[rows, cell]), 0.0
        )
        smoothed = np.einsum("bji,bi->bj", smoothers[:, t], slope_changes[:, ::-1])
        gain = clipped[:, :1] + smoothed + root_slope[:, None] * _gain(grid - root[:, None], sds[:, t])
        q = np.where(is_padding[:, t, None], q, gain - costs[:, t, None])
    # The gain falls off like a normal tail, so the last root is much more accurate on a log scale.
    logs = np.log(np.maximum(gain, 1e-300)) - np.log(np.maximum(costs[:, :1], 1e-300))
    is_tail = sds[:, 0, 0] > spacing[:, 0]
    found: Array = np.where(is_tail, _root(grid, logs, rows), _root(grid, q, rows)) * total_sd[:, 0]
    return found


def _corrected_sds(sds: Array) -> Array:
    """The sds to smooth by, in grid spacings, so that the total variance is right.

    Linear interpolation between grid points adds variance, which would otherwise favour runs with many stages.
    """
    return np.where(sds > 1, np.sqrt(np.abs(sds**2 - 1 / 6)), np.interp(sds**2, _TABLE_VARIANCES, _TABLE_SDS)) + 1e-12


def _gain(u: Array, sd: Array) -> Array:
    """E max(u + sd Z, 0)."""
    gain: Array = sd * np.exp(normal_tail(u / sd).log_h)
    return gain


def _root(grid: Array, rising: Array, rows: Indices) -> Array:
    """Where each increasing row crosses 0, by linear interpolation."""
    above = np.clip((rising <= 0).sum(axis=1), 1, grid.shape[1] - 1)
    left, right, before, after = grid[rows, above - 1], grid[rows, above], rising[rows, above - 1], rising[rows, above]
    root: Array = left + (right - left) * np.clip(-before / np.maximum(after - before, 1e-300), 0, 1)
    return root
