"""Generators under `steps`. Each value says which step made it, so one recorded against another step shows."""

import itertools
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cloudpickle
import pytest

import boxwise as bw
from boxwise.execution import runner
from tests.waiting import is_first, marks, until

STEPS = 12
LINE = {"x": bw.Float(0, 1)}
ONE = {"x": bw.Ordinal([0.5])}
QUIET = {"progress": False, "seed": 0}

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def loss(params, step):
    return params["x"] + 1 / step


def curve(params, last=STEPS):
    return tuple(loss(params, step) for step in range(1, last + 1))


def assert_true_curves(study):
    assert study.best.curve == curve(study.best.params)
    for trial in study.trials:
        assert trial.curve == curve(trial.params, len(trial.curve))
    assert not study.history.pending
    assert not any(grant.owner for grant in study.history.paused.values())


def saving(log, fault=lambda step: None):
    """Its state is the count of its steps. A fault comes after that is saved and before it is yielded."""

    def train(params):
        trial = bw.current_trial()
        file = trial.checkpoint / "state"
        state = int(file.read_text()) if trial.step else 0
        for _ in range(trial.step, STEPS):
            file.write_text(str(state := state + 1))
            with log.open("a") as lines:
                lines.write(f"{trial.number}:{state}\n")
            fault(state)
            yield bw.Result(loss(params, state), cost=1)

    return train


def repeats(log):
    return [step for step, count in Counter(log.read_text().split()).items() if count > 1]


@pytest.mark.parametrize("workers", [1, 2])
def test_generators_pause_and_resume_in_memory_and_all_are_closed(workers, tmp_path):
    def train(params):
        life = f"{bw.current_trial().number}.{time.monotonic_ns()}"
        (tmp_path / f"opened-{life}").touch()
        try:
            for step in range(1, STEPS + 1):
                yield bw.Result(loss(params, step), cost=1)
            (tmp_path / f"saved-{bw.current_trial().number}").touch()
        finally:
            (tmp_path / f"closed-{life}").touch()

    study = bw.minimize(train, LINE, steps=STEPS, budget=66, workers=workers, max_paused=99, **QUIET)
    assert_true_curves(study)
    assert len(study.best.spells) > 1
    assert len(study.trials) > 66 / STEPS + 2
    assert study.spent == sum(len(trial.curve) for trial in study.trials) <= 66
    assert marks(tmp_path, "opened") == marks(tmp_path, "closed")
    assert len(marks(tmp_path, "opened")) == len(study.trials)
    assert marks(tmp_path, "saved") == sorted(str(trial.number) for trial in study.trials if trial.value)
    assert {trial.step for trial in study.trials if trial.state == "paused"} == {0}
    assert not study.folder(0).parent.parent.exists()


@pytest.mark.parametrize("cap", [0, 2])
def test_max_paused_closes_the_least_promising_and_starting_again_is_charged(cap):
    study, alive, n_alive, ran = bw.Study(LINE, steps=STEPS, budget=66, seed=0), set(), [], []
    closings = []

    def train(params):
        alive.add(number := bw.current_trial().number)
        n_alive.append(len(alive))
        try:
            for step in range(1, STEPS + 1):
                ran.append(step)
                yield bw.Result(loss(params, step), cost=1)
        except GeneratorExit:
            if len(alive) > cap and number in (prospects := study.prospects()):
                closings.append(prospects[number] == min(prospects[other] for other in alive))
            raise
        finally:
            alive.remove(number)

    study.optimize(train, max_paused=cap, progress=False)
    assert_true_curves(study)
    assert (max(n_alive), alive, study.spent) == (cap + 1, set(), len(ran))
    assert closings
    assert all(closings)


@pytest.mark.parametrize("how", ["closed", "workers", "executor", "restarts"])
def test_a_run_that_uses_its_folder_never_repeats_a_step(how, tmp_path, db):
    train, study = saving(log := tmp_path / "log"), bw.Study(LINE, steps=STEPS, budget=45, storage=db, seed=0)
    if how == "restarts":
        for budget in (5, 20, 45):
            bw.load(db, budget=budget).optimize(train, progress=False)
    with ThreadPoolExecutor(2) as pool:
        options = {"workers": {"workers": 2}, "executor": {"executor": pool}}.get(how, {})
        study.optimize(train, max_paused=0, progress=False, **options)
    assert_true_curves(study)
    assert (repeats(log), study.spent) == ([], len(log.read_text().split()))
    assert (study.folder(study.best) / "checkpoint" / "state").read_text() == str(STEPS)
    assert [path.name for path in study.folder(study.best).iterdir() if path.is_dir()] == ["checkpoint"]
    assert study.folder(0).is_relative_to(tmp_path / "tune.db-trials")


def pausing_at(study, *steps):
    """Makes every grant of the study end at the next of these steps, whatever its policy would choose."""
    grant = study._suggester._grant

    def regrant(choose, *arguments):
        def rechoose(history):
            decision = choose(history)
            if not hasattr(decision, "until"):
                return decision
            told = len(history.trials[decision.number].curve) if hasattr(decision, "number") else 0
            return replace(decision, until=next((step for step in steps if step > told), STEPS))

        return grant(rechoose, *arguments)

    study._suggester._grant = regrant
    return study


def one_run(*pauses, **settings):
    return pausing_at(bw.Study(ONE, steps=STEPS, budget=1000, **settings), *pauses)


@pytest.mark.parametrize("fault", ["kill", "ctrl-c"])
def test_a_checkpoint_that_is_ahead_of_the_study_is_rolled_back(fault, tmp_path):
    def strike(step):
        if step == 7 and is_first(tmp_path / "once"):
            if fault == "ctrl-c":
                raise KeyboardInterrupt
            os.kill(os.getpid(), 9)

    train, study = saving(log := tmp_path / "log", strike), one_run(4)
    if fault == "ctrl-c":
        with pytest.raises(KeyboardInterrupt):
            study.optimize(train, progress=False)
        assert (study.trials[0].step, len(study.trials[0].curve)) == (4, 6)
    study.optimize(train, timeout="1h", progress=False)
    assert_true_curves(study)
    assert (repeats(log), study.spent) == (["0:5", "0:6", "0:7"], STEPS + 2)


def test_a_cancelled_task_that_keeps_running_leaves_the_checkpoint_to_its_successor(tmp_path):
    def linger(step):
        if step == 5 and is_first(tmp_path / "once"):
            until((tmp_path / "succeeded").exists)
        elif step == 6:
            (tmp_path / "succeeded").touch()

    class Impatient(ThreadPoolExecutor):
        def submit(self, *call):
            is_the_one = call[2].step == 4 and not (tmp_path / "once").exists()
            future = super().submit(*call)
            if is_the_one:
                until((tmp_path / "once").exists)
                raise KeyboardInterrupt
            return future

    train, study = saving(log := tmp_path / "log", linger), one_run(4)
    with Impatient(2) as pool:
        with pytest.raises(KeyboardInterrupt):
            study.optimize(train, executor=pool, progress=False)
        study.optimize(train, executor=pool, progress=False)
    assert_true_curves(study)
    assert repeats(log) == ["0:5"]


def test_a_disk_with_no_room_for_a_copy_fails_no_run(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("shutil.copytree", refuse)
    assert_true_curves(one_run(4).optimize(saving(tmp_path / "log"), progress=False))


def test_a_checkpoint_is_committed_between_pauses(tmp_path, monkeypatch):
    def strike(step):
        if step == 9 and is_first(tmp_path / "once"):
            raise KeyboardInterrupt

    monkeypatch.setattr(runner, "COMMIT_INTERVAL", 0)
    monkeypatch.setattr(runner, "_COPYING_SHARE", 1e9)
    train, study = saving(log := tmp_path / "log", strike), one_run()
    with pytest.raises(KeyboardInterrupt):
        study.optimize(train, progress=False)
    assert_true_curves(study.optimize(train, progress=False))
    assert repeats(log) == ["0:9"]


def test_the_leases_of_paused_runs_are_renewed(db):
    def train(params):
        if bw.current_trial().number == 2:
            time.sleep(2.5)
            other = bw.load(db)
            other.abandon(other.ask(resume=False))
            owners.extend(grant.owner for grant in other.history.paused.values())
            study.stop()
        yield from (bw.Result(value, cost=1) for value in curve(params))

    study, owners = bw.Study(LINE, steps=STEPS, budget=500, storage=db, seed=0), []
    study.optimize(train, lease=2, progress=False)
    assert owners
    assert all(owners)


@pytest.mark.slow
def test_the_leading_run_is_finished_before_the_deadline():
    def train(params):
        for step in range(1, 201):
            time.sleep(0.01)
            yield loss(params, step)

    study = bw.minimize(train, LINE, steps=200, deadline=8, **QUIET)
    assert (study.stop_reason.kind, len(study.best.curve)) == ("deadline", 200)


def test_a_folder_that_is_only_written_is_not_taken_for_a_checkpoint(capsys):
    def train(params):
        assert not any(bw.current_trial().checkpoint.iterdir())
        for step in range(1, STEPS + 1):
            (bw.current_trial().checkpoint / "model").write_text("weights")
            yield bw.Result(loss(params, step), cost=1)

    with ThreadPoolExecutor(1) as pool:
        study = one_run(3).optimize(train, executor=pool)
    assert_true_curves(study)
    assert study.spent == 3 + STEPS
    assert "never reads current_trial().step" in capsys.readouterr().err


def test_a_checkpoint_that_is_saved_after_the_yield_is_not_trusted(capsys):
    def train(params):
        trial = bw.current_trial()
        state = int((trial.checkpoint / "state").read_text()) if trial.step else 0
        for _ in range(trial.step, STEPS):
            yield bw.Result(loss(params, state := state + 1), cost=1)
            (trial.checkpoint / "state").write_text(str(state))

    with ThreadPoolExecutor(1) as pool:
        assert_true_curves(one_run(3).optimize(train, executor=pool))
    assert "Save before each yield" in capsys.readouterr().err


def test_a_run_that_saves_now_and_then_says_where_it_starts():
    def train(params):
        file = bw.current_trial().checkpoint / "state"
        bw.current_trial().start_at(start := int(file.read_text()) if file.exists() else 0)
        for step in range(start + 1, STEPS + 1):
            if step % 5 == 0:
                file.write_text(str(step))
            yield bw.Result(loss(params, step), cost=1, constraints={"early": -1} if step == 1 else None)

    with ThreadPoolExecutor(1) as pool:
        study = one_run(7).optimize(train, executor=pool, progress=False)
    assert_true_curves(study)
    assert (study.spent, study.best.constraints) == (STEPS + 2, {"early": -1})


def test_studies_that_share_a_folder_keep_apart_and_remember_it(tmp_path, db):
    shared = tmp_path / "shared"
    studies = [one_run(4, storage=db, name=name) for name in "ab"]
    for study in studies:
        study.optimize(saving(tmp_path / "log"), checkpoints=shared, progress=False)
    folders = {bw.load(db, name).folder(0) for name in "ab"}
    assert folders == set(shared.glob("*/0"))
    assert len(folders) == 2


def test_a_study_that_starts_from_another_s_trials_does_not_take_its_checkpoints(tmp_path, db):
    def train(params):
        file = bw.current_trial().checkpoint / "params"
        if not file.exists():
            file.write_text(str(params["x"]))
        return float(file.read_text())

    first = bw.minimize(train, LINE, n_trials=3, storage=db, name="first", **QUIET)
    second = bw.Study(LINE, storage=db, name="second", seed=1)
    second.add_trials(first.trials[:1])
    second.optimize(train, n_trials=2, progress=False)
    assert [trial.value for trial in second.trials] == [trial.params["x"] for trial in second.trials]
    assert not {first.folder(n) for n in range(3)} & {second.folder(n) for n in range(3)}


@pytest.mark.parametrize("last", [3, 4, 5])
def test_a_generator_that_ends_early_is_finished(last):
    study = one_run(4).optimize(lambda params: (bw.Result(v, cost=2) for v in curve(params, last)), progress=False)
    assert (study.best.curve, study.best.value) == (curve({"x": 0.5}, last), loss({"x": 0.5}, last))
    assert (study.spent, study.best.step_costs) == (2 * last, (2,) * last)


def test_an_endless_generator_ends_at_its_last_step(capsys):
    study = one_run(4).optimize(lambda params: (loss(params, step) for step in itertools.count(1)))
    assert_true_curves(study)
    assert f"yields more than its {STEPS} steps" in capsys.readouterr().err


@pytest.mark.slow
def test_an_objective_that_always_fails_late_is_not_excused_by_its_pauses():
    def train(params):
        yield from (bw.Result(value, cost=1) for value in curve(params))
        raise OSError("the model could not be saved")

    study = pausing_at(bw.Study(LINE, steps=STEPS, budget=100 * STEPS, seed=0), 4)
    with pytest.raises(bw.NoSuccessError, match="the last 15 trials failed"):
        study.optimize(train, progress=False)
    assert sum(trial.state == "failed" for trial in study.trials) == 15


@pytest.mark.parametrize(("bad", "told"), [("raise", 6), ("nan", 7), ("hang", 6), ("afterwards", STEPS - 1)])
def test_a_run_that_fails_keeps_its_curve_and_is_charged_for_it(bad, told):
    def train(params):
        for step in range(1, STEPS + 1):
            if step == 7 and bad in ("raise", "hang"):
                time.sleep(600 if bad == "hang" else 1 / 0)
            yield bw.Result(float("nan") if (step, bad) == (7, "nan") else loss(params, step), cost=1)
        raise OSError("the model could not be saved")

    study = one_run(4)
    with pytest.raises(bw.NoSuccessError):
        study.optimize(train, timeout=1 if bad == "hang" else None, progress=False)
    [trial] = study.trials
    assert (trial.state, trial.timed_out, len(trial.curve)) == ("failed", bad == "hang", told)
    assert trial.cost == (STEPS if bad == "afterwards" else told)


def test_a_step_with_no_value_is_no_place_to_pause():
    study = one_run(1, 5).optimize(lambda params: (None if step % 3 else step for step in range(1, 13)), progress=False)
    assert [spell.until for spell in study.best.spells] == [3, 6, 12]


@pytest.mark.parametrize("listed", [False, True])
def test_a_plain_function_runs_whole_and_keeps_to_the_budget(listed):
    def train(params):
        return list(curve(params)) if listed else loss(params, STEPS)

    study = bw.minimize(train, LINE, steps=STEPS, budget=55, cost=lambda params: 10, **QUIET)
    assert [trial.value for trial in study.trials] == [loss(trial.params, STEPS) for trial in study.trials]
    assert study.spent == pytest.approx(50)


def test_n_trials_counts_runs_and_the_leading_one_is_finished():
    study = bw.minimize(lambda params: iter(curve(params)), LINE, steps=STEPS, n_trials=8, **QUIET)
    assert (len(study.trials), study.stop_reason.kind) == (8, "n_trials")
    assert study.best.params == min((trial.params for trial in study.trials), key=lambda params: params["x"])


def test_running_out_of_memory_beside_paused_runs_marks_no_trial_failed():
    alive = set()

    def train(params):
        if len(alive) > 1:
            raise RuntimeError("CUDA out of memory")
        alive.add(number := bw.current_trial().number)
        try:
            yield from (bw.Result(value, cost=1) for value in curve(params))
        finally:
            alive.remove(number)

    study = bw.minimize(train, LINE, steps=STEPS, budget=70, **QUIET)
    assert_true_curves(study)
    assert {trial.state for trial in study.trials} == {"complete", "paused", "lost"}


def test_a_run_taken_over_while_its_lease_had_expired_keeps_both_results(db):
    def train(params):
        yield from (bw.Result(value, cost=1) for value in curve(params, 4))
        other = bw.load(db)
        other.abandon(0)
        assert other.ask(owner="another").number == 0
        yield from (bw.Result(value, cost=1) for value in curve(params)[4:])

    study = one_run(4, storage=db).optimize(train, progress=False)
    assert (study.trials[0].state, study.best.number, study.best.value) == ("pending", 1, loss({"x": 0.5}, STEPS))


def test_an_objective_can_be_called_by_hand(tmp_path):
    assert [result.value for result in saving(tmp_path / "log")({"x": 0.5})] == list(curve({"x": 0.5}))
