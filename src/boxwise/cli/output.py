"""Reading a metric and a cost from what a program prints."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from boxwise.values import parse_number

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# A name, perhaps in quotes, then = or :, then a word, perhaps in quotes or wrapped, as in array([0.5]).
_PAIR = (
    r"""(?<![\w./-])["']?({name})["']?[ \t]*[=:][ \t]*(?:[\w.]+\()?(?:\[+(?=[^\],]*\]))?["']?([^\s"'()\[\]{{}};|]*)"""
)
_ANY_PAIR = re.compile(_PAIR.format(name=r"[A-Za-z_][\w./-]{0,60}"))
_NO_COST = re.compile(r"none|null|[\d.]+[a-z]+\W*", re.IGNORECASE)  # as in the log line "time cost: 12ms"
_COUNTERS = ("epoch", "fold", "round", "step", "iteration", "iter")
_COUNTER = re.compile(
    rf"""(?<![\w./-])({"|".join(_COUNTERS)})["']?[ \t=:#\[]*(\d{{1,18}})(?:\.0+)?(?!\.?\d)""", re.IGNORECASE
)
_MOST_NAMES = 12


@dataclass
class Printed:
    """The last value printed for the metric and for cost, as text, and other names to suggest in their absence."""

    metric: str | None = None
    cost: str | None = None
    others: dict[str, None] = field(default_factory=dict)


class Names(NamedTuple):
    """What to listen for."""

    metric: str
    cost: str
    constrained: tuple[str, ...] = ()


class Constraint(NamedTuple):
    name: str
    sign: int  # 1 for an upper limit
    limit: float


def scan(lines: Iterable[str], metric: str, cost_name: str = "cost", suggest: bool = True) -> Printed:
    printed, wanted, cost_name = Printed(), metric.lower(), cost_name.lower()
    pair = re.compile(_PAIR.format(name=f"{re.escape(metric)}|{re.escape(cost_name)}"), re.IGNORECASE)
    for line in lines:
        lowered = line.lower()
        if wanted in lowered or cost_name in lowered:
            line = _COLOUR.sub("", line)
            for name, text in _from_json(line) or _from_text(pair, line):
                if name.lower() == wanted:
                    printed.metric = text
                elif name.lower() == cost_name and not _NO_COST.fullmatch(text):
                    printed.cost = text
        if suggest and printed.metric is None and len(printed.others) < _MOST_NAMES and ("=" in line or ":" in line):
            printed.others |= {
                name: None for name, text in _ANY_PAIR.findall(line[:1000]) if to_number(text) is not None
            }
    return printed


def counter_in(line: str) -> tuple[str, int] | None:
    """The name and value of what a line counts its steps by, as in `epoch=3`, `Epoch 3/10` or `"step": 300`."""
    found = {name.lower(): int(count) for name, count in _COUNTER.findall(_COLOUR.sub("", line))}
    return next(((name, found[name]) for name in _COUNTERS if name in found), None)


def to_number(text: str) -> float | None:
    """The number in a printed word, without the punctuation or percent sign after it."""
    # A comma between digits stays, and so is refused: it may be a decimal comma or may group thousands.
    word = re.sub(r",(?!\d).*", "", text).rstrip(".%").lstrip("$").replace("\u2212", "-")
    number = parse_number("nan" if word.lower() in ("none", "null", "na", "-nan") else word)
    return None if number is None else float(number)


def _from_json(line: str) -> list[tuple[str, str]]:
    """The top level of a line of JSON, if it has a metric at all, outranks the same name nested deeper."""
    try:
        parsed: Any = json.loads(line) if line.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return []
    nested = [
        (name, value)
        for outer, inner in parsed.items()
        if isinstance(inner, dict)
        for key, value in inner.items()
        for name in (key, f"{outer}.{key}")
    ]
    return [(name, str(value)) for name, value in [*nested, *parsed.items()] if not isinstance(value, dict)]


def _from_text(pair: re.Pattern[str], line: str) -> list[tuple[str, str]]:
    # "loss: computing" and "loss=mse" are chatter, and must not hide a number printed earlier.
    return [
        (name, text)
        for name, text in pair.findall(line)
        if re.match(r"[-+\u2212$]?\.?\d", text) or to_number(text) is not None
    ]
