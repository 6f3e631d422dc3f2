"""Finding named numbers in a line that a program prints."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from boxwise.errors import InputError
from boxwise.values import parse_budget, parse_number

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08")
_UNIT = r"(?:[nuµμm]?s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|days?|[kmgt]i?b|bytes|[kg])(?![\w=:-])"
_WORD = r"""[^\s"'()\[\]{};|±│]*"""
# A name, perhaps in quotes, then = or :, then a value, perhaps in quotes or wrapped, as in array([0.5]).
_BEFORE_VALUE = r"""["']?[ \t]*[=:][ \t]*(?:[\w.]+\()?(?:\[+(?=[^\],]*\]))?["']?(?:[-\d.e]+ ?(?:-+>|→) ?)?"""
# Grouped digits and multi-part durations match as a whole, so they are rejected and not read as their first part.
_GROUPED = r"-?\d{1,3}(?:(?:['\u00a0\u2009\u202f]\d{3})+|(?: \d{3})+(?=\.\d|\s*$))[\d.]*"
_VALUE = rf"{_GROUPED}|[-+]?[\d.]+(?:e[-+]?\d+)? ?{_UNIT}(?: [\d.]+ ?{_UNIT})*|{_WORD}"
_WITH_UNIT = re.compile(rf"(.*[\d.]) ?({_UNIT})", re.IGNORECASE)
_ANY_NAME = r"[A-Za-z_][\w./-]{0,60}"
_COUNTERS = ("epoch", "fold", "round", "step", "iteration", "iter")
_COUNTER = re.compile(
    rf"""(?<![\w./-])({"|".join(_COUNTERS)})["']?[ \t=:#\[]*(\d{{1,18}})(?:\.0+)?(?!\.?\d)""", re.IGNORECASE
)
_SPLIT_KEYS = ("split", "phase", "stage", "mode")
_CONTEXT = 200  # characters before a name that may say what kind of value it is
_MAX_NAMES = 12


class Pair(NamedTuple):
    before: str  # the text that leads up to the name
    name: str
    text: str  # the value as printed, with its unit


class OutputNames(NamedTuple):
    """The names to look for in a program's output."""

    metric: str
    cost: str | None
    outcomes: tuple[str, ...] = ()
    cost_is_chosen: bool = False  # the user gave the cost's name, so it is not some other number that is called "cost"


def pairs_in(line: str, name: str) -> list[Pair]:
    """Each value that the line gives for `name`, in any letter case."""
    line = _TERMINAL_CODE.sub("", line)
    if (found := _from_json(line, name)) is not None:
        return found
    # Skip text such as "loss: computing" and "loss=mse", which must not hide a number printed earlier.
    return [
        Pair(line[max(match.start(1) - _CONTEXT, 0) : match.start(1)], match[1], match[2])
        for match in _pattern(re.escape(name).replace(r"\ ", " +")).finditer(line)
        if re.match(r"[-+\u2212$]?\.?\d", match[2]) or to_number(match[2]) is not None
    ]


def names_in(lines: Iterable[str]) -> list[str]:
    """The names that are printed with a number, latest first, to suggest when the wanted one is missing."""
    names: dict[str, None] = {}
    for line in reversed(list(lines)):
        pairs = _pattern(_ANY_NAME).findall(_TERMINAL_CODE.sub("", line[:1000]))
        names |= {name: None for name, text in pairs if to_number(text) is not None}
        if len(names) >= _MAX_NAMES:
            break
    return list(names)


def cost_in(line: str, names: OutputNames) -> str | None:
    """The last cost on the line. A duration, or a cost in a training log, counts only with --cost-name."""
    if not names.cost_is_chosen and is_training_log(line, names.metric):
        return None
    for _, _, text in reversed(pairs_in(line, names.cost) if names.cost else []):
        if not re.fullmatch(r"none|null|[\d.]+ ?(?!e[-+]?\d)[^\W\d].*", text, re.IGNORECASE):
            return text
        if names.cost_is_chosen:
            with suppress(InputError):
                return str(parse_budget(text)[0])
            if unit_of(text).endswith("b") or to_number(text) == 0:
                return text
    return None


def stderr_in(line: str, metric: str, has_result: bool) -> str | None:
    """The metric's standard error. The bare name counts only beside the result, since it also names a stream."""
    pairs = pairs_in(line, f"{metric}_stderr") or (pairs_in(line, "stderr") if has_result else [])
    return pairs[-1].text if pairs else None


def is_training_log(line: str, metric: str) -> bool:
    """Whether the line counts steps but lacks the metric. In `Iteration 100 | Cost: 0.0003`, the cost is a loss."""
    return counter_in(line) is not None and not pairs_in(line, metric)


def counter_in(line: str) -> tuple[str, int] | None:
    """The name and value of what a line counts its steps by, as in `epoch=3`, `Epoch 3/10` or `"step": 300`."""
    found = {name.lower(): int(count) for name, count in _COUNTER.findall(_TERMINAL_CODE.sub("", line))}
    return next(((name, found[name]) for name in _COUNTERS if name in found), None)


def to_number(text: str) -> float | None:
    """The number in a printed value, without the punctuation, percent sign or unit after it."""
    if with_unit := _WITH_UNIT.fullmatch(text):
        text = with_unit[1]
    # A comma between digits is kept, so parsing fails: it may be a decimal comma or a thousands separator.
    word = re.sub(r",(?!\d).*|\+/?-.*", "", text).rstrip(".%").lstrip("$").replace("\u2212", "-")
    number = parse_number("nan" if word.lower() in ("none", "null", "na", "-nan") else word)
    return None if number is None else float(number)


def unit_of(text: str) -> str:
    """The value's unit, in lower case and one standard spelling, or "" if there is none."""
    unit = with_unit[2].lower() if (with_unit := _WITH_UNIT.fullmatch(text)) else ""
    return re.sub(r"^(?:(s)ec|(min)|(h)[or]|(day)).*", lambda match: match[match.lastindex or 0], unit)


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w./-])({name}){_BEFORE_VALUE}({_VALUE})", re.IGNORECASE)


def _from_json(line: str, name: str) -> list[Pair] | None:
    """The values in a JSON object, or None if the line is not one. A top-level name wins over a nested one."""
    try:
        parsed: Any = json.loads(line) if line.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None
    if not parsed:
        return None
    split = "".join(f"{parsed[key]} " for key in _SPLIT_KEYS if isinstance(parsed.get(key), str))
    top = [Pair(split, key, str(value)) for key, value in parsed.items() if not isinstance(value, dict)]
    nested = [
        pair
        for outer, inner in parsed.items()
        if isinstance(inner, dict)
        for key, value in inner.items()
        if not isinstance(value, dict)
        for pair in (Pair(f"{outer} ", key, str(value)), Pair("", f"{outer}.{key}", str(value)))
    ]
    matches = ([pair for pair in level if pair.name.lower() == name.lower()] for level in (top, nested))
    return next(filter(None, matches), [])
