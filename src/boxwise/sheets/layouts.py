"""The columns that common tuners and trackers export. To support another, add a row to `LAYOUTS`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from boxwise.sheets.cells import column_key, flatten_record, literal_in
from boxwise.sheets.grids import Row
from boxwise.sheets.reading import Sheet


@dataclass(frozen=True)
class Layout:
    kind: str
    signatures: Sequence[Sequence[str]]  # a file has this layout if it has every column of one signature
    bookkeeping: Sequence[str] = ()
    bookkeeping_pattern: str = "(?!)"
    parameter_prefix: str | None = None  # a pattern; without it, parameters and metrics are told apart by `order`
    metric_prefixes: Sequence[str] = ()
    order: Literal["unknown", "sorted", "metrics first", "parameters only"] = "unknown"
    order_mark: str = ""  # `order` holds if this column comes before the user's own
    metric: str | None = None
    direction: str | None = None
    durations: Mapping[str, float] = field(default_factory=dict)  # with the seconds in each one's unit
    start: Sequence[str] = ()
    end: Sequence[str] = ()
    nested: Sequence[str] = ()  # columns whose cells are dicts
    fidelity: str = ""  # a run with less of it than the others is partial
    may_run: bool = False  # whether the export lists runs that have not finished

    def bookkeeping_columns(self, sheet: Sheet) -> set[int]:
        own = (*self.bookkeeping, *self.durations, *self.start, *self.end, *self.nested)
        listed = {index for name in own if (index := self.find(sheet, name)) is not None}
        pattern = re.compile(self.bookkeeping_pattern, re.IGNORECASE)
        return listed | {i for i, name in enumerate(sheet.header) if pattern.match(name.replace(" ", ""))}

    def find(self, sheet: Sheet, *names: str) -> int | None:
        """One of the tool's own columns. In a header as the tool wrote it, `group` is the user's and not `Group`."""
        is_unchanged = any(set(signature) <= set(sheet.header) for signature in self.signatures)
        key = str if is_unchanged else column_key
        keys = [key(name) for name in sheet.header]
        return next((keys.index(key(name)) for name in names if key(name) in keys), None)


def _listed(text: str) -> list[str]:
    return text.split(", ")


RAY = Layout(
    "Ray Tune's results",
    [("training_iteration", "time_total_s"), ("trial_id", "time_total_s")],
    parameter_prefix="config[/.]",
    fidelity="training_iteration",
    durations={"time_total_s": 1},
)
HYPEROPT = Layout(
    "Hyperopt's trials",
    [("tid", "result", "misc")],
    parameter_prefix=r"misc\.vals\.",
    metric_prefixes=["result."],
    metric="result.loss",
    direction="minimize",
    start=["book_time"],
    end=["refresh_time"],
    nested=["result", "misc"],
)
NEPTUNE = Layout(
    "Neptune's runs",
    [("sys/id",), ("sys/running_time",)],
    bookkeeping_pattern="(sys|monitoring|source_code)/",
    parameter_prefix="(.*/)?(parameters|params|hyperparams|hyperparameters|hparams|config)/",
    metric_prefixes=["metrics/"],
    durations={"sys/monitoring_time": 1, "sys/running_time": 1},
    start=["sys/creation_time"],
)
LAYOUTS = (
    RAY,
    HYPEROPT,
    NEPTUNE,
    Layout(
        "FLAML's log",
        [("record_id", "trial_time", "validation_loss")],
        parameter_prefix=r"config\.(?!FLAML_sample_size)|(?=learner$)",
        metric_prefixes=["logged_metric."],
        metric="validation_loss",
        direction="minimize",
        durations={"trial_time": 1},
        fidelity="sample_size",
    ),
    Layout(
        "MLflow's search_runs",
        [("run_id", "experiment_id", "status"), ("run_id", "artifact_uri"), ("run_id", "start_time", "end_time")],
        parameter_prefix=r"params\.",
        metric_prefixes=["metrics."],
        start=["start_time"],
        end=["end_time"],
        may_run=True,
    ),
    Layout(
        "MLflow's runs",
        [("Run ID", "Source Type"), ("Run ID", "Start Time", "Duration")],
        _listed("Run ID, Name, Run Name, Source Type, Source Name, User, Status, Version, Dataset, Models"),
        order="sorted",
        order_mark="Source Type",
        durations={"Duration": 1},
        start=["Start Time"],
        may_run=True,
    ),
    Layout(
        "Weights & Biases runs",
        [("Name", "Runtime", "Created"), ("Name", "Runtime", "State"), ("Name", "Sweep"), ("_runtime", "_step")],
        _listed(
            "Name, State, Notes, User, Tags, Sweep, ID, Id, name, id, state, Updated, Agent, Commit, Description, "
            "GitHub, GPU Count, GPU Type, Group, Hostname, Job Type, End Time"
        ),
        "_",
        order="sorted",
        order_mark="Sweep",
        durations={"Runtime": 1, "_runtime": 1},
        start=["Created"],
        may_run=True,
    ),
    Layout(
        "Weights & Biases runs",
        [("summary", "config", "name")],
        parameter_prefix=r"config\.",
        metric_prefixes=["summary."],
        durations={"summary._runtime": 1, "summary._wandb.runtime": 1},
        nested=["summary", "config"],
        may_run=True,
    ),
    Layout(
        "Ax's trials",
        [("trial_index", "arm_name")],
        _listed(
            "trial_index, arm_name, trial_status, generation_method, generation_node, fail_reason, status_reason, "
            "reason, is_feasible"
        ),
        order="metrics first",
        order_mark="arm_name",
    ),
    Layout(
        "SageMaker's tuning jobs",
        [("TrainingJobName", "FinalObjectiveValue")],
        bookkeeping_pattern="(Training|Tuning)_?Job|Final_?Objective_?Value",
        order="parameters only",
        metric="FinalObjectiveValue",
        durations={"TrainingElapsedTimeSeconds": 1},
        start=["TrainingStartTime"],
        end=["TrainingEndTime"],
    ),
    Layout(
        "Comet's experiments",
        [("experimentKey",), ("experiment_key",)],
        _listed(
            "experimentKey, experiment_key, experimentName, Name, startTimeMillis, endTimeMillis, running, archived"
        ),
        durations={"durationMillis": 1e-3},
    ),
)
SIGNATURE_COLUMNS = list(dict.fromkeys(name for layout in LAYOUTS for names in layout.signatures for name in names))


def layout_of(sheet: Sheet) -> Layout | None:
    keys = set(map(column_key, sheet.header))
    return next(
        (one for one in LAYOUTS if any(keys.issuperset(map(column_key, names)) for names in one.signatures)), None
    )


def expand_nested(sheet: Sheet, names: Sequence[str]) -> None:
    """Replace each column of dicts by a column for each key."""
    for name in names:
        column = sheet.column(name)
        records = sheet.each(lambda row, index=column: _flat_cell(sheet, row, index))  # type: ignore[misc]
        keys = list(dict.fromkeys(key for record in records for key in record))
        sheet.add_columns([f"{name}.{key}" for key in keys], [[one.get(key, "") for key in keys] for one in records])
        for row in sheet.rows:
            row.cells[column] = ""


def _flat_cell(sheet: Sheet, row: Row, column: int) -> dict[str, str]:
    if not isinstance(record := literal_in(text := sheet.text(row, column) or "{}"), dict):
        raise sheet.problem(row, column, f"{text!r:.60} is not a dict of plain values; correct it, or delete the row")
    return flatten_record(record)


def sorted_runs(sheet: Sheet, columns: Sequence[int]) -> list[list[int]]:
    """Split the columns wherever their names stop being in alphabetical order."""
    runs = [list(columns[:1])]
    for before, index in pairwise(columns):
        first, second = sheet.header[before], sheet.header[index]
        if first > second and first.lower() > second.lower():
            runs.append([])
        runs[-1].append(index)
    return runs
