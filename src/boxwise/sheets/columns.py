"""Finding a sheet's parameter columns, and reading their values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import prod
from typing import Any

from boxwise.errors import InputError
from boxwise.sheets.cells import column_key, int_if_whole, is_absent, looks_numeric, normalize_text, without_unit
from boxwise.sheets.grids import Row
from boxwise.sheets.option_names import option, option_name
from boxwise.sheets.reading import Sheet
from boxwise.spaces import Parameter
from boxwise.values import finite_number, typed_value_key

ChosenParameters = Mapping[str, Parameter | None]  # None: infer it from the column's values

COST_NAMES = ("actual cost", "cost", "price")
_NON_PARAMETER_NAMES = {
    *("", "#", "id", "index", "idx", "no", "nr", "number", "entry", "row", "run", "trial", "experiment", "exp"),
    *("note", "notes", "comment", "comments", "remarks", "date", "timestamp", "operator", "unnamed:0"),
    *("chemist", "author", "user", "notebook", "eln"),
}
# A numeric column is a measurement, and would leak the result to the model, if its name has one of these words,
_OUTCOME_WORDS = {"yield", "conversion", "purity", "selectivity", "ee", "tof", "accuracy", "auc", "rmse", "predicted"}
# or ends in one of these. They can also start a parameter's name, as in loss_weight.
_OUTCOME_ENDINGS = {"result", "outcome", "performance", "acc", "error", "f1", "loss", "score", "ton", "latency"}
_QUALIFIER = re.compile(r"train|val|valid|validation|test|mean|avg|std|sd|best|final|(top|rep)?\d+")
MAX_LEVELS = 8  # up to this many distinct numbers become an Ordinal; more become a range
_MAX_GRID_LEVELS = 20


def parameter_columns(
    sheet: Sheet, rows: Sequence[Row], chosen: ChosenParameters, taken: Collection[int | None]
) -> dict[str, int]:
    """The `chosen` columns. By default, all but those `taken`, row ids, notes and obvious measurements."""
    if chosen:
        columns = {name: sheet.column(name) for name in chosen}
        for name in (name for name, index in columns.items() if index in taken):
            raise InputError(
                f"{name!r} is listed as a parameter, but its column is the metric, the cost or ignored; "
                f"remove it from {option_name('params')}"
            )
        return columns
    values = {
        index: cells
        for index, name in enumerate(sheet.header)
        if index not in taken
        and any(cells := [row.cells[index] for row in rows])
        and column_key(name) not in _NON_PARAMETER_NAMES
        and not is_row_id_column(name, cells)
        and words_of(name)[-1] not in ("date", "timestamp", "notes", "comment", "comments")
        and not (names_an_outcome(name) and _are_numeric(cells))
    }
    if not (indices := sorted(values.keys() - _measured_over_grid(values))):
        raise InputError(f"{sheet.path} has no parameter columns; add some, or list them with {option('params')}")
    for name, count in Counter(sheet.header[index] for index in indices).items():
        if count > 1:
            raise InputError(f"{sheet.path} has {count} columns named {name!r}; rename all but one")
    return {sheet.header[index]: index for index in indices}


def is_row_id_column(name: str, cells: list[str]) -> bool:
    labels = ("id", "index", "no", "nr", "entry", "#", "sample", "vial", "well")
    return words_of(name)[-1] in labels and len(set(cells)) == len(cells) > 1


def words_of(name: str) -> list[str]:
    """The lower-case words of a column name, without its unit. An empty name gives [""]."""
    return re.findall(r"[^\W_]+|#", normalize_text(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", without_unit(name)))) or [""]


def names_an_outcome(name: str) -> bool:
    words = [word for word in words_of(name) if not _QUALIFIER.fullmatch(word)]
    return not (_OUTCOME_WORDS.isdisjoint(words) and _OUTCOME_ENDINGS.isdisjoint(words[-1:]))


def _are_numeric(cells: list[str]) -> bool:
    return sum(looks_numeric(cell) or is_absent(cell) for cell in cells) > len(cells) / 2


def _measured_over_grid(values: dict[int, list[str]]) -> set[int]:
    """If some columns form a grid that identifies every row, the other varied numeric columns are measurements."""
    counts = {index: len(set(cells)) for index, cells in values.items()}
    size = len(next(iter(values.values()), []))
    varied = {
        index
        for index, count in counts.items()
        if count > max(_MAX_GRID_LEVELS, size / 4) and _are_numeric(values[index])
    }
    grid = [index for index in values if index not in varied]
    is_grid = size <= prod(counts[index] for index in grid) <= 2 * size
    return varied if is_grid and len(set(zip(*(values[index] for index in grid), strict=True))) == size else set()


def column_values(sheet: Sheet, rows: Sequence[Row], column: int) -> list[Any]:
    """Read a parameter that has no declared values. A likely typo raises an error, and does not become a choice."""
    name = sheet.header[column]
    alternatives = (
        f"or give its values with {option('params')}, or add {option('ignore', name)} if it is not a parameter"
    )

    def read(row: Row) -> Any:
        if not row.cells[column]:
            raise sheet.problem(row, column, f"it is empty; write a value such as none, {alternatives}")
        return sheet.typed(row, column)

    values = _unify_number_types(sheet.each(read, rows))
    if not any(isinstance(value, str) for value in values):
        return values
    texts = [" ".join(unicodedata.normalize("NFC", row.cells[column]).split()) for row in rows]
    words = [(row, text) for row, text, value in zip(rows, texts, values, strict=True) if isinstance(value, str)]
    if len(words) < len(values) / 2 and not any(looks_numeric(word) for _, word in words):
        problem = f"{words[0][1]!r:.60} is not a number like the rest; correct it, {alternatives}"
        raise sheet.problem(words[0][0], column, problem)
    # Co and CO differ, but KOH and koh are the same, so ask the user when only the case differs.
    stems = {word: normalize_text(word).rstrip(".,;\0") for word, _ in Counter(word for _, word in words).most_common()}
    most_common_spelling = {stem: word for word, stem in reversed(stems.items())}
    for row, word in words:
        if word != most_common_spelling[stems[word]]:
            usual = most_common_spelling[stems[word]]
            problem = f"{word!r:.60} is spelled {usual!r:.60} in other rows; make them match, {alternatives}"
            raise sheet.problem(row, column, problem)
    return texts


def _unify_number_types(values: list[Any]) -> list[Any]:
    """Give 1 and 1.0 one type: float if the column has fractions and it was ever written as 1.0, and else int."""
    floats = {value: value for value in values if isinstance(value, float)}
    if all(value.is_integer() for value in floats):
        return [int_if_whole(value) for value in values]
    return [floats.get(value, value) if type(value) is int else value for value in values]


def distinct(values: Iterable[Any]) -> list[Any]:
    """The distinct values, in an order that does not depend on the order of the rows."""
    unique = sorted({typed_value_key(value): value for value in values}.values(), key=repr)
    return sorted(unique) if are_numbers(unique) else unique


def are_numbers(values: Iterable[Any]) -> bool:
    return all(finite_number(value) is not None for value in values)
