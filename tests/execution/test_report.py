"""`current_trial().report` in a plain function does what `yield` does in a generator."""

import ctypes
import gc
import itertools
import multiprocessing
import pickle
import random
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import boxwise as bw
from boxwise.execution import runner
from boxwise.storage.journal import Journal
from tests.execution.test_pausing import LINE, ONE, QUIET, STEPS, assert_true_curves, curve, loss, one_run, pausing_at
from tests.waiting import marks

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def fit(params, last=STEPS):
    for value in curve(params, last):
        bw.current_trial().report(value, cost=1)


def interleaved(train, **options):
    """Three runs that all pause at step 4."""
    study = pausing_at(bw.Study(LINE, steps=STEPS, budget=1000, seed=0), 4)
    return study.optimize(train, n_trials=3, **{"progress": False} | options)


def dropped_at_4(train, **options):
    study = one_run(4)
    return study.optimize(lambda params: study.stop() or train(params), **options)


@pytest.mark.parametrize("cap", [0, 2])
def test_a_function_that_reports_gives_the_same_study_as_a_generator(cap):
    def search(train):
        study = bw.minimize(train, LINE, steps=STEPS, budget=30, max_paused=cap, **QUIET)
        return [
            (one.params, one.state, one.curve, one.cost, [spell[:2] for spell in one.spells]) for one in study.trials
        ]

    assert search(fit) == search(lambda params: (bw.Result(value, cost=1) for value in curve(params)))


@pytest.mark.parametrize("how", ["inline", "workers", "executor"])
def test_a_dropped_run_cleans_up_through_except_exception(how, tmp_path):
    def train(params):
        life = f"{bw.current_trial().number}.{time.monotonic_ns()}"
        (tmp_path / f"opened-{life}").touch()
        try:
            fit(params)
        except Exception:
            return -1.0
        finally:
            (tmp_path / f"closed-{life}").touch()
        (tmp_path / f"saved-{bw.current_trial().number}").touch()
        return None

    with ThreadPoolExecutor(1) as pool:
        options = {"workers": {"timeout": "1h"}, "executor": {"executor": pool}}.get(how, {})
        study = bw.minimize(train, LINE, steps=STEPS, budget=45, max_paused=99, **options, **QUIET)
    assert_true_curves(study)
    assert len(study.best.spells) > 1
    assert study.history.paused
    assert marks(tmp_path, "opened") == marks(tmp_path, "closed")
    assert (len(marks(tmp_path, "opened")) == len(study.trials)) == (how != "executor")
    assert marks(tmp_path, "saved") == sorted(str(trial.number) for trial in study.trials if trial.value)
    assert not [thread for thread in threading.enumerate() if "boxwise trial" in thread.name]


def test_thread_local_state_and_global_random_numbers_stay_with_their_run():
    local = threading.local()

    def train(params):
        assert not vars(local)
        local.seed = bw.current_trial().number
        random.seed(local.seed)
        np.random.seed(local.seed)  # noqa: NPY002
        python, numpy = random.Random(local.seed), np.random.RandomState(local.seed)
        for value in curve(params):
            bw.current_trial().report(value, cost=1)
            assert (random.random(), np.random.rand()) == (python.random(), numpy.rand())  # noqa: NPY002

    study = interleaved(train)
    assert_true_curves(study)
    assert "failed" not in {trial.state for trial in study.trials}


def test_a_run_has_the_settings_of_the_thread_that_started_the_search():
    sklearn = pytest.importorskip("sklearn")
    with sklearn.config_context(working_memory=7):
        study = bw.minimize(lambda params: sklearn.get_config()["working_memory"], ONE, steps=2, **QUIET)
    assert study.best.value == 7


def test_choosing_a_run_to_drop_counts_as_overhead(monkeypatch):
    study = bw.minimize(fit, LINE, steps=STEPS, n_trials=3, **QUIET)
    before, real, skipped = study.overhead, time.perf_counter, []
    monkeypatch.setattr(time, "perf_counter", lambda: real() + sum(skipped))
    with monkeypatch.context() as patch:
        sync = Journal.sync
        patch.setattr(Journal, "sync", lambda *arguments: skipped.append(100) or sync(*arguments))
        study.prospects()
    study.ask()
    assert study.overhead - before > 100


def test_unseeded_runs_do_not_draw_each_other_s_numbers():
    drawn = []

    def train(params):
        for value in curve(params):
            drawn.extend([random.random(), np.random.rand()])  # noqa: NPY002
            bw.current_trial().report(value, cost=1)

    interleaved(train)
    assert len(set(drawn)) == len(drawn)


@pytest.mark.parametrize(("steps", "reports"), [(None, 3), (STEPS, 4), (STEPS, 6), (STEPS, STEPS)])
@pytest.mark.parametrize("returned", [None, -7.0])
def test_a_function_that_returns_is_complete_at_any_step(steps, reports, returned, capsys):
    study = one_run(4) if steps else bw.Study(ONE)
    best = study.optimize(lambda params: fit(params, reports) or returned).best
    assert (best.value, best.cost) == (returned or loss(best.params, reports), reports)
    assert ("Give the study steps=" in " ".join(capsys.readouterr().err.split())) == (steps is None)


def test_a_function_that_reports_without_end_is_ended_at_its_last_step(capsys):
    def train(params):
        for step in itertools.count(1):
            bw.current_trial().report(loss(params, step))

    assert_true_curves(one_run(4).optimize(train))
    assert f"reports more than its {STEPS} steps" in capsys.readouterr().err


def test_a_report_takes_a_result_and_nan_fails_the_run():
    def train(params):
        bw.current_trial().report(bw.Result(1.0, outcomes={"size": 3}), cost=2)
        bw.current_trial().report(np.float32(params["x"]), cost=3, stderr=0.1)
        assert params["x"] == 0.5

    study = bw.Study(ONE, steps=2).optimize(train, progress=False)
    assert (study.best.step_costs, study.best.outcomes, study.best.stderr) == ((2, 3), {"size": 3}, 0.1)
    with pytest.raises(bw.NoSuccessError, match="its value was nan"):
        bw.minimize(lambda params: train({"x": np.nan}), ONE, steps=2, **QUIET)


def test_the_stderr_of_each_step_is_stored(db):
    stderrs = (*[None] * 5, 0.0, 0.2, None, *[0.1] * 4)

    def train(params):
        for value, stderr in zip(curve(params), stderrs, strict=True):
            bw.current_trial().report(value, stderr=stderr)

    one_run(4, 7, 8, storage=db).optimize(train, progress=False)
    (copy := bw.Study(ONE, steps=STEPS)).add_trials(bw.load(db).trials)
    assert (copy.best.step_stderrs, copy.best.stderr) == (stderrs, 0.1)
    assert one_run(4).optimize(fit, progress=False).best.step_stderrs == ()


def test_one_run_that_returns_at_once_does_not_end_the_pausing():
    def train(params):
        return bw.Result(9.0, cost=1) if bw.current_trial().number == 0 else fit(params)

    study = bw.minimize(train, LINE, steps=STEPS, budget=55, **QUIET)
    assert any(trial.spells[0].until < STEPS for trial in study.trials[2:])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_callback_from_c_pauses_and_a_drop_that_c_swallows_records_nothing(capsys):
    def train(params):
        callback = ctypes.CFUNCTYPE(None, ctypes.c_double)(lambda value: bw.current_trial().report(value, cost=1))
        for value in curve(params):
            callback(value)

    assert_true_curves(one_run(4).optimize(train, progress=False))
    [trial] = dropped_at_4(train).trials
    assert (trial.state, len(trial.curve)) == ("paused", 4)


@pytest.mark.parametrize(("caught", "warning"), [(lambda: 0.0, "caught the GeneratorExit"), (lambda: 1 / 0, "cleanup")])
def test_what_a_function_does_after_a_drop_gives_a_warning_and_no_result(caught, warning, capsys):
    def train(params):
        try:
            return fit(params)
        except BaseException:
            return caught()

    with ThreadPoolExecutor(1) as pool:
        [trial] = dropped_at_4(train, executor=pool).trials
    assert (trial.state, trial.curve) == ("paused", curve(trial.params, 4))
    assert warning in capsys.readouterr().err


def test_a_thread_that_the_objective_starts_can_report():
    def train(params):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(fit, params).result()

    assert_true_curves(interleaved(train))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_reports_pauses_and_is_dropped_with_the_objective(tmp_path):
    def fit_in_child(params):
        try:
            fit(params)
        except SystemExit as error:
            (tmp_path / f"exit-{error.code}").touch()

    def train(params):
        child = multiprocessing.get_context("fork").Process(target=fit_in_child, args=[params])
        child.start()
        child.join()
        (tmp_path / f"saved-{bw.current_trial().number}").touch()

    [trial] = dropped_at_4(train, progress=False).trials
    assert (len(trial.curve), marks(tmp_path, "exit"), marks(tmp_path, "saved")) == (4, ["0"], [])
    assert_true_curves(one_run(4).optimize(train, progress=False))
    assert marks(tmp_path, "saved") == ["0"]


def test_ctrl_c_cleans_up_the_running_and_the_paused_runs():
    alive = set()

    def train(params):
        alive.add(number := bw.current_trial().number)
        try:
            if number == 2:
                signal.raise_signal(signal.SIGINT)
                while True:
                    time.sleep(0.01)
            fit(params)
        finally:
            alive.remove(number)

    with pytest.raises(KeyboardInterrupt):
        interleaved(train)
    assert not alive


def saving(ran, saves, fault=lambda step: None):
    def train(params):
        trial = bw.current_trial()
        file = trial.checkpoint / "state"
        state = int(file.read_text()) if trial.step else 0

        def save():
            saves.append(state)
            file.write_text(str(state))

        for _ in range(trial.step, STEPS):
            ran.append(state := state + 1)
            fault(state)
            trial.report(loss(params, state), cost=1, save=save)

    return train


@pytest.mark.parametrize(("how", "expected"), [("memory", []), ("executor", [4, 8]), ("restart", [4])])
def test_save_is_called_only_when_the_run_leaves_memory(how, expected, db):
    train, study = saving(ran := [], saves := []), one_run(4, 8, storage=db)
    if how == "restart":
        study.optimize(lambda params: study.stop() or train(params), progress=False)
    with ThreadPoolExecutor(1) as pool:
        study.optimize(train, executor=pool if how == "executor" else None, progress=False)
    assert_true_curves(study)
    assert (ran, saves) == (list(range(1, STEPS + 1)), expected)


def test_a_long_run_is_saved_now_and_then(monkeypatch):
    def strike(step):
        if ran.count(9) == 1 and step == 9:
            raise KeyboardInterrupt

    monkeypatch.setattr(runner, "COMMIT_INTERVAL", 0)
    monkeypatch.setattr(runner, "_COPYING_SHARE", 1e9)
    train, study = saving(ran := [], [], strike), one_run()
    with pytest.raises(KeyboardInterrupt):
        study.optimize(train, progress=False)
    assert_true_curves(study.optimize(train, progress=False))
    assert len(ran) == STEPS + 1


def test_a_save_that_fails_costs_only_repeated_steps(capsys):
    def train(params):
        for value in curve(params)[bw.current_trial().step :]:
            bw.current_trial().report(value, save=lambda: 1 / 0)

    with ThreadPoolExecutor(1) as pool:
        assert_true_curves(one_run(4).optimize(train, executor=pool))
    assert "could not be saved" in capsys.readouterr().err


def test_a_long_run_frees_its_model_when_it_ends(monkeypatch):
    class Model:
        pass

    def train(params):
        alive.add(model := Model())
        model.cycle = model
        gc.collect()
        fit(params)

    alive = weakref.WeakSet()
    monkeypatch.setattr(runner, "_LONG_RUN", 0)
    one_run(4).optimize(train, progress=False)
    assert not alive


def test_a_program_that_reports_is_tuned_by_the_command(boxwise, tmp_path):
    code = "import boxwise as bw\nfor n in (1, 2): bw.current_trial().report({x} / n, cost=3, stderr=0.1)"
    flags = ["--minimize", "value", "--param", "x=1..9", "--steps", 2, "--n-trials", 1, "--storage", "run.db"]
    boxwise("run", *flags, "--", sys.executable, "-c", code)
    best = bw.load(tmp_path / "run.db").best
    assert (best.curve, best.cost, best.stderr) == ((best.params["x"], best.params["x"] / 2), 6, 0.1)


def test_a_stored_study_is_not_read_again_for_every_look_at_it(db, monkeypatch):
    study, reads = one_run(*range(1, STEPS), storage=db), []
    sync = Journal.sync
    monkeypatch.setattr(Journal, "sync", lambda *arguments: reads.append(1) or sync(*arguments))
    study.optimize(fit, progress=False)
    assert len(reads) < 12 * STEPS


def test_a_report_outside_a_search_does_nothing_and_one_to_an_old_trial_is_refused():
    fit({"x": 0.5})
    kept = []
    bw.minimize(lambda params: kept.extend([trial := bw.current_trial(), pickle.dumps(trial)]) or 1.0, ONE, **QUIET)
    with pytest.raises(bw.InputError, match="trial 0 is not running"):
        kept[0].report(1.0)
    assert pickle.loads(kept[1]).number == 0
