"""Where each trial of a study keeps its files. Nothing is made on disk until a trial asks for it."""

import os
import secrets
import shutil
import tempfile
import weakref
from datetime import UTC, datetime
from pathlib import Path

from boxwise.errors import InputError
from boxwise.execution.disk import TEMPORARY_PREFIX
from boxwise.history.history import History
from boxwise.storage import Location


class TrialFolders:
    def __init__(self, storage: Location | None, given: Location | None = None) -> None:
        self._study: str | None = None
        if given is not None:
            self.root = _checked(given)
        elif storage is None:
            self.root = Path(tempfile.gettempdir(), TEMPORARY_PREFIX + secrets.token_hex(8))
            weakref.finalize(self, _remove, self.root, os.getpid())
        else:
            self.root = _beside(os.fspath(storage)).expanduser().resolve()

    def of_trial(self, history: History, number: int) -> Path:
        """The folder is under the start time of the study's first trial, so that studies can share a root.

        An added trial has its start time from another study, so that time names only its own folder.
        """
        if (trial := history.trials[number]).origin == "added":
            return self.root / "added" / f"{number}-{_timestamp(trial.started)}"
        self._study = self._study or study_id(history)
        return self.root / self._study / str(number)


def study_id(history: History) -> str:
    """The start time of the first trial that the study ran itself, or else of the first that it was given."""
    return _timestamp(next((one for one in history.trials if one.origin != "added"), history.trials[0]).started)


def _timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y%m%d-%H%M%S-%f}"


def _checked(given: Location) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given) or "://" in os.fspath(given):
        shown = "a URL" if "://" in str(given) else f"{given!r:.60}"  # a URL may hold a password
        raise InputError(f"checkpoints is {shown}; give the path of a folder on a disk that every worker can reach")
    root = Path(given).expanduser().resolve()
    nearest = next(path for path in (root, *root.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"checkpoints is {os.fspath(given)!r}, but {nearest} is not a writable folder; choose another")
    return root


def _beside(storage: str) -> Path:
    if "://" not in storage:
        return Path(f"{storage}-trials")
    from sqlalchemy import make_url

    url = make_url(storage)
    return Path(f"{url.database}-trials" if url.get_backend_name() == "sqlite" else "boxwise-trials")


def _remove(root: Path, pid: int) -> None:
    if os.getpid() == pid:  # and not a fork of it
        shutil.rmtree(root, ignore_errors=True)
