"""A callback that lets a study pause, resume and drop a Lightning `Trainer`."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from boxwise.errors import require
from boxwise.execution.current_trial import CurrentTrial, current_trial
from boxwise.integrations.ranks import torch_ranks
from boxwise.integrations.training import Metric, MetricReporter

# Lightning is published under two names, and a Trainer takes only callbacks of its own package.
# One that the program does not use must not be imported: it would take over the other's logging.
_INSTALLED = [name for name in ("lightning.pytorch", "pytorch_lightning") if find_spec(name.partition(".")[0])]
if not _INSTALLED:
    require("lightning", "boxwise.integrations.lightning", "lightning")
_USED = [name for name in _INSTALLED if name in sys.modules] or _INSTALLED[:1]
_CALLBACKS: list[Any] = [import_module(name).Callback for name in _USED]

__all__ = ["BoxwiseCallback"]


class BoxwiseCallback(MetricReporter, *_CALLBACKS):  # type: ignore[misc]
    """Report a logged metric after each epoch, or after each validation if `val_check_interval` is set.

    To resume from checkpoints, give `fit` the argument `ckpt_path=callback.checkpoint`.

    Parameters
    ----------
    metric : str or dict
        The name that the module logs, such as `"val_loss"`.
        With several objectives, give a dict from each objective to its metric.
    trial : CurrentTrial, optional
        The trial to report to. Give it only in a process that the objective has started.

    Examples
    --------
    >>> import lightning
    >>> from boxwise.integrations.lightning import BoxwiseCallback
    >>> trainer = lightning.Trainer(max_epochs=20, callbacks=[BoxwiseCallback("val_loss")])
    """

    _FILE = "last.ckpt"

    def __init__(self, metric: str | Mapping[str, str], *, trial: CurrentTrial | None = None) -> None:
        super().__init__(metric, trial=trial)
        self._starts: dict[int, tuple[int, int]] = {}  # the first epoch and optimizer step of each trainer
        if self._trial.runs_here and "LOCAL_RANK" not in os.environ:
            os.environ.pop("MASTER_PORT", None)  # Lightning leaves it set, and a paused run may still be using it

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "fit":
            self._ranks = torch_ranks(self._trial)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._starts[id(trainer)] = trainer.current_epoch, trainer.global_step

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        is_training = trainer.state.fn == "fit" and not trainer.sanity_checking
        if is_training and _validates_within_epochs(trainer) and trainer.global_step > self._starts[id(trainer)][1]:
            with _progress_bar_hidden(trainer):
                self._report(_metrics(trainer), trainer.save_checkpoint)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        # Only now has the last epoch been through the module's own hook, early stopping and ModelCheckpoint.
        is_stale = trainer.enable_validation and trainer.current_epoch % (trainer.check_val_every_n_epoch or 1)
        self._report_epoch(trainer, None if is_stale else _metrics(trainer))

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._report_epoch(trainer, _metrics(trainer))

    def _report_epoch(self, trainer: Any, metrics: dict[str, Metric] | None) -> None:
        if not _validates_within_epochs(trainer) and trainer.current_epoch > self._starts[id(trainer)][0]:
            with _progress_bar_hidden(trainer):
                self._report(metrics, partial(_save_between_epochs, trainer))


@contextmanager
def _progress_bar_hidden(trainer: Any) -> Iterator[None]:
    """Rich's bars share one console and redirect the output, so they must end in the order in which they began."""
    live = getattr(getattr(trainer.progress_bar_callback, "progress", None), "live", None)
    if not (live and live.is_started and current_trial().steps):
        yield
        return
    was_transient, live.transient = live.transient, True
    live.stop()
    yield
    live.transient = was_transient
    live.start()


def _save_between_epochs(trainer: Any, path: Path) -> None:
    """Lightning already counts the next epoch as ready, and would take the last one's batches for its own."""
    counts = trainer.fit_loop.epoch_progress.total, trainer.fit_loop.epoch_progress.current
    ready = [count.ready for count in counts]
    try:
        for count in counts:
            count.ready = count.started
        trainer.save_checkpoint(path)
    finally:
        counts[0].ready, counts[1].ready = ready


def _validates_within_epochs(trainer: Any) -> bool:
    interval = trainer.val_check_interval
    return bool(trainer.enable_validation) and not (isinstance(interval, float) and interval == 1)


def _metrics(trainer: Any) -> dict[str, Metric]:
    monitors = [*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks]
    maximize = {one.monitor: one.mode == "max" for one in monitors if getattr(one, "monitor", None)}
    return {name: Metric(value, maximize.get(name)) for name, value in trainer.callback_metrics.items()}
