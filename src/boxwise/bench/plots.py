"""Figures of the tables in `frames`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_COLOURS = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]


def _figure() -> Figure:
    return Figure(layout="constrained", dpi=110)


def _panels(
    figure: Figure, frame: pd.DataFrame, by: list[str], height: float = 3.2
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    groups = frame.groupby(by, sort=False)
    columns = min(groups.ngroups, 3 if groups.ngroups <= 9 else 4)
    rows = math.ceil(groups.ngroups / columns)
    figure.set_size_inches(max(4.2 * columns, 7), height * rows + 0.9)
    for place, (names, group) in enumerate(groups, 1):
        axes = figure.add_subplot(rows, columns, place)
        title = ", ".join(
            name if isinstance(name, str) else f"{key} {name}" for key, name in zip(by, names, strict=True)
        )
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        yield axes, group


def _with_legend(figure: Figure) -> Figure:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    longest = max(map(len, entries), default=1)
    columns = max(int(figure.get_figwidth() / (0.7 + 0.075 * longest)), 1)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    return figure


def _colours(names: "pd.Series[Any]") -> dict[Any, Any]:
    return {name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(names.unique())}


def regret(curves: pd.DataFrame) -> Figure:
    figure, colours = _figure(), _colours(curves["policy"])
    for axes, problem in _panels(figure, curves, ["problem"]):
        for policy, line in problem.groupby("policy", sort=False):
            axes.step(line["spent"], line["median"], where="post", color=colours[policy], label=policy)
            band = (line["spent"], line["lower_quartile"], line["upper_quartile"])
            axes.fill_between(*band, step="post", color=colours[policy], alpha=0.12, linewidth=0)
        is_regret = problem["measure"].iloc[0] == "regret"
        if is_regret and problem["median"].max() > 20 * problem["median"].min() > 0:
            axes.set_yscale("log")
        axes.set(xlabel="spent", ylabel=f"{'regret' if is_regret else 'best value'}: median and quartiles")
    return _with_legend(figure)


def _bars(frame: pd.DataFrame, by: list[str], name: str, value: str, label: str, error: str | None = None) -> Figure:
    figure, colours = _figure(), _colours(frame[name])
    for axes, group in _panels(figure, frame, by, height=max(3.2, 0.8 + 0.3 * len(colours))):
        errors = None if error is None else 2 * group[error].fillna(0)
        bars = axes.barh(group[name], group[value], xerr=errors, color=[colours[one] for one in group[name]])
        axes.bar_label(bars, fmt="%.3g", padding=2, fontsize=8)
        axes.margins(x=0.15)
        axes.invert_yaxis()
        ticks = [one if len(one) < 24 else one.replace(":", ":\n", 1) for one in group[name]]
        axes.set_yticks(range(len(group)), ticks, fontsize=8)
        axes.set_xlabel(label)
    return figure


def step_times(finals: pd.DataFrame) -> Figure:
    return _bars(finals, ["problem"], "policy", "ms_per_step", "milliseconds for a suggestion")


def stopping(means: pd.DataFrame) -> Figure:
    label = "cost-adjusted regret, ± 2 standard errors"
    return _bars(means, ["policy", "price"], "rule", "cost_adjusted_regret", label, error="standard_error")


def trade_offs(frame: pd.DataFrame) -> Figure:
    """A line for each family of policies, through its settings. With several problems, their median."""
    middle = frame.groupby("policy", sort=False)[["time_gained", "accuracy_lost"]].median().mul(100).reset_index()
    middle[["family", "_", "setting"]] = middle["policy"].str.partition(":")
    problems, figure = frame["problem"].unique(), _figure()
    middle["title"] = problems[0] if len(problems) == 1 else f"median of {len(problems)} problems"
    for axes, points in _panels(figure, middle, ["title"]):
        for number, (family, line) in enumerate(points.groupby("family", sort=False)):
            [drawn] = axes.plot(line["time_gained"], line["accuracy_lost"], marker="o", label=family)
            for x, y, setting in zip(line["time_gained"], line["accuracy_lost"], line["setting"], strict=True):
                shift = (0, 7 if number % 2 else -13)
                axes.annotate(
                    setting.rpartition("=")[2],
                    (x, y),
                    shift,
                    textcoords="offset points",
                    fontsize=8,
                    ha="center",
                    color=drawn.get_color(),
                )
        axes.margins(0.1)
        axes.set(xlabel="time gained over EI, %", ylabel="share of EI's improvement lost, %")
    return _with_legend(figure)


def fronts(frame: pd.DataFrame) -> Figure:
    """The first seed's fronts. Gains under a thousandth of each front's highest are left out."""
    first, figure = frame[frame["seed"] == frame["seed"].min()], _figure()
    for axes, run in _panels(figure, first, ["problem", "policy"]):
        snapshots = run.groupby("trial")
        for shade, (trial, front) in zip(np.linspace(0, 0.85, snapshots.ngroups), snapshots, strict=True):
            shown = front[front["gain"] > front["gain"].max() / 1000]
            style: dict[str, Any] = {
                "color": colormaps["viridis"](shade),
                "marker": ".",
                "label": f"after {trial} trials",
            }
            axes.step(shown["cost"], shown["gain"], where="post", **style)
        axes.set(xlabel="expected cost", ylabel="expected improvement", xscale="log", yscale="log")
    return _with_legend(figure)
