"""A pool with one slot, which runs the objective in this process."""

import os
import time

from boxwise.execution.pools.guard import Guard
from boxwise.execution.process_tree import descendants, kill, marked, new_mark
from boxwise.execution.runner import TrialRunner
from boxwise.execution.signals import Signals
from boxwise.execution.tasks import Objective, Step, Task, TaskResult, TaskStatus


class InlinePool:
    can_end = False

    def __init__(self, objective: Objective, signals: Signals, interleaves: bool) -> None:
        self._runner, self._signals = TrialRunner(objective, interleaves), signals
        self._mark = new_mark()
        self._guard: Guard | None = None
        self._running: TaskResult | None = None
        self._since = 0.0
        self._unrelated = set(descendants(os.getpid()))

    def idle(self) -> list[int]:
        return [] if self._running else [0]

    def held(self, slot: int) -> set[int]:
        return self._runner.held

    def start(self, task: Task, limit: float | None) -> None:
        if self._guard is None:
            self._guard = Guard()
            self._guard.watch_children(self._mark, self._unrelated)
            os.environ[self._mark] = "1"
        self._running, self._since = TaskResult(task, TaskStatus.CANCELLED), time.perf_counter()

    def wait(self, seconds: float) -> list[TaskResult]:
        if self._running is None:
            time.sleep(seconds)
            return []
        steps = self._running.steps

        def keep(step: Step) -> None:
            self._signals.check()  # some libraries catch Ctrl-C, and return a model that is half trained
            steps.append(step)

        with self._signals.allowed():
            result = self._runner.run(self._running.task, keep)
        if result.cause:
            self._signals.check()
        result.steps, self._running = steps, None
        return [result]

    def elapsed(self) -> dict[int, float]:
        return {0: time.perf_counter() - self._since} if self._running else {}

    def end(self, slots: list[int]) -> None:
        """A generator watches the time for itself, between its steps."""

    def stop(self, grace: float) -> list[TaskResult]:
        result, self._running = self._running, None
        try:
            self._runner.close_all()
        finally:
            os.environ.pop(self._mark, None)
            if self._guard:
                self._guard.stop()
                self._guard = None
        if result is None:
            return []
        self.kill_children()
        result.seconds = time.perf_counter() - self._since
        return [result]

    def kill_children(self) -> None:
        kill({*descendants(os.getpid()), *marked(self._mark)} - self._unrelated)
