"""Built-in Python values: conversion from user input, comparison, and formatting."""

import math
import re
from collections.abc import Hashable, Mapping
from datetime import timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from boxwise.errors import InputError

Params = dict[str, Any]

_SECONDS_IN = {
    **dict.fromkeys(["ms"], 1e-3),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_DURATION_PART = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)")


def to_builtin(value: Any, *, or_text: bool = False) -> Any:
    """`value` without NumPy types, for JSON. Other objects raise TypeError, or with `or_text` become strings."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_builtin(item, or_text=or_text) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [to_builtin(item, or_text=or_text) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if hasattr(value, "tolist") and not isinstance(value, type):
        return to_builtin(value.tolist(), or_text=or_text)
    if or_text:
        return str(value)
    raise TypeError(f"{value!r} is not text, a number, a bool, None, or a tuple, list or dict of those")


def value_key(value: Any) -> Hashable:
    """A key that survives JSON: lists match tuples and 1 matches 1.0, but True does not match 1."""
    if isinstance(value, bool):
        return (bool, value)
    if isinstance(value, list | tuple):
        return tuple(map(value_key, value))
    if isinstance(value, dict):
        return frozenset((key, value_key(item)) for key, item in value.items())
    return None if value != value else value  # tables use NaN for a missing value


def typed_value_key(value: Any) -> Hashable:
    """Like `value_key`, but 1 does not match 1.0. Use it for values that a space has checked: it may list both."""
    if isinstance(value, list | tuple):
        return tuple(map(typed_value_key, value))
    if isinstance(value, dict):
        return frozenset((key, typed_value_key(item)) for key, item in value.items())
    return (float, value) if isinstance(value, float) and value.is_integer() else value_key(value)


def is_subset(some: Mapping[str, Any], params: Params, *, typed: bool = False) -> bool:
    """Whether `params` has all these values. With `typed`, 1 does not match 1.0."""
    key = typed_value_key if typed else value_key
    return all(
        name in params and key(to_builtin(value, or_text=True)) == key(params[name]) for name, value in some.items()
    )


def as_number(value: Any) -> float | None:
    """`value` as a float if it is one real number, including a one-element array or tensor; otherwise None.

    A masked number is NaN.
    """
    if type(value) is float or value is None:  # the usual cases, and ten times quicker than the rest
        return value
    try:
        number = value.item() if hasattr(value, "item") else value
        if not isinstance(number, Real | Decimal):
            return None
        # item() ignores a NumPy mask, and tolist() gives None for what is masked.
        return math.nan if hasattr(value, "filled") and value.ravel().tolist() == [None] else float(number)
    except (ValueError, RuntimeError, OverflowError):
        return None


def finite_number(value: Any) -> float | None:
    """Like `as_number`, but None for NaN, infinities and bools too."""
    number = None if isinstance(value, bool) else as_number(value)
    return number if number is not None and math.isfinite(number) else None


def parse_budget(budget: float | str | timedelta) -> tuple[float, bool]:
    """The size of a budget, and whether it was given as a duration, in which case the size is in seconds."""
    size, is_duration = as_number(budget), False
    if isinstance(budget, timedelta):
        size, is_duration = budget.total_seconds(), True
    elif isinstance(budget, str):
        text = budget.strip().lower()
        parts = _DURATION_PART.findall(text)
        if parts and not _DURATION_PART.sub("", text) and all(unit in _SECONDS_IN for _, unit in parts):
            size, is_duration = sum(float(count) * _SECONDS_IN[unit] for count, unit in parts), True
        else:
            size = parse_number(text)
    if size is None or not size > 0 or isinstance(budget, bool):
        raise InputError(f"budget is {budget!r}; give a number above 0, or a duration such as '90s', '10m' or '1h30m'")
    return float(size), is_duration


def parse_number(text: str) -> int | float | None:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None


def format_cost(cost: float, in_seconds: bool) -> str:
    if not in_seconds:
        return f"{cost:,.6g}" if cost < 1e5 else f"{cost:,.0f}"
    if cost < 59.95:
        return f"{cost * 1e3:.3g}ms" if 0 < cost < 0.9995 else f"{cost:.3g}s"
    minutes, seconds = divmod(round(cost), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (seconds, "s")) if count)


def format_params(params: Params) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())


def one_line(text: str) -> str:
    """Escape line breaks and terminal control codes, so that a user's text prints safely on one line."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def whole_number(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 0:
        raise InputError(f"{name} is {value!r}; give a whole number >= 0")
    return int(value)
