"""The user's functions of params: cost, steps and where. A study stores only that it has them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwise.errors import InputError
from boxwise.history.events import Configured
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.spaces import Pool, Space
from boxwise.spaces.where import Where
from boxwise.study.settings import SettingsUpdate, step_count
from boxwise.surrogates.costs import KnownCosts
from boxwise.values import Params, format_params


@dataclass(frozen=True)
class UserFunctions:
    """The functions for one space and one set of settings. For a pool, results are cached by row."""

    space: Space
    settings: Configured
    given: dict[str, Any]
    _cache: dict[str, Any] = field(default_factory=dict)

    def updated(self, space: Space, settings: Configured, changes: SettingsUpdate | None = None) -> "UserFunctions":
        if space is self.space and settings is self.settings and changes is None:
            return self
        given = self.given | (changes.functions if changes else {})
        is_same = space is self.space and given == self.given and _cached_for(settings) == _cached_for(self.settings)
        return UserFunctions(space, settings, given, self._cache if is_same else {})

    def check(self) -> None:
        """Raise now for a cost setting that would fail at the first trial."""
        if self.settings.cost_column or "cost" in self.given:
            self.costs()

    def costs(self) -> KnownCosts | None:
        settings = self.settings
        if not settings.cost_is_known:
            return None
        if "cost" not in self._cache:
            source = settings.cost_column or self.function("cost")
            self._cache["cost"] = KnownCosts(self.space, source, settings.purchases)
        costs: KnownCosts = self._cache["cost"]
        return costs

    def steps(self, points: Array) -> Indices:
        if self.settings.steps is not None:
            return np.full(len(points), self.settings.steps)
        function = self.function("steps")

        def checked(params: Params) -> int:
            steps = function(dict(params))
            return (
                steps if type(steps) is int and 0 < steps < 1000 else step_count(steps, _describe_call("steps", params))
            )

        return self._evaluate("steps", checked, points).astype(np.intp)

    def formulas(self) -> Where:
        if "formulas" not in self._cache:
            self._cache["formulas"] = Where(self.settings.where, self.space)
        formulas: Where = self._cache["formulas"]
        return formulas

    def passes_formulas(self, points: Array) -> Mask:
        formulas = self.formulas()
        if not isinstance(self.space, Pool):
            return formulas.region({}).passes(points)
        return self._evaluate("passes", lambda params: not formulas.broken_by(params), points).astype(bool)

    def passes_where(self, points: Array) -> Mask:
        """The function is called only for points that pass the formulas."""
        function = self.function("where")

        def checked(params: Params) -> bool:
            if (is_allowed := function(dict(params))) is None:
                raise InputError(
                    f"{_describe_call('where', params)} is None; return True if they may run, and False if not"
                )
            return bool(is_allowed)

        if not self.settings.where:
            return self._evaluate("where", checked, points).astype(bool)
        passes = self.passes_formulas(points)
        if isinstance(self.space, Pool):
            passes[passes] = self._evaluate("where", checked, points[passes])
        else:
            passes[passes] = [checked(params) for params in self.formulas().region({}).decode(points[passes])]
        return passes

    def ruled_out_by(self, params: Params) -> str | None:
        """The part of `where` that does not allow these params, for a message. A missing function allows them."""
        if self.settings.where and (formula := self.formulas().broken_by(params)):
            return f"where {formula!r:.200}"
        function = self.given.get("where") if self.settings.where_function else None
        return "where" if function and not function(dict(params)) else None

    def _evaluate(self, name: str, function: Callable[[Params], Any], points: Array) -> NDArray[Any]:
        if not isinstance(self.space, Pool):
            return np.array([function(params) for params in self.space.decode(points)])
        if name not in self._cache:
            self._cache[name] = np.full(len(self.space), -1)
        cached: NDArray[Any] = self._cache[name]
        rows = points[:, 0].astype(int)
        is_missing = cached[rows] < 0
        cached[rows[is_missing]] = [function(params) for params in self.space.decode(points[is_missing])]
        return cached.take(rows)

    def function(self, name: str) -> Any:
        if name not in self.given:
            raise InputError(f"this study's {name} is a function, which is not stored; pass it again as {name}=")
        return self.given[name]


def _cached_for(settings: Configured) -> tuple[Any, ...]:
    return settings.cost_column, settings.purchases, settings.where


def _describe_call(name: str, params: Params) -> str:
    return f"{name} at ({format_params(params)})"
