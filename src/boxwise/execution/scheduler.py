"""Giving each idle slot its next task, and tracking which slot runs or holds which trial."""

import math
import time
from dataclasses import replace
from typing import Any

import psutil

from boxwise.execution.leases import Leases, OwnerNames, has_died, is_search
from boxwise.execution.limits import SearchLimits
from boxwise.execution.recorder import Recorder
from boxwise.execution.study_protocol import StudyProtocol
from boxwise.execution.tasks import Task, TaskResult, TaskStatus, WorkerPool
from boxwise.execution.time_budget import TimeBudgetMonitor
from boxwise.history.trials import State, Trial

CLEANUP_SECONDS = 60.0  # for a paused run to close
_ASK_RETRY_SECONDS = (0.05, 2.0)  # least and most; an ask that gave no trial may give one later
_MAX_MEMORY_PERCENT = 90  # above this, a worker keeps at most one paused run


class Scheduler:
    """`max_paused` is how many paused runs a slot may hold, or None if the pool holds none.

    With `starts_alone`, one trial runs at a time until there is a cost by which to share out a budget of money.
    """

    def __init__(
        self,
        study: StudyProtocol,
        recorder: Recorder,
        pool: WorkerPool,
        limits: SearchLimits,
        leases: Leases,
        owners: OwnerNames,
        budget: TimeBudgetMonitor,
        max_paused: int | None,
        starts_alone: bool,
    ) -> None:
        self._starts_alone = starts_alone
        self._study, self._recorder, self._with_retry = study, recorder, recorder.with_retry
        self._pool, self._limits, self._leases, self._max_paused = pool, limits, leases, max_paused
        self.owners, self._budget = owners, budget
        self.running: dict[int, Task] = {}  # by slot
        self.awaited = 0  # trials of other processes
        self._paused: dict[tuple[int, int], Task] = {}  # by slot and number
        self._refused = -math.inf  # when an ask last gave no trial, unless something has changed since
        self._is_whole: bool | None = None  # the objective neither yields nor reports, so it cannot pause

    def dispatch(self) -> bool:
        """Start tasks in the idle slots. False once there is nothing to start, and no other process to wait for."""
        self._release_dead_runs()
        if not (self._limits.may_start or self._recorder.history.paused):
            return False
        youngest = min(self._pool.elapsed().values(), default=math.inf)
        if time.monotonic() - self._refused < min(max(youngest / 4, _ASK_RETRY_SECONDS[0]), _ASK_RETRY_SECONDS[1]):
            return True
        self._leases.renew_if_late()
        self.awaited, is_refused, changes = 0, False, len(self._recorder.history.changes)
        for slot in sorted(self._pool.idle(), key=lambda slot: not self._pool.held(slot)):
            if self._with_retry.must_end():
                return True
            if self._pool.held(slot) or not is_refused:
                is_refused |= not self._assign(slot)
        if not is_refused:
            return True
        history = self._recorder.history
        if self._recorder.release(has_died, "its process died") or (
            not self.running and len(history.changes) > changes
        ):
            return True
        # Their results may make more trials worthwhile, and an expired lease frees its share of the budget.
        if self._limits.may_start and history.remaining > 0:
            others = [grant for grant in history.pending.values() if grant.owner not in self.owners]
            self.awaited = sum(bool(grant.lease) and is_search(grant.owner) for grant in others)
        self._refused = time.monotonic()
        return self.awaited > 0

    def free_slot(self, result: TaskResult) -> bool:
        """Free the result's slot. True if paused runs shared it."""
        self.running.pop(result.task.slot, None)
        self._refused = -math.inf
        if result.status in (TaskStatus.PAUSED, TaskStatus.FINISHED):
            self._is_whole = False  # it may still return at once for some params
        elif self._is_whole is None and result.status == TaskStatus.RETURNED and result.task.steps is not None:
            self._is_whole = True
        return any(task.slot == result.task.slot for task in self._paused.values())

    def follow(self, result: TaskResult, trial: Trial) -> None:
        """Call it once the result is recorded."""
        self._limits.count(result, trial)
        self._starts_alone &= trial.state not in (State.COMPLETE, State.PAUSED)
        if result.status == TaskStatus.PAUSED and self._max_paused is None:
            self._recorder.release_trial(trial.number, self.owners.__contains__, saved=result.saved)
        elif result.status == TaskStatus.PAUSED:
            self._paused[result.task.slot, trial.number] = result.task
        elif result.status == TaskStatus.KILLED and trial.state == State.LOST:
            is_offered_again = trial.origin == "enqueued" or trial.number in self._study.history.baseline_trials
            if not is_offered_again:
                self._with_retry(lambda: self._study.enqueue(trial.params))

    def halve_max_paused(self) -> None:
        self._max_paused = self._max_paused and self._max_paused // 2

    def _assign(self, slot: int) -> bool:
        held, owner = self._pool.held(slot), self.owners.of(slot)
        grants = self._recorder.history.paused if held else {}
        if taken := [number for number in held if number not in grants or grants[number].owner not in (owner, None)]:
            return self._close(slot, taken[0])
        if len(held) > (self._max_paused or 0) or (
            len(held) > 1 and psutil.virtual_memory().percent > _MAX_MEMORY_PERCENT
        ):
            prospects = self.prospects() if len(held) > 1 else {}
            weakest = min(held, key=lambda number: prospects.get(number, -math.inf))
            cannot_wait = not self._max_paused and grants[weakest].owner == owner and not self._budget.is_spent
            if not (trial := self._with_retry(lambda: self._study.extend(weakest)) if cannot_wait else None):
                return self._close(slot, weakest)
        elif self._budget.is_spent or self._awaits_first_cost or not (trial := self._ask(slot)):
            return False
        number, told = trial.number, len(trial.curve)
        task = Task(
            number, trial.params, slot, self._recorder.folder(number), trial.steps, trial.step, trial.until or 0, told
        )
        history = self._recorder.history
        task = replace(task, direction=history.direction, objectives=history.settings.objective_names)
        return self._begin(task, self._limits.grant(trial, number in held))

    @property
    def _awaits_first_cost(self) -> bool:
        if not (self._starts_alone and self.running):
            return False
        history = self._recorder.history
        settings, has_result = history.settings, history.states[State.COMPLETE] or history.states[State.PAUSED]
        return bool(settings.budget) and not (has_result or settings.in_seconds or settings.cost_is_known)

    def _ask(self, slot: int) -> Trial | None:
        may_start = self._limits.may_start
        if not may_start or self._limits.is_time_to_finish(self.prospects):
            trial = self._ask_resumable(slot, new=False)
            if trial or not may_start:
                return trial
        return self._ask_resumable(slot, whole=bool(self._is_whole))

    def _ask_resumable(self, slot: int, **how: Any) -> Trial | None:
        """If a run turns out to have lost its state, the choice is made again at its true cost."""
        owner, lease = self.owners.of(slot), self._leases.seconds
        how["interruptible"] = self._budget.is_on and self._pool.can_end and self._recorder.history.can_be_timed
        while trial := self._with_retry(lambda: self._study.ask(lease=lease, owner=owner, **how)):
            is_alive = trial.number in self._pool.held(slot)
            if is_alive or not trial.step or self._max_paused is None or self._recorder.saved_step(trial) == trial.step:
                break
            self._recorder.release_trial(trial.number, owner.__eq__)
        return trial

    def prospects(self) -> dict[int, float]:
        return self._with_retry(self._study.prospects)

    def _close(self, slot: int, number: int) -> bool:
        return self._begin(replace(self._paused[slot, number], is_closing=True), CLEANUP_SECONDS)

    def _begin(self, task: Task, limit: float | None) -> bool:
        self._pool.start(task := self._budget.bind(task), limit)
        self.running[task.slot] = task
        self._paused.pop((task.slot, task.number), None)
        self._leases.numbers |= {task.number}
        return True

    def _release_dead_runs(self) -> None:
        for slot, number in list(self._paused):
            if number not in self._pool.held(slot):
                del self._paused[slot, number]
                self._recorder.release_trial(number, self.owners.of(slot).__eq__)
                self._refused = -math.inf
        self._leases.numbers = frozenset(task.number for task in (*self.running.values(), *self._paused.values()))
