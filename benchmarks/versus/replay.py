"""A table of measured trials as a black box. Costs come from the table, so a tuner's own time plays no part."""

from dataclasses import replace
from functools import cache

import numpy as np
from scores import regret_curve
from tuners import PEERS, Boxwise, Budget, is_listed, silence

from boxwise.bench.problems.tables import Table

MAX_TRIALS = 600
MIN_HINT_SLOPE = 0.7  # a change in log cost across a parameter's range that earns it a hint


@cache
class Replay:
    def __init__(self, path, equal_costs=False):
        problem = Table(path).problem(0)
        self.pool = problem.space
        stored = self.pool.to_json()
        self.space = self.pool.parameters
        self.rows = [{name: row[name] for name in self.space} for row in stored["rows"]]
        self.loss = np.array([-problem.evaluate(row).value for row in stored["rows"]])
        self.cost = np.ones(len(self.rows)) if equal_costs else np.array(self.pool.column("cost"))
        self.scale = np.median(self.loss) - self.loss.min() or 1.0
        self.regret = np.minimum((self.loss - self.loss.min()) / self.scale, 1)
        self.positions = self.encode(self.rows)
        self.categorical = np.array([parameter.categorical for parameter in self.space.values()])

    def encode(self, rows):
        return np.column_stack([p.encode([row[name] for row in rows]) for name, p in self.space.items()])

    def nearest(self, params, tried):
        gaps = self.positions - self.encode([params])
        distances = np.where(self.categorical, gaps != 0, gaps**2).sum(axis=1)
        distances[tried] = np.inf
        return int(distances.argmin())

    def hinted_space(self):
        """With `cheap` at the cheap end of each parameter that drives cost, by a fit to the whole table."""
        paid, space = self.cost > 0, dict(self.space)
        design = np.c_[self.positions[:, ~self.categorical], np.ones(len(self.rows))]
        slopes = np.linalg.lstsq(design[paid], np.log(self.cost[paid]), rcond=None)[0][:-1]
        for (name, p), slope in zip([item for item in space.items() if not item[1].categorical], slopes, strict=True):
            if abs(slope) > MIN_HINT_SLOPE:
                space[name] = replace(p, cheap=(p.values if is_listed(p) else (p.low, p.high))[0 if slope > 0 else -1])
        return space

    def search(self, tuner, budget, until_best=False):
        """Each suggestion moves to the nearest row that has not been tried, so that nobody pays twice for one."""
        tried, most = [], min(MAX_TRIALS, len(self.rows))
        while len(tried) < most and self.cost[tried].sum() < budget and (params := tuner.ask()):
            tried.append(row := self.nearest(params, tried))
            tuner.tell(self.loss[row], self.cost[row], self.rows[row])
            if until_best and self.regret[row] == 0:  # later trials cannot change the regret curve
                break
        return tried

    def pick(self, tuner):
        """The tuner chooses among the rows themselves."""
        tried = []
        while params := tuner.ask():
            tried.append(row := params["#"])
            tuner.tell(self.loss[row], None)
        return tried


def measure(folder, equal_costs, variants, run):
    """`variants` holds the settings that each name for boxwise stands for."""
    silence()
    table = Replay(folder / f"{run.task}.csv", equal_costs)
    mean_cost = table.cost.mean()
    budget = Budget(run.amount * mean_cost, run.amount)
    if run.tuner in PEERS:
        tried = table.search(PEERS[run.tuner](table.hinted_space(), run.seed, budget), budget.size, until_best=True)
    else:
        settings = dict(variants[run.tuner])
        space = table.hinted_space() if settings.pop("hint", False) else table.space
        if run.protocol == "known":
            tried = table.pick(Boxwise(table.pool, run.seed, budget, cost=lambda row: table.cost[row["#"]], **settings))
        elif run.protocol == "search":
            tried = table.search(Boxwise(space, run.seed, budget, **settings), budget.size)
        else:
            settings["min_gain_per_cost"] = run.amount * table.scale / mean_cost
            tried = table.search(Boxwise(space, run.seed, Budget(None, np.inf), **settings), np.inf)
            return {"regret": table.regret[tried].min(initial=1), "spent": table.cost[tried].sum() / mean_cost}
    return {"curve": regret_curve(table.cost[tried].cumsum(), table.regret[tried], budget.size).tolist()}
