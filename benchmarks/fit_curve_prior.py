"""Fit the prior of the model of learning curves to tables of curves.

  python benchmarks/fit_curve_prior.py FOLDER... [--leave-out FAMILY...]

Each case is a study in mid-course: some runs are paused at each rung. The model must then rank the final scores of
those runs, and of some that have not started. The loss is the log loss of "this run ends better than that one",
weighted by their difference in regret, so good runs count most. It prints the numbers for models/gp/curves.py.
"""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
sys.path.insert(0, str(Path(__file__).parent / "versus"))

import numpy as np
from curves import curves_of
from replay import Replay
from scipy.special import ndtr

import boxwise as bw
from boxwise.models.gp.curves import FITTED_CURVES, Curves, fit_curves
from boxwise.surrogates.curves import rung_steps

SIZES = (8, 12, 16, 20, 24, 32, 40, 48)  # the runs in each of a table's cases
N_NEW = 16
OF_OBJECTIVE = ("range_height", "cost_height", "amplitude", "lengthscale", "noise", "trend")
DAMPING = 0.004


class Case(NamedTuple):
    family: str
    curves: Curves
    ends: np.ndarray  # the inputs of the runs to rank, at their last steps
    regrets: np.ndarray


def make_case(path, table, size, rng):
    """As in a search, most runs start well, and those that look good go on."""
    curves, direction = curves_of(path.with_suffix(".curves.npz")), json.loads(path.read_text())["direction"]
    sign, lengths = 1 if direction == "maximize" else -1, np.array([len(scores) for scores, _ in curves])

    def score(row, step):
        return sign * curves[row][0][min(step, lengths[row]) - 1]

    rows, unused = [], rng.permutation(len(curves)).tolist()
    while len(rows) < size + N_NEW:
        entrants = rng.choice(unused, 1 if len(rows) < 4 else rng.integers(1, 7), replace=False)
        rows.append(max(entrants, key=lambda row: score(row, lengths.max() // 4)))
        unused.remove(rows[-1])
    reached, running, rungs = {}, rows[:size], rung_steps(int(lengths.max()))
    share = (rng.choice([0.3, 1.5, 3, 5]) / size) ** (1 / (len(rungs) - 1))
    for place, rung in enumerate(rungs):
        running = running[: round(size * share**place)]
        reached |= {row: min(rung, lengths[row]) for row in running}
        ranked = sorted(running, key=lambda row: -score(row, rung))
        running = [ranked[i] for i in np.argsort(np.log1p(np.arange(len(ranked))) + rng.normal(0, 0.7, len(ranked)))]

    study = bw.Study(
        table.pool, direction=direction, steps=lambda row: lengths[row["#"]], cost=lambda row: table.cost[row["#"]]
    )
    points = study.history.space.all_points(len(curves))[rows]
    for row, params in zip(rows[:size], study.history.space.decode(points), strict=False):
        study.enqueue(params)
        study.tell(study.ask(), curves[row][0][: reached[row]].tolist(), reached=int(reached[row]))
    with study.context() as context:
        fitted_to = context.runs.curves
    taus = np.log(lengths[rows]) / np.log(fitted_to.longest)
    ends = np.column_stack([study.history.space.features(points), taus, np.arange(len(rows))])
    return Case(path.parent.name, fitted_to, ends, np.asarray(table.regret)[rows])


def medians(case, prior):
    d = len(is_choice := case.curves.runs.layout.categorical)
    return np.insert(prior.objective.of_hyperparameters(is_choice).median(d), d, np.log(prior.medians))


def losses(case, prior, offsets=None):
    """For each pair of runs. `offsets` put the hyperparameters that far from their medians, in place of a slow fit."""
    memo = None if offsets is None else {"count": np.inf, "theta": medians(case, prior) + offsets}
    posterior = fit_curves(case.curves, memo, bw.models.GP(), prior)
    inputs, mean = posterior.prior_mean.warp_inputs(case.ends), posterior.predict(case.ends).mean
    covariance, (i, j) = posterior.gp.covariance(inputs, inputs), np.triu_indices(len(mean), 1)
    sd = np.sqrt(covariance[i, i] + covariance[j, j] - 2 * covariance[i, j] + 2 * posterior.gp.noise_variances[0])
    lead = np.sqrt(case.regrets[j]) - np.sqrt(case.regrets[i])
    right = 0.01 + 0.98 * ndtr(np.sign(lead) * (mean[i] - mean[j]) / sd)
    weights = np.abs(lead) * (1.1 - np.minimum(case.regrets[i], case.regrets[j])) ** 2
    return -np.log(right) * weights / weights.sum()


def scaled(prior, logs):
    ratios = np.exp(logs).tolist()
    objective = {
        name: getattr(prior.objective, name) * ratio for name, ratio in zip(OF_OBJECTIVE, ratios, strict=False)
    }
    medians = prior.medians._make(np.multiply(prior.medians, ratios[len(OF_OBJECTIVE) : -1]).tolist())
    return replace(
        prior, objective=replace(prior.objective, **objective), medians=medians, rise=prior.rise * ratios[-1]
    )


def improved(cases, prior):
    """One Gauss-Newton step."""
    offsets = [fit_curves(one.curves, None, bw.models.GP(), prior).memo["theta"] - medians(one, prior) for one in cases]

    def residuals(logs):
        each = [losses(case, scaled(prior, logs), offset) for case, offset in zip(cases, offsets, strict=True)]
        return np.sqrt(np.concatenate(each) / len(cases))

    unit = np.eye(len(OF_OBJECTIVE) + len(prior.medians) + 1)
    here = residuals(0 * unit[0])
    slopes = np.array([(residuals(1e-5 * row) - here) / 1e-5 for row in unit])
    return scaled(prior, -np.linalg.solve(slopes @ slopes.T + DAMPING * unit, slopes @ here))


def show(label, cases, prior):
    by_family = {}
    for case in cases:
        by_family.setdefault(case.family, []).append(losses(case, prior).sum())
    mean = np.mean([loss for one in by_family.values() for loss in one])
    print(f"{label}: {mean:.4f} |", *(f"{name} {np.mean(one):.3f}" for name, one in by_family.items()), flush=True)


def load_cases(folders, leave_out, seed=0):
    rng, cases = np.random.default_rng(seed), []
    for family in sorted(path for folder in folders for path in folder.iterdir() if path.name not in leave_out):
        paths = [path.with_suffix("").with_suffix(".json") for path in sorted(family.glob("*.curves.npz"))][:4]
        for path in paths:
            table = Replay(path.with_suffix(".csv"))
            cases += [make_case(path, table, size, rng) for size in SIZES * (1 + (len(paths) < 3))]
    return cases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--leave-out", nargs="+", default=[], metavar="FAMILY")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    all_cases = load_cases(options.folders, options.leave_out)
    show("before", all_cases, fitted := FITTED_CURVES)
    for done in range(options.rounds):
        show(f"round {done + 1}", all_cases, fitted := improved(all_cases, fitted))
    print(fitted)
