"""How the search scales with the number of workers.

python benchmarks/workers.py busy                  real processes on trials that sleep: the share of time in trials
python benchmarks/workers.py speedup [--tables DIR]   a simulated clock: how much sooner the same regret is reached
python benchmarks/workers.py steps                 the loop's own time for each step of a generator
"""

import argparse
import heapq
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import boxwise as bw
from boxwise.bench.problems.tables import find_tables

sys.path.insert(0, str(Path(__file__).with_name("versus")))
import functions
from replay import Replay
from tables import family_mean

FUNCTIONS = {"levy": 4, "ackley": 5, "rosenbrock": 4, "cone": 6}  # and their dimensions
DIVISORS = (8, 5, 3)  # of the sequential wall time


def busy(options):
    """With `--cost 1` the trials report their cost, and are not timed."""
    cost = options.cost or None  # `options` refers to this module, which each worker would then load with NumPy

    def objective(params):
        began = time.time()
        time.sleep(1)
        value = sum((x - 0.3) ** 2 for x in params.values())
        return bw.Result(value, cost=cost, notes={"span": [began, time.time()]})

    space = dict.fromkeys("abcdef", bw.Float(0, 1))
    with tempfile.TemporaryDirectory() as folder:
        study = bw.Study(space, budget=f"{options.workers * options.seconds}s", seed=0, storage=Path(folder, "a.db"))
        began, cpu = time.time(), time.process_time()
        study.optimize(objective, workers=options.workers, progress=False)
        wall, cpu = time.time() - began, time.process_time() - cpu
        spans = np.array([trial.notes["span"] for trial in study.trials])
        study.close()
    first, last = spans[:, 0].min(), spans[:, 0].max()
    steady = np.diff(spans.clip(first, last)).sum() / (last - first)
    print(f"{len(spans)} trials in {wall:.1f} s, with {cpu / len(spans) * 1e3:.1f} ms of the parent's CPU for each")
    print(f"busy {steady / options.workers:.1%} from the first trial's start to the last one's")
    print(f"busy {np.diff(spans).sum() / wall / options.workers:.1%} of the whole call, with start-up and the tail")


class Function:
    """Shifted at random, with a cost that varies tenfold across the box. Regret is relative to the median value."""

    def __init__(self, name, seed):
        rng, dimensions = np.random.default_rng(seed), FUNCTIONS[name]
        self.function, self.centre = getattr(functions, name), rng.uniform(0.2, 0.8, dimensions)
        self.space = {f"x{i}": bw.Float(0, 1) for i in range(dimensions)}
        sample = rng.random((500, dimensions))
        self.scale = np.median([self.function(x - self.centre) for x in sample])
        self.mean_cost = np.mean(10 ** sample[:, :2].mean(axis=1))

    def run(self, params):
        x = np.array(list(params.values()))
        loss = self.function(x - self.centre)
        return params, loss, 10 ** x[:2].mean(), min(loss / self.scale, 1)


class Measured:
    def __init__(self, path):
        self.table, self.tried = Replay(path), []
        self.space, self.mean_cost = self.table.space, self.table.cost.mean()

    def run(self, params):
        table = self.table
        self.tried.append(row := table.nearest(params, self.tried))
        return table.rows[row], table.loss[row], table.cost[row], table.regret[row]


def simulate(problem, seed, workers, wall):
    """The regret at `wall`, in mean trials. A trial's cost is its duration, and one that ends later does not count."""
    wall *= problem.mean_cost
    study, running, now, best = bw.Study(problem.space, budget=workers * wall, seed=seed), [], 0.0, 1.0
    while best > 0:
        while len(running) < workers and (trial := study.ask()):
            params, loss, cost, regret = problem.run(trial.params)
            heapq.heappush(running, (now + cost, trial.number, params, loss, cost, regret))
        if not running or running[0][0] > wall:
            break
        now, number, params, loss, cost, regret = heapq.heappop(running)
        study.tell(number, loss, cost, params=params)
        best = min(best, regret)
    return best


def speedup(options):
    if options.tables:
        makers = {str(path.relative_to(options.tables)): path for path in find_tables(options.tables)}
        makers = {name: lambda seed, path=path: Measured(path) for name, path in makers.items()}
    else:
        makers = {f"{name}/{name}": lambda seed, name=name: Function(name, seed) for name in FUNCTIONS}
    plans = [(1, options.trials), *((options.workers, options.trials / divisor) for divisor in DIVISORS)]
    print(f"{'mean regret':44}{'1 worker':>10}" + "".join(f"{f'1/{divisor} of it':>11}" for divisor in DIVISORS))
    regrets = {}
    for name, make in makers.items():
        seeds = range(options.seeds)
        regrets[name] = np.array([[simulate(make(seed), seed, *plan) for plan in plans] for seed in seeds])
        print(f"{name:43.43}" + "".join(f"{value:11.4f}" for value in regrets[name].mean(axis=0)), flush=True)
    rng = np.random.default_rng(0)
    mean = family_mean({name: runs.mean(axis=0) for name, runs in regrets.items()})
    draws = [family_mean({k: rng.choice(v, len(v)).mean(axis=0) for k, v in regrets.items()}) for _ in range(1000)]
    low, high = np.percentile([equal_regret_speedup(draw) for draw in draws], [10, 90])
    print(f"{'all':43}" + "".join(f"{value:11.4f}" for value in mean))
    print(
        f"{options.workers} workers are {equal_regret_speedup(mean):.1f} times as fast (80%: {low:.1f} to {high:.1f}),"
    )
    print(f"read between {DIVISORS[-1]} and {DIVISORS[0]}: a figure at either end means that or beyond")


def equal_regret_speedup(regrets):
    sequential, *parallel = np.log(np.maximum(regrets, 1e-12))
    return np.exp(np.interp(sequential, np.minimum.accumulate(parallel)[::-1], np.log(DIVISORS[::-1])))


def steps(options):
    def count(params):
        yield from (1 / step for step in range(1, 50_001))

    for label, how in {"in this process": {}, "in a worker": {"timeout": "1h"}}.items():
        study = bw.Study({"x": bw.Ordinal([0])})
        began = time.perf_counter()
        study.optimize(count, progress=False, **how)
        print(f"{(time.perf_counter() - began) / 50_000 * 1e6:.1f} microseconds a step {label}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for command, defaults in {
        busy: {"workers": 32, "seconds": 60, "cost": 0},
        speedup: {"workers": 8, "trials": 60, "seeds": 8, "tables": None},
        steps: {},
    }.items():
        subparser = commands.add_parser(command.__name__)
        subparser.set_defaults(command=command)
        for name, default in defaults.items():
            subparser.add_argument(f"--{name}", default=default, type=Path if default is None else int)
    arguments = parser.parse_args()
    arguments.command(arguments)
