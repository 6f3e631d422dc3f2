"""Smooth functions at equal costs and trial counts, where only the precision of the search matters."""

import numpy as np
from functions import ackley, cone, levy, rosenbrock
from output import write_table
from runs import Run, complete, saved
from tuners import TUNERS, Budget, selected, silence

import boxwise as bw

PROBLEMS = {  # the function, its parameters, how many of them matter, and the trials
    "cone-3": (cone, 3, 3, 40),
    "rosenbrock-4": (rosenbrock, 4, 4, 60),
    "levy-8": (levy, 8, 8, 80),
    "ackley-16": (ackley, 16, 16, 120),
    "cone-5-of-30": (cone, 30, 5, 100),
    "levy-5-of-30": (levy, 30, 5, 100),
    "rosenbrock-5-of-30": (rosenbrock, 30, 5, 100),
}


def measure(run):
    """Each seed moves the optimum. In the `edges` protocol, half of its coordinates lie on a bound."""
    silence()
    function, d, relevant, trials = PROBLEMS[run.task]
    optimum = np.random.default_rng(run.seed).uniform(0.15, 0.85, relevant)
    if run.protocol == "edges":
        optimum[::2] = optimum[::2].round()
    space = {f"x{i}": bw.Float(0, 1) for i in range(d)}
    tuner, losses = TUNERS[run.tuner](space, run.seed, Budget(trials, trials)), []
    while len(losses) < trials and (params := tuner.ask()):
        losses.append(float(function(np.array([params[name] for name in space])[:relevant] - optimum)))
        tuner.tell(losses[-1], 1.0)
    return {"regret": min(losses)}


def main(options):
    folder, protocol = options.out / "smooth", "edges" if options.edges else "inside"
    runs = [
        Run(task, tuner, protocol, PROBLEMS[task][-1], seed)
        for seed in range(options.first_seed, options.first_seed + options.seeds)
        for task in options.task or PROBLEMS
        for tuner in selected(options)
    ]
    complete(measure, runs, folder, options)
    records = saved(folder)
    rows = [
        {"problem": task, "trials": trials}
        | {
            tuner: np.median([record["regret"] for record in records[key]])
            for tuner in TUNERS
            if (key := (task, tuner, protocol, trials)) in records
        }
        for task, (*_, trials) in PROBLEMS.items()
    ]
    print("Median regret")
    write_table([row for row in rows if row.keys() & TUNERS], folder / f"{protocol}.csv")
