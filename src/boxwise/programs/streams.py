"""Reading a running program's output as it arrives. Only a bounded part is kept."""

import os
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from boxwise.programs.labels import Kind, PrintedValue, PrintedValues
from boxwise.programs.output import OutputNames, cost_in, counter_in, stderr_in, to_number

MAX_OUTPUT_BYTES = 20 * 10**9  # bytes on one stream
MAX_KEPT_BYTES = 5 * 10**6  # bytes of a stream's start, and as many of its end
_MAX_LINE_BYTES = 10**6  # bytes; a longer one is read in pieces
_CHUNK_BYTES = 2**20
_TAIL_BYTES = 2**16  # the last bytes, in which to look for an error or for other metrics
_NO_DIGITS = str.maketrans("", "", "0123456789")


class MetricLine(NamedTuple):
    """One line with the metric, and the cost printed since the one before."""

    metric: PrintedValue
    cost: str | None
    counter: tuple[str, int] | None


class Log:
    """A log file that keeps the start and the end of a stream.

    The start is written at once, so it can be followed and survives a kill. The end is kept in two rotating files until
    `close`.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._part = path, 0, 0
        self._tail_files = path.with_suffix(".older.log"), path.with_suffix(".newest.log")

    def write(self, data: bytes) -> None:
        room, self._size = max(MAX_KEPT_BYTES - self._size, 0), self._size + len(data)
        with suppress(OSError):  # a full disk must not lose the result
            if room:
                _append(self._path, data[:room])
            if rest := data[room:]:
                if self._part >= MAX_KEPT_BYTES:
                    self._tail_files[1].replace(self._tail_files[0])
                    self._part = 0
                self._part += len(rest)
                _append(self._tail_files[1], rest)

    def close(self) -> None:
        with suppress(OSError):
            if parts := [path for path in self._tail_files if path.exists()]:
                end = b"".join(path.read_bytes() for path in parts)[-MAX_KEPT_BYTES:]
                gap = self._size - MAX_KEPT_BYTES - len(end)
                _append(self._path, (f"\n[{gap:,} bytes are left out]\n".encode() if gap > 0 else b"") + end)
                for path in parts:
                    path.unlink()


class Stream:
    """A pipe and the thread that reads it.

    It keeps the latest values, and queues the first `max_steps` metric lines.
    """

    def __init__(self, log: Path, names: OutputNames, max_steps: int | None, new_output: threading.Event) -> None:
        self._names, self._max_steps, self._new_output = names, max_steps, new_output
        self.metric, self.outcomes = PrintedValues(names.metric), {name: PrintedValues(name) for name in names.outcomes}
        self.cost: str | None = None
        self.standard_error: str | None = None  # of the metric's chosen value
        self.metric_lines, self.count = deque[MetricLine](), 0
        self.conflict: tuple[PrintedValue, PrintedValue] | None = (
            None  # two labels alternate, so a step's value is ambiguous
        )
        self._first_step_value: PrintedValue | None = (
            None  # the first step's value; later steps have the same kind of label
        )
        self._held: MetricLine | None = None  # a first training value, held back because a validation value may follow
        self._higher_ranked: PrintedValue | None = None
        self._steps_since_higher_ranked = 0
        self.pending_cost: str | None = None  # printed after the latest metric line
        self.surplus_cost = 0.0  # of the metric lines after `max_steps`
        self.size, self._tail, self._log = 0, b"", Log(log)
        # A background process of the program may keep the pipe open, so we write our own marker to end the reading.
        self._end_marker, self._ended = secrets.token_hex(16).encode(), threading.Event()
        read_fd, self.write_fd = os.pipe()
        threading.Thread(target=self._read_pipe, args=(read_fd,), daemon=True).start()

    def finish(self) -> None:
        """Read the remaining output. Call it after the program has ended."""
        if self.write_fd >= 0:
            write_fd, self.write_fd = self.write_fd, -1
            with suppress(OSError), open(write_fd, "wb") as pipe:  # noqa: PTH123
                pipe.write(self._end_marker)
            self._ended.wait()

    def last_lines(self) -> list[str]:
        return [line for line in _text(self._tail).splitlines() if line.strip()]

    def _read_pipe(self, read_fd: int) -> None:
        with open(read_fd, "rb", buffering=0) as pipe:
            try:
                partial_line = b""
                for data in self._chunks(pipe.read):
                    self.size, self._tail = self.size + len(data), (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                    self._log.write(data)
                    lines, _, partial_line = (partial_line + data).rpartition(b"\n")
                    if (
                        len(partial_line) > _MAX_LINE_BYTES
                    ):  # a progress bar, or no text at all; a pair at the cut stays whole
                        cut = (
                            max(partial_line.rfind(b"\r"), partial_line.rfind(b" ", 0, -200), 0)
                            or len(partial_line) - 200
                        )
                        lines, partial_line = lines + b"\n" + partial_line[:cut], partial_line[cut:][-_MAX_LINE_BYTES:]
                    self._read(lines)
                self._read(partial_line)
                self._release_held()
                self._log.close()
            finally:
                self._ended.set()
            while pipe.read(_CHUNK_BYTES):
                pass

    def _chunks(self, read: Callable[[int], bytes]) -> Iterator[bytes]:
        while data := read(_CHUNK_BYTES):  # more than a pipe holds, so the mark comes in one piece
            before, mark, _ = data.partition(self._end_marker)
            yield before
            if mark:
                return

    def _read(self, data: bytes) -> None:
        text = _text(data)
        lowered = text.lower()

        def lines_with(*names: str | None) -> list[str]:
            found = [name.lower() for name in names if name and name.lower() in lowered]
            return [line for line in text.split("\n") if any(name in line.lower() for name in found)] if found else []

        for name, printed_values in self.outcomes.items():
            for line in _last_of_each_form(lines_with(name)):
                printed_values.read(line)
        lines = lines_with(self._names.metric, self._names.cost)
        for line in lines if self._max_steps else _last_of_each_form(lines):
            cost = next(filter(None, (cost_in(part, self._names) for part in reversed(line.split("\r")))), None)
            self.cost, self.pending_cost = cost or self.cost, cost or self.pending_cost
            printed_value = self.metric.read(line)
            has_result = printed_value is not None and printed_value is self.metric.chosen
            found = stderr_in(line, self._names.metric, has_result) if "stderr" in line.lower() else None
            if has_result or (found and printed_value is None):
                self.standard_error = found
            if printed_value and self._max_steps:
                self._track_step(printed_value, counter_in(line))

    def _track_step(self, printed_value: PrintedValue, counter: tuple[str, int] | None) -> None:
        """Decide whether a line with the metric is a step."""
        if self._held and printed_value.rank > self._held.metric.rank:
            self.pending_cost, self._held = self.pending_cost or self._held.cost, None
        self._release_held()
        if self._first_step_value and printed_value.rank != self._first_step_value.rank:
            self._higher_ranked = (
                printed_value if printed_value.rank > self._first_step_value.rank else self._higher_ranked
            )
            return
        self._steps_since_higher_ranked += self._higher_ranked is not None
        if self._higher_ranked and self._steps_since_higher_ranked > 1:  # one may be a closing summary
            self.conflict = printed_value, self._higher_ranked
        metric_line, self.pending_cost = MetricLine(printed_value, self.pending_cost, counter), None
        if self._first_step_value is None and printed_value.rank < (Kind.PLAIN, True):
            self._held = metric_line
        else:
            self._queue(metric_line)

    def _release_held(self) -> None:
        if held := self._held:
            self._held = None
            self._queue(held)

    def _queue(self, metric_line: MetricLine) -> None:
        self._first_step_value, self.count = self._first_step_value or metric_line.metric, self.count + 1
        if self.count <= (self._max_steps or 0):
            self.metric_lines.append(metric_line)
            self._new_output.set()
        else:
            self.surplus_cost += to_number(metric_line.cost or "") or 0.0


def _last_of_each_form(lines: list[str]) -> list[str]:
    """Keep only the last of the lines that differ only in their digits, so that a long log is fast to parse."""
    latest: dict[str, str] = {}
    for line in reversed(lines):
        latest.setdefault(line.translate(_NO_DIGITS), line)
    return list(reversed(latest.values()))


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
