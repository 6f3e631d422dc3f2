"""Enforcing a time budget while trials run: first nothing more starts, then runs pause, then trials are ended."""

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from boxwise.execution.leases import OwnerNames, is_search
from boxwise.execution.recorder import Recorder
from boxwise.execution.tasks import Flag, Task, WorkerPool
from boxwise.history.history import History
from boxwise.history.trials import CostSource, State

# Shares of the budget. A trial that is nearly done can finish, and there is room for the loop's own delay within 1.1.
_PAUSE_AT, _END_AT = 1.03, 1.06


class TimeBudgetMonitor:
    """`free_lost` releases the trials of other searches that have died, whose time would otherwise count for ever."""

    def __init__(
        self,
        recorder: Recorder,
        pool: WorkerPool,
        owners: OwnerNames,
        root: Path,
        is_on: bool,
        free_lost: Callable[[], None],
    ) -> None:
        self._recorder, self._pool, self._owners, self._free_lost = recorder, pool, owners, free_lost
        self.is_on, token = is_on, secrets.token_hex(8)
        self._pause, self._end = Flag(root / f"pause-{token}"), Flag(root / f"end-{token}")
        self._slots: set[int] = set()  # those whose task is charged by the clock

    @property
    def is_spent(self) -> bool:
        """Whether the trials that are running here have used up the rest of the budget."""
        return bool(self._elapsed()) and self._left(1.0) <= 0

    @property
    def time_to_act(self) -> float:
        """Seconds on the clock until `enforce` has more to do."""
        if not (running := len(self._elapsed())):
            return math.inf
        return min((left for left in map(self._left, (_PAUSE_AT, _END_AT)) if left > 0), default=math.inf) / running

    def bind(self, task: Task) -> Task:
        """A task that starts now, with what it needs to keep to the budget."""
        is_reported = self._recorder.history.trials[task.number].cost_source == CostSource.REPORTED
        if task.is_closing or is_reported or not self.is_on:
            self._slots.discard(task.slot)
            return task
        self._slots.add(task.slot)
        return replace(task, pause_after=self._left(_PAUSE_AT), pause=self._pause, end=self._end)

    def enforce(self) -> bool:
        """Call it when every task that has ended is recorded. True if it has asked running tasks to end."""
        if self.is_spent and self._seconds_in_other_searches(self._recorder.history):
            self._free_lost()
        slots = list(self._elapsed())
        self._pause.set(bool(slots) and self._left(_PAUSE_AT) <= 0)
        self._end.set(must_end := bool(slots) and self._left(_END_AT) <= 0)
        if must_end:
            self._pool.end(slots)
        return must_end

    def close(self) -> None:
        self._pause.set(False)
        self._end.set(False)

    def _elapsed(self) -> dict[int, float]:
        return {slot: seconds for slot, seconds in self._pool.elapsed().items() if slot in self._slots}

    def _left(self, share: float) -> float:
        """Seconds, summed over the running trials. Until there is a result, no trial is cut short."""
        history = self._recorder.history
        budget = history.settings.budget
        is_time = history.can_be_timed and history.cost_is_seconds
        if not (budget and is_time and history.states[State.COMPLETE]):
            return math.inf
        return share * budget - history.spent - sum(self._elapsed().values()) - self._seconds_in_other_searches(history)

    def _seconds_in_other_searches(self, history: History) -> float:
        """The time so far of the trials that other searches are running."""
        others = [grant for grant in history.pending.values() if grant.lease and grant.owner not in self._owners]
        return sum(max(time.time() - grant.at, 0.0) for grant in others if is_search(grant.owner))
