"""Choosing a candidate's number of boosting rounds on its first fold. Its other folds and the refit use that number."""

import time
import warnings
from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

ROUNDS = "n_estimators"
EARLY_STOPPING = "early stopping"  # its value in the space
_MAX_ROUNDS = 10_000
_FLAT = 3e-5  # a relative change in the loss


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
    model.set_params(**{ROUNDS: _MAX_ROUNDS})
    fit = _fit_lightgbm if library == "lightgbm" else _fit_xgboost
    return fit(model, (X_train, y_train), (X_test, y_test), lambda: time.perf_counter() > deadline)


def _patience(rounds: int) -> int:
    """How many rounds to wait for a gain. A loss that has fallen for long falls slowly, with long pauses."""
    return 30 + rounds // 5


def _is_flat(losses: list[float]) -> bool:
    """Once the training rows are fitted, the loss can go on falling for ever, by nothing that matters."""
    window = _patience(len(losses))
    return len(losses) > window and abs(losses[-1] - losses[-1 - window]) <= _FLAT * abs(losses[-1])


def _fit_lightgbm(model: Any, train: Any, test: Any, is_late: Callable[[], bool]) -> int:
    from lightgbm import EarlyStopException

    losses: list[float] = []
    best_round = 0

    def stop(state: Any) -> None:
        nonlocal best_round
        value, is_higher_better = state.evaluation_result_list[0][2:4]
        losses.append(-value if is_higher_better else value)
        best_round = state.iteration if losses[-1] < losses[best_round] else best_round
        is_last = state.iteration + 1 == state.end_iteration
        if state.iteration - best_round >= _patience(state.iteration) or is_last or _is_flat(losses) or is_late():
            raise EarlyStopException(best_round, state.evaluation_result_list)

    with warnings.catch_warnings():
        # LightGBM 4.7 prefers eval_X and eval_y, but does not encode the class labels in those.
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        model.fit(*train, eval_set=[test], callbacks=[stop])
    return best_round + 1


def _fit_xgboost(model: Any, train: Any, test: Any, is_late: Callable[[], bool]) -> int:
    from xgboost.callback import EarlyStopping

    class Stop(EarlyStopping):  # type: ignore[misc]
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            self.rounds = _patience(epoch)
            *_, losses = evals_log["validation_0"].values()  # it stops by the last metric
            return super().after_iteration(model, epoch, evals_log) or _is_flat(losses) or is_late()

    model.set_params(callbacks=[*(model.callbacks or []), Stop(rounds=_patience(0))])
    model.fit(*train, eval_set=[test], verbose=False)
    return int(model.best_iteration) + 1
