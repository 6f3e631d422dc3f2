"""Settings and lists, as the lab commands print them."""

from collections.abc import Sequence
from typing import Any

from boxwise.answers.wording import number_text
from boxwise.sheets.cells import without_point
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter, Space

_MOST_LISTED = 30


def shown(value: Any) -> str | int | float:
    """A setting as a sheet has it."""
    return without_point(value) if type(value) in (int, float, str) else str(value)


def some_of(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more


def settings_of(space: Space) -> str:
    return some_of([f"{name} ({_values_of(parameter)})" for name, parameter in space.parameters.items()])


def _values_of(parameter: Parameter) -> str:
    if isinstance(parameter, Float | Int):
        return f"{number_text(parameter.low, 6)} to {number_text(parameter.high, 6)}"
    assert isinstance(parameter, Ordinal | Choice)
    listed = ", ".join(map(str, parameter.values))
    return listed if len(listed) <= 30 else f"{len(parameter.values):,} values"
