"""A PostgreSQL server, shared by many machines. Every lock ends with its transaction, so connection poolers work."""

import zlib
from contextlib import AbstractContextManager
from importlib.util import find_spec

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from boxwise.errors import require
from boxwise.storage import database, retry
from boxwise.storage.database import Database

_WRITING, _DECIDING = 0x62777731, 0x62777732  # the first key of each advisory lock
_LOCK_TIMEOUT, _DISK_FULL, _READ_ONLY = "55P03", "53100", "25006"
_TRANSIENT = ("08", "57P", "25P03", "53300", "40")  # lost, restarting, dropped as idle, too many clients, rolled back
_CONNECTION_TIMEOUTS = {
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
        defaults = _libpq_defaults(url) if driver.startswith("psycopg") else {}
        url = url.set(drivername=f"postgresql+{driver}", query={**defaults, **url.query})
        # A prepared statement stays on one server connection, which a pooler lends to other clients.
        options = {"prepare_threshold": None} if driver == "psycopg" else {}
        # Reads then take one round trip, and an idle worker takes one of the server's connections.
        engine = sql.create_engine(
            url, isolation_level="AUTOCOMMIT", pool_size=1, max_overflow=-1, connect_args=options
        )
        sql.event.listen(engine, "handle_error", _disconnect_if_read_only)
        super().__init__(engine, label)
        self._has_connected = self._was_writable = False

    def now(self) -> sql.ColumnElement[float]:
        return sql.literal_column("extract(epoch from clock_timestamp())::float8", sql.Double)

    def up_since(self) -> sql.ColumnElement[float]:
        return sql.literal_column("extract(epoch from pg_postmaster_start_time())::float8", sql.Double)

    def _attempt(self, work: database.Work[database.T], then: str, study: str | None) -> database.T:
        if not self._has_connected:
            self._was_writable = super()._attempt(_is_writable, "read", None)
            self._has_connected = True
        return super()._attempt(work, then, study)

    def _begin(self, connection: sql.Connection, study: str | None, has_begun: bool) -> None:
        statements = [] if has_begun else ["BEGIN ISOLATION LEVEL READ COMMITTED"]
        if study is not None:  # the server drops a writer that freezes while it holds the lock
            statements += [
                f"SET LOCAL idle_in_transaction_session_timeout = {int(retry.TRANSACTION_RETRY_SECONDS * 500)}",
                _lock(_WRITING, study, retry.TRANSACTION_RETRY_SECONDS),
            ]
        if statements:
            connection.exec_driver_sql("; ".join(statements))

    def _decision_lock(self, study: str, timeout: float) -> AbstractContextManager[bool]:
        def wait(connection: sql.Connection) -> bool:
            try:
                connection.exec_driver_sql(_lock(_DECIDING, study, timeout))
            except DBAPIError as error:
                if _state(error.orig) != _LOCK_TIMEOUT:
                    raise
                connection.exec_driver_sql("ROLLBACK AND CHAIN")
                return False
            return True

        return self._open_transaction(wait, None)

    def _retry_delay(self, error: BaseException) -> float | None:
        """Do not retry if the server never answered or was always read-only: the URL is probably wrong."""
        is_failover = self._was_writable and _state(error) == _READ_ONLY
        return 0.25 if is_failover or (self._has_connected and self._is_lost(error)) else None

    def _remedy(self, error: BaseException) -> str:
        if _state(error) == _DISK_FULL:
            return "free some space on the server"
        if _state(error) == _READ_ONLY:
            return "the database is read-only, so check that the URL names the primary server"
        if self._is_lost(error):
            return "check that the server is running, and the host, database, user and password in the URL"
        return "check that this user may create and write tables there"

    def _is_lost(self, error: BaseException) -> bool:
        if state := _state(error):
            return state.startswith(_TRANSIENT)
        dbapi = self.engine.dialect.loaded_dbapi
        return isinstance(error, dbapi.OperationalError | dbapi.InterfaceError)


def _libpq_defaults(url: sql.URL) -> dict[str, str]:
    # Without an encoding, the text of a SQL_ASCII database arrives as bytes.
    defaults = _CONNECTION_TIMEOUTS | {"client_encoding": "utf8"}
    has_several_hosts = "," in ",".join(url.normalized_query.get("host", [url.host or ""]))
    return defaults | {"target_session_attrs": "read-write"} if has_several_hosts else defaults


def _is_writable(connection: sql.Connection) -> bool:
    return bool(connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "off")


def _disconnect_if_read_only(context: sql.ExceptionContext) -> None:
    """After a failover, open connections still lead to the old primary. A new one finds the new primary."""
    if _state(context.original_exception) == _READ_ONLY:
        context.is_disconnect = True


def _lock(purpose: int, study: str, timeout: float) -> str:
    key = zlib.crc32(study.encode()) >> 1
    return f"SET LOCAL lock_timeout = {int(timeout * 1000) or 1}; SELECT pg_advisory_xact_lock({purpose}, {key})"


def _state(error: BaseException | None) -> str:
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""


def _has_only_psycopg2() -> bool:
    return not find_spec("psycopg") and bool(find_spec("psycopg2"))
