"""Reading the values of a parameter's column."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from boxwise.sheets.cells import int_if_whole, looks_numeric, normalize_text
from boxwise.sheets.grids import Row
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import Sheet
from boxwise.spaces import Parameter
from boxwise.values import finite_number, typed_value_key

ChosenParameters = Mapping[str, Parameter | None]  # None: infer it from the column's values

MAX_LEVELS = 8  # up to this many distinct numbers become an Ordinal; more become a range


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

    values = unify_number_types(sheet.each(read, rows))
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


def unify_number_types(values: list[Any]) -> list[Any]:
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
