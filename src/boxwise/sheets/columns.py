"""Which columns of a sheet are settings, and their values."""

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

ChosenParameters = Mapping[str, Parameter | None]  # None: as the column's values suggest

COST_NAMES = ("actual cost", "cost", "price")
_NO_SETTINGS = {
    *("", "#", "id", "index", "idx", "no", "nr", "number", "entry", "row", "run", "trial", "experiment", "exp"),
    *("note", "notes", "comment", "comments", "remarks", "date", "timestamp", "operator", "unnamed:0"),
    *("chemist", "author", "user", "notebook", "eln"),
}
# A column of numbers was measured, and would give the result away, if its name has one of these words,
_OUTCOMES = {"yield", "conversion", "purity", "selectivity", "ee", "tof", "accuracy", "auc", "rmse", "predicted"}
# or ends in one of these, which also begin the names of settings such as loss_weight.
_LAST_OF_OUTCOMES = {"result", "outcome", "performance", "acc", "error", "f1", "loss", "score", "ton", "latency"}
_QUALIFIER = re.compile(r"train|val|valid|validation|test|mean|avg|std|sd|best|final|(top|rep)?\d+")
MAX_LEVELS = 8  # distinct numbers that are taken as a list of levels, and not as a range
_MANY = 20


def parameter_columns(
    sheet: Sheet, rows: Sequence[Row], chosen: ChosenParameters, taken: Collection[int | None]
) -> dict[str, int]:
    """Those that are `chosen`. Otherwise all but those `taken`, row numbers, notes and what was plainly measured."""
    if chosen:
        columns = {name: sheet.column(name) for name in chosen}
        for name in (name for name, place in columns.items() if place in taken):
            raise InputError(
                f"{name!r} is listed as a parameter, but its column is the metric, the cost or ignored; "
                f"remove it from {option_name('params')}"
            )
        return columns
    values = {
        place: cells
        for place, name in enumerate(sheet.header)
        if place not in taken
        and any(cells := [row.cells[place] for row in rows])
        and column_key(name) not in _NO_SETTINGS
        and not labels_rows(name, cells)
        and words_of(name)[-1] not in ("date", "timestamp", "notes", "comment", "comments")
        and not (names_an_outcome(name) and _are_numeric(cells))
    }
    if not (places := sorted(values.keys() - _measured(values))):
        raise InputError(f"{sheet.path} has no parameter columns; add some, or list them with {option('params')}")
    for name, count in Counter(sheet.header[place] for place in places).items():
        if count > 1:
            raise InputError(f"{sheet.path} has {count} columns named {name!r}; rename all but one")
    return {sheet.header[place]: place for place in places}


def labels_rows(name: str, cells: list[str]) -> bool:
    labels = ("id", "index", "no", "nr", "entry", "#", "sample", "vial", "well")
    return words_of(name)[-1] in labels and len(set(cells)) == len(cells) > 1


def words_of(name: str) -> list[str]:
    """At least one, which may be empty."""
    return re.findall(r"[^\W_]+|#", normalize_text(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", without_unit(name)))) or [""]


def names_an_outcome(name: str) -> bool:
    words = [word for word in words_of(name) if not _QUALIFIER.fullmatch(word)]
    return not (_OUTCOMES.isdisjoint(words) and _LAST_OF_OUTCOMES.isdisjoint(words[-1:]))


def _are_numeric(cells: list[str]) -> bool:
    return sum(looks_numeric(cell) or is_absent(cell) for cell in cells) > len(cells) / 2


def _measured(values: dict[int, list[str]]) -> set[int]:
    """Where some columns form a grid that tells every row apart, numbers that differ row by row are its outcomes."""
    counts = {place: len(set(cells)) for place, cells in values.items()}
    size = len(next(iter(values.values()), []))
    varied = {place for place, count in counts.items() if count > max(_MANY, size / 4) and _are_numeric(values[place])}
    grid = [place for place in values if place not in varied]
    is_grid = size <= prod(counts[place] for place in grid) <= 2 * size
    return varied if is_grid and len(set(zip(*(values[place] for place in grid), strict=True))) == size else set()


def column_values(sheet: Sheet, rows: Sequence[Row], column: int) -> list[Any]:
    """The values of a setting that nothing is known about. What looks like a slip is refused, not made a choice."""
    name = sheet.header[column]
    otherwise = f"or give its values with {option('params')}, or add {option('ignore', name)} if it is not a parameter"

    def read(row: Row) -> Any:
        if not row.cells[column]:
            raise sheet.problem(row, column, f"it is empty; write a value such as none, {otherwise}")
        return sheet.typed(row, column)

    values = _one_type_each(sheet.each(read, rows))
    if not any(isinstance(value, str) for value in values):
        return values
    texts = [" ".join(unicodedata.normalize("NFC", row.cells[column]).split()) for row in rows]
    words = [(row, text) for row, text, value in zip(rows, texts, values, strict=True) if isinstance(value, str)]
    if len(words) < len(values) / 2 and not any(looks_numeric(word) for _, word in words):
        problem = f"{words[0][1]!r:.60} is not a number like the rest; correct it, {otherwise}"
        raise sheet.problem(words[0][0], column, problem)
    # Co and CO are two things, but KOH and koh are one, so neither is assumed.
    stems = {word: normalize_text(word).rstrip(".,;\0") for word, _ in Counter(word for _, word in words).most_common()}
    usual = {stem: word for word, stem in reversed(stems.items())}
    for row, word in words:
        if word != usual[stems[word]]:
            problem = f"{word!r:.60} is spelt {usual[stems[word]]!r:.60} in other rows; spell them alike, {otherwise}"
            raise sheet.problem(row, column, problem)
    return texts


def _one_type_each(values: list[Any]) -> list[Any]:
    """In a sheet 1 and 1.0 are one value. Beside fractions it keeps its point, if it was ever written with one."""
    floats = {value: value for value in values if isinstance(value, float)}
    if all(value.is_integer() for value in floats):
        return [int_if_whole(value) for value in values]
    return [floats.get(value, value) if type(value) is int else value for value in values]


def distinct(values: Iterable[Any]) -> list[Any]:
    """In an order that does not depend on that of the rows."""
    unique = sorted({typed_value_key(value): value for value in values}.values(), key=repr)
    return sorted(unique) if are_numbers(unique) else unique


def are_numbers(values: Iterable[Any]) -> bool:
    return all(finite_number(value) is not None for value in values)
