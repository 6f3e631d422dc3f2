"""Forecasts against what more budget really bought, and estimates of cost against what trials really cost.

Each run starts with 3 to 9 mean trials of budget, and has it raised by a factor of 1.3, 2 or 4 again and again. The
study forecasts at each raise, and once on the way to the next. Odd seeds learn costs, and even seeds know them.

    python benchmarks/forecast.py TABLES --out runs            # a folder of FAMILY/NAME.csv, as for versus
    python benchmarks/forecast.py TABLES --out runs --fit      # also fit the forecast's exponents to these runs
"""

import argparse
import json
import math
import sys
import time
import zlib
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.stats import weibull_min

import boxwise as bw
from boxwise.acquisition.gain import FITTED, GainFeatures, GainModel, power_product
from boxwise.analysis.break_even import gain_as_the_stop_sees_it
from boxwise.analysis.forecast import forecast_arrays, search_growth
from boxwise.analysis.remaining_trials import remaining_trials
from boxwise.analysis.what_if import without_budget
from boxwise.bench.problems import find_tables, make
from boxwise.surrogates.metric_bounds import infer_metric_bounds

sys.path.insert(0, str(Path(__file__).parent / "versus"))
from output import write_table
from replay import Replay
from runs import Run, complete, saved

SAMPLES = [f"gp:d={d},lengthscale={scale}" for d, scale in ((2, 0.1), (3, 0.2), (4, 0.3), (6, 0.5), (8, 0.5))]
UNSEEN = ["branin", "ackley:d=4", "levy:d=4", "rosenbrock:d=4", "pest"]  # never fitted to
RAISES = (1.3, 2, 2, 2, 4)
LARGEST_BUDGET, LARGEST_STEPPED_BUDGET = 65, 25  # in mean trials
MOST_TRIALS = 150
BATCH = 10  # trials whose cost is estimated


class Task:
    """A study that maximises, with the cost of a mean trial, and the way from a median result to the best."""

    def __init__(self, folder, name, seed):
        self.known, self.tried, self.predicted = seed % 2 == 0, [], []
        if name in SAMPLES + UNSEEN:
            self.problem, self.table = make(name, seed), None
            space, cost = self.problem.space, self.problem.known_cost
            sampler = bw.Study(space, policy="random", seed=0)
            costs, values = np.array([self._evaluate(trial.params) for trial in sampler.ask_batch(40)]).T
            self.usual, self.scale = costs.mean(), values.max() - np.median(values)
        else:
            self.table = table = Replay(folder / f"{name}.csv")
            space, cost = table.pool if self.known else table.space, "cost"
            self.usual, self.scale = table.cost.mean(), table.scale
        self.study = bw.Study(space, direction="maximize", seed=seed, cost=cost if self.known else None)

    def _evaluate(self, params):
        result = self.problem.evaluate(params)
        return result.cost or self.problem.known_cost(params), result.value

    def step(self, predict=False):
        """Run one trial, unless the study has stopped."""
        table = self.table
        if len(self.study.history.trials) >= min(MOST_TRIALS, len(table.rows) if table else math.inf):
            raise StopIteration
        if not (trial := self.study.ask()):
            return None
        if table:
            self.tried.append(row := trial.row if self.known else table.nearest(trial.params, self.tried))
            cost, value, ran = table.cost[row], -table.loss[row], None if self.known else table.rows[row]
        else:
            cost, value, ran = *self._evaluate(trial.params), None
        if predict and (found := self.study.predict([ran or trial.params])):
            self.predicted.append(bool(found[0].low <= value <= found[0].high))
        return self.study.tell(trial, value, cost, params=ran)


class SteppedTask:
    """The same for a table with learning curves, whose runs may be paused."""

    def __init__(self, folder, name, seed):
        table, curves = Replay(folder / f"{name}.csv"), np.load(folder / f"{name}.curves.npz")
        sign = 1 if json.loads((folder / f"{name}.json").read_text())["direction"] == "maximize" else -1
        self.values, self.costs = sign * curves["score"].astype(float), np.diff(curves["cost"].astype(float), prepend=0)
        self.usual, self.scale, self.predicted = table.cost.mean(), table.scale, []
        steps = np.isfinite(self.values).sum(axis=1).tolist()
        self.study = bw.Study(table.pool, direction="maximize", seed=seed, steps=lambda row: steps[row["#"]])

    def step(self):
        if self.study.budget > LARGEST_STEPPED_BUDGET * self.usual:
            raise StopIteration
        if not (trial := self.study.ask()):
            return None
        granted = trial.row, slice(trial.step, trial.until)
        return self.study.tell(trial, self.values[granted].tolist(), self.costs[granted].tolist())


def extrapolations(trace, extra):
    """The gain over the latest half of the spend, carried on in a line, and against the log of the spend."""
    spends, bests = np.transpose(trace)
    gained, ratio = bests[-1] - bests[max(np.searchsorted(spends, spends[-1] / 2, "right") - 1, 0)], extra / spends[-1]
    return {"line": 2 * gained * ratio, "log": gained * math.log2(1 + ratio)}


def question(study, trace):
    """What is known now about the rest of the budget."""
    extra = study.remaining
    if not extra or study.forecast(extra) is None:
        return {"early": True} if extra else None
    with study.context() as context:
        context = without_budget(context)
        estimate, remaining = gain_as_the_stop_sees_it(context), remaining_trials(context, unfinished=True)
        if estimate is None:
            return None
        growth = float(search_growth(remaining, estimate.spend, np.array([extra]))[0])
        seen = {"features": list(estimate.features), "gap": estimate.gap, "growth": growth}
    room = infer_metric_bounds(study.history).best - study.best.value
    return seen | extrapolations(trace, extra) | {"best": study.best.value, "room": room}


def gains(task, rng):
    study, budget, cases, trace = task.study, rng.uniform(3, 9), [], []
    try:
        while budget < LARGEST_BUDGET:
            study.configure(budget=budget * task.usual)
            asked, midway = (
                [question(study, trace)] if study.spent else [],
                study.spent + study.remaining * rng.uniform(0.3, 0.8),
            )
            while task.step():
                trace += [(study.spent, study.best.value)] if study.best else []
                if study.spent > midway:
                    asked, midway = [*asked, question(study, trace)], math.inf
            cases += [
                one | {"gained": study.best.value - one["best"]} if "best" in one else one for one in asked if one
            ]
            budget *= rng.choice(RAISES)
    except StopIteration:  # the last raise was not used up, so it shows nothing
        pass
    return cases


def bills(task):
    """With no budget: the estimate before each batch of trials, and what the batch cost."""
    study, cases = task.study, []
    for _ in range(3):
        before, guess = study.spent, study.estimate(BATCH)
        for _ in range(BATCH):
            task.step(predict=len(study.history.trials) >= 5)
        cases += [vars(guess) | {"paid": study.spent - before, "first": not before}] if guess else []
    return cases


def measure(folder, run):
    task = (SteppedTask if run.protocol == "steps" else Task)(folder, run.task, run.seed)
    rng = np.random.default_rng([run.seed, zlib.crc32(run.task.encode())])
    cases = bills(task) if run.protocol == "cost" else gains(task, rng)
    return {"scale": task.scale, "cases": cases, "predicted": task.predicted}


def family_of(task):
    return task.split(",")[0] if task in SAMPLES + UNSEEN else task.split("/")[0]


def columns(cases):
    """Arrays by field, with weights under which each family counts once."""
    table = {name: np.array([case[name] for case in cases]) for name in cases[0]}
    _, family, sizes = np.unique(table["family"], return_inverse=True, return_counts=True)
    return table | {"weight": 1 / sizes[family] / len(sizes)}


def fit(cases):
    """The mean by Poisson regression, and the odds and the tail by maximum likelihood."""
    seen = columns([case for case in cases if case["growth"] > 0])
    features, gap, growth, gained = (seen[name] for name in ("features", "gap", "growth", "gained"))
    # Each family's gains count once in all, and the square root keeps the small gains of late trials in view.
    weight = seen["weight"] / np.sqrt(gap * seen["scale"] * np.sqrt(features[:, 1]))
    family = np.unique(seen["family"], return_inverse=True)[1]
    weight /= np.bincount(family, weight * gained)[family] + 1e-12

    def deviance(exponents):
        mean = gap * growth * power_product(features, exponents)
        return weight @ (mean - gained * np.log(mean))

    def log_loss(exponents):
        odds = growth * power_product(features, exponents)
        return seen["weight"] @ (np.log1p(odds) - (gained > 0) * np.log(odds))

    def fitted(loss, start):
        return GainFeatures(*minimize(loss, start).x.round(2).tolist())

    def size_log_loss(tail):
        size = gap * power_product(features, scale) * (1 / power_product(features, odds) + growth)
        ratios = np.clip(gained / size, 1e-3, 1e2)[gained > 0]  # so that a few extreme gains do not decide
        return -seen["weight"][gained > 0] @ weibull_min.logpdf(ratios, 1 / tail, scale=1 / math.gamma(1 + tail))

    scale, odds = fitted(deviance, FITTED.scale), fitted(log_loss, FITTED.odds)
    return GainModel(scale, odds, min(np.arange(1, 2.55, 0.1).round(1).tolist(), key=size_log_loss))


def scored(name, cases):
    """Errors are in each task's own scale, and then over those of forecasting no gain."""
    seen = columns(cases)
    weight, real = seen["weight"], seen["gained"] / seen["scale"]
    inside = (seen["low"] <= seen["gained"]) & (seen["gained"] <= seen["high"])
    row = {"": name, "cases": len(cases), "no gain": f"{weight @ (real == 0):.0%}"}
    row |= {"foreseen": f"{1 - weight @ seen['chance']:.0%}", "covered": f"{weight @ inside:.0%}"}
    for loss, power in (("squared", 2), ("absolute", 1)):
        errors = (weight @ abs(seen[by] / seen["scale"] - real) ** power for by in ("gain", "mean", "log", "line"))
        row[f"{loss}: gain mean log line"] = " ".join(f"{error / (weight @ real**power):.2f}" for error in errors)
    return row | {"mean / real": f"{weight @ (seen['mean'] / seen['scale']) / (weight @ real):.2f}"}


def billed(name, cases):
    seen = columns(cases)
    weight, ratio = seen["weight"], seen["paid"] / seen["cost"]
    inside = (seen["low"] * 0.999 <= seen["paid"]) & (seen["paid"] <= seen["high"] * 1.001)
    row = {"": name, "cases": len(cases), "covered": f"{weight @ inside:.0%}", "paid / estimate": weight @ ratio}
    return row | {"typical miss": f"x{np.exp(np.median(abs(np.log(ratio)))):.2f}"}


def seconds_at(trials):
    study = bw.Study(make("gp:d=8", 0).space, seed=0)
    for trial in bw.Study(make("gp:d=8", 0).space, policy="random", seed=0).ask_batch(trials):
        study.add(trial.params, sum(x**2 for x in trial.params.values()), cost=1 + 9 * trial.params["x1"])
    start = time.process_time()
    study.forecast(study.spent)
    return time.process_time() - start


def report(records, options):
    def gathered(protocol):
        runs = [run for key, group in records.items() if key[2] == protocol for run in group]
        return [c | {"family": family_of(r["task"]), "scale": r["scale"]} for r in runs for c in r["cases"]]

    cases = [case for case in gathered("gain") if "early" not in case]
    print(f"{1 - len(cases) / len(gathered('gain')):.0%} of the questions were answered with 'too early'")
    samples, unseen = ({family_of(task) for task in tasks} for tasks in (SAMPLES, UNSEEN))
    families = sorted({case["family"] for case in cases})
    models = dict.fromkeys(families, FITTED)
    if options.fit:
        training = [case for case in cases if case["family"] not in unseen | {*options.held_out}]
        print(fit(training), "Below, each family is forecast by exponents that were fitted without it.", sep="\n")
        models = {name: fit([case for case in training if case["family"] != name]) for name in families}
    stepped, billing = [case for case in gathered("steps") if "early" not in case], gathered("cost")
    for case in cases + stepped:
        model = models.get(case["family"], FITTED)
        inputs = np.array(case["features"]), case["gap"], case["growth"], case["room"]
        case |= zip(("gain", "low", "high", "chance", "mean"), forecast_arrays(*inputs, model), strict=True)
    tables = set(families) - samples - unseen
    named = {"tables and samples": tables | samples, "tables": tables, "samples": samples, "unseen": unseen}
    named |= {"held-out tables": set(options.held_out)}
    named |= {name: {name} for name in families}
    groups = {name: [case for case in cases if case["family"] in group] for name, group in named.items()}
    groups["tables with steps"] = stepped
    write_table([scored(name, some) for name, some in groups.items() if some], options.out / "gains.csv")
    phases = {"before a run": True, "during a run": False}
    groups = {name: [case for case in billing if case["first"] == first] for name, first in phases.items()}
    if not billing:
        return
    write_table([billed(name, some) for name, some in groups.items() if some], options.out / "costs.csv")
    inside = [one for group in records.values() for run in group for one in run["predicted"]]
    print(f"{np.mean(inside):.0%} of {len(inside):,} results fell in the interval that was predicted for them")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", help="of tables; without it, only test functions are run")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "versus" / "results" / "forecast")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=1000, help="the exponents were fitted to seeds under 1000")
    parser.add_argument("--tasks-per-family", type=int, default=4)
    parser.add_argument("--held-out", nargs="*", default=[], metavar="FAMILY", help="never fitted to")
    parser.add_argument("--only", nargs="*", default=["gain", "cost", "steps"], help="the protocols to run")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--fit", action="store_true", help="refit, and score each family without its own runs")
    parser.add_argument("--redo", action="store_true", help="replace saved runs, as after a change to boxwise")
    parser.add_argument("--report", action="store_true", help="run nothing, and report on what is saved")
    options = parser.parse_args()
    folder = options.folder and options.folder.resolve()
    tables = [path.relative_to(folder).with_suffix("").as_posix() for path in find_tables(folder)] if folder else []
    tables = [t for _, group in groupby(tables, family_of) for t in list(group)[: options.tasks_per_family]]
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    protocols = {"gain": seeds, "cost": seeds[:6]}
    tasks = tables + SAMPLES + UNSEEN
    runs = [Run(task, "boxwise", name, 0, seed) for name, some in protocols.items() for seed in some for task in tasks]
    stepped = [table for table in tables if (folder / f"{table}.curves.npz").exists()]
    runs += [Run(table, "boxwise", "steps", 0, seed) for seed in seeds[:6] for table in stepped]
    complete(partial(measure, folder), [run for run in runs if run.protocol in options.only], options.out, options)
    report(saved(options.out), options)
    print(
        *(f"A forecast at {trials:,} trials took {seconds_at(trials):.2f} CPU seconds" for trials in (200, 1000)),
        sep="\n",
    )


if __name__ == "__main__":
    main()
