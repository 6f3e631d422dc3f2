"""A search space that is a finite list of candidates. A point is the index of a row."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.maths.numerics import Array, Indices, Mask, round_mantissa
from boxwise.spaces.base import CheckedParams, LocalSampling
from boxwise.spaces.lists import Choice
from boxwise.spaces.parameters import Parameter
from boxwise.spaces.ranges import MAX_INT, Float, Int
from boxwise.spaces.tree import TreeSpace
from boxwise.values import Params, finite_number, is_subset, to_builtin, typed_value_key, value_key

MAX_ROWS = 100_000
_NEIGHBOURS = 128
_MAX_CENTRES = 4  # each takes a pass over all rows


class Pool:
    """A search space that is a finite list of candidates.

    Use it when only some combinations exist, such as the compounds in a catalogue. A trial's `params` is a whole row,
    and `trial.row` is its index. Two equal rows are two candidates.

    Parameters
    ----------
    rows : iterable of dict, or pandas.DataFrame
        The candidates, at most 100,000.
    space : dict, optional
        How to model the columns: `{column: parameter}`. Other columns, such as a label or a price, are not modelled
        but are still passed to the objective. By default every column is modelled: numbers as ranges, and anything
        else as a `Choice`.

    Raises
    ------
    InputError
        If there are no rows or too many, or a row lacks a modelled column or has a value outside `space`.

    Examples
    --------
    >>> import boxwise as bw
    >>> rows = [{"ligand": "PPh3", "price": 2.0}, {"ligand": "XPhos", "price": 30.0}]
    >>> pool = bw.Pool(rows, {"ligand": bw.Choice(["PPh3", "XPhos"])})
    >>> trial = bw.Study(pool, budget=10, cost="price").ask()
    >>> trial.row, trial.params
    (0, {'ligand': 'PPh3', 'price': 2.0})
    """

    def __init__(self, rows: Iterable[Mapping[str, Any]], space: Mapping[str, Parameter] | None = None) -> None:
        self._rows = _builtin_rows(rows)
        self._tree = TreeSpace(_infer_parameters(self._rows) if space is None else space)
        self._columns = dict.fromkeys(name for row in self._rows for name in row)
        # In a column such as [0.5, 1, 2] the type may carry meaning, so ints are not turned into floats.
        floats = [name for name, parameter in self._tree.parameters.items() if isinstance(parameter, Float)]
        self._int_and_float_columns = [
            name for name in floats if {int, float} <= {type(row.get(name)) for row in self._rows}
        ]
        for position, row in enumerate(self._rows):
            try:
                self._rows[position] = self._clean(row)
            except InputError as error:
                raise InputError(f"pool row {position}: {error}") from None
        self._features = self.encode(self._rows)
        self._groups: dict[tuple[int, ...], list[Indices]] = {}  # by varied columns: the rows equal in all others
        self.layout, self.parameters = self._tree.layout, self._tree.parameters

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Pool({len(self):,} rows of {', '.join(self._columns)})"

    @property
    def candidates(self) -> list[Params]:
        """The rows, as a list of dicts. Do not modify them.

        Examples
        --------
        >>> import boxwise as bw
        >>> bw.Pool([{"x": 1}, {"x": 2}]).candidates
        [{'x': 1}, {'x': 2}]
        """
        return self._rows

    def column(self, name: str) -> list[Any]:
        """Return the values of one column.

        Parameters
        ----------
        name : str
            The column's name.

        Returns
        -------
        list
            One value for each row, or None where a row lacks the column.

        Raises
        ------
        InputError
            If no row has this column.

        Examples
        --------
        >>> import boxwise as bw
        >>> bw.Pool([{"x": 1}, {"x": 2}]).column("x")
        [1, 2]
        """
        if name not in self._columns:
            raise InputError(f"the pool has no column {name!r}; {one_of(name, self._columns)}")
        return [row.get(name) for row in self._rows]

    def check(self, params: Mapping[str, Any], instead_of: Params | None = None) -> CheckedParams:
        cleaned = self._clean(params, instead_of)
        matches = self._rows_by_key.get(self._modelled_key(cleaned), [])
        if not matches:
            return CheckedParams(cleaned)
        if (row := self._first_match(cleaned, matches)) is None:
            row = matches[0]
        listed = {name: self._rows[row][name] for name in self._int_and_float_columns if name in cleaned}
        return CheckedParams(self._rows[row] | cleaned | listed, row)

    def contains(self, params: Params, row: int | None = None) -> bool:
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

    def from_uniform(self, uniform: Array) -> Array:
        return np.vstack(
            [self._nearest(target, 1, np.ones(len(target))) for target in self._tree.from_uniform(uniform)]
        )

    def vary(self, points: Array, columns: Indices, positions: Array) -> Array:
        if (key := tuple(columns.tolist())) not in self._groups:
            group_of = np.unique(np.delete(self._features, columns, axis=1), axis=0, return_inverse=True)[1].ravel()
            members = np.split(np.argsort(group_of, kind="stable"), np.cumsum(np.bincount(group_of))[:-1])
            self._groups[key] = [members[number] for number in group_of]
        varying, targets = self._features[:, columns], np.broadcast_to(positions, (len(points), len(columns)))
        groups = [self._groups[key][row] for row in points[:, 0].astype(int)]
        rows = [
            group[np.abs(varying[group] - target).sum(axis=1).argmin()]
            for group, target in zip(groups, targets, strict=True)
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
    def _unmodelled(self) -> list[str]:
        return [name for name in self._columns if name not in self._tree.parameters]

    @cached_property
    def _rows_by_key(self) -> dict[Any, list[int]]:
        positions: dict[Any, list[int]] = {}
        for position, row in enumerate(self._rows):
            positions.setdefault(self._modelled_key(row), []).append(position)
        return positions

    def _modelled_key(self, params: Params) -> Any:
        return value_key([params.get(name) for name in self._tree.parameters])

    def _first_match(self, params: Mapping[str, Any], among: Iterable[int]) -> int | None:
        """The first row with these values. 1.0 matches 1 only if no row has the same types."""
        first = None
        for i in among:
            if is_subset(params, self._rows[i]):
                if is_subset(params, self._rows[i], typed=True):
                    return i
                first = i if first is None else first
        return first

    def _clean(self, params: Mapping[str, Any], instead_of: Params | None = None) -> Params:
        cleaned = self._check_columns(params, instead_of)
        for name in self._int_and_float_columns:
            given = to_builtin(params.get(name, (instead_of or {}).get(name)), or_text=True)
            if type(given) is int and name in cleaned:
                cleaned[name] = given
        return cleaned

    def _check_columns(self, params: Mapping[str, Any], instead_of: Params | None) -> Params:
        if not isinstance(params, Mapping) or not self._unmodelled:
            return self._tree.check(params, instead_of).params
        unmodelled = {name: params[name] for name in self._unmodelled if name in params}
        modelled = {name: value for name, value in params.items() if name not in unmodelled}
        instead_of = instead_of and {name: value for name, value in instead_of.items() if name not in self._unmodelled}
        return {**self._tree.check(modelled, instead_of).params, **to_builtin(unmodelled, or_text=True)}

    def _nearest(self, centre: Array, count: int, lengthscales: Array) -> Array:
        gaps = self._features - centre
        gaps[:, self.layout.categorical] = gaps[:, self.layout.categorical] != 0
        distances = np.square(gaps, out=gaps) @ lengthscales**-2.0
        return np.argpartition(distances, min(count, len(self) - 1))[:count, None].astype(float)


def _builtin_rows(rows: Any) -> list[Params]:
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
    """A Choice, unless the values are numbers that differ. A range is log-scaled if they crowd at its low end."""
    distinct = list({typed_value_key(value): value for value in column}.values())
    if any(finite_number(value) is None for value in distinct) or min(distinct) == max(distinct):
        return Choice(distinct)
    low, middle, high = min(distinct), float(np.median(np.array(distinct, dtype=float))), max(distinct)
    nearer_the_geometric_middle = low > 0 and middle < (math.sqrt(low * high) + (low + high) / 2) / 2
    are_integers = all(isinstance(value, int) and abs(value) <= MAX_INT for value in distinct)
    return (Int if are_integers else Float)(low, high, log=nearer_the_geometric_middle and high >= 8 * low)
