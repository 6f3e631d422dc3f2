"""Fit the default Gaussian process's prior to tables of real trials, by how well it predicts held-out results.

    python benchmarks/fit_prior.py TABLES --held-out FAMILY ...          # score the shipped prior
    python benchmarks/fit_prior.py TABLES --held-out FAMILY ... --fit    # and fit it again, starting from there

TABLES is a folder of FAMILY/NAME.csv, as for versus. The model sees 5 to 24 rows of a table. It then gives the
probability that other rows beat the best, the upper quintile and the median of those. The loss is the log loss of
these probabilities, which does not depend on the output warp, and puts most weight where a search needs it.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from boxwise.bench.problems import find_tables
from boxwise.maths.threads import one_blas_thread
from boxwise.models import GP, Data
from boxwise.models.gp.objective_prior import FITTED, ObjectivePrior

sys.path.insert(0, str(Path(__file__).parent / "versus"))
from output import write_table
from replay import Replay

SIZES = (5, 8, 14, 24)
TEST_ROWS = 150
WEIGHTS = np.array([0.5, 0.25, 0.25])  # of the three thresholds
SIGNED = {"range_height": 0.12, "ordinal_height": 0.12, "cost_height": 0.1, "log_bend": 0.5}  # and their step sizes
LOG_STEP = 0.35  # for the other numbers, which are positive


def draw_rows(scores, rng):
    """Random rows or, as a search would find them, ever better ones; and rows to test on."""
    order, is_search = iter(rng.permutation(len(scores)).tolist()), rng.random() < 0.5
    seen = [
        max((next(order) for _ in range(1 + i // 3 if is_search and i >= 4 else 1)), key=scores.__getitem__)
        for i in range(rng.choice(SIZES))
    ]
    return np.array(seen), rng.choice(np.setdiff1d(np.arange(len(scores)), seen), TEST_ROWS)


def log_loss(tables, seed, prior=FITTED, model=None):
    rng = np.random.default_rng(seed)
    table = tables[rng.integers(len(tables))]
    scores, features = -table.loss, table.positions
    seen, tested = draw_rows(scores, rng)
    if not np.ptp(scores[seen]):
        return 0.0
    log_costs = np.log(np.maximum(table.cost[seen] / table.cost.mean(), 1e-4))
    costs = (features[seen], log_costs) if np.ptp(log_costs) else None
    posterior = (model or GP()).fit(Data(features[seen], scores[seen], table.pool.layout, costs=costs), None, prior)
    ranked = seen[np.argsort(-scores[seen], kind="stable")][[0, max(1, len(seen) // 5), max(2, len(seen) // 2)]]
    thresholds = np.array([posterior.warps.to_target(posterior.warp, score) for score in scores[ranked]])
    mean, sd, *_ = posterior.predict(features[tested])
    p = 0.001 + 0.998 * ndtr((mean - thresholds[:, None]) / np.sqrt(sd**2 + posterior.noise_variance))
    beats = (1 + np.sign(scores[tested] - scores[ranked, None])) / 2  # a tie counts as half
    return -WEIGHTS @ (beats * np.log(p) + (1 - beats) * np.log1p(-p)).mean(axis=1)


def moved(prior, steps):
    numbers = asdict(prior).items()
    return ObjectivePrior(
        *(
            value + SIGNED[name] * step if name in SIGNED else value * np.exp(LOG_STEP * step)
            for (name, value), step in zip(numbers, steps, strict=True)
        )
    )


def fit(families, rounds, pairs):
    """Stochastic gradient descent with simultaneous perturbations. Each family counts once."""
    rng, position, path = np.random.default_rng(0), np.zeros(len(asdict(FITTED))), []
    for _ in range(rounds):
        gradient = np.zeros_like(position)
        for pair in range(pairs):
            tables, seed = families[pair % len(families)], rng.integers(2**32)
            direction = rng.choice([-1.0, 1.0], len(position))
            up, down = (log_loss(tables, seed, moved(FITTED, position + sign * direction)) for sign in (1, -1))
            gradient += (up - down) * direction
        position = position - 0.2 * gradient / np.sqrt(np.mean(gradient**2))
        path.append(position)
    fitted = asdict(moved(FITTED, np.mean(path[rounds // 2 :], axis=0)))
    return ObjectivePrior(*(float(f"{value:.2g}") for value in fitted.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--held-out", nargs="*", default=[], metavar="FAMILY", help="never fitted to")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--pairs", type=int, default=400, help="of evaluations in each round")
    parser.add_argument("--cases", type=int, default=100, help="scored for each family")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "versus" / "results")
    options = parser.parse_args()
    families = defaultdict(list)
    for path in find_tables(options.folder):
        families[path.parent.name].append(Replay(path))
    groups = {"fitted to": sorted(families.keys() - options.held_out), "held out": options.held_out}
    arms = {"textbook GP": {"model": GP(warp=False)}, "shipped": {}}
    if options.fit:
        arms["refitted"] = {"prior": fit([families[n] for n in groups["fitted to"]], options.rounds, options.pairs)}
        print(arms["refitted"]["prior"])
    losses = {
        name: {arm: np.mean([log_loss(tables, s, **how) for s in range(options.cases)]) for arm, how in arms.items()}
        for name, tables in families.items()
    }
    rows = [
        {"": label} | {arm: np.mean([losses[name][arm] for name in names]) for arm in arms}
        for label, names in (groups | {name: [name] for name in families}).items()
        if names
    ]
    options.out.mkdir(parents=True, exist_ok=True)
    write_table(rows, options.out / "prior.csv")


if __name__ == "__main__":
    with one_blas_thread():
        main()
