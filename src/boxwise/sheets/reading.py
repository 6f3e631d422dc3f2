"""A sheet with named columns, found among whatever else its file holds."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from boxwise.errors import InputError, one_of
from boxwise.sheets.cells import (
    Habit,
    Numeral,
    fold,
    habit_of,
    is_absent,
    key,
    looks_numeric,
    matching,
    plain_number,
    read_number,
    without_unit,
)
from boxwise.sheets.grids import MOST_CELLS, Grid, Row, grids
from boxwise.spaces import Choice, Ordinal, Parameter
from boxwise.values import finite_number

File = str | os.PathLike[str]
Read = TypeVar("Read")

_MOST_NAMED = 8  # bad rows in one message
_LONGEST_NAME = 500  # characters
_ROUNDED = 1e-6  # by a spreadsheet, as a share of the number


class Sheet:
    """Columns are given by their place. Every row has a cell for each; a column without a name is named ""."""

    def __init__(
        self, path: Path, header: list[str], rows: list[Row], separator: str | None, wanted: Sequence[str]
    ) -> None:
        self.path, self.header, self.rows, self._separator = path, header, rows, separator
        self._wanted = set(wanted)  # so that T and t can both be columns, where both are expected
        self._habits: dict[int, set[Habit]] = {}
        self._spelt: dict[int, tuple[Parameter, dict[Any, list[Any]]]] = {}  # by the id of each parameter

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that one has."""
        for name in names:
            if places := matching(name, self.header):
                alike = [
                    one for one in self.header if key(one) == key(name) and (one == name or one not in self._wanted)
                ]
                if (count := max(len(places), len(alike))) > 1:
                    raise InputError(f"{self.path} has {count} columns named {name!r}; rename all but one")
                return places[0]
        return None

    def column(self, name: str) -> int:
        if (place := self.find(name)) is None:
            raise InputError(f"{self.path} has no column named {name!r}; {one_of(name, filter(None, self.header))}")
        return place

    def label(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def problem(self, row: Row, column: int | None, text: object) -> InputError:
        where = "" if column is None else f", column {self.header[column] or column + 1!r}"
        return InputError(f"{self.path}, row {row.number}{where}: {text}")

    @contextmanager
    def blaming(self, row: Row, column: int | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.problem(row, column, error) from None

    def each(self, read: Callable[[Row], Read], rows: Iterable[Row] | None = None) -> list[Read]:
        """Read every row, or explain the first bad one and name the others."""
        results, errors = [], dict[int, InputError]()
        for row in self.rows if rows is None else rows:
            try:
                results.append(read(row))
            except InputError as error:
                errors[row.number] = error
                if len(errors) > _MOST_NAMED:
                    break
        if errors:
            first, *others = errors
            listed = ", ".join(map(str, others)) + " and more" * (len(errors) > _MOST_NAMED)
            raise InputError(f"{errors[first]}. Check also row {listed}") if others else errors[first]
        return results

    def number(self, row: Row, column: int) -> int | float | None:
        """None if the cell holds no finite number."""
        if (number := plain_number(text := row.cells[column])) is not None or not looks_numeric(text):
            return number
        with self.blaming(row, column):
            return read_number(text, set() if isinstance(text, Numeral) else self._habits_in(column))

    def amount(self, row: Row, column: int | None) -> float | None:
        """A cost or a price, or None if there is none."""
        if column is None or is_absent(text := row.cells[column]):
            return None
        if (number := self.number(row, column)) is None or number < 0:
            raise self.problem(row, column, f"{text!r:.60} is no cost; write a number of 0 or more")
        return float(number)

    def check_percentages(self, column: int) -> None:
        """Beside 85%, a bare 0.62 may be 62% or 0.62%, unless other bare numbers show which."""
        if not any(row.cells[column].endswith("%") for row in self.rows):
            return
        numbers = [(row, number) for row in self.rows if (number := self.number(row, column))]
        bare = [(row, number) for row, number in numbers if not row.cells[column].endswith("%")]
        if bare and max(abs(number) for _, number in bare) < 1 < max(abs(number) for _, number in numbers):
            row, number = bare[0]
            problem = f"{row.cells[column]!r} stands among percentages; write {100 * number:g}% or {number:g}%"
            raise self.problem(row, column, problem)

    def typed(self, row: Row, column: int) -> Any:
        """A number, True or False where the cell is one, and otherwise its text. A code such as 007 is text."""
        text = row.cells[column]
        if (text[:1] != "0" or not text[1:2].isdigit()) and (number := self.number(row, column)) is not None:
            return number
        return {"true": True, "false": False}.get(text.lower(), text)

    def note(self, row: Row, column: int) -> Any:
        """Like `typed`, for a cell that nothing rests on: in doubt it stays text."""
        try:
            return self.typed(row, column)
        except InputError:
            return row.cells[column]

    def setting(self, row: Row, column: int, parameter: Parameter) -> Any:
        """The cell as the parameter spells it. It may yet lie outside the parameter's range or list."""
        text = row.cells[column]
        if not isinstance(parameter, Ordinal | Choice):
            if (number := self.number(row, column)) is not None:
                return number
            problem = f"{text!r:.60} is not a number" if text else "it is empty"
            raise self.problem(row, column, f"{problem}; write a value from {parameter}")
        spellings = self._spellings(parameter)
        for spelling in (text, (fold(text),)):
            if len(found := spellings.get(spelling, [])) == 1:
                return found[0]
        if not text:
            raise self.problem(row, column, f"it is empty; {one_of(None, parameter.values)}")
        number = self.number(row, column)
        near = [value for value in parameter.values if is_near(value, number) or _is_code_for(value, number)]
        return near[0] if len(near) == 1 else self.typed(row, column)

    def checked(self, row: Row, column: int, parameter: Parameter) -> Any:
        value = self.setting(row, column, parameter)
        with self.blaming(row, column):
            return parameter.check("it", value)

    def _spellings(self, parameter: Ordinal | Choice) -> dict[Any, list[Any]]:
        if id(parameter) not in self._spelt:
            spellings: dict[Any, list[Any]] = {}
            for value in parameter.values:
                for spelling in (str(value), (fold(str(value)),)):
                    spellings.setdefault(spelling, []).append(value)
            self._spelt[id(parameter)] = parameter, spellings
        return self._spelt[id(parameter)][1]

    def _habits_in(self, column: int) -> set[Habit]:
        if column not in self._habits:
            self._habits[column] = {habit for row in self.rows if (habit := habit_of(row.cells[column]))}
        return self._habits[column] or self._habits_anywhere

    @cached_property
    def _habits_anywhere(self) -> set[Habit]:
        # Where commas part the cells, "64,64" in another column is more likely a list than a number.
        cells = {cell for row in self.rows for cell in row.cells if not isinstance(cell, Numeral)}
        sure = (cell for cell in cells if self._separator != "," or "," not in cell[2:] or "." in cell)
        habits = {habit for cell in sure if (habit := habit_of(cell))}
        return habits or ({Habit.UNSURE} if self._separator == ";" else set())


def is_near(one: Any, other: Any, share: float = _ROUNDED) -> bool:
    """Whether two values are numbers that differ by no more than a spreadsheet's rounding."""
    numbers = finite_number(one), finite_number(other)
    return None not in numbers and math.isclose(one, other, rel_tol=share)


def _is_code_for(value: Any, number: float | None) -> bool:
    """Excel turns 007 into 7."""
    return isinstance(value, str) and number is not None and plain_number(value) == number


def read_sheet(file: File, wanted: Sequence[str] = (), tab: str | None = None) -> Sheet:
    """The header is the top row with most of the `wanted` names, and of those the one with most names at all."""
    path = Path(file)
    found = [grid for grid in grids(path) if grid.top]
    if tab is not None:
        tabs = [grid.tab or "" for grid in found]
        if not (found := [found[place] for place in matching(tab, tabs)]):
            raise InputError(f"{path} has no tab {tab!r}; {one_of(tab, tabs) if any(tabs) else 'leave out --tab'}")
    if not found:
        raise InputError(f"{path} is empty; give a sheet with a row of column names, and rows under it")
    keys = set(map(key, wanted))
    ranked = [((_hits(row, keys), grid.regularity, _names_in(row)), grid, row) for grid in found for row in grid.top]
    rank, grid, header = max(ranked, key=lambda entry: entry[0])
    if len(tabs_alike := {other.tab: 0 for (hits, _, names), other, _ in ranked if hits == rank[0] and names > 1}) > 1:
        raise InputError(f"{path} has several tabs that could be meant; add --tab, and {one_of(None, tabs_alike)}")
    return _under(path, grid, header, wanted)


def _hits(row: Row, keys: set[str]) -> int:
    names = [cell for cell in row.cells if len(cell) <= _LONGEST_NAME]
    return len(keys & {key(spelling) for name in names for spelling in (name, without_unit(name))})


def _names_in(row: Row) -> int:
    return sum(bool(cell) and not looks_numeric(cell) for cell in row.cells)


def _under(path: Path, grid: Grid, header: Row, wanted: Sequence[str]) -> Sheet:
    names = [" ".join(name.split()) for name in header.cells]

    def is_data(row: Row) -> bool:
        is_comment = row.cells[0].startswith("#") and not any(row.cells[1:]) and len(names) > 1
        return row.number > header.number and not is_comment and row.cells != header.cells

    rows = list(filter(is_data, grid.rows))
    for row in rows:
        if grid.separator and any(row.cells[len(names) :]):
            remedy = f"name every column, and put quotation marks around any cell that has {grid.separator!r} in it"
            raise InputError(f"{path}, row {row.number} has more cells than the header; {remedy}")
        while len(row.cells) > len(names) and not row.cells[-1]:
            row.cells.pop()
    width = max([len(names), *(len(row.cells) for row in rows)])
    if width * len(rows) > MOST_CELLS:
        raise InputError(f"{path} has over {MOST_CELLS:,} cells; keep only the rows and columns that you need")
    for cells in (names, *(row.cells for row in rows)):
        cells += [""] * (width - len(cells))
    return Sheet(path, names, rows, grid.separator, wanted)
