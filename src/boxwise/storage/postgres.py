"""A PostgreSQL server, shared by many machines. Every lock ends with its transaction, so a pooler may stand between."""

import zlib
from contextlib import AbstractContextManager
from importlib.util import find_spec

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from boxwise.errors import require
from boxwise.storage import database
from boxwise.storage.database import Database

_WRITING, _DECIDING = 0x62777731, 0x62777732  # the first key of each advisory lock
_LOCK_TIMEOUT, _DISK_FULL = "55P03", "53100"
_PASSING = ("08", "57P", "25P03", "53300", "40")  # lost, restarting, dropped as idle, too many clients, rolled back
_NOTICE_SILENCE = {
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "40000",
}


class PostgreSQL(Database):
    is_remote = True

    def __init__(self, url: sql.URL, label: str) -> None:
        driver = url.drivername.partition("+")[2] or ("psycopg2" if _has_only_psycopg2() else "psycopg")
        if driver == "psycopg":
            require("psycopg", "storage in PostgreSQL", "postgres")
        defaults = _NOTICE_SILENCE if driver.startswith("psycopg") else {}
        url = url.set(drivername=f"postgresql+{driver}", query={**defaults, **url.query})
        # Reads then take one round trip, and an idle worker takes one of the server's connections.
        super().__init__(sql.create_engine(url, isolation_level="AUTOCOMMIT", pool_size=1, max_overflow=-1), label)
        self._has_connected = False

    def now(self) -> sql.ColumnElement[float]:
        return sql.literal_column("extract(epoch from clock_timestamp())::float8", sql.Double)

    def up_since(self) -> sql.ColumnElement[float]:
        return sql.literal_column("extract(epoch from pg_postmaster_start_time())::float8", sql.Double)

    def _attempt(self, work: database.Work[database.T], then: str, study: str | None) -> database.T:
        result = super()._attempt(work, then, study)
        self._has_connected = True
        return result

    def _begin(self, connection: sql.Connection, study: str | None, has_begun: bool) -> None:
        statements = [] if has_begun else ["BEGIN ISOLATION LEVEL READ COMMITTED"]
        if study is not None:  # the server drops a writer that freezes while it keeps the others out
            statements += [
                f"SET LOCAL idle_in_transaction_session_timeout = {int(database.PATIENCE * 500)}",
                _lock(_WRITING, study, database.PATIENCE),
            ]
        if statements:
            connection.exec_driver_sql("; ".join(statements))

    def _turn(self, study: str, patience: float) -> AbstractContextManager[bool]:
        def wait(connection: sql.Connection) -> bool:
            try:
                connection.exec_driver_sql(_lock(_DECIDING, study, patience))
            except DBAPIError as error:
                if _state(error.orig) != _LOCK_TIMEOUT:
                    raise
                connection.exec_driver_sql("ROLLBACK AND CHAIN")
                return False
            return True

        return self._holding(wait, None)

    def _pause_after(self, error: BaseException) -> float | None:
        """A server that has never answered is more likely a mistake in the URL."""
        return 0.25 if self._has_connected and self._is_lost(error) else None

    def _remedy(self, error: BaseException) -> str:
        if _state(error) == _DISK_FULL:
            return "free some space on the server"
        if self._is_lost(error):
            return "check that the server is running, and the host, database, user and password in the URL"
        return "check that this user may create and write tables there"

    def _is_lost(self, error: BaseException) -> bool:
        if state := _state(error):
            return state.startswith(_PASSING)
        dbapi = self.engine.dialect.loaded_dbapi
        return isinstance(error, dbapi.OperationalError | dbapi.InterfaceError)


def _lock(purpose: int, study: str, patience: float) -> str:
    key = zlib.crc32(study.encode()) >> 1
    return f"SET LOCAL lock_timeout = {int(patience * 1000) or 1}; SELECT pg_advisory_xact_lock({purpose}, {key})"


def _state(error: BaseException | None) -> str:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""


def _has_only_psycopg2() -> bool:
    return not find_spec("psycopg") and bool(find_spec("psycopg2"))
