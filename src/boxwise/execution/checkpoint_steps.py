"""Which step a checkpoint holds, judged by when its files change. An objective need not save at every step."""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from boxwise.execution.checkpoints import CheckpointCommit

_SAMPLE = 4096  # bytes from each end of a file
_CLOCK_TICK = 3.0  # seconds within which a file system may give two writes the same time
_METRICS_NAME = re.compile(r"(metrics?|scores|results|stats|progress|history)\.(json|ya?ml|txt)$")
_LOG_NAME = re.compile(r"\.(log|csv|tsv|jsonl)$|\.tfevents\.")


class _File(NamedTuple):
    size: int
    modified: int
    head: bytes
    tail: bytes

    def extends(self, old: "_File") -> bool:
        return self.size > old.size and old.tail.endswith(b"\n") and self.head.startswith(old.head)


class CheckpointStepTracker:
    """`latest` is the commit that describes the folder as it is now, or None if that is not known."""

    def __init__(self, folder: Path, start: CheckpointCommit) -> None:
        self._folder, self._step = folder, start.step
        self.latest = start if start.step else None
        self._files: dict[Path, _File] = {}
        self._scanned_at = 0.0
        self._scan()

    def note(self, now: CheckpointCommit) -> None:
        """Call it after each step. Logs and metrics change whether or not the state is saved, so they show no save."""
        before, is_next, self._step = self._files, now.step == self._step + 1, now.step
        self._scan()
        if changed := [path for path, file in self._files.items() if file != before.get(path)]:
            ranks = {
                path: _state_rank(path, file)
                for path, file in self._files.items()
                if not _is_log(path, file, before.get(path))
            }
            is_saved = any(ranks.get(path) == max(ranks.values(), default=0) for path in changed)
            self.latest = now if is_saved and is_next else None

    def _scan(self) -> None:
        files, settled, self._scanned_at = {}, self._scanned_at - _CLOCK_TICK, time.time()
        for path in filter(Path.is_file, self._folder.rglob("*")):
            with suppress(OSError):  # it has just been renamed
                status, old = path.stat(), self._files.get(path)
                stamp = status.st_size, status.st_mtime_ns
                files[path] = old if old and old[:2] == stamp and status.st_mtime < settled else _read(path, *stamp)
        self._files = files


def _read(path: Path, size: int, modified: int) -> _File:
    with path.open("rb") as file:
        head = file.read(_SAMPLE)
        file.seek(max(size - _SAMPLE, 0))
        return _File(size, modified, head, file.read(_SAMPLE))


def _is_log(path: Path, file: _File, old: _File | None) -> bool:
    return bool(_LOG_NAME.search(path.name)) or (old is not None and file.extends(old))


def _state_rank(path: Path, file: _File) -> int:
    """The files of the highest rank in a folder hold its state: binary files, then text, then text named as metrics."""
    if b"\0" in file.head or "\ufffd" in file.head.decode(errors="replace")[:-1]:  # the sample may cut a character
        return 2
    return 0 if _METRICS_NAME.search(path.name) else 1
