"""Fitting rows of settings into a study's space: the descriptors that they imply, and room for those outside it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from boxwise.sheets.settings import are_numbers, distinct
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter, Pool, Space, Tree
from boxwise.spaces.parameters import ABSENT, UNSET
from boxwise.spaces.tree import is_active
from boxwise.values import Params


def with_room(space: Space, everything: Sequence[Params]) -> Space:
    """A space in which all these params could have run. It is `space` itself if they could there."""
    rows, parameters = rows_of(space), dict(space.parameters)
    carried = columns_of(space) - parameters.keys()
    for name in dict.fromkeys(name for params in (parameters, *everything) for name in params if name not in carried):
        values = distinct(params[name] for params in everything if name in params)
        wider = _stretched(parameters[name], values) if name in parameters else Choice(values)
        is_lacking = name not in parameters or any(name not in one and is_active(wider, one) for one in everything)
        parameters[name] = replace(wider, default=ABSENT) if is_lacking and wider.default is UNSET else wider
    if parameters == space.parameters:
        return space
    return Pool(rows, parameters) if rows else Tree(parameters)


def _stretched(parameter: Parameter, values: Sequence[Any]) -> Parameter:
    if not (outside := [value for value in values if not parameter.holds(value)]):
        return parameter
    if isinstance(parameter, Ordinal | Choice):
        return replace(parameter, values=[*parameter.values, *outside])
    assert isinstance(parameter, Float | Int)
    if not are_numbers(outside):
        return Choice(values, when=parameter.when)
    ends = min(parameter.low, *outside), max(parameter.high, *outside)
    if isinstance(parameter, Int) and all(value == int(value) for value in outside):
        return Int(*ends, when=parameter.when)
    return Float(*ends, step=None if parameter.step is None else ends[1] - ends[0], when=parameter.when)


def rows_of(space: Space) -> list[Params]:
    """A pool's candidates; none for any other space."""
    return space.candidates if isinstance(space, Pool) else []


def columns_of(space: Space) -> list[str]:
    """The names of its parameters, and of whatever else a pool's rows carry."""
    return list(dict.fromkeys(name for names in (space.parameters, *rows_of(space)) for name in names))


def descriptors(rows: Sequence[Params]) -> dict[str, dict[str, Params]]:
    """For each column of names in a pool, and each name: the values that always come with it, such as a cone angle."""
    described: dict[str, dict[str, Params]] = {}
    for label in rows[0] if rows else []:
        if all(isinstance(row.get(label), str) for row in rows):
            first = {row[label]: row for row in rows}
            follow = [
                name
                for name in rows[0]
                if name != label and all(row.get(name) == first[row[label]].get(name) for row in rows)
            ]
            described[label] = {value: {name: row[name] for name in follow} for value, row in first.items()}
    return {label: table for label, table in described.items() if any(table.values())}


def agrees(label: str, params: Params, tables: Mapping[str, Mapping[str, Params]]) -> bool:
    """Whether the name under `label` is that of a candidate with these params."""
    implied = tables.get(label, {}).get(params[label])
    return implied is not None and all(params.get(name, value) == value for name, value in implied.items())


def described(params: Params, tables: Mapping[str, Mapping[str, Params]]) -> Params:
    """These params, with the descriptors of their names wherever they have none."""
    implied = [
        tables[label].get(value, {}) for label, value in params.items() if label in tables and isinstance(value, str)
    ]
    return {name: value for values in (*implied, params) for name, value in values.items()}
