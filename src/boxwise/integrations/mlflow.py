"""A callback that logs each trial to MLflow."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from boxwise.errors import InputError, require
from boxwise.history.masking import masked_data
from boxwise.history.trials import State
from boxwise.integrations.tracker import TrackedTrial, TrackerCallback, optional_text

require("mlflow", "boxwise.integrations.mlflow", "mlflow")

import mlflow  # noqa: E402
from mlflow.entities import Metric, Param, RunTag, ViewType  # noqa: E402

__all__ = ["MLflowCallback"]

_STATUS = {State.COMPLETE: "FINISHED", State.FAILED: "FAILED", State.PAUSED: "KILLED", State.LOST: "KILLED"}
_MAX_NAME, _MAX_TEXT = 250, 5000  # characters that every MLflow store takes


class MLflowCallback(TrackerCallback):
    """Log each trial as an MLflow run, with its params, results, cost and learning curve.

    Give it to `optimize`, `minimize` or `maximize` in `callbacks`. If it is made inside `mlflow.start_run()`, the
    trials are nested under that run.

    Parameters
    ----------
    experiment : str, optional
        The experiment's name. It is created if needed. By default it is that of the active run, of
        `mlflow.set_experiment` or of `MLFLOW_EXPERIMENT_NAME`, or else `"boxwise"`.
    tracking_uri : str, optional
        The server or store. By default it is MLflow's current one, as from `MLFLOW_TRACKING_URI`.
    tags : dict, optional
        More tags for each run.

    Examples
    --------
    >>> import boxwise as bw
    >>> from boxwise.integrations.mlflow import MLflowCallback
    >>> callbacks = [MLflowCallback("tuning", tracking_uri="sqlite:///mlflow.db")]  # for bw.minimize(...)
    """

    _TRACKER = "MLflow"

    def __init__(
        self, experiment: str | None = None, *, tracking_uri: str | None = None, tags: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        if not isinstance(tags, Mapping | None):
            raise InputError(f"tags is a {type(tags).__name__}; give a dict, such as {{'data': 'v2'}}")
        self._uri = optional_text("tracking_uri", tracking_uri) or mlflow.get_tracking_uri()
        self._tags = masked_data(dict(tags or {}))
        self._experiment = optional_text("experiment", experiment) or os.environ.get("MLFLOW_EXPERIMENT_NAME")
        self._experiment_id: str | None = None
        if experiment is None and self._uri == mlflow.get_tracking_uri():
            self._experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")  # set_experiment sets it
            if parent := mlflow.active_run():
                self._experiment_id, self._tags["mlflow.parentRunId"] = parent.info.experiment_id, parent.info.run_id

    def _write(self, trial: TrackedTrial) -> None:
        client, started, ended = mlflow.MlflowClient(self._uri), int(trial.started * 1000), int(trial.ended * 1000)
        self._experiment_id = self._experiment_id or _find_or_create(client, self._experiment or "boxwise")
        identity = {"boxwise.study": trial.study, "boxwise.number": str(trial.number)}
        query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in identity.items())
        found = client.search_runs([self._experiment_id], query, ViewType.ACTIVE_ONLY, 1)
        run = found[0] if found else client.create_run(self._experiment_id, started, identity, trial.name)
        # The steps that the run has are counted last, so that a batch that fails halfway is sent again.
        logged, tags = int(run.data.tags.get("boxwise.steps", 0)), dict(self._tags)
        tags |= {f"boxwise.{name}": value for name, value in trial.details.items()}
        metrics = [Metric(_name(trial.curve_name), value, ended, step) for step, value in trial.curve if step > logged]
        metrics += [
            Metric(_name(name), value, ended, 0)
            for name, value in trial.metrics.items()
            if run.data.metrics.get(_name(name)) != value
        ]
        params = {_name(name): _text(value) for name, value in trial.params.items()}
        client.log_batch(
            run.info.run_id,
            metrics,
            [Param(name, value) for name, value in params.items() if name not in run.data.params],
            [RunTag(_name(name), _text(value)) for name, value in tags.items()],
            synchronous=True,
        )
        if trial.curve:
            client.set_tag(run.info.run_id, "boxwise.steps", trial.curve[-1][0], synchronous=True)
        client.set_terminated(run.info.run_id, _STATUS[trial.state], ended)


def _find_or_create(client: Any, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    return str(experiment.experiment_id if experiment else client.create_experiment(name))


def _name(name: object) -> str:
    """MLflow takes only some characters, and no name that reads as an unusual path."""
    parts = re.sub(r"[^\w./ -]", "_", str(name)).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:_MAX_NAME]


def _text(value: object) -> str:
    return (json.dumps(value, default=str) if isinstance(value, dict) else str(value))[:_MAX_TEXT]
