"""boxwise's own layout, which holds a study's trials exactly, and its set-up."""

import base64
import json
import math
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from boxwise.errors import InputError, one_of
from boxwise.history.events import Configured
from boxwise.history.history import History
from boxwise.history.trials import CostSource, State, Trial
from boxwise.sheets.cells import INNER_FORMULA, SPREADSHEET_FORMULA, column_key, looks_numeric, match_names
from boxwise.sheets.grids import MAX_FILE_BYTES, Row
from boxwise.sheets.option_names import option
from boxwise.sheets.pools import columns_of
from boxwise.sheets.reading import Sheet
from boxwise.sheets.writing import Cell, check_destination, write_sheet
from boxwise.spaces import Space, space_from_json

MARKS = ("trial", "state", "value", "set-up")  # the columns that this layout is known by

_FIELDS: dict[str, Any] = {  # of a Trial, with their types
    "value": float | None,
    "cost": float | None,
    "error": str | None,
    "charged": bool,
    "cost_source": CostSource | None,
    "expected_cost": float | None,
    "timed_out": bool,
    "started": float,
    "finished": float | None,
    "steps": int | None,
    "until": int | None,
    "curve": tuple[float | None, ...],
    "step_costs": tuple[float | None, ...],
}
_LEADING = ("value", "cost")
_WORDS = {"true": True, "false": False, "null": None, "nan": math.nan, "infinity": math.inf, "-infinity": -math.inf}
_MAX_NOTE_COLUMNS = 100
_PIECE = 30_000  # characters of the set-up in one cell
_BLANK = Trial(0, {})


class StudyDefinition(NamedTuple):
    space: Space
    direction: str
    settings: Configured
    outside: Sequence[int] = ()  # the trials that ran outside this space


def is_export(sheet: Sheet) -> bool:
    return all(sheet.find(name) is not None for name in MARKS[:3]) and bool(_family(sheet, "param"))


def write_export(history: History, path: Path, overwrite: bool) -> None:
    check_destination(path, None if overwrite else f"choose another name, or add {option('overwrite', True)}")
    write_sheet(path, *_export_rows(history), overwrite=overwrite)


def _export_rows(history: History) -> tuple[list[str], list[list[Cell]]]:
    """A header, and a row for each trial. An empty cell is an absent value, and None is written null."""
    trials = history.trials
    note_names = {name for trial in trials if isinstance(trial.notes, dict) for name in trial.notes}
    records = [_record(history, trial, len(note_names) <= _MAX_NOTE_COLUMNS) for trial in trials]
    pieces = _packed(history)
    records += [{} for _ in pieces[len(records) :]]
    for record, piece in zip(records, pieces, strict=False):
        record["set-up"] = piece
    used = dict.fromkeys(name for record in records for name in record)
    params = [f"param:{_spelt(name)}" for name in history.space.layout.names]
    named = [
        name for family in ("param:", "outcome:", "constraint:", "note") for name in used if name.startswith(family)
    ]
    rest = [name for name in _FIELDS if name in used]
    header = list(dict.fromkeys(["trial", "state", *_LEADING, *params, *named, *rest, "set-up"]))
    return header, [[record.get(name) for name in header] for record in records]


def read_exported_trials(sheet: Sheet, names: Sequence[str]) -> list[tuple[Row, Trial]]:
    """`names` are those of the space, which a header may have lost the case of."""
    number, state, notes = sheet.column("trial"), sheet.column("state"), sheet.find("notes")
    fields = {name: place for name in _FIELDS if (place := sheet.find(name)) is not None}
    params, noted = _family(sheet, "param"), _family(sheet, "note")
    measured = {"outcomes": _family(sheet, "outcome"), "constraints": _family(sheet, "constraint")}
    params = {names[found[0]] if (found := match_names(name, names)) else name: at for name, at in params.items()}

    def cells(row: Row, columns: dict[str, int]) -> dict[str, Any]:
        return {name: _read(sheet, row, place) for name, place in columns.items() if row.cells[place]}

    def converted(row: Row, place: int, value: Any, kind: Any) -> Any:
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise sheet.problem(row, place, f"{row.cells[place]!r:.60} does not fit ({error}); correct it") from None

    def read(row: Row) -> tuple[Row, Trial]:
        if (written := row.cells[state].lower()) not in list(State):
            raise sheet.problem(row, state, f"{written!r:.60} is no state; {one_of(written, map(str, State))}")
        given = {name: converted(row, fields[name], value, _FIELDS[name]) for name, value in cells(row, fields).items()}
        for name in given.keys() & {"cost", "expected_cost"}:
            sheet.amount(row, fields[name])
        if written == State.COMPLETE and given.get("value") is None:
            raise sheet.problem(row, fields["value"], "it is empty; write the result, or change the state to failed")
        for field, columns in measured.items():
            given[field] = {
                name: converted(row, columns[name], value, float | None) for name, value in cells(row, columns).items()
            }
        given["notes"] = _read(sheet, row, notes) if notes is not None and row.cells[notes] else cells(row, noted)
        return row, Trial(int(sheet.number(row, number) or 0), cells(row, params), State(written), **given)

    setup = sheet.find("set-up")
    return sheet.each(read, (row for row in sheet.rows if any(row.cells[:setup] + row.cells[(setup or 0) + 1 :])))


def param_column(sheet: Sheet, name: str) -> int | None:
    columns = _family(sheet, "param")
    return next((list(columns.values())[place] for place in match_names(name, columns)), None)


def read_exported_definition(sheet: Sheet) -> StudyDefinition:
    place = sheet.find("set-up")
    pieces = sorted({row.cells[place] for row in sheet.rows if row.cells[place]}) if place is not None else []
    try:
        packed = base64.b85decode("".join(piece.partition(":")[2] for piece in pieces).replace(".", ";"))
        stored = json.loads(zlib.decompressobj().decompress(packed, MAX_FILE_BYTES))
        settings = msgspec.convert(stored["settings"], Configured)
        return StudyDefinition(space_from_json(stored["space"]), stored["direction"], settings, list(stored["outside"]))
    except (ValueError, KeyError, TypeError, AttributeError, zlib.error, RecursionError):
        raise InputError(
            f"the column 'set-up' of {sheet.path} is missing or was changed, so it cannot start a study; "
            "export it again, or import it into a study that exists"
        ) from None


def _packed(history: History) -> list[str]:
    """A pool can be far longer than a cell, so the set-up is compressed, and cut into numbered pieces."""
    columns = set(columns_of(history.space))
    setup: dict[str, Any] = {
        "space": history.space.to_json(),
        "direction": history.direction,
        "settings": asdict(history.settings),
    }
    setup["outside"] = [
        trial.number
        for trial in history.trials
        if not history.space.holds(trial.params, trial.row) or trial.params.keys() - columns
    ]
    text = base64.b85encode(zlib.compress(json.dumps(setup).encode())).decode().replace(";", ".")
    return [f"part{i:05}:{text[start : start + _PIECE]}" for i, start in enumerate(range(0, len(text), _PIECE))]


def _record(history: History, trial: Trial, spreads_notes: bool) -> dict[str, Cell]:
    record: dict[str, Any] = {"trial": trial.number, "state": trial.state}
    record |= {name: value for name in _FIELDS if (value := getattr(trial, name)) != getattr(_BLANK, name)}
    record["charged"] = trial.charged
    # The study's own limits are in the set-up, and are worked out again from the outcomes.
    families = {"param": trial.params, "outcome": trial.outcomes, "constraint": history.reported.get(trial.number, {})}
    if spreads_notes and isinstance(trial.notes, dict):
        families["note"] = trial.notes
    elif trial.notes != {}:
        record["notes"] = trial.notes
    record |= {f"{family}:{_spelt(name)}": one for family, values in families.items() for name, one in values.items()}
    return {name: _spelt(value) for name, value in record.items()}


def _spelt(value: Any) -> Any:
    """A number or plain text as it is. Anything that could be mistaken, such as "007" or "=1+1", is JSON."""
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, str) and _is_plain(value):
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    # Workbooks take _x000A_ for a code, and a header's runs of spaces are read as one.
    text = re.sub(r"_(?=x)|(?<= ) |[^ -~]", lambda found: _escaped(found[0]), text)
    return INNER_FORMULA.sub(lambda found: found[1] + _escaped(found[2]), text)


def _escaped(character: str) -> str:
    if character.isascii():
        return f"\\u{ord(character):04x}"
    return character if character.isprintable() else json.dumps(character)[1:-1]


def _is_plain(text: str) -> bool:
    is_tidy = text.isprintable() and text == " ".join(text.split()) and "_x" not in text
    is_special = text.lower() in _WORDS or text[:1] in "\"'[{" or SPREADSHEET_FORMULA.match(text) or looks_numeric(text)
    return is_tidy and not is_special and not INNER_FORMULA.search(text) and any(map(str.isalpha, text))


def _read(sheet: Sheet, row: Row, column: int) -> Any:
    text = row.cells[column]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    return _unquoted(text) if (number := sheet.number(row, column)) is None else number


def _unquoted(text: str) -> Any:
    if text[:1] in ('"', "[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _family(sheet: Sheet, family: str) -> dict[str, int]:
    """The columns headed FAMILY:NAME, by name."""
    split = [(place, *name.partition(":")) for place, name in enumerate(sheet.header)]
    return {
        str(_unquoted(name.strip())): place
        for place, first, colon, name in split
        if colon and column_key(first) == family
    }
