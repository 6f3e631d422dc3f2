"""The limits that belong to one search and not to its study: trials, the deadline and each trial's time."""

import time
from collections.abc import Callable

from boxwise.execution.options import RunOptions
from boxwise.execution.tasks import TaskResult, TaskStatus
from boxwise.history.trials import State, StopReason, Trial
from boxwise.values import count_of, format_cost

_MARGIN = 2.0  # times what the leading run needs to finish


class SearchLimits:
    def __init__(self, options: RunOptions) -> None:
        self._options, self.end = options, time.monotonic() + options.deadline
        self._started: set[int] = set()
        self._used: dict[int, float] = {}  # the seconds that a run has had since it was last started up
        self._step_times: dict[
            int, tuple[float, int]
        ] = {}  # an unfinished run's seconds for a step, and its steps left

    @property
    def time_left(self) -> float:
        return max(self.end - time.monotonic(), 0.0)

    @property
    def may_start(self) -> bool:
        return self._options.n_trials is None or len(self._started) < self._options.n_trials

    def is_time_to_finish(self, prospects: Callable[[], dict[int, float]]) -> bool:
        """An unfinished run is never the best, so the time just before the deadline goes to the leading run."""
        needs = {number: _MARGIN * pace * left for number, (pace, left) in self._step_times.items()}
        if self.time_left > max(needs.values(), default=0.0) or not (scores := prospects()):
            return False
        return self.time_left < needs.get(max(scores, key=scores.__getitem__), 0.0)

    def grant(self, trial: Trial, is_held: bool) -> float | None:
        """The seconds that the trial may still run."""
        if not trial.curve:
            self._started.add(trial.number)
        if not is_held:
            self._used.pop(trial.number, None)
        return self._options.timeout and self._options.timeout - self._used.get(trial.number, 0.0)

    def count(self, result: TaskResult, trial: Trial) -> None:
        number = trial.number
        if trial.state != State.PAUSED:
            self._used.pop(number, None)
            self._step_times.pop(number, None)
        elif result.status == TaskStatus.PAUSED:
            self._used[number] = self._used.get(number, 0.0) + result.seconds
            self._step_times[number] = result.seconds / len(result.steps), (trial.steps or 0) - trial.step
        if trial.state == State.LOST:
            self._started.discard(number)

    def reason(self) -> StopReason | None:
        deadline, count = self._options.deadline, len(self._started)
        if not self.time_left:
            return StopReason(
                f"it reached the deadline of {format_cost(deadline, True)}", "deadline", {"seconds": deadline}
            )
        if not self.may_start:
            return StopReason(f"it reached n_trials, {count_of(count, 'trial')}", "n_trials", {"trials": count})
        return None
