"""Every feature through every interface, at a usual size and at ten times that.

    python benchmarks/interfaces.py [--only WORD ...] [--clock cpu] [--profile]

Trials take no time, so the figures are boxwise's own. Commands run in new processes and include their start-up; other
rows are timed with their imports done. The problem is a Styblinski-Tang function of a mixed, conditional space, on
which no default was chosen. The CPU clock counts this process and its children, and not the PostgreSQL server.
"""

import argparse
import cProfile
import logging
import os
import pstats
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

import numpy as np
from lab import read, write
from stores import empty_store

import boxwise as bw

SPACE = {
    **{name: bw.Float(-5, 5) for name in "abcd"},
    "width": bw.Int(8, 512, log=True),
    "kind": bw.Choice(["plain", "wide", "deep"]),
    "decay": bw.Float(0, 1, when={"kind": "deep"}),
}
FLAGS = [f"--param={name}=-5.0..5.0" for name in "abcd"]
EPOCHS = 20
PROGRAM = f"""import sys
for epoch in range(1, {EPOCHS} + 1):
    print("loss =", sum(x**4 - 16 * x**2 + 5 * x for x in map(float, sys.argv[1:])) / 2 + 100 / epoch)"""
cleanup = ExitStack()


def loss(params):
    bumps = sum(x**4 - 16 * x**2 + 5 * x for x in (params[name] for name in "abcd")) / 2
    return bumps + 200 / params.get("width", 64) + 10 * params.get("decay", 0.5)


def cost(params):
    return params.get("width", 64) / 64


def evaluate(params):
    return bw.Result(loss(params), cost=cost(params))


def constrained(params):
    return bw.Result(loss(params), cost=cost(params), constraints={"sum": -4 - params["a"] - params["b"]})


def train(params):
    for epoch in range(1, EPOCHS + 1):
        yield bw.Result(loss(params) + 100 / epoch, cost=cost(params) / EPOCHS)


def new_study(count, **settings):
    """The budget paces the search, and is too large to end it before `count` trials."""
    return cleanup.enter_context(bw.Study(SPACE, budget=10 * count, seed=0, **settings))


def past_study(count, **settings):
    rng, trials = np.random.default_rng(0), []
    for _ in range(count):
        params = dict(zip("abcd", rng.uniform(-5, 5, 4).tolist(), strict=True))
        params |= {"width": int(8 * 64 ** rng.random()), "kind": str(rng.choice(["plain", "wide", "deep"]))}
        params |= {"decay": rng.random()} if params["kind"] == "deep" else {}
        trials.append(bw.Trial(0, params, bw.State.COMPLETE, loss(params), cost(params)))
    study = new_study(count, **settings)
    study.add_trials(trials)
    return study


def python(*arguments):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)


command = partial(python, "-m", "boxwise")

# Each case below prepares a job of the given size in an empty folder, and returns the part to be timed.


def ask_and_tell(count, database=None):
    study = new_study(count, storage=database and cleanup.enter_context(empty_store(database)))

    def job():
        for _ in range(count):
            trial = study.ask()
            study.tell(trial, evaluate(trial.params))

    return job


def optimize(count, objective=evaluate, steps=None, **how):
    return partial(new_study(count, steps=steps).optimize, objective, n_trials=count, progress=False, **how)


def load(count, database):
    past_study(count, storage=(url := cleanup.enter_context(empty_store(database))))
    return lambda: cleanup.enter_context(bw.load(url)).trials


def dask(count):
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    client = Client(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **local)
    return optimize(count, executor=cleanup.enter_context(client))


def import_sheet(count, name, importer=bw.import_trials):
    bw.export_trials(past_study(count), name)
    return partial(importer, name)


def stored(count, *arguments):
    past_study(count, storage="study.db").close()
    return partial(command, *arguments)


def run(count, *flags):
    search = ["run", "--minimize=loss", *FLAGS, f"--n-trials={count}", "--storage=study.db", "--seed=0", "--quiet"]
    return partial(command, *search, *flags, "--", sys.executable, "-S", "-c", PROGRAM, "{a}", "{b}", "{c}", "{d}")


def suggest(count):
    """The second batch of a campaign."""
    points = np.random.default_rng(0).uniform(-5, 5, (count, 4)).round(3).tolist()
    write(Path("pool.csv"), [dict(zip("abcd", point, strict=True)) | {"price": 6 + point[0]} for point in points])
    record(10, "--candidates=pool.csv")()
    return partial(command, "suggest", "study.db", "-o", "next.xlsx")


def record(count, *choices):
    command("suggest", "study.db", "--minimize=loss", *(choices or FLAGS), "-n", count, "--seed=0", "-o", "batch.csv")
    rows = read(sheet := Path("batch.csv"))
    write(sheet, [row | {"loss": loss({name: float(row[name]) for name in "abcd"})} for row in rows])
    return partial(command, "record", "study.db", sheet)


def bench(count):
    return partial(command, "bench", "uniform", "--problem=branin", "--policy=pbgi", "--jobs=1", f"--seeds={count}")


def in_optuna(count, pruning=False):
    import optuna

    from boxwise.integrations.optuna import BoxwisePruner, BoxwiseSampler

    def objective(trial):
        for name in "abcd":
            trial.suggest_float(name, -5, 5)
        trial.suggest_int("width", 8, 512, log=True)
        if trial.suggest_categorical("kind", ["plain", "wide", "deep"]) == "deep":
            trial.suggest_float("decay", 0, 1)
        for epoch, step in enumerate(train(trial.params) if pruning else ()):
            trial.report(step.value, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return step.value if pruning else loss(trial.params)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = BoxwiseSampler(seed=0, budget=10 * count, cost=cost)
    study = optuna.create_study(sampler=sampler, pruner=BoxwisePruner(steps=EPOCHS) if pruning else None)
    return partial(study.optimize, objective, n_trials=count)


def in_sklearn(count):
    from sklearn.datasets import make_regression
    from sklearn.linear_model import ElasticNet

    from boxwise.integrations.sklearn import BoxwiseSearchCV

    space = {"alpha": bw.Float(1e-3, 10, log=True), "l1_ratio": bw.Float(0.05, 1), "fit_intercept": [True, False]}
    search = BoxwiseSearchCV(ElasticNet(), space, n_iter=count, random_state=0)
    return partial(search.fit, *make_regression(100, 30, noise=50, random_state=0))


CASES = [  # the job, what its size counts, the usual size, and the case
    ("`ask` and `tell`", "trials", 50, ask_and_tell),
    ("`ask` and `tell`, SQLite", "trials", 50, partial(ask_and_tell, database="sqlite")),
    ("`ask` and `tell`, PostgreSQL", "trials", 50, partial(ask_and_tell, database="postgres")),
    ("`optimize`", "trials", 50, optimize),
    ("`optimize`, 2 workers", "trials", 50, partial(optimize, workers=2)),
    ("`optimize`, Dask", "trials", 50, dask),
    ("`optimize`, steps", "runs", 50, partial(optimize, objective=train, steps=EPOCHS)),
    ("`optimize`, constraints", "trials", 50, partial(optimize, objective=constrained)),
    ("`ask_batch` after 100 trials", "in the batch", 8, lambda count: partial(past_study(100).ask_batch, count)),
    ("`forecast`", "trials", 200, lambda count: partial(past_study(count).forecast, count)),
    ("`report`", "trials", 200, lambda count: past_study(count).report),
    ("`load`, SQLite", "trials", 1000, partial(load, database="sqlite")),
    ("`load`, PostgreSQL", "trials", 1000, partial(load, database="postgres")),
    ("`export_trials`, CSV", "trials", 1000, lambda count: partial(bw.export_trials, past_study(count), "a.csv")),
    ("`import_trials`, CSV", "trials", 1000, partial(import_sheet, name="a.csv")),
    ("`export_trials`, Optuna database", "trials", 200, lambda n: partial(bw.export_trials, past_study(n), "a.db")),
    ("`export_trials`, Optuna journal", "trials", 200, lambda n: partial(bw.export_trials, past_study(n), "a.log")),
    ("`import_trials`, Optuna database", "trials", 200, partial(import_sheet, name="a.db")),
    ("`BoxwiseSampler`", "trials", 50, in_optuna),
    ("`BoxwisePruner`", "trials", 50, partial(in_optuna, pruning=True)),
    ("`BoxwiseSearchCV`, with its fits", "candidates", 30, in_sklearn),
]
COMMANDS = [
    ("`boxwise run`", "trials", 30, run),
    ("`boxwise run --steps`", "runs", 30, lambda count: run(count, f"--steps={EPOCHS}")),
    ("`boxwise status`", "trials", 200, lambda count: stored(count, "status", "study.db")),
    ("`boxwise report`", "trials", 200, lambda count: stored(count, "report", "study.db")),
    ("`boxwise suggest`", "candidates", 2000, suggest),
    ("`boxwise record`", "rows", 10, record),
    ("`boxwise export`, xlsx", "trials", 1000, lambda count: stored(count, "export", "study.db", "a.xlsx")),
    ("`boxwise import`, xlsx", "trials", 1000, lambda n: import_sheet(n, "a.xlsx", partial(command, "import", "b.db"))),
    ("`boxwise bench`, one policy", "seeds", 2, bench),
]
STARTS = {
    "`boxwise --help`": ["-m", "boxwise", "--help"],
    "`import boxwise`": ["-c", "import boxwise"],
    "`import boxwise` and a first `ask`": ["-c", "import boxwise as bw; bw.Study({'x': bw.Float(0, 1)}).ask()"],
}
CLOCKS = {"wall": time.perf_counter, "cpu": lambda: sum(os.times()[:4])}


def seconds(case, size, clock, profile=None):
    with tempfile.TemporaryDirectory() as folder, chdir(folder), cleanup:
        job = case(size)
        began = clock()
        profile.runcall(job) if profile else job()
        return clock() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="the rows whose names hold one")
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    parser.add_argument("--profile", action="store_true", help="of this process, at the larger size")
    options = parser.parse_args()
    clock = CLOCKS[options.clock]

    print("| Job | Usual size | Seconds | At 10 times the size | Growth |\n|---|---|--:|--:|--:|")
    for row in CASES + COMMANDS:
        name, unit, size, case = row
        if not any(word in name for word in options.only):
            continue
        if row in CASES:
            seconds(case, min(size, 20), clock)  # for its imports
        profile = cProfile.Profile(time.process_time) if options.profile else None
        usual, large = seconds(case, size, clock), seconds(case, 10 * size, clock, profile)
        print(f"| {name} | {size:,} {unit} | {usual:.2f} | {large:.2f} | {large / max(usual, 0.01):.0f}x |", flush=True)
        if profile:
            pstats.Stats(profile).sort_stats("cumulative").print_stats(45)
    for name, arguments in STARTS.items():
        if any(word in name for word in options.only):
            times = [seconds(lambda given: partial(python, *given), arguments, clock) for _ in range(5)]
            print(f"| {name} | median of 5 | {np.median(times):.2f} | | |")


if __name__ == "__main__":
    main()
