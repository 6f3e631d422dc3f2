"""Tables of really measured trials: NAME.csv with the parameters, score and cost, and NAME.json with the space."""

import csv
import json
import math
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from boxwise.bench.problems.base import Problem
from boxwise.errors import InputError, one_of
from boxwise.record.trials import Result
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter, Pool
from boxwise.spaces.pool import MOST_ROWS
from boxwise.values import Params, finite_number, parse_number

_LARGEST_FILE = 200_000_000  # bytes
_BUDGET, _TRIALS = 30, 50  # in mean costs, and in rows
_TYPES: dict[str, Any] = {"float": Float, "int": Int, "ordinal": Ordinal, "categorical": Choice}


def find_tables(folder: Path) -> list[Path]:
    tables = sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".csv")
    if not tables:
        raise InputError(f"there is no .csv file under {folder}; give a folder of tables")
    return tables


@dataclass(frozen=True)
class Table:
    """Regret is by the `test_score` column where there is one, so a lucky `score` earns nothing."""

    path: Path

    def problem(self, seed: int) -> Problem:
        try:
            return _read(self.path)
        except OSError as error:
            raise InputError(
                f"cannot read {error.filename}: {error.strerror}; each table needs a .json beside it"
            ) from None
        except UnicodeDecodeError:
            raise InputError(f"{self.path} or its .json is not UTF-8 text; save it as UTF-8") from None
        except (InputError, csv.Error) as error:
            raise InputError(f"{self.path}: {error}") from None


@lru_cache(maxsize=2)
def _read(path: Path) -> Problem:
    sign, space = _description(path.with_suffix(".json"))
    records = _records(path, [*space, "score", "cost"], optional="test_score")
    _settle_decimal_commas([record for _, record in records], space)
    rows: list[Params] = []
    outcomes = []
    for line, record in records:
        try:
            row = {name: _value(name, parameter, record[name]) for name, parameter in space.items()}
            score, cost, test = (
                _number(name, record.get(name, record["score"])) for name in ("score", "cost", "test_score")
            )
            if cost < 0:
                raise InputError(f"cost is {cost}; give a number >= 0")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
        rows.append(row | {"cost": cost, "#": len(rows)})
        outcomes.append((sign * score, cost, sign * test))
    pool = Pool(rows, space)
    scores, costs, tests = np.array(outcomes).T
    return Problem(
        space=pool,
        evaluate=lambda params: Result(float(scores[params["#"]])),
        known_cost="cost",
        budget=_BUDGET * float(costs.mean()),
        trials=_TRIALS,
        regret=lambda params, _: float(tests.max() - tests[params["#"]]),
        usual_cost=float(costs.mean()) or 1.0,
        usual_regret=float(tests.max() - np.median(tests)) or 1.0,
    )


def _description(path: Path) -> tuple[float, dict[str, Parameter]]:
    text = path.read_text(encoding="utf-8-sig")
    try:
        given = json.loads(text)
        sign = _look_up("direction", given["direction"], {"maximize": 1.0, "minimize": -1.0})
        if taken := given["params"].keys() & {"score", "cost", "test_score", "#"}:
            raise InputError(f"its .json has a parameter named {min(taken)!r}, which is reserved; rename it")
        return sign, {name: _parameter(spec) for name, spec in given["params"].items()}
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise InputError(f"its .json has a problem with {error}; it needs a direction, and params with types") from None


def _look_up(what: str, name: str, known: dict[str, Any]) -> Any:
    if name.lower() not in known:
        raise InputError(f"{what} is {name!r} in its .json; {one_of(name, known)}")
    return known[name.lower()]


def _parameter(spec: Params) -> Parameter:
    kind = _look_up("a type", spec["type"], _TYPES)
    if not isinstance(spec.get("log", False), bool):
        raise InputError(f"log is {spec['log']!r} in its .json; write true or false, without quotes")
    parameter: Parameter = (
        kind(spec["low"], spec["high"], log=spec.get("log", False)) if kind in (Float, Int) else kind(spec["choices"])
    )
    return parameter


def _records(path: Path, required: list[str], optional: str) -> list[tuple[int, dict[str, str]]]:
    """The rows under the header, which is the first line that names a score and a cost, with their line numbers."""
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"it is over {_LARGEST_FILE // 10**6} MB; keep at most {MOST_ROWS:,} rows")
    lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    headers = (
        (start, delimiter, [cell.strip() for cell in cells])
        for start, line in enumerate(lines[:100])
        for delimiter in ",;\t|"
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        if {"score", "cost"} <= set(map(_column, cells))
    )
    start, delimiter, written = next(headers, (0, "", []))
    if not (header := list(map(_column, written))):
        raise InputError("no line names the columns score and cost; add a header")
    names = [*required, optional] if _column(optional) in header else required
    for name in names:
        if (count := header.count(_column(name))) != 1:
            remedy = "keep one" if count else one_of(name, written)
            raise InputError(f"it has {count} columns named {name!r}; {remedy}")
    places = {name: header.index(_column(name)) for name in names}
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    records = []
    for cells in reader:
        if "".join(cells[len(header) :]).strip():
            raise InputError(
                f"line {start + 1 + reader.line_num} has more cells than the header; quote any with {delimiter!r}"
            )
        if "".join(cells).strip() and list(map(_column, cells)) != header:
            padded = cells + [""] * len(header)
            records.append(
                (start + 1 + reader.line_num, {name: padded[place].strip() for name, place in places.items()})
            )
    return records


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _column(name: str) -> str:
    return re.sub(r"[\s_-]", "", _fold(name))


def _settle_decimal_commas(records: list[dict[str, str]], space: dict[str, Parameter]) -> None:
    """1,234 may group thousands, but 0,5 or 1,25 can only be a decimal, and settles it for the whole file.

    A choice that is spelt with a comma, such as the layer widths 64,64, is no number.
    """
    choices = {
        (name, str(value))
        for name, parameter in space.items()
        if isinstance(parameter, Ordinal | Choice)
        for value in parameter.values
    }
    cells = [
        (record, name)
        for record in records
        for name, cell in record.items()
        if re.fullmatch(r"-?\d+,[-+\deE]+", cell) and (name, cell) not in choices
    ]
    decimal = re.compile(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))(e[-+]?\d+)?", re.IGNORECASE)
    if any(decimal.fullmatch(record[name]) for record, name in cells):
        for record, name in cells:
            record[name] = record[name].replace(",", ".")


def _number(name: str, text: str) -> float:
    if (number := finite_number(parse_number(text))) is None:
        raise InputError(f"{name} is {text!r}; give a plain number")
    return number


def _value(name: str, parameter: Parameter, text: str) -> Any:
    if not isinstance(parameter, Ordinal | Choice):
        return parameter.check(name, _number(name, text))
    spelt = [value for value in parameter.values if str(value) == text]
    spelt = spelt or [value for value in parameter.values if _fold(str(value)) == _fold(text)]
    if not spelt and (number := parse_number(text)) is not None:  # a spreadsheet may have rounded it
        spelt = [
            value
            for value in parameter.values
            if finite_number(value) is not None and math.isclose(value, number, rel_tol=1e-6)
        ]
    return parameter.check(name, spelt[0] if len(spelt) == 1 else text)
