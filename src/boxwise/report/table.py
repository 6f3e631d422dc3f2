"""The trials as columns: for the report's table, and as a DataFrame."""

import json
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from boxwise.analysis.summary import progress_of
from boxwise.history.trials import Trial
from boxwise.report.drawing import json_numbers
from boxwise.report.view import Reportable, View
from boxwise.values import to_builtin

if TYPE_CHECKING:
    import pandas as pd

_MAX_EXACT_INT = 2**53  # JavaScript rounds whole numbers past this


def trial_frame(study: Reportable) -> "pd.DataFrame":
    """One row for each trial, by number. A parameter that shares a name with a column is `params.NAME`."""
    import pandas as pd

    history = study.history
    trials = list(history.trials)

    def column(field: str, dtype: Any) -> "pd.Series[Any]":
        return pd.Series([getattr(trial, field) for trial in trials], dtype=dtype)

    first: dict[str, pd.Series[Any]] = {"state": pd.Series([trial.state.value for trial in trials], dtype=str)}
    objectives = history.settings.objective_names if history.has_several_objectives else ()
    values = {f"values.{name}": pd.Series([one.values[name] for one in trials], dtype=float) for name in objectives}
    first |= (values or {"value": column("value", float)}) | {"cost": column("cost", float)}
    first |= {"stderr": column("stderr", float)} if any(trial.stderr is not None for trial in trials) else {}
    last = {
        f"{field}.{name}": pd.Series(cells, dtype=float)
        for field in ("outcomes", "constraints")
        for name, cells in _by_name(trials, field).items()
        if field == "constraints" or name not in objectives
    }
    last |= {"feasible": column("feasible", bool)} if any(trial.constraints for trial in trials) else {}
    if history.settings.has_steps:  # how far each run got, even if its checkpoint is lost
        reached = [progress_of(trial) for trial in trials]
        last["latest_value"] = pd.Series([run["value"] for run in reached], dtype=float)
        last |= {field: pd.Series([run[field] for run in reached], dtype="Int64") for field in ("step", "steps")}
    last |= {"row": column("row", "Int64")} if any(trial.row is not None for trial in trials) else {}
    last |= {field: pd.to_datetime(column(field, float), unit="s", utc=True) for field in ("started", "finished")}
    last |= {field: column(field, float) for field in ("expected_cost", "expected_gain")}
    last |= {field: column(field, object) for field in ("origin", "owner", "error")}
    last |= {"notes": pd.Series([to_builtin(trial.notes) for trial in trials], dtype=object)}

    columns, params = dict(first), _by_name(trials, "params", history.space.layout.names)
    for name, cells in params.items():
        heading = name
        while heading in ("number", *first, *last) or (heading != name and heading in params | columns):
            heading = f"params.{heading}"
        columns[heading] = pd.Series(cells, dtype=None if cells else object)
    return pd.DataFrame(columns | last).rename_axis("number")


def table(view: View) -> list[dict[str, Any]]:
    """Every cell in full. The page draws a few rows at a time, so it stays quick with any number."""
    trials, on_front = view.trials, {trial.number for trial in view.best_trials}
    columns = [_column("number", "trial", list(range(len(trials)))), _column("state", "state", view.kinds.tolist())]
    if view.has_several:
        columns.append(_column("other", "Pareto", ["front" if t.number in on_front else None for t in trials]))
    columns += [_result_column(one, one.metric, json_numbers(one.values)) for one in view.by_objective]
    columns.append(_column("cost", "cost (s)" if view.in_seconds else "cost", [trial.cost for trial in trials]))
    optional = [
        _column("text", "error", [trial.error or None for trial in trials]),
        _column("other", "standard error", [trial.stderr for trial in trials]),
        _column("other", "steps", [len(trial.curve) or None for trial in trials]),
        _result_column(view, "at the latest step", [trial.curve[-1] if trial.curve else None for trial in trials]),
    ]
    for name, cells in _by_name(trials, "params", view.history.space.layout.names, lambda value: (value,)).items():
        optional.append(_params_column(name, cells))
    objectives = {one.metric for one in view.by_objective} if view.has_several else ()
    for role, title in (("outcomes", "{}"), ("constraints", "constraint {}")):
        by_name = _by_name(trials, role).items()
        optional += [
            _column(role, title.format(name), c) for name, c in by_name if title.format(name) not in objectives
        ]
    optional += [
        _column("other", "chosen by", [trial.origin or None for trial in trials]),
        _column("other", "worker", [view.workers[trial.owner] or None for trial in trials]),
        _column("text", "notes", [None if trial.notes == {} else str(trial.notes) for trial in trials]),
    ]
    return columns + [column for column in optional if any(cell is not None for cell in column["cells"])]


def _column(role: str, title: str, values: list[Any]) -> dict[str, Any]:
    """A cell is None, a number, or [index] into `texts`: prompts and errors are long, and often repeat."""
    texts = dict[str, int]()
    cells = [v if v is None or _is_number(v) else [texts.setdefault(str(v), len(texts))] for v in values]
    return {"key": f"{role} {title}", "role": role, "title": title, "digits": 4, "cells": cells, "texts": list(texts)}


def _result_column(view: View, title: str, values: list[Any]) -> dict[str, Any]:
    return _column("value", title, values) | {"digits": view.scale.digits + 2, "sign": view.sign}


def _params_column(name: str, wrapped: list[tuple[Any] | None]) -> dict[str, Any]:
    """Values come in a tuple, since None is a valid one. `json` has each text as JSON, for the copy button."""
    types = {type(one[0]) for one in wrapped if one}
    shown, cells = dict[str, tuple[int, str]](), list[Any]()
    for one in wrapped:
        if one is None:
            cells.append(None)
        elif _is_number(value := one[0]) and not (int in types and type(value) is float and value.is_integer()):
            cells.append(value)
        else:
            cells.append([shown.setdefault(json.dumps(value, ensure_ascii=False), (len(shown), str(value)))[0]])
    texts, has_floats = [text for _, text in shown.values()], int not in types
    fields = {"digits": 0, "cells": cells, "texts": texts, "json": list(shown), "has_floats": has_floats}
    return _column("params", name, []) | fields


def best_first(view: View) -> list[int]:
    """The table's initial order. Among runs without a result, those with the most steps come first."""
    latest = np.array([trial.curve[-1] if trial.curve else None for trial in view.trials], dtype=float)
    lengths = np.array([len(trial.curve) for trial in view.trials])
    is_best = np.isin(np.arange(len(view.trials)), [trial.number for trial in view.best_trials])
    keys = (-view.sign * latest, -lengths, -view.sign * view.values, ~view.eligible, ~is_best)
    order: list[int] = np.lexsort(keys).tolist()
    return order


def _by_name(
    trials: list[Trial], field: str, first: Sequence[str] = (), show: Callable[[Any], Any] = to_builtin
) -> dict[str, list[Any]]:
    """A cell is None where the trial has no such name, as for an inactive parameter."""
    dicts = [getattr(trial, field) for trial in trials]
    names = dict.fromkeys([*first, *(name for one in dicts for name in one)])
    return {name: [show(one[name]) if name in one else None for one in dicts] for name in names}


def _is_number(value: Any) -> bool:
    return (isinstance(value, float) and math.isfinite(value)) or (type(value) is int and abs(value) < _MAX_EXACT_INT)
