"""Telling whether a program that exits with code 0 has finished, or has caught a signal and quit."""

import re
import signal
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from boxwise.execution.process_tree import for_each, process_tree

_SIGNAL = r"(?:SIG(?:TERM|INT|HUP|USR[12])|KeyboardInterrupt|signal:? \d+)"
_INTERRUPTED = re.compile(
    rf"\b(?:received|caught|got|detected) (?:an? |signal:? )?{_SIGNAL}|{_SIGNAL} (?:received|caught)", re.IGNORECASE
)
# Not a setting or a countdown, such as "early stopping: True" or "early stopping counter 2 of 5".
_STOPPED_EARLY = re.compile(
    r"\bearly[ -]stop(?:ping|ped)?\b(?! ?(?:=|[:(]? ?(?:true|false|on\b|off|enabled|disabled|count|patience|rounds)))"
    r"|\bstopp(?:ed|ing) early|(?<!not )\bconverged\b|overfitting detector|signaling trainer to stop|fit` stopped",
    re.IGNORECASE,
)
_SIGNAL_LINES = 3  # last lines of each stream that are searched for a signal
_EARLY_STOP_LINES = 10  # last lines that are searched for early stopping, which a summary often follows


def interruption_in(outputs: list[list[str]]) -> str | None:
    """The last output's line in which the program says that it got a signal, if there is one."""
    return next((line for lines in outputs for line in lines[-_SIGNAL_LINES:] if _INTERRUPTED.search(line)), None)


def says_it_stopped_early(outputs: list[list[str]]) -> bool:
    return any(_STOPPED_EARLY.search(line) for lines in outputs for line in lines[-_EARLY_STOP_LINES:])


def is_own_early_stop(values: Sequence[float], trial_folder: Path) -> bool:
    """Whether an unexplained early exit was the program's own early stopping, and not a caught signal.

    It is accepted when the same trial ends early twice. After that, so is any run whose metric had stopped improving.
    """
    in_trial, in_study = trial_folder / "ended-early", trial_folder.parent / "stops-early"
    has_plateaued = len(values) > 1 and min(values[:-1]) <= values[-1] <= max(values[:-1])
    is_accepted = in_trial.exists() or (in_study.exists() and has_plateaued)
    with suppress(OSError):
        (in_study if is_accepted else in_trial).touch()
    return is_accepted


def may_catch_sigterm(pid: int) -> bool:
    """Whether the program or a child process has a SIGTERM handler. Only Linux can show that it has none."""
    if not psutil.LINUX:
        return True
    masks: dict[Hashable, int] = {}

    def read_mask(process: psutil.Process) -> None:
        command = tuple(process.cmdline())
        try:
            status = Path(f"/proc/{process.pid}/status").read_bytes()
        except OSError:
            return
        # Parents come first. A fork, such as a data loader's worker, does not decide how the program exits.
        if caught := re.search(rb"SigCgt:\s*(\w+)", status):
            masks.setdefault(command, int(caught[1], 16))

    for_each(process_tree(pid), read_mask)
    return any(mask >> (signal.SIGTERM - 1) & 1 for mask in masks.values())
