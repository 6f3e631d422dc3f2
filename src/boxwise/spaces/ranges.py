"""Parameters that are numeric ranges: Float and Int."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array
from boxwise.spaces.parameters import UNLISTED_OFFSET, Parameter
from boxwise.values import finite_number

_DIGITS = 6  # a continuous value is rounded to this many digits of its range, so the printed value is the one that ran
_MAX_COST_POWER = 5
MAX_INT = 2**64  # large enough for any 64-bit seed


@dataclass(frozen=True, repr=False)
class _Range(Parameter):
    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    cost_power: float | None = None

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
        if self.cost_power is not None:
            power = finite_number(self.cost_power)
            if power is None or abs(power) > _MAX_COST_POWER or self.low <= 0:
                raise InputError(
                    f"cost_power of {self} is {self.cost_power!r}; give a number from -{_MAX_COST_POWER} to "
                    f"{_MAX_COST_POWER}, for a range whose low is above 0"
                )
            self._set(cost_power=power)
        self._set(log=bool(self.log))
        super().__post_init__()

    @abstractmethod
    def _number(self, name: str, value: Any) -> float: ...

    @cached_property
    def levels(self) -> float:
        return math.inf if self.step is None else math.floor((self.high - self.low) / self.step + 1e-9) + 1

    @property
    def zero(self) -> float:
        return -self.low / self._start_and_span[1] if self.low > 0 and not self.log else math.nan

    @property
    def cost_slope(self) -> float:
        return math.nan if self.cost_power is None else self.cost_power * (math.log(self.high) - math.log(self.low))

    def to_json(self) -> dict[str, Any]:
        """Without an unset `cost_power`, so that a space stored in an earlier format is still the same space."""
        return {key: item for key, item in super().to_json().items() if key != "cost_power" or item is not None}

    def check(self, name: str, value: Any) -> float:
        number = self._number(name, value)
        slack = self._tolerance * (number if self.log else max(abs(self.low), abs(self.high)))
        if not self.low - slack <= number <= self.high + slack:
            raise InputError(f"{name} is {value!r}; give a value from {self.low} to {self.high}, or widen the range")
        return min(max(number, self.low), self.high)

    def encode(self, values: Sequence[float] | Array) -> Array:
        numbers = np.asarray(values, dtype=float)
        start, span = self._start_and_span
        scaled: Array = np.log(numbers) if self.log else numbers
        return (scaled - start) / span

    def encode_any(self, values: Sequence[Any]) -> Array:
        """Distances beyond the bounds are log-scaled, so that one far trial does not dominate the model's inputs."""
        try:
            numbers = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            numbers = np.array([finite_number(value) for value in values], dtype=float)
        if ((numbers >= self.low) & (numbers <= self.high)).all():
            return self.encode(numbers)
        if self.low > 0:  # models take logs of such a range
            numbers = np.where(numbers <= 0, self.low / 100, numbers)
        column = np.nan_to_num(self.encode(numbers), nan=0.5 + UNLISTED_OFFSET)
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

    def from_uniform(self, uniform: Array) -> Array:
        if self.step is None:
            return uniform
        if not self.log:
            return super().from_uniform(uniform)
        below, above = self.encode([max(self.low - self.step / 2, self.low / 2), self.high + self.step / 2])
        return self.snap(below + uniform * (above - below))

    def _check_default(self, name: str, value: Any) -> float:
        """A default may lie outside the range, such as a weight decay of 0 on a log scale."""
        return self._number(name, value)

    @cached_property
    def _start_and_span(self) -> tuple[float, float]:
        start, end = np.log([float(self.low), float(self.high)]) if self.log else (self.low, self.high)
        return float(start), float(end - start) or 1.0

    @cached_property
    def _decimals(self) -> int:
        """The decimal places to keep; on a continuous log scale, the places after the leading digit."""
        if self.step is not None:
            return max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (self.low, self.step))
        return (
            _DIGITS
            - 1
            - math.floor(math.log10(min(self._start_and_span[1], 1.0) if self.log else self._start_and_span[1]))
        )

    def _unscaled(self, column: Array) -> Array:
        start, span = self._start_and_span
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
    """Round so that the result prints with few digits: an exact integer times or over an exact power of ten."""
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
    """A real-valued parameter in a range.

    Parameters
    ----------
    low, high : float
        The bounds. Both are included.
    log : bool, default False
        Search on a log scale. This needs `low > 0`.
    step : float, optional
        Allow only the values `low + k * step`. Without it, values are rounded to six digits of the range, so the
        printed value is the one that ran.
    cheap : optional
        The value at which trials cost least. The first trial uses it, and the cost model expects higher costs
        away from it.
    cost_power : float, optional
        A guess at how cost grows with this parameter: 1 if it is proportional, 0.5 for its square root, 0 for no
        effect, and below 0 if it falls. The cost model starts from this. It needs `low > 0`.
    when : dict, optional
        Makes the parameter conditional: `{parent: value or list of values}`. It appears in `params` only when every
        parent has one of those values. A parent must be discrete.
    default : optional
        The value for trials that ran before this parameter was added, or `ABSENT` if it played no part in them.
        `enqueue` and `add` also use it when they are given no value. It may lie outside the bounds.

    Raises
    ------
    InputError
        If a bound is not finite, the range is empty, or `log`, `step` or `cheap` does not fit the range.

    Examples
    --------
    >>> import boxwise as bw
    >>> space = {"lr": bw.Float(1e-5, 1e-1, log=True), "dropout": bw.Float(0, 0.5, step=0.25)}
    >>> params = bw.Study(space, seed=0).ask().params
    >>> 1e-5 <= params["lr"] <= 1e-1, params["dropout"] in (0, 0.25, 0.5)
    (True, True)
    """

    def _number(self, name: str, value: Any) -> float:
        if (number := finite_number(value)) is None:
            raise InputError(f"{name} is {value!r}; give a finite number")
        return number


@dataclass(frozen=True, repr=False)
class Int(_Range):
    """An integer parameter in a range.

    Parameters
    ----------
    low, high : int
        The bounds, from -2**64 to 2**64. Both are included.
    log : bool, default False
        Search on a log scale. This needs `low > 0`.
    step : int, default 1
        Allow only the values `low + k * step`.
    cheap : optional
        The value at which trials cost least. The first trial uses it, and the cost model expects higher costs
        away from it.
    cost_power : float, optional
        A guess at how cost grows with this parameter: 1 if it is proportional, 0.5 for its square root, 0 for no
        effect, and below 0 if it falls. The cost model starts from this. It needs `low > 0`.
    when : dict, optional
        Makes the parameter conditional: `{parent: value or list of values}`. It appears in `params` only when every
        parent has one of those values. A parent must be discrete.
    default : optional
        The value for trials that ran before this parameter was added, or `ABSENT` if it played no part in them.
        `enqueue` and `add` also use it when they are given no value. It may lie outside the bounds.

    Raises
    ------
    InputError
        If a bound is not an integer, the range is empty, or `log`, `step` or `cheap` does not fit the range.

    Examples
    --------
    >>> import boxwise as bw
    >>> bw.Study({"trees": bw.Int(4, 512, log=True, cheap=4)}).ask().params
    {'trees': 4}
    """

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

    # Floats cannot represent every integer above 2**53, so the methods below count from `low` in Python ints.
    @cached_property
    def _last_level(self) -> int:
        return int((self.high - self.low) // self.step)

    @cached_property
    def levels(self) -> float:
        return self._last_level + 1 if self._last_level < 2**53 else math.nextafter(self._last_level, math.inf)

    def encode(self, values: Sequence[float] | Array) -> Array:
        if self.log or isinstance(values, np.ndarray):
            return super().encode(values)
        column: Array = np.array([value - self.low for value in values], dtype=float) / self._start_and_span[1]
        return column

    def encode_any(self, values: Sequence[Any]) -> Array:
        column = super().encode_any(values)
        if max(abs(self.low), abs(self.high)) > 2**53:
            inside = [i for i, value in enumerate(values) if self.contains(value)]
            column[inside] = self.encode([values[i] for i in inside])
        return column

    def decode(self, column: Array) -> list[Any]:
        levels = self.level_of(column).tolist()
        return [self.low + min(int(level), self._last_level) * self.step for level in levels]

    def level_of(self, column: Array) -> Array:
        if self.log:
            return np.where(column <= 0, 0, np.where(column >= 1, self.levels - 1, super().level_of(column)))
        level: Array = np.minimum(np.maximum(np.rint(column * self._start_and_span[1] / self.step), 0), self.levels - 1)
        return level

    def at_level(self, level: Array) -> Array:
        return super().at_level(level) if self.log else level * self.step / self._start_and_span[1]

    def snap(self, column: Array) -> Array:
        return self.at_level(self.level_of(column))
