"""Does a mixture of 20 shares search as well as a box of 20 parameters?

    python benchmarks/mixtures.py [--seeds 8] [--trials 60]

Each problem is a weighted distance from a random target. Regret is a share of the median loss of a random point, so
that a box and a mixture can be compared.
"""

import argparse
import time

import numpy as np

import boxwise as bw

SIZE = 20
SPACE = {f"w{i}": bw.Float(0, 1) for i in range(SIZE)}
TOTAL, COUNT = " + ".join(SPACE), f"count({', '.join(SPACE)})"


def sparse_shares(rng, count):
    values = np.hstack([rng.dirichlet(np.ones(4), count), np.zeros((count, SIZE - 4))])
    return rng.permuted(values, axis=1)


# For each region: its formulas, and a uniform sampler that does not use boxwise.
REGIONS = {
    "box": (None, lambda rng, count: rng.random((count, SIZE))),
    "sum == 1": ([f"{TOTAL} == 1"], lambda rng, count: rng.dirichlet(np.ones(SIZE), count)),
    "sum <= 1": ([f"{TOTAL} <= 1"], lambda rng, count: rng.dirichlet(np.ones(SIZE + 1), count)[:, :SIZE]),
    "sum == 1, count <= 4": ([f"{TOTAL} == 1", f"{COUNT} <= 4"], sparse_shares),
}


def run(where, sample, seed, trials):
    """The regret of boxwise and of random search, and the CPU seconds for one suggestion."""
    rng = np.random.default_rng(seed)
    target, weights = sample(rng, 1)[0], rng.lognormal(0, 1, SIZE)

    def loss(values):
        return (values - target) ** 2 @ weights

    start = time.process_time()
    study = bw.Study(SPACE, where=where, budget=trials, cost=lambda _: 1.0, seed=seed)
    while trial := study.ask():
        study.tell(trial, loss(np.array(list(trial.params.values()))))
    seconds, random = (time.process_time() - start) / trials, loss(sample(rng, 101 * trials)).reshape(101, trials)
    return study.best.value / np.median(random), np.median(random.min(axis=1)) / np.median(random), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--trials", type=int, default=60)
    options = parser.parse_args()
    print("| Region | Regret | Range over seeds | Random search | ms for each trial |\n|---|---|---|---|---|")
    for name, (where, sample) in REGIONS.items():
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        results = np.array([run(where, sample, seed, options.trials) for seed in seeds])
        ours, random, seconds = np.median(results, axis=0)
        spread = f"{results[:, 0].min():.3f} to {results[:, 0].max():.3f}"
        print(f"| {name} | {ours:.3f} | {spread} | {random:.3f} | {1000 * seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
