"""A store in a SQL database: one row of JSON for each event. The primary key detects conflicting writes."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from boxwise.errors import InputError, StorageError, StudyUnavailableError, one_of
from boxwise.history.events import FORMAT, Event, from_record, to_record
from boxwise.storage import locations, schema
from boxwise.storage.database import Database, DuplicateKeyError
from boxwise.storage.postgres import PostgreSQL
from boxwise.storage.schema import events as _events
from boxwise.storage.schema import leases as _leases
from boxwise.storage.sqlite import SQLite

_DEFAULT_NAME = "default"
_ALL_STUDIES = ""  # not a valid study name; it locks the tables themselves

_READ = (
    sql.select(_events.c.position, _events.c.kind, _events.c.body)
    .where(_events.c.study == sql.bindparam("study"), _events.c.position >= sql.bindparam("after"))
    .order_by(_events.c.position)
)
_NAMES = sql.select(_events.c.study).where(_events.c.position == 0)
_APPEND = _events.insert()


class SQLStore:
    def __init__(self, location: locations.Location, name: str | None, *, create: bool) -> None:
        if name is not None and not (isinstance(name, str) and 0 < len(name) <= 255 and "\0" not in name):
            raise InputError(f"name is {name!r}; give text of 1 to 255 characters")
        self._database = _connect(locations.checked(location), create)
        try:
            if not self._read_version():
                self._create_tables(create)
            self._name = (name or _DEFAULT_NAME) if create else self._existing(name)
        except StorageError:
            self.close()
            raise

    @staticmethod
    def names_in(location: locations.Location) -> list[str]:
        with closing(_connect(locations.checked(location), False)) as database:
            if not database.read(schema.version_of, "open"):
                raise StorageError(f"{database.label} holds no boxwise study; check the path")
            return database.read(lambda connection: sorted(connection.scalars(_NAMES)))

    def __str__(self) -> str:
        return self._database.label

    def read(self, after: int) -> list[Event]:
        first = max(after - 1, 0)  # the last one that was read shows that this is still the same log
        rows = self._rows(first)
        try:
            if after and not rows:
                raise ValueError("it is shorter than it was")
            if rows and rows[-1][0] != first + len(rows) - 1:
                raise ValueError("events are missing")
            return [from_record(kind, body) for _, kind, body in rows[after - first :]]
        except (KeyError, TypeError, ValueError) as error:
            problem = str(error)
        self._read_version()  # a later boxwise may have written to it since it was opened
        raise StorageError(f"the study in {self} is damaged ({problem}); restore it from a copy, and open it again")

    def append(self, events: Sequence[Event], after: int, leases: Mapping[int, float] | None = None) -> bool:
        records = [(position, *to_record(event)) for position, event in enumerate(events, after)]
        rows = [{"study": self._name, "position": place, "kind": kind, "body": body} for place, kind, body in records]
        attempts = 0

        def insert(connection: sql.Connection) -> None:
            nonlocal attempts
            attempts += 1
            # Only the first row can conflict. It is sent alone, so that the driver does not log a failed batch.
            for batch in filter(None, (rows[:1], rows[1:])):
                connection.execute(_APPEND, batch)
            if leases and self._database.is_remote:
                self._start_leases(connection, leases)

        self._upgrade()
        try:
            self._database.write(self._name, insert)
        except DuplicateKeyError:
            # If the connection dropped between a commit and its acknowledgement, the conflicting rows are our own.
            return attempts > 1 and list(map(tuple, self._rows(after)[: len(records)])) == records
        return True

    def write_lock(self) -> AbstractContextManager[object]:
        self._upgrade()
        return self._database.write_lock(self._name)

    def decision_lock(self) -> AbstractContextManager[object]:
        return self._database.decision_lock(self._name)

    def renew(self, numbers: Sequence[int], seconds: float) -> None:
        if numbers:
            self._upgrade()
            with suppress(DuplicateKeyError):  # another process has just renewed it, on a database that has no lock
                self._database.write(self._name, lambda c: self._start_leases(c, dict.fromkeys(numbers, seconds)))

    def leased(self) -> set[int]:
        if self._version < schema.LEASES_SINCE and self._read_version() < schema.LEASES_SINCE:
            return set()
        ours = sql.select(_leases.c.number).where(_leases.c.study == self._name)
        return self._database.read(lambda connection: set(connection.scalars(ours.where(self._has_time_left()))))

    def close(self) -> None:
        self._database.close()

    def _start_leases(self, connection: sql.Connection, leases: Mapping[int, float]) -> None:
        stale = _leases.c.number.in_(list(leases)) | ~self._has_time_left()
        connection.execute(_leases.delete().where(_leases.c.study == self._name, stale))
        fresh = _leases.insert().values(study=self._name, renewed=self._database.now())
        connection.execute(fresh, [{"number": number, "seconds": seconds} for number, seconds in leases.items()])

    def _has_time_left(self) -> sql.ColumnElement[bool]:
        """No lease can be renewed while the server is down, so all of them restart with the server."""
        earliest = self._database.now() - _leases.c.seconds
        return (_leases.c.renewed > earliest) | (self._database.up_since() > earliest)

    def _rows(self, first: int) -> Sequence[Sequence[Any]]:
        return self._database.read(lambda c: c.execute(_READ, {"study": self._name, "after": first}).all())

    def _read_version(self) -> int:
        return self._accept(self._database.read(schema.version_of, "open"))

    def _upgrade(self) -> None:
        """Only a write does this, so that reading leaves an old file as it is."""
        if self._version < FORMAT:
            self._accept(self._database.write(_ALL_STUDIES, schema.upgrade))

    def _accept(self, version: int) -> int:
        if version > FORMAT:
            raise StorageError(f"{self} has format {version}, and this boxwise reads up to {FORMAT}; upgrade boxwise")
        self._version = version
        return version

    def _create_tables(self, create: bool) -> None:
        if isinstance(self._database, SQLite) and self._database.read(schema.has_other_tables):
            raise StorageError(f"{self} holds no boxwise study; {'choose a new file' if create else 'check the path'}")
        if not create:
            raise StudyUnavailableError(f"{self} holds no boxwise study; check the path")
        self._database.prepare()
        with suppress(DuplicateKeyError):
            self._upgrade()
        self._read_version()

    def _existing(self, name: str | None) -> str:
        if name is not None and self._database.read(lambda c: c.scalar(_NAMES.where(_events.c.study == name))):
            return name
        names: list[str] = self._database.read(lambda connection: sorted(connection.scalars(_NAMES)))
        if name is None and len(names) == 1:
            return names[0]
        if not names:
            raise StudyUnavailableError(f"{self} holds no boxwise study; check the path")
        problem = (
            f"has no study named {name!r}"
            if name
            else "holds several studies, so give name= (--name on the command line)"
        )
        raise (StudyUnavailableError if name else StorageError)(f"{self} {problem}; {one_of(name, names)}")


def _connect(text: str, create: bool) -> Database:
    try:
        url = sql.make_url(text) if "://" in text else sql.URL.create("sqlite", database=text)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return PostgreSQL(url, locations.without_password(text))
        if url.get_backend_name() != "sqlite":
            return Database(sql.create_engine(url), locations.without_password(text))
        if url.host or url.username:
            raise ValueError("a file has no server")
    except InputError as error:
        refusal: Exception = StorageError(str(error))
    except ImportError as error:
        refusal = StorageError(f"the storage URL needs the {error.name} package; install it")
    except (SQLAlchemyError, ValueError):
        refusal = locations.invalid_url()
    else:
        return SQLite(url, create)
    raise refusal  # outside the handlers, whose errors may quote the URL
