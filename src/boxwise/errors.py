"""The errors that boxwise raises on purpose. Each message gives the name, the value and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any

_MAX_LISTED = 100  # enough for every list of boxwise's own names; a user's pool can have thousands of values


class BoxwiseError(Exception):
    """The base class of every error that boxwise raises on purpose.

    Attributes
    ----------
    study : Study or None
        If the error ended `minimize` or `maximize`, the study with every result so far.

    Examples
    --------
    >>> import boxwise as bw
    >>> try:
    ...     bw.minimize(lambda params: 1 / 0, {"x": bw.Float(0, 1)}, n_trials=2, progress=False)
    ... except bw.BoxwiseError as error:
    ...     print(len(error.study.trials))
    2
    """

    study: Any = None


class InputError(BoxwiseError, ValueError):
    """A space, setting or reported result is invalid. It is also a `ValueError`.

    The message gives the name, the value and how to correct it.

    Examples
    --------
    >>> import boxwise as bw
    >>> bw.Float(1, 0)
    Traceback (most recent call last):
        ...
    boxwise.errors.InputError: Float(1.0, 0.0) has low above high; swap the bounds
    """


class StorageError(BoxwiseError):
    """A stored study cannot be read or written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import boxwise as bw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "notes.db")).write_text("This is not a database.")
    ...     bw.load(path)
    Traceback (most recent call last):
        ...
    boxwise.errors.StorageError: ...
    """


class StudyUnavailableError(StorageError):
    """The study, its file or its server is not there, but may be later."""


class NoSuccessError(BoxwiseError, RuntimeError):
    """The search ended because its trials kept failing. It is also a `RuntimeError`.

    If the objective raised an exception, the last one is this error's `__cause__`.

    Examples
    --------
    >>> import boxwise as bw
    >>> try:
    ...     bw.minimize(lambda params: 1 / 0, {"x": bw.Float(0, 1)}, n_trials=2, progress=False)
    ... except bw.NoSuccessError as error:
    ...     print(type(error.__cause__).__name__)
    ZeroDivisionError
    """


class TrialError(BoxwiseError):
    """Raise this in an objective to fail the trial with a message and, optionally, a cost.

    Parameters
    ----------
    message : str
        Why the trial failed. It is stored as the trial's `error`.
    cost : float, optional
        What the trial cost before it failed.
    fatal : bool, default False
        Set it for a mistake that every trial would repeat, such as a missing data file. The search then ends at once,
        and the models do not count the failure against these params.

    Examples
    --------
    >>> import boxwise as bw
    >>> def objective(params):
    ...     if params["size"] == "large":
    ...         raise bw.TrialError("out of memory", cost=3)
    ...     return bw.Result(0.5, cost=1)
    >>> study = bw.minimize(objective, {"size": bw.Choice(["small", "large"])}, n_trials=2, progress=False)
    >>> [(trial.error, trial.cost) for trial in study.trials if trial.state == "failed"]
    [('out of memory', 3.0)]
    """

    def __init__(self, message: str, cost: float | None = None, *, fatal: bool = False) -> None:
        super().__init__(message)
        self.cost, self.fatal = cost, fatal


def require(module: str, purpose: str, extra: str) -> None:
    """Raise InputError if an optional dependency is not installed.

    The message lists the extra's packages, since boxwise may have been installed from a wheel and is in no index.
    """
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
    """The remedy that lists the allowed values."""
    options = [repr(option) for option in allowed]
    others = f" and {len(options) - _MAX_LISTED:,} more" if len(options) > _MAX_LISTED else ""
    return f"use one of {', '.join(options[:_MAX_LISTED])}{others}"
