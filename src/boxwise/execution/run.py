"""The state of one run in a worker, and turning what its objective gives into steps."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from boxwise.execution import hints
from boxwise.execution.checkpoint_steps import CheckpointStepTracker
from boxwise.execution.checkpoints import Checkpoint, CheckpointCommit
from boxwise.execution.current_trial import CurrentTrial
from boxwise.execution.relay import RunDropped
from boxwise.execution.run_thread import RunThread
from boxwise.execution.tasks import (
    Step,
    Task,
    TaskStatus,
    merge_updates,
)
from boxwise.history.objectives import split_values
from boxwise.history.trials import Result
from boxwise.values import as_number, finite_number, to_builtin

OnStep = Callable[[Step], None]


@dataclass
class Turn:
    """The task that a run is working on."""

    task: Task
    until: int
    on_step: OnStep
    pause_at: float
    next_poll: float = 0.0


@dataclass
class Run:
    trial: CurrentTrial
    checkpoint: Checkpoint
    since: float  # the end of its last step
    attempt_id: str
    constraints: Any = None
    outcomes: Any = None
    stderr: Any = None
    values: Iterator[Any] | None = None
    thread: RunThread[TaskStatus | None] | None = None  # in which the objective runs
    turn: Turn = field(init=False)
    reporting: threading.RLock = field(default_factory=threading.RLock)  # the objective may have several threads
    ending: TaskStatus | Exception | None = None  # why `report` is unwinding the objective
    restore_random_state: Callable[[], None] | None = None
    seconds: float = 0.0
    saves_on_request: bool = False  # it gives `report` a function that saves
    unsaved_seconds: float = 0.0
    save_after: float = 0.0  # of those seconds, if that is more than the runner's COMMIT_INTERVAL
    saves: CheckpointStepTracker | None = None
    last_cost: Any = None
    returned: Result | None = None
    taken: int = 0
    saved: int = 0
    next_commit: float = math.inf
    saves_in_time: bool | None = None  # known at its first value

    @property
    def step(self) -> int:
        return self.trial.first + self.taken

    @property
    def can_resume(self) -> bool:
        return self.trial.resumes and (self.trial.reports_own_step or bool(self.saves_in_time))

    def measure(self, result: Result) -> None:
        self.constraints = merge_updates(self.constraints, to_builtin(result.constraints, or_text=True))
        self.outcomes = merge_updates(self.outcomes, to_builtin(result.outcomes, or_text=True))
        if result.value is not None or result.stderr is not None:  # a new value does not inherit an earlier stderr
            self.stderr = plain_number(result.stderr)

    def check_saves(self, has_value: bool) -> None:
        """After each step."""
        if self.saves and self.trial.resumes and not self.trial.reports_own_step:
            self.saves.note(self._current_commit)
        if self.saves_in_time is None and has_value:
            self.saves_in_time = self.saves is None or self.trial.first > 0 or self.saves.latest is not None

    def commit(self) -> bool:
        commit = self._current_commit if self.saves is None or self.trial.reports_own_step else self.saves.latest
        if not (
            commit and self.can_resume and self.checkpoint.is_used and self.checkpoint.is_claimed_by(self.attempt_id)
        ):
            return False
        self.checkpoint.commit(commit)
        self.saved = commit.step
        return True

    @property
    def _current_commit(self) -> CheckpointCommit:
        return CheckpointCommit(self.step, self.constraints, self.outcomes)


def until_dropped(work: Callable[[Run], TaskStatus | None], run: Run) -> TaskStatus | None:
    """Once `report` has begun to unwind the objective, nothing that the objective does changes the status."""
    try:
        status = work(run)
        if run.ending is None:
            return status
        run.trial.hint = hints.IGNORES_DROP
    except (RunDropped, Exception) as error:
        if run.ending is None:
            raise
        if not isinstance(error, RunDropped):
            run.trial.hint = hints.CLEANUP_RAISED.format(run.trial.number, type(error).__name__, error)
    if isinstance(run.ending, Exception):
        raise run.ending
    return run.ending


def yielded(run: Run) -> Iterator[Any]:
    """What the run yields from here on. `yield from` would close the run when this is dropped, at a pause."""
    assert run.values is not None
    try:
        while True:
            yield next(run.values)
    except StopIteration as end:
        keep_returned(run, end.value)


def keep_returned(run: Run, outcome: Any) -> None:
    if outcome is None or run.ending:
        return
    result = _as_result(run, outcome)
    number = None if isinstance(result.value, bool) else as_number(result.value)
    if number is None and result.value is not None:
        run.trial.hint = hints.NOT_A_NUMBER.format(type(result.value).__name__)
    run.measure(result)
    run.returned, run.last_cost = (
        Result(number, notes=to_builtin(result.notes, or_text=True)),
        plain_number(result.cost),
    )


def next_step(run: Run, outcome: Any) -> Step:
    result = _as_result(run, outcome)
    number, now = as_number(result.value), time.perf_counter()
    seconds, run.since, run.taken = now - run.since, now, run.taken + 1
    run.measure(result)
    value = to_builtin(result.value, or_text=True) if number is None else number
    notes, stderr = to_builtin(result.notes, or_text=True), plain_number(result.stderr)
    return Step(run.step, value, plain_number(result.cost), seconds, notes, stderr)


def _as_result(run: Run, outcome: Any) -> Result:
    """With the first objective as its value, and any others as outcomes, which a run may report at any step."""
    result, names = outcome if isinstance(outcome, Result) else Result(outcome), run.turn.task.objectives
    if names and isinstance(result.value, Mapping) and names[0] not in result.value:
        is_part_of_run = run.values is not None or run.step
        if not (is_part_of_run and result.value.keys() <= set(names)):
            return result  # a mistake, which the study will name
    value, outcomes = split_values(result.value, result.outcomes, names)
    return result if value is result.value else replace(result, value=value, outcomes=outcomes)


def plain_number(given: Any) -> Any:
    """A float, or else plain data that the study can name in its error."""
    return to_builtin(given, or_text=True) if given is None or finite_number(given) is None else finite_number(given)
