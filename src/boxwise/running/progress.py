"""Progress on standard error: a line for each new best and each failure, and on a terminal a live bar below them."""

import sys
import time
from types import TracebackType
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from boxwise.answers.summary import spend
from boxwise.record.history import History
from boxwise.record.trials import Trial
from boxwise.values import count_of, format_cost, format_params, one_line


class Progress:
    def __init__(self, history: History, n_trials: int | None, shown: bool) -> None:
        self._history, self._n_trials, self._first = history, n_trials, len(history.trials)
        self._console = Console(
            stderr=True, quiet=not shown, soft_wrap=True, markup=False, highlight=False, emoji=False
        )
        self._spinner, self._running = Spinner("dots"), "choosing the first trial"
        self._since = time.monotonic()
        # Redirecting sends the objective's prints above the bar, which is right only if they were bound for the screen.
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
            self.print(f"Going on from {count_of(self._first, 'trial')}, with {spend(self._history)} spent.")
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._live.stop()

    def print(self, text: str, style: str = "") -> None:
        if not self._console.quiet:
            self._console.print(text, style=style)

    def started(self, trial: Trial) -> None:
        self._running, self._since = f"trial {trial.number}: {format_params(trial.params)}", time.monotonic()

    def finished(self, trial: Trial) -> None:
        head = f"trial {trial.number:<4} spent {self._history.format_cost(self._history.spent):<8}"
        if trial.value is None:
            self.print(one_line(f"{head} failed: {trial.error} ({format_params(trial.params)})"), "yellow")
        elif trial.number == self._history.best_number:
            self.print(one_line(f"{head} best {trial.value:<11.6g} {format_params(trial.params)}"))

    def _status(self) -> RenderableType:
        history = self._history
        done, total = history.spent, history.settings.budget
        if total is None:
            done, total = len(history.trials) - self._first, self._n_trials
        best = f"best {history.best.value:.6g}" if history.best else "no result yet"
        figures = f"spent {spend(history)}, {count_of(len(history.trials), 'trial')}, {best}"
        bar = Table.grid(padding=(0, 1))
        bar.add_row(self._spinner, ProgressBar(total, done, width=20), Text(figures, no_wrap=True))
        return Group(
            bar,
            Text(
                one_line(f"[{format_cost(round(time.monotonic() - self._since), True)}] {self._running}"),
                style="dim",
                no_wrap=True,
                overflow="ellipsis",
            ),
        )
