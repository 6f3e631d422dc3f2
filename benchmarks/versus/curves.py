"""Pausing, replayed on the tables that have NAME.curves.npz: `score` and cumulative `cost` by row and step."""

import json
from functools import cache, partial

import numpy as np
from output import LEGEND, write_table
from replay import Replay
from runs import Run, complete, saved
from scores import SHARES, estimate, regret_curve, saving, with_interval
from tables import family_mean, final_regret

import boxwise as bw

BUDGET = 10  # in mean trials: what the curves in FOLDER/peers span
TABLES_PER_FAMILY = 4


@cache
def curves_of(path):
    """For each row, the score after each step and that step's cost. A row is padded with NaN."""
    with np.load(path) as data:
        pairs = list(zip(data["score"].astype(float), data["cost"].astype(float), strict=True))
    return [(score[np.isfinite(score)], np.diff(cost[np.isfinite(score)], prepend=0)) for score, cost in pairs]


def measure(folder, run):
    """The tuner is "pausing", "pruning" (a run that is not extended is lost), "whole" (no steps) or "asha"."""
    table, curves = Replay(folder / f"{run.task}.csv"), curves_of(folder / f"{run.task}.curves.npz")
    study = bw.Study(
        table.pool,
        direction=json.loads((folder / f"{run.task}.json").read_text())["direction"],
        budget=run.amount * table.cost.mean(),
        steps=None if run.tuner == "whole" else lambda row: len(curves[row["#"]][0]),
        policy="asha" if run.tuner == "asha" else "pbgi",
        seed=run.seed,
    )
    spent, regrets, extended = [], [], None
    while trial := extended or study.ask(resume=run.tuner != "pruning"):
        scores, costs = (part[trial.step : trial.until] for part in curves[trial.row])
        told = study.tell(trial, scores, costs) if trial.steps else study.tell(trial, scores[-1], costs.sum())
        extended = study.extend(told, resume=False) if run.tuner == "pruning" else None
        if told.state == "complete":
            spent.append(study.spent)
            regrets.append(table.regret[trial.row])
    return {"curve": regret_curve(spent, regrets, study.budget).tolist()}


def main(options):
    source = options.folder.resolve()
    folder = options.out / f"curves-{source.name}"
    families = {
        family.name: [f"{family.name}/{path.name.split('.')[0]}" for path in paths[:TABLES_PER_FAMILY]]
        for family in sorted(source.iterdir())
        if (paths := sorted(family.glob("*.curves.npz"))) and family.name in (options.family or [family.name])
    }
    if not (tables := [table for members in families.values() for table in members]):
        raise SystemExit(f"there is no FAMILY/NAME.curves.npz under {source}")
    arms = [*(("pausing", BUDGET * share) for share in options.share), *((one, BUDGET) for one in options.rival)]
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [Run(table, tuner, "curves", budget, seed) for seed in seeds for table in tables for tuner, budget in arms]
    complete(partial(measure, source), runs, folder, options)

    records = saved(folder)
    regrets = {
        f"{tuner} at {budget:g}": {table: final_regret(records[table, tuner, "curves", budget]) for table in tables}
        for tuner, budget in arms
    }
    for path in sorted(source.glob("peers/stages.*.json")):
        recorded = json.loads(path.read_text())
        regrets[path.stem] = {table: estimate(recorded[table][-1:]) for table in tables}
    rows = [
        {"tuner": name, "all": with_interval(family_mean(own), 3)}
        | {family: with_interval(family_mean({t: own[t] for t in members}), 3) for family, members in families.items()}
        for name, own in regrets.items()
    ]
    write_table(rows, folder / "tuners.csv")
    if tuple(options.share) == SHARES:
        print(LEGEND)
        ours = np.column_stack([family_mean(regrets[f"pausing at {BUDGET * share:g}"]) for share in SHARES])
        for name in list(regrets)[len(SHARES) :]:
            print(f"curves: a saving of {with_interval(saving(ours, family_mean(regrets[name])))} on {name}")
