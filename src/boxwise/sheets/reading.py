"""Finding the table in a file, and reading its cells as numbers, costs and parameter values."""

import math
import os
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from boxwise.errors import InputError, one_of
from boxwise.sheets.cells import (
    Notation,
    NumericCell,
    UnsavedFormula,
    column_key,
    escape_formulas,
    is_absent,
    is_unit,
    literal_in,
    looks_numeric,
    marks_in,
    match_names,
    may_be_list,
    may_be_thousands,
    normalize_text,
    plain_number,
    read_number,
    without_unit,
)
from boxwise.sheets.grids import MAX_CELLS, MAX_ROWS, Grid, Row, grids
from boxwise.sheets.names import COST_NAMES, names_a_summary
from boxwise.sheets.option_names import option
from boxwise.spaces import Choice, Ordinal, Parameter
from boxwise.values import finite_number

File = str | os.PathLike[str]
Read = TypeVar("Read")
_Kind = Literal["numbers", "lists", "unclear"]

_MAX_REPORTED_ROWS = 8  # bad rows in one message
_MAX_NAME_LENGTH = 500  # characters
_ROUNDING_TOLERANCE = 1e-6  # relative error of a spreadsheet's rounding


class _Marks(NamedTuple):
    """The marks seen in a cell that looks like a number. Each is "" if the cell does not show it."""

    column: int
    decimal: str
    group: str
    may_be_list: bool


class Sheet:
    """A table whose columns are addressed by index.

    Every row has a cell for each column, and an unnamed column has the name "".
    """

    def __init__(
        self, path: Path, header: list[str], rows: list[Row], separator: str | None, wanted: Sequence[str]
    ) -> None:
        self.path, self.header, self.rows, self._separator = path, header, rows, separator
        self.remark_rows: list[int] = []  # the numbers of the rows that are left out as remarks
        self._wanted = set(wanted)  # so that T and t can both be columns, where both are expected
        self._kinds: dict[int, _Kind] = {}  # by column
        self._notations: dict[int, Notation] = {}  # by column
        self._spelling_cache: dict[int, tuple[Parameter, dict[Any, list[Any]]]] = {}  # by the id of each parameter

    def find(self, *names: str) -> int | None:
        """The index of the first of these names that is a column, or None."""
        for name in names:
            if indices := match_names(name, self.header):
                alike = [
                    one
                    for one in self.header
                    if column_key(one) == column_key(name) and (one == name or one not in self._wanted)
                ]
                if (count := max(len(indices), len(alike))) > 1:
                    raise InputError(f"{self.path} has {count} columns named {name!r}; rename all but one")
                return indices[0]
        return None

    def column(self, name: str) -> int:
        if (index := self.find(name)) is None:
            raise InputError(f"{self.path} has no column named {name!r}; {one_of(name, filter(None, self.header))}")
        return index

    def add_columns(self, names: list[str], cells: list[list[str]]) -> None:
        _check_cell_count(self.path, len(self.header) + len(names), len(self.rows))
        self.header += names
        for row, more in zip(self.rows, cells, strict=True):
            row.cells.extend(more)

    def label(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def problem(self, row: Row, column: int | None, text: object) -> InputError:
        where = "" if column is None else f", column {self.header[column] or column + 1!r}"
        return InputError(f"{self.path}, row {row.number}{where}: {text}")

    @contextmanager
    def locate_errors(self, row: Row, column: int | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.problem(row, column, error) from None

    def each(self, read: Callable[[Row], Read], rows: Iterable[Row] | None = None) -> list[Read]:
        """Apply `read` to every row. If some fail, raise the first error and list the other rows' numbers."""
        results, errors = [], dict[int, InputError]()
        for row in self.rows if rows is None else rows:
            try:
                results.append(read(row))
            except InputError as error:
                errors[row.number] = error
                if len(errors) > _MAX_REPORTED_ROWS:
                    break
        if errors:
            first, *others = errors
            listed = ", ".join(map(str, others)) + " and more" * (len(errors) > _MAX_REPORTED_ROWS)
            raise InputError(f"{errors[first]}. Also check row {listed}") if others else errors[first]
        return results

    def text(self, row: Row, column: int) -> str:
        """The cell's text. Raises for a formula that has no saved value."""
        if isinstance(text := row.cells[column], UnsavedFormula):
            remedy = "open the file in Excel or LibreOffice, recalculate and save it; or write the value there"
            raise self.problem(row, column, f"the formula {text!r:.60} has no saved value; {remedy}")
        return text

    def number(self, row: Row, column: int) -> int | float | None:
        """The cell as a finite number, or None if it is not one."""
        if (number := plain_number(text := self.text(row, column))) is not None or not looks_numeric(text):
            return number
        with self.locate_errors(row, column):
            return read_number(text) if isinstance(text, NumericCell) else read_number(text, self._notation_for(column))

    def amount(self, row: Row, column: int | None, what: str = "cost") -> float | None:
        """A number of 0 or more, such as a price, or None if there is none."""
        if column is None or is_absent(text := row.cells[column]):
            return None
        if (number := self.number(row, column)) is None or number < 0:
            raise self.problem(row, column, f"{text!r:.60} is not a valid {what}; write a number of 0 or more")
        return float(number)

    def check_percentages(self, column: int) -> None:
        """Reject a bare 0.62 next to 85%. It may mean 62% or 0.62%, unless other bare numbers show which."""
        if not any(row.cells[column].endswith("%") for row in self.rows):
            return
        numbers = [(row, number) for row in self.rows if (number := self.number(row, column))]
        bare = [(row, number) for row, number in numbers if not row.cells[column].endswith("%")]
        if bare and max(abs(number) for _, number in bare) < 1 < max(abs(number) for _, number in numbers):
            row, number = bare[0]
            problem = f"{row.cells[column]!r} has no % sign, but other rows do; write {100 * number:g}% or {number:g}%"
            raise self.problem(row, column, problem)

    def typed(self, row: Row, column: int) -> Any:
        """A number, True or False where the cell is one, and otherwise its text. 007 is text, and 64,32 may be."""
        text = self.text(row, column)
        is_code = text[:1] == "0" and text[1:2].isdigit()
        if not is_code and not self._is_list(row, column) and (number := self.number(row, column)) is not None:
            return number
        return {"true": True, "false": False}.get(text.lower(), text)

    def note(self, row: Row, column: int) -> Any:
        """Like `typed`, but an ambiguous cell stays text, because the search does not depend on notes."""
        try:
            return self.typed(row, column)
        except InputError:
            return str(row.cells[column])

    def parameter_value(self, row: Row, column: int, parameter: Parameter) -> Any:
        """The cell as a value of `parameter`. It is not checked against the parameter's range or choices."""
        text = self.text(row, column)
        if not isinstance(parameter, Ordinal | Choice):
            if (number := self.number(row, column)) is not None:
                return number
            problem = f"{text!r:.60} is not a number" if text else "it is empty"
            raise self.problem(row, column, f"{problem}; write a value from {parameter}")
        spellings = self._spellings(parameter)
        for spelling in (text, (normalize_text(text),)):
            if len(found := spellings.get(spelling, [])) == 1:
                return found[0]
        if not text:
            raise self.problem(row, column, f"it is empty; {one_of(None, parameter.values)}")
        number = self.number(row, column)
        near = [value for value in parameter.values if is_near(value, number) or _is_code_for(value, number)]
        if len(near) == 1:
            return near[0]
        is_numeric = number is not None and None not in map(finite_number, parameter.values)
        return number if is_numeric else literal_in(text) if text[0] in "([{" else self.typed(row, column)

    def checked(self, row: Row, column: int, parameter: Parameter) -> Any:
        value = self.parameter_value(row, column, parameter)
        with self.locate_errors(row, column):
            return parameter.check("it", value)

    def _spellings(self, parameter: Ordinal | Choice) -> dict[Any, list[Any]]:
        if id(parameter) not in self._spelling_cache:
            spellings: dict[Any, list[Any]] = {}
            for value in parameter.values:
                text = str(value)
                for spelling in {
                    text,
                    (normalize_text(text),),
                    (normalize_text(escape_formulas(text).removeprefix("'")),),
                }:
                    spellings.setdefault(spelling, []).append(value)
            self._spelling_cache[id(parameter)] = parameter, spellings
        return self._spelling_cache[id(parameter)][1]

    def _is_list(self, row: Row, column: int) -> bool:
        """Whether the cell is a list, such as the layer sizes 64,32. Raises if it could also be one large number."""
        text = row.cells[column]
        if plain_number(text) is not None or not looks_numeric(text):
            return False
        if column not in self._kinds:
            self._kinds[column] = self._kind_of(column)
        if self._kinds[column] == "unclear":
            number = self.number(row, column)  # this raises if 1,234 could be a fraction
            raise self.problem(row, column, f"{text!r} could be one number or a list; write {number}, or [{text}]")
        return self._kinds[column] == "lists"

    def _kind_of(self, column: int) -> _Kind:
        cells = [row.cells[column] for row in self.rows if not row.cells[column].isdigit()]
        # Between semicolons, a cost such as 2,5 shows that some of the file was typed with decimal commas.
        costs = {index for name in COST_NAMES for index in match_names(name, self.header)}
        has_commas = self._separator == ";" and any(one.decimal == "," and one.column in costs for one in self._marks)
        lists = {cell for cell in cells if may_be_list(cell, "," if has_commas else self._notation.decimal_mark)}
        if not all(map(looks_numeric, lists)):
            return "lists"
        if not lists or any(looks_numeric(cell) for cell in cells if cell not in lists):
            return "numbers"
        return "unclear" if all(map(may_be_thousands, lists)) else "lists"

    def _notation_for(self, column: int) -> Notation:
        """How to read 1,234 in this column.

        A cell such as 64,64 in another column may be a list, so it is not enough to decide. Semicolons between the
        cells are enough, because spreadsheets use them where the comma is the decimal mark.
        """
        if column not in self._notations:
            whole = self._notation
            sure = self._vote(
                one for one in self._marks if one.column == column or not one.may_be_list or self._separator == ";"
            )
            decimal_mark = whole.decimal_mark if whole.decimal_mark == sure.decimal_mark else None
            self._notations[column] = Notation(decimal_mark, sure.group_marks)
        return self._notations[column]

    @cached_property
    def _notation(self) -> Notation:
        return self._vote(self._marks)

    @cached_property
    def _marks(self) -> set[_Marks]:
        cells = {(column, type(cell), cell) for row in self.rows for column, cell in enumerate(row.cells)}
        return {
            _Marks(column, *marks, may_be_list=cell[:1] != "0" and may_be_list(cell, "."))
            for column, _, cell in cells
            if any(marks := marks_in(cell))
        }

    def _vote(self, evidence: Iterable[_Marks]) -> Notation:
        """One notation for the file. The wanted columns count first, since the others may hold any text."""
        wanted = {column for name in self._wanted for column in match_names(name, self.header)}
        decimal_marks, group_marks = set(), set()
        for one in evidence:
            # In a comma-separated file, or as text in a workbook, 64,32 is more likely a list than a fraction.
            is_weak = one.may_be_list and one.column not in wanted and self._separator in (",", None)
            if one.decimal and not is_weak:
                decimal_marks.add((one.column in wanted, one.decimal == ".", one.decimal))
            group_marks |= set(one.group)
        if decimal_marks:
            return Notation(max(decimal_marks)[-1], frozenset(group_marks))  # a point wins: commas also occur in lists
        has_points = self._separator == "," or (self._separator != ";" and "." not in group_marks)
        return Notation("." if has_points else None, frozenset(group_marks))


def is_near(one: Any, other: Any, rel_tol: float = _ROUNDING_TOLERANCE) -> bool:
    """Whether two values are numbers that differ by no more than a spreadsheet's rounding."""
    numbers = finite_number(one), finite_number(other)
    return None not in numbers and math.isclose(one, other, rel_tol=rel_tol)


def _is_code_for(value: Any, number: float | None) -> bool:
    """Excel turns 007 into 7."""
    return isinstance(value, str) and number is not None and plain_number(value) == number


def read_sheet(
    file: File, wanted: Sequence[str] = (), tab: str | None = None, max_rows: int = MAX_ROWS, hints: Sequence[str] = ()
) -> Sheet:
    """Read a file's table.

    The header is the top row that has the most `wanted` names and `hints`; ties go to the row with the most text cells.
    """
    path = Path(file)
    found = [grid for grid in grids(path, max_rows) if grid.top]
    if tab is not None:
        tabs = [grid.tab or "" for grid in found]
        if not (found := [found[index] for index in match_names(tab, tabs)]):
            remedy = one_of(tab, tabs) if any(tabs) else f"remove {option('tab', tab)}"
            raise InputError(f"{path} has no tab {tab!r}; {remedy}")
    if not found:
        raise InputError(f"{path} is empty; give a sheet with a row of column names, and rows under it")
    keys = set(map(column_key, [*wanted, *hints]))
    ranked = [
        ((_count_wanted(row, keys), grid.regularity, _count_names(row)), grid, row)
        for grid in found
        for row in grid.top
    ]
    rank, grid, header = max(ranked, key=lambda entry: entry[0])
    if len(tied_tabs := {other.tab: 0 for (hits, _, names), other, _ in ranked if hits == rank[0] and names > 1}) > 1:
        raise InputError(f"{path} has several tabs that fit; choose with {option('tab')}; {one_of(None, tied_tabs)}")
    return _sheet_below(path, grid, header, wanted)


def _count_wanted(row: Row, keys: set[str]) -> int:
    names = [cell for cell in row.cells if len(cell) <= _MAX_NAME_LENGTH]
    return len(keys & {column_key(spelling) for name in names for spelling in (name, without_unit(name))})


def _count_names(row: Row) -> int:
    return sum(bool(cell) and not looks_numeric(cell) for cell in row.cells)


def _sheet_below(path: Path, grid: Grid, header: Row, wanted: Sequence[str]) -> Sheet:
    names = [" ".join(name.split()) for name in header.cells]

    def is_data(row: Row) -> bool:
        is_comment = row.cells[0].startswith(("#", "```")) and not any(row.cells[1:]) and len(names) > 1
        return row.number > header.number and not is_comment and row.cells != header.cells

    rows, remarks = list[Row](), list[int]()
    for row in filter(is_data, grid.rows):
        if _is_remark(row, len(names)) or (not rows and _is_units(row)):
            remarks.append(row.number)
        else:
            rows.append(row)
    for row in rows:
        if grid.separator and any(row.cells[len(names) :]):
            remedy = f"name every column, and put quotation marks around any cell that has {grid.separator!r} in it"
            raise InputError(f"{path}, row {row.number} has more cells than the header; {remedy}")
        while len(row.cells) > len(names) and not row.cells[-1]:
            row.cells.pop()
    width = max([len(names), *(len(row.cells) for row in rows)])
    _check_cell_count(path, width, len(rows))
    for cells in (names, *(row.cells for row in rows)):
        cells += [""] * (width - len(cells))
    sheet = Sheet(path, names, rows, grid.separator, wanted)
    sheet.remark_rows = remarks
    for index in range(len(header.cells)):
        sheet.text(header, index)
    _check_no_summary_row(sheet)
    return sheet


def _is_remark(row: Row, width: int) -> bool:
    """Whether it is a heading or footnote: some words in the first cell, and nothing else."""
    return width > 2 and " " in row.cells[0] and not any(row.cells[1:]) and not looks_numeric(row.cells[0])


def _is_units(row: Row) -> bool:
    return all(is_absent(cell) or is_unit(cell) for cell in row.cells) and any(map(is_unit, row.cells))


def _check_cell_count(path: Path, width: int, height: int) -> None:
    if width * height > MAX_CELLS:
        raise InputError(f"{path} has over {MAX_CELLS:,} cells; keep only the rows and columns that you need")


def _check_no_summary_row(sheet: Sheet) -> None:
    """Reject a total or average in the last rows.

    A word such as "mean" can also be a parameter's value, so the row must hold a sum or mean of the numbers above,
    and either no other number or a gap that no row above has.
    """
    for index in range(max(len(sheet.rows) - 4, 2), len(sheet.rows)):
        row, above = sheet.rows[index], sheet.rows[:index]
        first = next(column for column, cell in enumerate(row.cells) if cell)
        if not names_a_summary(label := row.cells[first]) or any(one.cells[first] == label for one in above):
            continue
        has_gap = any(not cell and all(one.cells[column] for one in above) for column, cell in enumerate(row.cells))
        sums = [_sums_up(sheet, row, above, column) for column, cell in enumerate(row.cells) if looks_numeric(cell)]
        if True in sums and (has_gap or False not in sums):
            problem = "it is a total or average of the rows above; delete it, or move it up if it is a trial"
            raise sheet.problem(row, None, problem)


def _sums_up(sheet: Sheet, row: Row, above: list[Row], column: int) -> bool | None:
    """Whether the cell is the sum, mean or median of those above. None if they are all equal to it."""
    numbers = [number for one in above if (number := finite_number(sheet.note(one, column))) is not None]
    if (value := finite_number(sheet.note(row, column))) is None or set(numbers) <= {value}:
        return None
    return any(
        math.isclose(value, summary(numbers), rel_tol=0.01) for summary in (sum, statistics.fmean, statistics.median)
    )
