"""A callback that lets a study pause, resume and drop Keras's `fit`."""

from pathlib import Path
from typing import Any

from boxwise.errors import require
from boxwise.integrations.ranks import torch_ranks
from boxwise.integrations.training import Metric, MetricReporter

require("keras", "boxwise.integrations.keras", "keras")

import keras  # noqa: E402

__all__ = ["BoxwiseCallback"]


class BoxwiseCallback(MetricReporter, keras.callbacks.Callback):  # type: ignore[misc]
    """Report a metric after each epoch. Make one for each model.

    To resume from checkpoints, give `fit` the argument `initial_epoch=callback.step`. The callback loads the weights
    and the optimizer's state.

    Parameters
    ----------
    metric : str or dict
        The name in the logs, such as `"val_loss"`.
        With several objectives, give a dict from each objective to its metric.
    trial : CurrentTrial, optional
        The trial to report to. Give it only in a process that the objective has started.

    Examples
    --------
    >>> import keras, numpy as np
    >>> import boxwise as bw
    >>> from boxwise.integrations.keras import BoxwiseCallback
    >>> def train(params):
    ...     model = keras.Sequential([keras.layers.Dense(1)])
    ...     model.compile(keras.optimizers.SGD(params["lr"]), "mse")
    ...     model.fit(np.eye(4), np.ones(4), epochs=3, verbose=0, callbacks=[BoxwiseCallback("loss")])
    >>> len(bw.minimize(train, {"lr": bw.Float(0.01, 0.1)}, steps=3, n_trials=2, progress=False).best.curve)
    3
    """

    _FILE = "model.weights.h5"

    def on_train_begin(self, logs: Any = None) -> None:
        self._ranks = torch_ranks(self._trial)
        self._latest: dict[str, Any] = {}
        if self._resumes and self.checkpoint:
            if not self.model.optimizer.built:
                self.model.optimizer.build(self.model.trainable_variables)
            self.model.load_weights(self.checkpoint)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._latest |= logs
        needs_validation = any(name.startswith("val_") for name in self._names)
        is_validated = any(name.startswith("val_") for name in logs)
        if needs_validation and not is_validated and epoch + 1 < self.params["epochs"] and not self.model.stop_training:
            self._report(None)  # validation_freq skips this epoch
            return
        compiled = [inner for outer in self.model.metrics for inner in getattr(outer, "metrics", None) or [outer]]
        directions = {one.name: one._direction == "up" for one in compiled if getattr(one, "_direction", None)}
        maximize = directions | {"loss": False}
        metrics = {name: Metric(value, maximize.get(name.removeprefix("val_"))) for name, value in self._latest.items()}
        self._report(metrics, self._save)

    def _save(self, path: Path) -> None:
        if not (self._ranks and self._ranks.rank):
            self.model.save_weights(path)
