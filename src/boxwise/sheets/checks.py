"""Checks on a sheet's numbers: a measurement mistaken for a parameter, or a summary row mistaken for a trial."""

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

_MIN_ROWS, _MAX_ROWS = 8, 2000  # rows that the check needs, and that it reads
_MAX_CORRELATION = 0.98  # one parameter of several rarely has so high a rank correlation with the metric
_TIME_WORDS = {"time", "duration", "runtime", "walltime", "elapsed", "seconds"}
_MEASURED_TIME_LENGTH = 8  # characters; nobody sets a duration to this many digits
_SUMMARY_ROW = "it is a total or average of the rows above; delete it, or move it up if it is a trial"
_SUMMARY_WORDS = {"total", "sum", "average", "avg", "mean"}


def checked_parameter_columns(
    sheet: Sheet, rows: Sequence[Row], columns: Mapping[str, int], metric_column: int
) -> dict[str, int]:
    """Drop columns that repeat another in a different unit. Raise if a column looks like a measurement."""
    rows = [row for row in rows[:_MAX_ROWS] if sheet.number(row, metric_column) is not None]
    if len(rows) < _MIN_ROWS or len(columns) < 2:
        return dict(columns)
    numeric = {name: found for name, index in columns.items() if (found := _numbers(sheet, rows, index)) is not None}
    outcome = _numbers(sheet, rows, metric_column)
    for name in numeric:
        cells = [row.cells[columns[name]] for row in rows]
        if len(set(cells)) < 0.8 * len(cells):
            continue
        is_timed = (
            words_of(name)[-1] in _TIME_WORDS and np.median([len(cell) for cell in cells]) >= _MEASURED_TIME_LENGTH
        )
        if is_timed or (outcome is not None and abs(_rank_correlation(numeric[name], outcome)) > _MAX_CORRELATION):
            evidence = (
                "looks like a timing" if is_timed else f"is highly correlated with {sheet.label(metric_column)!r}"
            )
            raise InputError(
                f"{sheet.path}: {name!r} {evidence}, so it may be a measurement and not a parameter; if so, add "
                f"{option('ignore', name)}; if not, list the parameter columns with {option('params')}"
            )
    repeats = {
        second
        for first, second in combinations(numeric, 2)
        if column_key(without_unit(first)) == column_key(without_unit(second))
        and _rank_correlation(numeric[first], numeric[second]) > _MAX_CORRELATION
    }
    return {name: index for name, index in columns.items() if name not in repeats}


def check_no_summary_row(sheet: Sheet, column: int) -> None:
    """Reject a total or average in the last rows.

    A word such as "mean" can also be a parameter's value, so the row's number must equal the sum or mean of those
    above.
    """
    for index in range(max(len(sheet.rows) - 4, 2), len(sheet.rows)):
        row = sheet.rows[index]
        words = [col for col, cell in enumerate(row.cells) if normalize_text(cell).rstrip(":") in _SUMMARY_WORDS]
        is_label = any(all(earlier.cells[col] != row.cells[col] for earlier in sheet.rows[:index]) for col in words)
        if is_label and (value := sheet.number(row, column)):
            above = [number for earlier in sheet.rows[:index] if (number := sheet.number(earlier, column)) is not None]
            counts = (1, len(above)) if len(set(above)) > 1 else (1,)  # every cell of a constant column is its mean
            if above and any(math.isclose(value, sum(above) / count, rel_tol=0.01) for count in counts):
                raise sheet.problem(row, None, _SUMMARY_ROW)


def _numbers(sheet: Sheet, rows: Sequence[Row], column: int) -> Array | None:
    """The column's numbers, or None if it is constant or has a cell that is not a number."""
    numbers = np.array([sheet.number(row, column) for row in rows], dtype=float)
    return None if np.isnan(numbers).any() or numbers.min() == numbers.max() else numbers


def _rank_correlation(first: Array, second: Array) -> float:
    from scipy.stats import spearmanr  # slow to import, and most commands do not need it

    return float(spearmanr(first, second).statistic)
