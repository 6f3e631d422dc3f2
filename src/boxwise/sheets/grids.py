"""A file as rows of text, before it is known which row is the header."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from boxwise.errors import InputError
from boxwise.sheets.cells import FORMULA, Numeral

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 1_000_000, 5_000, 20_000_000
LARGEST_FILE = 200_000_000  # bytes, and for a workbook when unpacked
TOP = 100  # rows in which to look for the header

_SEPARATORS = ",;\t|"
_OTHER_KINDS = {".xls", ".xlsb", ".ods", ".numbers"}


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]


class Grid(NamedTuple):
    """One way to read a file: a tab of a workbook, or a text file split at one separator."""

    top: list[Row]
    rows: Iterator[Row]  # all of them, read only if this grid is chosen
    tab: str | None = None
    separator: str | None = None

    @property
    def regularity(self) -> int:
        """How many of the top rows have one width, which is most under the right separator."""
        widths = Counter(len(row.cells) for row in self.top if len(row.cells) > 1)
        return max(widths.values(), default=0) if self.separator else 0


def grids(path: Path) -> list[Grid]:
    try:
        if path.suffix.lower() in _OTHER_KINDS:
            raise InputError(f"{path} is a kind of file that boxwise does not read; save it as .xlsx or .csv")
        _check_size(path, path.stat().st_size)
        content = path.read_bytes()
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _tabs(path, content)
        text = content.decode("utf-8-sig")
    except PermissionError:
        raise InputError(f"{path} is locked or may not be read; close it in Excel, and try again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx") from None
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE))  # a learning curve is one long cell
    return [_split(path, text, separator) for separator in _SEPARATORS]


def _check_size(path: Path, size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"{path} holds over {LARGEST_FILE // 10**6} MB; keep only the rows and columns that you need")


def _split(path: Path, text: str, separator: str) -> Grid:
    def lines(strict: bool) -> Iterator[list[str]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
        count = 0
        try:
            for cells in reader:
                count += 1
                yield cells
        except csv.Error as error:
            raise InputError(f"{path}, row {count + 1}: a quotation mark is out of place ({error}); mend it") from None

    return Grid(list(islice(_rows(path, lines(False)), TOP)), _rows(path, lines(True)), separator=separator)


def _tabs(path: Path, content: bytes) -> list[Grid]:
    import openpyxl

    damaged = f"{path} is damaged, has a password or is no .xlsx file; open it, and save it again as .xlsx or .csv"

    def lines(tab: Any) -> Iterator[list[str]]:
        tab.reset_dimensions()  # some programs state a wrong size
        try:
            for cells in tab.iter_rows():
                yield [_text(cell) for cell in cells]
        except Exception:  # openpyxl lets out whatever its parsers raise
            raise InputError(damaged) from None

    with suppress(zipfile.BadZipFile), closing(zipfile.ZipFile(io.BytesIO(content))) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts that are not read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    except Exception:
        raise InputError(damaged) from None
    shown = [tab for tab in book.worksheets if tab.sheet_state == "visible"]
    return [Grid(list(islice(_rows(path, lines(tab)), TOP)), _rows(path, lines(tab)), tab.title) for tab in shown]


def _text(cell: Any) -> str:
    """What the cell shows, at full precision. Excel stores a typed 85% as 0.85."""
    if type(value := cell.value) not in (int, float):
        return "" if value is None else str(value)
    if "%" in cell.number_format and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return Numeral(f"{Decimal(repr(value)).scaleb(2):f}%")
    return Numeral(repr(value))


def _rows(path: Path, lines: Iterable[list[str]]) -> Iterator[Row]:
    """Those that are not empty."""
    rows = size = 0
    for number, cells in enumerate(lines, 1):
        size += len(cells)
        if is_filled := bool("".join(cells).strip()):
            rows += 1
        if rows > MOST_ROWS + TOP or size > MOST_CELLS or number > 2 * MOST_ROWS or any(cells[MOST_COLUMNS:]):
            raise InputError(
                f"{path} has over {MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells; "
                "keep only those that you need"
            )
        if is_filled:
            yield Row(number, [_as_typed(cell) for cell in cells])


def _as_typed(cell: str) -> str:
    if isinstance(cell, Numeral):
        return cell
    cell = cell.strip()
    return cell[1:].strip() if cell[:1] == "'" and FORMULA.match(cell) else cell
