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
ARMS = [*(("pbgi", BUDGET * share) for share in SHARES), ("unpaused", BUDGET), ("asha", BUDGET)]


@cache
def curves_of(path):
    """For each row, the score after each step and that step's cost. A row is padded with NaN."""
    with np.load(path) as data:
        pairs = list(zip(data["score"].astype(float), data["cost"].astype(float), strict=True))
    return [(score[np.isfinite(score)], np.diff(cost[np.isfinite(score)], prepend=0)) for score, cost in pairs]


def measure(folder, run):
    table, curves = Replay(folder / f"{run.task}.csv"), curves_of(folder / f"{run.task}.curves.npz")
    study = bw.Study(
        table.pool,
        direction=json.loads((folder / f"{run.task}.json").read_text())["direction"],
        budget=run.amount * table.cost.mean(),
        steps=lambda row: len(curves[row["#"]][0]),
        policy="asha" if run.tuner == "asha" else "pbgi",
        seed=run.seed,
    )
    spent, regrets = [], []
    while trial := study.ask(whole=run.tuner == "unpaused"):
        if study.tell(trial, *(part[trial.step : trial.until] for part in curves[trial.row])).state == "complete":
            spent.append(study.spent)
            regrets.append(table.regret[trial.row])
    return {"curve": regret_curve(spent, regrets, study.budget).tolist()}


def main(options):
    source = options.folder.resolve()
    folder = options.out / f"curves-{source.name}"
    tables = sorted(path.relative_to(source).as_posix().split(".")[0] for path in source.rglob("*.curves.npz"))
    if not tables:
        raise SystemExit(f"there is no .curves.npz file under {source}")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [Run(table, tuner, "curves", budget, seed) for seed in seeds for table in tables for tuner, budget in ARMS]
    complete(partial(measure, source), runs, folder, options)

    records = saved(folder)
    regrets = {
        f"{tuner} at {budget:g}": {table: final_regret(records[table, tuner, "curves", budget]) for table in tables}
        for tuner, budget in ARMS
    }
    for path in sorted(source.glob("peers/stages.*.json")):
        regrets[path.stem] = {
            t: estimate(curve[-1:]) for t, curve in json.loads(path.read_text()).items() if t in tables
        }
    families = sorted({table.split("/")[0] for table in tables})
    rows = [
        {"tuner": name, "all": with_interval(family_mean(own), 3)}
        | {family: family_mean({t: own[t] for t in own if t.startswith(f"{family}/")})[0] for family in families}
        for name, own in regrets.items()
    ]
    write_table(rows, folder / "tuners.csv")
    means = [family_mean(own) for own in regrets.values()]
    if peers := means[len(ARMS) :]:
        figure = saving(np.column_stack(means[: len(SHARES)]), np.min(peers, axis=0))
        print(f"{LEGEND}\ncurves: a saving of {with_interval(figure)} on the best pruner")
