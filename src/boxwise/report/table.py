"""The trials as columns: for the report's table, and as a DataFrame."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from boxwise.analysis.summary import progress_of
from boxwise.history.trials import Trial
from boxwise.report.drawing import json_numbers, shortened
from boxwise.report.view import Reportable, View
from boxwise.values import to_builtin

if TYPE_CHECKING:
    import pandas as pd

_MAX_CELL_LENGTH = 300
_MAX_EXACT_INT = 2**53  # JavaScript rounds whole numbers past this


def trial_frame(study: Reportable) -> "pd.DataFrame":
    """One row for each trial, by number. A parameter that shares a name with a column is `params.NAME`."""
    import pandas as pd

    history = study.history
    trials = list(history.trials)

    def column(field: str, dtype: Any) -> "pd.Series[Any]":
        return pd.Series([getattr(trial, field) for trial in trials], dtype=dtype)

    first = {"state": pd.Series([trial.state.value for trial in trials], dtype=str)}
    first |= {field: column(field, float) for field in ("value", "cost")}
    first |= {"stderr": column("stderr", float)} if any(trial.stderr is not None for trial in trials) else {}
    last = {
        f"{field}.{name}": pd.Series(cells, dtype=float)
        for field in ("outcomes", "constraints")
        for name, cells in _by_name(trials, field).items()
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
    """Columns of numbers, text and nulls. The page draws a few rows at a time, so it stays quick with any number."""
    trials, cost = view.trials, "cost (s)" if view.in_seconds else "cost"
    columns: list[tuple[str, str, list[Any]]] = [
        ("number", "trial", list(range(len(trials)))),
        ("state", "state", view.kinds.tolist()),
        ("value", view.metric, json_numbers(view.values)),
        ("cost", cost, [trial.cost for trial in trials]),
    ]
    optional: list[tuple[str, str, list[Any]]] = [
        ("other", "standard error", [trial.stderr for trial in trials]),
        ("other", "steps", [len(trial.curve) or None for trial in trials]),
        ("value", "at the latest step", [trial.curve[-1] if trial.curve else None for trial in trials]),
    ]
    for role, names in (("params", view.history.space.layout.names), ("outcomes", []), ("constraints", [])):
        title = "constraint {}" if role == "constraints" else "{}"
        by_name = _by_name(trials, role, names, show=_cell)
        optional += [(role, title.format(name), cells) for name, cells in by_name.items()]
    optional += [
        ("other", "chosen by", [trial.origin or None for trial in trials]),
        ("other", "worker", [_cell(view.workers[trial.owner]) or None for trial in trials]),
        ("text", "error", [trial.error and _cell(trial.error) for trial in trials]),
        ("text", "notes", [None if trial.notes == {} else _cell(str(trial.notes)) for trial in trials]),
    ]
    columns += [column for column in optional if any(cell is not None for cell in column[2])]
    return [{"role": role, "title": title, "cells": cells} for role, title, cells in columns]


def best_first(view: View) -> list[int]:
    """The table's initial order. Among runs without a result, those with the most steps come first."""
    latest = np.array([trial.curve[-1] if trial.curve else None for trial in view.trials], dtype=float)
    lengths = np.array([len(trial.curve) for trial in view.trials])
    order: list[int] = np.lexsort((-view.sign * latest, -lengths, -view.sign * view.values, ~view.eligible)).tolist()
    return order


def _by_name(
    trials: list[Trial], field: str, first: Sequence[str] = (), show: Callable[[Any], Any] = to_builtin
) -> dict[str, list[Any]]:
    """A cell is None where the trial has no such name, as for an inactive parameter."""
    dicts = [getattr(trial, field) for trial in trials]
    names = dict.fromkeys([*first, *(name for one in dicts for name in one)])
    return {name: [show(one[name]) if name in one else None for one in dicts] for name in names}


def _cell(value: Any) -> float | str:
    is_number = (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) < _MAX_EXACT_INT)
    return value if is_number else shortened(value, _MAX_CELL_LENGTH)
