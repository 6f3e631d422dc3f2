"""Pest Control: one of four pesticides, or none, at each of 25 stages."""

from dataclasses import dataclass

import numpy as np

from boxwise.bench.problems.base import Problem, cube
from boxwise.history.trials import Result
from boxwise.values import Params

_STAGES, _FIELDS = 25, 100
_PRICES, _DISCOUNTS = (1.0, 0.8, 0.7, 0.5), (0.2, 0.3, 0.3, 0.0)
_FIRST_SHAPES, _TOLERANCE_STEPS = (2 / 7, 3 / 7, 3 / 7, 5 / 7), (1 / 7, 2.5 / 7, 2 / 7, 0.5 / 7)


def _plan(params: Params) -> list[int]:
    return [int(5 * x) if x < 1 else 4 for x in params.values()]


def _cost(params: Params) -> float:
    uses = map(_plan(params).count, range(1, 5))
    return sum(n * price * (1 - off * n / _STAGES) for n, price, off in zip(uses, _PRICES, _DISCOUNTS, strict=True))


def _shares(shape: float) -> np.ndarray:
    # The benchmark is defined with this generator, seeded afresh for every draw.
    return np.random.RandomState(1).beta(1, shape, _FIELDS)


def _evaluate(params: Params) -> Result:
    infested, shapes, penalty = _shares(30), list(_FIRST_SHAPES), 0.0
    for action in _plan(params):
        penalty += float(np.mean(infested > 0.1))
        if action == 0:
            infested += _shares(17 / 3) * (1 - infested)
        else:
            infested *= 1 - _shares(shapes[action - 1])
            shapes[action - 1] += _TOLERANCE_STEPS[action - 1] / _STAGES
    return Result(-_cost(params) - penalty)


@dataclass(frozen=True)
class PestControl:
    """As in the paper, each action is searched as a continuous value and rounded down."""

    def problem(self, seed: int) -> Problem:
        return Problem(space=cube(_STAGES), evaluate=_evaluate, known_cost=_cost, budget=800, trials=100, regret=None)
