"""A new study's parameters, as the values in a file suggest them."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from boxwise.sheets.columns import MAX_LEVELS, ChosenParameters, are_numbers, distinct
from boxwise.sheets.formats import OptunaFormat, ResultsFormat
from boxwise.sheets.grids import Row
from boxwise.spaces import Choice, Float, Ordinal, Parameter
from boxwise.spaces.parameters import ABSENT
from boxwise.spaces.pool import infer_parameter
from boxwise.values import value_key

_FINEST_STEP = 3  # decimal places


def parameters_of(
    layout: ResultsFormat, rows: list[Row], whole: list[bool], columns: dict[str, int], chosen: ChosenParameters
) -> dict[str, Parameter]:
    """`whole` marks the rows of trials that surely drew all their params."""
    values = {name: layout.values(rows, place) for name, place in columns.items() if not chosen.get(name)}
    filled = {name: [value for value in column if value is not ...] for name, column in values.items()}
    parameters = {
        name: chosen.get(name) or _suggested_by(filled[name], layout.has_types)
        for name in columns
        if filled.get(name) != []
    }
    sure = {name: [one for one, is_whole in zip(values[name], whole, strict=True) if is_whole] for name in values}
    listed = {name: sure[name] for name in sure if isinstance(parameters.get(name), Ordinal | Choice)}
    for name in (name for name in sure if ... in sure[name] and name in parameters):
        if when := _condition(sure[name], listed):
            parameters[name] = replace(parameters[name], when=when)
        elif isinstance(layout, OptunaFormat) and not (
            are_numbers(filled[name]) and len(distinct(filled[name])) > MAX_LEVELS
        ):
            parameters[name] = Choice(distinct([*filled[name], None]))
        else:
            parameters[name] = replace(parameters[name], default=ABSENT)
    return parameters


def _condition(column: list[Any], others: dict[str, list[Any]]) -> dict[str, list[Any]] | None:
    """Another parameter whose value says whether this one is there, with the values under which it is."""
    for parent, values in sorted(others.items(), key=lambda item: (len(distinct(item[1])), item[0])):
        present = distinct(value for value, child in zip(values, column, strict=True) if child is not ...)
        absent = {value_key(value) for value, child in zip(values, column, strict=True) if child is ...}
        is_told = present and ... not in present and absent.isdisjoint(map(value_key, present))
        if is_told and values.count(...) < column.count(...) and len(distinct(values)) < len(values):
            return {parent: present}
    return None


def _suggested_by(values: Sequence[Any], has_types: bool) -> Parameter:
    """A few numbers that recur are levels, and more are a range, in the steps that they were written in."""
    levels = distinct(values)
    if not are_numbers(levels):
        return Choice(levels)
    if has_types and len(set(map(type, levels))) > 1:  # a range would turn 2 into 2.0
        return Ordinal(levels)
    if len(levels) <= min(MAX_LEVELS, max(len(values) // 2, 1)):
        return Ordinal(levels)
    span = infer_parameter(levels)
    places = max(-int(Decimal(repr(level)).as_tuple().exponent) for level in levels)
    if isinstance(span, Float) and not span.log and 0 < places <= _FINEST_STEP:
        return replace(span, step=min(round(10.0**-places, places), span.high - span.low))
    return span
