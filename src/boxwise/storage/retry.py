"""When and for how long a failed storage call is tried again.

A transaction retries only errors that are known to be temporary, such as a lock or a server restart. A search retries
every storage error, and for longer, because it runs unattended and someone may still free the disk.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from boxwise.errors import StorageError

TRANSACTION_RETRY_SECONDS = 60.0  # also the longest wait for a lock
SEARCH_RETRY_SECONDS = 600.0
_MIN_PAUSE, _MAX_PAUSE = 0.1, 5.0  # seconds between the attempts of a search

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


def call_with_retry(
    call: Callable[[], T],
    errors: type[E],
    retry_delay: Callable[[E, float], float | None],
    seconds: float,
    must_end: Callable[[], bool] = lambda: False,
) -> T:
    """Repeat `call` for up to `seconds` after its first failure, then raise its last error.

    `retry_delay` gets the error and the previous delay (0 at first). It returns the next in seconds, or None to stop.
    """
    end, delay = None, 0.0
    while True:
        try:
            return call()
        except errors as error:
            end = end or time.monotonic() + seconds
            if must_end() or time.monotonic() > end or (next_delay := retry_delay(error, delay)) is None:
                raise
        delay, wake_at = next_delay, time.monotonic() + next_delay
        while (left := wake_at - time.monotonic()) > 0 and not must_end():
            time.sleep(min(left, _MIN_PAUSE))


class SearchRetry:
    """Retries the storage calls of one search, with exponential backoff. After it gives up once, it retries no more."""

    def __init__(self, must_end: Callable[[], bool], warn: Callable[[str], None]) -> None:
        self.must_end, self._warn = must_end, warn
        self._has_given_up = False
        self.n_calls = 0

    def __call__(self, call: Callable[[], T]) -> T:
        self.n_calls += 1
        try:
            return call_with_retry(call, StorageError, self._retry_delay, SEARCH_RETRY_SECONDS, self.must_end)
        except StorageError:
            self.give_up()
            raise

    def give_up(self) -> None:
        self._has_given_up = True

    def _retry_delay(self, error: StorageError, previous: float) -> float | None:
        if self._has_given_up:
            return None
        if not previous:
            self._warn(f"{error}. Trying again for up to {SEARCH_RETRY_SECONDS / 60:.3g} minutes.")
        return min(2 * previous or _MIN_PAUSE, _MAX_PAUSE)
