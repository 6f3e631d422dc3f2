"""The papers' comparisons: the runs that each needs, and its tables and plots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from boxwise.bench import frames, plots
from boxwise.bench.batch import RunResults, run_all
from boxwise.bench.runs import Run

Outputs = dict[str, pd.DataFrame | Figure]  # by file name; there is always a "summary"


def _regret(results: RunResults, trials: pd.DataFrame) -> Outputs:
    curves = frames.curves(results)
    finals = frames.finals(trials, curves)
    return {
        "summary": finals,
        "curves": curves,
        "regret": plots.regret(curves),
        "time-per-step": plots.step_times(finals),
    }


def _trade_off(results: RunResults, trials: pd.DataFrame) -> Outputs:
    summary = frames.trade_offs(trials, baseline="logei")
    return {"summary": summary, "trade-off": plots.trade_offs(summary)}


def _fronts(results: RunResults, trials: pd.DataFrame) -> Outputs:
    fronts = frames.rows(results, "fronts")
    sizes = fronts.groupby(["problem", "policy", "seed", "trial"]).agg(
        points=("gain", "size"), highest_gain=("gain", "max")
    )
    return {"summary": sizes.reset_index(), "fronts": fronts, "front": plots.fronts(fronts)}


def _stopping(results: RunResults, trials: pd.DataFrame) -> Outputs:
    stops = frames.stops(results)
    means = frames.mean_stops(stops)
    return {"summary": means, "stops": stops, "stopping": plots.stopping(means)}


@dataclass(frozen=True)
class Suite:
    problems: list[str]
    policies: list[str]
    report: Callable[[RunResults, pd.DataFrame], Outputs] = _regret
    seeds: int = 16
    prices: Sequence[float | None] = (None,)
    baseline: list[str] = field(default_factory=list)  # policies that the report needs, whichever others are chosen
    protocol: dict[str, Any] = field(default_factory=dict)  # fields of Run

    def run(self, folder: Path, name: str, jobs: int | None) -> pd.DataFrame:
        """Write the tables and figures to folder/name, and return the summary. Suites share their saved runs."""
        runs = [
            Run(problem=problem, policy=policy, seed=seed, price=price, **self.protocol)
            for problem in self.problems
            for seed in range(self.seeds)
            for policy in dict.fromkeys([*self.baseline, *self.policies])
            for price in self.prices
        ]
        results = run_all(runs, folder / "runs", jobs)
        trials = frames.rows(results, "trace")
        outputs = {"trials": trials} | self.report(results, trials)
        (folder / name).mkdir(exist_ok=True)
        for stem, output in outputs.items():
            if isinstance(output, Figure):
                output.savefig(folder / name / f"{stem}.png")
            else:
                frames.write_csv(output, folder / name / f"{stem}.csv")
        summary = outputs["summary"]
        assert isinstance(summary, pd.DataFrame)
        return summary


_PAPER = ["gp:d=8", "gp:d=16", "ackley", "levy", "rosenbrock", "pest"]
_GITTINS = ["pbgi", "pbgi-fixed", "pbgi-decay"]

SUITES = {
    "varying": Suite(
        _PAPER,
        [
            *_GITTINS,
            "eipu",
            "ei-cool:design_share=0",
            "budgeted-multistep-ei:fantasies=1",
            "budgeted-multistep-ei",
            "mes:alpha=1",
            "cost-ids",
            "random",
        ],
    ),
    "uniform": Suite(_PAPER, [*_GITTINS, "logei", "ucb", "thompson", "mes", "random"], protocol={"equal_costs": True}),
    "lookahead": Suite(
        _PAPER, ["kg", "multistep-ei:fantasies=1", "multistep-ei"], seeds=4, protocol={"equal_costs": True}
    ),
    "traps": Suite(["against-eipu", "against-ei"], ["pbgi", "pbgi-fixed", "eipu", "logei"], seeds=64),
    "lambda": Suite(
        ["gp:d=4,lengthscale=0.3"],
        [*(f"pbgi-fixed:multiplier={10.0**-power:g}" for power in (1, 2, 3, 4, 6)), "pbgi-decay", "pbgi"],
    ),
    "trade-off": Suite(
        ["branin", "gp:d=4,lengthscale=0.3", "ackley:d=4", "levy:d=4"],
        [
            *(f"alpha-ei:alpha={alpha}" for alpha in (0.1, 0.3, 1, 3)),
            *(f"contextual-ei:tolerance={share}" for share in (0.05, 0.25, 0.5, 0.9)),
        ],
        _trade_off,
        seeds=8,
        baseline=["logei"],
        protocol={"by_trials": True},
    ),
    "front": Suite(
        ["branin"], ["logei", "contextual-ei"], _fronts, seeds=1, protocol={"by_trials": True, "fronts": True}
    ),
    "stopping": Suite(
        ["gp:d=1"], ["pbgi-fixed"], _stopping, prices=[0.01, 0.001, 0.0001], protocol={"by_trials": True}
    ),
}
