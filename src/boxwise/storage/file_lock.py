"""Taking turns among the processes of one machine, by a lock on an empty file. It dies with its holder."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def file_lock(path: Path, patience: float) -> Iterator[bool]:
    """Whether the turn came in time. Where files cannot be locked it never does, and nobody waits."""
    with ExitStack() as stack:
        is_ours = False
        with suppress(OSError):
            is_ours = _lock(path, patience, stack)
        yield is_ours


def _lock(path: Path, patience: float, stack: ExitStack) -> bool:
    try:
        import fcntl
    except ImportError:
        return False

    # The system's queue is fair and costs no polling, but it has no time limit, so a thread stands in it. The lock
    # lasts until both copies of the descriptor are closed, so one that comes too late is given up at once.
    def queue(copy: int) -> None:
        with suppress(OSError):
            fcntl.flock(copy, fcntl.LOCK_EX)
        os.close(copy)

    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if not patience:
            return False
        waiter = threading.Thread(target=queue, args=(os.dup(descriptor),), daemon=True)
        waiter.start()
        waiter.join(patience)
        if waiter.is_alive():
            return False
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked child has a copy
    return True
