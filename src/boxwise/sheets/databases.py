"""Telling what a path or URL holds, without changing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from boxwise.errors import StorageError
from boxwise.storage.locations import checked, invalid_url, is_server, without_password

DATABASE_SUFFIXES, JOURNAL_SUFFIXES = (".db", ".sqlite", ".sqlite3"), (".log", ".journal", ".jsonl")
_JOURNAL_START = b'{"op_code":'


def is_url(text: str) -> bool:
    return "://" in text or is_server(text)


def is_sqlite(text: str) -> bool:
    """Only SQLite may open the file: closing it in any other way drops the locks of a study that is open in it."""
    if (path := _regular_file(text)) is None:
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
            return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT  # it can also look so while it is being written


def is_journal(text: str) -> bool:
    if (path := _regular_file(text)) and not is_sqlite(text):
        with suppress(OSError), path.open("rb") as file:
            return file.read(len(_JOURNAL_START)) == _JOURNAL_START
    return False


def is_optuna_target(text: str) -> bool:
    """Whether an export to this path or URL is for Optuna."""
    return is_url(text) or text.lower().endswith(DATABASE_SUFFIXES + JOURNAL_SUFFIXES)


def sqlite_path(text: str) -> Path | None:
    """The file that a path or a SQLite URL names, or None for a server."""
    if not is_url(text):
        return Path(text).expanduser()
    return Path(text.partition(":///")[2].partition("?")[0]).expanduser() if text.startswith("sqlite") else None


def engine_arguments(text: str, *, read_only: bool) -> tuple[str, dict[str, Any]]:
    """The URL and keywords for SQLAlchemy's `create_engine`."""
    if (path := sqlite_path(checked(text))) is None:
        scheme, _, rest = text.partition("://")
        # SQLAlchemy's default driver may be psycopg2, but the `postgres` extra installs psycopg.
        return f"postgresql+psycopg://{rest}" if scheme in ("postgres", "postgresql") else text, {}
    if read_only and not path.is_file():
        raise StorageError(f"there is no file {path}; check the path")
    return "sqlite:///file", {"creator": lambda: _connect(path, read_only)}


def _connect(path: Path, read_only: bool) -> sqlite3.Connection:
    from boxwise.storage.sqlite import open_file  # SQLAlchemy is slow to import

    connection = open_file(path.resolve())
    # With mode=ro instead, SQLite would leave the files of its write-ahead log behind.
    connection.execute(f"PRAGMA query_only = {read_only}")
    return connection


def table_names(text: str) -> list[str]:
    import sqlalchemy as sql  # slow to import

    url, keywords = engine_arguments(text, read_only=True)
    with database_errors(text, "read"), sql.create_engine(url, poolclass=sql.NullPool, **keywords).connect() as link:
        return sql.inspect(link).get_table_names()


@contextmanager
def database_errors(text: str, verb: str) -> Iterator[None]:
    import sqlalchemy as sql

    try:
        yield
    except ImportError as error:
        raise StorageError(f"the database URL needs the {error.name} package; install it") from None
    except sql.exc.ArgumentError:
        raise invalid_url() from None
    except sql.exc.SQLAlchemyError as error:
        problem = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        if is_server(text) and (password := sql.make_url(text).password):
            problem = problem.replace(password, "***")
        raise StorageError(f"cannot {verb} {without_password(text)}: {problem}; check it, and try again") from None


def _regular_file(text: str) -> Path | None:
    # The sheet reader explains a file that cannot be opened. A pipe can be read only once, so it is left to it too.
    with suppress(OSError, ValueError):
        if (path := Path(text).expanduser()).is_file():
            return path.absolute()
    return None
