"""Writes the dump of the current format, with every field of every event in use: python tests/formats/dump.py

Run it only while that format is unreleased. A released dump is never changed.
"""

import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import boxwise as bw
from boxwise.history.events import FORMAT, Resumed


def reshaped(db):
    space = {"layers": bw.Int(1, 8, cheap=1), "batch": bw.Ordinal([16, 32, 64]), "sizes": bw.Choice([(8,), (8, 8)])}
    settings = {"budget": "1h", "seed": 7, "metric": "loss", "notes": {"team": "vision"}}
    functions = {"cost": lambda params: params["layers"], "where": lambda params: True}
    with bw.Study(space, storage=db, name="reshaped", policy="logei", **settings, **functions) as study:

        def start(layers, **how):
            study.enqueue({"layers": layers, "batch": 16, "sizes": (8, 8)})
            return study.ask(**how)

        study.add({"layers": 1, "batch": 16, "sizes": (8,)}, 1.0, cost=100, charge=False)
        study.tell(start(2), 0.5, cost=2, params={"batch": 32}, constraints={"memory": -1}, notes={"by": "night"})
        study.correct(1, 0.25, stderr=0.03)
        study.tell(start(4), 0.125, cost=4, constraints={"memory": 1})
        study.fail(start(8), cost=20, error="it ran out of time", timed_out=True)
        study.abandon(start(7))
        study.ask()
        study.enqueue({"layers": 3, "batch": 64, "sizes": (8,)})
        study.reshape(space | {"layers": bw.Int(1, 6), "decay": bw.Float(1e-5, 1e-1, log=True, default=0)})


def steps(db):
    with bw.Study({"x": bw.Float(0, 1)}, storage=db, name="steps", steps=lambda params: 4) as study:
        trial = study.ask(lease=60, owner="worker 1")
        study.renew(trial)
        study.tell(trial.number, [4], cost=[1], reached=1, constraints={"memory": -1}, outcomes={"size": 9})
        # Written out, since whether a policy resumes this run is no part of the format.
        resumed = Resumed(trial.number, 1, 4, trial.started + 1, 3.0, 0.01, {"kept": 1}, "worker 1", 60.0)
        study._journal.write(lambda _: [resumed])
        study.abandon(trial.number, cost=0.5)
        study._journal.write(lambda _: [replace(resumed, at=trial.started + 2)])
        study.tell(trial.number, [3, 2, 1], cost=[1, 1, 1])
        study.configure(steps=4, constraints=["size<=10"], program="train --lr {x}", comparable=True)


def pool(db):
    rows = [{"ligand": ligand, "price": price} for ligand, price in zip("abc", (1, 2, 3), strict=True)]
    purchases = {"ligand": {"c": 10}}
    with bw.Study(bw.Pool(rows), storage=db, name="pool", cost="price", purchases=purchases) as study:
        study.enqueue(rows[1])
        study.tell(study.ask(), -3, params=rows[2])
        study.add(rows[1], -2)
        while trial := study.ask():
            study.tell(trial, -trial.params["price"])


def priced(db):
    settings = {"direction": "maximize", "min_gain_per_cost": 1e-4, "seed": 0, "replicates": True}
    with bw.Study({"x": bw.Float(0, 1)}, storage=db, name="priced", **settings) as study:
        while trial := study.ask():
            study.tell(trial, -((trial.params["x"] - 0.3) ** 2), cost=1)


def fidelity(db):
    space = {"x": bw.Float(0, 1), "share": bw.Float(0.1, 1), "idle": bw.Int(0, 1, default=bw.ABSENT)}
    earlier = bw.Trial(0, {"x": 0.5, "share": 1.0}, bw.State.COMPLETE, 1.0, 2.0)
    settings = {"budget": 50, "policy": "mf-mes", "fidelity": {"share": 1.0}, "cost_prior": [earlier]}
    bw.Study(space, storage=db, name="fidelity", **settings).close()


def front(db):
    space = {"a": bw.Float(0, 1), "b": bw.Float(0, 1)}
    earlier = bw.Study(space, direction="maximize", metric="accuracy", name="last week")
    earlier.add({"a": 0.5, "b": 0.25}, 0.75, cost=3)
    earlier.add({"a": 0.125, "b": 0.5}, 0.5, cost=1)
    goals = {"objectives": {"accuracy": "maximize", "latency": "minimize"}, "thresholds": {"latency": 50}}
    known = {"warm_start": [earlier], "baseline": {"a": 0.25, "b": 0.5}, "where": ["a + b <= 1"]}
    with bw.Study(space, storage=db, name="front", seed=0, **goals, **known) as study:
        for accuracy, latency in [(0.5, 10), (0.75, 20), (0.625, 30)]:
            study.tell(study.ask(), {"accuracy": accuracy, "latency": latency}, cost=1)


def rounds(db):
    pool = bw.Pool([{"depth": 2}, {"depth": 4}])
    with bw.Study(pool, storage=db, name="rounds", steps=3, best_step=True, baseline={"depth": 4}) as study:
        study.tell(study.ask(), [bw.Result(value, stderr=0.125) for value in (3, 1, 2)], cost=[1, 1, 1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for fill in (reshaped, steps, pool, priced, fidelity, front, rounds):
            fill(Path(folder) / "dump.db")
        with closing(sqlite3.connect(Path(folder) / "dump.db")) as connection:
            title = f"-- Studies as format {FORMAT} stores them. Once it is released, never edit this file."
            Path(__file__).with_name(f"{FORMAT}.sql").write_text("\n".join([title, *connection.iterdump(), ""]))
