"""A callback that logs each trial to Weights & Biases."""

import os
from collections.abc import Sequence
from pathlib import Path

from boxwise.errors import InputError, require
from boxwise.history.trials import State
from boxwise.integrations.tracker import TrackedTrial, TrackerCallback, optional_text

require("wandb", "boxwise.integrations.wandb", "wandb")

import wandb  # noqa: E402

__all__ = ["WandbCallback"]


class WandbCallback(TrackerCallback):
    """Log each trial as a Weights & Biases run, with its params, results, cost and learning curve.

    Give it to `optimize`, `minimize` or `maximize` in `callbacks`. It leaves your own `wandb.run` alone. W&B's
    environment variables apply, such as `WANDB_MODE=offline`.

    Parameters
    ----------
    project : str, optional
        The project. By default it is `WANDB_PROJECT`, or else `"boxwise"`.
    entity : str, optional
        The team or user that owns the project.
    group : str, optional
        The group of the runs. By default it is `WANDB_RUN_GROUP`, or else each study is a group.
    tags : list of str, optional
        More tags for each run.
    dir : str or Path, optional
        The folder for W&B's local files.

    Examples
    --------
    >>> import boxwise as bw
    >>> from boxwise.integrations.wandb import WandbCallback
    >>> callbacks = [WandbCallback("tuning")]  # for bw.minimize(...)
    """

    _TRACKER = "W&B"

    def __init__(
        self,
        project: str | None = None,
        *,
        entity: str | None = None,
        group: str | None = None,
        tags: Sequence[str] = (),
        dir: str | Path | None = None,
    ) -> None:
        super().__init__()
        if not (isinstance(tags, list | tuple) and all(isinstance(tag, str) for tag in tags)):
            raise InputError(f"tags is {tags!r:.60}; give a list of texts, such as ['v2']")
        self._project = optional_text("project", project) or os.environ.get("WANDB_PROJECT") or "boxwise"
        self._group = optional_text("group", group) or os.environ.get("WANDB_RUN_GROUP")
        self._entity, self._tags, self._dir = optional_text("entity", entity), tags, dir
        wandb.setup()  # starts W&B's helper process now, since Ctrl-C kills those that start during a search

    def _write(self, trial: TrackedTrial) -> None:
        # What W&B would record of this process is not about the trial, and the command line or output may hold secrets.
        settings = wandb.Settings(
            console="off",
            silent=True,
            save_code=False,
            disable_git=True,
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
        )
        run = wandb.init(
            self._entity,
            self._project,
            self._dir,
            id=f"{trial.study}-{trial.number}",
            name=trial.name,
            group=self._group or trial.study,
            job_type="trial",
            tags=[*self._tags, str(trial.state)],
            config=trial.params,
            allow_val_change=True,
            resume="allow",
            reinit="create_new",
            settings=settings,
        )
        try:
            first = run.step  # above 0 if the run is resumed
            for step, value in trial.curve:
                if step >= first:
                    run.log({trial.curve_name: value}, step, commit=True)
            details = {"study": trial.study} | trial.details
            run.summary.update(trial.metrics | {f"boxwise/{name}": value for name, value in details.items()})
        finally:
            run.finish(int(trial.state == State.FAILED))
