"""Which columns of a sheet are parameters. Where the sheet does not show it, the user is asked."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from boxwise.errors import InputError
from boxwise.sheets.cells import column_key, is_absent, looks_numeric, without_unit
from boxwise.sheets.columns import ChosenParameters
from boxwise.sheets.formatting import format_list
from boxwise.sheets.grids import Row
from boxwise.sheets.names import (
    names_a_label,
    names_a_logged_value,
    names_a_parameter,
    names_a_seed,
    names_an_identifier,
    names_an_outcome,
    names_bookkeeping,
    words_of,
)
from boxwise.sheets.option_names import option, option_name, options
from boxwise.sheets.reading import Sheet

_MAX_TYPED_DIGITS = 6  # people do not type more for a setting
_MIN_LABELLED_ROWS = 4  # in fewer rows, text that differs in each is no sign of a label
_MIN_TIED_LEVELS = 3  # two columns with two values each often match by chance
_MAX_DESCRIBED = 5  # unclear columns in one message


class ParameterColumns(NamedTuple):
    columns: dict[str, int]
    tied: dict[str, str]  # each column that only restates a parameter, with that parameter


def chosen_columns(sheet: Sheet, chosen: ChosenParameters, taken: Collection[int | None]) -> ParameterColumns:
    columns = {name: sheet.column(name) for name in chosen}
    for name, index in columns.items():
        if index in taken:
            raise InputError(
                f"{name!r} is listed as a parameter, but its column is the metric, the cost or ignored; "
                f"remove it from {option_name('params')}"
            )
    return ParameterColumns(columns, {})


def parameter_columns(
    sheet: Sheet,
    rows: Sequence[Row],
    taken: Collection[int | None],
    sure: Collection[int] = (),
    *,
    keep_numbers: bool = False,
) -> ParameterColumns:
    """All but the columns that are `taken`, or are named like bookkeeping or a measurement.

    The `sure` columns are parameters whatever they hold.
    With `keep_numbers`, numbers that a name determines stay parameters: they let similar candidates share results.
    """
    cells = {
        index: column
        for index, name in enumerate(sheet.header)
        if index not in taken
        and any(column := [row.cells[index] for row in rows])
        and not (names_bookkeeping(name) or is_row_id_column(name, column))
        and (index in sure or not _is_measured(name, column))
    }
    if not cells:
        raise InputError(f"{sheet.path} has no parameter columns; add some, or list them with {option('params')}")
    for name, count in Counter(sheet.header[index] for index in cells).items():
        if count > 1:
            raise InputError(f"{sheet.path} has {count} columns named {name!r}; rename all but one")
    tied = _tied_columns(sheet, rows, cells, keep_numbers)
    columns = {sheet.header[index]: index for index in cells if index not in tied}
    return ParameterColumns(columns, {sheet.header[index]: sheet.header[kept] for index, kept in tied.items()})


def check_are_parameters(
    sheet: Sheet, rows: Sequence[Row], columns: Mapping[str, int], sure: Collection[int] = ()
) -> None:
    """Raise if a column may be a measurement or a label. The only candidate for a parameter is one."""
    doubts = {name: _doubt(name, [row.cells[i] for row in rows]) for name, i in columns.items() if i not in sure}
    if len(columns) > 1 and (unclear := {name: doubt for name, doubt in doubts.items() if doubt}):
        raise _unclear_error(sheet, list(columns), unclear)


def describe_ties(tied: Mapping[str, str]) -> list[str]:
    return [f"{name!r} changes together with {kept!r}, so they are one parameter" for name, kept in tied.items()]


def describe_seeds(parameters: Sequence[str]) -> list[str]:
    return [
        f"{name!r} is searched like any parameter; with {option('ignore', name)}, its runs would count as replicates"
        for name in filter(names_a_seed, parameters)
    ]


def is_row_id_column(name: str, cells: list[str]) -> bool:
    return names_a_label(name) and len(set(cells)) == len(cells) > 1


def are_numeric(cells: Sequence[str]) -> bool:
    filled = Counter(cell for cell in cells if not is_absent(cell))
    return 2 * sum(count for cell, count in filled.items() if looks_numeric(cell)) > filled.total()


def _is_measured(name: str, cells: list[str]) -> bool:
    """A name such as `loss` can also be that of a choice."""
    is_named = names_an_outcome(name) or names_a_logged_value(name)
    return is_named and (are_numeric(cells) or all(map(is_absent, cells)))


def _doubt(name: str, cells: list[str]) -> str | None:
    """What makes the column's role unclear, or None if it is a parameter."""
    if names_a_parameter(name):
        return None
    filled = [cell for cell in cells if not is_absent(cell)]
    values = list({unicodedata.normalize("NFKC", cell): cell for cell in filled}.values())
    examples = f"({', '.join(f'{value:.20}' for value in values[:3])}{', ...' * (len(values) > 3)})"
    if not are_numeric(filled):
        is_label = len(values) == len(filled) >= _MIN_LABELLED_ROWS
        return f"has another text in every row {examples}" if is_label else None
    if len(values) > (len(filled) + 1) / 2 and len(values) > 2:
        return f"has {len(values):,} different numbers in {len(filled):,} rows {examples}"
    if len(values) > 1 and all(_digits(value) > _MAX_TYPED_DIGITS for value in values):
        return f"has numbers with many digits {examples}"
    return None


def _digits(number: str) -> int:
    return len("".join(filter(str.isdigit, number.lower().partition("e")[0])).strip("0"))


def _unclear_error(sheet: Sheet, names: list[str], unclear: Mapping[str, str]) -> InputError:
    seen = [f"{name!r} {doubt}" for name, doubt in unclear.items()][:_MAX_DESCRIBED]
    seen += [f"so do {format_list(rest)}"] if (rest := list(unclear)[_MAX_DESCRIBED:]) else []
    return InputError(
        f"{sheet.path} does not show whether every column was set before its trial ran: {'; '.join(seen)}. "
        f"Leave out measurements and labels with {options('ignore', list(unclear))}, "
        f"or list the parameters with {options('params', names)}. Name a cost column with {option('cost')}"
    )


def _tied_columns(sheet: Sheet, rows: Sequence[Row], cells: dict[int, list[str]], keep_numbers: bool) -> dict[int, int]:
    """The columns that restate another, each with that other. Searched apart, they would contradict each other."""
    groups: dict[tuple[int, ...], list[int]] = {}
    quantities: dict[str, list[int]] = {}
    numeric = {index for index, column in cells.items() if are_numeric(column)}
    for index, column in cells.items():
        first_rows: dict[str, int] = {}
        if not (keep_numbers and index in numeric):
            groups.setdefault(tuple(first_rows.setdefault(one, i) for i, one in enumerate(column)), []).append(index)
        if index in numeric:
            quantities.setdefault(column_key(without_unit(sheet.header[index])), []).append(index)
    tied = {}
    for pattern, group in groups.items():
        kept, *others = sorted(group, key=lambda i: (names_an_identifier(sheet.header[i]), i in numeric, i))
        levels = len(set(pattern))
        is_proven = _MIN_TIED_LEVELS <= levels <= len(rows) / 2
        for index in others if levels > 1 else ():
            if is_proven or (kept not in numeric and _restates(sheet.header[index], sheet.header[kept])):
                tied[index] = kept
    for group in quantities.values():
        kept, *others = sorted((i for i in group if i not in tied), key=lambda i: -len(set(cells[i]))) or [0]
        tied |= {index: kept for index in others if _is_other_unit(sheet, rows, kept, index)}
    return {index: tied.get(kept, kept) for index, kept in tied.items()}


def _restates(name: str, kept: str) -> bool:
    return names_an_identifier(name) or set(words_of(kept)) < set(words_of(name))


def _is_other_unit(sheet: Sheet, rows: Sequence[Row], first: int, second: int) -> bool:
    """Whether the second column never falls where the first rises. It may be rounded, as minutes after seconds are."""
    numbers = [(sheet.number(row, first), sheet.number(row, second)) for row in rows]
    pairs = sorted({(one, other) for one, other in numbers if one is not None and other is not None})
    is_rising = len(pairs) > 1 and pairs[0][0] < pairs[-1][0] and pairs[0][1] < pairs[-1][1]
    return is_rising and all(one[1] <= other[1] for one, other in pairwise(pairs))
