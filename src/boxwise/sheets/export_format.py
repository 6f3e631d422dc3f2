"""boxwise's export format, which holds a study's trials and its definition exactly."""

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

SIGNATURE_COLUMNS = ("trial", "state", "value", "set-up")  # columns that identify this format

_FIELDS: dict[str, Any] = {  # of a Trial, with their types
    "value": float | None,
    "cost": float | None,
    "stderr": float | None,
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
    "step_stderrs": tuple[float | None, ...],
}
_LEADING = ("value", "cost")
_LITERALS = {"true": True, "false": False, "null": None, "nan": math.nan, "infinity": math.inf, "-infinity": -math.inf}
_MAX_NOTE_COLUMNS = 100
_CHUNK_LENGTH = 30_000  # characters of the packed definition in one cell
_DEFAULT_TRIAL = Trial(0, {})


class StudyDefinition(NamedTuple):
    space: Space
    direction: str
    settings: Configured
    outside: Sequence[int] = ()  # the trials that ran outside this space


def is_export(sheet: Sheet) -> bool:
    return all(sheet.find(name) is not None for name in SIGNATURE_COLUMNS[:3]) and bool(
        _prefixed_columns(sheet, "param")
    )


def write_export(history: History, path: Path, overwrite: bool) -> None:
    check_destination(path, None if overwrite else f"choose another name, or add {option('overwrite', True)}")
    write_sheet(path, *_export_rows(history), overwrite=overwrite)


def _export_rows(history: History) -> tuple[list[str], list[list[Cell]]]:
    """A header, and a row for each trial. An empty cell is an absent value, and None is written null."""
    trials = history.trials
    note_names = {name for trial in trials if isinstance(trial.notes, dict) for name in trial.notes}
    records = [_record(history, trial, len(note_names) <= _MAX_NOTE_COLUMNS) for trial in trials]
    chunks = _pack_definition(history)
    records += [{} for _ in chunks[len(records) :]]
    for record, chunk in zip(records, chunks, strict=False):
        record["set-up"] = chunk
    used = dict.fromkeys(name for record in records for name in record)
    params = [f"param:{_encode(name)}" for name in history.space.layout.names]
    named = [
        name for prefix in ("param:", "outcome:", "constraint:", "note") for name in used if name.startswith(prefix)
    ]
    rest = [name for name in _FIELDS if name in used]
    header = list(dict.fromkeys(["trial", "state", *_LEADING, *params, *named, *rest, "set-up"]))
    return header, [[record.get(name) for name in header] for record in records]


def read_exported_trials(sheet: Sheet, names: Sequence[str]) -> list[tuple[Row, Trial]]:
    """`names` are the space's parameters. They restore the case of a header that was changed."""
    number, state, notes = sheet.column("trial"), sheet.column("state"), sheet.find("notes")
    fields = {name: index for name in _FIELDS if (index := sheet.find(name)) is not None}
    params, noted = _prefixed_columns(sheet, "param"), _prefixed_columns(sheet, "note")
    measured = {"outcomes": _prefixed_columns(sheet, "outcome"), "constraints": _prefixed_columns(sheet, "constraint")}
    params = {names[found[0]] if (found := match_names(name, names)) else name: col for name, col in params.items()}

    def cells(row: Row, columns: dict[str, int]) -> dict[str, Any]:
        return {name: _decode(sheet, row, index) for name, index in columns.items() if row.cells[index]}

    def converted(row: Row, index: int, value: Any, kind: Any) -> Any:
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise sheet.problem(row, index, f"{row.cells[index]!r:.60} is invalid ({error}); correct it") from None

    def read(row: Row) -> tuple[Row, Trial]:
        if (written := row.cells[state].lower()) not in list(State):
            raise sheet.problem(row, state, f"{written!r:.60} is not a trial state; {one_of(written, map(str, State))}")
        given = {name: converted(row, fields[name], value, _FIELDS[name]) for name, value in cells(row, fields).items()}
        for name in given.keys() & {"cost", "expected_cost", "stderr"}:
            sheet.amount(row, fields[name])
        if written == State.COMPLETE and given.get("value") is None:
            raise sheet.problem(row, fields["value"], "it is empty; write the result, or change the state to failed")
        for field, columns in measured.items():
            given[field] = {
                name: converted(row, columns[name], value, float | None) for name, value in cells(row, columns).items()
            }
        given["notes"] = _decode(sheet, row, notes) if notes is not None and row.cells[notes] else cells(row, noted)
        return row, Trial(int(sheet.number(row, number) or 0), cells(row, params), State(written), **given)

    setup = sheet.find("set-up")
    return sheet.each(read, (row for row in sheet.rows if any(row.cells[:setup] + row.cells[(setup or 0) + 1 :])))


def param_column(sheet: Sheet, name: str) -> int | None:
    columns = _prefixed_columns(sheet, "param")
    return next((list(columns.values())[index] for index in match_names(name, columns)), None)


def read_exported_definition(sheet: Sheet) -> StudyDefinition:
    index = sheet.find("set-up")
    chunks = sorted({row.cells[index] for row in sheet.rows if row.cells[index]}) if index is not None else []
    try:
        packed = base64.b85decode("".join(chunk.partition(":")[2] for chunk in chunks).replace(".", ";"))
        stored = json.loads(zlib.decompressobj().decompress(packed, MAX_FILE_BYTES))
        settings = msgspec.convert(stored["settings"], Configured)
        return StudyDefinition(space_from_json(stored["space"]), stored["direction"], settings, list(stored["outside"]))
    except (ValueError, KeyError, TypeError, AttributeError, zlib.error, RecursionError):
        raise InputError(
            f"the column 'set-up' of {sheet.path} is missing or was changed, so it cannot start a study; "
            "export it again, or import it into a study that exists"
        ) from None


def _pack_definition(history: History) -> list[str]:
    """The study's definition, compressed and split into numbered chunks, because a pool may not fit in one cell."""
    columns = set(columns_of(history.space))
    setup: dict[str, Any] = {
        "space": history.space.to_json(),
        "direction": history.direction,
        "settings": asdict(history.settings),
    }
    setup["outside"] = [
        trial.number
        for trial in history.trials
        if not history.space.contains(trial.params, trial.row) or trial.params.keys() - columns
    ]
    text = base64.b85encode(zlib.compress(json.dumps(setup).encode())).decode().replace(";", ".")
    return [
        f"part{i:05}:{text[start : start + _CHUNK_LENGTH]}"
        for i, start in enumerate(range(0, len(text), _CHUNK_LENGTH))
    ]


def _record(history: History, trial: Trial, notes_as_columns: bool) -> dict[str, Cell]:
    record: dict[str, Any] = {"trial": trial.number, "state": trial.state}
    record |= {name: value for name in _FIELDS if (value := getattr(trial, name)) != getattr(_DEFAULT_TRIAL, name)}
    record["charged"] = trial.charged
    # Constraints from the study's limits are not written: they are computed again from the outcomes.
    groups = {"param": trial.params, "outcome": trial.outcomes, "constraint": history.reported.get(trial.number, {})}
    if notes_as_columns and isinstance(trial.notes, dict):
        groups["note"] = trial.notes
    elif trial.notes != {}:
        record["notes"] = trial.notes
    record |= {
        f"{prefix}:{_encode(name)}": value for prefix, values in groups.items() for name, value in values.items()
    }
    return {name: _encode(value) for name, value in record.items()}


def _encode(value: Any) -> Any:
    """Encode a value for a cell.

    Numbers and plain text stay as they are; anything that could be misread, such as "007" or "=1+1", becomes JSON.
    """
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, str) and _is_safe_text(value):
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    # Workbooks read _x000A_ as an escape, and repeated spaces in a header are read as one.
    text = re.sub(r"_(?=x)|(?<= ) |[^ -~]", lambda found: _escaped(found[0]), text)
    return INNER_FORMULA.sub(lambda found: found[1] + _escaped(found[2]), text)


def _escaped(character: str) -> str:
    if character.isascii():
        return f"\\u{ord(character):04x}"
    return character if character.isprintable() else json.dumps(character)[1:-1]


def _is_safe_text(text: str) -> bool:
    is_tidy = text.isprintable() and text == " ".join(text.split()) and "_x" not in text
    is_special = (
        text.lower() in _LITERALS or text[:1] in "\"'[{" or SPREADSHEET_FORMULA.match(text) or looks_numeric(text)
    )
    return is_tidy and not is_special and not INNER_FORMULA.search(text) and any(map(str.isalpha, text))


def _decode(sheet: Sheet, row: Row, column: int) -> Any:
    text = row.cells[column]
    if text.lower() in _LITERALS:
        return _LITERALS[text.lower()]
    return _unquoted(text) if (number := sheet.number(row, column)) is None else number


def _unquoted(text: str) -> Any:
    if text[:1] in ('"', "[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _prefixed_columns(sheet: Sheet, prefix: str) -> dict[str, int]:
    """The columns whose header is PREFIX:NAME, by name."""
    split = [(index, *name.partition(":")) for index, name in enumerate(sheet.header)]
    return {
        str(_unquoted(name.strip())): index
        for index, first, colon, name in split
        if colon and column_key(first) == prefix
    }
