"""A crew that runs on the user's executor. A task may land anywhere, so no run stays paused in memory."""

import math
import secrets
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from boxwise.errors import BoxwiseError, InputError
from boxwise.running.clusters import BLAMING_ERRORS, engine_of
from boxwise.running.holder import Holder
from boxwise.running.packing import pack, unpack
from boxwise.running.processes import ProcessCrew
from boxwise.running.trees import GRACE
from boxwise.running.work import Ending, Flag, Objective, Report, Step, Task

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

    def cancel(self, ending: Ending) -> Report:
        if self.task.cancel:  # most executors cannot stop a task, so it must stop itself
            self.task.cancel.set(True)
        with suppress(Exception):  # the cluster may be gone
            self.future.cancel()
        return Report(self.task, ending, seconds=self.seconds)


class ExecutorCrew:
    def __init__(self, objective: Objective, executor: Any, size: int | None, has_limit: bool, end: float) -> None:
        """`end` is the deadline, by `time.monotonic`."""
        self._engine, self._size, self._end = engine_of(executor), size, end
        if size is None and self._engine.capacity is None:
            raise InputError("this executor does not say how many trials it can run at once; give workers= too")
        self._is_supervised = has_limit or end < math.inf
        self.can_end = self._is_supervised or self._engine.can_cancel
        is_local = type(executor) is ThreadPoolExecutor and not self._is_supervised
        self._objective = objective if is_local else pack(objective)
        self._sent: dict[int, _Sent] = {}
        self._ended: list[Report] = []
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

    def wait(self, seconds: float) -> list[Report]:
        self._start_clocks()
        end, pause = time.monotonic() + seconds, _POLLS[0]
        while not (reports := self._collect()) and time.monotonic() < end:
            time.sleep(pause)
            pause = min(2 * pause, _POLLS[1])
        return reports

    def elapsed(self) -> dict[int, float]:
        return {slot: sent.seconds for slot, sent in self._sent.items()}

    def end(self, slots: list[int]) -> None:
        """A supervised task ends itself when its flag is set. One that cannot be ended is waited for."""
        if self._engine.can_cancel:
            running = [slot for slot in slots if not self._sent[slot].future.done()]
            self._ended += [self._sent.pop(slot).cancel(Ending.OVER_BUDGET) for slot in running]

    def stop(self, grace: float) -> list[Report]:
        reports = self._collect() + [sent.cancel(Ending.CANCELLED) for sent in self._sent.values()]
        self._sent.clear()
        return reports

    def _room(self) -> int:
        if self._engine.capacity and time.monotonic() - self._counted > _RECOUNT:
            self._capacity, self._counted = self._engine.capacity(), time.monotonic()
        return self._capacity if self._engine.capacity else self._size or 0

    def _start_clocks(self) -> None:
        """A task that waits in a queue, as for a Slurm job, costs nothing yet."""
        for sent in list(self._sent.values())[: self._room()]:
            sent.since = sent.since or time.perf_counter()

    def _collect(self) -> list[Report]:
        done = [slot for slot, sent in self._sent.items() if sent.future.done()]
        reports, self._ended = self._ended + [_report(self._sent.pop(slot)) for slot in done], []
        for report in reports:
            self._breakage = report.cause if isinstance(report.cause, BrokenExecutor) else self._breakage
        return reports


def _out_of_order(error: Exception) -> BoxwiseError:
    return BoxwiseError(
        f"the executor takes no more trials ({type(error).__name__}: {error}); the results so far are kept, "
        "so go on with a new one, or use workers= alone, which replaces a process that dies"
    )


def _report(sent: _Sent) -> Report:
    """The objective's own errors come back inside a report, so an exception here is about its worker."""
    try:
        report: Report = sent.future.result()
    except Exception as error:
        name, text = type(error).__name__, str(error).strip().partition("\n")[0]
        ending = Ending.FAILED if name in BLAMING_ERRORS else Ending.KILLED
        if isinstance(error, BrokenExecutor):  # every trial on it ends, whichever was the cause
            ending = Ending.CANCELLED
        elif isinstance(error, InputError | ImportError):
            ending = Ending.FATAL
        return Report(sent.task, ending, seconds=sent.seconds, error=f"{name}: {text}", cause=error)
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
        while not reports and time.monotonic() < end and not (task.cancel and task.cancel.is_set):
            if task.end and task.end.is_set:
                crew.end([0])
            reports = crew.wait(_POLLS[1])
    finally:
        reports += crew.stop(GRACE)
    return reports[0] if reports else Report(task, Ending.CANCELLED)
