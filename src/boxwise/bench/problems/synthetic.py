"""Textbook functions, with the bounds and scales of Xie et al. (arXiv 2406.20062)."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boxwise.bench.problems.base import Problem, cube, linear_cost, vector
from boxwise.history.trials import Result
from boxwise.maths.numerics import Array
from boxwise.options import ValidatedOptions, between


@dataclass(frozen=True)
class _Function(ValidatedOptions):
    """Policies see -loss / divisor, which a fixed lambda is sensitive to. Regret is the loss itself."""

    d: int = between(2, 100, 16)

    divisor: ClassVar[float] = 1.0

    @abstractmethod
    def loss(self, unit: Array) -> float: ...

    def problem(self, seed: int) -> Problem:
        return Problem(
            space=cube(self.d),
            evaluate=lambda params: Result(-self.loss(vector(params)) / self.divisor),
            known_cost=linear_cost,
            budget=25 * self.d,
            trials=10 * self.d,
            regret=lambda _, value: -value * self.divisor,
            regret_scale=self.divisor,
            regret_per_value=self.divisor,
        )


class Ackley(_Function):
    def loss(self, unit: Array) -> float:
        x = 2 * unit - 1
        return 20 + math.e - 20 * math.exp(-0.2 * math.sqrt(np.mean(x**2))) - math.exp(np.mean(np.cos(2 * np.pi * x)))


class Levy(_Function):
    divisor = 100.0

    def loss(self, unit: Array) -> float:
        w = 1 + (20 * unit - 11) / 4
        middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
        return float(np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2))


class Rosenbrock(_Function):
    divisor = 1e5

    def loss(self, unit: Array) -> float:
        x = 15 * unit - 5
        return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum())


@dataclass(frozen=True)
class Branin:
    """Like the CostIDS paper's problem: standard Branin, with a cost that rises a hundredfold along x1."""

    def problem(self, seed: int) -> Problem:
        def loss(unit: Array) -> float:
            x1, x2 = 15 * unit[0] - 5, 15 * unit[1]
            valley = x2 - 5.1 * x1**2 / (4 * math.pi**2) + 5 * x1 / math.pi - 6
            return float(valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x1) + 10)

        return Problem(
            space=cube(2),
            evaluate=lambda params: Result(-loss(vector(params))),
            known_cost=lambda params: 100 ** params["x1"],
            budget=300,
            trials=30,
            regret=lambda _, value: -value - 5 / (4 * math.pi),
        )
