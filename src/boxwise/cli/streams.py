"""Listening to a running program: its output is read as it comes, and only a bounded part is kept."""

import os
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from boxwise.cli.output import Names, Printed, counter_in, scan, to_number

MOST_OUTPUT = 20 * 10**9  # bytes on one stream
KEPT = 5 * 10**6  # bytes of a stream's start, and as many of its end
_LONGEST_LINE = 10**6  # bytes; a longer one is read in pieces
_CHUNK = 2**20
_SAMPLE = 2**16  # the last bytes, in which to look for an error or for other metrics


class Reading(NamedTuple):
    """One line with the metric, and the cost printed since the one before."""

    metric: str
    cost: str | None
    counter: tuple[str, int] | None


class Log:
    """The start is written at once, so that it can be followed and survives a kill. The end waits in a second file."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._part = path, 0, 0
        self._ends = path.with_suffix(".older.log"), path.with_suffix(".newest.log")

    def write(self, data: bytes) -> None:
        room, self._size = max(KEPT - self._size, 0), self._size + len(data)
        with suppress(OSError):  # a full disk must not cost the result
            if room:
                _append(self._path, data[:room])
            if rest := data[room:]:
                if self._part >= KEPT:
                    self._ends[1].replace(self._ends[0])
                    self._part = 0
                self._part += len(rest)
                _append(self._ends[1], rest)

    def close(self) -> None:
        with suppress(OSError):
            if parts := [path for path in self._ends if path.exists()]:
                end = b"".join(path.read_bytes() for path in parts)[-KEPT:]
                gap = self._size - KEPT - len(end)
                _append(self._path, (f"\n[{gap:,} bytes are left out]\n".encode() if gap > 0 else b"") + end)
                for path in parts:
                    path.unlink()


class Stream:
    """A pipe and the thread that reads it. It keeps the last values printed, and queues the first `most` readings."""

    def __init__(self, log: Path, names: Names, most: int | None, news: threading.Event) -> None:
        (self._metric, self._cost_name, self._constrained), self._most, self._news = names, most, news
        self.outcomes: dict[str, str] = {}  # the last value of each constrained name
        self.last, self.readings, self.count = Printed(), deque[Reading](), 0
        self.unclaimed_cost: str | None = None  # printed after the latest reading
        self.surplus_cost = 0.0  # of the readings past `most`
        self.size, self._sample, self._log = 0, b"", Log(log)
        # A helper that the program leaves running keeps the pipe open, so we write a mark of our own to end it.
        self._mark, self._ended = secrets.token_hex(16).encode(), threading.Event()
        reading, self.writing = os.pipe()
        threading.Thread(target=self._listen, args=(reading,), daemon=True).start()

    def finish(self) -> None:
        """Once the program has ended: read the rest."""
        if self.writing >= 0:
            writing, self.writing = self.writing, -1
            with suppress(OSError), open(writing, "wb") as pipe:  # noqa: PTH123
                pipe.write(self._mark)
            self._ended.wait()

    def last_words(self) -> str:
        return _text(self._sample).strip().rpartition("\n")[2][-300:]

    def other_names(self, missing: str) -> dict[str, None]:
        return scan(_text(self._sample).splitlines(), missing, self._cost_name).others

    def _listen(self, reading: int) -> None:
        with open(reading, "rb", buffering=0) as pipe:
            try:
                unended = b""
                for data in self._chunks(pipe.read):
                    self.size, self._sample = self.size + len(data), (self._sample + data[-_SAMPLE:])[-_SAMPLE:]
                    self._log.write(data)
                    lines, _, unended = (unended + data).rpartition(b"\n")
                    if len(unended) > _LONGEST_LINE:  # a progress bar, or no text at all; a pair at the cut stays whole
                        cut = max(unended.rfind(b"\r"), unended.rfind(b" ", 0, -200), 0) or len(unended) - 200
                        lines, unended = lines + b"\n" + unended[:cut], unended[cut:][-_LONGEST_LINE:]
                    self._read(lines)
                self._read(unended)
                self._log.close()
            finally:
                self._ended.set()
            while pipe.read(_CHUNK):
                pass

    def _chunks(self, read: Callable[[int], bytes]) -> Iterator[bytes]:
        while data := read(_CHUNK):  # more than a pipe holds, so the mark comes in one piece
            before, mark, _ = data.partition(self._mark)
            yield before
            if mark:
                return

    def _read(self, lines: bytes) -> None:
        text = _text(lines)
        lowered = text.lower()

        def backwards(name: str, metric: str) -> Iterator[Printed]:
            for line in reversed(text.splitlines()) if name.lower() in lowered else ():
                if name.lower() in line.lower():
                    yield scan([line], metric, self._cost_name, suggest=False)

        for name in self._constrained:
            if value := next((one.metric for one in backwards(name, name) if one.metric), None):
                self.outcomes[name] = value
        if self._most is None:
            metric = next((one.metric for one in backwards(self._metric, self._metric) if one.metric), None)
            cost = next((one.cost for one in backwards(self._cost_name, self._metric) if one.cost), None)
            self.last = Printed(metric or self.last.metric, cost or self.last.cost)
        elif self._metric.lower() in lowered or self._cost_name.lower() in lowered:
            for line in text.split("\n"):
                self._queue(line)

    def _queue(self, line: str) -> None:
        """A progress bar redraws itself after carriage returns, and counts once."""
        parts = line.split("\r")
        printed = scan(parts, self._metric, self._cost_name, suggest=False)
        self.unclaimed_cost = printed.cost or self.unclaimed_cost
        self.last = Printed(printed.metric or self.last.metric, printed.cost or self.last.cost)
        if printed.metric is not None:
            self.count += 1
            if self.count <= (self._most or 0):
                self.readings.append(Reading(printed.metric, self.unclaimed_cost, counter_in(line)))
                self._news.set()
            else:
                self.surplus_cost += to_number(self.unclaimed_cost or "") or 0.0
            self.unclaimed_cost = None


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
