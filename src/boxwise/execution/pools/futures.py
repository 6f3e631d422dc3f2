"""A crew that runs on the user's executor. A task may land anywhere, so no run stays paused in memory."""

import math
import secrets
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from boxwise.errors import BoxwiseError, InputError
from boxwise.execution.pools.clusters import TRIAL_FAULT_ERRORS, adapt_executor
from boxwise.execution.pools.process import ProcessPool
from boxwise.execution.pools.serialization import deserialize_objective, serialize_objective
from boxwise.execution.process_tree import GRACE_SECONDS
from boxwise.execution.runner import TrialRunner
from boxwise.execution.tasks import Flag, Objective, Step, Task, TaskResult, TaskStatus

_RECOUNT = 2.0  # seconds between looks at the size of a cluster
_POLLS = (0.0005, 0.02)  # seconds


@dataclass
class _Sent:
    task: Task
    future: Any
    since: float | None = None  # when the executor had room for it

    @property
    def seconds(self) -> float:
        return 0.0 if self.since is None else time.perf_counter() - self.since

    def cancel(self, status: TaskStatus) -> TaskResult:
        if self.task.cancel:  # most executors cannot stop a task, so it must stop itself
            self.task.cancel.set(True)
        with suppress(Exception):  # the cluster may be gone
            self.future.cancel()
        return TaskResult(self.task, status, seconds=self.seconds)


class FuturesPool:
    def __init__(self, objective: Objective, executor: Any, size: int | None, has_limit: bool, end: float) -> None:
        """`end` is the deadline, by `time.monotonic`."""
        self._engine, self._size, self._end = adapt_executor(executor), size, end
        if size is None and self._engine.capacity is None:
            raise InputError("this executor does not say how many trials it can run at once; give workers= too")
        self._is_supervised = has_limit or end < math.inf
        self.can_end = self._is_supervised or self._engine.can_cancel
        is_local = type(executor) is ThreadPoolExecutor and not self._is_supervised
        self._objective = objective if is_local else serialize_objective(objective)
        self._sent: dict[int, _Sent] = {}
        self._ended: list[TaskResult] = []
        self._breakage: BrokenExecutor | None = None
        self._capacity, self._counted = 0, -math.inf

    def idle(self) -> list[int]:
        if self._breakage:
            raise _out_of_order(self._breakage) from self._breakage
        size = self._size or max(self._room(), 1)  # a cluster that scales on demand needs a task to start from
        return [slot for slot in range(size) if slot not in self._sent][: max(size - len(self._sent), 0)]

    def held(self, slot: int) -> set[int]:
        return set()

    def start(self, task: Task, limit: float | None) -> None:
        task = replace(task, cancel=Flag(task.folder / f"cancelled-{secrets.token_hex(8)}"))
        call = (_supervise, limit, self._end - time.monotonic()) if self._is_supervised else (_run,)
        try:
            future = self._engine.submit(call[0], self._objective, task, *call[1:])
        except Exception as error:
            raise _out_of_order(error) from error
        self._sent[task.slot] = _Sent(task, future)
        self._start_clocks()

    def wait(self, seconds: float) -> list[TaskResult]:
        self._start_clocks()
        end, pause = time.monotonic() + seconds, _POLLS[0]
        while not (results := self._collect()) and time.monotonic() < end:
            time.sleep(pause)
            pause = min(2 * pause, _POLLS[1])
        return results

    def elapsed(self) -> dict[int, float]:
        return {slot: sent.seconds for slot, sent in self._sent.items()}

    def end(self, slots: list[int]) -> None:
        """A supervised task ends itself when its flag is set. One that cannot be ended is waited for."""
        if self._engine.can_cancel:
            running = [slot for slot in slots if not self._sent[slot].future.done()]
            self._ended += [self._sent.pop(slot).cancel(TaskStatus.OVER_BUDGET) for slot in running]

    def stop(self, grace: float) -> list[TaskResult]:
        results = self._collect() + [sent.cancel(TaskStatus.CANCELLED) for sent in self._sent.values()]
        self._sent.clear()
        return results

    def _room(self) -> int:
        if self._engine.capacity and time.monotonic() - self._counted > _RECOUNT:
            self._capacity, self._counted = self._engine.capacity(), time.monotonic()
        return self._capacity if self._engine.capacity else self._size or 0

    def _start_clocks(self) -> None:
        """A task that waits in a queue, as for a Slurm job, costs nothing yet."""
        for sent in list(self._sent.values())[: self._room()]:
            sent.since = sent.since or time.perf_counter()

    def _collect(self) -> list[TaskResult]:
        done = [slot for slot, sent in self._sent.items() if sent.future.done()]
        results, self._ended = self._ended + [_report(self._sent.pop(slot)) for slot in done], []
        for result in results:
            self._breakage = result.cause if isinstance(result.cause, BrokenExecutor) else self._breakage
        return results


def _out_of_order(error: Exception) -> BoxwiseError:
    return BoxwiseError(
        f"the executor takes no more trials ({type(error).__name__}: {error}); the results so far are kept, "
        "so go on with a new one, or use workers= alone, which replaces a process that dies"
    )


def _report(sent: _Sent) -> TaskResult:
    """The objective's own errors come back inside a report, so an exception here is about its worker."""
    try:
        result: TaskResult = sent.future.result()
    except Exception as error:
        name, text = type(error).__name__, str(error).strip().partition("\n")[0]
        status = TaskStatus.FAILED if name in TRIAL_FAULT_ERRORS else TaskStatus.KILLED
        if isinstance(error, BrokenExecutor):  # every trial on it ends, whichever was the cause
            status = TaskStatus.CANCELLED
        elif isinstance(error, InputError | ImportError):
            status = TaskStatus.FATAL
        return TaskResult(sent.task, status, seconds=sent.seconds, error=f"{name}: {text}", cause=error)
    return result


def _run(objective: Objective | bytes, task: Task) -> TaskResult:
    if task.cancel and task.cancel.is_set:  # while it was queued; the folder may hold a later attempt's checkpoint
        return TaskResult(task, TaskStatus.CANCELLED)
    runner, steps = (
        TrialRunner(deserialize_objective(objective) if isinstance(objective, bytes) else objective),
        list[Step](),
    )
    result = runner.run_apart(task, steps.append)
    return replace(result, steps=steps, hint=runner.close(task.number) or result.hint)


def _supervise(packed: bytes, task: Task, limit: float | None, seconds: float) -> TaskResult:
    """A future cannot be killed, so a trial with a time limit runs in a process under the executor's worker."""
    pool, results, end = ProcessPool(packed, [{}]), list[TaskResult](), time.monotonic() + seconds
    try:
        while not pool.idle() and time.monotonic() < end:
            pool.wait(0.1)
        if pool.idle():
            pool.start(task, limit)
        while not results and time.monotonic() < end and not (task.cancel and task.cancel.is_set):
            if task.end and task.end.is_set:
                pool.end([0])
            results = pool.wait(_POLLS[1])
    finally:
        results += pool.stop(GRACE_SECONDS)
    return results[0] if results else TaskResult(task, TaskStatus.CANCELLED)
