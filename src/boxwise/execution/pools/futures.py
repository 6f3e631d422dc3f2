"""A pool that uses the user's executor. A task may run on any worker, so no run stays paused in memory."""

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

_CAPACITY_REFRESH = 2.0  # seconds between checks of the size of a cluster
_POLLS = (0.0005, 0.02)  # seconds


@dataclass
class _Submitted:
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
        self._adapter, self._size, self._end = adapt_executor(executor), size, end
        if size is None and self._adapter.capacity is None:
            raise InputError("this executor does not say how many trials it can run at once; give workers= too")
        self._is_supervised = has_limit or end < math.inf
        self.can_end = self._is_supervised or self._adapter.can_cancel
        is_local = type(executor) is ThreadPoolExecutor and not self._is_supervised
        self._objective = objective if is_local else serialize_objective(objective)
        self._submitted: dict[int, _Submitted] = {}
        self._ended: list[TaskResult] = []
        self._broken_error: BrokenExecutor | None = None
        self._capacity, self._counted = 0, -math.inf

    def idle(self) -> list[int]:
        if self._broken_error:
            raise _executor_error(self._broken_error) from self._broken_error
        size = self._size or max(
            self._current_capacity(), 1
        )  # a cluster that scales on demand needs a task to start from
        return [slot for slot in range(size) if slot not in self._submitted][: max(size - len(self._submitted), 0)]

    def held(self, slot: int) -> set[int]:
        return set()

    def start(self, task: Task, limit: float | None) -> None:
        task = replace(task, cancel=Flag(task.folder / f"cancelled-{secrets.token_hex(8)}"))
        call = (_supervise, limit, self._end - time.monotonic()) if self._is_supervised else (_run,)
        try:
            future = self._adapter.submit(call[0], self._objective, task, *call[1:])
        except Exception as error:
            raise _executor_error(error) from error
        self._submitted[task.slot] = _Submitted(task, future)
        self._start_clocks()

    def wait(self, seconds: float) -> list[TaskResult]:
        self._start_clocks()
        end, pause = time.monotonic() + seconds, _POLLS[0]
        while not (results := self._collect()) and time.monotonic() < end:
            time.sleep(pause)
            pause = min(2 * pause, _POLLS[1])
        return results

    def elapsed(self) -> dict[int, float]:
        return {slot: submitted.seconds for slot, submitted in self._submitted.items()}

    def end(self, slots: list[int]) -> None:
        """A supervised task ends itself when its flag is set. One that cannot be ended is waited for."""
        if self._adapter.can_cancel:
            running = [slot for slot in slots if not self._submitted[slot].future.done()]
            self._ended += [self._submitted.pop(slot).cancel(TaskStatus.OVER_BUDGET) for slot in running]

    def interrupt(self) -> None:
        """Ask every task to stop. A running one that cannot be killed stays, so that `wait` gets its result."""
        for slot, submitted in list(self._submitted.items()):
            is_queued = submitted.since is None or self._adapter.is_queued(submitted.future)
            if (self._adapter.can_cancel or is_queued) and not submitted.future.done():
                self._ended.append(self._submitted.pop(slot).cancel(TaskStatus.CANCELLED))
            elif submitted.task.cancel:
                submitted.task.cancel.set(True)

    def stop(self, grace: float) -> list[TaskResult]:
        results = self._collect() + [submitted.cancel(TaskStatus.CANCELLED) for submitted in self._submitted.values()]
        self._submitted.clear()
        return results

    def _current_capacity(self) -> int:
        if self._adapter.capacity and time.monotonic() - self._counted > _CAPACITY_REFRESH:
            self._capacity, self._counted = self._adapter.capacity(), time.monotonic()
        return self._capacity if self._adapter.capacity else self._size or 0

    def _start_clocks(self) -> None:
        """A task that waits in a queue, as for a Slurm job, costs nothing yet."""
        for submitted in list(self._submitted.values())[: self._current_capacity()]:
            submitted.since = submitted.since or time.perf_counter()

    def _collect(self) -> list[TaskResult]:
        done = [slot for slot, submitted in self._submitted.items() if submitted.future.done()]
        results, self._ended = self._ended + [_task_result(self._submitted.pop(slot)) for slot in done], []
        for result in results:
            self._broken_error = result.cause if isinstance(result.cause, BrokenExecutor) else self._broken_error
        return results


def _executor_error(error: Exception) -> BoxwiseError:
    return BoxwiseError(
        f"the executor accepts no more trials ({type(error).__name__}: {error}); the results so far are kept, "
        "so continue with a new executor, or use workers= alone, which replaces a process that dies"
    )


def _task_result(submitted: _Submitted) -> TaskResult:
    """The objective's own errors come back inside a TaskResult, so an exception here is about its worker."""
    try:
        result: TaskResult = submitted.future.result()
    except KeyboardInterrupt:  # Ctrl-C also reaches the processes of a local executor
        if submitted.task.cancel and submitted.task.cancel.is_set:
            return TaskResult(submitted.task, TaskStatus.CANCELLED, seconds=submitted.seconds)
        raise
    except Exception as error:
        name, text = type(error).__name__, str(error).strip().partition("\n")[0]
        status = TaskStatus.FAILED if name in TRIAL_FAULT_ERRORS else TaskStatus.KILLED
        if isinstance(error, BrokenExecutor):  # every trial on it ends, whichever was the cause
            status = TaskStatus.CANCELLED
        elif isinstance(error, InputError | ImportError):
            status = TaskStatus.FATAL
        return TaskResult(submitted.task, status, seconds=submitted.seconds, error=f"{name}: {text}", cause=error)
    return result


def _run(objective: Objective | bytes, task: Task) -> TaskResult:
    if task.cancel and task.cancel.is_set:  # while it was queued; the folder may hold a later attempt's checkpoint
        return TaskResult(task, TaskStatus.CANCELLED)
    objective = deserialize_objective(objective) if isinstance(objective, bytes) else objective
    runner, steps = TrialRunner(objective, continues=False), list[Step]()
    result = runner.run_in_worker(task, steps.append)
    return replace(result, steps=steps, hint=runner.close(task.number) or result.hint)


def _supervise(serialized: bytes, task: Task, limit: float | None, seconds: float) -> TaskResult:
    """A future cannot be killed, so a trial with a time limit runs in a process under the executor's worker."""
    pool, results, end = ProcessPool(serialized, [{}]), list[TaskResult](), time.monotonic() + seconds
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
