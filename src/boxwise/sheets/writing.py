"""Writing rows to CSV or xlsx atomically. Text never becomes a formula, and numbers keep every digit."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from boxwise.errors import InputError
from boxwise.files import write_atomically
from boxwise.sheets.cells import SPREADSHEET_FORMULA, escape_formulas
from boxwise.values import one_line

Cell = str | int | float | None

MAX_CELL_LENGTH = 32_767  # characters, in Excel
SUFFIXES = (".csv", ".tsv", ".xlsx")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_LIKE_AN_ESCAPE = re.compile(r"_(?=x[0-9a-fA-F]{4}_)")  # Excel reads _x0041_ as A
_MAX_COLUMN_WIDTH = 40  # characters
_INPUT_COLOR = "FFF2CC"  # pale yellow


def check_destination(path: Path, remedy: str | None) -> None:
    """Raise early if `write_sheet` would reject the path. If a `remedy` is given, an existing file is an error too."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot tell which format to write for {path}; end its name with .csv, .tsv or .xlsx")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; check the path")
    if remedy and path.exists():
        raise InputError(f"{path} already exists; {remedy}")


def write_sheet(
    path: Path,
    header: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    *,
    to_fill: Collection[str] = (),
    overwrite: bool = False,
) -> None:
    """In a workbook, the columns `to_fill` are shaded."""
    check_destination(path, None if overwrite else "choose another name")
    separator = _SEPARATORS.get(path.suffix.lower())
    content = _delimited_text(header, rows, separator) if separator else _workbook(header, rows, to_fill)
    try:
        write_atomically(path, content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; close it in Excel, or choose another name") from None


def _delimited_text(header: Sequence[str], rows: Sequence[Sequence[Cell]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [escape_formulas(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)
    )
    return text.getvalue().encode("utf-8-sig", "backslashreplace")  # the BOM makes Excel open and save it as UTF-8


def _workbook(header: Sequence[str], rows: Sequence[Sequence[Cell]], to_fill: Collection[str]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font, PatternFill
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    tab = book.create_sheet("boxwise")
    tab.freeze_panes = "B2"
    for index, column in enumerate(zip(header, *rows, strict=True), 1):
        if (longest := max(len(str(cell)) for cell in column)) > MAX_CELL_LENGTH:
            raise InputError(f"{column[0]!r} has a cell of {longest:,} characters, too long for Excel; write a .csv")
        tab.column_dimensions[get_column_letter(index)].width = min(max(longest + 2, 9), _MAX_COLUMN_WIDTH)

    def make_cell(value: Cell, **style: Any) -> Any:
        # Set the type by hand, because openpyxl would make a formula of =1+1 and round a float to 16 digits.
        cell = WriteOnlyCell(tab, None if value is None else _LIKE_AN_ESCAPE.sub("_x005F_", one_line(str(value))))
        if value is not None:
            cell.data_type = "s" if isinstance(value, str) else "n"
        if isinstance(value, str) and SPREADSHEET_FORMULA.match(value):
            cell.quotePrefix = True  # so that it stays text when it is edited
        for name, part in style.items():
            setattr(cell, name, part)
        return cell

    styles = [{"fill": PatternFill("solid", fgColor=_INPUT_COLOR)} if name in to_fill else {} for name in header]
    tab.append([make_cell(name, font=Font(bold=True), **style) for name, style in zip(header, styles, strict=True)])
    for row in rows:
        tab.append([make_cell(value, **style) for value, style in zip(row, styles, strict=True)])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
