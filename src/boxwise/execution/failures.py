"""Whether a failure counts against a trial's params, and when failures show that the objective is broken."""

import math
from collections.abc import Hashable

from boxwise.errors import NoSuccessError
from boxwise.execution.tasks import TaskResult, TaskStatus
from boxwise.history.history import History
from boxwise.history.trials import State, StopReason, Trial
from boxwise.values import format_cost, value_key

_MAX_FAILURES = 15  # in a row


class FailurePolicy:
    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._failed_in_a_row: list[Trial] = []
        self._cause: BaseException | None = None
        self._furthest_step = 0.0  # reached without an error; infinite once a run has finished
        self._killed: set[Hashable] = set()

    def classify(self, result: TaskResult, has_paused_runs: bool) -> None:
        """Set the result's final status. `has_paused_runs` says that paused runs shared the trial's memory.

        A kill by a user or a job scheduler looks the same as an out-of-memory kill. So the first kill does not count
        against the params, and a second one fails the trial.
        """
        if result.status == TaskStatus.POSSIBLE_SETUP_ERROR:
            result.status = TaskStatus.FAILED if self._furthest_step > result.reached else TaskStatus.FATAL
        elif result.status == TaskStatus.TIMED_OUT:
            result.error = f"it reached the timeout of {format_cost(self._timeout or 0.0, True)}"
        elif result.status == TaskStatus.OVER_BUDGET:
            result.error = "it was ended, since the budget was spent"
        elif result.status == TaskStatus.FAILED and has_paused_runs and is_short_of_memory(result):
            result.status = TaskStatus.KILLED
        elif result.status == TaskStatus.KILLED and not has_paused_runs:
            if (key := value_key(result.task.params)) in self._killed:
                result.status = TaskStatus.FAILED
                result.error += ", as in an earlier attempt; it may need more memory than there is"
            self._killed.add(key)

    def count(self, result: TaskResult, trial: Trial) -> None:
        """A run that pauses shows only that its steps so far work, and so says nothing of failures after those."""
        if trial.state == State.FAILED:
            self._failed_in_a_row.append(trial)
            self._cause = result.cause
        elif result.status in (TaskStatus.PAUSED, TaskStatus.FINISHED, TaskStatus.RETURNED):
            reached = trial.step if trial.state == State.PAUSED else math.inf
            self._failed_in_a_row = [failed for failed in self._failed_in_a_row if _good_steps(failed) >= reached]
            self._furthest_step = max(self._furthest_step, reached)
            self._killed.discard(value_key(trial.params))

    @property
    def is_broken(self) -> bool:
        """Twice as many failures are allowed once the objective has finished a trial in this search."""
        return len(self._failed_in_a_row) >= _MAX_FAILURES * (2 if self._furthest_step == math.inf else 1)

    def failure(self, history: History) -> tuple[StopReason, NoSuccessError] | None:
        streak, has_results = self._failed_in_a_row, history.states[State.COMPLETE] or history.states[State.PAUSED]
        if not (self.is_broken or (streak and not has_results)):
            return None
        if len(streak) == 1:
            which = "the last trial" if self._furthest_step else "the only trial"
        else:
            which = f"{'the last' if self._furthest_step else 'all'} {len(streak)} trials"
        text = f"{which} failed; the last error: {streak[-1].error}"
        error = NoSuccessError(text)
        error.__cause__ = self._cause
        return StopReason(text, "failed", {"excused": [trial.number for trial in streak]}), error


def _good_steps(trial: Trial) -> int:
    return len(trial.curve) - (trial.curve[-1:] == (None,))


def is_short_of_memory(result: TaskResult) -> bool:
    error = result.error.lower()
    return result.status == TaskStatus.KILLED or any(sign in error for sign in ("memoryerror", "out of memory"))
