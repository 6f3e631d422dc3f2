"""Another library's parameter as a boxwise parameter, with the conversion of values in both directions."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter
from boxwise.values import finite_number, to_builtin, typed_value_key

_TAIL = 0.001  # of a distribution, left out at each end
_MAX_LABEL_LENGTH = 60


class ParameterAdapter:
    """`to_external` converts a boxwise value to the other library's, and `to_internal` back. Here they are equal."""

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter

    def to_external(self, value: Any) -> Any:
        return value

    def to_internal(self, value: Any) -> Any:
        return value

    def to_baseline(self, value: Any) -> Any:
        """Like `to_internal`, for a value that may lie outside the parameter, and may be any object."""
        internal = self.to_internal(value)
        return internal if _is_plain(internal) or self.parameter.contains(internal) else _label(-1, value)

    def only_when(self, when: Mapping[str, Any]) -> Parameter:
        return replace(self.parameter, when=when or None)


class ListAdapter(ParameterAdapter):
    """A list of any objects. Those that JSON cannot store get a label. Three or more numbers are ordinal."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        self._values = list(values)
        if not self._values:
            raise InputError(f"parameter {name!r} is an empty list; give it at least one value")
        self.labels = [_label(index, value) for index, value in enumerate(self._values)]
        self._indices = {typed_value_key(label): index for index, label in reversed(list(enumerate(self.labels)))}
        distinct = [self.labels[index] for index in sorted(self._indices.values())]
        # A list with both 1 and 1.0 has two meanings, such as a count and a fraction, and so no order.
        numbers = {finite_number(label) for label in distinct} - {None}
        is_ordered = len(numbers) == len(distinct) > 2
        super().__init__(Ordinal(sorted(distinct)) if is_ordered else Choice(distinct))

    def to_external(self, value: Any) -> Any:
        return self._values[self._indices[typed_value_key(value)]]

    def to_internal(self, value: Any) -> Any:
        """An unlisted value is returned unchanged, so that the study's error can name it."""
        if _is_plain(value):
            return to_builtin(value)
        same = (index for index, listed in enumerate(self._values) if listed is value)
        equal = (index for index, listed in enumerate(self._values) if repr(listed) == repr(value))
        index = next(same, None)
        index = next(equal, None) if index is None else index
        return value if index is None else self.labels[index]


class QuantileAdapter(ParameterAdapter):
    """A frozen SciPy distribution of any shape, searched by its quantiles."""

    def __init__(self, distribution: Any) -> None:
        super().__init__(Float(_TAIL, 1 - _TAIL))
        self._distribution = distribution

    def to_external(self, value: Any) -> Any:
        number = float(self._distribution.ppf(value))
        return int(number) if hasattr(self._distribution, "pmf") else number

    def to_internal(self, value: Any) -> Any:
        return min(max(float(self._distribution.cdf(value)), _TAIL), 1 - _TAIL)

    def to_baseline(self, value: Any) -> Any:
        return _label(-1, value) if finite_number(value) is None else self.to_internal(value)


def range_adapter(
    low: float, high: float, *, is_integer: bool = False, log: bool = False, step: float | None = None
) -> ParameterAdapter:
    """A range with both ends included. Other libraries allow one with a single value; that becomes a Choice."""
    if low == high or (step and high - low < step * (1 - 1e-9)):
        return ParameterAdapter(Choice([int(low) if is_integer else float(low)]))
    if is_integer:
        return ParameterAdapter(Int(low, high, log=log, step=int(step or 1)))
    return ParameterAdapter(Float(low, high, log=log, step=step and min(step, high - low)))


def _is_plain(value: Any) -> bool:
    value = value.item() if getattr(value, "ndim", None) == 0 and not isinstance(value, type) else value
    return value is None or type(value) in (str, bool) or (type(value) in (int, float) and abs(value) < 1e300)


def _label(index: int, value: Any) -> Any:
    """A JSON-safe name for a value. Never the default repr, whose memory address differs between processes."""
    if _is_plain(value):
        return to_builtin(value)
    is_data = isinstance(value, float | tuple | list | dict) and " at 0x" not in repr(value)
    text = repr(value) if is_data else getattr(value, "__name__", type(value).__name__)
    return f"{text:.{_MAX_LABEL_LENGTH}} #{index}"
