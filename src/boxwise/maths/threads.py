"""One BLAS thread while boxwise computes, and the user's own setting at all other times."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit belongs to the process: two threads that interleaved setting and restoring it would leave it at one.
_lock = threading.RLock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The matrices are small, so more threads would only compete with each other and with the user's trials."""
    with _lock, _blas().limit(limits=1):
        yield
