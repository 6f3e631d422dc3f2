"""A pool of worker processes.

The pools of multiprocessing, loky and pebble cannot send a task to the one worker that holds its paused run.
"""

import math
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe, connection

import psutil

from boxwise.errors import BoxwiseError, InputError
from boxwise.execution.pools.guard import Guard
from boxwise.execution.pools.spawn import spawn
from boxwise.execution.pools.worker import DONE, READY
from boxwise.execution.process_tree import (
    GRACE_SECONDS,
    descendants,
    describe_exit,
    is_from_outside,
    kill_worker,
    new_mark,
)
from boxwise.execution.tasks import Step, Task, TaskResult, TaskStatus

_MAX_FAILED_STARTS = 3  # in a row, in one slot
_LONGEST_READ = 0.05  # seconds with one worker, however fast it yields


class _Worker:
    def __init__(self, environment: Mapping[str, str], failed_starts: int = 0) -> None:
        self.environment, self.failed_starts = environment, failed_starts
        self.mark = new_mark()
        self.pipe, child_end = Pipe()
        with child_end:
            variables = {**os.environ, **environment, self.mark: "1"}
            self.process = spawn("worker", child_end.fileno(), env=variables, stdin=subprocess.DEVNULL)
        self.is_ready = self.is_disconnected = False
        self.held: set[int] = set()
        self.running: TaskResult | None = None  # the result so far, in case the worker never finishes
        self.since, self.limit = 0.0, math.inf

    def send(self, message: object) -> None:
        with suppress(OSError):  # its death is noticed by waiting
            self.pipe.send(message)

    def read(self) -> list[TaskResult]:
        until = time.perf_counter() + _LONGEST_READ
        try:
            while self.pipe.poll() and (time.perf_counter() < until or self.process.poll() is not None):
                message = self.pipe.recv()
                if isinstance(message, InputError):
                    raise message
                if isinstance(message, Step) and self.running:
                    self.running.steps.append(message)
                elif isinstance(message, TaskResult) and self.running:
                    message.steps, self.running = self.running.steps, None
                    self.held.discard(message.task.number)
                    self.held |= {message.task.number} if message.status == TaskStatus.PAUSED else set()
                    return [message]
                elif message == READY:
                    self.is_ready, self.failed_starts = True, 0
                elif message == DONE:
                    self.held.clear()
        except (EOFError, OSError):
            self.is_disconnected = True
        return []

    def abort_task(self, status: TaskStatus, error: str) -> list[TaskResult]:
        result, self.running = self.running, None
        if result is None:
            return []
        result.status = TaskStatus.CLOSED if result.task.is_closing else status
        result.error, result.seconds = error, time.perf_counter() - self.since
        return [result]


class ProcessPool:
    can_end = True

    def __init__(self, serialized: bytes, environments: Sequence[Mapping[str, str]], interleaves: bool = False) -> None:
        self._setup_message, self._environments = (sys.argv, serialized, interleaves), environments
        self._workers: list[_Worker] = []
        self._guard: Guard | None = None
        self._results: list[TaskResult] = []

    def idle(self) -> list[int]:
        return [slot for slot, worker in enumerate(self._workers) if worker.is_ready and not worker.running]

    def held(self, slot: int) -> set[int]:
        return self._workers[slot].held

    def start(self, task: Task, limit: float | None) -> None:
        worker = self._workers[task.slot % len(self._workers)]
        worker.running, worker.since = TaskResult(task, TaskStatus.CANCELLED), time.perf_counter()
        worker.limit = math.inf if limit is None else limit
        worker.send(task)

    def wait(self, seconds: float) -> list[TaskResult]:
        if self._guard is None:
            self._begin()
        ends = [worker.since + worker.limit - time.perf_counter() for worker in self._workers if worker.running]
        seconds = 0.0 if self._results else seconds
        readable = connection.wait([worker.pipe for worker in self._workers], max(min([seconds, *ends]), 0.0))
        for slot, worker in enumerate(self._workers):
            is_dead = worker.process.poll() is not None
            is_late = worker.running and time.perf_counter() - worker.since > worker.limit
            if is_dead or is_late or worker.pipe in readable:
                self._results += worker.read()
            if is_dead or worker.is_disconnected:
                self._replace(slot)
            elif is_late and worker.running:
                self._results += worker.abort_task(TaskStatus.TIMED_OUT, "")
                self._replace(slot)
        results, self._results = self._results, []
        return results

    def elapsed(self) -> dict[int, float]:
        return {slot: time.perf_counter() - worker.since for slot, worker in enumerate(self._workers) if worker.running}

    def end(self, slots: list[int]) -> None:
        """A trial is charged up to this moment, and not for its cleanup."""
        for slot in slots:
            self._results += self._workers[slot].read()
        elapsed = self.elapsed()
        workers = {slot: self._workers[slot] for slot in slots if slot in elapsed}
        children = {slot: descendants(worker.process.pid) for slot, worker in workers.items()}
        for worker in workers.values():
            worker.process.terminate()
        self._wait_for_exit(list(workers.values()), GRACE_SECONDS)
        for slot, worker in workers.items():
            self._results += worker.read()
            self._results += [
                replace(one, seconds=elapsed[slot]) for one in worker.abort_task(TaskStatus.OVER_BUDGET, "")
            ]
            self._kill_and_reap(worker, children[slot])
            self._replace(slot)

    def stop(self, grace: float) -> list[TaskResult]:
        workers = [worker for worker in self._workers if worker.is_ready]
        children = {worker: descendants(worker.process.pid) for worker in workers if worker.running or worker.held}
        try:
            for worker in workers:
                self._results += worker.read()
                if worker.running:
                    worker.process.terminate()
                else:
                    worker.send(None)
            self._wait_for_exit(workers, grace)
        finally:
            for worker in self._workers:
                self._results += worker.abort_task(TaskStatus.CANCELLED, "")
                self._kill_and_reap(worker, children.get(worker, ()), with_daemons=worker in children)
            if self._guard:
                self._guard.stop()
            self._workers, self._guard = [], None
        results, self._results = self._results, []
        return results

    def _begin(self) -> None:
        self._guard = Guard()
        for environment in self._environments:
            self._workers.append(_Worker(environment))
            self._update_guard()
        for worker in self._workers:  # sent after all have started, so that they start up in parallel
            worker.send(self._setup_message)

    def _update_guard(self) -> None:
        if self._guard:
            self._guard.watch_workers({one.process.pid: one.mark for one in self._workers if not one.pipe.closed})

    def _replace(self, slot: int) -> None:
        old = self._workers[slot]
        if old.is_disconnected:
            with suppress(subprocess.TimeoutExpired):
                old.process.wait(GRACE_SECONDS)
        code = self._kill_and_reap(old)
        status = TaskStatus.KILLED if is_from_outside(code) else TaskStatus.FAILED
        self._results += old.abort_task(status, f"its process {describe_exit(code)}")
        failed_starts, old.is_ready = old.failed_starts + (not old.is_ready), False
        if failed_starts >= _MAX_FAILED_STARTS:
            raise BoxwiseError(
                f"a worker {describe_exit(code)} while it loaded the objective, {failed_starts} times in a row; "
                "look for its error above, or use fewer workers if memory is short"
            )
        self._workers[slot] = _Worker(old.environment, failed_starts)
        self._update_guard()
        self._workers[slot].send(self._setup_message)

    def _wait_for_exit(self, workers: list[_Worker], grace: float) -> None:
        """Paused runs get `grace` seconds to clean up. After that, a process has only a moment to exit."""
        end = time.perf_counter() + grace
        while (workers := [one for one in workers if one.process.poll() is None]) and time.perf_counter() < end:
            time.sleep(0.005)
            for worker in workers:
                self._results += worker.read()
            if not any(worker.held for worker in workers):
                end = min(end, time.perf_counter() + GRACE_SECONDS)

    def _kill_and_reap(
        self, worker: _Worker, children: Sequence[psutil.Process] = (), with_daemons: bool = True
    ) -> int:
        """Returns the exit code. Daemons are spared only after trials that finished, and so left them on purpose."""
        if not worker.pipe.closed:
            kill_worker(worker.process.pid, children, worker.mark if with_daemons else None)
            worker.pipe.close()
            self._update_guard()
        return worker.process.wait()
