"""What a trial will cost: known from the user, learned from earlier trials, or not yet knowable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from boxwise.errors import InputError
from boxwise.models.base import Predictor
from boxwise.numerics import Array, coarse
from boxwise.spaces import Pool, Space
from boxwise.values import Params, as_number, format_params

CostFunction = Callable[[Params], float]

_FLOOR = 1e-4  # of the usual cost: the ledger allows free trials, but their logs must be finite
_LIKELY = 1.645  # standard deviations: a trial starts only with a 95% chance of fitting the budget
_DIFFERENCE = 1e-3


class Quote(NamedTuple):
    """The costs of m points. Logs are of cost over `Costs.unit`, so they do not depend on the user's unit."""

    log_mean: Array  # log E[cost], the moment under which the Gittins index and its stopping rule agree
    typical: Array  # the median, in the user's unit
    needed: Array  # in the user's unit: what must be left of the budget for the trial to start
    log_mean_gradient: Array | None = None


class Costs(Protocol):
    @property
    def unit(self) -> float: ...

    def quote(self, points: Array, features: Array, gradient: bool = False) -> Quote: ...

    def expected(self, point: Array) -> float | None:
        """What to reserve for a trial at one point, in the user's unit."""


def relative_logs(costs: Array, unit: float) -> Array:
    return np.log(coarse(np.maximum(costs / unit, _FLOOR)))


class KnownCosts:
    """The user's function of params, or a pool's column."""

    def __init__(self, space: Space, source: CostFunction | str) -> None:
        self._space, self._source = space, source
        self._by_row: Array | None = None
        if isinstance(space, Pool):
            rows = space.decode(np.arange(len(space), dtype=float)[:, None])
            if isinstance(source, str):
                space.column(source)
            self._by_row = self.of(rows)
        elif isinstance(source, str):
            raise InputError(f"cost is {source!r}, but only a Pool has columns; give a function of params")

    @cached_property
    def unit(self) -> float:
        return float(self._at(self._space.sample(np.random.default_rng(0), 64)).mean()) or 1.0

    def of(self, params: list[Params]) -> Array:
        source = self._source
        given: list[Any] = [one.get(source) for one in params] if isinstance(source, str) else [*map(source, params)]
        costs = np.array([cost if type(cost) is float else as_number(cost) for cost in given], dtype=float)
        for i in np.flatnonzero(~((costs >= 0) & (costs < np.inf))):
            raise InputError(
                f"the known cost of ({format_params(params[i])}) is {given[i]!r}; give a finite number >= 0"
            )
        return costs

    def quote(self, points: Array, features: Array, gradient: bool = False) -> Quote:
        if not gradient:
            costs = self._at(points)
            return Quote(relative_logs(costs, self.unit), costs, costs)
        # Forward differences, towards the middle so that the function sees only points of the space.
        point, column = np.nonzero(self._space.continuous(points))
        steps = np.where(points[point, column] < 0.5, _DIFFERENCE, -_DIFFERENCE)
        nudged = points[point]
        nudged[np.arange(len(point)), column] += steps
        costs = self._at(np.vstack([points, nudged]))
        logs = relative_logs(costs, self.unit)
        slopes = np.zeros_like(points)
        slopes[point, column] = (logs[len(points) :] - logs[point]) / steps
        return Quote(logs[: len(points)], costs[: len(points)], costs[: len(points)], slopes)

    def expected(self, point: Array) -> float:
        return float(self._at(point[None])[0])

    def _at(self, points: Array) -> Array:
        return self.of(self._space.decode(points)) if self._by_row is None else self._by_row[points[:, 0].astype(int)]


@dataclass(frozen=True)
class LearnedCosts:
    space: Space
    log_cost: Predictor
    unit: float

    def quote(self, points: Array, features: Array, gradient: bool = False) -> Quote:
        mean, sd, mean_gradient, sd_gradient = self.log_cost.predict(features, gradient)
        log_mean, typical = mean + sd**2 / 2, self.unit * np.exp(mean)
        needed = typical * np.exp(_LIKELY * sd)
        if mean_gradient is None or sd_gradient is None:
            return Quote(log_mean, typical, needed)
        return Quote(log_mean, typical, needed, mean_gradient + sd[:, None] * sd_gradient)

    def expected(self, point: Array) -> float:
        return self.unit * float(np.exp(self.quote(point[None], self.space.features(point[None])).log_mean[0]))


@dataclass(frozen=True)
class EqualCosts:
    """Every trial costs `each`; None before any cost has been seen."""

    each: float | None

    @property
    def unit(self) -> float:
        return self.each or 1.0

    def quote(self, points: Array, features: Array, gradient: bool = False) -> Quote:
        log_mean = np.full(len(points), np.log(_FLOOR) if self.each == 0 else 0.0)
        each = np.full(len(points), self.each or 0.0)
        return Quote(log_mean, each, each, np.zeros_like(features) if gradient else None)

    def expected(self, point: Array) -> float | None:
        return self.each
