"""A study's limits on measured outcomes, such as memory<=300, and whether a trial meets them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from boxwise.errors import InputError
from boxwise.values import finite_number, parse_number

MAX_FINITE = 1e300  # stands for infinity, which JSON cannot hold

Measured = dict[str, float | None]  # by name; None where the measurement gave no number

_SYNTAX = re.compile(r"([^<>=\u2264\u2265]+)([<>]=?|[\u2264\u2265])(.+)")


class Constraint(NamedTuple):
    outcome: str
    is_floor: bool
    bound: float

    def __str__(self) -> str:
        return f"{self.outcome} {'>=' if self.is_floor else '<='} {repr(self.bound).removesuffix('.0')}"

    def excess(self, value: float) -> float:
        """At most 0 where the constraint is met."""
        return self.bound - value if self.is_floor else value - self.bound


def parse_constraint(text: str, read_number: Callable[[str], float | None] = parse_number) -> Constraint:
    """Parse text such as `memory<=300`. The bound itself is always allowed, so `<` means the same as `<=`."""
    found = _SYNTAX.fullmatch(text.strip()) if isinstance(text, str) else None
    if not found or (bound := finite_number(read_number(found[3].strip()))) is None:
        raise InputError(
            f"constraint is {text!r:.100}; write NAME<=NUMBER or NAME>=NUMBER, as in 'memory<=300', with the quotes"
        )
    return Constraint(found[1].strip(), found[2][0] in ">\u2265", bound)


def excesses(constraints: Iterable[Constraint], outcomes: Mapping[str, float | None]) -> Measured:
    """How far each constrained outcome exceeds its limits. An outcome that is not in `outcomes` is left out."""
    found: Measured = {}
    for constraint in constraints:
        if (name := constraint.outcome) in outcomes:
            value, earlier = outcomes[name], found.get(name)
            found[name] = (
                None if value is None else max(constraint.excess(value), -math.inf if earlier is None else earlier)
            )
    return found


class LateConstraints:
    """Finds constraints that the objective started to report partway through the study.

    A trial that leaves a constraint out has met it: some objectives report one only when it is broken, or only where
    it applies. But if every result since some trial has it, the results before that trial did not measure it.
    """

    _MIN_BROKEN_STREAK = 3  # after this many broken results in a row, assume that it is always reported

    def __init__(self) -> None:
        self.since: dict[str, int] = {}  # for each constraint that started late, the number of earlier results
        self._results: dict[int, int] = {}  # by trial number, the result's position in order of arrival
        self._first: dict[str, int] = {}  # position of the first report, if every later result has it too
        self._seen: set[str] = set()

    def add(self, number: int, reported: Measured) -> bool:
        """Add a complete trial. Returns True if this changes which constraints earlier trials are missing."""
        if number in self._results:  # a correction, after which a constraint may no longer be in every result
            position, before = self._results[number], self.since
            self._first = {name: first for name, first in self._first.items() if name in reported or position < first}
            self.since = {name: first for name, first in before.items() if name in self._first}
            return self.since != before
        position = self._results[number] = len(self._results)
        if not (reported or self._first):
            return False
        self._first = {
            name: self._first.get(name, position) for name in reported if name in self._first or name not in self._seen
        }
        self._seen.update(reported)
        before = self.since
        self.since = {
            name: first
            for name, first in self._first.items()
            if first and (name in before or _is_met(reported[name]) or position - first + 1 >= self._MIN_BROKEN_STREAK)
        }
        return self.since != before

    def missing(self, number: int) -> list[str]:
        """The constraints that began to be reported after this result."""
        return [name for name, first in self.since.items() if self._results.get(number, first) < first]


def _is_met(excess: float | None) -> bool:
    return excess is not None and excess <= 0
