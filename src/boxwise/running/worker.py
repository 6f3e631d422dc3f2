"""The inside of a worker process."""

import gc
import os
import signal
import sys
from contextlib import suppress
from multiprocessing import connection
from typing import Any

from boxwise.errors import InputError
from boxwise.running.holder import Holder
from boxwise.running.packing import unpack
from boxwise.running.signals import Signals
from boxwise.running.work import Step

READY, DONE = "ready", "done"


def serve() -> None:
    gc.freeze()  # what is loaded so far lasts to the end, and need not be looked at then
    gc.enable()
    kind: Any = getattr(connection, "PipeConnection", connection.Connection)
    parent = kind(int(sys.argv[-1]))
    if sys.platform != "win32":
        os.set_inheritable(parent.fileno(), False)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(EOFError, ConnectionError):
        sys.argv, packed, interleaves = parent.recv()
        try:
            holder = Holder(unpack(packed, as_script=True), interleaves)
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
