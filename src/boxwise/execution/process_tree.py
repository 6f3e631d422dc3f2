"""Finding and killing a process together with every process that it started."""

import os
import secrets
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 2.0  # for cleanup, when a search must end at once
_FROM_OUTSIDE = {getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")}


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def new_mark() -> str:
    """The name of an environment variable to start a process with. All that it starts inherit the variable."""
    return f"BOXWISE_TREE_{secrets.token_hex(8).upper()}"


def marked(mark: str) -> list[psutil.Process]:
    """The processes with this variable. A daemon keeps it, though it leaves its parent and its session."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if mark in process.environ() and process.pid != os.getpid():
                found.append(process)
    return found


def process_tree(pid: int, mark: str | None = None) -> list[psutil.Process]:
    """A process, its descendants, and those with its `mark`."""
    family = []
    with suppress(psutil.Error):
        family = [psutil.Process(pid), *descendants(pid)]
    return list(dict.fromkeys([*family, *(marked(mark) if mark else ())]))


def for_each(processes: Iterable[psutil.Process], action: Callable[[psutil.Process], object]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            action(process)


def kill(processes: Iterable[psutil.Process]) -> None:
    for_each(processes, psutil.Process.kill)


def kill_worker(pid: int, known: Iterable[psutil.Process] = (), mark: str | None = None) -> None:
    """A worker leads a process group, which still holds the children whose own parents have gone."""
    processes = [*process_tree(pid, mark), *known]
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    kill(processes)


def is_from_outside(code: int) -> bool:
    """Whether an exit code shows a signal from another process, rather than a crash."""
    return -code in _FROM_OUTSIDE


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
