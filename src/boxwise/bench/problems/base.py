"""What a benchmark problem is. Every problem is maximized."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from boxwise.history.trials import Result
from boxwise.maths.numerics import Array
from boxwise.spaces import Float, Parameter, SpaceLike
from boxwise.surrogates.costs import CostFunction
from boxwise.values import Params

PAPERS_MODEL = "gp:kernel=matern52,warp=false,noise=1e-4"


@dataclass(frozen=True, kw_only=True)
class Problem:
    space: SpaceLike
    evaluate: Callable[[Params], Result]  # with a cost, unless that is known
    known_cost: CostFunction | str | None
    budget: float  # for runs in which costs vary
    trials: int  # for runs with equal costs
    regret: Callable[[Params, float], float] | None  # of a trial's params and value; None if the optimum is unknown
    model: Any = PAPERS_MODEL
    true_model: Any = None  # the prior that it was drawn from
    start: list[Params] | None = None  # the initial design, in place of 2 (d + 1) Sobol points
    cost_scale: float = 1.0  # with regret_scale, converts a relative price to the problem's own units
    regret_scale: float = 1.0
    regret_per_value: float = 1.0  # if policies see a rescaled objective


class Family(Protocol):
    def problem(self, seed: int) -> Problem: ...


def cube(d: int) -> dict[str, Parameter]:
    return {f"x{i + 1}": Float(0, 1) for i in range(d)}


def vector(params: Params) -> Array:
    return np.array(list(params.values()), dtype=float)


def linear_cost(params: Params) -> float:
    return 1 + 20 * float(sum(params.values())) / len(params)
