"""What the callbacks of all training frameworks share."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any, NamedTuple

from boxwise.errors import InputError, TrialError, any_of
from boxwise.execution.current_trial import CurrentTrial, current_trial
from boxwise.execution.relay import Save
from boxwise.integrations.ranks import Ranks


class Metric(NamedTuple):
    value: Any
    maximize: bool | None = None  # None if the framework does not know
    stderr: float | None = None


def stderr_of_folds(deviation: float, folds: int) -> float | None:
    """From the standard deviation that the boosting libraries give, which divides by the number of folds."""
    return deviation / math.sqrt(folds - 1) if math.isfinite(deviation) else None


class MetricReporter:
    """The base of each `BoxwiseCallback`. It finds its trial on each use, so it can be made outside a search."""

    _FILE = ""  # in the trial's checkpoint folder

    def __init__(self, metric: str | Mapping[str, str], *, trial: CurrentTrial | None = None) -> None:
        names = list(metric.values()) if isinstance(metric, Mapping) else [metric]
        if not (names and all(isinstance(name, str) for name in names)):
            raise InputError(f"metric is {metric!r:.60}; give a metric's name, or a dict with one for each objective")
        if not (trial is None or isinstance(trial, CurrentTrial)):
            raise InputError(f"trial is {trial!r:.60}; give bw.current_trial(), or leave it out")
        super().__init__()
        self.metric, self._names, self._given_trial = metric, names, trial
        self._resumes = False
        self._ranks: Ranks | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy for a new process takes the trial along. One in a saved model does not."""
        return vars(self) | {"_given_trial": self._trial if get_spawning_popen() else self._given_trial, "_ranks": None}

    @property
    def step(self) -> int:
        """The steps that `checkpoint` holds, or 0. Reading it makes the callback save checkpoints."""
        self._resumes = True
        return self._trial.step

    @property
    def checkpoint(self) -> str | None:
        """The path to resume from, or None for a new run. Reading it makes the callback save checkpoints."""
        return str(self._saved_path()) if self.step else None

    @property
    def _trial(self) -> CurrentTrial:
        return self._given_trial or current_trial()

    def _saved_path(self) -> Path:
        return self._trial.checkpoint / self._FILE

    def _report(self, metrics: Mapping[str, Metric] | None, save: Callable[[Path], object] | None = None) -> None:
        """`metrics` is None for a step that was not evaluated."""
        save_here = (lambda: save(self._saved_path())) if save and self._resumes else None
        if self._ranks:
            self._ranks.report(partial(self._report_here, metrics), save_here)
        else:
            self._report_here(metrics, save_here)

    def _report_here(self, metrics: Mapping[str, Metric] | None, save: Save | None) -> None:
        trial = self._trial
        try:
            value, stderr = (None, None) if metrics is None else self._read(metrics, trial.direction)
        except TrialError as mistake:
            trial.send(mistake)
        else:
            trial.report(value, stderr=stderr, save=save)

    def _read(self, metrics: Mapping[str, Metric], direction: str | None) -> tuple[Any, float | None]:
        if not isinstance(self.metric, str):
            return {objective: _find(name, metrics).value for objective, name in self.metric.items()}, None
        value, maximize, stderr = _find(self.metric, metrics)
        if direction and maximize is not None and direction != (right := "maximize" if maximize else "minimize"):
            raise TrialError(
                f"the study is to {direction}, but a {'higher' if maximize else 'lower'} {self.metric!r} is better; "
                f"use bw.{right}, or report another metric",
                fatal=True,
            )
        return value, stderr


def _find(name: str, metrics: Mapping[str, Metric]) -> Metric:
    """A name without its data set means the last set, as in the frameworks' own early stopping."""
    if name in metrics:
        return metrics[name]
    if found := [key for key in metrics if key.endswith(f"-{name}") or key == f"eval_{name}"]:
        return metrics[found[-1]]
    remedy = any_of(metrics) if metrics else "it has none, so give it validation data and a metric"
    raise TrialError(f"the training has no metric {name!r}; {remedy}", fatal=True)
