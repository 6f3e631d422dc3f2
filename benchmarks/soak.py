"""Many processes share one study while they are killed at random. Nothing may be lost, run twice or miscounted.

    python benchmarks/soak.py [--database sqlite|postgres|URL] [--workers 16] [--kills 200]

Busy workers mostly wait for the study's lock, so every other kill waits for a worker that is inside `tell`.
Each worker notes, in a file of its own, every point as its run ends and every result that `tell` acknowledged. Those
notes are then compared with the store. With `--kills 0` it shows how evenly busy workers are served.
"""

import argparse
import json
import math
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from stores import empty_store

import boxwise as bw

# Few enough points that workers would pick the same ones if they could.
SPACE = {"x": bw.Int(0, 99), "y": bw.Int(0, 99)}


def loss(params):
    return (params["x"] - 30) ** 2 + (params["y"] - 60) ** 2


def cost(params):
    return 1 + params["x"] / 8


def work(location, folder, options, stop, telling, slot):
    study = bw.Study(SPACE, storage=location, seed=0, budget=1e6)
    with (folder / f"{os.getpid()}.jsonl").open("a", buffering=1) as notes:
        while not stop.exists():
            began = time.perf_counter()
            trial = study.ask(lease=options.lease)
            asked = time.perf_counter() - began
            time.sleep(random.expovariate(1) * options.seconds)
            print(json.dumps({"ran": trial.number, "params": trial.params, "ask": asked}), file=notes)
            began = time.perf_counter()
            telling[slot] = True
            study.tell(trial, loss(trial.params), cost=cost(trial.params))
            telling[slot] = False
            print(
                json.dumps({"told": trial.number, "params": trial.params, "tell": time.perf_counter() - began}),
                file=notes,
            )
            if not options.kills and trial.number + options.workers >= options.trials:
                return


def soak(location, folder, options):
    """Returns the number of kills, and of workers that ended in an error."""
    # A first study imports everything, so that each worker is ready the moment it is forked.
    bw.minimize(loss, SPACE, n_trials=8, storage=folder / "warm.db", progress=False).close()
    stop, forks = folder / "stop", multiprocessing.get_context("fork")

    telling, mid_tell = forks.RawArray("b", options.workers), 0

    def start(slot):
        telling[slot] = False
        worker = forks.Process(target=work, args=(location, folder, options, stop, telling, slot), daemon=True)
        worker.start()
        return worker

    workers, exits = [start(slot) for slot in range(options.workers)], []
    while not any("told" in path.read_text() for path in folder.glob("*.jsonl")) and workers[0].is_alive():
        time.sleep(0.05)
    reader = bw.load(location)
    for kill in range(options.kills):
        time.sleep(random.expovariate(1 / options.gap))
        slot = random.randrange(len(workers))
        while kill % 2 and not telling[slot] and workers[slot].is_alive():
            time.sleep(0.0005)
            slot = next((busy for busy, is_telling in enumerate(telling) if is_telling), slot)
        workers[slot].kill()
        workers[slot].join()
        mid_tell += telling[slot]
        exits.append(workers[slot].exitcode)
        workers[slot] = start(slot)
        assert reader.spent > 0
    if options.kills:
        stop.touch()
    for worker in workers:
        worker.join()
    print(f"{mid_tell} kills landed inside a tell")
    return exits.count(-9), sum(code != -9 for code in exits) + sum(worker.exitcode != 0 for worker in workers)


def audit(location, folder, lease):
    notes = {
        path.stem: [json.loads(line) for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]
        for path in folder.glob("*.jsonl")
    }
    runs, told = ([note for one in notes.values() for note in one if key in note] for key in ("ran", "told"))
    with bw.load(location) as study:
        while study.history.pending:  # the last leases run out
            time.sleep(lease / 10)
            study.abandon(study.ask(), cost=0)
        trials, spent, available = study.trials, study.spent, study.history.available
    complete = [trial for trial in trials if trial.state == "complete"]
    stored = {trial.number: (trial.params, trial.value, trial.cost) for trial in complete}
    # A point whose worker died before it told anything has no result, and may rightly be handed out again.
    results_by_point = Counter(tuple(trial.params.values()) for trial in complete)
    expected_spend = math.fsum(cost(trial.params) for trial in complete)
    faults = {
        "acknowledged results lost": sum(
            stored.get(note["told"]) != (note["params"], loss(note["params"]), cost(note["params"])) for note in told
        ),
        "points with two results": sum(count > 1 for count in results_by_point.values()),
        "trials handed out twice": len(runs) - len({note["ran"] for note in runs}),
        "results that nobody ran": len(stored.keys() - {note["ran"] for note in runs}),
        "error in the total spent": round(abs(spent - expected_spend), 6),
        "budget still reserved": round(abs(1e6 - spent - available), 3),
    }
    print(f"{len(told)} results acknowledged, {len(complete)} stored")
    print(sum("lease" in (trial.error or "") for trial in trials), "trials lost with their workers")
    for call, timed in (("ask", runs), ("tell", told)):
        middle, tail, worst = 1e3 * np.quantile([note[call] for note in timed], [0.5, 0.99, 1])
        print(f"{call}: median {middle:.1f} ms, 99th percentile {tail:.0f} ms, longest {worst:.0f} ms")
    shares = [sum("told" in note for note in one) for one in notes.values()]
    print(f"results for each process: {min(shares)} to {max(shares)}")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", default="sqlite", help="sqlite, postgres, or the URL of an empty database")
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--gap", type=float, default=0.2, help="mean seconds between kills")
    parser.add_argument("--seconds", type=float, default=0.05, help="mean length of a trial")
    parser.add_argument("--lease", type=float, default=10)
    parser.add_argument("--trials", type=int, default=400, help="how many to run if nobody is killed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, empty_store(options.database) as location:
        began, before = time.perf_counter(), os.times()
        kills, crashes = soak(location, Path(name), options)
        used = sum(os.times()[2:4]) - sum(before[2:4])
        print(
            f"{options.workers} workers, {kills} kills, {time.perf_counter() - began:.1f} s, {used:.1f} s of their CPU"
        )
        faults = {"workers that raised": crashes} | audit(location, Path(name), options.lease)
    for fault, count in faults.items():
        print(f"{fault}: {count:g}")
    sys.exit(int(any(faults.values())))


if __name__ == "__main__":
    main()
