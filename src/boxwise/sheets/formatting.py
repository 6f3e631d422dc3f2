"""Formatting parameter values, spaces and lists for sheets and for the lab commands' output."""

from collections.abc import Sequence
from typing import Any

from boxwise.formatting import format_number
from boxwise.sheets.cells import int_if_whole
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter, Space

_MAX_LISTED = 30


def cell_value(value: Any) -> str | int | float:
    """A parameter's value as it is written in a sheet."""
    return int_if_whole(value) if type(value) in (int, float, str) else str(value)


def format_list(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MAX_LISTED:,} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(map(str, items[:_MAX_LISTED])) + more


def format_space(space: Space) -> str:
    return format_list([f"{name} ({_values_of(parameter)})" for name, parameter in space.parameters.items()])


def _values_of(parameter: Parameter) -> str:
    if isinstance(parameter, Float | Int):
        return f"{format_number(parameter.low, 6)} to {format_number(parameter.high, 6)}"
    assert isinstance(parameter, Ordinal | Choice)
    listed = ", ".join(map(str, parameter.values))
    return listed if len(listed) <= 30 else f"{len(parameter.values):,} values"
