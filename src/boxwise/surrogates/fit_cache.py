"""Cache the latest fit of a model. A summary, a batch and a choice among paused runs each need one fit many times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from boxwise.models.base import Data

Fit = TypeVar("Fit")


@dataclass
class FitCache:
    _inputs: object = None
    _fit: Any = None

    def of(self, data: Data, settings: object, fit: Callable[[], Fit]) -> Fit:
        """`fit` must depend on `data` and `settings` alone. Then no decision depends on what was asked before it."""
        given = (data.features, data.values, data.stderrs, data.baseline, data.region, *(data.costs or ()))
        arrays = [None if array is None else array.tobytes() for array in given]
        inputs = (arrays, data.fast_mode, data.seed, settings)
        if inputs != self._inputs:
            self._fit, self._inputs = fit(), inputs
        latest: Fit = self._fit
        return latest
