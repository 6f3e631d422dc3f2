"""The gains that boxwise predicts for its trials, summed, over those that arrive. It picks among a table's rows."""

from functools import partial

import numpy as np
from output import write_table
from replay import Replay
from runs import Run, complete, saved
from scores import estimate, with_interval
from tuners import Boxwise, Budget

import boxwise as bw
from boxwise.bench.problems import find_tables, make

BUDGET = 30  # in mean trials
PHASES = {"trials 1-20": slice(20), "later": slice(20, None)}
SAMPLES = ["gp:d=2,lengthscale=0.1", "gp:d=4,lengthscale=0.3", "gp:d=8,lengthscale=0.5"]


def measure(folder, run):
    """For each trial that the model chose, the gain that it predicted and the one that came."""
    if run.task in SAMPLES:
        problem, scale = make(run.task, run.seed), 1.0
        settings = {"cost": problem.known_cost, "budget": 11 * BUDGET, "seed": run.seed}  # a mean trial costs 11
        study = bw.minimize(lambda params: -problem.evaluate(params).value, problem.space, progress=False, **settings)
    else:
        table = Replay(folder / f"{run.task}.csv")
        tuner = Boxwise(table.pool, run.seed, Budget(BUDGET * table.cost.mean(), BUDGET), cost="cost")
        table.pick(tuner)
        study, scale = tuner.study, table.scale
    bests = np.minimum.accumulate([trial.value for trial in study.trials])
    predicted = np.array([trial.expected_gain or 0.0 for trial in study.trials])
    realised = -np.diff(bests, prepend=bests[0]) * (predicted > 0)
    return {"predicted": (predicted / scale).tolist(), "realised": (realised / scale).tolist()}


def main(options):
    source = options.folder.resolve()
    folder, families = options.out / f"calibration-{source.name}", {sample: [sample] for sample in SAMPLES}
    for path in find_tables(source):
        families.setdefault(path.parent.name, []).append(path.relative_to(source).with_suffix("").as_posix())
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [Run(task, "boxwise", "known", BUDGET, s) for s in seeds for tasks in families.values() for task in tasks]
    complete(partial(measure, source), runs, folder, options)
    records = saved(folder)

    def total(family, field, phase):
        runs_by_task = [records[task, "boxwise", "known", BUDGET] for task in families[family]]
        return np.mean([estimate([sum(run[field][phase]) for run in runs]) for runs in runs_by_task], axis=0)

    def ratio(group, phase):
        predicted, realised = (sum(total(one, field, phase) for one in group) for field in ("predicted", "realised"))
        return with_interval(predicted / np.maximum(realised, 1e-12))

    groups = {"all tables": families.keys() - SAMPLES, "all samples": SAMPLES} | {name: [name] for name in families}
    rows = [
        {"": name} | {label: ratio(group, phase) for label, phase in PHASES.items()} for name, group in groups.items()
    ]
    print("Predicted gain over realised gain")
    write_table(rows, folder / "calibration.csv")
