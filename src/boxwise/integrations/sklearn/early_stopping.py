"""Choosing a candidate's number of boosting rounds on its first fold. Its other folds and the refit use that number."""

import inspect
import math
import time
from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

ROUNDS = "n_estimators"
EARLY_STOPPING = "early stopping"  # its value in the space
_MAX_ROUNDS = 10_000
_MIN_PATIENCE, _PATIENCE = 30, 2.0  # the rounds to wait for a gain: the first, plus the second over the learning rate


def fit_until_no_gain(estimator: Any, X: Any, y: Any, train: Any, test: Any, library: str, seconds: float) -> int:
    """Fit a booster, or a pipeline that ends in one, until its loss on `test` stops falling or the time is up.

    Returns the best number of rounds, which the fitted estimator then predicts with.
    """
    deadline = time.perf_counter() + seconds
    X_train, y_train, X_test, y_test = (_safe_indexing(data, rows) for rows in (train, test) for data in (X, y))
    model = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if isinstance(estimator, Pipeline) and len(estimator) > 1:
        head = estimator[:-1]
        X_train, X_test = head.fit_transform(X_train, y_train), head.transform(X_test)
        estimator.steps[:-1] = head.steps  # with `memory`, it fits copies
    patience = _MIN_PATIENCE + math.ceil(_PATIENCE / (model.learning_rate or 0.3))
    model.set_params(**{ROUNDS: _MAX_ROUNDS})
    fit = _fit_lightgbm if library == "lightgbm" else _fit_xgboost
    return fit(model, (X_train, y_train), (X_test, y_test), patience, lambda: time.perf_counter() > deadline)


def _fit_lightgbm(model: Any, train: Any, test: Any, patience: int, is_late: Callable[[], bool]) -> int:
    from lightgbm import EarlyStopException, early_stopping

    def stop_in_time(state: Any) -> None:
        if is_late():
            raise EarlyStopException(state.iteration, state.evaluation_result_list)

    is_recent = "eval_X" in inspect.signature(model.fit).parameters  # LightGBM 4.7 deprecates eval_set
    validation = {"eval_X": test[0], "eval_y": test[1]} if is_recent else {"eval_set": [test]}
    model.fit(*train, **validation, callbacks=[early_stopping(patience, verbose=False), stop_in_time])
    return int(model.best_iteration_ or model.n_estimators_)


def _fit_xgboost(model: Any, train: Any, test: Any, patience: int, is_late: Callable[[], bool]) -> int:
    from xgboost.callback import TrainingCallback

    class StopInTime(TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            return epoch > 0 and is_late()  # the best round is known only after the first

    model.set_params(early_stopping_rounds=patience, callbacks=[*(model.callbacks or []), StopInTime()])
    model.fit(*train, eval_set=[test], verbose=False)
    return int(model.best_iteration) + 1
