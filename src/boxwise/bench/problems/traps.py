"""Independent Gaussian boxes on which EI, or EI per cost, is arbitrarily bad (Astudillo et al., arXiv 2111.06537).

The best so far is 0. One box has sd 1 and costs the whole budget. As many others as the budget could buy cost epsilon.
"""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from boxwise.bench.problems.base import Problem
from boxwise.history.trials import Result
from boxwise.maths.numerics import Array
from boxwise.models.base import Data, GaussianPrediction, Memo, Paths
from boxwise.options import ValidatedOptions, between
from boxwise.spaces import Float, Pool

_BUDGET = 1.1
_OPENED = 5  # boxes that act as the initial design


@dataclass(frozen=True)
class _Counterexample(ValidatedOptions):
    epsilon: float = between(1e-3, 0.05, 0.01)

    @property
    @abstractmethod
    def cheap_sd(self) -> float: ...

    def problem(self, seed: int) -> Problem:
        kinds = (
            [(0.0, 0.0)] * _OPENED + [(1.0, _BUDGET)] + [(self.cheap_sd, self.epsilon)] * int(_BUDGET / self.epsilon)
        )
        rows = [{"sd": sd, "box": box, "cost": cost} for box, (sd, cost) in enumerate(kinds)]
        rewards = np.random.default_rng(seed).standard_normal(len(rows)) * [sd for sd, _ in kinds]
        rewards[:_OPENED] = -np.arange(_OPENED)
        return Problem(
            space=Pool(rows, {"sd": Float(0, 1)}),
            evaluate=lambda params: Result(float(rewards[params["box"]])),
            known_cost="cost",
            budget=_BUDGET,
            trials=20,
            regret=lambda _, value: float(rewards.max()) - value,
            model=_Independent(),
            start=rows[:_OPENED],
        )


class AgainstEIPerCost(_Counterexample):
    """The cheap boxes are nearly worthless. EI per cost opens one, and then cannot afford the valuable box."""

    @property
    def cheap_sd(self) -> float:
        return self.epsilon


class AgainstEI(_Counterexample):
    """The cheap boxes are nearly as good as the expensive one, but EI spends the whole budget on that one."""

    @property
    def cheap_sd(self) -> float:
        return 1 - self.epsilon


class _Independent:
    """The true model: an unopened box is N(0, sd^2), whatever the others held."""

    def fit(self, data: Data, memo: Memo | None) -> "_Posterior":
        return _Posterior(float(data.values.max()), int(data.values.argmax()))


@dataclass(frozen=True)
class _Posterior:
    best: float
    recommended: int
    unit: float = 1.0
    lengthscales: Array = field(default_factory=lambda: np.ones(1))
    memo: Memo = field(default_factory=dict)

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction:
        return GaussianPrediction(np.zeros(len(features)), np.maximum(features[:, 0], 1e-9))

    def to_score(self, values: Array) -> Array:
        return values

    def paths(self, rng: np.random.Generator, count: int) -> Paths:
        return lambda features, _: (features * rng.standard_normal((len(features), count)), None)

    def fantasize(self, features: Array) -> "_Posterior":
        return self
