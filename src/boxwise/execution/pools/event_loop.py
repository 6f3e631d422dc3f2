"""A pool that runs async objectives on one event loop in this process. It ends a trial by cancelling its task."""

import math
import re
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue

from boxwise.execution.coroutines import Canceller, current_canceller
from boxwise.execution.options import Caller
from boxwise.execution.process_tree import GRACE_SECONDS
from boxwise.execution.runner import TrialRunner
from boxwise.execution.tasks import Objective, Task, TaskResult, TaskStatus

_OTHER_LOOP = re.compile(r"different (event )?loop|Timeout context manager should be used inside a task")
_USES_OTHER_LOOP = (
    "The objective uses a client or a lock that belongs to another event loop. "
    "Create it in the objective, or run the search on your own loop with await study.optimize_async(...)."
)
_IGNORES_CANCEL = (
    "A trial went on after it was cancelled, and its result is not recorded. "
    "Let asyncio.CancelledError through, and move blocking calls into asyncio.to_thread."
)


@dataclass
class _Running:
    result: TaskResult  # so far, in case the objective never answers
    since: float
    limit: float
    ending: TaskStatus | None = None
    cancelled_at: float = math.inf

    @property
    def seconds(self) -> float:
        """A trial is charged until it is cancelled, and not for its cleanup."""
        return min(time.perf_counter(), self.cancelled_at) - self.since

    @property
    def next_action(self) -> float:
        return self.cancelled_at + GRACE_SECONDS if self.ending else self.since + self.limit


_Reply = tuple[_Running, TaskResult | BaseException]


class _Slot:
    """Its thread only waits for the loop, so that the TrialRunner of every other pool serves here too."""

    def __init__(self, objective: Objective, caller: Caller | None, replies: SimpleQueue[_Reply]) -> None:
        self.canceller = Canceller(caller.loop if caller else None)
        self.runner = TrialRunner(objective, continues=False)
        self.running: _Running | None = None
        self.held: set[int] = set()
        self.requests: SimpleQueue[_Running | None] = SimpleQueue()
        self.thread = threading.Thread(target=copy_context().run, args=(self._serve, replies), daemon=True)
        self.thread.start()

    def cancel(self, ending: TaskStatus) -> None:
        if self.running and not self.running.ending:
            self.running.ending, self.running.cancelled_at = ending, time.perf_counter()
            self.canceller.set()

    def _serve(self, replies: SimpleQueue[_Reply]) -> None:
        current_canceller.set(self.canceller)
        while running := self.requests.get():
            try:
                replies.put((running, self.runner.run(running.result.task, running.result.steps.append)))
            except BaseException as error:
                replies.put((running, error))
        self.runner.close_all()


class EventLoopPool:
    can_end = True

    def __init__(self, objective: Objective, size: int, caller: Caller | None) -> None:
        self._objective, self._size, self._caller = objective, size, caller
        self._slots: dict[int, _Slot] = {}
        self._replies: SimpleQueue[_Reply] = SimpleQueue()
        self._results: list[TaskResult] = []

    def idle(self) -> list[int]:
        return [number for number in range(self._size) if number not in self._slots or not self._slots[number].running]

    def held(self, slot: int) -> set[int]:
        return self._slots[slot].held if slot in self._slots else set()

    def start(self, task: Task, limit: float | None) -> None:
        self._check_caller()
        if task.slot not in self._slots:
            self._slots[task.slot] = _Slot(self._objective, self._caller, self._replies)
        slot, since = self._slots[task.slot], time.perf_counter()
        slot.running = _Running(TaskResult(task, TaskStatus.CANCELLED), since, math.inf if limit is None else limit)
        slot.canceller.is_set = False
        slot.requests.put(slot.running)

    def wait(self, seconds: float) -> list[TaskResult]:
        self._check_caller()
        self._collect(seconds)
        results, self._results = self._results, []
        return results

    def elapsed(self) -> dict[int, float]:
        return {number: slot.running.seconds for number, slot in self._slots.items() if slot.running}

    def end(self, slots: list[int]) -> None:
        for number in slots:
            self._slots[number].cancel(TaskStatus.OVER_BUDGET)

    def stop(self, grace: float) -> list[TaskResult]:
        end, slots = time.perf_counter() + grace, list(self._slots.values())
        try:
            for slot in slots:
                slot.cancel(TaskStatus.CANCELLED)
                slot.requests.put(None)
            while self.elapsed():
                with suppress(SystemExit):
                    self._collect(GRACE_SECONDS)
            for slot in self._slots.values():
                slot.thread.join(max(end - time.perf_counter(), 0.0))
        finally:
            for slot in slots:
                slot.canceller.cancel_all()
            self._slots.clear()
        results, self._results = self._results, []
        return results

    def _check_caller(self) -> None:
        if self._caller and self._caller.is_cancelled.is_set():
            raise KeyboardInterrupt

    def _collect(self, seconds: float) -> None:
        actions = [slot.running.next_action - time.perf_counter() for slot in self._slots.values() if slot.running]
        with suppress(Empty):
            self._receive(*self._replies.get(timeout=max(min([seconds, *actions]), 0.0)))
            while True:
                self._receive(*self._replies.get_nowait())
        for number, slot in list(self._slots.items()):
            if (running := slot.running) and time.perf_counter() > running.next_action:
                if running.ending:
                    self._abandon(number, running)
                else:
                    slot.cancel(TaskStatus.TIMED_OUT)

    def _receive(self, running: _Running, result: TaskResult | BaseException) -> None:
        task = running.result.task
        if not (slot := self._slots.get(task.slot)) or slot.running is not running:
            return  # it was abandoned
        slot.running, slot.held = None, slot.runner.held
        if isinstance(result, BaseException):  # such as sys.exit, which ends the search as it does in a plain function
            self._results.append(replace(running.result, seconds=running.seconds))
            raise result
        if running.ending and result.status == TaskStatus.KILLED:
            result = replace(result, status=running.ending, error="", seconds=running.seconds, cause=None)
        hint = _USES_OTHER_LOOP if _OTHER_LOOP.search(result.error) else result.hint
        self._results.append(replace(result, steps=running.result.steps, hint=hint))

    def _abandon(self, number: int, running: _Running) -> None:
        """A task cannot be killed, so its slot gets a new thread. The paused runs of that slot are lost."""
        slot, result = self._slots.pop(number), running.result
        slot.canceller.cancel_all()
        slot.requests.put(None)
        status = TaskStatus.CLOSED if result.task.is_closing else running.ending or result.status
        self._results.append(
            replace(result, status=status, steps=list(result.steps), seconds=running.seconds, hint=_IGNORES_CANCEL)
        )
