"""A watchdog process. If the search is killed, it ends the processes that the search started."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil

from boxwise.execution.pools.spawn import spawn
from boxwise.execution.process_tree import GRACE_SECONDS, descendants, for_each, kill, kill_worker, marked, process_tree

_POLL = 0.5  # seconds between checks of the search's process, at least
_POLLING_SHARE = 0.01  # of the time, at most


class Guard:
    def __init__(self) -> None:
        self._process = spawn("guard", None, stdin=subprocess.PIPE, bufsize=0)
        self.pid = self._process.pid
        self._send(search=os.getpid())

    def watch_workers(self, marks: dict[int, str]) -> None:
        """`marks` has the mark of every live worker, by its pid."""
        self._send(workers=list(marks.items()))

    def watch_children(self, mark: str, unrelated: Iterable[psutil.Process]) -> None:
        """For an objective that runs in the search's own process."""
        self._send(mark=mark, unrelated=[self.pid, *(process.pid for process in unrelated)])

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _send(self, **targets: Any) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(json.dumps(targets).encode() + b"\n")


def serve() -> None:
    gc.enable()
    targets = json.loads(sys.stdin.readline() or "{}")

    def listen() -> None:
        for line in sys.stdin:
            targets.update(json.loads(line))

    (listener := threading.Thread(target=listen, daemon=True)).start()
    children: list[psutil.Process] = []
    # A fork of the search keeps the pipe open, and lacks the mark, so the search's process is watched too.
    with suppress(psutil.Error):
        search = psutil.Process(targets.get("search"))
        while listener.is_alive():
            began, seen = time.monotonic(), descendants(search.pid) if "mark" in targets else []
            if not search.is_running() or search.status() == psutil.STATUS_ZOMBIE:
                break
            children = list({*seen, *filter(psutil.Process.is_running, children)})
            listener.join(max(_POLL, (time.monotonic() - began) / _POLLING_SHARE))
    listener.join(_POLL)
    if "mark" in targets:
        kill(one for one in (*children, *marked(targets["mark"])) if one.pid not in targets["unrelated"])
    _end_workers(dict(targets.get("workers", ())))
    os._exit(0)  # a normal exit would wait for the listener's lock on standard input


def _end_workers(marks: dict[int, str]) -> None:
    trees = {pid: process_tree(pid) for pid in marks}
    leaders = [processes[0] for processes in trees.values() if processes]
    for_each(leaders, psutil.Process.terminate)
    psutil.wait_procs(leaders, GRACE_SECONDS)
    for pid, processes in trees.items():
        kill_worker(pid, processes, marks[pid])
