"""Another library's parameter as one of ours, with the way from our values to its values and back."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter
from boxwise.values import finite_number, identity, plain

_TAIL = 0.001  # of a distribution, left out at each end
_LONGEST_LABEL = 60


class Axis:
    """Both sides use the same values."""

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter

    def theirs(self, value: Any) -> Any:
        return value

    def ours(self, value: Any) -> Any:
        return value

    def only_when(self, when: Mapping[str, Any]) -> Parameter:
        return replace(self.parameter, when=when or None)


class Listed(Axis):
    """Any objects. Those that are no plain value go by a label, and three or more numbers are put in order."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        self._listed = list(values)
        if not self._listed:
            raise InputError(f"parameter {name!r} is an empty list; give it at least one value")
        self.labels = [_label(place, value) for place, value in enumerate(self._listed)]
        self._places = {identity(label): place for place, label in reversed(list(enumerate(self.labels)))}
        distinct = [self.labels[place] for place in sorted(self._places.values())]
        is_ordered = len(distinct) > 2 and all(finite_number(label) is not None for label in distinct)
        super().__init__(Ordinal(sorted(distinct)) if is_ordered else Choice(distinct))

    def theirs(self, value: Any) -> Any:
        return self._listed[self._places[identity(value)]]

    def ours(self, value: Any) -> Any:
        """A value that is not listed comes back as it is, for the study to refuse by name."""
        if _is_plain(value):
            return plain(value)
        same = (place for place, listed in enumerate(self._listed) if listed is value)
        alike = (place for place, listed in enumerate(self._listed) if repr(listed) == repr(value))
        place = next(same, None)
        place = next(alike, None) if place is None else place
        return value if place is None else self.labels[place]


class Quantiles(Axis):
    """A frozen SciPy distribution of any shape, searched by its quantiles."""

    def __init__(self, distribution: Any) -> None:
        super().__init__(Float(_TAIL, 1 - _TAIL))
        self._distribution = distribution

    def theirs(self, value: Any) -> Any:
        number = float(self._distribution.ppf(value))
        return int(number) if hasattr(self._distribution, "pmf") else number

    def ours(self, value: Any) -> Any:
        return min(max(float(self._distribution.cdf(value)), _TAIL), 1 - _TAIL)


def between(low: float, high: float, *, whole: bool = False, log: bool = False, step: float | None = None) -> Axis:
    """A range with both ends included. Other libraries allow one that holds a single value."""
    if low == high or (step and high - low < step * (1 - 1e-9)):
        return Axis(Choice([int(low) if whole else float(low)]))
    if whole:
        return Axis(Int(low, high, log=log, step=int(step or 1)))
    return Axis(Float(low, high, log=log, step=step and min(step, high - low)))


def _is_plain(value: Any) -> bool:
    value = value.item() if getattr(value, "ndim", None) == 0 and not isinstance(value, type) else value
    return value is None or type(value) in (str, bool) or (type(value) in (int, float) and abs(value) < 1e300)


def _label(place: int, value: Any) -> Any:
    """Never a default repr, which holds an address and so differs between processes."""
    if _is_plain(value):
        return plain(value)
    is_data = isinstance(value, float | tuple | list | dict) and " at 0x" not in repr(value)
    text = repr(value) if is_data else getattr(value, "__name__", type(value).__name__)
    return f"{text:.{_LONGEST_LABEL}} #{place}"
