"""Searches that are interrupted, killed, cut off from their storage, or run beside others."""

import ctypes
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import boxwise as bw
from boxwise.execution.leases import OwnerNames, has_died
from boxwise.storage import retry
from boxwise.storage.sql import SQLStore
from tests.execution.test_pausing import one_run
from tests.problems import LINE, SQUARE, bowl, distinct
from tests.waiting import is_gone, marks, script, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")

HANGING = """
    import os, pathlib, subprocess, sys, time
    import boxwise as bw

    def train(params):
        if bw.current_trial().number == 0:
            return 5.0
        child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            for pid in (os.getpid(), child.pid):
                pathlib.Path(f"pid-{pid}").touch()
            {hang}
        finally:
            pathlib.Path(f"cleaned-{os.getpid()}").touch()

    bw.minimize(train, {"x": bw.Float(0, 1)}, budget=9, cost=lambda p: 1, storage="tune.db", workers=int(sys.argv[1]))
    print("went on")
"""
ASLEEP = HANGING.replace("{hang}", "time.sleep(600)")
IN_NATIVE_CODE = HANGING.replace("{hang}", "import hashlib; hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)")


def resumed(db):
    return bw.load(db, cost=lambda params: 1).optimize(bowl, progress=False)


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_ends_a_python_search_cleanly(stop, workers, tmp_path, db):
    with script(tmp_path, ASLEEP, workers) as search:
        until(lambda: len(marks(tmp_path, "pid")) == 2 * workers)
        search.send_signal(stop)
        out, err = search.communicate(timeout=60)
    assert (search.returncode, out) == ((0, "went on\n") if stop == signal.SIGINT else (143, ""))
    assert "5 in trial 0" in err
    assert "Traceback" not in err
    assert len(marks(tmp_path, "cleaned")) == workers
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))
    study = bw.load(db)
    assert [trial.state for trial in study.trials] == ["complete"] + ["lost"] * workers
    assert study.stop_reason.kind == "interrupted"
    assert resumed(db).spent == 9


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_does_not_wait_for_native_code(workers, tmp_path, db):
    with script(tmp_path, IN_NATIVE_CODE, workers) as search:
        until(lambda: len(marks(tmp_path, "pid")) == 2 * workers)
        time.sleep(0.2)
        search.terminate()
        assert "5 in trial 0" in search.communicate(timeout=60)[1]
    assert search.returncode == 143
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))
    assert not bw.load(db).history.pending


@pytest.mark.slow
def test_a_killed_search_leaves_no_worker_and_its_trials_are_freed_at_once(tmp_path, db):
    with script(tmp_path, HANGING.replace("{hang}", "import ctypes; ctypes.PyDLL(None).pause()"), 2) as search:
        until(lambda: len(marks(tmp_path, "pid")) == 4)
        search.kill()
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))
    by_hand = bw.load(db, cost=lambda params: 1).ask()
    study = resumed(db)
    assert [trial.state for trial in study.trials[:4]] == ["complete", "lost", "lost", "pending"]
    assert (study.spent, study.stop_reason.kind) == (8, "waiting")
    assert study.stop_reason.evidence == {"trials": [by_hand.number]}


@pytest.mark.slow
def test_a_killed_search_leaves_no_process_that_an_inline_objective_started(tmp_path):
    with script(tmp_path, ASLEEP, 1) as search:
        until(lambda: len(marks(tmp_path, "pid")) == 2)
        search.kill()
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))


@pytest.mark.slow
def test_a_fork_of_a_killed_search_is_ended_too(tmp_path):
    code = """
        import multiprocessing, pathlib, time
        import boxwise as bw

        def train(params):
            (child := multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))).start()
            time.sleep(5)
            pathlib.Path(f"pid-{child.pid}").touch()
            child.join()

        bw.minimize(train, {"x": bw.Float(0, 1)}, n_trials=1)
    """
    with script(tmp_path, code) as search:
        [pid] = until(lambda: marks(tmp_path, "pid"))
        search.kill()
    until(lambda: is_gone(pid))


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_reaches_a_generator_in_its_own_thread(workers, tmp_path, db):
    code = """
        import pathlib, sys, time
        import boxwise as bw

        def train(params):
            try:
                pathlib.Path(f"began-{bw.current_trial().number}").touch()
                while True:
                    time.sleep(0.01)
                yield 1.0
            finally:
                pathlib.Path(f"cleaned-{bw.current_trial().number}").touch()

        how = {"storage": "tune.db", "workers": int(sys.argv[1])}
        bw.minimize(train, {"x": bw.Float(0, 1)}, steps=9, n_trials=9, **how)
    """
    with script(tmp_path, code, workers) as search:
        until(lambda: len(marks(tmp_path, "began")) == workers)
        search.send_signal(signal.SIGINT)
        assert "Traceback" not in search.communicate(timeout=60)[1]
    assert marks(tmp_path, "cleaned") == marks(tmp_path, "began")
    assert [trial.state for trial in bw.load(db).trials] == ["lost"] * workers


@pytest.mark.skipif(sys.platform != "linux", reason="namespaces")
def test_a_container_with_the_same_host_name_is_not_declared_dead(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "readlink", lambda path: Path("pid:[1]"))
        theirs = OwnerNames().of(0)
    unused = str(2**22 + 1)  # above Linux's highest process number
    assert has_died(OwnerNames().of(0).replace(str(os.getpid()), unused, 1))
    assert not has_died(theirs.replace(str(os.getpid()), unused, 1))


def test_an_objective_may_end_children_that_it_forked(tmp_path):
    code = """
        import multiprocessing, time
        import boxwise as bw
        from boxwise.execution import signals

        def train(params):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
            child.start()
            child.terminate()
            child.join()
            time.sleep(0.3)
            return child.exitcode

        signals._STUCK = 0.01
        print(bw.minimize(train, {"x": bw.Float(0, 1)}, n_trials=1).best.value)
    """
    with script(tmp_path, code) as search:
        assert search.communicate(timeout=60)[0] == "-15.0\n"


def test_an_objective_that_swallows_ctrl_c_gives_no_half_trained_result():
    def objective(params):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            return 0.0

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        study = bw.minimize(objective, LINE, n_trials=5, progress=False)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert [trial.state for trial in study.trials] == ["lost"]


def test_a_search_waits_for_another_machines_trial_and_takes_over_when_its_lease_ends(db):
    study = bw.Study(LINE, budget=2, cost=lambda params: 1, storage=db)
    study.ask(lease=1, owner=OwnerNames().of(0).replace(" ", " 1 far.", 1))
    study.optimize(bowl, progress=False)
    assert [trial.state for trial in study.trials] == ["lost", "complete", "complete"]


def test_a_late_result_from_another_search_can_reverse_a_stop(db):
    study = bw.Study(LINE, budget=10, cost=lambda params: 5, storage=db)
    other = bw.load(db, cost=lambda params: 5)
    pending = other.ask(lease=600, owner=OwnerNames().of(0))
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(study.optimize, bowl, progress=False)
        until(lambda: other.best)
        other.tell(pending, 1.0, cost=0)
        assert len(search.result(60).trials) == 3


def test_the_lease_of_a_long_trial_is_renewed(db):
    def objective(params):
        time.sleep(2.5)
        other = bw.load(db)
        other.abandon(other.ask())
        return bw.Result(1.0, notes={"seen as": other.trials[0].state})

    study = bw.minimize(objective, LINE, n_trials=1, lease=2, storage=db, progress=False)
    assert study.best.notes == {"seen as": "pending"}


def test_a_result_outlives_a_lease_that_expired_while_the_gil_was_held(db, monkeypatch):
    def objective(params):
        ctypes.PyDLL(None).usleep(200_000)
        other = bw.load(db)
        other.abandon(other.ask())
        assert other.trials[0].state == "lost"
        return 1.0

    monkeypatch.setattr(SQLStore, "renew", lambda *_: None)  # as if the thread had still not had its turn
    assert bw.minimize(objective, LINE, n_trials=1, lease=0.1, storage=db, progress=False).best.number == 0


@pytest.fixture
def outage(monkeypatch):
    """While it is set, no study can be written."""
    is_out, append = threading.Event(), SQLStore.append

    def failing(*arguments, **options):
        if is_out.is_set():
            raise bw.StorageError("cannot write to tune.db: the disk is full")
        return append(*arguments, **options)

    monkeypatch.setattr(SQLStore, "append", failing)
    return is_out


def test_a_search_retries_after_a_failure_of_its_storage(db, outage, capsys):
    def objective(params):
        outage.set()
        threading.Timer(0.2, outage.clear).start()
        return bw.Result(1.0, cost=2)

    bw.minimize(objective, LINE, n_trials=2, storage=db)
    assert [(trial.state, trial.cost) for trial in bw.load(db).trials] == [("complete", 2)] * 2
    assert "Trying again" in capsys.readouterr().err


@pytest.mark.parametrize("steps", [None, 1])
@pytest.mark.parametrize("reopened", [False, True])
def test_a_result_that_cannot_be_stored_is_kept_for_the_next_search(reopened, steps, db, outage, monkeypatch, capsys):
    def objective(params):
        outage.set()
        yield bw.Result(0.125, cost=2, notes={"kept": True})

    monkeypatch.setattr(retry, "SEARCH_RETRY_SECONDS", 0.1)
    study = bw.Study(LINE, steps=steps, storage=db)
    with pytest.raises(bw.StorageError, match="disk is full"):
        study.optimize(objective, n_trials=5, progress=False)
    assert "gave 0.125" in capsys.readouterr().err
    outage.clear()
    for _ in range(2):
        (bw.load(db) if reopened else study).optimize(bowl, n_trials=0, progress=False)
    assert [(one.value, one.cost, one.notes) for one in bw.load(db).trials] == [(0.125, 2, {"kept": True})]


@pytest.mark.parametrize("steps", [None, 1])
def test_the_next_write_saves_every_result_of_a_failed_search_once(steps, db, outage, monkeypatch):
    both_started = threading.Barrier(2, action=outage.set, timeout=60)

    def objective(params):
        both_started.wait()
        yield bw.Result(0.125, cost=2)

    monkeypatch.setattr(retry, "SEARCH_RETRY_SECONDS", 0.1)
    study = bw.Study(LINE, steps=steps, storage=db)
    with ThreadPoolExecutor(2) as pool, pytest.raises(bw.StorageError):
        study.optimize(objective, n_trials=2, executor=pool, progress=False)
    with pytest.raises(bw.StorageError):
        study.ask()
    outage.clear()
    study.add({"x": 0}, 1, cost=1)
    assert [(one.value, one.cost) for one in bw.load(db).trials] == [(0.125, 2), (0.125, 2), (1, 1)]
    assert not any(one.notes for one in study.trials)
    assert not list(db.parent.rglob("unsaved.json"))


@pytest.mark.parametrize("is_generator", [False, True])
def test_a_backup_holds_the_returned_value_of_a_run_with_steps(is_generator, db, outage, monkeypatch):
    def plain(params):
        outage.set()
        return bw.Result(0.125, cost=3)

    def generator(params):
        yield bw.Result(1.0, cost=1)
        outage.set()
        return bw.Result(0.125, cost=2)

    monkeypatch.setattr(retry, "SEARCH_RETRY_SECONDS", 0.1)
    with pytest.raises(bw.StorageError):
        one_run(1, storage=db).optimize(generator if is_generator else plain, progress=False)
    outage.clear()
    [trial] = bw.load(db).optimize(bowl, n_trials=0, progress=False).trials
    assert (trial.state, trial.value, trial.cost) == ("complete", 0.125, pytest.approx(3))


def test_a_result_that_no_file_can_hold_is_not_said_to_be_kept(db, outage, monkeypatch, capsys):
    def objective(params):
        outage.set()
        (db.parent / "tune.db-trials").touch()  # so no folder can be made
        return bw.Result(0.125, cost=2)

    monkeypatch.setattr(retry, "SEARCH_RETRY_SECONDS", 0.1)
    study = bw.Study(LINE, storage=db)
    with pytest.raises(bw.StorageError):
        study.optimize(objective, n_trials=1, progress=False)
    message = capsys.readouterr().err
    assert "kept" not in message
    assert "not written to any file" in message
    assert "gave 0.125 (cost 2.0)" in message
    outage.clear()
    assert study.optimize(bowl, n_trials=0, progress=False).best.value == 0.125


def test_a_search_stops_when_another_process_adds_a_parameter(db):
    def reshape(study, trial):
        bw.Study({**LINE, "y": bw.Float(0, 1, default=0.5)}, storage=db)

    study = bw.minimize(bowl, LINE, n_trials=5, callbacks=[reshape], storage=db, progress=False)
    assert (len(study.trials), study.stop_reason.kind) == (1, "reshaped")


def test_a_search_in_two_parts_gives_the_same_trials(db):
    def run(count, storage):
        study = bw.Study(SQUARE, budget=100, seed=3, storage=storage)
        study.optimize(lambda params: bw.Result(bowl(params), cost=1 + params["x"]), n_trials=count, progress=False)
        return [trial.params for trial in study.trials]

    assert run(30, None) == (run(7, db) and run(23, db))


@pytest.mark.slow
def test_a_module_that_searches_when_imported_does_not_start_workers_without_end(tmp_path):
    (tmp_path / "tuning.py").write_text(
        "import boxwise as bw\ndef train(params): return 1.0\n"
        "bw.minimize(train, {'x': bw.Float(0, 1)}, n_trials=1, timeout=60)"
    )
    with script(tmp_path, "import tuning") as search:
        assert "__name__ == '__main__'" in search.communicate(timeout=60)[1]


@pytest.mark.slow
def test_eight_searches_with_one_seed_share_a_study(tmp_path, db):
    code = """
        import pathlib, os, time
        import boxwise as bw

        def train(params):
            pathlib.Path(f"pid-{os.getpid()}").touch()
            while len(list(pathlib.Path().glob("pid-*"))) < 8:
                time.sleep(0.05)
            return (params["x"] - 0.3) ** 2 + params["y"]

        space = {"x": bw.Float(0, 1), "y": bw.Float(0, 1)}
        bw.minimize(train, space, budget=40, cost=lambda params: 1, seed=0, storage="tune.db")
    """
    with ExitStack() as stack:
        searches = [stack.enter_context(script(tmp_path, code)) for _ in range(8)]
        assert [search.wait(300) for search in searches] == [0] * 8
    study = bw.load(db)
    assert distinct(trial.params for trial in study.trials) == len(study.trials) == study.spent == 40
    assert len({trial.owner for trial in study.trials}) == 8
