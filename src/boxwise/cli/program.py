"""A user's program as an objective. Values go into its arguments one by one, so no shell ever reads them."""

import io
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from boxwise.cli.output import Printed, scan, to_number
from boxwise.errors import InputError, TrialError, one_of
from boxwise.record.trials import Result
from boxwise.spaces import Parameter
from boxwise.values import Params

_LONGEST_LINE = 1_000_000  # characters; a longer one is read in pieces
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")


class Program:
    def __init__(
        self, command: list[str], metric: str, cost_name: str, space: Mapping[str, Parameter], folder: Path | None
    ) -> None:
        self._command, self._metric, self._names, self._folder = command, metric, set(space), folder
        self._cost_name, self._has_worked = cost_name, False
        used = {name for word in command for name in _PLACEHOLDER.findall(word)}
        for name in (name for name in space if name not in used):
            unknown = [other for other in sorted(used - self._names) if other.isidentifier()]
            remedy = f"it has {{{unknown[0]}}}; {one_of(unknown[0], space)}" if unknown else f"add {{{name}}} to it"
            raise InputError(f"the command never uses the parameter {name!r}: {remedy}")
        program = command[0] if folder is None or not os.path.dirname(command[0]) else folder / command[0]  # noqa: PTH120
        if not _PLACEHOLDER.search(command[0]) and not shutil.which(str(program)):
            raise InputError(
                f"cannot run {command[0]!r}; check its name, or put its interpreter first, as in python train.py"
            )

    def __call__(self, params: Params) -> Result:
        # Files, not pipes: they hold any amount, and a helper that the program leaves running cannot keep us waiting.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            code = self._run(self.arguments(params), stdout, stderr)
            printed = scan(_lines(stdout), self._metric, self._cost_name)
            if (
                printed.metric is None
                and (logged := scan(_lines(stderr), self._metric, self._cost_name)).metric is not None
            ):
                printed = Printed(logged.metric, printed.cost or logged.cost)  # logging libraries write there
            cost = None if printed.cost is None else to_number(printed.cost)
            if code != 0:
                ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                raise TrialError(
                    f"the program {ending}: {_last_words(stderr) or _last_words(stdout) or 'no output'}", cost
                )
        value = None if printed.metric is None else to_number(printed.metric)
        if value is None:
            raise TrialError(self._complaint(printed), cost, fatal=not self._has_worked)
        self._has_worked = True
        # A cost that is no number is passed on as it is: the study refuses it, but keeps the value.
        return Result(value, cost=printed.cost if cost is None else cost)  # type: ignore[arg-type]

    def arguments(self, params: Params) -> list[str]:
        """The command with its values. An inactive parameter drops its argument, and the flag before a bare one."""

        def text(match: re.Match[str]) -> str:
            value = params.get(match[1], match[0])
            return value if isinstance(value, str) else json.dumps(value)

        arguments: list[str] = []
        for before, word in zip(["", *self._command], self._command, strict=False):
            if not (self._names - params.keys()).intersection(_PLACEHOLDER.findall(word)):
                arguments.append(_PLACEHOLDER.sub(text, word))
            elif _PLACEHOLDER.fullmatch(word) and re.fullmatch(r"--?[A-Za-z][\w.-]*", before):
                arguments.pop()
        return arguments

    def _run(self, arguments: list[str], stdout: IO[bytes], stderr: IO[bytes]) -> int:
        try:
            process = subprocess.Popen(
                arguments, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )
        except (OSError, ValueError) as error:
            raise TrialError(f"cannot run {arguments[0]!r}: {error}; check the command", fatal=True) from None
        try:
            return process.wait()
        except BaseException:
            _kill_tree(process.pid)
            process.wait()
            raise

    def _complaint(self, printed: Printed) -> str:
        if printed.metric is not None:
            return f"the program printed {self._metric}={printed.metric}; print a plain number, with a decimal point"
        if printed.others:
            return f"the program printed no {self._metric}=NUMBER; print it, or {one_of(self._metric, printed.others)}"
        return f"the program printed no {self._metric}=NUMBER; make it print a line such as {self._metric}=0.123"


def _lines(file: IO[bytes]) -> Iterator[str]:
    file.seek(0)
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
    yield from iter(lambda: text.readline(_LONGEST_LINE), "")
    text.detach()


def _last_words(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - 4096, 0))
    return file.read().decode(errors="replace").strip().rpartition("\n")[2][-300:]


def _kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
