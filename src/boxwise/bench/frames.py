"""The results of runs as tables, one for each question."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from boxwise.bench.batch import RunResults
from boxwise.bench.problems import is_table

_RUN = ["problem", "policy", "seed"]
_CURVE_POINTS = 101


def _labels(results: RunResults) -> dict[str, str]:
    """A table's label is its path relative to the folder that contains all the tables."""
    tables = {run.problem for run in results if is_table(run.problem)}
    root = os.path.commonpath([Path(table).parent for table in tables]) if tables else ""
    return {
        run.problem: Path(run.problem).relative_to(root).with_suffix("").as_posix()
        if run.problem in tables
        else run.problem
        for run in results
    }


def rows(results: RunResults, key: str) -> pd.DataFrame:
    """Every run's `trace` or `fronts`."""
    labels = _labels(results)
    return pd.DataFrame(
        {"problem": labels[run.problem], "policy": run.policy, "seed": run.seed}
        | ({"price": run.price} if run.price else {})
        | row
        for run, result in results.items()
        for row in result[key]
    )


def _quartiles(frame: pd.DataFrame, by: list[str], column: str) -> pd.DataFrame:
    groups = frame.groupby(by, sort=False)[column]
    return pd.DataFrame(
        {"median": groups.median(), "lower_quartile": groups.quantile(0.25), "upper_quartile": groups.quantile(0.75)}
    )


def curves(results: RunResults) -> pd.DataFrame:
    """Regret, or the best value if the optimum is unknown, against spend. A gain counts once it is paid for."""
    labels, parts = _labels(results), []
    for run, result in results.items():
        trace = pd.DataFrame(result["trace"])
        measure = "best" if trace["regret"].isna().all() else "regret"
        spent = np.linspace(0, result["budget"], _CURVE_POINTS)
        paid_for = np.searchsorted(trace["spent"], spent * (1 + 1e-9), side="right") - 1
        paid_for[0] = 0
        keys = {"problem": labels[run.problem], "policy": run.policy, "measure": measure}
        parts.append(pd.DataFrame({**keys, "spent": spent, "value": trace[measure].to_numpy()[paid_for]}))
    return _quartiles(pd.concat(parts), ["problem", "policy", "measure", "spent"], "value").reset_index()


def finals(trials: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    ends = curves.groupby(_RUN[:2], sort=False).tail(1).set_index(_RUN[:2]).drop(columns="spent")
    groups = trials.groupby(_RUN[:2], sort=False)
    ends["seeds"] = groups["seed"].nunique()
    ends["trials"] = groups["seconds"].count() / ends["seeds"]
    ends["ms_per_step"] = 1e3 * groups["seconds"].mean()
    return ends.reset_index()


def trade_offs(trials: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Against `baseline` on the same seed: the share of cost saved, and the share of its improvement that was lost."""
    groups = trials.groupby(_RUN, sort=False)
    ends = pd.DataFrame({"spent": groups["spent"].last(), "gain": groups["best"].last() - groups["best"].first()})
    means = ends.groupby(_RUN[:2], sort=False).mean()
    shares = 1 - means.div(means.xs(baseline, level="policy"), level="problem")
    return shares.rename(columns={"spent": "time_gained", "gain": "accuracy_lost"}).reset_index()


def stops(results: RunResults) -> pd.DataFrame:
    """Regret plus the price of the spend, where each rule stopped. A rule that never did is charged the whole run."""
    labels, found = _labels(results), []
    for run, result in results.items():
        trace = pd.DataFrame(result["trace"])
        unit = result["usual_regret"] if run.price_is_relative else 1.0
        adjusted = (trace["regret"] + result["rate"] * trace["spent"]).to_numpy() / unit
        for rule, trials in (result["stops"] | {"immediate": 0, "hindsight": int(adjusted.argmin())}).items():
            keys = {"problem": labels[run.problem], "policy": run.policy, "price": run.price, "seed": run.seed}
            found.append(keys | {"rule": rule, "trials": trials, "cost_adjusted_regret": adjusted[trials]})
    return pd.DataFrame(found)


def mean_stops(stops: pd.DataFrame) -> pd.DataFrame:
    """Means over problems with their standard errors, and how often each real rule was first or in the top three."""
    by = ["policy", "price", "rule"]
    seeds = stops.groupby([*by, "seed"], sort=False)["cost_adjusted_regret"].mean().groupby(by, sort=False)
    real = stops[stops["rule"] != "hindsight"].groupby([*by, "problem"], sort=False)["cost_adjusted_regret"].mean()
    ranks = real.groupby(["policy", "price", "problem"]).rank(method="min")
    table = pd.DataFrame({"cost_adjusted_regret": seeds.mean(), "standard_error": seeds.sem()})
    table["trials"] = stops.groupby(by)["trials"].mean()
    table["first"], table["top_three"] = ((ranks <= place).groupby(by).mean() for place in (1, 3))
    return table.reset_index()


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A table's file name is the user's text, so escape it: a spreadsheet could read it as a formula."""
    safe = (
        frame.assign(problem=frame["problem"].str.replace(r"^(?=[-=+@\t\r])", "'", regex=True))
        if "problem" in frame
        else frame
    )
    safe.to_csv(path, index=False)
