"""Ctrl-C and SIGTERM during a search. They are deferred to a safe point, so that no result is half recorded."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_STUCK_SECONDS = 3.0  # seconds


class Signals:
    """Handlers that the program has set itself are left alone, and so is a search outside the main thread."""

    def __init__(self) -> None:
        self.received: BaseException | None = None
        self._is_allowed = False
        self._fatal: set[int] = set()  # those that would have ended the process
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if (before := signal.getsignal(number)) in (signal.SIG_DFL, signal.default_int_handler):
                    self._fatal |= {number} if before == signal.SIG_DFL else set()
                    signal.signal(number, self._receive)
                    self._undo.callback(signal.signal, number, before)
            _installed.append(self)
            self._undo.callback(_installed.remove, self)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.uninstall()
        if error is None or isinstance(self.received, SystemExit):
            self.check()

    def uninstall(self) -> None:
        self._undo.close()

    def check(self) -> None:
        if self.received:
            raise self.received

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Let signals interrupt at once. This is for the user's code, which may take any time."""
        self._is_allowed = True
        try:
            self.check()
            yield
        finally:
            self._is_allowed = False

    def watch(self, cleanup: Callable[[], None]) -> None:
        """Python runs no handler while native code has the main thread, so another thread acts on SIGTERM."""
        if not self._fatal:
            return
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        self._undo.callback(writer.close)
        if (before := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(before)  # an event loop has it
        else:
            self._undo.callback(signal.set_wakeup_fd, -1)
        threading.Thread(target=self._listen, args=(reader, cleanup), daemon=True).start()

    def _listen(self, reader: socket.socket, cleanup: Callable[[], None]) -> None:
        with reader:
            while number := reader.recv(1):
                if number[0] in self._fatal:
                    time.sleep(_STUCK_SECONDS)
                    if self.received is None:
                        cleaner = threading.Thread(target=cleanup, daemon=True)
                        cleaner.start()
                        cleaner.join(_STUCK_SECONDS)
                        os._exit(128 + number[0])

    def _receive(self, number: int, frame: object) -> None:
        is_repeated = self.received is not None
        self.received = SystemExit(128 + number) if number in self._fatal else KeyboardInterrupt()
        if self._is_allowed or (is_repeated and number == signal.SIGINT):
            raise self.received


_installed: list[Signals] = []

if hasattr(os, "register_at_fork"):
    # A child that the objective forks would inherit the handlers, and pass its pool's SIGTERM on to the search.
    _forking = threading.local()

    def _before_fork() -> None:
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS if _installed else ())

    def _after_fork() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)

    def _in_child() -> None:
        for signals in _installed[::-1]:
            signals.uninstall()
        _after_fork()

    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
