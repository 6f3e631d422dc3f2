"""Backup files of results that could not be stored. They outlive the process, and the next search stores them."""

from pathlib import Path

from boxwise.execution.disk import make_folder, read_json, write_json
from boxwise.execution.tasks import Step, Task, TaskResult, TaskStatus
from boxwise.history.masking import masked_data
from boxwise.values import format_params

_KEPT = "Not stored yet, but kept for when the search is run again"
_NOT_KEPT = (
    "Not stored, and not written to any file. Copy this, and enter it later with study.tell(number, value, cost)"
)
_FINAL = (TaskStatus.FINISHED, TaskStatus.FAILED, TaskStatus.TIMED_OUT)  # worth keeping even with no new step
_FIELDS = ("steps", "seconds", "cost", "constraints", "outcomes", "stderr", "value", "notes", "error", "reached")


def backup_file(folder: Path) -> Path:
    return folder / "unsaved.json"


def write_backups(results: list[tuple[TaskResult, str]]) -> list[str]:
    """Write each result with its owner. Returns messages with enough detail to enter the results by hand."""
    lines: dict[str, list[str]] = {}
    for result, owner in results:
        if not result.steps and result.status not in _FINAL:
            continue
        task, fields = result.task, {name: getattr(result, name) for name in _FIELDS}
        fields["steps"] = [step._replace(notes=masked_data(step.notes)) for step in result.steps]
        fields["notes"] = masked_data(result.notes)
        try:
            write_json(backup_file(make_folder(task.folder)), [owner, task.params, result.status, fields])
            lines.setdefault(_KEPT, []).append(_describe(result))
        except OSError:
            lines.setdefault(_NOT_KEPT, []).append(_describe(result))
    return [f"{heading}: {'; '.join(results)}" for heading, results in lines.items()]


def read_backup(folder: Path, number: int) -> tuple[TaskResult, str] | None:
    """The result in a trial's folder and its owner, or None if there is none."""
    if (saved := read_json(backup_file(folder))) is None:
        return None
    owner, params, status, fields = saved
    fields["steps"] = [Step(*step) for step in fields["steps"]]
    return TaskResult(Task(number, params, 0, folder), TaskStatus(status), **fields), owner


def _describe(result: TaskResult) -> str:
    task, steps = result.task, result.steps
    value = steps[-1].value if result.value is None and steps else result.value
    costs = [cost for cost in (result.cost, *(step.cost for step in steps)) if isinstance(cost, float)]
    facts = [f"cost {sum(costs)}" if costs else f"{result.seconds:.6g} seconds"]
    facts += [f"step {steps[-1].number} of {task.steps}"] if steps and task.steps else []
    facts += [f"{name} {given}" for name in ("stderr", "constraints", "outcomes") if (given := getattr(result, name))]
    return f"trial {task.number} ({format_params(task.params)}) gave {result.error or value} ({', '.join(facts)})"
