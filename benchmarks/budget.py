"""How well the budget holds when cost has to be learned.

python benchmarks/budget.py simulated [--seeds 12]   ask and tell on a simulated clock; cost is reported afterwards
python benchmarks/budget.py live [--seeds 3]         real workers that sleep, under a budget of time

Each cell is what was spent over the budget: the median of the seeds, then the lowest and the highest. "Busy" is the
median share of the workers' time that went into trials, up to the last result.
"""

import argparse
import heapq
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import boxwise as bw

SQUARE = {"x": bw.Float(0, 1), "y": bw.Float(0, 1)}
KINDS = {"kind": bw.Choice(list("abcd")), **SQUARE}
SIZES = {"size": bw.Int(1, 64, log=True), **SQUARE}
WORKERS = (1, 4)


class Shape(NamedTuple):
    label: str
    space: dict
    cost: Callable  # of params and a random generator
    budget: float


def one_slow_choice(params, rng):
    return 100.0 if params["kind"] == "c" else 1.0


def four_cost_levels(params, rng):
    return {"a": 3, "b": 0.5, "c": 30, "d": 1}[params["kind"]] * (0.5 + params["y"]) * rng.lognormal(0, 0.2)


TUNED_ON = [
    Shape("One of four choices costs 100, the rest 1", KINDS, one_slow_choice, 160),
    Shape("The same", KINDS, one_slow_choice, 50),
    Shape("100 where x > 0.8, else 1", SQUARE, lambda params, rng: 100.0 if params["x"] > 0.8 else 1.0, 50),
    Shape("Log-normal with sigma 1.5", SQUARE, lambda params, rng: rng.lognormal(0, 1.5), 90),
    Shape("100 to the power x", SQUARE, lambda params, rng: 100 ** params["x"], 150),
    Shape("Always 1", SQUARE, lambda params, rng: 1.0, 30),
]
HELD_OUT = [
    Shape("Choices cost 0.5, 1, 3 and 30, with a slope and noise", KINDS, four_cost_levels, 70),
    Shape("A size squared, over 16", SIZES, lambda params, rng: 0.5 + params["size"] ** 2 / 16, 120),
    Shape("One trial in 20 costs 25, at random", SQUARE, lambda params, rng: 25.0 if rng.random() < 0.05 else 1.0, 40),
]


def loss(params):
    return (params["x"] - 0.7) ** 2 + (params["y"] - 0.6) ** 2 + 0.1 / params.get("size", 1)


def simulate(shape, workers, seed):
    """What was spent over the budget, and the share of the workers' time in trials. Cost is a trial's duration."""
    study, rng = bw.Study(shape.space, budget=shape.budget, seed=seed), np.random.default_rng(seed)
    running, now = [], 0.0
    while True:
        while len(running) < workers and (trial := study.ask()):
            cost = shape.cost(trial.params, rng)
            heapq.heappush(running, (now + cost, trial.number, loss(trial.params), cost))
        if not running:
            return study.spent / shape.budget, study.spent / (workers * now)
        now, number, value, cost = heapq.heappop(running)
        study.tell(number, value, cost=cost)


def run_live(shape, workers, seed, seconds=8.0):
    """The shape's costs, scaled so that its budget is so many seconds."""

    def objective(params):
        time.sleep(shape.cost(params, np.random.default_rng()) * seconds / shape.budget)
        return loss(params)

    study, began = bw.Study(shape.space, budget=f"{seconds}s", seed=seed), time.time()
    study.optimize(
        objective, workers=workers, timeout="1h", progress=False
    )  # a timeout puts even one worker in a process
    return study.spent / seconds, study.spent / (workers * (time.time() - began))


def print_table(title, shapes, run, seeds):
    print(f"\n| {title} | " + " | ".join(f"Workers: {workers}" for workers in WORKERS) + " | Busy |")
    print("|---" * (len(WORKERS) + 2) + "|")
    for shape in shapes:
        results = [np.array([run(shape, workers, seed) for seed in range(seeds)]).T for workers in WORKERS]
        cells = [f"{np.median(spent):.2f} ({spent.min():.2f} to {spent.max():.2f})" for spent, _ in results]
        busy = np.median(results[-1][1])
        print(f"| {shape.label}; budget {shape.budget:g} | {' | '.join(cells)} | {busy:.0%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["simulated", "live"])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--only", choices=["tuned", "held-out"])
    options = parser.parse_args()
    run, seeds = (simulate, options.seeds or 12) if options.mode == "simulated" else (run_live, options.seeds or 3)
    if options.only != "held-out":
        print_table("Cost shapes that the defaults were tuned on", TUNED_ON, run, seeds)
    if options.only != "tuned":
        print_table("Cost shapes held out", HELD_OUT, run, seeds)
