"""The inside of a worker process, and how an objective is packed for one."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from multiprocessing import connection
from typing import Any

from boxwise.errors import InputError
from boxwise.running.holder import Holder
from boxwise.running.signals import Signals
from boxwise.running.work import Objective, Step

READY, DONE = "ready", "done"

_unpacking: list[bool] = []


def pack(objective: Objective) -> bytes:
    import cloudpickle

    try:
        packed: bytes = cloudpickle.dumps(objective)
    except Exception as error:
        raise InputError(
            f"the objective cannot be sent to another process ({type(error).__name__}: {error}); "
            "open files, locks and connections inside it, and not in variables that it refers to"
        ) from error
    return packed


def unpack(packed: bytes) -> Objective:
    _unpacking.append(True)
    try:
        objective: Objective = pickle.loads(packed)
    except Exception as error:
        raise InputError(
            f"a worker cannot load the objective ({type(error).__name__}: {error}); "
            "check that the modules it needs can be imported there"
        ) from error
    finally:
        _unpacking.pop()
    return objective


def check_not_unpacking() -> None:
    """Otherwise each worker would start workers of its own, without end."""
    if _unpacking:
        raise InputError("importing its module starts a search; put that under if __name__ == '__main__'")


def serve() -> None:
    kind: Any = getattr(connection, "PipeConnection", connection.Connection)
    parent = kind(int(sys.argv[-1]))
    if sys.platform != "win32":
        os.set_inheritable(parent.fileno(), False)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(EOFError, ConnectionError):
        sys.argv, packed = parent.recv()
        try:
            holder = Holder(unpack(packed))
        except InputError as error:
            parent.send(error)
            return
        del packed
        try:
            with Signals() as signals, signals.allowed():
                _work(parent, holder, signals)
        except (KeyboardInterrupt, SystemExit):
            holder.close_all()
            _flush()
            signal.raise_signal(signal.SIGTERM)  # the exit code tells the parent that no trial is to blame
        finally:
            holder.close_all()
        parent.send(DONE)


def _work(parent: Any, holder: Holder, signals: Signals) -> None:
    def send(step: Step) -> None:
        signals.check()
        parent.send(step)

    parent.send(READY)
    while task := parent.recv():
        report = holder.run_apart(task, send)
        signals.check()
        _flush()
        parent.send(report)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
