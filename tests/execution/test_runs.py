"""What a run leaves behind, in memory and on disk, and what it must not share with others."""

import errno
import gc
import os
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace

import pytest

import boxwise as bw
from tests.execution.test_pausing import LINE, ONE, QUIET, STEPS, assert_true_curves, curve, loss, one_run


@pytest.mark.parametrize("log", [None, "train.log", "history"])
@pytest.mark.parametrize("pauses", [(3, 8), (6, 9)])
def test_a_run_that_saves_every_fifth_step_resumes_from_the_step_that_it_saved(pauses, log):
    def train(params):
        trial = bw.current_trial()
        state = int((trial.checkpoint / "state").read_text()) if trial.step else 0
        for epoch in range(trial.step, STEPS):
            state += 1
            if epoch % 5 == 0:
                (trial.checkpoint / "state").write_text(str(state))
            if log:
                with (trial.checkpoint / log).open("a") as lines:
                    lines.write(f"{epoch}\n")
            yield bw.Result(loss(params, state), cost=1)

    with ThreadPoolExecutor(1) as pool:
        study = one_run(*pauses).optimize(train, executor=pool, progress=False)
    assert_true_curves(study)
    if not log:
        assert [spell.step for spell in study.best.spells] == [0, 1 if pauses[0] < 6 else 6, 6]


@pytest.mark.parametrize(
    ("steps", "yields"), [(None, 0), (None, 3), (STEPS, 0), (STEPS, 4), (STEPS, 6), (STEPS, STEPS)]
)
def test_what_a_generator_returns_is_its_result(steps, yields):
    def train(params):
        yield from (bw.Result(value, cost=1, notes={"a": 1}) for value in curve(params, yields))
        return bw.Result(-7.0, cost=100, notes={"b": 2}, constraints={"size": -1})

    study = one_run(4) if steps else bw.Study(ONE)
    best = study.optimize(train, progress=False).best
    assert (best.value, best.cost, best.constraints) == (-7.0, 100 + yields, {"size": -1})
    assert best.notes == ({"a": 1, "b": 2} if yields else {"b": 2})


def test_a_generator_that_returns_its_model_keeps_its_last_value(capsys):
    def train(params):
        yield 3.0
        return object()

    assert bw.minimize(train, ONE).best.value == 3.0
    assert "which is not a number" in capsys.readouterr().err


def test_thread_local_and_context_state_stay_with_their_run():
    local, variable, seen = threading.local(), ContextVar("mode", default=None), []

    def train(params):
        seen.append((getattr(local, "mode", None), variable.get()))
        local.mode = number = bw.current_trial().number
        variable.set(number)
        for value in curve(params):
            yield bw.Result(value, cost=1)
            assert (local.mode, variable.get(), bw.current_trial().number) == (number,) * 3

    threads = threading.enumerate()
    study = bw.minimize(train, LINE, steps=STEPS, budget=45, **QUIET)
    assert {trial.state for trial in study.trials} == {"complete", "paused"}
    assert {*seen, (getattr(local, "mode", None), variable.get())} == {(None, None)}
    assert not [thread for thread in threading.enumerate() if thread not in threads and "trial" in thread.name]


def test_with_no_paused_runs_a_generator_stays_in_the_main_thread():
    def train(params):
        assert threading.current_thread() is threading.main_thread()
        yield from curve(params)

    assert_true_curves(one_run(4).optimize(train, max_paused=0, progress=False))


@pytest.mark.parametrize("generation", [0, 1], ids=["young", "old"])
@pytest.mark.parametrize("steps", [None, 1])
def test_a_failed_trial_frees_its_model_before_the_next_starts(steps, generation):
    class Model:
        def __init__(self):
            self.cycle = self

    alive, n_alive = weakref.WeakSet(), []

    def train(params):
        n_alive.append(len(alive))
        alive.add(model := Model())
        gc.collect(generation)
        yield (lambda: model.no_such_attribute)()

    with pytest.raises(bw.NoSuccessError) as caught:
        bw.minimize(train, LINE, n_trials=3, steps=steps, **QUIET)
    assert n_alive == [0, 0, 0]
    assert "model.no_such_attribute" in str(caught.value.__cause__.__cause__)


def test_callbacks_are_called_once_for_every_trial():
    heard = []
    how = {"steps": STEPS, "budget": 45, "callbacks": [lambda study, trial: heard.append((trial.number, trial.state))]}
    study = bw.minimize(lambda params: (bw.Result(value, cost=1) for value in curve(params)), LINE, **how, **QUIET)
    assert sorted(heard) == [(trial.number, trial.state) for trial in study.trials]
    assert study.history.paused


def saving_to(disk, room):
    """The disk has room for so many checkpoints."""

    def train(params):
        trial = bw.current_trial()
        file = trial.checkpoint / "state"
        state = int(file.read_text()) if trial.step else 0
        for _ in range(trial.step, STEPS):
            if not file.exists() and len(list(disk.glob("*/*/checkpoint/state"))) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            file.write_text(str(state := state + 1))
            yield bw.Result(loss(params, state), cost=1)

    return train


def test_only_the_most_promising_dropped_runs_keep_their_checkpoints(tmp_path):
    how = {"steps": STEPS, "budget": 90, "policy": "asha", "checkpoints": tmp_path}
    study = bw.minimize(saving_to(tmp_path, 999), LINE, **how, **QUIET)
    kept = {int(file.parents[1].name) for file in tmp_path.glob("*/*/checkpoint/state")}
    paused = study.history.paused.keys()
    assert_true_curves(study)
    assert (len(paused) > 12, len(kept & paused)) == (True, 8)
    assert kept - paused == {trial.number for trial in study.trials if trial.state == "complete"}
    assert {number for number in paused if study.trials[number].step} == kept & paused
    assert min(paused, key=lambda number: study.trials[number].params["x"]) in kept


def test_a_full_disk_is_cleared_of_dropped_runs_and_fails_no_trial(tmp_path):
    how = {"steps": STEPS, "budget": 60, "policy": "asha", "checkpoints": tmp_path, "max_paused": 1}
    study = bw.minimize(saving_to(tmp_path, 7), LINE, **how, **QUIET)
    assert {trial.state for trial in study.trials} == {"complete", "paused", "lost"}
    assert study.stop_reason.kind == "budget"


def test_a_disk_that_stays_full_ends_the_search_and_marks_no_trial_failed(tmp_path):
    study = bw.Study(ONE, steps=STEPS, seed=0)
    with pytest.raises(bw.BoxwiseError, match=r"the disk is full.*free some space"):
        study.optimize(saving_to(tmp_path, 0), checkpoints=tmp_path, progress=False)
    assert {trial.state for trial in study.trials} == {"lost"}
    assert study.optimize(saving_to(tmp_path, 9), progress=False).best


def test_a_full_disk_deletes_no_checkpoint_of_a_run_that_another_search_completed(tmp_path, db):
    def train(params):
        other = bw.load(db)
        other.abandon(0)
        other.tell(0, list(curve(params)), cost=1)
        (bw.current_trial().checkpoint / "model").touch()
        study.stop()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    study = one_run(storage=db)
    study.optimize(train, progress=False)
    assert study.best.number == 0
    assert (study.folder(0) / "checkpoint" / "model").exists()


def test_a_full_disk_never_costs_the_leading_run_its_checkpoint(tmp_path):
    study = bw.Study(LINE, steps=STEPS, policy="asha", seed=0)
    with ThreadPoolExecutor(1) as pool, pytest.raises(bw.BoxwiseError, match="the disk is full"):
        study.optimize(saving_to(tmp_path, 1), n_trials=9, executor=pool, checkpoints=tmp_path, progress=False)
    assert study.trials[0].step
    assert (study.folder(0) / "checkpoint" / "state").exists()


def test_only_boxwise_s_own_copies_are_deleted_from_a_trial_s_folder(tmp_path):
    def train(params):
        (bw.current_trial().folder / "copy-of-data").mkdir()
        yield from saving_to(tmp_path, 9)(params)

    study = one_run(4).optimize(train, checkpoints=tmp_path, progress=False)
    assert [path.name for path in study.folder(0).glob("copy-*")] == ["copy-of-data"]


def test_a_cancelled_task_that_starts_late_leaves_a_complete_run_s_checkpoint_alone(tmp_path):
    queued, train, study = [], saving_to(tmp_path, 9), one_run()

    class Interrupted(Future):
        def done(self):
            if len(queued) == 1:
                queued.append(None)
                raise KeyboardInterrupt
            return False

    def submit(*call):
        queued.append(partial(*call))
        return Interrupted()

    with pytest.raises(KeyboardInterrupt):
        study.optimize(train, executor=SimpleNamespace(submit=submit), workers=1, checkpoints=tmp_path, progress=False)
    (model := study.folder(0) / "checkpoint" / "model").parent.mkdir(parents=True)
    model.touch()  # as if another attempt had completed the run
    queued[0]()
    assert model.exists()


def test_quick_failures_seldom_pay_for_a_full_garbage_collection():
    before = gc.get_stats()[2]["collections"]
    with pytest.raises(bw.NoSuccessError):
        bw.minimize(lambda params: 1 / 0, LINE, n_trials=10, **QUIET)
    assert gc.get_stats()[2]["collections"] - before < 4


def test_a_trial_s_folder_exists_when_the_objective_writes_to_it():
    study = bw.minimize(lambda params: (bw.current_trial().folder / "notes.txt").write_text("ok"), ONE, **QUIET)
    assert (study.folder(study.best) / "notes.txt").read_text() == "ok"


@pytest.mark.parametrize(("header", "other"), [(b"\x80", "eval.json"), (b" ", "metrics.json")], ids=["binary", "text"])
def test_a_file_that_is_rewritten_at_every_step_is_not_taken_for_a_save(header, other):
    def train(params):
        trial = bw.current_trial()
        state = int((trial.checkpoint / "state").read_bytes()[1:]) if trial.step else 0
        for epoch in range(trial.step, STEPS):
            state += 1
            if epoch % 5 == 0:
                (trial.checkpoint / "state").write_bytes(header + b"%d\n" % state)
            (trial.checkpoint / other).write_text(f'{{"epoch": {epoch}}}')
            yield bw.Result(loss(params, state), cost=1)

    with ThreadPoolExecutor(1) as pool:
        assert_true_curves(one_run(3, 6, 8).optimize(train, executor=pool, progress=False))
