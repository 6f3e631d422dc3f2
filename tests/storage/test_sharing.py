"""Real processes share one study through ask and tell, on each database."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import pytest

import boxwise as bw
from tests.problems import LINE, MIXED, distinct, drive, mixed_cost, mixed_loss

PRELUDE = f"""
import json, multiprocessing, os, signal, sys, time
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import sqlalchemy
from problems import *
import boxwise as bw
location, forks = sys.argv[1], multiprocessing.get_context("fork")
bw.Study(LINE, storage="warm.db").ask()  # so that the forked processes have nothing left to import

def side_by_side(*jobs):
    processes = [forks.Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]

def say(value):
    os.write(1, json.dumps(value).encode() + b"\\n")
"""


@pytest.fixture
def script(python, location):
    """Runs code in a fresh process, and returns what it and its children `say`."""

    def run(code):
        result = python("-c", PRELUDE + dedent(code), location)
        assert result.stderr == ""
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


@pytest.mark.slow
def test_workers_with_one_seed_get_their_own_trials_before_and_after_the_design(script, location):
    said = script("""
        together = forks.Barrier(8, timeout=120)
        def work():
            together.wait()
            study = bw.Study({"x": bw.Int(0, 9), "y": bw.Int(0, 9)}, seed=0, storage=location)
            for _ in range(3):
                together.wait()
                trial = study.ask()
                together.wait()
                study.tell(trial, bowl(trial.params), cost=1)
                say([trial.number, trial.params, trial.origin])
        side_by_side(*[work] * 8)""")
    numbers, params, origins = zip(*sorted(said), strict=True)
    assert (numbers, distinct(params)) == (tuple(range(24)), 24)
    assert (origins[0], origins[-1]) == ("design", "pbgi")
    assert tuple(trial.params for trial in bw.load(location).trials) == params


def test_a_restart_in_another_process_changes_no_suggestion(script, location):
    [first] = script("""
        study = bw.Study(MIXED, budget=1000, seed=3, storage=location)
        say(drive(study, mixed_loss, mixed_cost, most=7))""")
    rest = drive(bw.Study(MIXED, budget=1000, seed=3, storage=location), mixed_loss, mixed_cost, most=23)
    assert first + rest == drive(bw.Study(MIXED, budget=1000, seed=3), mixed_loss, mixed_cost, most=30)


@pytest.mark.slow
def test_sixteen_writers_and_a_reader_outlive_one_that_is_killed_in_mid_write(script, location):
    *acknowledged, exits = script("""
        bw.Study(LINE, storage=location, policy="random")
        def write(dies=False):
            study = bw.load(location)
            for round in range(4):
                trial = study.ask()
                if dies and round == 2:
                    sqlalchemy.event.listen(sqlalchemy.Engine, "commit", lambda _: os.kill(os.getpid(), signal.SIGKILL))
                study.tell(trial, trial.params["x"], cost=1)
                say(trial.params["x"])
        def read():
            deadline = time.time() + 120
            while (study := bw.load(location)).spent < 62:
                assert time.time() < deadline
                study.close()
                time.sleep(0.1)
        say(side_by_side(lambda: write(dies=True), read, *[write] * 15))""")
    study = bw.load(location)
    assert exits == [-9] + [0] * 16
    assert sorted(trial.value for trial in study.trials if trial.state == "complete") == sorted(acknowledged)
    assert (len(acknowledged), len(study.trials), len(drive(study, most=1))) == (62, 63, 1)


def test_a_killed_worker_s_trial_is_lost_not_failed_and_one_asked_by_hand_stays(script, location, monkeypatch):
    script("""
        study = bw.Study({"n": bw.Int(1, 4)}, budget=4, cost=lambda params: 1, storage=location)
        study.ask()
        study.renew(study.ask(lease=0.2))
        os.kill(os.getpid(), signal.SIGKILL)""")
    time.sleep(0.2)
    next_week = time.time() + 7 * 86400
    monkeypatch.setattr(time, "time", lambda: next_week)
    study = bw.load(location, cost=lambda params: 1)
    later = drive(study, len, None)
    by_hand, killed = study.trials[:2]
    assert (by_hand.state, killed.state, study.spent) == ("pending", "lost", 3)
    assert killed.params in later
    assert by_hand.params not in later


def test_a_running_worker_follows_a_space_that_another_process_changes(script, location):
    worker = bw.Study({"x": bw.Float(0, 1), "c": bw.Choice(["a", "b"])}, storage=location, seed=0)
    old, running = drive(worker, most=8), worker.ask()
    script("""
        space = {"x": bw.Float(0.5, 2), "c": bw.Choice(["c", "b"]), "y": bw.Float(0, 1, default=0.6)}
        drive(bw.Study(space, storage=location), most=2)""")
    worker.tell(running, 1.0, cost=1)
    assert all(0.5 <= params["x"] <= 2 and params["c"] != "a" for params in drive(worker, most=4))
    assert [trial.params for trial in worker.trials[:8]] == [params | {"y": 0.6} for params in old]
    assert (worker.spent, worker.trials) == (15, bw.load(location).trials)


def test_threads_share_a_study_or_open_their_own(location):
    shared = bw.Study({"n": bw.Int(1, 30)}, storage=location, policy="random")
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda study: drive(study, len), [shared, shared, bw.load(location), bw.load(location)])
    assert sorted(params["n"] for run in runs for params in run) == list(range(1, 31))


class Interrupted(bw.policies.Random):
    """Lets a rival write while each decision is being made, and counts the decisions."""

    def propose(self, context):
        proposal = super().propose(context)
        self.decisions.append(context.space.decode(proposal.point[None])[0])
        if self.rivals:
            self.rivals.pop(0)()
        return proposal


def race(study, *rivals):
    Interrupted.decisions, Interrupted.rivals = [], list(rivals)
    study.configure(policy=Interrupted())
    return study.ask(), len(Interrupted.decisions)


def test_a_decision_stands_when_only_results_come_in(db):
    study, rival = bw.Study(LINE, storage=db, budget=100), bw.load(db)
    tells = [lambda trial=trial: rival.tell(trial, 1.0, cost=1) for trial in rival.ask_batch(9)]
    trial, decisions = race(study, *tells)
    assert (trial.number, decisions) == (9, 1)


def test_a_decision_is_made_again_if_its_point_or_its_budget_is_taken(db):
    study, rival = bw.Study({"n": bw.Int(1, 5)}, storage=db, budget=9), bw.load(db)
    running = rival.ask()
    trial, decisions = race(study, lambda: rival.add(Interrupted.decisions[0], 1.0, cost=1))
    assert (decisions, distinct(one.params for one in study.trials)) == (2, 3)
    study.tell(trial, 2.0, cost=1)
    assert race(study, lambda: rival.tell(running, 3.0, cost=7)) == (None, 1)
    assert study.stop_reason.kind == "budget"


@pytest.mark.slow
def test_a_short_soak_loses_nothing(python, location):
    soak = Path(__file__).parents[2] / "benchmarks" / "soak.py"
    result = python(soak, "--database", location, "--workers", 6, "--kills", 12, "--lease", 2)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "12 kills" in result.stdout
