"""The errors that boxwise raises on purpose. Each message gives the name, the value and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any


class BoxwiseError(Exception):
    """Base class. If the error ended `minimize` or `maximize`, `study` holds every result so far."""

    study: Any = None


class InputError(BoxwiseError, ValueError):
    """A space, setting or reported result cannot be used as given."""


class StorageError(BoxwiseError):
    """A study cannot be read or written."""


class NoSuccessError(BoxwiseError, RuntimeError):
    """Trials kept failing. The objective's last exception, if it raised one, is the `__cause__`."""


class TrialError(BoxwiseError):
    """Raised by an objective to fail its trial with this message, and with a cost if it knows one.

    `fatal` is for a mistake that every trial would repeat: the search ends at once, and the params are not blamed.
    """

    def __init__(self, message: str, cost: float | None = None, *, fatal: bool = False) -> None:
        super().__init__(message)
        self.cost, self.fatal = cost, fatal


def require(module: str, purpose: str, extra: str) -> None:
    """The remedy names the extra's own packages, since boxwise may have come from a wheel and is in no index."""
    if find_spec(module) is not None:
        return
    from importlib.metadata import distributions

    declared = [line.partition(";") for found in distributions(name="boxwise") for line in found.requires or ()]
    packages = {f'"{package}"' for package, _, marker in declared if marker.strip() == f"extra == {extra!r}"}
    anywhere = f"pip install {' '.join(sorted(packages))}, or " if packages else ""
    raise InputError(f'{purpose} needs {module}; run {anywhere}pip install ".[{extra}]" in the boxwise folder')


def one_of(given: object, allowed: Iterable[object]) -> str:
    """The remedy for an unknown name or value: the nearest allowed one, or a list of them."""
    options = list(allowed)
    by_spelling = {repr(option).lower(): repr(option) for option in options}
    if isinstance(given, str) and (close := get_close_matches(repr(given).lower(), by_spelling, n=1, cutoff=0.8)):
        return f"did you mean {by_spelling[close[0]]}?"
    return any_of(options)


def any_of(allowed: Iterable[object]) -> str:
    options = [repr(option) for option in allowed]
    return "use one of " + ", ".join(options[:24]) + (", ..." if len(options) > 24 else "")
