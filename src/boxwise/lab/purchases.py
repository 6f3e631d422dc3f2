"""Reading one-time purchases, such as a bottle of ligand, from a flag or a price list."""

from collections.abc import Mapping, Sequence
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.sheets.cells import match_names, normalize_text, read_number
from boxwise.sheets.grids import Row
from boxwise.sheets.names import COST_NAMES
from boxwise.sheets.reading import is_near, read_sheet
from boxwise.sheets.writing import SUFFIXES
from boxwise.values import parse_number

Purchase = tuple[str, Any, float]  # parameter, value and price

_USAGE = "write PARAMETER=VALUE:PRICE, as in ligand=XPhos:120,SPhos:80, or give a sheet of prices"


def read_purchases(given: str, available: Mapping[str, Sequence[Any] | None]) -> list[Purchase]:
    if given.lower().endswith(SUFFIXES):
        return _from_sheet(given, available)
    name, equals, items = given.partition("=")
    listed = [name for name, values in available.items() if values]
    if not equals:
        raise InputError(f"--buy is {given!r}; {_USAGE}")
    if len(indices := match_names(name.strip(), listed)) != 1:
        raise InputError(f"--buy names {name!r}, which is not a parameter with listed values; {one_of(name, listed)}")
    name, purchases, value = listed[indices[0]], list[Purchase](), ""
    for item in items.split(","):
        value, colon, written = f"{value}{item}".rpartition(":")
        if not colon:  # the comma is part of a name, as in 1,4-dioxane
            value = f"{written},"
            continue
        if (price := read_number(written.strip())) is None or price < 0:
            raise InputError(f"--buy has the price {written!r}; give a number of 0 or more")
        purchases.append((name, listed_value(name, value.strip(), available[name] or []), float(price)))
        value = ""
    if value or not purchases:
        raise InputError(f"--buy is {given!r}; {_USAGE}")
    return purchases


def _from_sheet(file: str, available: Mapping[str, Sequence[Any] | None]) -> list[Purchase]:
    sheet = read_sheet(file, [*COST_NAMES, *available])
    prices = sheet.find(*COST_NAMES)
    columns = {
        name: col for name, values in available.items() if values and (col := sheet.find(name)) not in (None, prices)
    }
    if prices is None or not columns:
        raise InputError(f"{file} needs a column named price, and one named for the parameter that is bought")

    def read(row: Row) -> Purchase:
        filled = [(name, index) for name, index in columns.items() if index is not None and row.cells[index]]
        if len(filled) != 1 or (price := sheet.amount(row, prices)) is None:
            raise sheet.problem(row, None, "name one thing to buy in each row, with its price, or 0 if it is in stock")
        [(name, index)] = filled
        text = sheet.text(row, index)
        with sheet.locate_errors(row, index):
            return name, listed_value(name, text, available[name] or []), price

    return sheet.each(read)


def listed_value(name: str, text: str, values: Sequence[Any]) -> Any:
    found = [value for value in values if str(value) == text] or [
        v for v in values if normalize_text(str(v)) == normalize_text(text)
    ]
    found = found or [value for value in values if is_near(value, parse_number(text))]
    if len(found) != 1:
        raise InputError(f"no experiment has {name}={text!r}; {one_of(text, values)}")
    return found[0]
