"""What a trial will cost: known from the user, learned from earlier trials, or not yet knowable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array, coarse
from boxwise.models.base import Prediction, Predictor
from boxwise.spaces import Pool, Space
from boxwise.values import Params, as_number, format_params

CostFunction = Callable[[Params], float]

_FLOOR = 1e-4  # of the usual cost: the ledger allows free trials, but their logs must be finite
_LIKELY = 1.645  # standard deviations: a trial starts only with a 95% chance of fitting the budget
_DIFFERENCE = 1e-3


class Quote(NamedTuple):
    """The costs of m points."""

    log: Prediction  # of cost over `Costs.unit`, so it does not depend on the user's unit
    typical: Array  # the median, in the user's unit
    needed: Array  # in the user's unit: what must be left of the budget for the trial to start

    @property
    def log_mean(self) -> Array:
        """log E[cost], the moment under which the Gittins index and its stopping rule agree."""
        return self.log_moment(1.0)[0]

    def log_moment(self, power: float) -> tuple[Array, Array | None]:
        """log E[cost^power] / power for a log-normal cost, and its gradient."""
        mean, sd, gradient, sd_gradient = self.log
        if gradient is not None and sd_gradient is not None:
            gradient = gradient + power * sd[:, None] * sd_gradient
        return mean + power / 2 * sd**2, gradient


def _certain(costs: Array, unit: float, log_gradient: Array | None = None) -> Quote:
    return Quote(Prediction(relative_logs(costs, unit), np.zeros(len(costs)), log_gradient), costs, costs)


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
            return _certain(self._at(points), self.unit)
        # Forward differences, towards the middle so that the function sees only points of the space.
        point, column = np.nonzero(self._space.continuous(points))
        steps = np.where(points[point, column] < 0.5, _DIFFERENCE, -_DIFFERENCE)
        nudged = points[point]
        nudged[np.arange(len(point)), column] += steps
        costs = self._at(np.vstack([points, nudged]))
        logs = relative_logs(costs, self.unit)
        slopes = np.zeros_like(points)
        slopes[point, column] = (logs[len(points) :] - logs[point]) / steps
        return _certain(costs[: len(points)], self.unit, slopes)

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
        log = self.log_cost.predict(features, gradient)
        return Quote(
            log, self.unit * np.exp(log.mean), self.unit * np.exp(np.minimum(log.mean + _LIKELY * log.sd, 100))
        )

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
        return _certain(
            np.full(len(points), self.each or 0.0), self.unit, np.zeros_like(features) if gradient else None
        )

    def expected(self, point: Array) -> float | None:
        return self.each
