"""A thread for one run, so that thread-local state, such as a `torch.no_grad()` block, stays with that run."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

from boxwise.execution.process_tree import GRACE_SECONDS

_POLL = 0.1  # seconds; only the main thread runs signal handlers, and only when it wakes

T = TypeVar("T")


class RunThread:
    """Calls run in a copy of the caller's context variables, and in the caller's thread unless `is_separate`."""

    def __init__(self, name: str, is_separate: bool) -> None:
        self._context = copy_context()
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._is_ended = False
        if is_separate:
            self._thread.start()

    @property
    def is_stuck(self) -> bool:
        """It was interrupted in native code that has not returned yet."""
        return self._is_ended and self._thread.is_alive()

    def call(self, function: Callable[[], T]) -> T:
        if not self._thread.is_alive():
            return self._context.run(function)
        future = Future[T]()
        try:
            self._calls.put((function, future))
            while not wait([future], _POLL).done:
                pass
        except BaseException as interrupt:
            ident, kind = ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(type(interrupt))
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, kind)
            self.end()
            raise
        return future.result()

    def end(self) -> None:
        if not self._is_ended and self._thread.is_alive():
            self._is_ended = True
            self._calls.put(None)
            self._thread.join(GRACE_SECONDS / 2)  # its worker may itself have only GRACE_SECONDS

    def _serve(self) -> None:
        with suppress(BaseException):  # an interrupt that comes between two calls
            while call := self._calls.get():
                function, future = call
                try:
                    future.set_result(self._context.run(function))
                except BaseException as error:
                    future.set_exception(error)
