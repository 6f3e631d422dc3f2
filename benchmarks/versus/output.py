"""Printed tables, CSV files and the plot."""

import csv

from scores import FRACTIONS, SHARES, interval

LEGEND = (
    "Brackets are 95% bootstrap intervals over seeds. A saving is how many times less budget reaches the peer's final\n"
    "regret, 4 at the most. Under 1, boxwise is behind at equal budget, and the figure is the ratio of the regrets."
)
PEER_STYLES = {
    "optuna-tpe": ("Optuna TPE", "#0072b2", "-"),
    "optuna-gp": ("Optuna GP", "#56b4e9", "-"),
    "flaml-blendsearch": ("FLAML BlendSearch", "#009e73", "-"),
    "flaml-cfo": ("FLAML CFO", "#009e73", "--"),
    "smac": ("SMAC3", "#cc79a7", "-"),
    "syne-tune-cqr": ("Syne Tune CQR", "#e69f00", "-"),
    "hebo": ("HEBO", "#000000", "-."),
    "tpe-median": ("Optuna TPE with the median pruner", "#009e73", "-"),
    "tpe-asha": ("Optuna TPE with ASHA", "#0072b2", "-"),
    "tpe-hyperband": ("Optuna TPE with Hyperband", "#56b4e9", "-"),
    "random": ("Random search", "#777777", ":"),
}


def write_table(rows, path):
    """Print a list of dicts in columns, and save it as CSV."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, names)
        writer.writeheader()
        writer.writerows(rows)
    lines = [names, *([row.get(name, "") for name in names] for row in rows)]
    lines = [[f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), "", sep="\n")


def plot(peers, ours, budget, unit, title, path, spends=None):
    """The peers' mean regret against spend, and boxwise's at each of its budgets or, if it stopped itself, `spends`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure((7.5, 4.2), dpi=150, layout="constrained")
    axes = figure.subplots()
    label = "boxwise, stopping\nat each price" if spends else "boxwise, given\nthat budget"
    spends = spends or [budget * share for share in SHARES]
    axes.vlines(spends, *interval(ours), color="#d55e00", zorder=3)
    axes.plot(spends, ours[0], "o", color="#d55e00", markersize=8, zorder=4, label=label)
    for name in sorted(peers, key=lambda name: peers[name][0, -1]):
        label, colour, line = PEER_STYLES[name]
        axes.plot(budget * FRACTIONS, peers[name][0], line, color=colour, label=label)
    target = min(curve[0, -1] for curve in peers.values())
    axes.axhline(target, color="black", linewidth=0.6, linestyle=(0, (6, 4)), label="Best peer's\nfinal result")
    axes.set(
        xlim=(0, 1.03 * max(budget, *spends)),
        xlabel=unit,
        yscale="log",
        ylabel="Mean regret (1 is a median random trial)",
    )
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize=9, labelspacing=0.8)
    figure.savefig(path)
