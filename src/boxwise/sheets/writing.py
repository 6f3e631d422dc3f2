"""Writing rows to CSV or xlsx. Text stays text, numbers keep every digit, and a file is whole or not there."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from boxwise.errors import InputError
from boxwise.files import write_atomically
from boxwise.sheets.cells import SPREADSHEET_FORMULA, as_text_cell
from boxwise.values import one_line

Cell = str | int | float | None

LONGEST_CELL = 32_767  # characters, in Excel
SUFFIXES = (".csv", ".tsv", ".xlsx")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_LIKE_AN_ESCAPE = re.compile(r"_(?=x[0-9a-fA-F]{4}_)")  # Excel reads _x0041_ as A
_WIDEST = 40  # characters
_TO_FILL = "FFF2CC"  # pale yellow


def check_destination(path: Path, remedy: str | None) -> None:
    """Refuse now what `write_sheet` would. With a `remedy` to offer, a file that exists is refused too."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot tell what kind of file {path} is to be; end its name with .csv, .tsv or .xlsx")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; check the path")
    if remedy and path.exists():
        raise InputError(f"{path} exists, and may hold what someone typed; {remedy}")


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
    content = _text(header, rows, separator) if separator else _workbook(header, rows, to_fill)
    try:
        write_atomically(path, content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; close it in Excel, or choose another name") from None


def _text(header: Sequence[str], rows: Sequence[Sequence[Cell]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)
    )
    return text.getvalue().encode("utf-8-sig", "backslashreplace")  # by the mark, Excel opens and saves it as UTF-8


def _workbook(header: Sequence[str], rows: Sequence[Sequence[Cell]], to_fill: Collection[str]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font, PatternFill
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    tab = book.create_sheet("boxwise")
    tab.freeze_panes = "B2"
    for place, column in enumerate(zip(header, *rows, strict=True), 1):
        if (longest := max(len(str(cell)) for cell in column)) > LONGEST_CELL:
            raise InputError(f"{column[0]!r} has a cell of {longest:,} characters, too long for Excel; write a .csv")
        tab.column_dimensions[get_column_letter(place)].width = min(max(longest + 2, 9), _WIDEST)

    def made(value: Cell, **style: Any) -> Any:
        # Given as text with its type, since openpyxl would make a formula of =1+1 and round a float to 16 digits.
        cell = WriteOnlyCell(tab, None if value is None else _LIKE_AN_ESCAPE.sub("_x005F_", one_line(str(value))))
        if value is not None:
            cell.data_type = "s" if isinstance(value, str) else "n"
        if isinstance(value, str) and SPREADSHEET_FORMULA.match(value):
            cell.quotePrefix = True  # so that it stays text when it is edited
        for name, part in style.items():
            setattr(cell, name, part)
        return cell

    styles = [{"fill": PatternFill("solid", fgColor=_TO_FILL)} if name in to_fill else {} for name in header]
    tab.append([made(name, font=Font(bold=True), **style) for name, style in zip(header, styles, strict=True)])
    for row in rows:
        tab.append([made(value, **style) for value, style in zip(row, styles, strict=True)])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
