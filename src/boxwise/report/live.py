"""Updates a report while its study runs."""

import os
from collections.abc import Callable
from contextlib import suppress
from time import process_time, sleep

from boxwise.errors import BoxwiseError
from boxwise.report.page import write_report
from boxwise.report.view import Reportable

_POLL_SECONDS = 2.0  # seconds
_SLEEP_FACTOR = 9  # sleep this many times the CPU time of the last report, so that reports use at most 10% of a core


def watch(study: Reportable, path: str | os.PathLike[str], notify: Callable[[str], None]) -> None:
    """Write the report again whenever the study has changed, until Ctrl-C. The study is only read."""
    shown, problem = _state(study), ""
    pause = _write(study, path)
    with suppress(KeyboardInterrupt):
        notify(f"Updating {path} as the study runs; press Ctrl-C to stop")
        while True:
            sleep(max(pause, _POLL_SECONDS))
            try:
                pause = 0.0
                if (state := _state(study)) != shown:
                    pause, shown = _write(study, path), state
                problem = ""
            except BoxwiseError as error:  # the database may be restarting, or a viewer may have locked the file
                if problem != (problem := str(error)):
                    notify(f"Could not update the report, and will retry: {problem}")
    with suppress(KeyboardInterrupt):
        write_report(study, path)  # so that open pages stop polling for updates


def _write(study: Reportable, path: str | os.PathLike[str]) -> float:
    began = process_time()
    write_report(study, path, refresh=_POLL_SECONDS)
    return _SLEEP_FACTOR * (process_time() - began)


def _state(study: Reportable) -> object:
    """What the report depends on. It is quick to compare, because a trial that has not changed is the same object."""
    history = study.history
    return history.space, history.settings, history.stop_reason, list(history.trials)
