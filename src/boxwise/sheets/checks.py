"""What the numbers in a sheet of results give away: a measurement among the settings, or a row that sums up."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array
from boxwise.sheets.cells import column_key, normalize_text, without_unit
from boxwise.sheets.columns import words_of
from boxwise.sheets.grids import Row
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import Sheet

_FEWEST, _MOST = 8, 2000  # rows to judge by
_IN_STEP = 0.98  # a correlation of ranks that one setting among several seldom has with the result
_CLOCKS = {"time", "duration", "runtime", "walltime", "elapsed", "seconds"}
_UNSETTABLE = 8  # characters of a number, more than anyone would set a time to
_SUMMARIES = {"total", "sum", "average", "avg", "mean"}


def checked_parameter_columns(
    sheet: Sheet, rows: Sequence[Row], columns: Mapping[str, int], results: int
) -> dict[str, int]:
    """`columns` without any that repeats another in a second unit. One that may have been measured is refused."""
    rows = [row for row in rows[:_MOST] if sheet.number(row, results) is not None]
    if len(rows) < _FEWEST or len(columns) < 2:
        return dict(columns)
    numeric = {name: found for name, place in columns.items() if (found := _numbers(sheet, rows, place)) is not None}
    outcome = _numbers(sheet, rows, results)
    for name in numeric:
        cells = [row.cells[columns[name]] for row in rows]
        if len(set(cells)) < 0.8 * len(cells):
            continue
        is_timed = words_of(name)[-1] in _CLOCKS and np.median([len(cell) for cell in cells]) >= _UNSETTABLE
        if is_timed or (outcome is not None and abs(_rank_correlation(numeric[name], outcome)) > _IN_STEP):
            sign = "has the digits of a clock" if is_timed else f"moves in step with {sheet.label(results)!r}"
            raise InputError(
                f"{sheet.path}: {name!r} {sign}, so it may be a measurement and not a parameter; if so, add "
                f"{option('ignore', name)}; if not, list the parameter columns with {option('params')}"
            )
    repeats = {
        second
        for first, second in combinations(numeric, 2)
        if column_key(without_unit(first)) == column_key(without_unit(second))
        and _rank_correlation(numeric[first], numeric[second]) > _IN_STEP
    }
    return {name: place for name, place in columns.items() if name not in repeats}


def check_is_no_summary(sheet: Sheet, column: int) -> None:
    """A word such as mean can be a setting's value too, so the row's number must also be what the word says."""
    for place in range(max(len(sheet.rows) - 4, 2), len(sheet.rows)):
        row = sheet.rows[place]
        words = [at for at, cell in enumerate(row.cells) if normalize_text(cell).rstrip(":") in _SUMMARIES]
        is_label = any(all(one.cells[at] != row.cells[at] for one in sheet.rows[:place]) for at in words)
        if is_label and (value := sheet.number(row, column)):
            above = [number for one in sheet.rows[:place] if (number := sheet.number(one, column)) is not None]
            counts = (1, len(above)) if len(set(above)) > 1 else (1,)  # every cell of a constant column is its mean
            if above and any(math.isclose(value, sum(above) / count, rel_tol=0.01) for count in counts):
                raise sheet.problem(row, None, "it sums up the rows above; delete it, or move it up if it is a trial")


def _numbers(sheet: Sheet, rows: Sequence[Row], column: int) -> Array | None:
    """The column's numbers, or None if it is constant or has a cell that is not a number."""
    numbers = np.array([sheet.number(row, column) for row in rows], dtype=float)
    return None if np.isnan(numbers).any() or numbers.min() == numbers.max() else numbers


def _rank_correlation(first: Array, second: Array) -> float:
    from scipy.stats import spearmanr  # slow to import, and most commands do not need it

    return float(spearmanr(first, second).statistic)
