"""Warm starts: what earlier studies save, what misleading ones cost, and how long a suggestion takes.

transfer    tables: three studies of the family's other tasks, against Optuna given each study's best two trials
misleading  the same studies with their scores in reverse order, against a cold start
drift       one study of the same task before a small drift, against a cold start: on tables, or on test functions
live        the same for scikit-learn models, after a tenth of the training rows is replaced
speed       a suggestion with 20 earlier studies of 200 trials, against a cold one
"""

import json
import time
from dataclasses import replace
from functools import cache, partial

import numpy as np
from functions import ackley, cone, levy, rosenbrock
from output import write_table
from replay import Replay
from runs import Run, complete, saved
from scores import SHARES, estimate, regret_curve, saving, with_interval
from tables import family_mean, family_of
from tasks import TASKS
from tuners import PEERS, Boxwise, Budget, silence, to_point

import boxwise as bw

BUDGET = 30  # in mean trials
RETUNE_SHARES = (*SHARES, 0.125)
RIVALS = {"optuna-gp": "transfer.gp-enqueued.json", "optuna-tpe": "transfer.tpe-enqueued.json"}  # in FOLDER/peers
FUNCTIONS = {f.__name__: f for f in (ackley, cone, levy, rosenbrock)} | {"bowl": lambda x: x @ x}
SHIFT = 0.02  # of each range: how far a function's optimum drifts
TABLE_DRIFT = 0.05  # the standard deviation of a smooth change in a table, over the gap from median to best
REPLACED = 0.1  # of the training rows
LAST_WEEK = 10_000  # is added to the seed of the earlier study


def study_of(space, rows, losses, costs):
    study = bw.Study(space)
    for row, loss, cost in zip(rows, losses, costs, strict=True):
        study.add(row, loss, cost=cost)
    return study


def siblings(folder, task):
    paths = sorted((folder / family_of(task)).glob("*.csv"))
    own = Replay(folder / f"{task}.csv")
    return [table for table in map(Replay, paths) if table is not own and table.space == own.space]


def earlier_rows(folder, task, seed):
    """Three other tasks, each with the rows that a tuner might have run, best first: 20 anywhere, and 10 good ones."""
    rng, others = np.random.default_rng([seed, 1]), siblings(folder, task)
    for other in (others[i] for i in rng.choice(len(others), 3, replace=False)):
        good = np.argsort(other.regret, kind="stable")[: max(len(other.rows) // 10, 10)]
        rows = np.union1d(rng.choice(len(other.rows), 20, replace=False), rng.choice(good, 10, replace=False))
        yield other, rows[np.argsort(other.loss[rows], kind="stable")]


def final_regret(table, tuner, budget):
    tried = table.search(tuner, budget.size, until_best=True)
    return {"regret": regret_curve(table.cost[tried].cumsum(), table.regret[tried], budget.size)[-1]}


def transfer(folder, run):
    silence()
    table = Replay(folder / f"{run.task}.csv")
    budget, earlier = Budget(run.amount * table.cost.mean(), run.amount), [*earlier_rows(folder, run.task, run.seed)]
    if run.tuner in RIVALS:
        tuner = PEERS[run.tuner](table.space, run.seed, budget)
        for other, rows in earlier:
            for row in rows[:2]:
                tuner.study.enqueue_trial(to_point(table.space, other.rows[row]))
        return final_regret(table, tuner, budget)
    order = -1 if run.tuner == "misled" else 1
    studies = [
        study_of(other.space, [other.rows[row] for row in rows], other.loss[rows[::order]], other.cost[rows])
        for other, rows in earlier
        if run.tuner != "cold"
    ]
    return final_regret(table, Boxwise(table.space, run.seed, budget, warm_start=studies), budget)


@cache
def table_last_week(path, seed):
    """A study of the table as it was before a smooth random change, which also moved its level and its costs."""
    table, rng = Replay(path), np.random.default_rng([seed, 2])
    d = len(table.space)
    waves = np.cos(table.positions @ rng.normal(0, 6 / np.sqrt(d), (d, 32)) + rng.uniform(0, 2 * np.pi, 32)).sum(axis=1)
    before = object.__new__(type(table))
    vars(before).update(vars(table), loss=table.loss + table.scale * (TABLE_DRIFT * waves / waves.std() - 0.5))
    before.cost = table.cost * 0.9
    budget = Budget(BUDGET * before.cost.mean(), BUDGET)
    before.search(tuner := Boxwise(table.space, seed + LAST_WEEK, budget), budget.size)
    return tuner.study


def table_drift(folder, run):
    silence()
    table = Replay(path := folder / f"{run.task}.csv")
    budget = Budget(run.amount * table.cost.mean(), run.amount)
    earlier = table_last_week(path, run.seed) if run.tuner == "warm" else None
    return final_regret(table, Boxwise(table.space, run.seed, budget, warm_start=earlier), budget)


def tune_function(name, optimum, trials, seed, warm_start=None):
    """Cost varies tenfold along the first parameter, and is about 1 on average."""

    def objective(params):
        x = np.array([*params.values()])
        return bw.Result(FUNCTIONS[name](x - optimum), cost=10 ** x[0] / 3.9)

    space = {f"x{j}": bw.Float(0, 1) for j in range(len(optimum))}
    return bw.minimize(objective, space, budget=trials, seed=seed, warm_start=warm_start, progress=False)


def function_drift(run):
    rng = np.random.default_rng([run.seed, 3])
    before = rng.uniform(0.15, 0.85, 5)
    after = before + rng.normal(0, SHIFT, len(before))
    earlier = tune_function(run.task, before, BUDGET, run.seed + LAST_WEEK) if run.tuner == "warm" else None
    study = tune_function(run.task, after, run.amount, run.seed, earlier)
    typical = np.median([FUNCTIONS[run.task](x - after) for x in rng.random((200, len(after)))])
    return {"regret": min(best_within_budget(study) / typical, 1)}


def best_within_budget(study):
    paid = np.cumsum([trial.cost for trial in study.trials]) <= study.history.settings.budget
    return min((t.value for t, fits in zip(study.trials, paid, strict=True) if fits and t.feasible), default=np.inf)


def tune_live(name, scale, week, seconds, seed, warm_start=None):
    """Cost is the processor time of the fit. The two weeks share all but `REPLACED` of their training rows."""
    task = TASKS[name](scale * (1 + REPLACED))
    size = round(len(task.train[1]) / (1 + REPLACED))
    task = replace(task, train=tuple(part[-size:] if week else part[:size] for part in task.train))

    def objective(params):
        start = time.process_time()
        return bw.Result(task.objective(params), cost=time.process_time() - start)

    return bw.minimize(objective, task.space, budget=seconds, seed=seed, warm_start=warm_start, progress=False)


live_last_week = cache(tune_live)


def live_drift(scale, seconds, run):
    silence()
    earlier = live_last_week(run.task, scale, 0, seconds, run.seed + LAST_WEEK) if run.tuner == "warm" else None
    study = tune_live(run.task, scale, 1, seconds * run.amount / BUDGET, run.seed, earlier)
    losses = [trial.value for trial in study.trials if trial.feasible]
    return {"loss": best_within_budget(study), "median": np.median(losses)}


def with_live_regret(records):
    """Regret is 0 at the lowest loss of any run of the task, and 1 at the median trial of a cold start."""
    for task in {key[0] for key in records}:
        own = [record for key, group in records.items() if key[0] == task for record in group]
        best = min(record["loss"] for record in own)
        typical = np.median([record["median"] for record in own if record["tuner"] == "cold"])
        for record in own:
            record["regret"] = min((record["loss"] - best) / (typical - best), 1)
    return records


def speed():
    """The two studies take turns, and are told the same results."""
    rng, rows = np.random.default_rng(0), []
    space = {f"x{j}": bw.Float(0, 1) for j in range(8)}
    earlier = []
    for optimum in rng.normal(0.4, 0.05, (20, len(space))):
        points = rng.random((200, len(space)))
        params = [dict(zip(space, x, strict=True)) for x in points]
        earlier.append(study_of(space, params, [cone(x - optimum) for x in points], 10 ** points[:, 0]))
    start = time.process_time()
    studies = {"cold": bw.Study(space, budget=1e4, seed=0), "warm": bw.Study(space, budget=1e4, warm_start=earlier)}
    print(f"Reading and fitting the earlier studies, once: {time.process_time() - start:.2f} s\n")
    times = {name: [] for name in studies}
    for _ in range(200):
        ran = None
        for name, study in studies.items():
            start = time.process_time()
            trial = study.ask()
            times[name].append(time.process_time() - start)
            x = np.array([*(ran := ran or trial.params).values()])
            study.tell(trial, cone(x - 0.4), cost=10 ** x[0], params=ran)
    for first, last in ((0, 3), (3, 30), (30, 100), (100, 200)):
        cold, warm = (1000 * np.mean(times[name][first:last]) for name in studies)
        rows.append({"trials": f"{first} to {last - 1}", "cold ms": cold, "warm ms": warm, "ratio": warm / cold})
    return rows


def report(records, tasks, rivals, shares, options, folder, recorded):
    def regret(task, tuner, amount):
        if task in recorded.get(tuner, {}):
            return estimate([recorded[tuner][task][-1]])
        return estimate([record["regret"] for record in records[task, tuner, options.protocol, amount]])

    families = {family_of(task): [one for one in tasks if family_of(one) == family_of(task)] for task in tasks}
    groups = {task: [task] for task in tasks} if options.folder is None else families
    groups["all"] = tasks
    if held := [task for task in tasks if family_of(task) in (options.held_out or [])]:
        groups |= {"held out": held, "the rest": [task for task in tasks if task not in held]}
    rows = []
    for label, members in groups.items():

        def mean(tuner, amount, members=members):
            return family_mean({task: regret(task, tuner, amount) for task in members})

        finals = {rival: mean(rival, BUDGET) for rival in rivals}
        row, target = {"tasks": label} | {name: one[0] for name, one in finals.items()}, np.min([*finals.values()], 0)
        if options.protocol == "misleading":
            misled = mean("misled", BUDGET)
            row |= {"misled": misled[0], "cold over misled": with_interval((target + 1e-9) / (misled + 1e-9))}
        else:
            ours = np.column_stack([mean("warm", BUDGET * share) for share in shares])
            row |= {f"warm at {share:g}": one for share, one in zip(shares, ours[0], strict=True)}
            row["saving"] = with_interval(saving(ours, target, shares))
        rows.append(row)
    write_table(rows, folder / "savings.csv")


def main(options):
    protocol, tables = options.protocol, options.folder
    folder = options.out / f"warm-{protocol}{'-tables' if tables else ''}"
    folder.mkdir(parents=True, exist_ok=True)
    if protocol == "speed":
        return write_table(speed(), folder / "speed.csv")
    if protocol == "live":
        tasks, measure = [*TASKS], partial(live_drift, options.scale, options.budget)
    elif tables is None and protocol == "drift":
        tasks, measure = [*FUNCTIONS], function_drift
    elif tables is None:
        raise bw.InputError(f"{protocol} needs a folder of tables; give it after the protocol")
    else:
        paths = [path for family in sorted(tables.iterdir()) for path in sorted(family.glob("*.csv"))[: options.tasks]]
        tasks = [path.relative_to(tables).with_suffix("").as_posix() for path in paths]
        tasks = [task for task in tasks if protocol == "drift" or len(siblings(tables, task)) >= 3]
        measure = partial(table_drift if protocol == "drift" else transfer, tables)
    rivals = [*RIVALS] if protocol == "transfer" else ["cold"]
    paths = {name: tables / "peers" / RIVALS[name] for name in rivals if name in RIVALS}
    recorded = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    shares = SHARES if protocol == "transfer" else RETUNE_SHARES
    ours = [("misled", BUDGET)] if protocol == "misleading" else [("warm", BUDGET * share) for share in shares]
    runs = [
        Run(task, tuner, protocol, amount, seed)
        for seed in range(options.first_seed, options.first_seed + options.seeds)
        for task in tasks
        for tuner, amount in [*((rival, BUDGET) for rival in rivals), *ours]
        if task not in recorded.get(tuner, {})
    ]
    complete(measure, runs, folder, options)
    records = with_live_regret(saved(folder)) if protocol == "live" else saved(folder)
    return report(records, tasks, rivals, shares, options, folder, recorded)
