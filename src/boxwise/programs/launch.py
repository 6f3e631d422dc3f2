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
from boxwise.programs.labels import Mentions
from boxwise.programs.output import OutputNames
from boxwise.programs.streams import MetricLine, Stream

_QUIET = 0.1  # seconds without a write, after which a checkpoint is taken to be whole
_LONGEST_SAVE = 30.0  # seconds
_HANDLER_CHECKS = 5.0  # seconds between looks at whether the program catches SIGTERM
_LONGEST_QUOTE = 300  # characters of output in an error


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
        self._news, self.has_exited = threading.Event(), False
        self.may_catch_sigterm, self._next_check = False, 0.0
        self._arguments, self._mark, self._is_cleared = arguments, new_mark(), False
        self.out, self.err = (Stream(logs / log, names, steps, self._news) for log in ("stdout.log", "stderr.log"))
        try:
            self._process = subprocess.Popen(
                arguments,
                cwd=cwd,
                env={**os.environ, **variables, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=self.out.writing,
                stderr=self.err.writing,
            )
        except (OSError, ValueError) as error:
            self._read_the_rest()
            raise TrialError(f"cannot run {arguments[0]!r}: {error}; check the command", fatal=True) from None
        threading.Thread(target=self._await_exit, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(GRACE_SECONDS / 2)  # its worker may itself have only GRACE

    def stop(self, grace: float) -> None:
        """After a clean exit its helpers stay until the search ends, since other trials may share one, as a server."""
        if not self._is_cleared and not (self.has_exited and self._process.returncode == 0):
            processes = marked(self._mark) if self.has_exited else process_tree(self._process.pid, self._mark)
            try:
                for_each(processes, psutil.Process.terminate)
                for_each(processes, psutil.Process.resume)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(grace)
            finally:
                kill(processes)
                self.has_exited = self._is_cleared = True
        self._read_the_rest()

    @property
    def stream(self) -> Stream:
        """The one with the metric. Logging libraries write to standard error."""
        return self.err if self.err.metric.replaces(self.out.metric) else self.out

    @property
    def cost(self) -> str | None:
        return self.out.cost or (self.err.cost if self.stream is self.err else None)

    def outcomes(self) -> list[Mentions]:
        pairs = zip(self.out.outcomes.values(), self.err.outcomes.values(), strict=True)
        return [err if err.replaces(out) else out for out, err in pairs]

    def last_lines(self) -> list[list[str]]:
        return [self.err.last_lines(), self.out.last_lines()]

    def readings(self) -> Iterator[MetricLine]:
        """Each printed step as it comes, until the program exits."""
        taken = {self.out: 0, self.err: 0}
        while True:
            self._news.clear()
            if has_exited := self.has_exited:
                self._read_the_rest()
            self._check_labels()
            while (stream := self.stream).readings:
                self._check_handlers()
                reading, is_new = stream.readings.popleft(), taken[stream] == max(taken.values())
                taken[stream] += 1
                if is_new:
                    yield reading
            if has_exited:
                return
            if max(self.out.size, self.err.size) > streams.MAX_OUTPUT_BYTES:
                raise TrialError(f"the program printed over {streams.MAX_OUTPUT_BYTES / 1e9:g} GB; make it print less")
            self._news.wait(0.1)

    def check_exit(self, cost: float | None, has_run_all_steps: bool = False) -> None:
        outputs = self.last_lines()
        if code := self._process.wait():
            words = next((lines[-1] for lines in outputs if lines), "no output")
            # A shell, and many a signal handler, exits with 128 plus the signal's number.
            kind = KilledError if is_from_outside(code) or is_from_outside(min(128 - code, 0)) else TrialError
            raise kind(f"the program {describe_exit(code)}: {self._quote(words)}", cost)
        if not has_run_all_steps and (line := interruption_in(outputs)):
            raise KilledError(f"the program exited with code 0, but was interrupted: {self._quote(line)}", cost)

    def halt_between_saves(self, checkpoint: Path) -> None:
        """Programs often save just after they print, which is when they would be stopped. This leaves it suspended."""
        end, before, count = time.monotonic() + _LONGEST_SAVE, None, self.stream.count
        while not self.has_exited and time.monotonic() < end:
            now = _contents(checkpoint)
            is_hasty = self.stream.count > count + 1  # its steps are too quick for the folder ever to be quiet
            if now == before or is_hasty:
                for_each(processes := process_tree(self._process.pid), psutil.Process.suspend)
                if not _is_writing(processes, checkpoint) and (is_hasty or _contents(checkpoint) == now):
                    return
                for_each(processes, psutil.Process.resume)
            before = now
            time.sleep(_QUIET / 20 if is_hasty else _QUIET)

    def _quote(self, line: str) -> str:
        """Masked before it is cut, since the cut could part a secret from the name that gives it away."""
        variables = [f"{name}={value}" for name, value in os.environ.items() if name not in ("PWD", "OLDPWD")]
        return masked(line.strip(), declared_in=repr([*self._arguments, *variables]))[-_LONGEST_QUOTE:]

    def _check_labels(self) -> None:
        if conflict := self.stream.conflict:
            first, second = (f"{mention.label}={mention.text.rstrip(',')}" for mention in conflict)
            raise TrialError(
                f"the program prints both {first} and {second}, so the value of a step is in doubt; "
                "give the full name of the one that you mean, or print it under a name of its own",
                fatal=True,
            )

    def _check_handlers(self) -> None:
        """This cannot be seen once the program has exited."""
        if not self.may_catch_sigterm and time.monotonic() >= self._next_check:
            self.may_catch_sigterm = may_catch_sigterm(self._process.pid)
            self._next_check = time.monotonic() + _HANDLER_CHECKS

    def _await_exit(self) -> None:
        self._process.wait()
        self.has_exited = True
        self._news.set()

    def _read_the_rest(self) -> None:
        self.out.finish()
        self.err.finish()


def _is_writing(processes: list[psutil.Process], folder: Path) -> bool:
    """A file in append mode is a log, and stays open."""
    files: list[Any] = []
    for_each(processes, lambda process: files.extend(process.open_files()))
    return any(Path(file.path).is_relative_to(folder) and getattr(file, "mode", "w") == "w" for file in files)


def _contents(folder: Path) -> object:
    try:
        return {path: (status.st_size, status.st_mtime_ns) for path in folder.rglob("*") if (status := path.stat())}
    except OSError:
        return object()  # a file has just been renamed
