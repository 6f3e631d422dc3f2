"""Deleting the checkpoints of the least promising runs that were dropped, so that they do not fill the disk."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from boxwise.execution.checkpoints import Checkpoint
from boxwise.execution.recorder import Recorder
from boxwise.execution.tasks import TaskResult, TaskStatus
from boxwise.history.trials import State, StopReason, Trial

_KEPT = 8
_MAX_FAILED_WRITES = 3  # in a row, with nothing left to delete


class CheckpointRetention:
    """A run is dropped if it has steps, is not complete, and no worker holds it."""

    def __init__(self, recorder: Recorder, prospects: Callable[[], dict[int, float]], max_paused: int) -> None:
        self._recorder, self._prospects, self._max_kept = recorder, prospects, max(_KEPT, max_paused)
        self._on_disk: set[int] = set()
        self._to_rewind: set[int] = set()
        self._failed_writes: list[str] = []
        self._freed_at = -math.inf

    @property
    def stop_reason(self) -> StopReason | None:
        if len(self._failed_writes) < _MAX_FAILED_WRITES:
            return None
        remedy = "free some space, or set checkpoints to a folder on another disk, and run the search again"
        return StopReason(f"the disk is full ({self._failed_writes[-1]}); {remedy}", "disk_full")

    def note(self, trial: Trial) -> None:
        if trial.steps and trial.state != State.COMPLETE and self._checkpoint(trial.number).is_used:
            self._on_disk.add(trial.number)
        else:
            self._on_disk.discard(trial.number)

    def make_room(self, result: TaskResult, owner: str) -> None:
        """Call it before the result is recorded, since the storage may be on the same disk."""
        if result.status in (TaskStatus.PAUSED, TaskStatus.FINISHED, TaskStatus.RETURNED) and not self.stop_reason:
            self._failed_writes.clear()
        if result.status != TaskStatus.DISK_FULL:
            return
        # Another search may have taken the trial over, and even completed it. The folder is then no longer ours.
        grant, checkpoint = self._recorder.history.pending.get(result.task.number), Checkpoint(result.task.folder)
        if grant and grant.owner == owner and not checkpoint.last_commit().step:
            with suppress(OSError):
                checkpoint.clear()
        if dropped := self._dropped():
            self._max_kept = min(self._max_kept, len(dropped)) // 2
        if dropped and self._delete_weakest(dropped):
            self._freed_at = time.monotonic()
        elif time.monotonic() - result.seconds > self._freed_at:  # it started after space was freed, and still failed
            self._failed_writes.append(result.error)

    def prune(self, is_final: bool = False) -> None:
        """While the search goes on, twice as many are allowed, since ranking the runs takes time."""
        if len(dropped := self._dropped()) > self._max_kept * (1 if is_final else 2):
            self._delete_weakest(dropped)
        while self._to_rewind:
            self._recorder.release_trial(self._to_rewind.pop(), lambda owner: False)

    def _dropped(self) -> list[int]:
        if not self._on_disk:
            return []
        history = self._recorder.history
        held = {*history.pending, *(number for number, grant in history.paused.items() if grant.owner)}
        return [number for number in sorted(self._on_disk - held) if history.trials[number].state != State.COMPLETE]

    def _delete_weakest(self, dropped: list[int]) -> bool:
        """True if any checkpoint was deleted. That of the most promising paused run never is."""
        prospects = self._prospects()
        weakest = sorted(dropped, key=lambda number: prospects.get(number, -math.inf))[: len(dropped) - self._max_kept]
        leader = max(prospects, key=prospects.__getitem__, default=None)
        numbers = set(weakest).intersection(self._dropped()) - {leader}  # another search may have resumed one by now
        for number in numbers:
            with suppress(OSError):
                self._checkpoint(number).clear()
            self._on_disk.discard(number)
            self._to_rewind.add(number)
        return bool(numbers)

    def _checkpoint(self, number: int) -> Checkpoint:
        return Checkpoint(self._recorder.folder(number))
