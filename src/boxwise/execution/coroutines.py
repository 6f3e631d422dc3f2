"""Calling async code from a thread that may wait. The code itself runs as a task on an event loop."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Generator
from contextlib import suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from boxwise.errors import TrialError
from boxwise.execution.current_trial import current_trial
from boxwise.execution.process_tree import GRACE_SECONDS
from boxwise.execution.tasks import KilledError
from boxwise.history.trials import Result

_POLL = 0.1  # seconds; only the main thread runs signal handlers, and only when it wakes
_NO_REPORTS = (
    "an async objective called report(), which would make every other trial wait while this one is paused; "
    "make it an async generator, and yield each step's value"
)


class _Message(NamedTuple):
    value: Any = None
    is_last: bool = True
    error: BaseException | None = None


class Canceller:
    """Lets a pool cancel the async code that one of its threads is waiting for."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.loop = loop or _shared_loop()
        self.is_set = False
        self.calls: set[_Call] = set()  # including those of paused runs
        self.awaited: _Call | None = None

    def set(self) -> None:
        self.is_set = True
        if call := self.awaited:
            call.cancel()

    def cancel_all(self) -> None:
        self.is_set = True
        for call in list(self.calls):
            call.cancel()


current_canceller: ContextVar[Canceller | None] = ContextVar("boxwise canceller", default=None)


class _Call:
    """One task serves all the steps of a generator, so its timeouts, task groups and context can span a yield."""

    def __init__(self, source: Awaitable[Any] | AsyncIterator[Any], canceller: Canceller | None = None) -> None:
        self._source, self._canceller = source, canceller or current_canceller.get() or Canceller()
        self._messages: SimpleQueue[_Message] = SimpleQueue()
        self._task: asyncio.Task[None] | None = None
        self._resume = asyncio.Event()
        self._is_started = self._is_cancelled = self._is_over = False

    def advance(self) -> _Message:
        """Run it to its next yield, or to its end."""
        canceller = self._canceller
        canceller.calls.add(self)
        canceller.awaited = self
        try:
            if canceller.is_set:
                self.cancel()
            canceller.loop.call_soon_threadsafe(self._step)
            message = None
            while message is None:
                with suppress(Empty):
                    message = self._messages.get(timeout=_POLL)
        except BaseException:  # such as Ctrl-C
            self.close(GRACE_SECONDS / 2)
            raise
        finally:
            canceller.awaited = None
        self._is_over = message.is_last
        if isinstance(message.error, asyncio.CancelledError):
            raise TrialError("it was cancelled, but not by boxwise") from message.error
        if message.error:
            raise message.error
        return message

    def cancel(self) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self._canceller.loop.call_soon_threadsafe(self._cancel)

    def close(self, seconds: float | None = None) -> BaseException | None:
        """End it, and wait for its cleanup. Returns what that raised."""
        error = None
        if self._is_started and not self._is_over:
            self.cancel()
            with suppress(Empty):
                while not (message := self._messages.get(timeout=seconds)).is_last:
                    pass
                error = message.error and message.error.__cause__
        self._is_over = True
        self._canceller.calls.discard(self)
        return error

    def _step(self) -> None:
        self._resume.set()
        if not self._is_started:
            self._is_started, self._task = True, asyncio.create_task(self._drive())

    def _cancel(self) -> None:
        """Only once: a second cancellation would interrupt its cleanup."""
        if not self._is_cancelled and self._task:
            asyncio.get_running_loop().call_soon(self._task.cancel)  # after the task has begun, so that it can answer
        self._is_cancelled = True

    async def _drive(self) -> None:
        source, value, error = self._source, None, None
        try:
            if self._is_cancelled:
                getattr(source, "close", bool)()  # a coroutine that never started
            elif isinstance(source, AsyncIterator):
                await self._take_yields(source)
            else:
                value = await source
        except BaseException as raised:
            error = raised
        if self._is_cancelled:  # a value is then from part of the work, but a cost is real
            report = error or value
            killed = KilledError("it was cancelled", report.cost if isinstance(report, TrialError | Result) else None)
            killed.__cause__ = error if isinstance(error, Exception) else None
            value, error = None, killed
        self._messages.put(_Message(value, error=error))

    async def _take_yields(self, source: AsyncIterator[Any]) -> None:
        try:
            async for value in source:
                if self._is_cancelled:
                    return
                self._resume.clear()
                self._messages.put(_Message(value, is_last=False))
                await self._resume.wait()
        finally:
            if isinstance(source, AsyncGenerator):
                await source.aclose()


def wait_for(source: Awaitable[Any], canceller: Canceller | None = None) -> Any:
    call = _Call(source, canceller)
    try:
        return call.advance().value
    finally:
        call.close(0.0)


def as_synchronous(outcome: Awaitable[Any] | AsyncIterator[Any]) -> Any:
    """What an async objective returns, or a generator of what it yields."""
    if isinstance(outcome, AsyncIterator):
        return _steps(_Call(outcome))
    _refuse_reports()
    return wait_for(outcome)


def _steps(call: _Call) -> Generator[Any, None, None]:
    try:
        while True:
            _refuse_reports()
            if (message := call.advance()).is_last:
                return
            yield message.value
    finally:
        if error := call.close(None if current_canceller.get() else GRACE_SECONDS):  # a pool has its own limit
            raise error


def _refuse_reports() -> None:
    def refuse(message: Result | TrialError, save: object) -> None:
        raise message if isinstance(message, TrialError) else TrialError(_NO_REPORTS, fatal=True)

    current_trial().attach(refuse, threading.get_ident())


_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a fork lacks the thread
_loop_lock = threading.Lock()


def _shared_loop() -> asyncio.AbstractEventLoop:
    """It lasts as long as the process, so a client or a semaphore that is bound to it works in every search."""

    def serve(loop: asyncio.AbstractEventLoop) -> None:
        while not loop.is_closed():
            with suppress(SystemExit, KeyboardInterrupt):  # from a task that an objective started
                loop.run_forever()

    with _loop_lock:
        if (pid := os.getpid()) not in _loops:
            _loops[pid] = asyncio.new_event_loop()
            threading.Thread(target=serve, args=(_loops[pid],), name="boxwise event loop", daemon=True).start()
        return _loops[pid]
