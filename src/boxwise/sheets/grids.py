"""Reading a file as rows of text, before the header row is known."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from boxwise.errors import InputError
from boxwise.sheets.cells import SPREADSHEET_FORMULA, NumericCell, UnsavedFormula, flatten_record

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 1_000_000, 5_000, 20_000_000
MAX_FILE_BYTES = 200_000_000  # also applies to a workbook's uncompressed size
HEADER_SEARCH_ROWS = 100  # rows in which to look for the header

_SEPARATORS = ",;\t|"
_UNSUPPORTED_SUFFIXES = {".xls", ".xlsb", ".ods", ".numbers"}
_ESCAPE = re.compile(r"_x(00[01][0-9a-f]|0020|005f)_", re.IGNORECASE)  # how xlsx stores a carriage return, and the like
_FILLED_ROW = re.compile(rb"[^>]</(?:v|t></is)></c>(?:<c [^>]*/>)*</row>")
_JSON_RECORD = re.compile(r'\s*+\[?\s*+\{\s*"[^"\n]*"\s*:')
_STALE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]


class Grid(NamedTuple):
    """One way to read a file: a tab of a workbook, a text file split at one separator, or JSON records."""

    top: list[Row]
    rows: Iterator[Row]  # all rows; read only if this grid is chosen
    tab: str | None = None
    separator: str | None = None

    @property
    def regularity(self) -> int:
        """How many of the top rows have the same width. It is highest for the right separator."""
        widths = Counter(len(row.cells) for row in self.top if len(row.cells) > 1)
        return max(widths.values(), default=0) if self.separator else 0


def grids(path: Path, max_rows: int) -> list[Grid]:
    try:
        if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
            raise InputError(f"{path} has a format that boxwise cannot read; save it as .xlsx or .csv")
        _check_size(path, path.stat().st_size)
        content = path.read_bytes()
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _workbook_grids(path, content, max_rows)
        text = content.decode(json.detect_encoding(content))  # UTF-8, or the UTF-16 of Excel's "Unicode Text"
    except PermissionError:
        raise InputError(f"{path} is locked or may not be read; close it in Excel, and try again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx") from None
    if _JSON_RECORD.match(text) or path.suffix.lower() in (".json", ".jsonl"):
        return [_json_grid(path, text, max_rows)]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))  # a learning curve is one long cell
    return [_text_grid(path, content, separator, max_rows) for separator in _SEPARATORS]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} holds over {MAX_FILE_BYTES // 10**6} MB; keep only the rows and columns that you need"
        )


def _too_large(path: Path, max_rows: int) -> InputError:
    return InputError(
        f"{path} has over {max_rows:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells; "
        "keep only those that you need"
    )


def _text_grid(path: Path, content: bytes, separator: str, max_rows: int) -> Grid:
    def lines(strict: bool) -> Iterator[list[str]]:
        text = io.TextIOWrapper(io.BytesIO(content), encoding=json.detect_encoding(content), newline="")
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        count = 0
        try:
            for cells in reader:
                count += 1
                yield cells
        except csv.Error as error:
            raise InputError(f"{path}, row {count + 1}: a quotation mark is out of place ({error}); fix it") from None

    def rows() -> Iterator[Row]:
        deque(_non_empty_lines(path, lines(True), max_rows), maxlen=0)  # a quick pass checks the limits
        yield from _rows(path, lines(True), max_rows)

    return Grid(list(islice(_rows(path, lines(False), max_rows), HEADER_SEARCH_ROWS)), rows(), separator=separator)


def _json_grid(path: Path, text: str, max_rows: int) -> Grid:
    """Each object is a row, and the header lists every key."""
    records, names = dict[int, dict[str, str]](), dict[str, str]()
    try:
        for number, record in _json_records(text):
            names |= records.setdefault(number, flatten_record(record))
            if len(records) > max_rows or len(names) > MAX_COLUMNS or len(names) * len(records) > MAX_CELLS:
                raise _too_large(path, max_rows)
    except InputError:
        raise
    except (ValueError, AttributeError, RecursionError):
        where = f", after row {max(records)}" if records else ""
        raise InputError(f"{path}{where}: give a JSON list of objects, or one whole object on each line") from None
    rows = (Row(number, [record.get(name, "") for name in names]) for number, record in records.items())
    return Grid([Row(0, list(names))] if names else [], (row for row in rows if any(row.cells)))


def _json_records(text: str) -> Iterator[tuple[int, Any]]:
    if text.lstrip().startswith("["):
        return enumerate(json.loads(text), 1)
    return ((number, json.loads(line)) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _workbook_grids(path: Path, content: bytes, max_rows: int) -> list[Grid]:
    import openpyxl

    @cache
    def book(values: bool) -> Any:
        """openpyxl gives either the saved values or the formulas."""
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts that are not read
            return openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=values, keep_links=False)

    def cells_of(title: str, values: bool) -> Iterator[tuple[int, Any]]:
        tab = book(values)[title]
        tab.reset_dimensions()  # some programs state a wrong size
        yield from enumerate(tab.iter_rows())

    def lines(title: str) -> Iterator[list[str]]:
        formulas = cells_of(title, values=False)  # read only as far as some cell needs it
        with _reading_workbook(path):
            for number, cells in cells_of(title, values=True):
                texts = [_text(cell) for cell in cells]
                if unsure := [index for index, cell in enumerate(cells) if _may_be_unsaved(cell, is_stale)]:
                    written = next(row for other, row in formulas if other == number)
                    for index in (index for index in unsure if written[index].data_type == "f"):
                        texts[index] = UnsavedFormula(getattr(written[index].value, "text", written[index].value))
                yield texts

    def rows(title: str) -> Iterator[Row]:
        with _reading_workbook(path), book(True)[title]._get_source() as xml:  # parsing so many rows takes a minute
            if sum(1 for _ in _FILLED_ROW.finditer(xml.read())) > max_rows + 1:
                raise _too_large(path, max_rows)
        yield from _rows(path, lines(title), max_rows)

    with _reading_workbook(path), zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        is_stale = any(_STALE.search(archive.read(name)) for name in archive.namelist() if name == "xl/workbook.xml")
        visible = [tab.title for tab in book(True).worksheets if tab.sheet_state == "visible"]
    return [
        Grid(list(islice(_rows(path, lines(title), max_rows), HEADER_SEARCH_ROWS)), rows(title), title)
        for title in visible
    ]


@contextmanager
def _reading_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception:  # openpyxl passes on any exception from its parsers
        problem = "is damaged, has a password or is not an .xlsx file"
        raise InputError(f"{path} {problem}; open it, and save it again as .xlsx or .csv") from None


def _may_be_unsaved(cell: Any, is_stale: bool) -> bool:
    """Whether the cell may be a formula without a saved value.

    Scripts save no value, or save 0 and mark the workbook as stale. A saved "" has the type str.
    """
    if cell.value is None:
        return hasattr(cell, "row") and cell.data_type != "str"  # a cell that the file does not list has no row
    return is_stale and cell.value == 0


def _text(cell: Any) -> str:
    """What the cell shows, at full precision. Excel stores a typed 85% as 0.85."""
    if type(value := cell.value) not in (int, float):
        return "" if value is None else _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(value))
    if "%" in cell.number_format and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return NumericCell(f"{Decimal(repr(value)).scaleb(2):f}%")
    return NumericCell(repr(value))


def _non_empty_lines(path: Path, lines: Iterable[list[str]], max_rows: int) -> Iterator[tuple[int, list[str]]]:
    """The non-empty lines with their numbers. One line more than `max_rows` is allowed, for the header."""
    rows = size = 0
    for number, cells in enumerate(lines, 1):
        size += len(cells)
        if is_filled := bool("".join(cells).strip()):
            rows += 1
        if rows > max_rows + 1 or size > MAX_CELLS or number > 2 * MAX_ROWS or any(cells[MAX_COLUMNS:]):
            raise _too_large(path, max_rows)
        if is_filled:
            yield number, cells


def _rows(path: Path, lines: Iterable[list[str]], max_rows: int) -> Iterator[Row]:
    return (
        Row(number, [_unescape(cell) for cell in cells]) for number, cells in _non_empty_lines(path, lines, max_rows)
    )


def _unescape(cell: str) -> str:
    if type(cell) is not str:
        return cell
    cell = cell.strip()
    return cell[1:].strip() if cell[:1] == "'" and SPREADSHEET_FORMULA.match(cell) else cell
