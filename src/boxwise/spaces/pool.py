"""A finite list of candidates. A point is the position of a row."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array, Indices, Mask, round_mantissa
from boxwise.spaces.base import CheckedParams, LocalSampling
from boxwise.spaces.parameters import MAX_INT, Choice, Float, Int, Parameter
from boxwise.spaces.tree import TreeSpace
from boxwise.values import Params, finite_number, is_subset, to_builtin, typed_value_key, value_key

MAX_ROWS = 100_000
_NEIGHBOURS = 128
_MAX_CENTRES = 4  # each takes a pass over all rows


class Pool:
    """Search these rows, given as dicts or as a pandas DataFrame, in place of ranges.

    `space` says how to model the columns. Columns that it leaves out, such as a label or a price, are not modelled
    but still reach the objective. Without it every column is modelled: numbers as ranges, anything else as choices.
    """

    def __init__(self, rows: Iterable[Mapping[str, Any]], space: Mapping[str, Parameter] | None = None) -> None:
        self._rows = _plain_rows(rows)
        self._tree = TreeSpace(_infer_parameters(self._rows) if space is None else space)
        self._columns = dict.fromkeys(name for row in self._rows for name in row)
        # In a column such as [0.5, 1, 2] the type may carry meaning, so ints are not turned into floats.
        floats = [name for name, parameter in self._tree.parameters.items() if isinstance(parameter, Float)]
        self._mixed = [name for name in floats if {int, float} <= {type(row.get(name)) for row in self._rows}]
        for position, row in enumerate(self._rows):
            try:
                self._rows[position] = self._clean(row)
            except InputError as error:
                raise InputError(f"pool row {position}: {error}") from None
        self._features = self.encode(self._rows)
        self._families: dict[tuple[int, ...], list[Indices]] = {}  # for each row, those equal in all other columns
        self.layout, self.parameters = self._tree.layout, self._tree.parameters

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Pool({len(self):,} rows of {', '.join(self._columns)})"

    @property
    def candidates(self) -> list[Params]:
        """The rows, for reading only."""
        return self._rows

    def column(self, name: str) -> list[Any]:
        if name not in self._columns:
            raise InputError(f"the pool has no column {name!r}; {one_of(name, self._columns)}")
        return [row.get(name) for row in self._rows]

    def check(self, params: Mapping[str, Any], instead_of: Params | None = None) -> CheckedParams:
        cleaned = self._clean(params, instead_of)
        alike = self._rows_by_settings.get(self._settings(cleaned), [])
        if not alike:
            return CheckedParams(cleaned)
        if (row := self._first_match(cleaned, alike)) is None:
            row = alike[0]
        listed = {name: self._rows[row][name] for name in self._mixed if name in cleaned}
        return CheckedParams(self._rows[row] | cleaned | listed, row)

    def holds(self, params: Params, row: int | None = None) -> bool:
        return row is not None

    def fill(self, params: Mapping[str, Any]) -> CheckedParams:
        """The first row that has these values."""
        if not isinstance(params, Mapping) or (row := self._first_match(params, range(len(self)))) is None:
            raise InputError(f"no row of the pool matches {params!r}; give values from one of its rows")
        return CheckedParams(dict(self._rows[row]), row)

    def restore(self, params: Params) -> Params:
        return (
            self._tree.restore(params) if any(isinstance(value, list | dict) for value in params.values()) else params
        )

    def encode(self, params: list[Params]) -> Array:
        # A price column may be among the features, and its unit should not matter.
        return round_mantissa(self._tree.encode(params))

    def locate(self, params: list[Params], rows: list[int | None]) -> Array:
        return np.array([-1 if row is None else row for row in rows], dtype=float)[:, None]

    def rows(self, points: Array) -> list[int | None]:
        rows: list[int | None] = points[:, 0].astype(int).tolist()
        return rows

    def decode(self, points: Array) -> list[Params]:
        return [dict(self._rows[row]) for row in points[:, 0].astype(int).tolist()]

    def features(self, points: Array) -> Array:
        return self._features.take(points[:, 0].astype(int), axis=0)

    def all_points(self, limit: int) -> Array | None:
        return np.arange(len(self), dtype=float)[:, None] if len(self) <= limit else None

    def sample(self, rng: np.random.Generator, count: int, near: LocalSampling | None = None) -> Array:
        points = [rng.choice(len(self), min(count, len(self)), replace=False).astype(float)[:, None]]
        if near:
            centres = near.centres[-_MAX_CENTRES:]
            points += [self._nearest(centre, near.size // len(centres), near.lengthscales) for centre in centres]
        return np.unique(np.vstack(points))[:, None]

    def grid(self, resolution: int, limit: int) -> Array | None:
        return self.all_points(limit)

    def spread(self, uniform: Array) -> Array:
        return np.vstack([self._nearest(target, 1, np.ones(len(target))) for target in self._tree.spread(uniform)])

    def vary(self, points: Array, columns: Indices, positions: Array) -> Array:
        if (key := tuple(columns.tolist())) not in self._families:
            family = np.unique(np.delete(self._features, columns, axis=1), axis=0, return_inverse=True)[1].ravel()
            members = np.split(np.argsort(family, kind="stable"), np.cumsum(np.bincount(family))[:-1])
            self._families[key] = [members[number] for number in family]
        varying, targets = self._features[:, columns], np.broadcast_to(positions, (len(points), len(columns)))
        families = [self._families[key][row] for row in points[:, 0].astype(int)]
        rows = [
            kin[np.abs(varying[kin] - target).sum(axis=1).argmin()]
            for kin, target in zip(families, targets, strict=True)
        ]
        return np.array(rows, dtype=float)[:, None]

    def neighbours(self, rng: np.random.Generator, point: Array) -> Array:
        return self._nearest(self.features(point[None])[0], _NEIGHBOURS, np.ones(self._features.shape[1]))

    def continuous(self, points: Array) -> Mask:
        return np.zeros(points.shape, dtype=bool)

    def snap(self, points: Array) -> Array:
        return points

    def to_json(self) -> dict[str, Any]:
        return self._tree.to_json() | {"rows": self._rows}

    @cached_property
    def _carried(self) -> list[str]:
        return [name for name in self._columns if name not in self._tree.parameters]

    @cached_property
    def _rows_by_settings(self) -> dict[Any, list[int]]:
        positions: dict[Any, list[int]] = {}
        for position, row in enumerate(self._rows):
            positions.setdefault(self._settings(row), []).append(position)
        return positions

    def _settings(self, params: Params) -> Any:
        return value_key([params.get(name) for name in self._tree.parameters])

    def _first_match(self, params: Mapping[str, Any], among: Iterable[int]) -> int | None:
        """The first row with these values. 1.0 stands for 1 only if no row has the same types."""
        first = None
        for i in among:
            if is_subset(params, self._rows[i]):
                if is_subset(params, self._rows[i], typed=True):
                    return i
                first = i if first is None else first
        return first

    def _clean(self, params: Mapping[str, Any], instead_of: Params | None = None) -> Params:
        cleaned = self._check_columns(params, instead_of)
        for name in self._mixed:
            given = to_builtin(params.get(name, (instead_of or {}).get(name)), or_text=True)
            if type(given) is int and name in cleaned:
                cleaned[name] = given
        return cleaned

    def _check_columns(self, params: Mapping[str, Any], instead_of: Params | None) -> Params:
        if not isinstance(params, Mapping) or not self._carried:
            return self._tree.check(params, instead_of).params
        carried = {name: params[name] for name in self._carried if name in params}
        modelled = {name: value for name, value in params.items() if name not in carried}
        instead_of = instead_of and {name: value for name, value in instead_of.items() if name not in self._carried}
        return {**self._tree.check(modelled, instead_of).params, **to_builtin(carried, or_text=True)}

    def _nearest(self, centre: Array, count: int, lengthscales: Array) -> Array:
        gaps = self._features - centre
        gaps[:, self.layout.categorical] = gaps[:, self.layout.categorical] != 0
        distances = np.square(gaps, out=gaps) @ lengthscales**-2.0
        return np.argpartition(distances, min(count, len(self) - 1))[:count, None].astype(float)


def _plain_rows(rows: Any) -> list[Params]:
    if hasattr(rows, "to_dict"):
        rows = rows[: MAX_ROWS + 1].to_dict("records")
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise InputError(f"Pool was given {rows!r:.60}; give a list of dicts, one for each candidate")
    listed = list(islice(rows, MAX_ROWS + 1))
    if not listed:
        raise InputError("the pool has no rows; give at least one")
    if len(listed) > MAX_ROWS:
        raise InputError(f"the pool has over {MAX_ROWS:,} rows; take a sample of them, or describe a space instead")
    for position, row in enumerate(listed):
        if not isinstance(row, Mapping) or not row:
            raise InputError(f"pool row {position} is {row!r}; give a dict of column names and values")
    return [to_builtin(row, or_text=True) for row in listed]


def _infer_parameters(rows: list[Params]) -> dict[str, Parameter]:
    columns = dict.fromkeys(name for row in rows for name in row)
    for position, row in enumerate(rows):
        for name in columns.keys() - row.keys():
            raise InputError(f"pool row {position} has no {name!r}; give it one, or pass a space with a condition")
    return {name: infer_parameter([row[name] for row in rows]) for name in columns}


def infer_parameter(column: list[Any]) -> Parameter:
    distinct = list({typed_value_key(value): value for value in column}.values())
    if any(finite_number(value) is None for value in distinct) or min(distinct) == max(distinct):
        return Choice(distinct)
    low, middle, high = min(distinct), float(np.median(np.array(distinct, dtype=float))), max(distinct)
    nearer_the_geometric_middle = low > 0 and middle < (math.sqrt(low * high) + (low + high) / 2) / 2
    whole = all(isinstance(value, int) and abs(value) <= MAX_INT for value in distinct)
    return (Int if whole else Float)(low, high, log=nearer_the_geometric_middle and high >= 8 * low)
