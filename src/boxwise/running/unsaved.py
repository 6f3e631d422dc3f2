"""Results that the storage would not take. They wait in memory and, if the disk allows, in their trials' folders."""

from pathlib import Path

from boxwise.record.masking import masked_data
from boxwise.running.disk import make_folder, read_json, write_json
from boxwise.running.work import Ending, Report, Step, Task
from boxwise.values import format_params

_FILE = "unsaved.json"
_KEPT = "Not stored yet, but kept for when the search is run again"
_NOT_KEPT = (
    "Not stored, and not written to any file. Copy this, and enter it later with study.tell(number, value, cost)"
)
_FIELDS = ("steps", "seconds", "cost", "constraints", "outcomes", "value", "notes", "error", "reached")


def set_aside(results: list[tuple[Report, str]]) -> list[str]:
    """Write each report with its owner. Returns what to tell the user, which is enough to enter a result by hand."""
    lines: dict[str, list[str]] = {}
    for report, owner in results:
        task, fields = report.task, {name: getattr(report, name) for name in _FIELDS}
        fields["steps"] = [step._replace(notes=masked_data(step.notes)) for step in report.steps]
        fields["notes"] = masked_data(report.notes)
        try:
            write_json(make_folder(task.folder) / _FILE, [owner, task.params, report.ending, fields])
            lines.setdefault(_KEPT, []).append(_describe(report))
        except OSError:
            lines.setdefault(_NOT_KEPT, []).append(_describe(report))
    return [f"{heading}: {'; '.join(results)}" for heading, results in lines.items()]


def _describe(report: Report) -> str:
    task, steps = report.task, report.steps
    value = steps[-1].value if report.value is None and steps else report.value
    costs = [cost for cost in (report.cost, *(step.cost for step in steps)) if isinstance(cost, float)]
    facts = [f"cost {sum(costs)}" if costs else f"{report.seconds:.6g} seconds"]
    facts += [f"step {steps[-1].number} of {task.steps}"] if steps and task.steps else []
    facts += [f"{name} {given}" for name in ("constraints", "outcomes") if (given := getattr(report, name))]
    return f"trial {task.number} ({format_params(task.params)}) gave {report.error or value} ({', '.join(facts)})"


def left_in(folder: Path, number: int) -> tuple[Report, str] | None:
    if (saved := read_json(folder / _FILE)) is None:
        return None
    owner, params, ending, fields = saved
    fields["steps"] = [Step(*step) for step in fields["steps"]]
    return Report(Task(number, params, 0, folder), Ending(ending), **fields), owner


def forget(report: Report) -> None:
    (report.task.folder / _FILE).unlink(missing_ok=True)
