"""What is kept of an exception from the objective, and whether a full disk caused it."""

import errno
import os
import shutil
import traceback
from pathlib import Path

_DISK_FULL_TEXTS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_MIN_FREE_BYTES = 1 << 16  # free bytes


class WorkerError(Exception):
    """The traceback of a trial's exception, as text."""


def exception_text(error: BaseException) -> WorkerError:
    return WorkerError("\n" + "".join(traceback.format_exception(error)))


def without_frames(error: BaseException) -> BaseException:
    """A traceback keeps the failed trial's variables alive, and so its model. Its text becomes the error's cause."""
    error.__cause__, error.__context__, error.__traceback__ = exception_text(error), None, None
    if isinstance(error, AttributeError):
        error.obj = None
    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        without_frames(member)
    return error


def is_disk_full(error: BaseException, folder: Path) -> bool:
    """Check the error text, which also works for programs, and the free space, since some libraries hide the cause."""
    text = str(exception_text(error))
    if any(sign in text for sign in _DISK_FULL_TEXTS):
        return True
    try:
        disk = shutil.disk_usage(folder)
    except OSError:  # the trial has no folder
        return False
    return disk.free < _MIN_FREE_BYTES < disk.total  # some network file systems give 0 for both
