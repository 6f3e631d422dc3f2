"""One execution of a user's program, from its start to its end or its stop."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from boxwise.errors import TrialError
from boxwise.execution.process_tree import (
    GRACE_SECONDS,
    describe_exit,
    for_each,
    is_from_outside,
    kill,
    marked,
    new_mark,
    process_tree,
)
from boxwise.execution.tasks import KilledError
from boxwise.history.masking import masked
from boxwise.programs import streams
from boxwise.programs.exits import interruption_in, may_catch_sigterm
from boxwise.programs.labels import PrintedValues
from boxwise.programs.output import OutputNames
from boxwise.programs.streams import MetricLine, Stream

_QUIET_SECONDS = 0.1  # without a write for this long, a checkpoint counts as complete
_MAX_SAVE_SECONDS = 30.0
_HANDLER_CHECK_SECONDS = 5.0  # between checks of whether the program catches SIGTERM
_MAX_QUOTE_LENGTH = 300  # characters of output in an error


class ProgramRun:
    def __init__(
        self,
        arguments: list[str],
        cwd: Path | None,
        variables: Mapping[str, str],
        logs: Path,
        names: OutputNames,
        steps: int | None,
    ) -> None:
        self._new_output, self.has_exited = threading.Event(), False
        self.may_catch_sigterm, self._next_check = False, 0.0
        self._arguments, self._mark, self._is_killed = arguments, new_mark(), False
        self.out, self.err = (
            Stream(logs / log, names, steps, self._new_output) for log in ("stdout.log", "stderr.log")
        )
        try:
            self._process = subprocess.Popen(
                arguments,
                cwd=cwd,
                env={**os.environ, **variables, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=self.out.write_fd,
                stderr=self.err.write_fd,
            )
        except (OSError, ValueError) as error:
            self._drain_output()
            raise TrialError(f"cannot run {arguments[0]!r}: {error}; check the command", fatal=True) from None
        threading.Thread(target=self._wait_for_exit, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(GRACE_SECONDS / 2)  # the worker itself may have only GRACE_SECONDS

    def stop(self, grace: float) -> None:
        """Stop the program and its children.

        After a clean exit, its background processes stay until the search ends, because other trials may share one,
        such as a server.
        """
        if not self._is_killed and not (self.has_exited and self._process.returncode == 0):
            processes = marked(self._mark) if self.has_exited else process_tree(self._process.pid, self._mark)
            try:
                for_each(processes, psutil.Process.terminate)
                for_each(processes, psutil.Process.resume)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(grace)
            finally:
                kill(processes)
                self.has_exited = self._is_killed = True
        self._drain_output()

    @property
    def stream(self) -> Stream:
        """The stream that has the metric. It may be stderr, where logging libraries write."""
        return self.err if self.err.metric.replaces(self.out.metric) else self.out

    @property
    def cost(self) -> str | None:
        return self.out.cost or (self.err.cost if self.stream is self.err else None)

    def outcomes(self) -> list[PrintedValues]:
        pairs = zip(self.out.outcomes.values(), self.err.outcomes.values(), strict=True)
        return [err if err.replaces(out) else out for out, err in pairs]

    def last_lines(self) -> list[list[str]]:
        return [self.err.last_lines(), self.out.last_lines()]

    def metric_lines(self) -> Iterator[MetricLine]:
        """Yield each step's metric line as it is printed, until the program exits."""
        taken = {self.out: 0, self.err: 0}
        while True:
            self._new_output.clear()
            if has_exited := self.has_exited:
                self._drain_output()
            self._check_labels()
            while (stream := self.stream).metric_lines:
                self._check_handlers()
                metric_line, is_new = stream.metric_lines.popleft(), taken[stream] == max(taken.values())
                taken[stream] += 1
                if is_new:
                    yield metric_line
            if has_exited:
                return
            if max(self.out.size, self.err.size) > streams.MAX_OUTPUT_BYTES:
                raise TrialError(f"the program printed over {streams.MAX_OUTPUT_BYTES / 1e9:g} GB; make it print less")
            self._new_output.wait(0.1)

    def check_exit(self, cost: float | None, has_run_all_steps: bool = False) -> None:
        outputs = self.last_lines()
        if code := self._process.wait():
            last_line = next((lines[-1] for lines in outputs if lines), "no output")
            # A shell, and many a signal handler, exits with 128 plus the signal's number.
            error_type = KilledError if is_from_outside(code) or is_from_outside(min(128 - code, 0)) else TrialError
            raise error_type(f"the program {describe_exit(code)}: {self._quote(last_line)}", cost)
        if not has_run_all_steps and (line := interruption_in(outputs)):
            raise KilledError(f"the program exited with code 0, but was interrupted: {self._quote(line)}", cost)

    def suspend_between_saves(self, checkpoint: Path) -> None:
        """Suspend the program when it is not writing a checkpoint.

        Programs often save just after they print, which is exactly when they would be stopped.
        """
        end, before, count = time.monotonic() + _MAX_SAVE_SECONDS, None, self.stream.count
        while not self.has_exited and time.monotonic() < end:
            now = _snapshot(checkpoint)
            is_fast = self.stream.count > count + 1  # steps are so fast that the folder keeps changing
            if now == before or is_fast:
                for_each(processes := process_tree(self._process.pid), psutil.Process.suspend)
                if not _is_writing(processes, checkpoint) and (is_fast or _snapshot(checkpoint) == now):
                    return
                for_each(processes, psutil.Process.resume)
            before = now
            time.sleep(_QUIET_SECONDS / 20 if is_fast else _QUIET_SECONDS)

    def _quote(self, line: str) -> str:
        """Output for an error message.

        Secrets are masked first, because cutting the line could separate a secret from the name that identifies it.
        """
        variables = [f"{name}={value}" for name, value in os.environ.items() if name not in ("PWD", "OLDPWD")]
        return masked(line.strip(), declared_in=repr([*self._arguments, *variables]))[-_MAX_QUOTE_LENGTH:]

    def _check_labels(self) -> None:
        if conflict := self.stream.conflict:
            first, second = (f"{printed_value.label}={printed_value.text.rstrip(',')}" for printed_value in conflict)
            raise TrialError(
                f"the program prints both {first} and {second}, so a step's value is ambiguous; "
                "give the full name of the one that you mean, or print it under a name of its own",
                fatal=True,
            )

    def _check_handlers(self) -> None:
        """Look for a SIGTERM handler while the program runs, because it cannot be seen afterwards."""
        if not self.may_catch_sigterm and time.monotonic() >= self._next_check:
            self.may_catch_sigterm = may_catch_sigterm(self._process.pid)
            self._next_check = time.monotonic() + _HANDLER_CHECK_SECONDS

    def _wait_for_exit(self) -> None:
        self._process.wait()
        self.has_exited = True
        self._new_output.set()

    def _drain_output(self) -> None:
        self.out.finish()
        self.err.finish()


def _is_writing(processes: list[psutil.Process], folder: Path) -> bool:
    """Whether a file in `folder` is open for writing. Append mode is ignored: that is a log, which stays open."""
    files: list[Any] = []
    for_each(processes, lambda process: files.extend(process.open_files()))
    return any(Path(file.path).is_relative_to(folder) and getattr(file, "mode", "w") == "w" for file in files)


def _snapshot(folder: Path) -> object:
    try:
        return {path: (status.st_size, status.st_mtime_ns) for path in folder.rglob("*") if (status := path.stat())}
    except OSError:
        return object()  # a file has just been renamed
