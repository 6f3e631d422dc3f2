"""Converts the trials of an earlier space after the space has changed."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from boxwise.errors import InputError
from boxwise.spaces import Pool, Space, tree_from_json
from boxwise.spaces.base import CheckedParams
from boxwise.spaces.parameters import Missing
from boxwise.spaces.tree import is_active
from boxwise.values import Params, is_subset, to_builtin, value_key


class SpaceTranslation:
    """`defaults` are the values of trials that ran without a parameter. `price` names a pool's column of costs."""

    def __init__(self, stored: dict[str, Any], space: Space, defaults: Params, price: str | None) -> None:
        self._old, self._old_rows = tree_from_json(stored), stored.get("rows", [])
        self._space, self._price = space, price
        self._rows = space.candidates if isinstance(space, Pool) else []
        self._indexes: dict[tuple[str, ...], dict[Hashable, deque[int]]] = {}
        self._defaults = {
            name: defaults[name]
            for name in space.parameters
            if name in defaults and not isinstance(defaults[name], Missing)
        }

    def __call__(self, params: Params, row: int | None) -> CheckedParams:
        """Keep the values that ran, even outside the new space. Fill in only the new parameters."""
        params = self._with_defaults(self._old.restore(params))
        if not self._rows:
            return CheckedParams(params)
        row = self._find(params) if row is None else self._new_row_of.get(row)
        return CheckedParams(params if row is None else self._rows[row] | params, row)

    def _with_defaults(self, params: Params) -> Params:
        params, known = dict(params), self._space.parameters
        while missing := [n for n in self._defaults if n not in params and is_active(known[n], params, known)]:
            params |= {name: to_builtin(self._defaults[name]) for name in missing}
        return params

    @cached_property
    def _identity_columns(self) -> list[str]:
        """The modelled columns that identify a row. The price column does not."""
        return [name for name in self._space.parameters if name != self._price] or list(self._space.parameters)

    def _find(self, params: Params) -> int | None:
        """The pool row of a trial that had no row in the earlier space."""
        known = tuple(name for name in self._identity_columns if name in params or name in self._old.parameters)
        if known not in self._indexes:
            unknown = [name for name in self._identity_columns if name not in known]
            self._indexes[known] = _index(dict(enumerate(self._rows)), known, unknown)
        indices = self._indexes[known].get(_key(params, known))
        return self._closest(indices, params, known) if indices else None

    def _closest(self, indices: deque[int], params: Params, columns: Sequence[str]) -> int:
        """Of rows with equal values, the first that also has the same types, as one may have 1 and another 1.0."""
        wanted = {name: params[name] for name in columns if name in params}
        return next((i for i in indices if is_subset(wanted, self._rows[i], typed=True)), indices[0])

    @cached_property
    def _new_row_of(self) -> dict[int, int]:
        """Pair old rows with new ones: equal rows, then ignoring price, then by the modelled columns alone."""
        old = {index: self._with_defaults(row) for index, row in enumerate(self._old_rows)}
        new = dict(enumerate(self._rows))
        known = {name for row in old.values() for name in row}
        shared = list(known & {name for row in self._rows for name in row})
        unpriced = [name for name in shared if name != self._price]
        unknown = [name for name in self._identity_columns if name not in known]
        moved = {}
        for columns in (shared, unpriced, [name for name in self._identity_columns if name in known]):
            free = _index(new, columns, unknown)
            for index, row in list(old.items()):
                if indices := free.get(_key(row, columns)):
                    moved[index] = self._closest(indices, row, columns)
                    indices.remove(moved[index])
                    del old[index], new[moved[index]]
        return moved


def to_runnable(space: Space, params: Params, row: int | None) -> CheckedParams | None:
    """A translated point as it would run now, or None if it lies outside the space."""
    if isinstance(space, Pool):
        return None if row is None else CheckedParams(dict(space.candidates[row]), row)
    known = space.parameters
    with suppress(InputError):  # `fill` puts a default back, unless it is one that cannot run
        given = {name: one for name, one in params.items() if name in known}
        return space.fill({n: one for n, one in given.items() if one != known[n].default or known[n].contains(one)})
    return None


def _index(rows: dict[int, Params], columns: Sequence[str], unknown: list[str]) -> dict[Hashable, deque[int]]:
    """Group rows by their values in `columns`.

    An `unknown` column is one that the earlier trials lack. If the rows of a group differ in it, a trial could be any
    of them, so the group is left out.
    """
    indices = defaultdict[Hashable, deque[int]](deque)
    for index, row in rows.items() if columns else ():
        indices[_key(row, columns)].append(index)
    return {key: equal for key, equal in indices.items() if len({_key(rows[i], unknown) for i in equal}) == 1}


def _key(params: Params, columns: Sequence[str]) -> Hashable:
    return value_key([params.get(name) for name in columns])
