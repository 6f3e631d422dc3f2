"""A whole lab campaign through the command alone: what it spends to reach a target, against the same loop with logei.

python benchmarks/lab.py reactions.csv

The file has a row for each experiment, with its settings, its cost and its measured outcome. boxwise is given it
without the outcome, and this script plays the chemist, who fills each sheet in. Every batch is paid for in full.
"""

import argparse
import csv
import io
import json
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from boxwise.cli.app import app

_RESAMPLES = 10_000


def boxwise(*arguments):
    with redirect_stdout(io.StringIO()) as printed:
        app([str(argument) for argument in arguments], standalone_mode=False)
    return printed.getvalue()


def read(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def campaign(folder, table, options, flags):
    """The spend and the number of experiments when a batch first reaches the target."""
    study, candidates, outcome = folder / "lab.db", folder / "candidates.csv", options.outcome
    write(candidates, [{name: cell for name, cell in row.items() if name != outcome} for row in table])
    set_up = ["--maximize", outcome, "--candidates", candidates, "--batch", options.batch, *flags]
    best, batches = -np.inf, 0
    while best < options.target:
        sheet = folder / f"batch-{batches}.csv"
        boxwise("suggest", study, "-o", sheet, *([] if batches else set_up))
        rows = read(sheet)
        settings = [name for name in rows[0] if name in table[0] and name not in (outcome, "id", "price")]
        measured = {tuple(row[name] for name in settings): row[outcome] for row in table}
        results = [measured[tuple(row[name] for name in settings)] for row in rows]
        write(sheet, [row | {outcome: result} for row, result in zip(rows, results, strict=True)])
        boxwise("record", study, sheet)
        best, batches = max(best, *map(float, results)), batches + 1
    status = json.loads(boxwise("status", study, "--json"))
    return status["spent"], status["trials"]["complete"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--outcome", default="yield")
    parser.add_argument("--target", type=float, default=95.0)
    parser.add_argument("--batch", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    table = read(options.table)
    if max(float(row[options.outcome]) for row in table) < options.target:
        parser.error(f"no row reaches {options.target}; lower --target")

    spends = {}
    print(f"{'policy':<10}{'median spend':>14}{'mean spend':>12}{'worst':>8}{'mean experiments':>18}")
    for label, flags in {"default": [], "logei": ["--policy", "logei"]}.items():
        runs = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(campaign(Path(folder), table, options, [*flags, "--seed", seed]))
        spends[label], counts = spent, _ = np.array(runs).T
        print(f"{label:<10}{np.median(spent):>14.2f}{spent.mean():>12.2f}{spent.max():>8.2f}{counts.mean():>18.1f}")

    draws = np.random.default_rng(0).integers(options.seeds, size=(_RESAMPLES, options.seeds))
    for average in (np.median, np.mean):
        ours, theirs = spends["default"], spends["logei"]
        low, high = np.quantile(average(ours[draws], axis=1) / average(theirs[draws], axis=1), [0.025, 0.975])
        print(f"ratio of {average.__name__}s: {average(ours) / average(theirs):.2f} (95%: {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
