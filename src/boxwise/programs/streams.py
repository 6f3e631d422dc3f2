"""Listening to a running program: its output is read as it comes, and only a bounded part is kept."""

import os
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from boxwise.programs.labels import Kind, Mention, Mentions
from boxwise.programs.output import OutputNames, cost_in, counter_in, to_number

MAX_OUTPUT_BYTES = 20 * 10**9  # bytes on one stream
MAX_KEPT_BYTES = 5 * 10**6  # bytes of a stream's start, and as many of its end
_LONGEST_LINE = 10**6  # bytes; a longer one is read in pieces
_CHUNK = 2**20
_SAMPLE = 2**16  # the last bytes, in which to look for an error or for other metrics
_NO_DIGITS = str.maketrans("", "", "0123456789")


class MetricLine(NamedTuple):
    """One line with the metric, and the cost printed since the one before."""

    metric: Mention
    cost: str | None
    counter: tuple[str, int] | None


class Log:
    """The start is written at once, so that it can be followed and survives a kill. The end waits in a second file."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._part = path, 0, 0
        self._ends = path.with_suffix(".older.log"), path.with_suffix(".newest.log")

    def write(self, data: bytes) -> None:
        room, self._size = max(MAX_KEPT_BYTES - self._size, 0), self._size + len(data)
        with suppress(OSError):  # a full disk must not cost the result
            if room:
                _append(self._path, data[:room])
            if rest := data[room:]:
                if self._part >= MAX_KEPT_BYTES:
                    self._ends[1].replace(self._ends[0])
                    self._part = 0
                self._part += len(rest)
                _append(self._ends[1], rest)

    def close(self) -> None:
        with suppress(OSError):
            if parts := [path for path in self._ends if path.exists()]:
                end = b"".join(path.read_bytes() for path in parts)[-MAX_KEPT_BYTES:]
                gap = self._size - MAX_KEPT_BYTES - len(end)
                _append(self._path, (f"\n[{gap:,} bytes are left out]\n".encode() if gap > 0 else b"") + end)
                for path in parts:
                    path.unlink()


class Stream:
    """A pipe and the thread that reads it. It keeps the last values printed, and queues the first `most` readings."""

    def __init__(self, log: Path, names: OutputNames, most: int | None, news: threading.Event) -> None:
        self._names, self._most, self._news = names, most, news
        self.metric, self.outcomes = Mentions(names.metric), {name: Mentions(name) for name in names.outcomes}
        self.cost: str | None = None
        self.readings, self.count = deque[MetricLine](), 0
        self.conflict: tuple[Mention, Mention] | None = None  # two labels take turns, so a step's value is in doubt
        self._followed: Mention | None = None  # the first step's value; later steps have the same kind of label
        self._held: MetricLine | None = None  # a first line of training values, since a validation value may follow
        self._better: Mention | None = None
        self._steps_since_better = 0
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

    def last_lines(self) -> list[str]:
        return [line for line in _text(self._sample).splitlines() if line.strip()]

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
                self._release_held()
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

    def _read(self, data: bytes) -> None:
        text = _text(data)
        lowered = text.lower()

        def lines_with(*names: str | None) -> list[str]:
            found = [name.lower() for name in names if name and name.lower() in lowered]
            return [line for line in text.split("\n") if any(name in line.lower() for name in found)] if found else []

        for name, mentions in self.outcomes.items():
            for line in _last_of_each_form(lines_with(name)):
                mentions.read(line)
        lines = lines_with(self._names.metric, self._names.cost)
        for line in lines if self._most else _last_of_each_form(lines):
            cost = next(filter(None, (cost_in(part, self._names) for part in reversed(line.split("\r")))), None)
            self.cost, self.unclaimed_cost = cost or self.cost, cost or self.unclaimed_cost
            if (mention := self.metric.read(line)) and self._most:
                self._follow(mention, counter_in(line))

    def _follow(self, mention: Mention, counter: tuple[str, int] | None) -> None:
        """Decide whether a line with the metric is a step."""
        if self._held and mention.rank > self._held.metric.rank:
            self.unclaimed_cost, self._held = self.unclaimed_cost or self._held.cost, None
        self._release_held()
        if self._followed and mention.rank != self._followed.rank:
            self._better = mention if mention.rank > self._followed.rank else self._better
            return
        self._steps_since_better += self._better is not None
        if self._better and self._steps_since_better > 1:  # one may be a closing summary
            self.conflict = mention, self._better
        reading, self.unclaimed_cost = MetricLine(mention, self.unclaimed_cost, counter), None
        if self._followed is None and mention.rank < (Kind.PLAIN, True):
            self._held = reading
        else:
            self._queue(reading)

    def _release_held(self) -> None:
        if held := self._held:
            self._held = None
            self._queue(held)

    def _queue(self, reading: MetricLine) -> None:
        self._followed, self.count = self._followed or reading.metric, self.count + 1
        if self.count <= (self._most or 0):
            self.readings.append(reading)
            self._news.set()
        else:
            self.surplus_cost += to_number(reading.cost or "") or 0.0


def _last_of_each_form(lines: list[str]) -> list[str]:
    """Of lines that differ only in their digits, the last. A long log is then quick to read."""
    latest: dict[str, str] = {}
    for line in reversed(lines):
        latest.setdefault(line.translate(_NO_DIGITS), line)
    return list(reversed(latest.values()))


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
