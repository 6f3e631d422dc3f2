"""The time of ask plus tell with several objectives, beside Optuna's GPSampler, from the same 100 trials."""

import time

import numpy as np
from front_problems import TUNERS, dtlz2
from output import write_table
from tuners import Budget, silence

import boxwise as bw

PAST, DIMENSIONS = 100, 6
TIMED = {
    "boxwise": 20,
    "optuna-gp": 5,
}  # boxwise refits now and then, so its history must grow by enough to pay for that


def seconds_per_trial(tuner, k, count):
    total = 0.0
    for step in range(count + 1):
        start = time.perf_counter()
        params = tuner.ask()
        tuner.tell(evaluate(params, k), 1 + params["x0"])
        total += (time.perf_counter() - start) * (step > 0)  # the first one loads modules
    return total / count


def evaluate(params, k):
    return [float(loss) for loss in dtlz2(np.array([params[name] for name in sorted(params)]), k)]


def main(options):
    """The past trials are those of a real search, whose front is far larger than that of random ones."""
    silence()
    space, rows = {f"x{i}": bw.Float(0, 1) for i in range(DIMENSIONS)}, []
    for k in (2, 3, 4):
        tuners = {name: TUNERS[name](space, 0, Budget(4 * PAST, 2 * PAST), k) for name in TIMED}
        seconds_per_trial(tuners["boxwise"], k, PAST - 1)
        study = tuners["boxwise"].study
        for trial in study.trials:
            tuners["optuna-gp"].add(trial.params, list(trial.values.values()))
        row = {"objectives": k, "on the front": len(study.best_trials)}
        row |= {name: 1e3 * seconds_per_trial(tuners[name], k, count) for name, count in TIMED.items()}
        rows.append(row | {"ratio": row["optuna-gp"] / row["boxwise"]})
    print("Milliseconds for each trial")
    options.out.mkdir(parents=True, exist_ok=True)
    write_table(rows, options.out / "front-speed.csv")
