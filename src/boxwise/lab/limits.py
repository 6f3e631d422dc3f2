"""Thresholds on other outcomes, such as purity>=95. The outcomes are kept in a trial's notes."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from boxwise.errors import InputError
from boxwise.sheets.cells import matching, read_number
from boxwise.values import finite_number


class Limit(NamedTuple):
    outcome: str
    is_floor: bool
    bound: float

    def __str__(self) -> str:
        return f"{self.outcome} {'>=' if self.is_floor else '<='} {self.bound:.12g}"


def parse_limit(text: str) -> Limit:
    found = re.fullmatch(r"\s*([^<>=\u2264\u2265]*[^<>=\u2264\u2265\s])\s*([<>]=?|[\u2264\u2265])\s*(.+?)\s*", text)
    if not found or (bound := read_number(found[3])) is None:
        raise InputError(f'--limit is {text!r}; write it as "purity>=95" or "waste<=2", with the quotation marks')
    return Limit(found[1], found[2][0] in ">\u2265", float(bound))


def constraints_of(notes: Any, limits: Sequence[Limit]) -> dict[str, float | None]:
    """Each is at most 0 when its limit is met, and None while its outcome is not known."""
    named = notes if isinstance(notes, dict) else {}
    constraints: dict[str, float | None] = {}
    for limit in limits:
        places = matching(limit.outcome, named)
        value = finite_number(list(named.values())[places[0]]) if places else None
        gap = None if value is None else limit.bound - value if limit.is_floor else value - limit.bound
        constraints[str(limit)] = gap
    return constraints
