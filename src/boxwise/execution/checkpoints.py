"""A trial's checkpoint, and the record of which step it belongs to.

The objective overwrites its checkpoint as it goes, so after a crash it may be partly written, or hold an unknown step.
At each pause the checkpoint is therefore committed: its step is recorded. It is copied before the run continues.
"""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from boxwise.execution.disk import read_json, write_json


class CheckpointCommit(NamedTuple):
    step: int = 0
    constraints: Any = None
    outcomes: Any = None


@dataclass(frozen=True)
class Checkpoint:
    folder: Path  # the trial's

    @property
    def path(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def is_used(self) -> bool:
        return self.path.is_dir() and any(self.path.iterdir())

    def last_commit(self) -> CheckpointCommit:
        commit = CheckpointCommit(*read_json(self._commit_file) or ())
        return commit if commit.step and (self.is_used or self._copy(commit.step).exists()) else CheckpointCommit()

    def commit(self, commit: CheckpointCommit) -> None:
        write_json(self._commit_file, commit)
        self._drop_copies()

    def discard_commit(self) -> None:
        if self.folder.exists():
            self._commit_file.unlink(missing_ok=True)
            self._drop_copies()

    def restore(self, step: int) -> None:
        """Make the checkpoint what it was when committed at `step`."""
        if (copy := self._copy(step)).exists():
            _remove(self.path)
            shutil.copytree(copy, self.path, symlinks=True)

    def protect(self, step: int) -> bool:
        """Copy the checkpoint that was committed at `step`, for `restore`. False if the copy failed."""
        if (copy := self._copy(step)).exists():
            return True
        try:
            self._drop_copies()
            shutil.copytree(self.path, partial := self._copy("partial"), symlinks=True)
            partial.rename(copy)
        except OSError:
            self.discard_commit()
            return False
        return True

    def claim(self, attempt_id: str) -> None:
        """Give the folder to this attempt. A cancelled attempt may still be running, and must not commit to it."""
        if self.folder.exists():
            write_json(self._claim_file, attempt_id)

    def is_claimed_by(self, attempt_id: str) -> bool:
        if (claimant := read_json(self._claim_file)) is None:
            self.claim(attempt_id)
        return claimant in (None, attempt_id)

    def clear(self) -> None:
        self.discard_commit()
        _remove(self.path)

    @property
    def _commit_file(self) -> Path:
        return self.folder / "sealed.json"  # existing trial folders use this name

    @property
    def _claim_file(self) -> Path:
        return self.folder / "claimed.json"

    def _copy(self, step: object) -> Path:
        return self.folder / f"copy-{step}"

    def _drop_copies(self) -> None:
        for copy in self.folder.glob("copy-*"):
            if re.fullmatch(r"copy-(\d+|partial)", copy.name):  # the user's files are in this folder too
                _remove(copy)


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
