"""The main loop of a worker process."""

import gc
import os
import signal
import sys
from contextlib import suppress
from multiprocessing import connection
from typing import Any

from boxwise.errors import InputError
from boxwise.execution.pools.serialization import deserialize_objective
from boxwise.execution.runner import TrialRunner
from boxwise.execution.signals import Signals
from boxwise.execution.tasks import Step

READY, DONE = "ready", "done"


def serve() -> None:
    gc.freeze()  # what is loaded so far is never freed, so the collector can skip it at exit
    gc.enable()
    kind: Any = getattr(connection, "PipeConnection", connection.Connection)
    parent = kind(int(sys.argv[-1]))
    if sys.platform != "win32":
        os.set_inheritable(parent.fileno(), False)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(EOFError, ConnectionError):
        sys.argv, serialized, interleaves = parent.recv()
        try:
            runner = TrialRunner(deserialize_objective(serialized, as_script=True), interleaves)
        except InputError as error:
            parent.send(error)
            return
        del serialized
        try:
            with Signals() as signals, signals.allowed():
                _work(parent, runner, signals)
        except (KeyboardInterrupt, SystemExit):
            runner.close_all()
            _flush()
            signal.raise_signal(signal.SIGTERM)  # the exit code tells the parent that no trial is to blame
        finally:
            runner.close_all()
        parent.send(DONE)


def _work(parent: Any, runner: TrialRunner, signals: Signals) -> None:
    def send(step: Step) -> None:
        signals.check()
        parent.send(step)

    parent.send(READY)
    while task := parent.recv():
        result = runner.run_in_worker(task, send)
        signals.check()
        _flush()
        parent.send(result)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
