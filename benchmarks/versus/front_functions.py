"""ZDT1 and DTLZ2 at equal costs and trial counts. Regret is the missing share of the true front's hypervolume."""

import moocore
import numpy as np
from front_problems import FUNCTIONS, REFERENCE, TUNERS
from output import write_table
from runs import Run, complete, saved
from scores import estimate, with_interval
from tuners import Budget, silence

import boxwise as bw

TRIALS = 60


def measure(run):
    silence()
    function, k, d, whole = FUNCTIONS[run.task]
    space = {f"x{i}": bw.Float(0, 1) for i in range(d)}
    tuner, losses = TUNERS[run.tuner](space, run.seed, Budget(run.amount, run.amount), k), []
    while len(losses) < run.amount and (params := tuner.ask()):
        losses.append([float(loss) for loss in function(np.array([params[name] for name in space]))])
        tuner.tell(losses[-1], 1.0)
    return {"regret": 1 - moocore.hypervolume(losses, ref=[REFERENCE] * k) / whole}


def main(options):
    folder, tuners = options.out / "front-functions", options.tuner or TUNERS
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [Run(task, tuner, "front", TRIALS, seed) for seed in seeds for task in FUNCTIONS for tuner in tuners]
    complete(measure, runs, folder, options)
    records = saved(folder)
    rows = [
        {"tuner": tuner, "seeds": min(map(len, groups.values()))}
        | {task: with_interval(estimate([record["regret"] for record in group]), 3) for task, group in groups.items()}
        for tuner in TUNERS
        if all((groups := {task: records.get((task, tuner, "front", TRIALS)) for task in FUNCTIONS}).values())
    ]
    print(f"Mean regret after {TRIALS} trials")
    write_table(rows, folder / "regret.csv")
