"""Which process owns a trial, whether that process is alive, and renewing this search's leases."""

import hashlib
import os
import re
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from boxwise.errors import StorageError
from boxwise.execution.study_protocol import StudyProtocol

_CLOCK_DRIFT = 30.0  # seconds by which two readings of one process's start time may differ
_OWNER = re.compile(r"(\d+) (\d+) (.*?)(?: [0-9a-f]{6}/\d+)?")
_RENEWALS = 6  # in the length of a lease


class OwnerNames:
    """The owner name of each worker slot of one search."""

    def __init__(self) -> None:
        started = psutil.Process().create_time()
        self._prefix = f"{os.getpid()} {started:.0f} {_machine()} {secrets.token_hex(3)}/"

    def __contains__(self, owner: str | None) -> bool:
        return (owner or "").startswith(self._prefix)

    def of(self, slot: int) -> str:
        return f"{self._prefix}{slot}"


def _machine() -> str:
    """The scope within which a pid is unique. Containers can share a host name but have separate pids."""
    try:
        scope = Path("/proc/sys/kernel/random/boot_id").read_text() + str(Path("/proc/self/ns/pid").readlink())
    except OSError:  # not Linux
        return socket.gethostname()
    return f"{socket.gethostname()}#{hashlib.sha256(scope.encode()).hexdigest()[:8]}"


def is_search(owner: str | None) -> bool:
    return bool(_OWNER.fullmatch(owner or ""))


def has_died(owner: str | None) -> bool:
    """False where that cannot be known, as on another machine or in another container."""
    if not (name := _OWNER.fullmatch(owner or "")) or name[3] != _machine():
        return False
    try:
        process = psutil.Process(int(name[1]))
        return abs(process.create_time() - float(name[2])) > _CLOCK_DRIFT or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


class Leases:
    """Renews the leases of the trials in `numbers` from a thread."""

    def __init__(self, study: StudyProtocol, seconds: float) -> None:
        self.numbers: frozenset[int] = frozenset()
        self._study, self._interval, self._renewed = study, seconds / _RENEWALS, time.time()
        self.seconds = seconds
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._renew_periodically, name="boxwise leases", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def renew_if_late(self) -> None:
        """The thread cannot run while native code holds the GIL or the machine sleeps."""
        if time.time() - self._renewed > 2 * self._interval:
            self._renew()

    def _renew_periodically(self) -> None:
        while not self._ended.wait(self._interval):
            self._renew()

    def _renew(self) -> None:
        with suppress(StorageError):
            now = time.time()
            self._study.renew(*self.numbers)
            self._renewed = now
