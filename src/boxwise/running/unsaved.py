"""Results that the storage would not take. They wait in memory and, if the disk allows, in their trials' folders."""

from contextlib import suppress
from pathlib import Path

from boxwise.running.disk import make_folder, read_json, write_json
from boxwise.running.work import Ending, Report, Step, Task
from boxwise.values import format_params

_FILE = "unsaved.json"
_FIELDS = ("steps", "seconds", "cost", "constraints", "outcomes", "error", "reached")


def set_aside(report: Report, owner: str) -> str:
    """Returns a line that is enough to enter the result by hand."""
    task = report.task
    fields = {name: getattr(report, name) for name in _FIELDS}
    with suppress(OSError):
        write_json(make_folder(task.folder) / _FILE, [owner, task.params, report.ending, fields])
    outcome = report.error or (report.steps[-1].value if report.steps else None)
    return f"trial {task.number} ({format_params(task.params)}) gave {outcome}"


def left_in(folder: Path, number: int) -> tuple[Report, str] | None:
    if (saved := read_json(folder / _FILE)) is None:
        return None
    owner, params, ending, fields = saved
    fields["steps"] = [Step(*step) for step in fields["steps"]]
    return Report(Task(number, params, 0, folder), Ending(ending), **fields), owner


def forget(report: Report) -> None:
    (report.task.folder / _FILE).unlink(missing_ok=True)
