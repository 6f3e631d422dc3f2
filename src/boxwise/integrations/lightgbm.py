"""A callback that lets a study pause, resume and drop LightGBM's training."""

from typing import Any

from boxwise.errors import require
from boxwise.integrations.training import Metric, MetricReporter, stderr_of_folds

require("lightgbm", "boxwise.integrations.lightgbm", "lightgbm")

__all__ = ["BoxwiseCallback"]


class BoxwiseCallback(MetricReporter):
    """Report a metric after each boosting round, in `lightgbm.train`, `lightgbm.cv` or an estimator.

    Give the study `best_step=True`, so that a run's value is that of its best round.
    To resume from checkpoints, train for `rounds - callback.step` rounds with `init_model=callback.checkpoint`.

    Parameters
    ----------
    metric : str or dict
        The data set and the metric, such as `"valid_0-l2"`. A metric alone means that of the last set.
        With several objectives, give a dict from each objective to its metric.
    trial : CurrentTrial, optional
        The trial to report to. Give it only in a process that the objective has started.

    Examples
    --------
    >>> import lightgbm as lgb, numpy as np
    >>> import boxwise as bw
    >>> from boxwise.integrations.lightgbm import BoxwiseCallback
    >>> def train(params):
    ...     data = lgb.Dataset(np.arange(99.0)[:, None], np.arange(99.0))
    ...     lgb.train(params | {"verbosity": -1}, data, 5, [data], callbacks=[BoxwiseCallback("l2")])
    >>> len(bw.minimize(train, {"eta": bw.Float(0.1, 1)}, steps=5, n_trials=2, progress=False).best.curve)
    5
    """

    _FILE = "model.txt"

    def __call__(self, env: Any) -> None:
        folds = len(vars(env.model).get("boosters", ()))  # of a cross-validation
        metrics = {
            f"{data}-{name}": Metric(value, bool(maximize), stderr_of_folds(rest[0], folds) if folds else None)
            for data, name, value, maximize, *rest in env.evaluation_result_list
        }
        self._report(metrics, env.model.save_model)
