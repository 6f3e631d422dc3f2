"""Opening an Optuna database or journal file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from boxwise.errors import BoxwiseError, StorageError
from boxwise.sheets.databases import database_errors, engine_arguments, is_journal
from boxwise.storage import without_password

METRIC_NAMES = "study:metric_names"  # Optuna's own system attribute

# System attributes that an export adds
EXPORTED = "boxwise:exported"  # of the study
DETAILS = "boxwise:trial"  # of each trial: what Optuna has no field for


@contextmanager
def opened(text: str, *, read_only: bool = True, as_journal: bool = False) -> Iterator[BaseStorage]:
    if as_journal or is_journal(text):
        path = str(Path(text).expanduser())
        try:
            # The default lock is a symbolic link, which Windows does not let most users create.
            storage = JournalStorage(JournalFileBackend(path, JournalFileOpenLock(path)))
        except (ValueError, KeyError, TypeError, AssertionError) as error:
            raise StorageError(f"the journal {text} is damaged ({error!s:.80}); restore it from a copy") from None
        yield storage
        return
    url, keywords = engine_arguments(text, read_only=read_only)
    with database_errors(text, "read" if read_only else "write to"):
        try:
            database = RDBStorage(url, keywords, skip_table_creation=read_only)
        except BoxwiseError:
            raise
        except RuntimeError as error:  # its schema is of another version; the message has the command to run
            raise StorageError(f"cannot use {without_password(text)}: {error}") from None
        try:
            yield database
        finally:
            database.remove_session()
            database.engine.dispose()


def study_names(storage: BaseStorage) -> list[str]:
    return [study.study_name for study in storage.get_all_studies()]
