"""A thread for one run. It can wait at any depth of the user's code, and thread-local state stays with that run."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from boxwise.execution.process_tree import GRACE_SECONDS
from boxwise.execution.thread_settings import copy_thread_settings

_POLL = 0.1  # seconds; only the main thread runs signal handlers, and only when it wakes

T = TypeVar("T")


def raise_in_thread(ident: int, kind: type[BaseException]) -> None:
    """The exception is raised when that thread next runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(kind))


class RunThread(Generic[T]):
    """Calls run with a copy of the caller's context and settings, and in the caller's thread unless `is_separate`."""

    def __init__(self, name: str, is_separate: bool) -> None:
        self._context = copy_context()
        self._calls: SimpleQueue[Callable[[], T] | None] = SimpleQueue()
        self._replies: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._wakeups: SimpleQueue[bool] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._is_ended = self._is_suspended = False
        if is_separate:
            self._settings = copy_thread_settings()
            self._thread.start()

    @property
    def is_separate(self) -> bool:
        return self._thread.is_alive() and not self._is_ended

    @property
    def is_suspended(self) -> bool:
        return self._is_suspended and not self._is_ended

    @property
    def is_stuck(self) -> bool:
        """It was interrupted in native code that has not returned yet."""
        return self._is_ended and self._thread.is_alive()

    def call(self, function: Callable[[], T]) -> T:
        """Returns what the function returns, or what it passes to `suspend`."""
        if not self._thread.is_alive():
            return self._context.run(function)
        return self._hand_over(partial(self._calls.put, function))

    def suspend(self, reply: T) -> bool:
        """From inside a call: let `call` return, and wait. True after `resume`, and False after `end`."""
        self._is_suspended = True
        self._replies.put((reply, None))
        is_resumed = self._wakeups.get()
        self._is_suspended = False
        return is_resumed

    def resume(self) -> T:
        """Continue the suspended call. It returns as `call` does."""
        return self._hand_over(partial(self._wakeups.put, True))

    def end(self) -> None:
        if self.is_separate:
            self._is_ended = True
            self._wakeups.put(False)
            self._calls.put(None)
            self._thread.join(GRACE_SECONDS / 2)  # its worker may itself have only GRACE_SECONDS

    def _hand_over(self, wake: Callable[[], None]) -> T:
        try:
            wake()
            reply = None
            while reply is None:
                with suppress(Empty):
                    reply = self._replies.get(timeout=_POLL)
        except BaseException as interrupt:
            raise_in_thread(self._thread.ident or 0, type(interrupt))
            self.end()
            raise
        value: T = reply[0]
        if reply[1]:
            raise reply[1]
        return value

    def _serve(self) -> None:
        with suppress(BaseException):  # an interrupt that comes between two calls
            while function := self._calls.get():
                try:
                    while self._settings:
                        self._settings.pop()()
                    self._replies.put((self._context.run(function), None))
                except BaseException as error:
                    self._replies.put((None, error))
