"""The messages between the loop and its worker pool. Workers import this module, so it imports no NumPy."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from boxwise.errors import TrialError
from boxwise.execution.disk import make_folder
from boxwise.history.trials import Result
from boxwise.values import Params

Objective = Callable[[Params], Any]


def is_async(objective: Objective) -> bool:
    while isinstance(objective, partial):
        objective = objective.func
    functions = (objective, type(objective).__call__)
    return any(inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one) for one in functions)


class ExternalObjective(ABC):
    """An objective that follows another process. That process cannot wait between steps, or be kept paused."""

    @abstractmethod
    def __call__(self, params: Params) -> Any: ...


class OverrunStep(Result):
    """A step after which the program has already run another, so the run cannot pause here."""


class TrailingResult(Result):
    """The cost, constraints and outcomes that came after the last step. It is not a step itself."""


class PossibleSetupError(TrialError):
    """Ends the search if no trial has got further yet, which suggests a setup error. Otherwise it fails its trial."""


class KilledError(TrialError):
    """The trial was ended from outside."""


@dataclass
class Flag:
    """A signal to running tasks. It is a file, which reaches them on any executor that shares the trials' folders."""

    path: Path
    _was_set: bool = False

    @property
    def is_set(self) -> bool:
        return self.path.exists()

    def set(self, value: bool) -> None:
        if value != self._was_set:
            self._was_set = value
            with suppress(OSError):  # the task then keeps running
                if value:
                    make_folder(self.path.parent)
                    self.path.touch()
                else:
                    self.path.unlink()


@dataclass(frozen=True)
class Task:
    number: int
    params: Params
    slot: int
    folder: Path
    steps: int | None = None
    step: int = 0
    until: int = 0
    n_reported: int = 0  # the steps whose values the study has
    is_closing: bool = False  # end the paused run and take no step
    pause_after: float = math.inf  # seconds, by when the budget is spent
    pause: Flag | None = None  # pause at the next step
    end: Flag | None = None  # end now, where that can be done
    cancel: Flag | None = None  # its search has ended, and no result will be collected
    direction: str | None = None
    objectives: tuple[str, ...] = ()  # their names, if they have any


class Step(NamedTuple):
    """One value from the objective, as plain data. Invalid values are kept, so the study can name them."""

    number: int  # counted from 1
    value: Any
    cost: Any
    seconds: float
    notes: Any = None
    stderr: Any = None


class TaskStatus(StrEnum):
    PAUSED = "paused"
    CLOSED = "closed"
    FINISHED = "finished"
    RETURNED = "returned"  # a plain function ran the whole trial
    FAILED = "failed"
    TIMED_OUT = "timed out"
    KILLED = "killed"  # from outside
    CANCELLED = "cancelled"  # by the search itself
    OVER_BUDGET = "over budget"  # the search ended it, since its time had used up the budget
    DISK_FULL = "disk full"
    POSSIBLE_SETUP_ERROR = "suspect"  # backup files hold these values
    FATAL = "fatal"


@dataclass
class TaskResult:
    task: Task
    status: TaskStatus
    steps: list[Step] = field(default_factory=list)
    seconds: float = 0.0  # in all
    cost: Any = None  # besides that of the steps
    constraints: Any = None  # the latest of each that the run has given
    outcomes: Any = None  # likewise
    stderr: Any = None  # of its latest value
    value: float | None = None  # and `notes`: what the objective returned after its steps
    notes: Any = None
    error: str = ""
    cause: BaseException | None = None
    reached: int = 0
    saved: int | None = None  # the step of its checkpoint, if the worker could still say
    hint: str = ""


class WorkerPool(Protocol):
    can_end: bool  # whether `end` ends a task at once

    def idle(self) -> list[int]:
        """The slots that can take a task now."""

    def held(self, slot: int) -> set[int]:
        """The paused runs that are alive in a slot."""

    def start(self, task: Task, limit: float | None) -> None:
        """Begin a task in its slot, to be timed out after `limit` seconds."""

    def wait(self, seconds: float) -> list[TaskResult]:
        """The tasks that have ended. It returns at the first, when a slot comes free, or after about `seconds`."""

    def elapsed(self) -> dict[int, float]:
        """For each slot with a task, the seconds for which that has run."""

    def end(self, slots: list[int]) -> None:
        """End these tasks as over the budget, where that can be done. `wait` returns their results."""

    def stop(self, grace: float) -> list[TaskResult]:
        """End every task and paused run, with `grace` seconds for cleanup, and return the results."""


def merge_updates(old: Any, new: Any) -> Any:
    """Notes, constraints or outcomes from two steps."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **new}
    return old if new is None else new
