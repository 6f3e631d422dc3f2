"""Tables of really measured trials: NAME.csv with the parameters, score and cost, and NAME.json with the space."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from boxwise.bench.problems.base import Problem
from boxwise.errors import InputError, one_of
from boxwise.history.trials import Result
from boxwise.sheets.grids import Row
from boxwise.sheets.reading import Sheet, read_sheet
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter, Pool
from boxwise.values import Params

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
            raise InputError(f"the .json of {self.path} is not UTF-8 text; save it as UTF-8") from None


@lru_cache(maxsize=2)
def _read(path: Path) -> Problem:
    try:
        sign, space = _description(path.with_suffix(".json"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    sheet = read_sheet(path, ["score", "cost", *space])
    if sheet.find("score") is None and sheet.find("cost") is None:
        raise InputError(f"no row of {path} names the columns score and cost; add a header")
    columns = {name: sheet.column(name) for name in space}
    score, cost, test = sheet.column("score"), sheet.column("cost"), sheet.find("test_score", "score")

    def read(row: Row) -> tuple[Params, tuple[float, float, float]]:
        params = {name: sheet.checked(row, place, space[name]) for name, place in columns.items()}
        paid = sheet.amount(row, cost) or _number(sheet, row, cost)
        return params | {"cost": paid}, (sign * _number(sheet, row, score), paid, sign * _number(sheet, row, test or 0))

    if not (records := sheet.each(read)):
        raise InputError(f"{path} has no rows; add some under its header")
    rows = [params | {"#": place} for place, (params, _) in enumerate(records)]
    outcomes = [outcome for _, outcome in records]
    pool = Pool(rows, space)
    scores, costs, tests = np.array(outcomes).T
    return Problem(
        space=pool,
        evaluate=lambda params: Result(float(scores[params["#"]])),
        known_cost="cost",
        budget=_BUDGET * float(costs.mean()),
        trials=_TRIALS,
        regret=lambda params, _: float(tests.max() - tests[params["#"]]),
        cost_scale=float(costs.mean()) or 1.0,
        regret_scale=float(tests.max() - np.median(tests)) or 1.0,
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


def _number(sheet: Sheet, row: Row, column: int) -> float:
    if (number := sheet.number(row, column)) is None:
        raise sheet.problem(row, column, f"{row.cells[column]!r:.60} is not a number; correct it")
    return float(number)
