"""What a trial will cost: known from the user, learned from earlier trials, or not yet knowable."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array, Indices, round_mantissa
from boxwise.models.base import GaussianPrediction, Predictor
from boxwise.spaces import Pool, Space
from boxwise.values import Params, as_number, format_params, value_key

CostFunction = Callable[[Params], float]

_MIN_RELATIVE_COST = 1e-4  # of the usual cost: a trial may be free, but its log cost must be finite
_BUDGET_MARGIN_SDS = 1.645  # a trial starts only with a 95% probability of fitting the budget
_DIFFERENCE_STEP = 1e-3


class CostPrediction(NamedTuple):
    """The costs of m points."""

    log: GaussianPrediction  # of cost over `Costs.unit`, so it does not depend on the user's unit
    median: Array  # in the user's unit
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


def _certain(costs: Array, unit: float, log_gradient: Array | None = None) -> CostPrediction:
    return CostPrediction(
        GaussianPrediction(relative_logs(costs, unit), np.zeros(len(costs)), log_gradient), costs, costs
    )


class Costs(Protocol):
    @property
    def unit(self) -> float: ...

    def predict(self, points: Array, features: Array, gradient: bool = False) -> CostPrediction: ...

    def expected(self, point: Array) -> float | None:
        """What to reserve for a trial at one point, in the user's unit."""


def relative_logs(costs: Array, unit: float) -> Array:
    return np.log(round_mantissa(np.maximum(costs / unit, _MIN_RELATIVE_COST)))


class KnownCosts:
    """The user's cost function or a pool's cost column, plus the price of any purchase that is not yet paid."""

    def __init__(self, space: Space, source: CostFunction | str, purchases: list[list[Any]] | None = None) -> None:
        self._space, self.source, self.purchases = space, source, purchases
        self._by_row: Array | None = None
        self._items = {(name, value_key(value)): i for i, (name, value, _) in enumerate(purchases or [])}
        self._purchase_parameters = list(dict.fromkeys(name for name, _ in self._items))
        self._unpaid = np.array([*(price for _, _, price in purchases or []), 0.0])  # the last: nothing to buy
        for name, value, _ in purchases or []:
            _check_purchase(space, name, value)
        if isinstance(space, Pool):
            rows = space.decode(np.arange(len(space), dtype=float)[:, None])
            if isinstance(source, str):
                space.column(source)
            self._by_row, self._needs_by_row = self.running_cost(rows), self.purchases_needed(rows)
        elif isinstance(source, str):
            raise InputError(f"cost is {source!r}, but only a Pool has columns; give a function of params")

    @cached_property
    def unit(self) -> float:
        return float(self._at(self._space.sample(np.random.default_rng(0), 64)).mean()) or 1.0

    def after_purchases(self, run: Iterable[Params]) -> "KnownCosts":
        """The costs once these params have made their purchases."""
        return self.with_purchased(self.purchases_needed(list(run))) if self._items else self

    def with_purchased(self, items: Indices) -> "KnownCosts":
        later = copy(self)
        later.unit, later._unpaid = self.unit, self._unpaid.copy()
        later._unpaid[items] = 0.0
        return later

    def of(self, params: list[Params]) -> Array:
        return self.running_cost(params) + self.purchase_cost(params) if self._items else self.running_cost(params)

    def purchases_needed(self, params: list[Params]) -> Indices:
        """The items that each would use, as positions in `purchases`, or -1."""
        needs = [
            [self._items.get((name, value_key(one.get(name))), -1) for name in self._purchase_parameters]
            for one in params
        ]
        return np.array(needs, dtype=np.intp).reshape(len(params), len(self._purchase_parameters))

    def purchase_cost(self, params: list[Params]) -> Array:
        prices: Array = self._unpaid[self.purchases_needed(params)].sum(axis=1)
        return prices

    def purchase_cost_at(self, points: Array) -> Array:
        if self._by_row is None:
            return self.purchase_cost(self._space.decode(points)) if self._items else np.zeros(len(points))
        prices: Array = self._unpaid[self._needs_by_row[points[:, 0].astype(int)]].sum(axis=1)
        return prices

    def joint_purchase_cost(self, params: list[Params]) -> float:
        """The price of all that these trials need, with each item counted once."""
        return float(self._unpaid[np.unique(self.purchases_needed(params))].sum())

    def running_cost(self, params: list[Params]) -> Array:
        source = self.source
        given: list[Any] = [one.get(source) for one in params] if isinstance(source, str) else [*map(source, params)]
        costs = np.array([cost if type(cost) is float else as_number(cost) for cost in given], dtype=float)
        for i in np.flatnonzero(~((costs >= 0) & (costs < np.inf))):
            raise InputError(
                f"the known cost of ({format_params(params[i])}) is {given[i]!r}; give a finite number >= 0"
            )
        return costs

    def predict(self, points: Array, features: Array, gradient: bool = False) -> CostPrediction:
        if not gradient:
            return _certain(self._at(points), self.unit)
        # Forward differences, towards the middle so that the function sees only points of the space.
        point, column = np.nonzero(self._space.continuous(points))
        steps = np.where(points[point, column] < 0.5, _DIFFERENCE_STEP, -_DIFFERENCE_STEP)
        shifted = points[point]
        shifted[np.arange(len(point)), column] += steps
        costs = self._at(np.vstack([points, shifted]))
        logs = relative_logs(costs, self.unit)
        slopes = np.zeros_like(points)
        slopes[point, column] = (logs[len(points) :] - logs[point]) / steps
        return _certain(costs[: len(points)], self.unit, slopes)

    def expected(self, point: Array) -> float:
        return float(self._at(point[None])[0])

    def _at(self, points: Array) -> Array:
        if self._by_row is None:
            return self.of(self._space.decode(points))
        costs: Array = self._by_row[points[:, 0].astype(int)] + self.purchase_cost_at(points)
        return costs


def _check_purchase(space: Space, name: str, value: Any) -> None:
    try:
        if not isinstance(space, Pool):
            space.fill({name: value})
        elif value_key(value) not in (in_pool := {value_key(one): one for one in space.column(name)}):
            raise InputError(f"no row has {name}={value!r}; {one_of(value, in_pool.values())}")
    except InputError as error:
        raise InputError(f"purchases: {error}") from None


@dataclass(frozen=True)
class LearnedCosts:
    space: Space
    log_cost: Predictor
    unit: float

    def predict(self, points: Array, features: Array, gradient: bool = False) -> CostPrediction:
        log = self.log_cost.predict(features, gradient)
        return CostPrediction(
            log,
            self.unit * np.exp(log.mean),
            self.unit * np.exp(np.minimum(log.mean + _BUDGET_MARGIN_SDS * log.sd, 100)),
        )

    def expected(self, point: Array) -> float:
        return self.unit * float(np.exp(self.predict(point[None], self.space.features(point[None])).log_mean[0]))


@dataclass(frozen=True)
class EqualCosts:
    """Every trial costs `each`; None before any cost has been seen."""

    each: float | None

    @property
    def unit(self) -> float:
        return self.each or 1.0

    def predict(self, points: Array, features: Array, gradient: bool = False) -> CostPrediction:
        return _certain(
            np.full(len(points), self.each or 0.0), self.unit, np.zeros_like(features) if gradient else None
        )

    def expected(self, point: Array) -> float | None:
        return self.each


@dataclass(frozen=True)
class ScaledCosts:
    """The cost of a run: a known share, at each point, of the cost of the longest run (`whole`)."""

    whole: Costs
    share: Callable[[Array], Array]

    @property
    def unit(self) -> float:
        return self.whole.unit

    def predict(self, points: Array, features: Array, gradient: bool = False) -> CostPrediction:
        (log, median, needed), share = self.whole.predict(points, features, gradient), self.share(points)
        return CostPrediction(log._replace(mean=log.mean + np.log(share)), median * share, needed * share)

    def expected(self, point: Array) -> float | None:
        whole = self.whole.expected(point)
        return whole and whole * float(self.share(point[None])[0])
