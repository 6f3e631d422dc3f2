"""A store in a SQL database: one row of JSON for each event. A primary key settles races between writers."""

import os
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import IntegrityError, SQLAlchemyError
from sqlalchemy.schema import CreateTable

from boxwise.errors import InputError, StorageError, one_of
from boxwise.record.events import FORMAT, Event, from_record, to_record

_DEFAULT_NAME = "default"
_LOCK_WAIT = 60.0  # seconds

_schema = sql.MetaData()
_format = sql.Table(
    "boxwise_format", _schema, sql.Column("version", sql.Integer, primary_key=True, autoincrement=False)
)
_events = sql.Table(
    "boxwise_events",
    _schema,
    sql.Column("study", sql.String(255), primary_key=True),
    sql.Column("position", sql.Integer, primary_key=True),
    sql.Column("kind", sql.String(32), nullable=False),
    sql.Column("body", sql.Text, nullable=False),
)
_leases = sql.Table(
    "boxwise_leases",
    _schema,
    sql.Column("study", sql.String(255), primary_key=True),
    sql.Column("number", sql.Integer, primary_key=True),
    sql.Column("ends", sql.Double, nullable=False),
)
_READ = (
    sql.select(_events.c.position, _events.c.kind, _events.c.body)
    .where(_events.c.study == sql.bindparam("study"), _events.c.position >= sql.bindparam("after"))
    .order_by(_events.c.position)
)
_APPEND = _events.insert()


class SQLStore:
    def __init__(self, location: str | os.PathLike[str], name: str | None, *, create: bool) -> None:
        if name is not None and not (isinstance(name, str) and 0 < len(name) <= 255):
            raise InputError(f"name is {name!r}; give text of 1 to 255 characters")
        self._engine, self._label = _connect(location, create)
        # Closing folds SQLite's write-ahead log into the file, which can then be copied on its own.
        self._release = weakref.finalize(self, self._engine.dispose)
        self._check_format(create)
        self._name = (name or _DEFAULT_NAME) if create else self._existing(name)

    def __str__(self) -> str:
        return self._label

    def read(self, after: int) -> list[Event]:
        with self._transaction("read") as connection:
            rows = connection.execute(_READ, {"study": self._name, "after": after}).all()
        try:
            if rows and rows[-1].position != after + len(rows) - 1:
                raise ValueError("events are missing")
            return [from_record(kind, body) for _, kind, body in rows]
        except (KeyError, TypeError, ValueError) as error:
            raise StorageError(f"the study in {self} is damaged ({error}); restore it from a copy") from error

    def append(self, events: Sequence[Event], after: int) -> bool:
        rows = [
            {"study": self._name, "position": position, "kind": kind, "body": body}
            for position, (kind, body) in enumerate(map(to_record, events), after)
        ]
        try:
            with self._transaction("write to") as connection:
                connection.execute(_APPEND, rows)
        except IntegrityError:
            return False
        return True

    def hold(self) -> AbstractContextManager[object]:
        return nullcontext()

    turn = hold

    def renew(self, numbers: Sequence[int], seconds: float) -> None:
        now, ours = time.time(), _leases.c.study == self._name
        with self._transaction("write to") as connection:
            connection.execute(_leases.delete().where(ours, _leases.c.number.in_(numbers) | (_leases.c.ends < now)))
            rows = [{"study": self._name, "number": number, "ends": now + seconds} for number in numbers]
            connection.execute(_leases.insert(), rows)

    def leased(self) -> set[int]:
        live = sql.select(_leases.c.number).where(_leases.c.study == self._name, _leases.c.ends > time.time())
        with self._transaction("read") as connection:
            return set(connection.scalars(live))

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, verb: str) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except IntegrityError:
            raise
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
            raise StorageError(f"cannot {verb} {self}: {cause}; check that it is a study and can be written") from error

    def _check_format(self, create: bool) -> None:
        with self._transaction("open") as connection:
            tables = set(sql.inspect(connection).get_table_names())
            version = connection.scalar(sql.func.max(_format.c.version).select()) if _format.name in tables else None
        if version is None:
            foreign = self._engine.name == "sqlite" and tables - _schema.tables.keys()
            if foreign or not create:
                raise StorageError(
                    f"{self} holds no boxwise study; {'choose a new file' if create else 'check the path'}"
                )
            self._create_tables()
        elif version > FORMAT:
            raise StorageError(f"{self} has format {version}, and this boxwise reads up to {FORMAT}; upgrade boxwise")

    def _create_tables(self) -> None:
        try:
            with self._transaction("create") as connection:
                for table in (_events, _leases, _format):
                    connection.execute(CreateTable(table, if_not_exists=True))
                connection.execute(_format.insert(), {"version": FORMAT})
        except IntegrityError:
            return  # another process was first
        if self._engine.name == "sqlite":
            with self._transaction("create") as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def _existing(self, name: str | None) -> str:
        with self._transaction("read") as connection:
            names: list[str] = sorted(connection.scalars(sql.select(_events.c.study).where(_events.c.position == 0)))
        if name in names or (name is None and len(names) == 1):
            return name or names[0]
        if not names:
            raise StorageError(f"{self} holds no boxwise study; check the path")
        problem = f"has no study named {name!r}" if name else "holds several studies, so a name is needed"
        raise StorageError(f"{self} {problem}; {one_of(name, names)}")


def _connect(location: str | os.PathLike[str], create: bool) -> tuple[sql.Engine, str]:
    """An engine, and a label for messages that leaves out any password."""
    if not isinstance(location, str | os.PathLike) or not (text := os.fspath(location)):
        raise InputError(f"storage is {location!r}; give the path of a file, such as 'tune.db', or a database URL")
    try:
        url = sql.make_url(text) if "://" in text else sql.URL.create("sqlite", database=text)
        if url.get_backend_name() != "sqlite":
            return sql.create_engine(url), url.set(query={}).render_as_string(hide_password=True)
    except (SQLAlchemyError, ValueError, ImportError) as error:
        problem = f"needs the {error.name} package; install it" if isinstance(error, ImportError) else "is not valid"
        raise StorageError(f"the storage URL {problem}, or give the path of a SQLite file") from None
    if url.database in (None, "", ":memory:"):
        raise InputError(f"storage is {text!r}; leave it out to keep the study in memory")
    path = Path(str(url.database)).expanduser().resolve()
    if path.is_dir():
        raise StorageError(f"{url.database} is a folder; give the path of a file, such as {path / 'tune.db'}")
    if not (path.parent.is_dir() if create else path.exists()):
        raise StorageError(
            f"there is no {f'folder {path.parent}' if create else f'file {url.database}'}; check the path"
        )
    engine = sql.create_engine(url.set(database=str(path)), connect_args={"timeout": _LOCK_WAIT})
    sql.event.listen(engine, "connect", _flush_every_commit)
    return engine, str(url.database)


def _flush_every_commit(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
