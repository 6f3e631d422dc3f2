"""The CPU time to log a trial to MLflow and W&B. docs/benchmarks/speed.md has the figures. Nothing is contacted.

python benchmarks/trackers.py
"""

import os
import tempfile
from contextlib import chdir

import psutil

import boxwise as bw

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
STEPS = 50


def cpu_seconds():
    process = psutil.Process()
    return sum(sum(one.cpu_times()[:2]) for one in [process, *process.children()])


def milliseconds(callback, count):
    study = bw.Study({"x": bw.Float(0, 1)}, steps=STEPS, policy="random")
    for _ in range(count):
        study.tell(study.ask(), [1 / step for step in range(1, STEPS + 1)], [1] * STEPS)
    began = cpu_seconds()
    callback.log(study)
    return (cpu_seconds() - began) / count * 1e3


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        mlflow = bw.integrations.mlflow.MLflowCallback(tracking_uri=f"sqlite:///{folder}/mlflow.db")
        for callback in (mlflow, bw.integrations.wandb.WandbCallback(dir=folder)):
            milliseconds(callback, 1)  # the first creates the store
            print(type(callback).__name__, *(f"{n} trials: {milliseconds(callback, n):.0f} ms" for n in (20, 200)))
