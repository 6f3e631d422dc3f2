"""Progress on standard error: a line for each new best and each failure, and on a terminal a live bar below them."""

import math
import sys
import time
from collections.abc import Mapping
from types import TracebackType
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from boxwise.analysis.front import format_values
from boxwise.analysis.summary import format_spend
from boxwise.execution.tasks import Task, TaskResult, TaskStatus
from boxwise.history.front import front_among, pareto_front
from boxwise.history.history import History
from boxwise.history.trials import State, Trial
from boxwise.values import count_of, format_cost, format_params, one_line

_MAX_ROWS = 8


class Progress:
    def __init__(self, history: History, n_trials: int | None, shown: bool) -> None:
        self._history, self._n_trials, self._first = history, n_trials, len(history.trials)
        self._console = Console(
            stderr=True, quiet=not shown, soft_wrap=True, markup=False, highlight=False, emoji=False
        )
        self._spinner, self._awaited = Spinner("dots"), 0
        self._running: dict[int, tuple[Task, float]] = {}  # by slot, with the time it began
        self._lead = -math.inf
        self._front = pareto_front(history) if shown and history.has_several_objectives else []
        self._warned: set[str] = set()
        # Redirecting sends the objective's prints above the bar, which is right only if they go to the terminal.
        self._live = Live(
            console=self._console,
            get_renderable=self._status,
            transient=True,
            refresh_per_second=5,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._is_live = shown and self._console.is_terminal

    def __enter__(self) -> Self:
        if self._first:
            self.print(f"Resuming from {count_of(self._first, 'trial')}, with {format_spend(self._history)} spent.")
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._live.stop()

    def print(self, text: str, style: str = "") -> None:
        if not self._console.quiet:
            self._console.print(text, style=style)

    def warn(self, text: str, always: bool = False) -> None:
        if always and self._console.quiet:
            print(one_line(text), file=sys.stderr)
        self.print(one_line(text), "yellow")

    def follow(self, running: Mapping[int, Task], awaited: int) -> None:
        now, before = time.monotonic(), self._running
        self._running = {
            slot: before[slot] if slot in before and before[slot][0] is task else (task, now)
            for slot, task in sorted(running.items())
        }
        if awaited and not (running or self._is_live):
            self._warn_once("Waiting for the trials of other processes, whose results may allow more.")
        self._awaited = awaited

    def ended(self, result: TaskResult, trial: Trial, history: History) -> None:
        self._history = history
        if self._console.quiet:
            return
        head = f"trial {trial.number:<4} spent {history.format_cost(history.spent):<8}"
        params = format_params(trial.params)
        if result.status == TaskStatus.OVER_BUDGET:
            self._warn_once("The budget is spent, so running trials are ended. To let them finish, set finish_running.")
        elif result.status in (TaskStatus.KILLED, TaskStatus.DISK_FULL):
            self.warn(f"{head} lost: {result.error} ({params})")
        elif trial.state == State.FAILED:
            self.warn(f"{head} failed: {trial.error} ({params})")
        elif history.has_several_objectives:
            earlier = [history.trials[one.number] for one in self._front if one.number != trial.number]
            self._front = front_among(history, [*earlier, trial])
            if trial in self._front:
                self.print(one_line(f"{head} front {format_values(trial)}  {params}"))
        elif trial.number == history.best_number:
            self.print(one_line(f"{head} best {trial.value:<11.6g} {params}"))
        elif result.status == TaskStatus.PAUSED and history.best is None:
            self._show_lead(head, trial)
        if result.hint:
            self._warn_once(result.hint)

    def _show_lead(self, head: str, trial: Trial) -> None:
        """Many runs may pause before one finishes, and a log should not be silent until then."""
        value = trial.curve[trial.step - 1] or 0.0
        if (score := self._history.sign * value) > self._lead:
            self._lead, place = score, f"at step {trial.step} of {trial.steps}"
            self.print(one_line(f"{head} lead {value:<11.6g} {format_params(trial.params)}, {place}"), "dim")

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.warn(text)

    def _status(self) -> RenderableType:
        history = self._history
        done, total = history.spent, history.settings.budget
        if total is None:
            done, total = len(history.trials) - self._first, self._n_trials
        best = f"best {history.best.value:.6g}" if history.best else "no result yet"
        best = f"{len(self._front):,} on the front" if history.best and history.has_several_objectives else best
        running = list(self._running.values())
        counts = {"running": len(running) if len(running) > 1 else 0, "paused": len(history.paused)}
        states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        trials = count_of(len(history.trials), "trial") + (f" ({states})" if states else "")
        bar = Table.grid(padding=(0, 1))
        figures = Text(f"spent {format_spend(history)}, {trials}, {best}", no_wrap=True)
        bar.add_row(self._spinner, ProgressBar(total, done, width=20), figures)
        rows = [_row(task, since) for task, since in running[:_MAX_ROWS]]
        if len(running) > _MAX_ROWS:
            rows.append(f"and {len(running) - _MAX_ROWS} more")
        elif not running:
            rows = [
                f"waiting for {count_of(self._awaited, 'trial')} of other processes"
                if self._awaited
                else "no trial is running"
            ]
        return Group(bar, *(Text(one_line(row), style="dim", no_wrap=True, overflow="ellipsis") for row in rows))


def _row(task: Task, since: float) -> str:
    stage = f", steps {task.step + 1}-{task.until} of {task.steps}" if task.steps else ""
    clock = format_cost(round(time.monotonic() - since), True)
    return f"[{clock}] trial {task.number}{', closing' if task.is_closing else stage}: {format_params(task.params)}"
