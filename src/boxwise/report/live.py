"""Keeping a report current while its study runs."""

import os
from collections.abc import Callable
from contextlib import suppress
from time import process_time, sleep

from boxwise.errors import BoxwiseError
from boxwise.report.page import write_report
from boxwise.report.view import Reportable

_POLL = 2.0  # seconds
_REST = 9  # times the processor time of the last report, so that reports take at most a tenth of a core


def watch(study: Reportable, path: str | os.PathLike[str], tell: Callable[[str], None]) -> None:
    """Write the report again whenever the study has changed, until Ctrl-C. The study is only read."""
    shown, problem = _state(study), ""
    rest = _write(study, path)
    with suppress(KeyboardInterrupt):
        tell(f"Keeping {path} current; press Ctrl-C to end")
        while True:
            sleep(max(rest, _POLL))
            try:
                rest = 0.0
                if (state := _state(study)) != shown:
                    rest, shown = _write(study, path), state
                problem = ""
            except BoxwiseError as error:  # a server may restart, or a viewer hold the file
                if problem != (problem := str(error)):
                    tell(f"Trying again, since: {problem}")
    with suppress(KeyboardInterrupt):
        write_report(study, path)  # so that open pages stop looking for news


def _write(study: Reportable, path: str | os.PathLike[str]) -> float:
    began = process_time()
    write_report(study, path, refresh=_POLL)
    return _REST * (process_time() - began)


def _state(study: Reportable) -> object:
    """Quick to compare, since a trial that has not changed is the same object."""
    history = study.history
    return history.space, history.settings, history.stop_reason, list(history.trials)
