"""The base class of parameters. A parameter maps its values to one feature column and back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array

# Added to the position of a value that the space no longer has, so that it equals no point that can run.
UNLISTED_OFFSET = 1e-6


class Missing(Enum):
    UNSET = "unset"  # no default was given; None cannot mean that, since it is a valid value
    ABSENT = "absent"

    def __repr__(self) -> str:
        return self.name


UNSET = Missing.UNSET
ABSENT = Missing.ABSENT
"""The `default` of a new parameter that played no part in a study's earlier trials.

Those trials get no value for the parameter, and the models treat it as inactive in them.

Examples
--------
>>> import boxwise as bw
>>> study = bw.Study({"lr": bw.Float(0, 1)})
>>> _ = study.add({"lr": 0.1}, 0.5, cost=1)
>>> _ = study.reshape({"lr": bw.Float(0, 1), "warmup": bw.Int(1, 10, default=bw.ABSENT)})
>>> study.trials[0].params
{'lr': 0.1}
"""


@dataclass(frozen=True, repr=False)
class Parameter(ABC):
    """The base class of Float, Int, Ordinal and Choice. See Float for `cheap`, `when` and `default`.

    A *position* is a value's entry in the feature column. A *level* is the index of a discrete value, from 0.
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
        """Return `value` in this parameter's own type, or raise InputError. `name` is for the message."""

    @abstractmethod
    def encode(self, values: Sequence[Any]) -> Array:
        """The positions of valid values."""

    @abstractmethod
    def encode_any(self, values: Sequence[Any]) -> Array:
        """Like `encode`, but also accepts values outside the parameter, from trials of an earlier space."""

    @abstractmethod
    def decode(self, column: Array) -> list[Any]:
        """The valid values nearest to these positions."""

    @abstractmethod
    def level_of(self, column: Array) -> Array:
        """The level of the nearest value of a discrete parameter."""

    @abstractmethod
    def at_level(self, level: Array) -> Array:
        """The positions of these levels."""

    def contains(self, value: Any) -> bool:
        """Whether `value` is valid for this parameter."""
        try:
            self.check("", value)
        except InputError:
            return False
        return True

    def snap(self, column: Array) -> Array:
        """The positions of the nearest valid values."""
        return self.at_level(self.level_of(column))

    def from_uniform(self, uniform: Array) -> Array:
        """Map uniform draws on [0, 1) to positions. The end values are as likely as the others."""
        return self.at_level(np.floor(uniform * self.levels))

    @property
    def zero(self) -> float:
        """The position of 0 for a positive range on a linear scale, so that a model can take logs. Else NaN."""
        return math.nan

    @property
    def cost_slope(self) -> float:
        """How much the user expects log cost to rise from position 0 to 1, or NaN."""
        return math.nan

    def to_json(self) -> dict[str, Any]:
        stored = {"type": type(self).__name__} | {field.name: getattr(self, field.name) for field in fields(self)}
        if (default := stored.pop("default")) is not UNSET:
            stored["default"] = tag_tuples(default)
        return stored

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


def tag_tuples(value: Any) -> Any:
    """Label each container with its type, since JSON has no tuples. `untag_tuples` reverses this."""
    if value is ABSENT:
        return {"absent": None}
    if isinstance(value, dict):
        return {"dict": {key: tag_tuples(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [tag_tuples(item) for item in value]}
    return value


def untag_tuples(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    [(kind, items)] = stored.items()
    if kind == "absent":
        return ABSENT
    if kind == "dict":
        return {key: untag_tuples(item) for key, item in items.items()}
    return (tuple if kind == "tuple" else list)(map(untag_tuples, items))
