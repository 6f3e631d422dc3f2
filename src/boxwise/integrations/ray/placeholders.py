"""Tune replaces each object and `sample_from` in `param_space` with a placeholder before a searcher sees it."""

from collections.abc import Iterator, Mapping
from typing import Any

from boxwise.errors import InputError
from boxwise.values import Params

_TOKENS = ("__ref_ph", "__fn_ph")


class PlaceholderError(InputError):
    """A cost function asked for a value that is known only once the trial runs."""


def has_placeholder(value: Any) -> bool:
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str) and value[0] in _TOKENS:
        return True
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return any(map(has_placeholder, parts))


def guarded(config: Params) -> Any:
    """`config` for a cost function. Reading a placeholder from it raises PlaceholderError."""
    return _Guarded(config) if has_placeholder(config) else config


class _Guarded(Mapping[str, Any]):
    def __init__(self, config: Params) -> None:
        self._config = config

    def __getitem__(self, key: str) -> Any:
        if isinstance(value := self._config[key], dict):
            return guarded(value)
        if has_placeholder(value):
            raise PlaceholderError(
                f"cost reads {key!r}, which Tune hides from searchers until a trial runs; "
                "report the cost with tune.report, and give its key as cost="
            )
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._config)

    def __len__(self) -> int:
        return len(self._config)
