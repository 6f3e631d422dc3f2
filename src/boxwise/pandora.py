"""Pandora's box: each box hides an independent reward and costs something to open, and only the best reward is kept.

boxes = [Gaussian(mean=0, sd=1, cost=0.1), Discrete([0, 5], [0.9, 0.1], cost=0.2)]
policy = weitzman(boxes)
policy.order, policy.value
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.integrate import quad
from scipy.special import ndtr

from boxwise.errors import InputError
from boxwise.maths.formulas import gittins_index
from boxwise.maths.numerics import Array
from boxwise.values import finite_number

__all__ = ["BudgetPolicy", "Discrete", "Gaussian", "Outcome", "Policy", "for_budget", "weitzman"]


def _check(name: str, value: float, allows: Callable[[float], bool], wanted: str) -> None:
    if (number := finite_number(value)) is None or not allows(number):
        raise InputError(f"{name} is {value!r}; give a finite number{wanted}")


def _check_multiplier(multiplier: float) -> None:
    _check("multiplier", multiplier, lambda number: number > 0, " above 0")


@dataclass(frozen=True)
class Gaussian:
    mean: float
    sd: float
    cost: float

    def __post_init__(self) -> None:
        _check("mean", self.mean, math.isfinite, "")
        _check("sd", self.sd, lambda sd: sd > 0, " above 0, or use Discrete for a sure reward")
        _check("cost", self.cost, lambda cost: cost > 0, " above 0")

    def index(self, multiplier: float = 1.0) -> float:
        """The g that solves E max(reward - g, 0) = multiplier * cost."""
        _check_multiplier(multiplier)
        return float(gittins_index(self.mean, self.sd, multiplier * self.cost))

    def below(self, x: Array) -> Array:
        """P(reward < x)."""
        return np.asarray(ndtr((x - self.mean) / self.sd))

    def draw(self, rng: np.random.Generator) -> float:
        return rng.normal(self.mean, self.sd)

    def landmarks(self) -> Array:
        """Points that span the rewards, between which `below` is smooth."""
        return np.array([self.mean + self.sd * z for z in (-10, -3, 3, 10)])


@dataclass(frozen=True)
class Discrete:
    values: Sequence[float]
    probabilities: Sequence[float]
    cost: float

    def __post_init__(self) -> None:
        if not (isinstance(self.values, Iterable) and isinstance(self.probabilities, Iterable)):
            raise InputError(f"values are {self.values!r} and probabilities {self.probabilities!r}; give two lists")
        for value, probability in zip(self.values, self.probabilities, strict=False):
            _check("a value", value, math.isfinite, "")
            _check("a probability", probability, lambda chance: chance >= 0, " >= 0")
        if len(self.values) != len(self.probabilities) or not math.isclose(sum(self.probabilities), 1):
            raise InputError(f"probabilities are {self.probabilities!r}; give one for each value, adding up to 1")
        _check("cost", self.cost, lambda cost: cost > 0, " above 0")

    def index(self, multiplier: float = 1.0) -> float:
        """The g that solves E max(reward - g, 0) = multiplier * cost."""
        _check_multiplier(multiplier)
        order = np.argsort(self.values)[::-1]
        chances = np.asarray(self.probabilities)[order]
        values, chances = np.asarray(self.values)[order][chances > 0], chances[chances > 0]
        # The gain is the largest over k of the gain from the top k values alone, so the root is the largest of theirs.
        return float(((np.cumsum(chances * values) - multiplier * self.cost) / np.cumsum(chances)).max())

    def below(self, x: Array) -> Array:
        """P(reward < x)."""
        return np.asarray((np.asarray(self.values) < x[..., None]) @ np.asarray(self.probabilities, dtype=float))

    def draw(self, rng: np.random.Generator) -> float:
        return float(rng.choice(np.asarray(self.values), p=np.asarray(self.probabilities)))

    def landmarks(self) -> Array:
        """Points that span the rewards, between which `below` is smooth."""
        return np.asarray(self.values, dtype=float)


Box = Gaussian | Discrete


class Outcome(NamedTuple):
    reward: float  # the best one found
    cost: float
    opened: list[int]


@dataclass(frozen=True)
class Policy:
    """Open boxes by falling index, and stop once the best reward is at least the next index."""

    boxes: tuple[Box, ...]
    multiplier: float  # the reward that one unit of cost is worth

    @cached_property
    def indices(self) -> Array:
        return np.array([box.index(self.multiplier) for box in self.boxes])

    @cached_property
    def order(self) -> list[int]:
        return sorted(range(len(self.boxes)), key=lambda i: -self.indices[i])

    @cached_property
    def value(self) -> float:
        """E[reward - multiplier * cost] = E max_i min(reward_i, index_i), which no other policy beats."""

        def beyond(x: float) -> float:
            return 1 - math.prod(
                float(box.below(np.array(x))) for box, g in zip(self.boxes, self.indices, strict=True) if x < g
            )

        knots = np.unique(np.concatenate([self.indices, *(box.landmarks() for box in self.boxes)]))
        return float(
            knots[0] + sum(quad(beyond, low, high)[0] for low, high in pairwise(knots) if low < self.indices.max())
        )

    @cached_property
    def expected_cost(self) -> float:
        """A box is opened if every box before it gave less than its index."""
        indices, reached = self.indices[self.order], np.ones(len(self.boxes))
        for place, i in enumerate(self.order, 1):
            reached[place:] *= self.boxes[i].below(indices[place:])
        return float(reached @ [self.boxes[i].cost for i in self.order])

    @property
    def expected_reward(self) -> float:
        return self.value + self.multiplier * self.expected_cost

    def play(self, reveal: Callable[[int], float]) -> Outcome:
        """Follow the policy; `reveal(i)` opens box i and returns its reward."""
        best, opened = -math.inf, []
        for i in self.order:
            if best >= self.indices[i]:
                break
            _check(f"the reward of box {i}", reward := reveal(i), math.isfinite, "")
            best = max(best, reward)
            opened.append(i)
        return Outcome(best, sum(self.boxes[i].cost for i in opened), opened)

    def simulate(self, rng: np.random.Generator) -> Outcome:
        return self.play(lambda i: self.boxes[i].draw(rng))


@dataclass(frozen=True)
class BudgetPolicy:
    """Toss one coin at the start: follow `lavish` with probability `chance`, and otherwise `frugal`.

    Both are Weitzman's policy at `multiplier`; they differ only in how they break ties.
    """

    frugal: Policy
    lavish: Policy
    chance: float

    @property
    def multiplier(self) -> float:
        return self.frugal.multiplier

    @property
    def expected_cost(self) -> float:
        return self.chance * self.lavish.expected_cost + (1 - self.chance) * self.frugal.expected_cost

    @property
    def expected_reward(self) -> float:
        return self.chance * self.lavish.expected_reward + (1 - self.chance) * self.frugal.expected_reward

    def toss(self, rng: np.random.Generator) -> Policy:
        return self.lavish if rng.random() < self.chance else self.frugal

    def simulate(self, rng: np.random.Generator) -> Outcome:
        return self.toss(rng).simulate(rng)


def weitzman(boxes: Iterable[Box], multiplier: float = 1.0) -> Policy:
    """The policy that maximises E[best reward - multiplier * total cost], opening at least one box."""
    listed = tuple(boxes) if isinstance(boxes, Iterable) else ()
    if not listed or not all(isinstance(box, Gaussian | Discrete) for box in listed):
        raise InputError(f"boxes is {boxes!r:.80}; give a list of Gaussian or Discrete boxes")
    _check_multiplier(multiplier)
    return Policy(listed, multiplier)


def for_budget(boxes: Iterable[Box], budget: float) -> BudgetPolicy:
    """The policy that maximises E[best reward] with an expected total cost of at most `budget`.

    Spend falls as the multiplier rises, in jumps, so bisection closes in on a jump and the coin mixes its two sides.
    """
    boxes = weitzman(boxes).boxes
    cheapest = min(box.cost for box in boxes)
    _check("budget", budget, lambda number: number >= cheapest, f" of at least {cheapest:g}, the cheapest box")
    span = float(np.ptp(np.concatenate([box.landmarks() for box in boxes]))) or 1.0
    low, high = (math.log(span / cheapest) + offset for offset in (-600.0, 40.0))
    lavish, frugal = weitzman(boxes, math.exp(low)), weitzman(boxes, math.exp(high))
    if lavish.expected_cost <= budget:  # more spend would buy nothing
        return BudgetPolicy(lavish, lavish, 0.0)
    while high - low > 1e-10:
        middle = weitzman(boxes, math.exp((low + high) / 2))
        if middle.expected_cost > budget:
            low, lavish = (low + high) / 2, middle
        else:
            high, frugal = (low + high) / 2, middle
    return BudgetPolicy(frugal, lavish, (budget - frugal.expected_cost) / (lavish.expected_cost - frugal.expected_cost))
