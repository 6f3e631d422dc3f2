"""The Pandora's box problem, and its optimal policies.

Each box hides an independent random reward and has a cost to open. You open at least one box, and keep only the best
reward. `weitzman` solves the problem with a price on cost, and `for_budget` with a limit on the expected cost.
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
    """A box with a normally distributed reward.

    Parameters
    ----------
    mean : float
        The reward's mean.
    sd : float
        The reward's standard deviation, above 0.
    cost : float
        The cost of opening the box, above 0.

    Raises
    ------
    InputError
        If an argument is not finite, or `sd` or `cost` is not above 0.

    Examples
    --------
    >>> from boxwise.pandora import Gaussian
    >>> round(Gaussian(mean=0, sd=1, cost=0.1).index(), 3)
    0.902
    """

    mean: float
    sd: float
    cost: float

    def __post_init__(self) -> None:
        _check("mean", self.mean, math.isfinite, "")
        _check("sd", self.sd, lambda sd: sd > 0, " above 0, or use Discrete for a certain reward")
        _check("cost", self.cost, lambda cost: cost > 0, " above 0")

    def index(self, multiplier: float = 1.0) -> float:
        """Return the box's Gittins index: the `g` that solves `E max(reward - g, 0) = multiplier * cost`.

        Parameters
        ----------
        multiplier : float, default 1
            The reward that one unit of cost is worth, above 0.

        Returns
        -------
        float
            The box is worth opening when the best reward so far is below this.
        """
        _check_multiplier(multiplier)
        return float(gittins_index(self.mean, self.sd, multiplier * self.cost))

    def _probability_below(self, x: Array) -> Array:
        """P(reward < x)."""
        return np.asarray(ndtr((x - self.mean) / self.sd))

    def draw(self, rng: np.random.Generator) -> float:
        """Draw one reward.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        float
            The reward.
        """
        return rng.normal(self.mean, self.sd)

    def _breakpoints(self) -> Array:
        """Points that span the rewards, with `_probability_below` smooth between them."""
        return np.array([self.mean + self.sd * z for z in (-10, -3, 3, 10)])


@dataclass(frozen=True)
class Discrete:
    """A box whose reward is one of a few values.

    Parameters
    ----------
    values : sequence of float
        The possible rewards.
    probabilities : sequence of float
        The probability of each value. They must add up to 1.
    cost : float
        The cost of opening the box, above 0.

    Raises
    ------
    InputError
        If a value is not finite, the probabilities do not match the values, or `cost` is not above 0.

    Examples
    --------
    >>> from boxwise.pandora import Discrete
    >>> Discrete([0, 10], [0.5, 0.5], cost=1).index()
    8.0
    """

    values: Sequence[float]
    probabilities: Sequence[float]
    cost: float

    def __post_init__(self) -> None:
        if not (isinstance(self.values, Iterable) and isinstance(self.probabilities, Iterable)):
            raise InputError(f"values are {self.values!r} and probabilities {self.probabilities!r}; give two lists")
        for value, probability in zip(self.values, self.probabilities, strict=False):
            _check("a value", value, math.isfinite, "")
            _check("a probability", probability, lambda number: number >= 0, " >= 0")
        if len(self.values) != len(self.probabilities) or not math.isclose(sum(self.probabilities), 1):
            raise InputError(f"probabilities are {self.probabilities!r}; give one for each value, adding up to 1")
        _check("cost", self.cost, lambda cost: cost > 0, " above 0")

    def index(self, multiplier: float = 1.0) -> float:
        """Return the box's Gittins index: the `g` that solves `E max(reward - g, 0) = multiplier * cost`.

        Parameters
        ----------
        multiplier : float, default 1
            The reward that one unit of cost is worth, above 0.

        Returns
        -------
        float
            The box is worth opening when the best reward so far is below this.
        """
        _check_multiplier(multiplier)
        order = np.argsort(self.values)[::-1]
        probabilities = np.asarray(self.probabilities)[order]
        values, probabilities = np.asarray(self.values)[order][probabilities > 0], probabilities[probabilities > 0]
        # The gain is the largest over k of the gain from the top k values alone, so the root is the largest of theirs.
        return float(((np.cumsum(probabilities * values) - multiplier * self.cost) / np.cumsum(probabilities)).max())

    def _probability_below(self, x: Array) -> Array:
        """P(reward < x)."""
        return np.asarray((np.asarray(self.values) < x[..., None]) @ np.asarray(self.probabilities, dtype=float))

    def draw(self, rng: np.random.Generator) -> float:
        """Draw one reward.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        float
            The reward.
        """
        return float(rng.choice(np.asarray(self.values), p=np.asarray(self.probabilities)))

    def _breakpoints(self) -> Array:
        """Points that span the rewards, with `_probability_below` smooth between them."""
        return np.asarray(self.values, dtype=float)


Box = Gaussian | Discrete


class Outcome(NamedTuple):
    """The result of following a policy once.

    Attributes
    ----------
    reward : float
        The best reward found.
    cost : float
        The total cost of the opened boxes.
    opened : list of int
        The positions of those boxes, in the order that they were opened.

    Examples
    --------
    >>> from boxwise.pandora import Discrete, weitzman
    >>> weitzman([Discrete([4], [1], cost=1)]).play(lambda box: 4)
    Outcome(reward=4, cost=1, opened=[0])
    """

    reward: float
    cost: float
    opened: list[int]


@dataclass(frozen=True)
class Policy:
    """Weitzman's policy: open boxes from the highest index down, until the best reward is at least the next index.

    Create one with `weitzman`.

    Attributes
    ----------
    boxes : tuple of Gaussian or Discrete
        The boxes, in the order given.
    multiplier : float
        The reward that one unit of cost is worth.

    Examples
    --------
    >>> from boxwise.pandora import Discrete, weitzman
    >>> boxes = [Discrete([0, 10], [0.5, 0.5], cost=1), Discrete([4], [1], cost=1)]
    >>> policy = weitzman(boxes)
    >>> round(policy.expected_reward, 6), policy.expected_cost
    (7.0, 1.5)
    """

    boxes: tuple[Box, ...]
    multiplier: float

    @cached_property
    def indices(self) -> Array:
        """The Gittins index of each box."""
        return np.array([box.index(self.multiplier) for box in self.boxes])

    @cached_property
    def order(self) -> list[int]:
        """The positions of the boxes, from the highest index to the lowest."""
        return sorted(range(len(self.boxes)), key=lambda i: -self.indices[i])

    @cached_property
    def value(self) -> float:
        """`E[best reward - multiplier * total cost]`, which equals `E max_i min(reward_i, index_i)` and is optimal."""

        def survival(x: float) -> float:
            return 1 - math.prod(
                float(box._probability_below(np.array(x)))
                for box, g in zip(self.boxes, self.indices, strict=True)
                if x < g
            )

        knots = np.unique(np.concatenate([self.indices, *(box._breakpoints() for box in self.boxes)]))
        return float(
            knots[0] + sum(quad(survival, low, high)[0] for low, high in pairwise(knots) if low < self.indices.max())
        )

    @cached_property
    def expected_cost(self) -> float:
        """The expected total cost. A box is opened if every earlier reward was below its index."""
        indices, reached = self.indices[self.order], np.ones(len(self.boxes))
        for place, i in enumerate(self.order, 1):
            reached[place:] *= self.boxes[i]._probability_below(indices[place:])
        return float(reached @ [self.boxes[i].cost for i in self.order])

    @property
    def expected_reward(self) -> float:
        """The expected best reward."""
        return self.value + self.multiplier * self.expected_cost

    def play(self, reveal: Callable[[int], float]) -> Outcome:
        """Follow the policy once, with your own function for opening a box.

        Parameters
        ----------
        reveal : callable
            `reveal(i)` opens box `i` and returns its reward.

        Returns
        -------
        Outcome
            The best reward, the total cost and the boxes that were opened.

        Raises
        ------
        InputError
            If `reveal` does not return a finite number.

        Examples
        --------
        >>> from boxwise.pandora import Discrete, weitzman
        >>> boxes = [Discrete([0, 10], [0.5, 0.5], cost=1), Discrete([4], [1], cost=1)]
        >>> weitzman(boxes).play(lambda box: [0, 4][box])
        Outcome(reward=4, cost=2, opened=[0, 1])
        """
        best, opened = -math.inf, []
        for i in self.order:
            if best >= self.indices[i]:
                break
            _check(f"the reward of box {i}", reward := reveal(i), math.isfinite, "")
            best = max(best, reward)
            opened.append(i)
        return Outcome(best, sum(self.boxes[i].cost for i in opened), opened)

    def simulate(self, rng: np.random.Generator) -> Outcome:
        """Follow the policy once, with random rewards.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        Outcome
            The best reward, the total cost and the boxes that were opened.
        """
        return self.play(lambda i: self.boxes[i].draw(rng))


@dataclass(frozen=True)
class BudgetPolicy:
    """A random mix of two Weitzman policies, whose expected cost meets a budget.

    Create one with `for_budget`. One of the two is chosen at the start. They have the same multiplier, and differ only
    in how they break ties.

    Attributes
    ----------
    frugal : Policy
        The policy with the lower expected cost.
    lavish : Policy
        The policy with the higher expected cost.
    chance : float
        The probability of following `lavish`.

    Examples
    --------
    >>> from boxwise.pandora import Discrete, for_budget
    >>> boxes = [Discrete([0, 10], [0.5, 0.5], cost=1), Discrete([4], [1], cost=1)]
    >>> policy = for_budget(boxes, budget=1.25)
    >>> policy.frugal.expected_cost, policy.lavish.expected_cost, policy.chance
    (1.0, 1.5, 0.5)
    """

    frugal: Policy
    lavish: Policy
    chance: float

    @property
    def multiplier(self) -> float:
        """The reward that one unit of cost is worth at this budget."""
        return self.frugal.multiplier

    @property
    def expected_cost(self) -> float:
        """The expected total cost."""
        return self.chance * self.lavish.expected_cost + (1 - self.chance) * self.frugal.expected_cost

    @property
    def expected_reward(self) -> float:
        """The expected best reward."""
        return self.chance * self.lavish.expected_reward + (1 - self.chance) * self.frugal.expected_reward

    def toss(self, rng: np.random.Generator) -> Policy:
        """Choose one of the two policies at random.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        Policy
            `lavish` with probability `chance`, and otherwise `frugal`.
        """
        return self.lavish if rng.random() < self.chance else self.frugal

    def simulate(self, rng: np.random.Generator) -> Outcome:
        """Follow the policy once, with random rewards.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        Outcome
            The best reward, the total cost and the boxes that were opened.
        """
        return self.toss(rng).simulate(rng)


def weitzman(boxes: Iterable[Box], multiplier: float = 1.0) -> Policy:
    """Return the policy that maximizes `E[best reward - multiplier * total cost]`.

    Parameters
    ----------
    boxes : iterable of Gaussian or Discrete
        The boxes. At least one is always opened.
    multiplier : float, default 1
        The reward that one unit of cost is worth, above 0.

    Returns
    -------
    Policy
        The optimal policy.

    Raises
    ------
    InputError
        If `boxes` is empty or contains something else, or `multiplier` is not above 0.

    Examples
    --------
    >>> from boxwise.pandora import Discrete, weitzman
    >>> boxes = [Discrete([0, 10], [0.5, 0.5], cost=1), Discrete([4], [1], cost=1)]
    >>> policy = weitzman(boxes)
    >>> policy.indices.tolist(), policy.order, round(policy.value, 6)
    ([8.0, 3.0], [0, 1], 5.5)
    """
    listed = tuple(boxes) if isinstance(boxes, Iterable) else ()
    if not listed or not all(isinstance(box, Gaussian | Discrete) for box in listed):
        raise InputError(f"boxes is {boxes!r:.80}; give a list of Gaussian or Discrete boxes")
    _check_multiplier(multiplier)
    return Policy(listed, multiplier)


def for_budget(boxes: Iterable[Box], budget: float) -> BudgetPolicy:
    """Return the policy that maximizes the expected best reward, with a limit on the expected total cost.

    Parameters
    ----------
    boxes : iterable of Gaussian or Discrete
        The boxes. At least one is always opened.
    budget : float
        The limit. It holds on average, and a single run may cost more.

    Returns
    -------
    BudgetPolicy
        The optimal policy.

    Raises
    ------
    InputError
        If `boxes` is empty or contains something else, or `budget` is below the cost of the cheapest box.

    Examples
    --------
    >>> from boxwise.pandora import Discrete, for_budget
    >>> boxes = [Discrete([0, 10], [0.5, 0.5], cost=1), Discrete([4], [1], cost=1)]
    >>> policy = for_budget(boxes, budget=1.25)
    >>> policy.expected_cost, round(policy.expected_reward, 6)
    (1.25, 6.0)
    """
    boxes = weitzman(boxes).boxes
    cheapest = min(box.cost for box in boxes)
    _check("budget", budget, lambda number: number >= cheapest, f" of at least {cheapest:g}, the cheapest box")
    span = float(np.ptp(np.concatenate([box._breakpoints() for box in boxes]))) or 1.0
    low, high = (math.log(span / cheapest) + offset for offset in (-600.0, 40.0))
    lavish, frugal = weitzman(boxes, math.exp(low)), weitzman(boxes, math.exp(high))
    if lavish.expected_cost <= budget:  # the budget does not bind
        return BudgetPolicy(lavish, lavish, 0.0)
    # Expected cost falls in jumps as the multiplier rises. Bisection finds the jump, and the policy mixes its sides.
    while high - low > 1e-10:
        middle = weitzman(boxes, math.exp((low + high) / 2))
        if middle.expected_cost > budget:
            low, lavish = (low + high) / 2, middle
        else:
            high, frugal = (low + high) / 2, middle
    return BudgetPolicy(frugal, lavish, (budget - frugal.expected_cost) / (lavish.expected_cost - frugal.expected_cost))
