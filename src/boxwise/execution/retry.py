"""Calling a study whose storage may be away for a while."""

import time
from collections.abc import Callable
from typing import TypeVar

from boxwise.errors import StorageError

RETRY_SECONDS = 600.0  # seconds
_PAUSES = (0.1, 5.0)

T = TypeVar("T")


class Retry:
    def __init__(self, must_end: Callable[[], bool], warn: Callable[[str], None]) -> None:
        self.must_end, self._warn = must_end, warn
        self._has_run_out = False

    def __call__(self, call: Callable[[], T]) -> T:
        end, pause = time.monotonic() + RETRY_SECONDS, 0.0
        while True:
            try:
                return call()
            except StorageError as error:
                if self._has_run_out or self.must_end() or time.monotonic() > end:
                    self._has_run_out = True
                    raise
                if not pause:
                    self._warn(f"{error}. Trying again for up to {RETRY_SECONDS / 60:.3g} minutes.")
            pause = min(2 * pause or _PAUSES[0], _PAUSES[1])
            again = time.monotonic() + pause
            while time.monotonic() < again and not self.must_end():
                time.sleep(_PAUSES[0])
