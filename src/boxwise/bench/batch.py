"""Many runs in parallel. Each is saved as it ends, so an interrupted batch resumes."""

import hashlib
import json
import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from boxwise.bench.problems import is_table
from boxwise.bench.runs import Run, execute, prepare
from boxwise.errors import InputError
from boxwise.files import write_atomically
from boxwise.version import __version__

RunResults = dict[Run, dict[str, Any]]


def run_all(runs: list[Run], folder: Path, jobs: int | None) -> RunResults:
    # Validate every combination first, so that a mistake does not show an hour later.
    for run in {(run.problem, run.policy): run for run in runs}.values():
        prepare(run)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}; choose another") from None
    contents = {name: _table_hashes(name) for name in {run.problem for run in runs}}
    paths = {
        run: folder / f"{_digest(json.dumps([asdict(run), contents[run.problem], __version__]).encode())}.json"
        for run in runs
    }
    saved = {run: _load(path) for run, path in paths.items()}
    if todo := [run for run, result in saved.items() if result is None]:
        _run_in_pool(todo, paths, jobs)
    return {run: saved[run] or json.loads(path.read_text()) for run, path in paths.items()}


def _load(path: Path) -> dict[str, Any] | None:
    """None if the run is still to do, or if a power cut left its file incomplete."""
    try:
        return dict(json.loads(path.read_text()))
    except (FileNotFoundError, ValueError):
        return None


def _run_in_pool(todo: list[Run], paths: dict[Run, Path], jobs: int | None) -> None:
    console, total = Console(stderr=True), len(paths)
    console.print(
        f"{total - len(todo)} of {total} runs are already saved." if len(todo) < total else f"{total} runs to do."
    )
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with (
        ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _exit_on_ctrl_c) as pool,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        bar = progress.add_task("runs", total=total, completed=total - len(todo))
        try:
            futures = [pool.submit(_save, run, paths[run]) for run in todo]
            for done, future in enumerate(as_completed(futures), total - len(todo) + 1):
                future.result()
                progress.advance(bar)
                if not console.is_terminal and done * 10 // total > (done - 1) * 10 // total:
                    console.print(f"{done} of {total} runs done")
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.kill()
            raise


def _exit_on_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _save(run: Run, path: Path) -> None:
    write_atomically(path, json.dumps({"run": asdict(run)} | execute(run)).encode())


def _table_hashes(problem: str) -> list[str]:
    """Part of a saved run's key, so that editing a table invalidates its runs."""
    return (
        [_digest(path.read_bytes()) for path in (Path(problem), Path(problem).with_suffix(".json"))]
        if is_table(problem)
        else []
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
