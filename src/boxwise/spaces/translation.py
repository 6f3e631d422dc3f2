"""Trials of an earlier space, as a later space reads them."""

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
        """What ran is kept, even where the space has no room for it. Only what is new is filled in."""
        params = self._completed(self._old.restore(params))
        if not self._rows:
            return CheckedParams(params)
        row = self._find(params) if row is None else self._moved.get(row)
        return CheckedParams(params if row is None else self._rows[row] | params, row)

    def _completed(self, params: Params) -> Params:
        params, known = dict(params), self._space.parameters
        while gaps := [n for n in self._defaults if n not in params and is_active(known[n], params, known)]:
            params |= {name: to_builtin(self._defaults[name]) for name in gaps}
        return params

    @cached_property
    def _settings(self) -> list[str]:
        """The modelled columns that say which experiment a row is. A price does not."""
        return [name for name in self._space.parameters if name != self._price] or list(self._space.parameters)

    def _find(self, params: Params) -> int | None:
        """The row of a trial that had none."""
        known = tuple(name for name in self._settings if name in params or name in self._old.parameters)
        if known not in self._indexes:
            unknown = [name for name in self._settings if name not in known]
            self._indexes[known] = _index(dict(enumerate(self._rows)), known, unknown)
        places = self._indexes[known].get(_key(params, known))
        return self._closest(places, params, known) if places else None

    def _closest(self, places: deque[int], params: Params, columns: Sequence[str]) -> int:
        """Of rows with equal values, the first that also has the same types, as one may have 1 and another 1.0."""
        wanted = {name: params[name] for name in columns if name in params}
        return next((i for i in places if is_subset(wanted, self._rows[i], typed=True)), places[0])

    @cached_property
    def _moved(self) -> dict[int, int]:
        """Pair old rows with new ones: equal rows, then those with another price, then those with equal settings."""
        old = {place: self._completed(row) for place, row in enumerate(self._old_rows)}
        new = dict(enumerate(self._rows))
        known = {name for row in old.values() for name in row}
        shared = list(known & {name for row in self._rows for name in row})
        unpriced = [name for name in shared if name != self._price]
        unknown = [name for name in self._settings if name not in known]
        moved = {}
        for columns in (shared, unpriced, [name for name in self._settings if name in known]):
            free = _index(new, columns, unknown)
            for place, row in list(old.items()):
                if places := free.get(_key(row, columns)):
                    moved[place] = self._closest(places, row, columns)
                    places.remove(moved[place])
                    del old[place], new[moved[place]]
        return moved


def runnable(space: Space, params: Params, row: int | None) -> CheckedParams | None:
    """A translated point as it would now run, or None if the space has no room for it."""
    if isinstance(space, Pool):
        return None if row is None else CheckedParams(dict(space.candidates[row]), row)
    known = space.parameters
    with suppress(InputError):  # `fill` puts a default back, unless it is one that cannot run
        given = {name: one for name, one in params.items() if name in known}
        return space.fill({n: one for n, one in given.items() if one != known[n].default or known[n].holds(one)})
    return None


def _index(rows: dict[int, Params], columns: Sequence[str], unknown: list[str]) -> dict[Hashable, deque[int]]:
    """Rows by their values in `columns`.

    An `unknown` column may only describe them. Where it tells apart rows that were one, none of them can be chosen.
    """
    places = defaultdict[Hashable, deque[int]](deque)
    for place, row in rows.items() if columns else ():
        places[_key(row, columns)].append(place)
    return {key: alike for key, alike in places.items() if len({_key(rows[i], unknown) for i in alike}) == 1}


def _key(params: Params, columns: Sequence[str]) -> Hashable:
    return value_key([params.get(name) for name in columns])
