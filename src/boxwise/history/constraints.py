"""A study's limits on measured outcomes, such as memory<=300, and how a trial stands against them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from boxwise.errors import InputError
from boxwise.values import finite_number, parse_number

HUGE = 1e300  # stands for infinity, which JSON cannot hold

Measured = dict[str, float | None]  # by name; None where the measurement gave no number

_WRITTEN = re.compile(r"([^<>=\u2264\u2265]+)([<>]=?|[\u2264\u2265])(.+)")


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
    """`read_number` reads the bound. A bound itself is allowed, so `<` means the same as `<=`."""
    found = _WRITTEN.fullmatch(text.strip()) if isinstance(text, str) else None
    if not found or (bound := finite_number(read_number(found[3].strip()))) is None:
        raise InputError(
            f"constraint is {text!r:.100}; write NAME<=NUMBER or NAME>=NUMBER, as in 'memory<=300', with the quotes"
        )
    return Constraint(found[1].strip(), found[2][0] in ">\u2265", bound)


def excesses(constraints: Iterable[Constraint], outcomes: Mapping[str, float | None]) -> Measured:
    """By how much each constrained outcome is past its limits. One that is not in `outcomes` is left out."""
    found: Measured = {}
    for constraint in constraints:
        if (name := constraint.outcome) in outcomes:
            value, earlier = outcomes[name], found.get(name)
            found[name] = (
                None if value is None else max(constraint.excess(value), -math.inf if earlier is None else earlier)
            )
    return found


class Reporting:
    """Tells a constraint that the objective began to report part way from one that it reports only at times.

    A trial that leaves a constraint out has met it: some objectives report one only when it is broken, or only where
    it applies. But if every result since some trial has it, the results before that trial did not measure it.
    """

    _CONVINCING = 3  # broken in this many results in a row, it is no longer taken to be reported only when broken

    def __init__(self) -> None:
        self.since: dict[str, int] = {}  # for each constraint that began part way, the results before its first
        self._results: dict[int, int] = {}  # each result's place in the order in which they came
        self._first: dict[str, int] = {}  # of the constraints that no result has left out since
        self._seen: set[str] = set()

    def add(self, number: int, reported: Measured) -> bool:
        """Take in a complete trial. True if that changes what earlier ones are missing."""
        if number in self._results:  # a correction, after which a constraint may no longer be in every result
            place, before = self._results[number], self.since
            self._first = {name: first for name, first in self._first.items() if name in reported or place < first}
            self.since = {name: first for name, first in before.items() if name in self._first}
            return self.since != before
        place = self._results[number] = len(self._results)
        if not (reported or self._first):
            return False
        self._first = {
            name: self._first.get(name, place) for name in reported if name in self._first or name not in self._seen
        }
        self._seen.update(reported)
        before = self.since
        self.since = {
            name: first
            for name, first in self._first.items()
            if first and (name in before or _is_met(reported[name]) or place - first + 1 >= self._CONVINCING)
        }
        return self.since != before

    def missing(self, number: int) -> list[str]:
        """The constraints that began to be reported after this result."""
        return [name for name, first in self.since.items() if self._results.get(number, first) < first]


def _is_met(excess: float | None) -> bool:
    return excess is not None and excess <= 0
