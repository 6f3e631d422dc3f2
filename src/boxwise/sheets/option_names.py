"""Naming an option in a message as its reader would type it: a keyword in Python, and a flag in a command."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_use_flags = ContextVar("use_flags", default=False)


@contextmanager
def options_as_flags() -> Iterator[None]:
    token = _use_flags.set(True)
    try:
        yield
    finally:
        _use_flags.reset(token)


def option(keyword: str, value: str | bool | None = None) -> str:
    """For example, `option("ignore", "mass")` is `ignore='mass'` in Python and `--ignore mass` in a command."""
    if not _use_flags.get():
        return f"{keyword}=" + ("..." if value is None else repr(value))
    flag = "param" if keyword == "params" else keyword.replace("_", "-")
    if isinstance(value, str):
        return f"--{flag} {shlex.quote(value)}"
    return f"--no-{flag}" if value is False else f"--{flag}"


def options(keyword: str, values: Sequence[str]) -> str:
    """An option with several values: a list in Python, and a repeated flag in a command."""
    if _use_flags.get() or len(values) == 1:
        return " ".join(option(keyword, value) for value in values)
    return f"{keyword}={list(values)!r}"


def option_name(keyword: str) -> str:
    """The option without a value, for a message that says to remove it."""
    return option(keyword).removesuffix("=...")
