"""Transactions on a SQL database. Temporary errors are retried, and the others are explained."""

import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Literal, TypeVar

import sqlalchemy as sql
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from boxwise.errors import StorageError, StudyUnavailableError
from boxwise.storage import retry

T = TypeVar("T")
Work = Callable[[sql.Connection], T]


class DuplicateKeyError(Exception):
    """A primary key is in use."""


class _OpenTransaction(threading.local):
    transaction: tuple[sql.Connection, ExitStack] | None = None


class Database:
    """Any database that SQLAlchemy can reach. Subclasses add locks, a server clock and remedies for errors."""

    is_remote = False  # so its clock is not ours

    def __init__(self, engine: sql.Engine, label: str) -> None:
        self.engine, self.label = engine, label
        self._held = _OpenTransaction()
        self._in_use: AbstractContextManager[object] = nullcontext()
        self._decision_lock_is_stuck = False
        _open.add(self)
        # Closing folds SQLite's write-ahead log into the file, which can then be copied on its own.
        weakref.finalize(self, engine.dispose)

    def read(self, work: Work[T], verb: str = "read") -> T:
        return self._run(verb, work, "read")

    def write(self, study: str, work: Work[T], verb: str = "write to") -> T:
        """One transaction, which releases any write lock. `work` runs again unless its commit is confirmed."""
        return self._run(verb, work, "commit", study)

    def write_lock(self, study: str) -> AbstractContextManager[object]:
        return self._open_transaction(lambda connection: None, study)

    @contextmanager
    def decision_lock(self, study: str) -> Iterator[None]:
        """A suspended process keeps the lock. After one timeout, the others stop waiting for it."""
        with self._decision_lock(
            study, 0.0 if self._decision_lock_is_stuck else retry.TRANSACTION_RETRY_SECONDS
        ) as is_acquired:
            self._decision_lock_is_stuck = not is_acquired
            yield

    def close(self) -> None:
        """The database reconnects if it is used again."""
        self.engine.dispose()

    def prepare(self) -> None:
        """Set up a database that is about to get its first tables."""

    def now(self) -> sql.ColumnElement[float]:
        """Seconds since 1970."""
        return sql.literal(time.time(), sql.Double)

    def up_since(self) -> sql.ColumnElement[float]:
        return sql.literal(0.0, sql.Double)

    def _begin(self, connection: sql.Connection, study: str | None, has_begun: bool) -> None:
        """Start a transaction unless it `has_begun`, and keep out other writers to `study`."""

    def _decision_lock(self, study: str, timeout: float) -> AbstractContextManager[bool]:
        return nullcontext(True)

    def _retry_delay(self, error: BaseException) -> float | None:
        """The seconds to wait before a retry, or None if the error is permanent."""
        return None

    def _remedy(self, error: BaseException) -> str:
        return "check that it is a study and can be written"

    @contextmanager
    def _open_transaction(self, start: Work[T], study: str | None) -> Iterator[T]:
        try:
            yield self._run("write to", start, "hold", study)
        finally:
            held, self._held.transaction = self._held.transaction, None
            if held:
                with suppress(SQLAlchemyError):  # a lost connection holds nothing
                    held[1].close()

    def _is_lost(self, error: BaseException) -> bool:
        """Whether the error means that there is no connection to the server."""
        return False

    def _run(self, verb: str, work: Work[T], then: Literal["read", "commit", "hold"], study: str | None = None) -> T:
        try:
            return retry.call_with_retry(
                lambda: self._attempt(work, then, study),
                SQLAlchemyError,
                lambda failure, _: self._retry_delay(_driver_error(failure)),
                retry.TRANSACTION_RETRY_SECONDS,
            )
        except IntegrityError:
            raise DuplicateKeyError from None
        except SQLAlchemyError as failure:
            error = _driver_error(failure)
        # Raised outside the handler, so that the driver's error, which may quote a password, is not attached.
        kind = StudyUnavailableError if self._is_lost(error) else StorageError
        raise kind(f"cannot {verb} {self.label}: {self._without_secrets(error)}; {self._remedy(error)}")

    def _attempt(self, work: Work[T], then: str, study: str | None) -> T:
        held, self._held.transaction = self._held.transaction, None
        with held[1] if held else ExitStack() as stack:
            if not held:
                stack.enter_context(self._in_use)
            connection = held[0] if held else stack.enter_context(self.engine.connect())
            if then != "read":
                self._begin(connection, study, held is not None)
            result = work(connection)
            if then == "commit":
                connection.commit()
            elif then == "hold" or held:
                self._held.transaction = connection, stack.pop_all()
            return result

    def _without_secrets(self, error: BaseException) -> str:
        url, text = self.engine.url, str(error).strip() or type(error).__name__
        in_query = [
            one for key, values in url.normalized_query.items() if re.search("pass|pwd", key, re.I) for one in values
        ]
        for secret in filter(None, [url.password, *in_query]):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text.splitlines()[0]


def _driver_error(error: SQLAlchemyError) -> BaseException:
    return getattr(error, "orig", None) or error


# A connection must not cross a fork. A child would write to its parent's socket, or rely on SQLite locks that it does
# not hold and lose its results when the parent closes the file.
_open: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.stack = ExitStack()
    for database in sorted(_open, key=id):
        _forking.stack.enter_context(database._in_use)
        database.engine.dispose()


def _after_fork_in_child() -> None:
    for database in _open:
        database.engine.dispose(close=False)
        if not isinstance(database._in_use, nullcontext):
            database._in_use = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.stack.close(), after_in_child=_after_fork_in_child
    )
