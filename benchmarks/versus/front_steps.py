"""Pausing with two objectives, on the tables that have learning curves. The second is the cost of a row's mean step."""

import json
from functools import partial

import numpy as np
from curves import BUDGET, curves_of
from front_problems import FrontTable
from output import write_table
from replay import Replay
from runs import Run, complete, saved
from scores import estimate, with_interval
from tables import family_mean

import boxwise as bw

ARMS = ["unpaused", "second-at-end", "second-at-start"]


def measure(folder, run):
    replay, curves = Replay(folder / f"{run.task}.csv"), curves_of(folder / f"{run.task}.curves.npz")
    table = FrontTable(replay, np.array([costs.mean() for _, costs in curves]))
    direction = json.loads((folder / f"{run.task}.json").read_text())["direction"]
    study = bw.Study(
        replay.pool,
        objectives={"score": direction, "second": "minimize"},
        budget=run.amount * replay.cost.mean(),
        steps=lambda row: len(curves[row["#"]][0]),
        seed=run.seed,
    )
    finished = []
    while trial := study.ask(whole=run.tuner == "unpaused"):
        is_known = run.tuner == "second-at-start" or trial.until == trial.steps
        outcomes = {"second": table.second[trial.row]} if is_known else None
        scores, costs = (part[trial.step : trial.until] for part in curves[trial.row])
        if study.tell(trial, scores, costs, outcomes=outcomes).state == "complete" and study.spent <= study.budget:
            finished.append(trial.row)
    return {"regret": table.regret(finished)}


def main(options):
    source = options.folder.resolve()
    folder = options.out / f"front-steps-{source.name}"
    tables = sorted(path.relative_to(source).as_posix().split(".")[0] for path in source.rglob("*.curves.npz"))
    tables = [table for table in tables if any(part in table for part in options.task or [""])]
    if not tables:
        raise SystemExit(f"there is no such .curves.npz file under {source}")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [Run(table, arm, "front", BUDGET, seed) for seed in seeds for table in tables for arm in ARMS]
    complete(partial(measure, source), runs, folder, options)
    records, rows = saved(folder), []
    for arm in ARMS:
        own = {table: estimate([one["regret"] for one in records[table, arm, "front", BUDGET]]) for table in tables}
        families = {table.split("/")[0]: 0 for table in tables}
        rows.append(
            {"arm": arm, "all": with_interval(family_mean(own), 3)}
            | {family: family_mean({t: own[t] for t in own if t.startswith(f"{family}/")})[0] for family in families}
        )
    write_table(rows, folder / "arms.csv")
