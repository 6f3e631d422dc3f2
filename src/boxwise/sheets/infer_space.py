"""Inferring a new study's parameters from the values in a file."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from boxwise.sheets.columns import MAX_LEVELS, ChosenParameters, are_numbers, distinct
from boxwise.sheets.formats import OptunaFormat, ResultsFormat
from boxwise.sheets.grids import Row
from boxwise.spaces import Choice, Float, Ordinal, Parameter
from boxwise.spaces.conditions import When, infer_condition
from boxwise.spaces.parameters import ABSENT
from boxwise.spaces.pool import infer_parameter

_MAX_STEP_DECIMALS = 3  # decimal places


def infer_parameters(
    file_format: ResultsFormat,
    rows: list[Row],
    is_complete: list[bool],
    columns: dict[str, int],
    chosen: ChosenParameters,
) -> dict[str, Parameter]:
    """`is_complete` marks the rows of completed trials, which have all their active parameters."""
    values = {name: file_format.values(rows, index) for name, index in columns.items() if not chosen.get(name)}
    filled = {name: [value for value in column if value is not ...] for name, column in values.items()}
    parameters = {
        name: chosen.get(name) or _infer_from_values(filled[name], file_format.has_types)
        for name in columns
        if filled.get(name) != []
    }
    completed = {
        name: [value for value, keep in zip(values[name], is_complete, strict=True) if keep] for name in values
    }
    listed = {name: completed[name] for name in completed if isinstance(parameters.get(name), Ordinal | Choice)}
    for name in (name for name in completed if ... in completed[name] and name in parameters):
        if when := _condition(completed[name], listed, parameters):
            parameters[name] = replace(parameters[name], when=when)
        elif isinstance(file_format, OptunaFormat) and not (
            are_numbers(filled[name]) and len(distinct(filled[name])) > MAX_LEVELS
        ):
            parameters[name] = Choice(distinct([*filled[name], None]))
        else:
            parameters[name] = replace(parameters[name], default=ABSENT)
    return parameters


def _condition(column: list[Any], others: dict[str, list[Any]], parameters: dict[str, Parameter]) -> When | None:
    """The one other column whose value says whether this column is filled in, and those values."""
    # A parent must be filled in more often than its child, or the two could depend on each other. It must also repeat a
    # value, since a column that differs in every row would explain any pattern of gaps.
    parents = {
        name: parameters[name]
        for name, values in sorted(others.items(), key=lambda item: (len(distinct(item[1])), item[0]))
        if values.count(...) < column.count(...) and len(distinct(values)) < len(values)
    }
    rows = [{name: others[name][i] for name in parents if others[name][i] is not ...} for i in range(len(column))]
    active = [row for row, value in zip(rows, column, strict=True) if value is not ...]
    inactive = [row for row, value in zip(rows, column, strict=True) if value is ...]
    return infer_condition(active, inactive, parents, max_parents=1)


def _infer_from_values(values: Sequence[Any], has_types: bool) -> Parameter:
    """A few repeated numbers become an Ordinal. More become a range, with a step that matches their decimals."""
    levels = distinct(values)
    if not are_numbers(levels):
        return Choice(levels)
    if has_types and len(set(map(type, levels))) > 1:  # a range would turn 2 into 2.0
        return Ordinal(levels)
    if len(levels) <= min(MAX_LEVELS, max(len(values) // 2, 1)):
        return Ordinal(levels)
    span = infer_parameter(levels)
    decimals = max(-int(Decimal(repr(level)).as_tuple().exponent) for level in levels)
    if isinstance(span, Float) and not span.log and 0 < decimals <= _MAX_STEP_DECIMALS:
        return replace(span, step=min(round(10.0**-decimals, decimals), span.high - span.low))
    return span
