"""Test functions of a vector, each with its minimum of 0 at the origin."""

import numpy as np


def levy(x):
    w = 1 + 5 * x
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    return np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.4 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(4 * np.pi * x)))


def rosenbrock(x):
    z = 1 + 4 * x
    return (100 * (z[1:] - z[:-1] ** 2) ** 2 + (z[:-1] - 1) ** 2).sum()


def cone(x):
    return np.sqrt((np.geomspace(1, 100, len(x)) * x**2).sum())
