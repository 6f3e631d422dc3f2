"""A callback that lets a study pause, resume and drop XGBoost's training."""

import re
from typing import Any

from boxwise.errors import require
from boxwise.integrations.ranks import Ranks
from boxwise.integrations.training import Metric, MetricReporter, stderr_of_folds

require("xgboost", "boxwise.integrations.xgboost", "xgboost")

import xgboost  # noqa: E402

__all__ = ["BoxwiseCallback"]

_MAXIMIZED = re.compile(r"(auc|aucpr|pre|map|ndcg|ams|interval-regression-accuracy)(@[\d.]+)?-?")
_MINIMIZED = re.compile(r"(rmse|rmsle|mae|mape|mphe|m?logloss|m?error|quantile|\w+-(nloglik|deviance))(@[\d.]+)?")


class BoxwiseCallback(MetricReporter, xgboost.callback.TrainingCallback):  # type: ignore[misc]
    """Report a metric after each boosting round, in `xgboost.train`, `xgboost.cv` or an estimator.

    Give the study `best_step=True`, so that a run's value is that of its best round.
    To resume from checkpoints, train for `rounds - callback.step` rounds with `xgb_model=callback.checkpoint`.

    Parameters
    ----------
    metric : str or dict
        The data set and the metric, such as `"valid-logloss"`. A metric alone means that of the last set.
        With several objectives, give a dict from each objective to its metric.
    trial : CurrentTrial, optional
        The trial to report to. Give it only in a process that the objective has started.

    Examples
    --------
    >>> import numpy as np, xgboost as xgb
    >>> import boxwise as bw
    >>> from boxwise.integrations.xgboost import BoxwiseCallback
    >>> data = xgb.DMatrix(np.eye(8), np.arange(8))
    >>> def train(params):
    ...     callbacks = [BoxwiseCallback("valid-rmse")]
    ...     xgb.train(params, data, 5, evals=[(data, "valid")], callbacks=callbacks, verbose_eval=False)
    >>> len(bw.minimize(train, {"eta": bw.Float(0.1, 1)}, steps=5, n_trials=2, progress=False).best.curve)
    5
    """

    _FILE = "model.ubj"

    def before_training(self, model: Any) -> Any:
        if xgboost.collective.get_world_size() > 1:
            self._ranks = Ranks(xgboost.collective.get_rank(), lambda order: xgboost.collective.broadcast(order, 0))
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        metrics = {
            f"{data}-{name}": _metric(name, values[-1], model)
            for data, log in evals_log.items()
            for name, values in log.items()
        }
        try:
            self._report(metrics, lambda path: (self._ranks and self._ranks.rank) or model.save_model(path))
        except SystemExit as stop:
            if stop.code or not self._ranks:
                raise
            return True  # a rank may be a cluster's worker, which must not exit
        return False


def _metric(name: str, score: Any, model: Any) -> Metric:
    maximize = True if _MAXIMIZED.fullmatch(name) else False if _MINIMIZED.fullmatch(name) else None
    if isinstance(score, tuple):
        return Metric(score[0], maximize, stderr_of_folds(score[1], len(model.cvfolds)))
    return Metric(score, maximize)
