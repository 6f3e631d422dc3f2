"""Things that are bought once, such as a bottle of ligand: as they are typed, or from a price list."""

from collections.abc import Mapping, Sequence
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.sheets.cells import match_names, normalize_text, read_number
from boxwise.sheets.columns import COST_NAMES
from boxwise.sheets.grids import Row
from boxwise.sheets.reading import is_near, read_sheet
from boxwise.sheets.writing import SUFFIXES
from boxwise.values import parse_number

Purchase = tuple[str, Any, float]  # the setting, its value and the price

_FORM = "write SETTING=VALUE:PRICE, as in ligand=XPhos:120,SPhos:80, or give a sheet of prices"


def read_purchases(given: str, on_offer: Mapping[str, Sequence[Any] | None]) -> list[Purchase]:
    if given.lower().endswith(SUFFIXES):
        return _from_sheet(given, on_offer)
    name, equals, items = given.partition("=")
    listed = [name for name, values in on_offer.items() if values]
    if not equals:
        raise InputError(f"--buy is {given!r}; {_FORM}")
    if len(places := match_names(name.strip(), listed)) != 1:
        raise InputError(f"--buy names {name!r}, no setting with a list of values; {one_of(name, listed)}")
    name, purchases, value = listed[places[0]], list[Purchase](), ""
    for item in items.split(","):
        value, colon, written = f"{value}{item}".rpartition(":")
        if not colon:  # the comma is part of a name, as in 1,4-dioxane
            value = f"{written},"
            continue
        if (price := read_number(written.strip())) is None or price < 0:
            raise InputError(f"--buy has the price {written!r}; give a number of 0 or more")
        purchases.append((name, listed_value(name, value.strip(), on_offer[name] or []), float(price)))
        value = ""
    if value or not purchases:
        raise InputError(f"--buy is {given!r}; {_FORM}")
    return purchases


def _from_sheet(file: str, on_offer: Mapping[str, Sequence[Any] | None]) -> list[Purchase]:
    sheet = read_sheet(file, [*COST_NAMES, *on_offer])
    prices = sheet.find(*COST_NAMES)
    columns = {
        name: at for name, values in on_offer.items() if values and (at := sheet.find(name)) not in (None, prices)
    }
    if prices is None or not columns:
        raise InputError(f"{file} needs a column named price, and one named for the setting that is bought")

    def read(row: Row) -> Purchase:
        filled = [(name, place) for name, place in columns.items() if place is not None and row.cells[place]]
        if len(filled) != 1 or (price := sheet.amount(row, prices)) is None:
            raise sheet.problem(row, None, "name one thing to buy in each row, with its price, or 0 if it is in stock")
        [(name, place)] = filled
        text = sheet.text(row, place)
        with sheet.locate_errors(row, place):
            return name, listed_value(name, text, on_offer[name] or []), price

    return sheet.each(read)


def listed_value(name: str, text: str, values: Sequence[Any]) -> Any:
    found = [value for value in values if str(value) == text] or [
        v for v in values if normalize_text(str(v)) == normalize_text(text)
    ]
    found = found or [value for value in values if is_near(value, parse_number(text))]
    if len(found) != 1:
        raise InputError(f"no experiment has {name}={text!r}; {one_of(text, values)}")
    return found[0]
