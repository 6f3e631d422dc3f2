"""A pool's rows and columns, and its descriptors: values that a name determines, such as a ligand's cone angle."""

from collections.abc import Mapping, Sequence

from boxwise.spaces import Pool, Space
from boxwise.values import Params


def rows_of(space: Space) -> list[Params]:
    """A pool's candidates; none for any other space."""
    return space.candidates if isinstance(space, Pool) else []


def columns_of(space: Space) -> list[str]:
    """The names of its parameters, and of whatever else a pool's rows carry."""
    return list(dict.fromkeys(name for names in (space.parameters, *rows_of(space)) for name in names))


def descriptors(rows: Sequence[Params]) -> dict[str, dict[str, Params]]:
    """For each text column of a pool, and each name in it: the other columns' values that the name determines."""
    described: dict[str, dict[str, Params]] = {}
    for label in rows[0] if rows else []:
        if all(isinstance(row.get(label), str) for row in rows):
            first = {row[label]: row for row in rows}
            determined = [
                name
                for name in rows[0]
                if name != label and all(row.get(name) == first[row[label]].get(name) for row in rows)
            ]
            described[label] = {value: {name: row[name] for name in determined} for value, row in first.items()}
    return {label: table for label, table in described.items() if any(table.values())}


def matches_descriptors(label: str, params: Params, tables: Mapping[str, Mapping[str, Params]]) -> bool:
    """Whether the name under `label` is that of a candidate with these params."""
    implied = tables.get(label, {}).get(params[label])
    return implied is not None and all(params.get(name, value) == value for name, value in implied.items())


def with_descriptors(params: Params, tables: Mapping[str, Mapping[str, Params]]) -> Params:
    """These params, with the descriptors of their names wherever they have none."""
    implied = [
        tables[label].get(value, {}) for label, value in params.items() if label in tables and isinstance(value, str)
    ]
    return {name: value for values in (*implied, params) for name, value in values.items()}
