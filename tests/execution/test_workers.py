import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime, timedelta
from multiprocessing import get_context

import pytest

import boxwise as bw
from boxwise.execution import limits, options
from boxwise.execution.pools import process
from tests.waiting import is_first, is_gone, marks, run_clock_only_while, script, until

LINE = {"x": bw.Float(0, 1)}
THREE = {"x": bw.Ordinal([1, 2, 3])}
QUIET = {"progress": False, "seed": 0}

pytestmark = [pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals"), pytest.mark.usefixtures("by_value")]


@pytest.fixture
def by_value():
    """Workers then get these tests' functions as they would a notebook's, and need not import pytest."""
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])


def states(study):
    return Counter(str(trial.state) for trial in study.trials)


def test_workers_run_side_by_side_each_with_its_slot_and_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,7")

    def objective(params):
        slot = bw.current_trial().slot
        (tmp_path / f"slot-{slot}").touch()
        until(lambda: len(marks(tmp_path, "slot")) == 2)
        return bw.Result(params["x"], notes={"who": [slot, os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()]})

    study = bw.minimize(objective, LINE, n_trials=8, gpus=[2, "0,1"], **QUIET)
    first, second = sorted({tuple(trial.notes["who"]) for trial in study.trials})
    assert (first[:2], second[:2]) == ((0, "7"), (1, "4,6"))
    assert all(is_gone(pid) for *_, pid in (first, second))
    assert (states(study), study.stop_reason.kind) == ({"complete": 8}, "n_trials")


def test_a_slow_trial_holds_up_no_other_worker_and_outlives_the_budget(tmp_path):
    def objective(params):
        if bw.current_trial().number == 0:
            until((tmp_path / "done").exists)
        return params["x"]

    def release(study, trial):
        if study.spent == 9:
            assert study.trials[0].state == "pending"
            (tmp_path / "done").touch()

    study = bw.minimize(objective, LINE, budget=10, cost=lambda params: 1, workers=2, callbacks=[release], **QUIET)
    assert (states(study), study.spent, study.stop_reason.kind) == ({"complete": 10}, 10, "budget")


@pytest.mark.parametrize("workers", [1, 4])
def test_running_trials_reserve_their_cost(workers):
    space = {"seconds": bw.Int(1, 8), **LINE}
    study = bw.Study(space, budget=10, cost=lambda params: params["seconds"], seed=0)
    study.optimize(lambda params: -params["seconds"], workers=workers, progress=False)
    assert (study.spent, study.overshoot, set(states(study))) == (10, 0, {"complete"})


def test_with_finish_running_trials_that_all_outlast_the_budget_are_kept():
    how = {"budget": "0.1s", "workers": 2, "finish_running": True}
    study = bw.minimize(lambda params: time.sleep(0.3) or params["x"], LINE, **how, **QUIET)
    assert set(states(study)) == {"complete"}
    assert study.overshoot >= 0.2
    assert "overshoot" in study.stop_reason


def test_the_deadline_is_on_the_clock_and_the_budget_is_summed(tmp_path, monkeypatch):
    def objective(params):
        if bw.current_trial().number == 0:
            return bw.Result(1.0, cost=100)
        (tmp_path / f"pid-{os.getpid()}").touch()
        return time.sleep(600)

    run_clock_only_while(lambda: len(marks(tmp_path, "pid")) == 3, limits, monkeypatch)
    study = bw.minimize(objective, LINE, budget="10h", deadline=1, workers=3, **QUIET)
    lost = [trial for trial in study.trials if trial.state == "lost"]
    assert (study.stop_reason.kind, study.best.cost, len(lost)) == ("deadline", 100, 3)
    assert all(1 <= trial.cost < 60 for trial in lost)
    assert study.spent >= 100 + sum(trial.cost for trial in lost)
    assert all(map(is_gone, marks(tmp_path, "pid")))


@pytest.mark.parametrize("how", ["alone", "executor"])
def test_a_timeout_kills_native_code_and_its_whole_tree(how, tmp_path, monkeypatch):
    def objective(params):
        if params["x"] == 2:
            detached = subprocess.Popen(["sleep", "600"], start_new_session=True).pid
            orphan = subprocess.check_output("sleep 600 >/dev/null & echo $!", shell=True, text=True).strip()
            daemon = subprocess.check_output(
                "sleep 600 >/dev/null & echo $!", shell=True, text=True, start_new_session=True
            ).strip()
            for pid in (os.getpid(), detached, orphan, daemon):
                (tmp_path / f"pid-{pid}").touch()
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        return params["x"]

    def is_hung():
        return len(pids := marks(tmp_path, "pid")) == 4 and not any(map(is_gone, pids))

    run_clock_only_while(is_hung, process, monkeypatch)
    with ThreadPoolExecutor(1) as pool:
        study = bw.minimize(objective, THREE, timeout="1s", executor=pool if how == "executor" else None, **QUIET)
    [hung] = [trial for trial in study.trials if trial.state != "complete"]
    assert (hung.params, hung.state, hung.timed_out) == ({"x": 2}, "failed", True)
    assert (hung.error, hung.cost >= 1) == ("it reached the timeout of 1s", True)
    assert len(marks(tmp_path, "pid")) == 4
    until(lambda: all(map(is_gone, marks(tmp_path, "pid"))))


@pytest.mark.parametrize(
    ("crash", "error"),
    [(lambda: ctypes.string_at(0), "signal 11"), (lambda: os._exit(3), "code 3"), (lambda: sys.exit(4), "sys.exit(4)")],
)
def test_a_trial_that_ends_its_process_is_marked_failed_and_the_search_goes_on(crash, error):
    study = bw.minimize(lambda params: crash() if params["x"] == 2 else 1.0, THREE, timeout="1h", **QUIET)
    [failed] = [trial for trial in study.trials if trial.state != "complete"]
    assert (failed.state, failed.params, len(study.trials)) == ("failed", {"x": 2}, 3)
    assert error in failed.error


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_from_outside_marks_no_trial_failed_and_the_params_run_again(stop, tmp_path):
    def objective(params):
        if is_first(tmp_path / "once"):
            os.kill(os.getpid(), stop)
            time.sleep(600)
        return params["x"]

    study = bw.minimize(objective, LINE, n_trials=2, timeout="1h", **QUIET)
    assert [trial.state for trial in study.trials] == ["lost", "complete", "complete"]
    assert study.trials[0].params == study.trials[1].params


def test_params_that_are_killed_twice_are_marked_failed():
    study = bw.Study(THREE, seed=0)
    study.optimize(lambda params: os.kill(os.getpid(), 9) if params["x"] == 2 else 1.0, workers=2, progress=False)
    assert [trial.state for trial in study.trials if trial.params["x"] == 2] == ["lost", "failed"]
    assert study.stop_reason.kind == "exhausted"


def test_a_broken_objective_halts_with_the_workers_traceback():
    with pytest.raises(bw.NoSuccessError, match="KeyError") as caught:
        bw.minimize(lambda params: params["typo"], LINE, budget="1h", workers=2, **QUIET)
    assert "in <lambda>" in str(caught.value.__cause__)
    assert len(caught.value.study.trials) in (15, 16)


def test_an_objective_that_cannot_reach_a_worker_is_refused_before_any_trial():
    class Loading:
        def __init__(self, *call):
            self.call = call

        def __call__(self, params):
            return 1.0

        def __reduce__(self):
            return self.call

    lock, study = threading.Lock(), bw.Study(LINE)
    for objective, message in [
        (lambda params: lock, "cannot be sent to another process"),
        (Loading(__import__, ("no_such_module",)), "cannot load the objective .*no_such_module"),
        (Loading(os._exit, (7,)), "exited with code 7 while it loaded the objective"),
    ]:
        with pytest.raises(bw.BoxwiseError, match=message):
            study.optimize(objective, n_trials=1, timeout=60, progress=False)
    assert study.trials == []


def test_a_worker_can_pickle_what_the_script_defines_and_spawn_processes_for_it(tmp_path):
    code = """
        import multiprocessing, pickle

        class Model:
            size = 3

        def measure(model):
            return model.size

        def train(params):
            model = pickle.loads(pickle.dumps(Model()))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply_async(measure, [model]).get(60)

        if __name__ == "__main__":
            import boxwise as bw
            print(bw.minimize(train, {"x": bw.Float(0, 1)}, n_trials=1, timeout="1h").best.value)
    """
    with script(tmp_path, code) as search:
        assert search.communicate(timeout=120)[0] == "3.0\n"


@pytest.mark.slow
def test_a_process_spawned_from_a_script_with_no_guard_starts_no_search(tmp_path):
    code = """
        import multiprocessing, sys
        import boxwise as bw

        def train(params):
            child = multiprocessing.get_context("spawn").Process(target=print)
            child.start()
            child.join()
            return child.exitcode

        objective = train if __name__ == "__main__" else len
        print(bw.minimize(objective, {"x": bw.Float(0, 1)}, n_trials=1, timeout="1h").best.value)
    """
    with script(tmp_path, code) as search:
        out, err = search.communicate(timeout=120)
    assert (out, "put the search under if __name__" in err) == ("1.0\n", True)


@pytest.mark.parametrize("workers", [1, 2])
def test_constraints_and_notes_arrive_from_results_and_from_every_step(workers):
    def stepping(params):
        yield bw.Result(9, constraints={"size": params["x"] - 2}, notes={"a": 1})
        yield bw.Result(-params["x"], notes={"b": threading.Lock})

    for objective in (lambda params: bw.Result(-params["x"], constraints={"size": params["x"] - 2}), stepping):
        best = bw.minimize(objective, THREE, workers=workers, **QUIET).best
        assert (best.params, best.constraints) == ({"x": 2}, {"size": 0})
    assert best.notes.keys() == {"a", "b"}


@pytest.mark.parametrize("workers", [1, 2])
def test_outcomes_arrive_from_every_step(workers):
    def stepping(params):
        yield bw.Result(9, outcomes={"size": params["x"]})
        yield bw.Result(-params["x"], outcomes={"speed": 7})

    best = bw.minimize(stepping, THREE, constraints=["size<=2"], workers=workers, **QUIET).best
    assert (best.params, best.outcomes) == ({"x": 2}, {"size": 2, "speed": 7})


def test_threads_need_no_pickling_and_the_executor_stays_open():
    meeting, slots = threading.Barrier(3, timeout=60), []

    def objective(params):
        meeting.wait()
        slots.append(bw.current_trial().slot)
        return params["x"]

    with ThreadPoolExecutor(3) as pool:
        assert states(bw.minimize(objective, THREE, executor=pool, **QUIET)) == {"complete": 3}
        assert pool.submit(sorted, slots).result() == [0, 1, 2]


@pytest.mark.parametrize("timeout", [None, "1h"])
def test_a_task_on_an_executor_stops_itself_once_its_search_has_ended(timeout, tmp_path):
    def train(params):
        if bw.current_trial().number == 0:
            until((tmp_path / "began").exists)
            return 1.0
        (tmp_path / "began").touch()
        for _ in range(2000):
            time.sleep(0.01)
            yield 2.0
        (tmp_path / "ran on").touch()

    def interrupt(study, trial):
        raise KeyboardInterrupt

    with ThreadPoolExecutor(2) as pool:
        how = {"executor": pool, "timeout": timeout, "callbacks": [interrupt], "checkpoints": tmp_path}
        assert states(bw.minimize(train, LINE, n_trials=2, **how, **QUIET)) == {"complete": 1, "lost": 1}
    assert not (tmp_path / "ran on").exists()


def test_a_process_pool_takes_lambdas_and_its_breaking_loses_no_result():
    study = bw.Study(LINE, seed=0)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        study.optimize(lambda params: params["x"], executor=pool, n_trials=2, progress=False)
        with pytest.raises(bw.BoxwiseError, match="executor accepts no more trials"):
            study.optimize(lambda params: os.kill(os.getpid(), 9), executor=pool, n_trials=2, progress=False)
    assert states(study) == {"complete": 2, "lost": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers is 0"),
        ({"workers": 2.5}, "workers is 2.5"),
        ({"workers": 10**6}, "at most 256"),
        ({"timeout": "soon"}, "timeout is 'soon'"),
        ({"deadline": -1}, "deadline is -1"),
        ({"deadline": datetime.now() - timedelta(hours=1)}, "which has passed"),
        ({"gpus": 2}, "give a list"),
        ({"gpus": ["first"]}, "gpus has 'first'"),
        ({"executor": "cluster"}, "executor is 'cluster'"),
        ({"finish_running": "no"}, "finish_running is 'no'"),
        ({"max_paused": -1}, "max_paused is -1"),
        ({"checkpoints": __file__}, "not a writable folder"),
    ],
)
def test_mistakes_in_how_to_run_are_explained(options, message):
    study = bw.Study(LINE)
    with pytest.raises(bw.InputError, match=re.escape(message)):
        study.optimize(lambda params: 1.0, n_trials=1, **options)
    assert study.trials == []


@pytest.mark.parametrize(("workers", "threads"), [(1, "4"), (2, "2")])
def test_threads_are_split_within_a_containers_cpu_quota(workers, threads, monkeypatch):
    for name in options._THREAD_LIMITS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda count: 4)

    def objective(params):
        return bw.Result(1.0, notes=os.environ.get("OMP_NUM_THREADS"))

    assert bw.minimize(objective, LINE, n_trials=1, workers=workers, timeout="1h", **QUIET).best.notes == threads


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="did you mean 'workers'"):
        bw.minimize(lambda params: 1.0, LINE, worker=3)


@pytest.mark.parametrize(("presses", "state"), [(1, "complete"), (2, "lost")])
def test_after_ctrl_c_an_executor_s_running_trial_is_awaited_until_the_second(presses, state, tmp_path, monkeypatch):
    warned, has_left = threading.Event(), threading.Event()
    monkeypatch.setattr("boxwise.execution.progress.Progress.warn", lambda *_, **__: warned.set())

    def train(params):
        os.kill(os.getpid(), signal.SIGINT)
        warned.wait(10)
        if presses == 2:
            os.kill(os.getpid(), signal.SIGINT)
            has_left.wait(10)
        return 1.0

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    with ThreadPoolExecutor(1) as pool:
        try:
            study = bw.minimize(train, LINE, n_trials=5, executor=pool, checkpoints=tmp_path, **QUIET)
        finally:
            signal.signal(signal.SIGINT, before)
            has_left.set()
    assert (states(study), study.stop_reason.kind) == ({state: 1}, "interrupted")
