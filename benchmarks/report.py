"""The processor time and the size of a report, by the number of trials."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import boxwise as bw
from boxwise.history.trials import State, Trial


def random_study(count: int, dimensions: int) -> bw.Study:
    rng = np.random.default_rng(0)
    space = {f"x{column}": bw.Float(0, 1) for column in range(dimensions)}
    points = rng.random((count, dimensions)).round(6)
    values = ((points - 0.4) ** 2 / np.arange(1, dimensions + 1)).sum(axis=1) + rng.normal(0, 0.005, count)
    study = bw.Study(space, seed=0)
    study.add_trials(
        Trial(0, dict(zip(space, point, strict=True)), State.COMPLETE, value, 50 ** point[-1])
        for point, value in zip(points.tolist(), values.tolist(), strict=True)
    )
    return study


def trade_off(count: int, dimensions: int, objectives: int) -> bw.Study:
    """Each objective is the squared distance from a point of its own."""
    rng = np.random.default_rng(0)
    space, names = {f"x{column}": bw.Float(0, 1) for column in range(dimensions)}, [f"y{n}" for n in range(objectives)]
    study, centres = (
        bw.Study(space, objectives=dict.fromkeys(names, "minimize"), seed=0),
        rng.random((objectives, dimensions)),
    )
    for point in rng.random((count, dimensions)).round(6):
        values = dict(zip(names, ((point - centres) ** 2).sum(axis=1).tolist(), strict=True))
        study.add(dict(zip(space, point.tolist(), strict=True)), values, cost=50 ** point[-1])
    return study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[200, 2000, 50_000])
    parser.add_argument("--parameters", type=int, default=8)
    parser.add_argument("--objectives", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        random_study(10, 2).report(path)  # imports are not timed
        for count in options.trials:
            shape = (count, options.parameters)
            study = random_study(*shape) if options.objectives == 1 else trade_off(*shape, options.objectives)
            began = time.process_time()
            size = study.report(path).stat().st_size
            print(f"{count:>7,} trials  {time.process_time() - began:5.2f} s  {size / 1e6:5.1f} MB")


if __name__ == "__main__":
    main()
