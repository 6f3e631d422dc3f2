"""What `current_trial().report` costs when it needs no decision. docs/benchmarks/speed.md has the figures.

python benchmarks/report_call.py

Times are CPU time of the whole process, from the first report to the last, so a busy machine changes them little.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import boxwise as bw

STEPS = 2000


def plain():
    return lambda value: bw.current_trial().report(value)


def with_extras():
    return lambda value: bw.current_trial().report(np.float32(value), cost=1.0, stderr=0.1)


def with_save():
    trial = bw.current_trial()
    trial.start_at(0)
    return lambda value: trial.report(value, save=lambda: None)


def with_checkpoint():
    """Without `save`, boxwise must look at the folder after each step to learn which step it holds."""
    trial = bw.current_trial()
    (trial.checkpoint / "state").write_text(str(trial.step))
    return trial.report


def xgboost_callback():
    from boxwise.integrations.xgboost import BoxwiseCallback

    callback = BoxwiseCallback("valid-logloss")
    return lambda value: callback.after_iteration(None, 0, {"valid": {"logloss": [value]}})


def microseconds(make, **options):
    def train(params):
        report, began = make(), time.process_time()
        for step in range(1, STEPS + 1):
            report(1 / step)
        return (time.process_time() - began) / STEPS * 1e6

    with (
        tempfile.TemporaryDirectory() as folder,
        bw.Study({"x": bw.Int(0, 4)}, steps=STEPS, storage=Path(folder, "a.db")) as study,
    ):
        for x in range(5):
            study.enqueue({"x": x})  # an enqueued run is never paused
        study.optimize(train, progress=False, **options)
        return statistics.median(trial.value for trial in study.trials)


if __name__ == "__main__":
    for make in (plain, with_extras, with_save, with_checkpoint, xgboost_callback):
        here, worker = microseconds(make), microseconds(make, timeout="1h")
        print(f"{make.__name__}: {here:.1f} us in this process, {worker:.1f} us in a worker")
