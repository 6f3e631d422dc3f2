"""Regret, and how much sooner boxwise reaches it.

An estimate is an array along whose first axis come the measured figure and then its bootstrap replicates. Arithmetic on
estimates therefore carries the interval along, the choice of the best peer included.
"""

import numpy as np

FRACTIONS = np.linspace(0.02, 1, 50)  # of the budget, where a curve is read
SHARES = (1, 0.5, 0.25)  # of the peers' budget, which boxwise is run with
REPLICATES = 1000


def regret_curve(spent, regrets, budget):
    """The best regret among the trials finished by each of FRACTIONS. It starts at 1, the regret of a median trial."""
    best = np.minimum.accumulate([1, *regrets])
    return best[np.searchsorted(spent, FRACTIONS * budget * (1 + 1e-9), side="right")]


def estimate(values):
    """The mean of one value or curve for each seed. Equally many seeds are resampled alike, which keeps them paired."""
    count = len(values)
    even = np.full(count, 1 / count)
    resampled = np.random.default_rng(0).multinomial(count, even, REPLICATES) / count
    return np.vstack([even, resampled]) @ np.asarray(values, dtype=float)


def saving(ours, target, shares=SHARES):
    """How many times less budget reaches the regret `target`, where `ours` holds a regret for each of `shares`.

    It is interpolated on log scales, and cannot go beyond the last share. If the whole budget falls short, it is the
    ratio of the two regrets instead, which is under 1.
    """

    def once(regrets, goal):
        if regrets[0] > goal:
            return goal / regrets[0]
        rising = np.log(np.maximum.accumulate(regrets) + 1e-12)
        return np.exp(np.interp(np.log(goal + 1e-12), rising, -np.log(shares)))

    return np.array([once(regrets, goal) for regrets, goal in zip(ours, target, strict=True)])


def best_peer(curves):
    return min(curves, key=lambda name: curves[name][0, -1])


def best_final(curves):
    return np.min([curve[:, -1] for curve in curves.values()], axis=0)


def interval(figure):
    return np.quantile(figure[1:], [0.025, 0.975], axis=0)


def with_interval(figure, digits=2):
    low, high = interval(figure)
    return f"{figure[0]:.{digits}f}" + (f" [{low:.{digits}f}, {high:.{digits}f}]" if high > low else "")
