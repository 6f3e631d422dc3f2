"""Two objectives on the tables that have a column `second`. Regret is the missing share of the best hypervolume."""

import json
from functools import partial

import moocore
import numpy as np
from front_problems import OURS, PEERS, TUNERS, has_second, read_front_table
from runs import Run, complete, saved
from scores import SHARES, estimate, regret_curve
from tables import RECORDED_BUDGET, family_of, report, select_tables
from tuners import Budget, silence

import boxwise as bw


class _WithSecond:
    """Adds the second objective of the row that ran to what the tuner is told."""

    def __init__(self, tuner, table):
        self.ask, self._tuner, self._table = tuner.ask, tuner, table
        self._halfway = None  # the forecast for the rest of the budget, the number of trials, and the reference point

    def tell(self, loss, cost, ran):
        self._tuner.tell([loss, self._table.second[self._table.replay.rows.index(ran)]], cost, ran)
        study = self._tuner.study
        is_due = isinstance(study, bw.Study) and not self._halfway and 0 < study.remaining < study.spent
        if is_due and (forecast := study.forecast(study.remaining)):
            self._halfway = forecast, len(study.trials), list(study.status()["reference"].values())

    def forecast_and_gain(self):
        if not self._halfway:
            return None
        forecast, count, reference = self._halfway
        points = [list(trial.values.values()) for trial in self._tuner.study.trials]
        before, after = (moocore.hypervolume(part, ref=reference) for part in (points[:count], points))
        return [forecast.mean, forecast.low, forecast.high, after / before - 1]


def measure(folder, run):
    silence()
    table = read_front_table(folder / f"{run.task}.csv")
    replay = table.replay
    budget = Budget(run.amount * replay.cost.mean(), run.amount)
    tuner = _WithSecond(TUNERS[run.tuner](replay.space, run.seed, budget, 2), table)
    tried = replay.search(tuner, budget.size)
    regrets = [table.regret(tried[: count + 1]) for count in range(len(tried))]
    curve = regret_curve(np.cumsum(replay.cost[tried]), regrets, budget.size)
    return {"curve": curve.tolist(), "forecast": tuner.forecast_and_gain()}


def report_forecasts(groups):
    if found := [record["forecast"] for group in groups for record in group if record["forecast"]]:
        mean, low, high, gain = np.transpose(found)
        covered = np.mean((low <= gain + 1e-12) & (gain <= high))
        print(f"{len(found)} forecasts at half the budget: mean {mean.mean():.3f}, against a gain of {gain.mean():.3f}")
        print(f"{covered:.0%} of the gains were in the 80% interval")


def main(options):
    source, folder = options.folder.resolve(), options.out / f"front-{options.folder.resolve().name}"
    options.protocol, options.budget = "front", RECORDED_BUDGET
    tables = [table for table in select_tables(source, options) if has_second(source / f"{table}.csv")]
    paths = {name: source / "peers" / f"front.{name}.json" for name in PEERS}
    recorded = {name: json.loads(path.read_text()) if path.exists() else {} for name, path in paths.items()}
    amounts = [RECORDED_BUDGET * share for share in SHARES]
    runs = [
        Run(table, name, "front", amount, seed)
        for seed in range(options.first_seed, options.first_seed + options.seeds)
        for table in tables
        for name in options.tuner or ["boxwise", *PEERS]
        if table not in recorded.get(name, {})
        for amount in (amounts if name in OURS else amounts[:1])
    ]
    complete(partial(measure, source), runs, folder, options)

    records = saved(folder)

    def curves(table, name):
        if table in recorded[name]:
            return [recorded[name][table]]
        return [record["curve"] for record in records.get((table, name, "front", RECORDED_BUDGET), [])]

    names = [name for name in PEERS if all(curves(table, name) for table in tables)]
    peers = {table: {name: estimate(curves(table, name)) for name in names} for table in tables}
    parts = {"all": tables}
    if held_out := [table for table in tables if family_of(table) in (options.held_out or ())]:
        parts |= {"development": [table for table in tables if table not in held_out], "held-out": held_out}
    for name in OURS:
        groups = {table: [records.get((table, name, "front", amount)) for amount in amounts] for table in tables}
        for label, part in parts.items() if groups and all(map(all, groups.values())) else ():
            print(f"\n{name} on {label} families: {', '.join(sorted(set(map(family_of, part))))}\n")
            report({table: groups[table] for table in part}, peers, options, folder / f"{name},{label}")
            report_forecasts(groups[table][0] for table in part)
