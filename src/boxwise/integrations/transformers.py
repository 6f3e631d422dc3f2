"""A callback that lets a study pause, resume and drop a Hugging Face `Trainer`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from boxwise.errors import TrialError, require
from boxwise.execution.current_trial import CurrentTrial
from boxwise.integrations.ranks import torch_ranks
from boxwise.integrations.training import Metric, MetricReporter

require("transformers", "boxwise.integrations.transformers", "transformers")
require("accelerate", "boxwise.integrations.transformers", "transformers")

from accelerate.state import AcceleratorState, GradientState, PartialState  # noqa: E402
from transformers import TrainerCallback  # noqa: E402
from transformers.trainer_utils import get_last_checkpoint  # noqa: E402

__all__ = ["BoxwiseCallback"]


class BoxwiseCallback(MetricReporter, TrainerCallback):  # type: ignore[misc]
    """Report a metric after each evaluation during training.

    In a study with steps, the `Trainer` writes to `trial-N` inside its `output_dir`, so that runs which take turns do
    not load each other's checkpoints. To resume from checkpoints, call
    `trainer.train(resume_from_checkpoint=callback.checkpoint)`. The `Trainer` then saves at each evaluation, and
    `output_dir` becomes the trial's checkpoint folder.

    Parameters
    ----------
    metric : str or dict
        The name of an evaluation metric, such as `"eval_loss"`. The prefix `eval_` is optional.
        With several objectives, give a dict from each objective to its metric.
    trial : CurrentTrial, optional
        The trial to report to. Give it only in a process that the objective has started.

    Examples
    --------
    >>> from boxwise.integrations.transformers import BoxwiseCallback
    >>> callbacks = [BoxwiseCallback("eval_loss")]  # for Trainer(..., callbacks=callbacks)
    """

    def __init__(self, metric: str | Mapping[str, str], *, trial: CurrentTrial | None = None) -> None:
        super().__init__(metric, trial=trial)
        self._starts: dict[int, int] = {}  # the first optimizer step of each training

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        trial = self._trial
        self._ranks, self._starts[id(state)] = torch_ranks(trial), state.global_step
        if args.eval_strategy == "no":
            trial.send(TrialError("eval_strategy is 'no', so there is no metric; give 'epoch' or 'steps'", fatal=True))
        if trial.steps and self._resumes:
            args.output_dir, args.save_total_limit = str(trial.checkpoint), args.save_total_limit or 1
        elif trial.steps and args.save_strategy != "no" and not Path(args.output_dir).is_relative_to(trial.folder):
            args.output_dir = str(Path(args.output_dir, f"trial-{trial.number}"))

    def on_evaluate(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if self._resumes and self._trial.steps and state.global_step > self._starts.get(id(state), state.global_step):
            control.should_save = True

    def on_step_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        # Only now has the last step been evaluated on every data set, and saved.
        logs = takewhile(lambda log: log["step"] == state.global_step, reversed(state.log_history))
        values = {name: value for log in logs for name, value in log.items() if name.startswith("eval_")}
        if values and state.global_step > self._starts[id(state)]:
            best = f"eval_{(args.metric_for_best_model or '').removeprefix('eval_')}"
            maximize = {best: args.greater_is_better, "eval_loss": False}
            with _own_accelerator_state():
                self._report({name: Metric(value, maximize.get(name)) for name, value in values.items()})

    def on_train_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self.on_step_begin(args, state, control)
        del self._starts[id(state)]

    def _saved_path(self) -> Path:
        return Path(get_last_checkpoint(self._trial.checkpoint))


@contextmanager
def _own_accelerator_state() -> Iterator[None]:
    """Accelerate keeps its settings and its active data loader once for each process, and another run replaces them."""
    kept = [(kind._shared_state, dict(kind._shared_state)) for kind in (PartialState, AcceleratorState, GradientState)]
    GradientState._shared_state.clear()
    try:
        yield
    finally:
        for shared, own in kept:
            shared.clear()
            shared.update(own)
