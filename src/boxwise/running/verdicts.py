"""Whose fault a bad ending is, and when failures show that the objective itself is broken."""

import math
from collections.abc import Hashable

from boxwise.errors import NoSuccessError
from boxwise.record.history import History
from boxwise.record.trials import State, StopReason, Trial
from boxwise.running.work import Ending, Report
from boxwise.values import format_cost, identity

_MOST_FAILURES = 15  # in a row


class Verdicts:
    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._streak: list[Trial] = []
        self._cause: BaseException | None = None
        self._furthest = 0.0  # step that a run has got to without a fault; infinite once one has finished
        self._killed: set[Hashable] = set()

    def judge(self, report: Report, is_crowded: bool) -> None:
        """Settle the report's ending. `is_crowded` says that paused runs shared the trial's memory.

        A kill by a user or a scheduler looks just like one for want of memory. So the params are let off once, and
        blamed if they are killed again.
        """
        if report.ending == Ending.SUSPECT:
            report.ending = Ending.FAILED if self._furthest > report.reached else Ending.FATAL
        elif report.ending == Ending.TIMED_OUT:
            report.error = f"it reached the timeout of {format_cost(self._timeout or 0.0, True)}"
        elif report.ending == Ending.OVER_BUDGET:
            report.error = "it was ended, since the budget was spent"
        elif report.ending == Ending.FAILED and is_crowded and is_short_of_memory(report):
            report.ending = Ending.KILLED
        elif report.ending == Ending.KILLED and not is_crowded:
            if (key := identity(report.task.params)) in self._killed:
                report.ending = Ending.FAILED
                report.error += ", as in an earlier attempt; it may need more memory than there is"
            self._killed.add(key)

    def count(self, report: Report, trial: Trial) -> None:
        """A run that pauses shows only that its steps so far work, and so says nothing of failures after those."""
        if trial.state == State.FAILED:
            self._streak.append(trial)
            self._cause = report.cause
        elif report.ending in (Ending.PAUSED, Ending.FINISHED, Ending.RETURNED):
            reached = trial.step if trial.state == State.PAUSED else math.inf
            self._streak = [failed for failed in self._streak if _good_steps(failed) >= reached]
            self._furthest = max(self._furthest, reached)
            self._killed.discard(identity(trial.params))

    @property
    def is_broken(self) -> bool:
        """An objective that has finished a trial in this search gets twice the patience."""
        return len(self._streak) >= _MOST_FAILURES * (2 if self._furthest == math.inf else 1)

    def failure(self, history: History) -> tuple[StopReason, NoSuccessError] | None:
        streak, has_results = self._streak, history.states[State.COMPLETE] or history.states[State.PAUSED]
        if not (self.is_broken or (streak and not has_results)):
            return None
        if len(streak) == 1:
            which = "the last trial" if self._furthest else "the only trial"
        else:
            which = f"{'the last' if self._furthest else 'all'} {len(streak)} trials"
        text = f"{which} failed; the last error: {streak[-1].error}"
        error = NoSuccessError(text)
        error.__cause__ = self._cause
        return StopReason(text, "failed", {"excused": [trial.number for trial in streak]}), error


def _good_steps(trial: Trial) -> int:
    return len(trial.curve) - (trial.curve[-1:] == (None,))


def is_short_of_memory(report: Report) -> bool:
    error = report.error.lower()
    return report.ending == Ending.KILLED or any(sign in error for sign in ("memoryerror", "out of memory"))
