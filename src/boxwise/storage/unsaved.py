"""Results that are paid for but could not be stored. They wait here, and are saved before the study's next write."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from boxwise.errors import InputError, StorageError


class _Entry(NamedTuple):
    save: Callable[[], object]
    backup: Path | None


class _ThreadState(threading.local):
    is_saving = False


class UnsavedResults:
    """A study's unsaved results, oldest first, from `tell` and from searches alike."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._thread = _ThreadState()

    def __len__(self) -> int:
        return len(self._entries)

    def keep(self, save: Callable[[], object], backup: Path | None = None) -> None:
        """Call `save` at each `flush` until it succeeds, so it must be safe to repeat.

        `backup` is a file with a copy of the result. It is deleted once the result is stored.
        """
        if not self._thread.is_saving:
            self._entries.append(_Entry(save, backup))

    def has_backup(self, backup: Path) -> bool:
        """Whether the result in this file is already waiting here."""
        return any(entry.backup == backup for entry in self._entries.copy())

    def flush(self) -> None:
        """Save every result. After a `StorageError`, those that are not saved keep waiting."""
        for entry in [] if self._thread.is_saving else self._entries.copy():
            try:
                with self.saving(), suppress(InputError):  # the result is invalid, or its trial has another by now
                    entry.save()
            except StorageError:
                raise
            except Exception:  # a user's function failed; the result waits, and must not block the write that fixes it
                continue
            self._entries.remove(entry)
            if entry.backup:
                with suppress(OSError):
                    entry.backup.unlink()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """For a caller that still holds the result if its writes fail. They then neither keep a copy nor flush."""
        before, self._thread.is_saving = self._thread.is_saving, True
        try:
            yield
        finally:
            self._thread.is_saving = before
