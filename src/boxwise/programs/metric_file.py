"""Reading results from a file that the program writes. What an earlier run left in it never counts."""

import csv
import hashlib
import io
import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from boxwise.errors import TrialError, one_of
from boxwise.execution.tasks import PossibleSetupError
from boxwise.programs.config_formats import FORMATS, Entry, dotted, entries_of, named
from boxwise.programs.labels import Kind, PrintedValue, PrintedValues
from boxwise.programs.output import names_in, to_number

MAX_METRIC_FILE_BYTES = 20_000_000
_TABLES = (".csv", ".tsv")
_MAX_SUGGESTED = 200  # keys among which to look for a misspelt name


class _Version(NamedTuple):
    stamp: tuple[int, ...]
    content: bytes


class MetricFile:
    """Create it before the program starts, and call `read` after the program has ended."""

    def __init__(self, path: Path, metric: str) -> None:
        self._path, self._metric = path, metric
        self._before = self._version()
        self._records: list[list[Entry]] = []  # oldest first
        self._lines: list[str] = []  # of a file with no structure

    def read(self, names: Iterable[str]) -> dict[str, PrintedValue]:
        """The values of those names that the program has written."""
        path, before, now = self._path, self._before, self._version()
        if now is None or now == before:
            what = f"wrote no {path}" if now is None else f"left {path} as it was before the trial"
            raise PossibleSetupError(f"the program {what}; make it write {self._metric} there, or change --metric-file")
        is_appended = before and before.content.endswith(b"\n") and before.content != now.content
        old = before.content if before and is_appended and now.content.startswith(before.content) else b""
        try:
            self._parse(_text(now.content), _text(old))
        except (ValueError, RecursionError, csv.Error) as error:
            problem = " ".join(str(error).split())
            raise PossibleSetupError(f"cannot read {path}: {problem:.200}; correct what the program writes") from None
        return {name: value for name in names if (value := self._value_of(name))}

    def text_of(self, name: str) -> str | None:
        """After `read`: an optional number, such as the cost. Anything else of that name is ignored."""
        with suppress(PossibleSetupError):
            return value.text if (value := self._value_of(name)) else None
        return None

    def missing(self, name: str) -> str:
        """The remedy for a name that is not in the file."""
        keys = (dotted(one.path) for record in self._records[::-1][:5] for one in record if _is_number(one.text))
        others = list(dict.fromkeys(keys))[:_MAX_SUGGESTED] or names_in(self._lines[-1000:])
        return f"{self._path.name} has no {name}; " + (one_of(name, others) if others else "write it there")

    def _version(self) -> _Version | None:
        try:
            status = self._path.stat()
            if not self._path.is_file():
                raise OSError(0, "it is not a file")
            if status.st_size > MAX_METRIC_FILE_BYTES:
                raise OSError(0, f"it is over {MAX_METRIC_FILE_BYTES // 10**6} MB")
            return _Version((status.st_ino, status.st_mtime_ns), self._path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise PossibleSetupError(f"cannot read {self._path}: {error.strerror}; change --metric-file") from None

    def _parse(self, whole: str, old: str) -> None:
        text, suffix = whole[len(old) :].strip(), self._path.suffix.lower()
        if re.fullmatch(r"[^\s=:,]+", text) and _is_number(text):
            self._records = [[Entry((self._metric,), text)]]
        elif suffix in _TABLES:
            self._records = _table(whole, old)
        elif suffix in FORMATS and suffix != ".json":
            self._records = [FORMATS[suffix](text).entries]
        elif re.match(r'\[?\s*\{\s*["}]', text):
            self._records = [list(entries_of(record)) for record in _json_records(text)]
        else:
            self._lines = text.splitlines()

    def _value_of(self, name: str) -> PrintedValue | None:
        printed = PrintedValues(name)
        for line in self._lines:
            printed.read(line)
        for record in reversed(self._records):
            if found := [record[position] for position in named(record, name, str.lower)]:
                return self._checked(name, found)
        return printed.chosen

    def _checked(self, name: str, found: list[Entry]) -> PrintedValue:
        # Entries that differ only by their place in a list of records are a log, whose last value counts.
        keys = list(dict.fromkeys(dotted(tuple(key for key in one.path if isinstance(key, str))) for one in found))
        if len(keys) > 1:
            raise PossibleSetupError(
                f"{self._path.name} has {name} under {', '.join(keys):.200}; give the full name, as in {keys[-1]!r}"
            )
        if (text := found[-1].text) is None or not _is_number(text):
            shown = "a list or a table" if text is None else f"{text!r:.60}"
            raise PossibleSetupError(
                f"{keys[0]} in {self._path.name} is {shown}; "
                "write one plain number, with a decimal point and no thousands separator"
            )
        return PrintedValue(name, text, Kind.PLAIN, is_current=True, stands_alone=True)


@contextmanager
def used_alone(path: Path) -> Iterator[None]:
    """Keep other searches on this machine from reading this trial's result as their own."""
    from filelock import FileLock, Timeout

    name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
    lock = FileLock(Path(tempfile.gettempdir(), f"boxwise-metric-file-{name}.lock"), timeout=0, mode=0o666)
    try:
        lock.acquire()
    except Timeout:
        raise TrialError(f"another search is using {path}; {OWN_FILE}", fatal=True) from None
    try:
        yield
    finally:
        lock.release()


OWN_FILE = "give each trial its own: pass {metrics} to the program, or use {folder} in the command and --metric-file"


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def _is_number(text: str | None) -> bool:
    return text is not None and to_number(text.strip()) is not None


def _json_records(text: str) -> Iterator[object]:
    """One object, a list of them, or several in a row, as in JSON Lines."""
    decoder, space, position = json.JSONDecoder(), re.compile(r"\s*"), 0
    while position < len(text):
        value, end = decoder.raw_decode(text, position)
        yield from value if isinstance(value, list) else [value]
        position = space.match(text, end).end()  # type: ignore[union-attr]


def _table(whole: str, old: str) -> list[list[Entry]]:
    """A record for each new row. A table of two columns may also be a name and a value in each row."""
    first = whole.lstrip().partition("\n")[0]
    separator = max(",;\t", key=first.count)

    def rows(text: str) -> list[list[str]]:
        cells = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in cells if "".join(row).strip()]

    header, records = next(iter(rows(whole)), []), list[list[Entry]]()
    new = rows(whole[len(old) :])
    for row in new:
        if len(row) == 2 and not _is_number(row[0]) and _is_number(row[1]):
            records.append([Entry((row[0],), row[1])])
    for row in (row for row in new if row != header):
        if any(row[len(header) :]):
            raise ValueError(f"a row has {len(row)} cells, but the header has {len(header)}")
        records.append([Entry((name,), cell) for name, cell in zip(header, row, strict=False) if cell])
    return records
