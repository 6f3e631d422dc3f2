"""Parsing parameter syntax: `1e-5..1e-1:log`, `2..12:cheap=2`, `adam,sgd`, `0..0.99:when=opt=sgd`."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.programs.arguments import are_flags
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter
from boxwise.values import finite_number, parse_number

OPTIONS = ("log", "step", "cheap", "cost_power", "default", "when", "ordinal", "choice")
_OPTIONS_WITH_VALUES = ("step", "cheap", "cost_power", "default")
_OPTION = re.compile(rf":\s*(?=(?:{'|'.join(OPTIONS)})\s*(?:[:=]|$))", re.IGNORECASE)
_RANGE = re.compile(r"([^/\\]*?)\.\.(?![/\\])([^/\\:]*)(?::(.*))?")  # a path such as ../a.csv is not a range
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_MAX_DEPTH = 20  # of lists in lists
_USAGE = "write a range such as 2..12 or 1e-5..1e-1:log, or a list such as adam,sgd"


def split_flag(flag: str, option: str = "--param") -> tuple[str, str]:
    name, equals, values = flag.partition("=")
    if not (equals and name.strip()):
        raise InputError(f"{option} is {flag!r}; write NAME=VALUES, with an equals sign")
    return name.strip(), values


def parse_gpus(given: str | int | list[int | str]) -> list[str]:
    """`0,1` is a GPU for each of two workers, and `0+1,2+3` is two for each."""
    entries = given if isinstance(given, list) else re.split(r"[,;\s]+", str(given).strip())
    return [str(entry).replace("+", ",") for entry in entries]


def parse_parameter(text: str, typed: bool = False) -> Parameter:
    """`typed` is as for `parse_value`."""
    body, *written = (part.strip() for part in _OPTION.split(text))
    options: dict[str, Any] = {}
    for option in written:
        key, _, value = (part.strip() for part in option.partition("="))
        if (key := key.lower()) == "when":
            parent, _, values = value.partition("=")
            options.setdefault("when", {})[parent.strip()] = _values(values, typed)
        else:
            options[key] = (
                parse_value(value, typed) if key in _OPTIONS_WITH_VALUES else value.lower() not in ("false", "no", "0")
            )
    if not body.startswith(("[", "{")) and (bounds := _RANGE.fullmatch(body)):
        if bounds[3] is not None:
            raise InputError(f"there is no option {bounds[3]!r}; {one_of(bounds[3], OPTIONS)}")
        low, high = parse_number(bounds[1]), parse_number(bounds[2])
        if low is None or high is None or "..." in body:
            remedy = "use a decimal point" if "," in body else _USAGE
            raise InputError(f"{body!r} is not a range of two numbers; {remedy}")
        return build_range(low, high, **options)
    if typo := re.fullmatch(r"[-\d.e,\s]+:\s*([A-Za-z].*)", body):
        raise InputError(f"there is no option {typo[1]!r}; {one_of(typo[1], OPTIONS)}")
    values = _values(body, typed)
    # One value is a constant, but "0.1-0.5" or "1:10" is a range with the wrong syntax.
    if (
        len(values) == 1
        and isinstance(values[0], str)
        and re.fullmatch(r"[-\d.e]+\s*(-|:|to| )\s*[-\d.e]+(:.*)?", body)
    ):
        raise InputError(f"{body!r} is neither a range nor a list; {_USAGE}")
    if body[0] in "[({" and body[-1] in "])}" and isinstance(values[0], str):
        raise InputError(f"{body!r} has brackets; {_USAGE}, or lists of values such as [64,64],[128]")
    if len(values) == 1 and isinstance(values[0], list) and not options.get("choice"):
        raise InputError(f"{body!r} has brackets; remove them to try each value, or add :choice for one fixed list")
    return build_list(values, **options)


def build_range(low: float, high: float, **options: Any) -> Parameter:
    """Integer bounds make an Int, as in 2..12, unless the step is a fraction. 2.0..12.0 is a Float."""
    _reject_options(options, ("ordinal", "choice"), "a list")
    whole = all(isinstance(number, int) for number in (low, high, options.get("step", 1)))
    if whole and (low, high) == (0, 1):
        raise InputError("0..1 could be two values or all between; write 0,1 or 0.0..1.0")
    return (Int if whole else Float)(low, high, **options)


def build_list(values: list[Any], **options: Any) -> Parameter:
    """Numbers are ordered by size, and anything else is unordered, unless an option says otherwise."""
    _reject_options(options, ("log", "step", "cost_power"), "a range")
    ordinal, choice = options.pop("ordinal", False), options.pop("choice", False)
    if not (ordinal or choice) and all(finite_number(parse_number(str(value))) is not None for value in values):
        return Ordinal(sorted(values, key=float), **options)
    return (Ordinal if ordinal else Choice)(values, **options)


def _reject_options(options: dict[str, Any], keys: tuple[str, ...], applies_to: str) -> None:
    for key in options.keys() & keys:
        raise InputError(f"{key} applies only to {applies_to}; remove it")


def _values(text: str, typed: bool) -> list[Any]:
    items = _split(text)
    if not all(items) and not are_flags(items):
        raise InputError(f"{text!r} has an empty value; {_USAGE}")
    return [parse_value(item, typed) for item in items]


def _split(text: str) -> list[str]:
    """Split at commas, except inside an item that starts with a bracket."""
    items, depth = [""], 0
    for token in re.findall(r'"(?:\\.|[^"\\])*"(?=\s*[]}:,])(?=.*[]}])|.', text, re.DOTALL):
        if token == "," and not depth:
            items.append("")
            continue
        if token in "[{" and (depth or not items[-1].strip()):
            depth += 1
        elif token in "]}" and depth:
            depth -= 1
        if depth > _MAX_DEPTH:
            raise InputError(f"{text!r:.60} has over {_MAX_DEPTH} levels of brackets; use fewer")
        items[-1] += token
    if depth:
        raise InputError(f"{text!r} has a bracket that is never closed; write lists as in [64,64],[128]")
    return [item.strip() for item in items]


def parse_value(text: str, typed: bool = False) -> Any:
    """Parse a number or a list if it is one.

    Codes such as 007, 3.10 and True stay text, so the program gets them as written. With `typed`, which is for values
    that go into a config file, only those like 007 do.
    """
    if text[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        if text[0] == "[" and all(items := _split(text[1:-1])):  # as in [relu,tanh]
            return [parse_value(item.strip("'"), typed=True) for item in items]
    if typed and text.lower() in _CONSTANTS and text != "none":  # "none" is a common name, as of a scheduler
        return _CONSTANTS[text.lower()]
    number = parse_number(text)
    is_code = "_" in text or re.fullmatch(r"0\d.*" if typed else r"0\d.*|\d+\.\d+0", text)
    return text if number is None or is_code or not math.isfinite(number) else number
