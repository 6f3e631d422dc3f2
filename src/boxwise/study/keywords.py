"""A helpful error for a misspelt keyword argument."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from boxwise.errors import one_of

P = ParamSpec("P")
R = TypeVar("R")


def suggest_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Name the nearest keyword in the `TypeError` for an unknown one. Python itself does so only from 3.13."""
    keywords = [name for name in inspect.signature(function).parameters if name != "self"]
    label = function.__qualname__.removesuffix(".__init__")

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name not in keywords:
                raise TypeError(f"{label}() has no keyword {name!r}; {one_of(name, keywords)}")
        return function(*args, **kwargs)

    return checked
