"""Reading running times and dates, as trackers, pandas and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import datetime

from boxwise.errors import InputError
from boxwise.sheets.cells import is_absent, looks_numeric, normalize_text
from boxwise.sheets.grids import Row
from boxwise.sheets.reading import Sheet
from boxwise.values import parse_budget

_CLOCK = re.compile(r"(?:(\d{1,9}) days?,? )?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_ZERO = re.compile(r"0(\.0+)? ?(ms|s)")


def is_duration(text: str) -> bool:
    """Whether the cell has a unit of time or a clock's colons, and is not a plain number."""
    return text[:1].isdigit() and not looks_numeric(text)


def seconds_in(sheet: Sheet, row: Row, column: int) -> float | None:
    """A duration such as 2.5h or 01:30:00, or a plain number of seconds."""
    if not is_duration(text := sheet.text(row, column)):
        return None if text.lower() == "nat" else sheet.amount(row, column)
    written = re.sub(r"(?<=\d),(?=\d)", ".", normalize_text(text))
    if found := _CLOCK.fullmatch(written):
        return sum(float(part or 0) * size for part, size in zip(found.groups(), (86_400, 3600, 60, 1), strict=True))
    with suppress(InputError):
        return 0.0 if _ZERO.fullmatch(written) else parse_budget(written)[0]
    raise sheet.problem(row, column, f"{text!r:.60} is not a duration; write seconds, 90min or 01:30:00")


def moment_in(row: Row, column: int | None) -> float | None:
    """Seconds since 1970, or None. A date such as 01/02/2024 has two readings, so it gives None."""
    if column is not None and not is_absent(text := row.cells[column]) and not looks_numeric(text):
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(text).timestamp()
    return None
