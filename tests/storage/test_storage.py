import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import MISSING, fields
from pathlib import Path
from typing import get_args

import pytest

import boxwise as bw
from boxwise.history.events import FORMAT, Event, from_record
from tests.problems import GRID, LINE, MIXED, SQUARE, bowl, distinct, drive, mixed_cost, mixed_loss, slope


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    ("space", "objective", "cost"),
    [(MIXED, mixed_loss, mixed_cost), (bw.Pool(GRID), bowl, slope)],
    ids=["mixed", "pool"],
)
def test_reopening_at_any_moment_changes_no_suggestion(space, objective, cost, db):
    settings = {"budget": 1000, "min_gain_per_cost": 1e-30, "seed": 3}
    unbroken = bw.Study(space, **settings)
    drive(unbroken, objective, cost, most=30)
    drive(bw.Study(space, storage=db, **settings), objective, cost, most=7)
    while len(bw.load(db).trials) < len(unbroken.trials):
        trial = bw.load(db).ask()
        with bw.Study(space, storage=db) as study:
            study.tell(trial, objective(trial.params), cost=cost(trial.params))
            assert study.recommended
    assert [trial.params for trial in bw.load(db).trials] == [trial.params for trial in unbroken.trials]


def test_a_study_resumes_with_what_was_left_and_accepts_more(db):
    drive(bw.Study(LINE, budget=10, storage=db), most=4)
    resumed = bw.Study(LINE, budget=10, storage=db)
    assert resumed.remaining == 6
    assert len(drive(resumed)) == 6
    assert bw.load(db).stop_reason.evidence["budget"] == 10
    assert len(drive(bw.load(db, budget=20))) == 10
    assert bw.load(db).budget == 20


def test_downtime_is_not_charged(db, monkeypatch):
    spent = bw.minimize(bowl, LINE, budget="10m", n_trials=3, storage=db, progress=False).spent
    next_week = time.time() + 7 * 86400
    monkeypatch.setattr(time, "time", lambda: next_week)
    study = bw.minimize(bowl, LINE, n_trials=1, storage=db, progress=False)
    assert (len(study.trials), study.budget) == (4, 600)
    assert study.spent == pytest.approx(spent + study.trials[3].cost + study.trials[3].overhead)


def test_results_survive_a_kill_and_the_trial_in_flight_is_released(db, python):
    python(
        "-c",
        """if True:
        import boxwise as bw, psutil
        calls = iter(range(9))
        objective = lambda params: psutil.Process().kill() if next(calls) == 3 else bw.Result(params["x"], cost=1)
        study = bw.Study({"x": bw.Float(0, 1)}, budget=8, storage="tune.db")
        study.ask()
        study.optimize(objective)""",
    )
    study = bw.load(db)
    assert [trial.state for trial in study.trials] == ["pending", "complete", "complete", "complete", "pending"]
    study.optimize(lambda params: bw.Result(params["x"], cost=1), progress=False)
    # The rest of the budget is kept for trial 0, which is still out.
    assert (study.trials[0].state, study.trials[4].state, study.spent) == ("pending", "lost", 7)


@pytest.mark.slow
def test_processes_share_a_new_file_without_losing_or_repeating_trials(db):
    code = """if True:
        import sys, boxwise as bw
        space = {"x": bw.Int(0, 99)}
        study = bw.Study(space, budget=60, cost=lambda p: 1, seed=0, storage=sys.argv[1])
        study.optimize(lambda p: abs(p["x"] - 30), progress=False)"""
    workers = [subprocess.Popen([sys.executable, "-c", code, db]) for _ in range(4)]
    assert [worker.wait() for worker in workers] == [0] * 4
    study = bw.load(db)
    assert distinct(trial.params for trial in study.trials if trial.state == "complete") == study.spent == 60


def test_a_finished_run_is_one_file(db, python, tmp_path):
    python("-c", "import boxwise as bw; s = bw.minimize(len, {'x': bw.Int(0, 2)}, storage='tune.db')")
    assert len(bw.load(shutil.copy(db, tmp_path / "copy.db")).trials) == 3


def test_names(db):
    bw.Study(LINE, storage=db, name="first").add({"x": 0}, 1)
    assert bw.load(db).best.value == 1
    bw.Study(SQUARE, storage=f"sqlite:///{db}", name="it's second", direction="maximize")
    assert bw.load(db, name="it's second").direction == "maximize"
    with pytest.raises(bw.StorageError, match=r"several studies.*'first'"):
        bw.load(db)
    with pytest.raises(bw.StorageError, match="did you mean 'first'"):
        bw.load(db, name="First")


def test_settings_and_parts_are_stored_but_code_is_not(db):
    class Mine(bw.policies.Random):
        pass

    bw.Study(LINE, storage=db, name="named", policy=bw.policies.Random(), replicates=True)
    assert bw.load(db, "named").ask().origin == "random"
    drive(bw.Study(LINE, storage=db, name="code", policy=Mine(), cost=slope), most=3)
    assert "3 complete" in bw.load(db, "code").summary()
    with pytest.raises(bw.InputError, match="pass it again as cost="):
        bw.load(db, "code").ask()
    with pytest.raises(bw.InputError, match="pass it again as policy="):
        bw.load(db, "code", cost=slope).ask()
    assert bw.load(db, "code", cost=slope, policy=Mine()).ask()


def test_a_different_study_is_refused_and_the_stored_one_is_untouched(db):
    bw.Study(SQUARE, storage=db, budget=5).add({"x": 0.25, "y": 1}, 1)
    for space, direction, message in [
        (SQUARE, "maximize", "is to minimize"),
        ({"lr": bw.Float(0, 1)}, None, "no parameter in common"),
        ({**SQUARE, "z": bw.Int(0, 1)}, None, "has no 'z'"),
    ]:
        with pytest.raises(bw.InputError, match=message):
            bw.Study(space, direction=direction, storage=db, budget=9)
    reordered = bw.Study(dict(reversed(SQUARE.items())), storage=db)
    assert (reordered.budget, reordered.best.params) == (5, {"x": 0.25, "y": 1})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda db: db.write_text("x,y\n" * 500), "not a database"),
        (lambda db: execute(db, "DROP TABLE boxwise_format; CREATE TABLE trials (a)"), "holds no boxwise study"),
        (lambda db: execute(db, f"UPDATE boxwise_format SET version = {FORMAT + 1}"), "upgrade boxwise"),
        (lambda db: execute(db, "UPDATE boxwise_events SET body = '{' WHERE position = 2"), "damaged"),
        (lambda db: execute(db, "DELETE FROM boxwise_events WHERE position = 2"), "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_explained_and_left_alone(spoil, message, db):
    with bw.Study(LINE, storage=db) as study:
        drive(study, most=2)
    spoil(db)
    before = db.read_bytes()
    for opener in (bw.load, lambda path: bw.Study(LINE, storage=path)):
        with pytest.raises(bw.StorageError, match=message):
            opener(db)
    assert db.read_bytes() == before


def test_bad_locations_create_nothing(db, tmp_path):
    for opener, message in [
        (lambda: bw.load(db), "there is no file"),
        (lambda: bw.Study(LINE, storage=tmp_path / "no" / "tune.db"), "there is no folder"),
        (lambda: bw.Study(LINE, storage=tmp_path), "is a folder"),
        (lambda: bw.Study(LINE, storage=db, budget=-1), "budget is -1"),
        (lambda: bw.Study(LINE, storage="nosuch://me:secret@localhost/db"), "URL is not valid"),
    ]:
        with pytest.raises(bw.BoxwiseError, match=message) as caught:
            opener()
        assert "secret" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_result_that_cannot_be_written_is_named_and_can_be_told_again(db):
    study = bw.Study(LINE, storage=db)
    trial = study.ask()
    execute(db, "ALTER TABLE boxwise_events RENAME TO away")
    with pytest.raises(bw.StorageError, match=r"trial 0 gave 0\.125"):
        study.tell(trial, 0.125, cost=1)
    execute(db, "ALTER TABLE away RENAME TO boxwise_events")
    assert study.tell(trial, 0.125, cost=1).state == "complete"


def restore(version, db):
    execute(db, (Path(__file__).parents[1] / "formats" / f"{version}.sql").read_text())


def test_format_1_opens_whole_and_goes_on(db):
    restore(1, db)
    study = bw.load(db, "mixed")
    assert [trial.state for trial in study.trials] == ["complete"] * 9 + ["failed", "lost", "complete", "pending"]
    assert (study.best.value, study.best.params["sizes"], study.best.notes) == (-1, (8, 8), {"from": "last year"})
    assert (study.spent, study.budget, study.direction) == (48, 3600, "minimize")
    assert study.ask().origin == "enqueued"
    assert len(drive(study, mixed_loss, most=5)) == 5
    pool = bw.load(db, "pool")
    assert (pool.best.row, pool.spent, pool.stop_reason.kind) == (2, 6, "exhausted")
    priced = bw.load(db, "priced")
    assert (len(priced.trials), priced.stop_reason.kind) == (8, "gain")
    assert (priced.trials[5].expected_gain, priced.trials[5].chance) == pytest.approx((0.005674, 0.305), rel=1e-3)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_later_formats_open_whole_and_go_on(version, db):
    restore(version, db)
    study = bw.load(db, "reshaped", cost=mixed_cost, where=lambda params: True)
    assert [trial.state for trial in study.trials] == ["complete"] * 3 + ["failed", "lost", "pending"]
    assert study.best.params == {"layers": 2, "batch": 32, "sizes": (8, 8), "decay": 0.0}
    assert (study.best.value, study.best.constraints, study.best.notes) == (0.25, {"memory": -1}, {"by": "night"})
    assert (study.spent, study.budget, study.trials[3].timed_out) == (26, 3600, True)
    assert study.ask().params == {"layers": 3, "batch": 64, "sizes": (8,), "decay": 0.001}
    runs = bw.load(db, "steps")
    assert (runs.best.curve, runs.best.step_costs, runs.spent) == ((4, 3, 2, 1), (1, 1, 1, 1), 4.5)
    if version >= 3:
        assert (runs.best.outcomes, runs.best.constraints) == ({"size": 9}, {"memory": -1, "size": -1})
        assert runs.status()["program"] == "train --lr {x}"
    assert runs.ask()
    pool = bw.load(db, "pool")
    assert (pool.best.row, pool.spent, pool.stop_reason.kind) == (2, 16, "exhausted")
    priced = bw.load(db, "priced")
    assert (priced.stop_reason.kind, priced.direction) == ("gain", "maximize")
    assert any(trial.expected_gain and trial.chance and trial.stop_signal for trial in priced.trials)


def test_format_4_keeps_objectives_earlier_studies_and_baselines(db):
    restore(4, db)
    front = bw.load(db, "front")
    assert front.objectives == {"accuracy": "maximize", "latency": "minimize"}
    assert sorted(trial.number for trial in front.best_trials) == [0, 1]
    assert front.trials[0].params == {"a": 0.25, "b": 0.5}
    assert "last week" in str(front.summary())
    assert all(sum(trial.params.values()) <= 1 + 1e-9 for trial in front.ask_batch(3))
    rounds = bw.load(db, "rounds")
    assert (rounds.best.params, rounds.best.value, rounds.best.curve) == ({"depth": 4}, 1, (3, 1, 2))


def test_the_pinned_dump_uses_every_field_of_every_event(db):
    """If this fails, run tests/formats/dump.py. If the format has been released, raise FORMAT first."""
    restore(FORMAT, db)
    with closing(sqlite3.connect(db)) as connection:
        rows = connection.execute("SELECT kind, body FROM boxwise_events").fetchall()
    events = [(from_record(kind, body), json.loads(body)) for kind, body in rows]
    unused = [
        f"{kind.__name__}.{field.name}"
        for kind in get_args(Event)
        for field in fields(kind)
        for default in [field.default if field.default_factory is MISSING else field.default_factory()]
        if all(body.get(field.name, default) == default for event, body in events if isinstance(event, kind))
    ]
    assert unused == []
