"""Parameters that are lists of values: Ordinal and Choice."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array
from boxwise.spaces.parameters import UNLISTED_OFFSET, Parameter, tag_tuples
from boxwise.values import finite_number, to_builtin, typed_value_key, value_key


@dataclass(frozen=True, repr=False)
class _Listed(Parameter):
    values: Sequence[Any]

    def __post_init__(self) -> None:
        kind = type(self).__name__
        # A set has no stable order, so a seeded search would not be reproducible.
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
        """1 and 1.0 are different values if both are listed. Otherwise either one matches the other."""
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

    def encode_any(self, values: Sequence[Any]) -> Array:
        levels = [self._level(value) for value in values]
        known = [self._unlisted(value) if level is None else level for value, level in zip(values, levels, strict=True)]
        return self.at_level(np.array(known, dtype=float))

    def _unlisted(self, value: Any) -> float:
        """The level of a value that was removed: -1 in a Choice, or interpolated among an Ordinal's numbers."""
        if self.categorical:
            return -1.0
        numbers, last = np.array([finite_number(one) for one in (*self.values, value)], dtype=float), self.levels - 1
        if np.isnan(numbers).any():
            return last / 2 + UNLISTED_OFFSET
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

    # Tuples, such as scikit-learn's layer sizes, must still be tuples when the study is loaded.
    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"values": [tag_tuples(value) for value in self.values]}


@dataclass(frozen=True, repr=False)
class Ordinal(_Listed):
    """A parameter that takes one value from an ordered list.

    The models treat neighbouring values as equally far apart, whatever their size.

    Parameters
    ----------
    values : list
        The values, in order. Each may be a string, a number, a bool, None, or a tuple, list or dict of those.
    cheap : optional
        The value at which trials cost least. The first trial uses it, and the cost model expects higher costs
        away from it.
    when : dict, optional
        Makes the parameter conditional: `{parent: value or list of values}`. It appears in `params` only when every
        parent has one of those values. A parent must be discrete.
    default : optional
        The value for trials that ran before this parameter was added, or `ABSENT` if it played no part in them.
        `enqueue` and `add` also use it when they are given no value.

    Raises
    ------
    InputError
        If `values` is empty, is a set or a string, repeats a value, or contains another kind of object.

    Examples
    --------
    >>> import boxwise as bw
    >>> bw.Study({"size": bw.Ordinal(["small", "medium", "large"], cheap="small")}).ask().params
    {'size': 'small'}
    """


@dataclass(frozen=True, repr=False)
class Choice(_Listed):
    """A categorical parameter: one value from a list with no order.

    To choose among classes or functions, list their names and look them up in the objective. A stored study holds no
    code.

    Parameters
    ----------
    values : list
        The values. Each may be a string, a number, a bool, None, or a tuple, list or dict of those.
    cheap : optional
        The value at which trials cost least. The first trial uses it, and the cost model expects higher costs
        away from it.
    when : dict, optional
        Makes the parameter conditional: `{parent: value or list of values}`. It appears in `params` only when every
        parent has one of those values. A parent must be discrete.
    default : optional
        The value for trials that ran before this parameter was added, or `ABSENT` if it played no part in them.
        `enqueue` and `add` also use it when they are given no value.

    Raises
    ------
    InputError
        If `values` is empty, is a set or a string, repeats a value, or contains another kind of object.

    Examples
    --------
    >>> import boxwise as bw
    >>> space = {
    ...     "optimizer": bw.Choice(["adam", "sgd"], cheap="adam"),
    ...     "momentum": bw.Float(0, 0.99, when={"optimizer": "sgd"}),
    ... }
    >>> bw.Study(space).ask().params
    {'optimizer': 'adam'}
    """

    categorical: ClassVar[bool] = True
