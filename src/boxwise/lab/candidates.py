"""Reading a sheet of candidate experiments as a pool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from boxwise.errors import InputError
from boxwise.lab.constraints import limit_on_parameters_error
from boxwise.sheets.cells import column_key, is_absent, looks_numeric, match_names, normalize_text
from boxwise.sheets.columns import MAX_LEVELS, ChosenParameters, are_numbers, column_values, distinct
from boxwise.sheets.grids import Row
from boxwise.sheets.names import COST_NAMES, names_an_outcome
from boxwise.sheets.reading import File, Sheet, read_sheet
from boxwise.sheets.roles import check_are_parameters, chosen_columns, is_row_id_column, parameter_columns
from boxwise.sheets.states import state_columns
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter, Pool
from boxwise.spaces.parameters import ABSENT
from boxwise.spaces.pool import MAX_ROWS, infer_parameter
from boxwise.values import Params, value_key

_EXCLUDE = ("exclude", "excluded", "skip")
_YES, _NO = {"x", "yes", "y", "true", "1", "1.0", *_EXCLUDE}, {"no", "n", "false", "0", "0.0"}


@dataclass(frozen=True)
class Candidates:
    pool: Pool
    price_column: str | None
    unused: list[str]  # columns
    excluded: int
    repeated: int
    remark_rows: list[int]


def read_candidates(
    file: File,
    *,
    objectives: Sequence[str],
    limited: Sequence[str],
    price: str | None,
    chosen: ChosenParameters,
    ignore: Sequence[str],
    must_have: Sequence[str],
    earlier: Sequence[str] | None,
    tab: str | None,
) -> Candidates:
    """The columns of the `objectives` and the `limited` outcomes are never read.

    `earlier` lists the parameters of the existing study, if there is one.
    """
    outcomes = [*objectives, *limited]
    sheet = read_sheet(file, [*chosen, *(earlier or ()), price or "price", "cost", *_EXCLUDE, *outcomes], tab, MAX_ROWS)
    exclude_column = sheet.find(*_EXCLUDE)
    excluded = sheet.each(lambda row: exclude_column is not None and _is_excluded(sheet, row, exclude_column))
    if not (rows := [row for row, is_excluded in zip(sheet.rows, excluded, strict=True) if not is_excluded]):
        raise InputError(f"{sheet.path} has no candidates that are not excluded; add a row for each experiment")
    taken = {exclude_column, *map(sheet.find, outcomes), *map(sheet.find, ignore), *map(sheet.column, must_have)}
    price_index = _price_column(sheet, price, taken)
    taken |= {price_index} | (set() if chosen else set(map(sheet.find, COST_NAMES)))
    known = {index for name in earlier or () if (index := sheet.find(name)) is not None}
    taken |= set(state_columns(sheet, {*known, *map(sheet.find, chosen)}))
    if chosen:
        columns, tied = chosen_columns(sheet, chosen, taken)
    else:
        columns, tied = parameter_columns(sheet, rows, taken, known, keep_numbers=True)
    columns |= {name: index for name in tied if (index := sheet.column(name)) in known}
    for name in (name for name in limited if name not in objectives):
        index = None if names_an_outcome(name) or match_names(name, ignore) else sheet.find(name)
        if index is not None and (
            match_names(name, earlier or []) or _looks_like_parameter(rows, index, [*columns.values()])
        ):
            raise limit_on_parameters_error(name)
    # Until some row has a result, no column can hold a measurement.
    if (
        not chosen
        and (metric := sheet.find(outcomes[0])) is not None
        and any(looks_numeric(r.cells[metric]) for r in rows)
    ):
        check_are_parameters(sheet, rows, columns, known)

    values, parameters = dict[str, list[Any]](), dict[str, Parameter]()
    for written, index in columns.items():
        name = (earlier or [])[found[0]] if (found := match_names(written, earlier or [])) else written
        values[name] = _values(sheet, rows, index, chosen.get(written))
        parameters[name] = chosen.get(written) or _infer_parameter(values[name])
        if earlier is not None and name not in earlier:
            parameters[name] = replace(parameters[name], default=ABSENT)
    # A name that is unique to each row teaches the model nothing, so drop it if other columns describe the rows.
    informative = {
        name: one for name, one in parameters.items() if not (one.categorical and one.levels == len(rows) > 2)
    }
    parameters = parameters if chosen else informative or parameters
    # Keep such names and ids as labels, so that a person can tell which candidate is meant.
    labels = {
        f"candidate {name}" if column_key(name) == "id" else name: index
        for index, name in enumerate(sheet.header)
        if index not in {*taken, *columns.values()}
        and (name in tied or is_row_id_column(name, [row.cells[index] for row in rows]))
    }
    values = {name: [str(sheet.text(row, index)) for row in rows] for name, index in labels.items()} | values

    candidates, prices = dict[Any, tuple[Row, Params]](), None if price_index is None else sheet.header[price_index]
    for row, cells in zip(rows, zip(*values.values(), strict=True), strict=True):
        params = dict(zip(values, cells, strict=True))
        if prices is not None and params.setdefault(prices, sheet.amount(row, price_index)) is None:
            raise sheet.problem(
                row, price_index, "it has no price; write one, or mark the row in a column named exclude"
            )
        if (first := candidates.setdefault(value_key(cells), (row, params)))[1] != params:
            raise sheet.problem(
                row, price_index, f"row {first[0].number} is the same candidate at another price; keep one"
            )
    used = {exclude_column, price_index, *columns.values(), *labels.values()}
    unused = [name for index, name in enumerate(sheet.header) if name and index not in used]
    pool = Pool([params for _, params in candidates.values()], parameters)
    return Candidates(pool, prices, unused, sum(excluded), len(rows) - len(candidates), sheet.remark_rows)


def _looks_like_parameter(rows: list[Row], column: int, parameter_indices: list[int]) -> bool:
    """Whether the column looks like a parameter: it has few values, and some rows differ only in it."""

    def count(*indices: int) -> int:
        return len({tuple(row.cells[index] for index in indices) for row in rows})

    return count(column) <= len(rows) / 2 and count(column, *parameter_indices) > count(*parameter_indices)


def _is_excluded(sheet: Sheet, row: Row, column: int) -> bool:
    if (mark := normalize_text(sheet.text(row, column))) in _YES or mark in _NO or is_absent(mark):
        return mark in _YES
    raise sheet.problem(row, column, f"{row.cells[column]!r:.60} is unclear; write yes or no, or leave it empty")


def _price_column(sheet: Sheet, price: str | None, taken: set[int | None]) -> int | None:
    if price is not None and (named := sheet.find(price)) is not None:
        if named in taken:
            raise InputError(
                f"{price!r} cannot be both the price of running an experiment and an outcome or ignored column; "
                "give the cost of the product a column of its own"
            )
        return named
    if len(found := {sheet.find(name) for name in COST_NAMES} - taken - {None}) > 1:
        names = " and ".join(sorted(repr(sheet.header[index or 0]) for index in found))
        raise InputError(f"{sheet.path} has the columns {names}; name the price of an experiment with --price")
    return found.pop() if found else None


def _values(sheet: Sheet, rows: list[Row], column: int, parameter: Parameter | None) -> list[Any]:
    if parameter is None:
        return column_values(sheet, rows, column)
    return sheet.each(lambda row: sheet.checked(row, column, parameter), rows)


def _infer_parameter(values: list[Any]) -> Parameter:
    """The parameter for a column.

    The values are simply those available, not a range chosen around a good guess, so the parameter must not be of a
    kind whose model favours the middle.
    """
    if not are_numbers(levels := distinct(values)):
        return Choice(levels)
    if len(levels) <= MAX_LEVELS:
        return Ordinal(levels)
    span = infer_parameter(levels)
    assert isinstance(span, Float | Int)
    return Float(span.low, span.high, log=span.log, step=(span.high - span.low) / len(levels))
