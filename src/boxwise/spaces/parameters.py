"""The four kinds of parameter. Each maps its values to one feature column and back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, fields
from decimal import Decimal
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array
from boxwise.values import finite_number, to_builtin, typed_value_key, value_key

_DIGITS = 6  # a continuous value is rounded to this many digits of its range, so what is shown is what ran
MAX_INT = 2**64  # room for any 64-bit seed
_BESIDE = 1e-6  # off every level, so that a value that is no longer listed stands for no point that could run


class Missing(Enum):
    UNSET = "unset"  # None is a value like any other
    ABSENT = "absent"

    def __repr__(self) -> str:
        return self.name


UNSET, ABSENT = Missing.UNSET, Missing.ABSENT


@dataclass(frozen=True, repr=False)
class Parameter(ABC):
    """`cheap` is the value at which trials cost least. `when` maps other parameters to values that activate this.

    `default` is the value of trials that ran without this parameter, or ABSENT if it played no part in them.
    """

    _: KW_ONLY
    cheap: Any = None
    when: Mapping[str, Any] | None = None
    default: Any = UNSET

    categorical: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.cheap is not None:
            self._set(cheap=self.check(f"cheap of {self}", self.cheap))
        if not isinstance(self.default, Missing):
            self._set(default=self._check_default(f"default of {self}", self.default))
        if self.when is not None and not isinstance(self.when, Mapping):
            raise InputError(f"when is {self.when!r}; give a dict such as {{'optimizer': 'sgd'}}")

    @property
    @abstractmethod
    def levels(self) -> float:
        """How many values there are; infinite if the parameter is continuous."""

    @abstractmethod
    def check(self, name: str, value: Any) -> Any:
        """`value` as this parameter's own clean value, or InputError."""

    @abstractmethod
    def encode(self, values: Sequence[Any]) -> Array: ...

    @abstractmethod
    def place(self, values: Sequence[Any]) -> Array:
        """Like `encode`, for the values of trials that may have run in an earlier space."""

    @abstractmethod
    def decode(self, column: Array) -> list[Any]: ...

    @abstractmethod
    def level_of(self, column: Array) -> Array:
        """The number of the nearest value of a discrete parameter."""

    @abstractmethod
    def at_level(self, level: Array) -> Array: ...

    def holds(self, value: Any) -> bool:
        try:
            self.check("", value)
        except InputError:
            return False
        return True

    def snap(self, column: Array) -> Array:
        return self.at_level(self.level_of(column))

    def spread(self, uniform: Array) -> Array:
        """Turn uniform draws on [0, 1) into positions, giving the end values their full share."""
        return self.at_level(np.floor(uniform * self.levels))

    @property
    def zero(self) -> float:
        """The position of 0, if values are positive and evenly spaced, so that a model can take their logs."""
        return math.nan

    def to_json(self) -> dict[str, Any]:
        stored = {"type": type(self).__name__} | {field.name: getattr(self, field.name) for field in fields(self)}
        if (default := stored.pop("default")) is not UNSET:
            stored["default"] = _tag_tuples(default)
        return stored

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Parameter":
        kinds: dict[str, Any] = {kind.__name__: kind for kind in (Float, Int, Ordinal, Choice)}
        settings = {key: item for key, item in stored.items() if key != "type"}
        if "values" in settings:
            settings["values"] = [_untag_tuples(value) for value in settings["values"]]
        if "default" in settings:
            settings["default"] = _untag_tuples(settings["default"])
        parameter: Parameter = kinds[stored["type"]](**settings)
        return parameter

    def __repr__(self) -> str:
        given = [(field, getattr(self, field.name)) for field in fields(self)]
        positional = [repr(value) for field, value in given if not field.kw_only]
        named = [f"{field.name}={value!r}" for field, value in given if field.kw_only and value != field.default]
        return f"{type(self).__name__}({', '.join(positional + named)})"

    def _check_default(self, name: str, value: Any) -> Any:
        return self.check(name, value)

    def _set(self, **cleaned: Any) -> None:
        for name, value in cleaned.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True, repr=False)
class _Range(Parameter):
    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None

    _tolerance: ClassVar[float] = 1e-12  # for rounding at the bounds, relative to their size

    def __post_init__(self) -> None:
        self._set(**{end: self._number(f"{end} of {self}", getattr(self, end)) for end in ("low", "high")})
        if self.step is not None:
            self._set(step=self._number(f"step of {self}", self.step))
        if self.low > self.high:
            raise InputError(f"{self} has low above high; swap the bounds")
        if self.low == self.high and self.step is None:
            raise InputError(f"{self} has low equal to high; widen it, or fix the value with Choice([{self.low}])")
        if not math.isfinite(self.high - self.low):
            raise InputError(f"{self} is too wide for floating point; narrow it")
        if self.log and self.low <= 0:
            raise InputError(f"{self} is on a log scale, which needs low above 0; raise low, or drop log")
        if self.step is not None and (self.step <= 0 or self.step > self.high - self.low > 0):
            raise InputError(f"step of {self} is {self.step}; give one above 0 and at most high - low")
        self._set(log=bool(self.log))
        super().__post_init__()

    @abstractmethod
    def _number(self, name: str, value: Any) -> float: ...

    @cached_property
    def levels(self) -> float:
        return math.inf if self.step is None else math.floor((self.high - self.low) / self.step + 1e-9) + 1

    @property
    def zero(self) -> float:
        return -self.low / self._axis[1] if self.low > 0 and not self.log else math.nan

    def check(self, name: str, value: Any) -> float:
        number = self._number(name, value)
        slack = self._tolerance * (number if self.log else max(abs(self.low), abs(self.high)))
        if not self.low - slack <= number <= self.high + slack:
            raise InputError(f"{name} is {value!r}; give a value from {self.low} to {self.high}, or widen the range")
        return min(max(number, self.low), self.high)

    def encode(self, values: Sequence[float] | Array) -> Array:
        numbers = np.asarray(values, dtype=float)
        start, span = self._axis
        scaled: Array = np.log(numbers) if self.log else numbers
        return (scaled - start) / span

    def place(self, values: Sequence[Any]) -> Array:
        """Distance past either end counts by its log, so that a far trial cannot dwarf the range."""
        try:
            numbers = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            numbers = np.array([finite_number(value) for value in values], dtype=float)
        if ((numbers >= self.low) & (numbers <= self.high)).all():
            return self.encode(numbers)
        if self.low > 0:  # models take logs of such a range
            numbers = np.where(numbers <= 0, self.low / 100, numbers)
        column = np.nan_to_num(self.encode(numbers), nan=0.5 + _BESIDE)
        inside = np.clip(column, 0, 1)
        placed: Array = inside + np.sign(column - inside) * np.log1p(np.abs(column - inside))
        return placed

    def decode(self, column: Array) -> list[Any]:
        values: list[float] = self._values(column).tolist()
        return values

    def level_of(self, column: Array) -> Array:
        assert self.step is not None
        return np.minimum(np.maximum(np.rint((self._unscaled(column) - self.low) / self.step), 0), self.levels - 1)

    def at_level(self, level: Array) -> Array:
        assert self.step is not None
        return self.encode(self.low + level * self.step)

    def snap(self, column: Array) -> Array:
        return self.encode(self._values(column))

    def spread(self, uniform: Array) -> Array:
        if self.step is None:
            return uniform
        if not self.log:
            return super().spread(uniform)
        below, above = self.encode([max(self.low - self.step / 2, self.low / 2), self.high + self.step / 2])
        return self.snap(below + uniform * (above - below))

    def _check_default(self, name: str, value: Any) -> float:
        """It may lie outside the range, as a weight decay of 0 does on a log scale."""
        return self._number(name, value)

    @cached_property
    def _axis(self) -> tuple[float, float]:
        start, end = np.log([float(self.low), float(self.high)]) if self.log else (self.low, self.high)
        return float(start), float(end - start) or 1.0

    @cached_property
    def _decimals(self) -> int:
        """The decimal places to keep; on a continuous log scale, the places after the leading digit."""
        if self.step is not None:
            return max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (self.low, self.step))
        return _DIGITS - 1 - math.floor(math.log10(min(self._axis[1], 1.0) if self.log else self._axis[1]))

    def _unscaled(self, column: Array) -> Array:
        start, span = self._axis
        return np.exp(start + column * span) if self.log else start + column * span

    def _values(self, column: Array) -> Array:
        if self.step is not None:
            values = _round(self.low + self.level_of(column) * self.step, self._decimals)
            return np.minimum(np.maximum(values, self.low), self.high)
        values = self._unscaled(column)
        values = _round(values, self._decimals - np.floor(np.log10(values)) if self.log else self._decimals)
        values[(column <= 0) | (values < self.low)] = self.low
        values[(column >= 1) | (values > self.high)] = self.high
        return values


def _round(values: Array, decimals: int | Array) -> Array:
    """Round so that the result prints short: one exact integer times or over one exact power of ten."""
    if isinstance(decimals, int) and abs(decimals) <= 22:
        return values.round(decimals)
    if np.all((decimals >= 0) & (decimals <= 22)):
        scale = np.rint(10.0**decimals)
        rounded: Array = np.rint(values * scale) / scale
        return rounded
    places = np.broadcast_to(decimals, values.shape).astype(int)
    return np.array(list(map(round, values.tolist(), places.tolist())), dtype=float)


@dataclass(frozen=True, repr=False)
class Float(_Range):
    """A real number from `low` to `high`, both included. `log` searches by ratios; `step` keeps to low + k * step."""

    def _number(self, name: str, value: Any) -> float:
        if (number := finite_number(value)) is None:
            raise InputError(f"{name} is {value!r}; give a finite number")
        return number


@dataclass(frozen=True, repr=False)
class Int(_Range):
    """A whole number from `low` to `high`, both included. `log` searches by ratios; `step` keeps to low + k * step."""

    _: KW_ONLY
    step: int = 1

    _tolerance: ClassVar[float] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log and 0 < self.high - self.low < 1e-12 * self.low:
            raise InputError(f"{self} is too narrow for a log scale; drop log")

    def _number(self, name: str, value: Any) -> int:
        if (number := finite_number(value)) is not None and number.is_integer():
            exact = value.item() if hasattr(value, "item") else value
            if abs(int(exact)) <= MAX_INT:
                return int(exact)
        raise InputError(f"{name} is {value!r}; give a whole number from -2**64 to 2**64, or use a Float")

    # Floats skip whole numbers above 2**53, so the methods below count from `low` in Python ints.
    @cached_property
    def _last_level(self) -> int:
        return int((self.high - self.low) // self.step)

    @cached_property
    def levels(self) -> float:
        return self._last_level + 1 if self._last_level < 2**53 else math.nextafter(self._last_level, math.inf)

    def encode(self, values: Sequence[float] | Array) -> Array:
        if self.log or isinstance(values, np.ndarray):
            return super().encode(values)
        column: Array = np.array([value - self.low for value in values], dtype=float) / self._axis[1]
        return column

    def place(self, values: Sequence[Any]) -> Array:
        column = super().place(values)
        if max(abs(self.low), abs(self.high)) > 2**53:
            inside = [i for i, value in enumerate(values) if self.holds(value)]
            column[inside] = self.encode([values[i] for i in inside])
        return column

    def decode(self, column: Array) -> list[Any]:
        levels = self.level_of(column).tolist()
        return [self.low + min(int(level), self._last_level) * self.step for level in levels]

    def level_of(self, column: Array) -> Array:
        if self.log:
            return np.where(column <= 0, 0, np.where(column >= 1, self.levels - 1, super().level_of(column)))
        level: Array = np.minimum(np.maximum(np.rint(column * self._axis[1] / self.step), 0), self.levels - 1)
        return level

    def at_level(self, level: Array) -> Array:
        return super().at_level(level) if self.log else level * self.step / self._axis[1]

    def snap(self, column: Array) -> Array:
        return self.at_level(self.level_of(column))


@dataclass(frozen=True, repr=False)
class _Listed(Parameter):
    values: Sequence[Any]

    def __post_init__(self) -> None:
        kind = type(self).__name__
        # A set has no stable order, so a seed would not repeat its run.
        if isinstance(self.values, str | bytes | Mapping | Set) or not isinstance(self.values, Iterable):
            raise InputError(f"{kind} was given {self.values!r}; give a list, such as {kind}([16, 32, 64])")
        try:
            self._set(values=[to_builtin(value) for value in self.values])
        except TypeError as error:
            raise InputError(f"{kind}: {error}; list names instead, and look them up in the objective") from None
        if not self.values:
            raise InputError(f"{kind} has no values; list at least one")
        for level, value in enumerate(self.values):
            if self._level(value) != level:
                raise InputError(f"{kind} lists {value!r} twice; remove one")
        super().__post_init__()

    @cached_property
    def _level_by_value(self) -> dict[Any, int]:
        return {typed_value_key(value): level for level, value in enumerate(self.values)}

    @cached_property
    def _level_by_equal_value(self) -> dict[Any, int]:
        return {value_key(value): level for level, value in reversed(list(enumerate(self.values)))}

    def _level(self, value: Any) -> int | None:
        """1 and 1.0 are two values if both are listed. Otherwise each stands for the other."""
        level = self._level_by_value.get(typed_value_key(value))
        return self._level_by_equal_value.get(value_key(value)) if level is None else level

    @cached_property
    def _has_mutable_values(self) -> bool:
        return any(isinstance(value, list | dict) for value in self.values)

    @cached_property
    def _levels_per_unit(self) -> int:
        return 1 if self.categorical else max(len(self.values) - 1, 1)

    @property
    def levels(self) -> float:
        return len(self.values)

    def check(self, name: str, value: Any) -> Any:
        if (level := self._level(to_builtin(value, or_text=True))) is None:
            raise InputError(f"{name} is {value!r}; {one_of(value, self.values)}")
        return to_builtin(self.values[level])

    def encode(self, values: Sequence[Any]) -> Array:
        return self.at_level(np.array([self._level(value) for value in values], dtype=float))

    def place(self, values: Sequence[Any]) -> Array:
        levels = [self._level(value) for value in values]
        known = [self._unlisted(value) if level is None else level for value, level in zip(values, levels, strict=True)]
        return self.at_level(np.array(known, dtype=float))

    def _unlisted(self, value: Any) -> float:
        """The level of a dropped value: no choice at all, or for an ordered number its place among the others."""
        if self.categorical:
            return -1.0
        numbers, last = np.array([finite_number(one) for one in (*self.values, value)], dtype=float), self.levels - 1
        if np.isnan(numbers).any():
            return last / 2 + _BESIDE
        order = np.argsort(numbers[:-1])
        below, above = order[[0, -1]] + np.array([-1, 1]) * (1 if order[0] <= order[-1] else -1)
        return float(np.interp(numbers[-1], numbers[order], order, below, above))

    def decode(self, column: Array) -> list[Any]:
        values = [self.values[level] for level in self.level_of(column).astype(int).tolist()]
        return to_builtin(values) if self._has_mutable_values else values

    def level_of(self, column: Array) -> Array:
        return np.minimum(np.maximum(np.rint(column * self._levels_per_unit), 0), len(self.values) - 1)

    def at_level(self, level: Array) -> Array:
        return level / self._levels_per_unit

    # JSON has no tuples, and scikit-learn's layer sizes, for one, should come back as they went in.
    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"values": [_tag_tuples(value) for value in self.values]}


def _tag_tuples(value: Any) -> Any:
    if value is ABSENT:
        return {"absent": None}
    if isinstance(value, dict):
        return {"dict": {key: _tag_tuples(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [_tag_tuples(item) for item in value]}
    return value


def _untag_tuples(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    [(kind, items)] = stored.items()
    if kind == "absent":
        return ABSENT
    if kind == "dict":
        return {key: _untag_tuples(item) for key, item in items.items()}
    return (tuple if kind == "tuple" else list)(map(_untag_tuples, items))


@dataclass(frozen=True, repr=False)
class Ordinal(_Listed):
    """One of a list whose order matters. Neighbours in the list are taken to be equally far apart."""


@dataclass(frozen=True, repr=False)
class Choice(_Listed):
    """One of a list with no order."""

    categorical: ClassVar[bool] = True
