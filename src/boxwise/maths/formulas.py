"""Acquisition formulas: elementwise functions of a Gaussian prediction. Larger values of f are better."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from boxwise.errors import InputError
from boxwise.maths.numerics import LINEAR_ABOVE, Array, Indices, inverse_log_h, normal_tail

_MAX_LOG = math.log(np.finfo(float).max)  # the mean of a very uncertain cost can be larger than any float


class Partials(NamedTuple):
    """A formula's value and its derivatives by its three inputs. None marks an input that it ignores."""

    value: Array
    by_mean: Array | float
    by_sd: Array | float
    by_log_cost: Array | float | None = None


def log_expected_improvement(mean: Array, sd: Array, best: float) -> Partials:
    """log E max(f - best, 0) = log sd + log h((mean - best) / sd)."""
    at_z = normal_tail((mean - best) / sd)
    by_mean = 1 / (sd * at_z.h_over_cdf)
    return Partials(np.log(sd) + at_z.log_h, by_mean, by_mean * at_z.pdf_over_cdf)


def log_improvement_per_cost(mean: Array, sd: Array, log_cost: Array, best: float, alpha: float = 1.0) -> Partials:
    """log (EI / cost^alpha)."""
    log_ei = log_expected_improvement(mean, sd, best)
    return Partials(log_ei.value - alpha * log_cost, log_ei.by_mean, log_ei.by_sd, -alpha)


def ucb_width(d: int, step: int) -> float:
    """The UCB multiplier sqrt(beta_t), where beta_t = (2/5) log(d t^2 pi^2 / (6 delta)) and delta = 0.1."""
    return math.sqrt(0.4 * math.log(d * step**2 * math.pi**2 / 0.6))


def pareto_front(gain: Array, cost: Array) -> Indices:
    """The indices of the entries that are not dominated in gain and cost, cheapest first."""
    order = np.lexsort((-gain, cost))
    running_best = np.maximum.accumulate(gain[order])
    front: Indices = order[np.append(True, running_best[1:] > running_best[:-1])]
    return front


def gittins(mean: Array, sd: Array, log_cost: Array) -> Partials:
    """The g that solves sd h((mean - g) / sd) = cost, differentiated implicitly (Xie et al., arXiv 2406.20062)."""
    log_ratio = log_cost - np.log(sd)
    z, at_z = inverse_log_h(np.minimum(log_ratio, math.log(LINEAR_ABOVE)))
    offset, by_log_cost = sd * z, -sd * at_z.h_over_cdf
    if (certain := log_ratio > math.log(LINEAR_ABOVE)).any():
        offset[certain] = np.exp(np.minimum(log_cost[certain], _MAX_LOG))
        by_log_cost[certain] = -offset[certain]
    return Partials(mean - offset, 1.0, at_z.pdf_over_cdf, by_log_cost)


def gittins_index(mean: ArrayLike, sd: ArrayLike, cost: ArrayLike) -> Array:
    """Compute the Gittins index of an option with a Gaussian reward and a cost.

    For a reward `f ~ N(mean, sd**2)`, the index is the `g` that solves `E max(f - g, 0) = cost`. Paying the cost to
    see `f` is worthwhile exactly when the best value so far is below `g`. Larger rewards are better.

    Parameters
    ----------
    mean : array_like
        The reward's mean.
    sd : array_like
        The reward's standard deviation, at least 0.
    cost : array_like
        The cost of seeing the reward, in the reward's units, at least 0.

    Returns
    -------
    numpy.ndarray or float
        The index, with the broadcast shape of the arguments. It is infinite where `cost` is 0 and `sd` is not.

    Raises
    ------
    InputError
        If an argument is not finite, or `sd` or `cost` is negative.

    Examples
    --------
    At equal cost, an uncertain option can rank above one with a higher mean.

    >>> import boxwise as bw
    >>> bw.gittins_index(mean=[0.0, 0.5], sd=[1.0, 0.0], cost=0.1).round(3).tolist()
    [0.902, 0.4]
    """
    mean, sd, cost = np.broadcast_arrays(*(np.asarray(given, dtype=float) for given in (mean, sd, cost)))
    for name, given, lowest in (("mean", mean, -np.inf), ("sd", sd, 0.0), ("cost", cost, 0.0)):
        if (bad := given[~(np.isfinite(given) & (given >= lowest))]).size:
            raise InputError(f"{name} is {bad[0]}; give a finite number{' >= 0' if lowest == 0 else ''}")
    index = np.where(sd > 0, np.inf, mean - cost)
    regular = (sd > 0) & (cost > 0)
    index[regular] = gittins(mean[regular], sd[regular], np.log(cost[regular])).value
    return index[()]
