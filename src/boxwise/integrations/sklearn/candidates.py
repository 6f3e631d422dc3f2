"""Fitting and scoring one candidate on one fold."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._validation import _fit_and_score

from boxwise.integrations.sklearn.early_stopping import EARLY_STOPPING, ROUNDS, fit_until_no_gain
from boxwise.integrations.sklearn.folds import FoldResult
from boxwise.integrations.sklearn.presets import Preset, final_step
from boxwise.values import Params


@dataclass(frozen=True)
class FoldFitter:
    estimator: Any
    X: Any
    y: Any
    options: dict[str, Any]  # for scikit-learn's _fit_and_score
    preset: Preset | None

    def task(self, candidate: Params, split: dict[str, Any], seconds: float) -> Callable[[], FoldResult]:
        """It can run in any process. `seconds` limits the boosting rounds, where they are still to be chosen."""
        return partial(self._run, candidate | (self.preset.quiet if self.preset else {}), split, seconds)

    def needs_rounds(self, candidate: Params) -> bool:
        rounds = candidate.get(self._rounds_name)
        return isinstance(rounds, str) and rounds == EARLY_STOPPING

    def with_rounds(self, candidate: Params, first_fold: FoldResult | None) -> Params:
        return (
            candidate | {self._rounds_name: first_fold["rounds"]}
            if first_fold and self.needs_rounds(candidate)
            else candidate
        )

    @property
    def _rounds_name(self) -> str:
        return final_step(self.estimator)[0] + ROUNDS

    def _run(self, candidate: Params, split: dict[str, Any], seconds: float) -> FoldResult:
        if not (self.preset and self.needs_rounds(candidate)):
            return self._scored(clone(self.estimator), candidate, split) | {"rounds": None}
        rounds = self.estimator.get_params()[self._rounds_name]
        candidate = candidate | {self._rounds_name: rounds}
        try:
            return self._stopping_early(candidate, split, self.preset.name, seconds)
        except Exception as error:
            # If the candidate itself is at fault, the plain fit reports that, as `error_score` asks.
            fold = self._scored(clone(self.estimator), candidate, split)
            if not fold["fit_error"]:
                warnings.warn(f"Early stopping failed, so {ROUNDS} is not tuned: {error}", stacklevel=1)
            return fold | {"rounds": rounds}

    def _stopping_early(self, candidate: Params, split: dict[str, Any], library: str, seconds: float) -> FoldResult:
        model, start = clone(self.estimator).set_params(**clone(candidate, safe=False)), time.perf_counter()
        rounds = fit_until_no_gain(model, self.X, self.y, split["train"], split["test"], library, seconds)
        measured = {"rounds": rounds, "fit_time": time.perf_counter() - start}
        return self._scored(FrozenEstimator(model), None, split) | measured

    def _scored(self, estimator: Any, candidate: Params | None, split: dict[str, Any]) -> FoldResult:
        fold: FoldResult = _fit_and_score(estimator, self.X, self.y, parameters=candidate, **split, **self.options)
        return fold
