"""A SQLite file, shared by the processes of one machine."""

import os
import random
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from boxwise.errors import InputError, StorageError, StudyUnavailableError
from boxwise.storage.database import Database

_BUSY_WAIT = 0.02  # seconds; SQLite's own pauses grow, which would favour new writers over waiting ones
_LOCK_POLL = 0.005  # seconds
_jitter = random.SystemRandom()  # leaves the user's seeded stream alone, and differs in forked children

_DISK_FULL = "the disk may be full, or a limit on file size reached; free some space"
_NO_ACCESS = "check that the file and its folder can be written"
_REMEDIES = {
    sqlite3.SQLITE_FULL: _DISK_FULL,
    sqlite3.SQLITE_IOERR: _DISK_FULL,
    sqlite3.SQLITE_READONLY: _NO_ACCESS,
    sqlite3.SQLITE_CANTOPEN: _NO_ACCESS,
    sqlite3.SQLITE_NOTADB: "it is not a boxwise study, so check the path",
    sqlite3.SQLITE_CORRUPT: "it is damaged, so restore it from a copy",
    sqlite3.SQLITE_BUSY: "close the program that is keeping it locked",
}


class SQLite(Database):
    def __init__(self, url: sql.URL, create: bool) -> None:
        if url.database in (None, "", ":memory:"):
            raise InputError(f"storage is {url.database or 'sqlite://'!r}; leave it out to keep the study in memory")
        path = Path(str(url.database)).expanduser().resolve()
        if path.is_dir():
            raise StorageError(f"{url.database} is a folder; give the path of a file, such as {path / 'tune.db'}")
        if not (path.parent.is_dir() if create else path.exists()):
            missing = f"folder {path.parent}" if create else f"file {url.database}"
            raise StudyUnavailableError(f"there is no {missing}; check the path")
        pooling: dict[str, Any] = {"poolclass": sql.NullPool} if _is_read_only(path) else {}
        engine = sql.create_engine(
            sql.URL.create("sqlite", database=str(path)), creator=lambda: _connect(path), **pooling
        )
        super().__init__(engine, str(url.database))
        self._in_use = threading.RLock()
        self._lock_file = path.with_name(f"{path.name}-turn")
        self._remove_lock_file: weakref.finalize[..., SQLite] | None = None

    def close(self) -> None:
        super().close()
        if self._remove_lock_file:
            self._remove_lock_file()
            self._remove_lock_file = None

    def prepare(self) -> None:
        self.read(lambda connection: connection.exec_driver_sql("PRAGMA journal_mode = WAL").all(), "create")

    def _begin(self, connection: sql.Connection, study: str | None, has_begun: bool) -> None:
        if not has_begun:
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def _decision_lock(self, study: str, timeout: float) -> Iterator[bool]:
        from filelock import FileLock  # only a shared study needs it

        self._remove_lock_file = self._remove_lock_file or weakref.finalize(self, _remove, self._lock_file)
        with ExitStack() as stack:
            is_acquired = False
            with suppress(OSError, NotImplementedError):  # a timeout, or a file system without locks
                stack.enter_context(FileLock(self._lock_file).acquire(timeout, _LOCK_POLL))
                is_acquired = True
            yield is_acquired

    def _retry_delay(self, error: BaseException) -> float | None:
        is_busy = _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
        return _jitter.random() * _BUSY_WAIT / 4 if is_busy else None

    def _remedy(self, error: BaseException) -> str:
        return _REMEDIES.get(_code(error)) or super()._remedy(error)


def open_file(path: Path, **options: Any) -> sqlite3.Connection:
    """`sqlite3.connect`, for any thread, and also for a file that this user may only read."""
    # SQLite creates a write-ahead log even to read. Here that would fail, or leave a read-only log that blocks writers.
    is_at_rest = _is_read_only(path) and not path.with_name(f"{path.name}-wal").exists()
    target = f"{path.as_uri()}?immutable=1" if is_at_rest else path
    connection: sqlite3.Connection = sqlite3.connect(target, check_same_thread=False, uri=is_at_rest, **options)
    return connection


def _connect(path: Path) -> sqlite3.Connection:
    connection = open_file(path, timeout=_BUSY_WAIT, isolation_level=None)
    try:
        connection.execute("PRAGMA synchronous = FULL")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _is_read_only(path: Path) -> bool:
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
