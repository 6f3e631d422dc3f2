"""A crew that runs on the user's executor. A task may land anywhere, so no run stays paused in memory."""

import math
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from boxwise.errors import BoxwiseError, InputError
from boxwise.running.clusters import BLAMING_ERRORS, engine_of
from boxwise.running.holder import Holder
from boxwise.running.packing import pack, unpack
from boxwise.running.processes import ProcessCrew
from boxwise.running.trees import GRACE
from boxwise.running.work import Ending, Objective, Report, Step, Task

_RECOUNT = 2.0  # seconds between looks at the size of a cluster
_POLLS = (0.0005, 0.02)  # seconds


class _Sent(NamedTuple):
    task: Task
    future: Any
    since: float


class ExecutorCrew:
    def __init__(self, objective: Objective, executor: Any, size: int | None, has_limit: bool, end: float) -> None:
        """`end` is the deadline, by `time.monotonic`."""
        self._engine, self._size, self._end = engine_of(executor), size, end
        if size is None and self._engine.capacity is None:
            raise InputError("this executor does not say how many trials it can run at once; give workers= too")
        self._is_supervised = has_limit or end < math.inf
        is_local = type(executor) is ThreadPoolExecutor and not self._is_supervised
        self._objective = objective if is_local else pack(objective)
        self._sent: dict[int, _Sent] = {}
        self._breakage: BrokenExecutor | None = None
        self._capacity, self._counted = 0, -math.inf

    def idle(self) -> list[int]:
        if self._breakage:
            raise _out_of_order(self._breakage) from self._breakage
        if self._size is None and self._engine.capacity and time.monotonic() - self._counted > _RECOUNT:
            self._capacity, self._counted = self._engine.capacity(), time.monotonic()
        size = self._size or max(self._capacity, 1)  # a cluster that scales on demand needs a task to start from
        return [slot for slot in range(size) if slot not in self._sent][: max(size - len(self._sent), 0)]

    def held(self, slot: int) -> set[int]:
        return set()

    def start(self, task: Task, limit: float | None) -> None:
        call = (_supervise, limit, self._end - time.monotonic()) if self._is_supervised else (_run,)
        try:
            future = self._engine.submit(call[0], self._objective, task, *call[1:])
        except Exception as error:
            raise _out_of_order(error) from error
        self._sent[task.slot] = _Sent(task, future, time.perf_counter())

    def wait(self, seconds: float) -> list[Report]:
        end, pause = time.monotonic() + seconds, _POLLS[0]
        while not (reports := self._collect()) and time.monotonic() < end:
            time.sleep(pause)
            pause = min(2 * pause, _POLLS[1])
        return reports

    def stop(self, grace: float) -> list[Report]:
        reports = self._collect()
        for task, future, since in self._sent.values():
            with suppress(Exception):  # the cluster may be gone
                future.cancel()
            reports.append(Report(task, Ending.CANCELLED, seconds=time.perf_counter() - since))
        self._sent.clear()
        return reports

    def _collect(self) -> list[Report]:
        done = [slot for slot, sent in self._sent.items() if sent.future.done()]
        reports = [_report(*self._sent.pop(slot)) for slot in done]
        for report in reports:
            self._breakage = report.cause if isinstance(report.cause, BrokenExecutor) else self._breakage
        return reports


def _out_of_order(error: Exception) -> BoxwiseError:
    return BoxwiseError(
        f"the executor takes no more trials ({type(error).__name__}: {error}); the results so far are kept, "
        "so go on with a new one, or use workers= alone, which replaces a process that dies"
    )


def _report(task: Task, future: Any, since: float) -> Report:
    """The objective's own errors come back inside a report, so an exception here is about its worker."""
    try:
        report: Report = future.result()
    except Exception as error:
        name, text = type(error).__name__, str(error).strip().partition("\n")[0]
        ending = Ending.FAILED if name in BLAMING_ERRORS else Ending.KILLED
        if isinstance(error, BrokenExecutor):  # every trial on it ends, whichever was the cause
            ending = Ending.CANCELLED
        elif isinstance(error, InputError | ImportError):
            ending = Ending.FATAL
        return Report(task, ending, seconds=time.perf_counter() - since, error=f"{name}: {text}", cause=error)
    return report


def _run(objective: Objective | bytes, task: Task) -> Report:
    holder, steps = Holder(unpack(objective) if isinstance(objective, bytes) else objective), list[Step]()
    report = holder.run_apart(task, steps.append)
    return replace(report, steps=steps, hint=holder.close(task.number) or report.hint)


def _supervise(packed: bytes, task: Task, limit: float | None, seconds: float) -> Report:
    """A future cannot be killed, so a trial with a time limit runs in a process under the executor's worker."""
    crew, reports, end = ProcessCrew(packed, [{}]), list[Report](), time.monotonic() + seconds
    try:
        while not crew.idle() and time.monotonic() < end:
            crew.wait(0.1)
        if crew.idle():
            crew.start(task, limit)
        while not reports and time.monotonic() < end:
            reports = crew.wait(0.1)
    finally:
        reports += crew.stop(GRACE)
    return reports[0] if reports else Report(task, Ending.CANCELLED)
