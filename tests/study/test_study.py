import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import boxwise as bw
from tests.problems import LINE, MIXED, SQUARE, bowl, distinct, drive, mixed_loss


def test_minimize_and_maximize():
    low = bw.minimize(bowl, SQUARE, n_trials=25, seed=0, progress=False)
    high = bw.maximize(lambda params: -bowl(params), SQUARE, n_trials=25, seed=0, progress=False)
    assert low.best.value == min(trial.value for trial in low.trials) < 1e-4
    assert (high.best.params, high.best.value) == (low.best.params, -low.best.value)
    assert [trial.number for trial in low.trials] == list(range(25))
    assert low.stop_reason.kind == "n_trials"


def test_seeds_differ_and_no_seed_means_a_random_one():
    assert distinct(bw.Study(SQUARE, seed=seed).ask().params for seed in (0, 1, None, None)) == 4


def test_the_last_trial_can_be_the_best_and_progress_shows_it(capsys):
    values = iter([3, 2, 4, None, 6, -7.25])
    study = bw.minimize(lambda params: bw.Result(next(values), cost=1), LINE, budget=6)
    out, err = capsys.readouterr()
    assert out == ""
    assert re.findall(r"trial (\d) +spent \d +(best|failed)", err) == [
        ("0", "best"),
        ("1", "best"),
        ("3", "failed"),
        ("5", "best"),
    ]
    assert study.summary() in err
    assert "-7.25 in trial 5" in study.summary()
    assert study.status()["best"]["value"] == -7.25


def test_users_text_stays_text(capsys):
    bw.minimize(lambda params: 1.0, {"[bold]a": bw.Choice(["[/red]:smile:\x1b[2J\n"])})
    assert r"[bold]a=[/red]:smile:\x1b[2J\n" in capsys.readouterr().err


def test_recommended_discounts_luck_and_agrees_without_noise():
    regrets = []
    for seed in range(12):
        rng, noisy, exact = np.random.default_rng(seed), bw.Study(LINE, seed=seed), bw.Study(LINE, seed=seed)
        for x in np.linspace(0, 1, 60):
            noisy.add({"x": x}, bowl({"x": x}) + rng.normal(0, 0.05))
        regrets.append([bowl(noisy.recommended.params), bowl(noisy.best.params)])
        drive(exact, most=8 + 2 * seed)
        assert exact.recommended.number == exact.best.number
        assert exact.recommended.predicted == pytest.approx(exact.best.value, abs=2e-3)
    by_model, by_luck = np.mean(regrets, axis=0)
    assert by_model < by_luck / 2
    assert re.search(r"Best observed .*\n.*\nRecommended +the model expects", noisy.summary())


def test_an_empty_study_has_no_best_trial():
    study = bw.Study(LINE)
    assert (study.best, study.recommended, study.stop_reason, study.trials, study.spent) == (None, None, None, [], 0)
    assert "none yet" in study.summary()


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_non_finite_values_fail_and_are_charged(direction):
    study = bw.Study(SQUARE, direction=direction, seed=0)
    for value in (np.nan, np.inf, -np.inf, None):
        assert study.tell(study.ask(), value, cost=2).state == "failed"
    assert (study.best, study.spent) == (None, 8)
    drive(study, most=8)
    assert study.best.number >= 4


@pytest.mark.parametrize("penalty", [1e50, 1.7e308, np.nan])
def test_a_region_of_penalties_or_failures_is_left_and_does_not_spoil_the_search(penalty):
    study = bw.Study(SQUARE, budget=40, seed=0)
    suggested = drive(study, lambda params: penalty if params["x"] > 0.55 else bowl(params))
    assert study.best.value < 1e-3
    assert sum(params["x"] > 0.55 for params in suggested) < 12


@pytest.mark.parametrize(
    "value",
    [
        lambda rng: 1.0,
        lambda rng: 1e9 + rng.uniform(-1e-3, 1e-3),
        lambda rng: rng.choice([1e50, -1e50, 0.0, 1.0]),
        lambda rng: rng.choice([1.7e308, -1.7e308]),
        lambda rng: 5e-324 * rng.integers(3),
        lambda rng: 10 ** rng.uniform(-300, 300),
    ],
)
@pytest.mark.parametrize("jitter", [0, 1e-9, 0.5])
def test_hard_data_never_makes_ask_fail(value, jitter):
    rng, study = np.random.default_rng(0), bw.Study(SQUARE, budget=1e6, min_gain_per_cost=1e-300, seed=0)
    for _ in range(200):
        study.add({name: 0.5 + jitter * rng.uniform(-1, 1) for name in SQUARE}, value(rng), cost=rng.lognormal())
    for params in drive(study, lambda params: value(rng), most=3):
        assert all(0 <= x <= 1 for x in params.values())
    assert len(study.trials) == 203 or study.stop_reason.kind in ("gain", "flat", "limit")
    assert study.summary()


def test_a_large_offset_does_not_hide_small_differences():
    study = bw.Study(SQUARE, seed=0)
    drive(study, lambda params: 1e9 + 1e-3 * bowl(params), most=25)
    assert bowl(study.best.params) < 2e-3


def failing(count):
    calls = iter(range(10**6))

    def objective(params):
        if next(calls) < count:
            raise KeyError("the user's own mistake")
        return bowl(params)

    return objective


def test_ten_failures_at_the_start_are_survived():
    study = bw.minimize(failing(10), SQUARE, budget=25, cost=lambda params: 1, progress=False)
    assert [trial.state for trial in study.trials] == ["failed"] * 10 + ["complete"] * 15
    assert "KeyError" in study.trials[0].error
    assert study.spent == 25


@pytest.mark.parametrize(("budget", "count"), [(1000, 15), (3, 3)])
def test_if_nothing_works_it_halts_with_the_users_error(budget, count):
    with pytest.raises(bw.NoSuccessError, match="the user's own mistake") as caught:
        bw.minimize(failing(10**6), SQUARE, budget=budget, cost=lambda params: 1, progress=False)
    assert isinstance(caught.value.__cause__, KeyError)
    assert (len(caught.value.study.trials), caught.value.study.stop_reason.kind) == (count, "failed")


@pytest.mark.parametrize(("working", "count"), [(0, 15), (2, 32)])
def test_an_objective_that_breaks_later_halts_too(working, count):
    study, calls = bw.Study(SQUARE, budget="1h"), iter(range(99))
    study.add({"x": 0, "y": 0}, 1.0)
    with pytest.raises(bw.NoSuccessError, match="ZeroDivisionError"):
        study.optimize(lambda params: 1 / (next(calls) < working), progress=False)
    assert len(study.trials) == 1 + count


def test_a_bug_costs_neither_the_budget_nor_the_enqueued_baseline():
    study = bw.Study(LINE, budget=100)
    study.enqueue({"x": 0.123})
    with pytest.raises(bw.NoSuccessError):
        study.optimize(failing(99), progress=False)
    study.optimize(lambda params: bw.Result(bowl(params), cost=10), progress=False)
    assert (study.trials[15].params, len(study.trials), study.spent) == ({"x": 0.123}, 25, 100)


def test_a_generator_that_fails_is_charged_for_its_steps():
    def objective(params):
        yield from [bw.Result(1, cost=10)] * 3
        raise MemoryError

    with pytest.raises(bw.NoSuccessError) as caught:
        bw.minimize(objective, LINE, n_trials=1, progress=False)
    assert caught.value.study.spent == 30


def test_after_a_bug_is_fixed_its_points_are_tried_again(db):
    space = {"x": bw.Ordinal([0.1, 0.3, 0.9])}
    with pytest.raises(bw.NoSuccessError):
        bw.minimize(failing(99), space, storage=db, progress=False)
    assert bw.minimize(bowl, space, storage=db, progress=False).best.params == {"x": 0.3}


@pytest.mark.parametrize(
    ("outcome", "message"), [({"loss": 1}, "report one number"), (bw.Result(-1, cost=-3), "is -3")]
)
def test_a_mistake_in_what_is_returned_ends_the_search_and_keeps_the_results(outcome, message):
    outcomes = iter([bw.Result(1, cost=1), outcome])
    with pytest.raises(bw.InputError, match=message) as caught:
        bw.minimize(lambda params: next(outcomes), LINE, budget=10, progress=False)
    assert caught.value.study.best.value == getattr(outcome, "value", 1)
    assert all(trial.state != "pending" for trial in caught.value.study.trials)


def test_ctrl_c_keeps_the_results_and_marks_the_running_trial_as_lost():
    def objective(params):
        if params["x"] == 0.9:
            raise KeyboardInterrupt
        return bowl(params)

    study = bw.minimize(objective, {"x": bw.Ordinal([0.1, 0.3, 0.9])}, seed=0, progress=False)
    assert (study.trials[-1].state, study.stop_reason.kind) == ("lost", "interrupted")
    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective, progress=False)
    study.optimize(bowl, progress=False)
    assert sum(trial.state == "complete" for trial in study.trials) == 3


def test_callbacks_see_each_trial_and_can_stop():
    seen = []
    callbacks = [
        lambda study, trial: seen.append(trial.state),
        lambda study, trial: trial.number == 3 and study.stop("enough"),
    ]
    study = bw.minimize(bowl, LINE, callbacks=callbacks, progress=False)
    assert (seen, study.stop_reason) == (["complete"] * 4, "enough")
    assert len(study.optimize(bowl, n_trials=2, progress=False).trials) == 6


def test_a_generator_runs_to_its_end():
    def objective(params):
        for value in (0.1, 5, 3):
            yield bw.Result(value, cost=2)

    trial = bw.minimize(objective, LINE, n_trials=1, progress=False).best
    assert (trial.value, trial.cost) == (3, 6)


def test_notes_are_kept_merged_and_never_lose_a_result(db):
    study = bw.Study(LINE, storage=db)
    trial = study.tell(study.ask(), bw.Result(np.float32(1), notes={"curve": np.arange(2), "path": db}))
    study.note(trial, {"by": "night shift"})
    study.add({"x": 0}, 2, notes="from the old spreadsheet")
    notes = [trial.notes for trial in bw.load(db).trials]
    assert notes == [{"curve": [0, 1], "path": str(db), "by": "night shift"}, "from the old spreadsheet"]


def test_enqueued_params_run_first_once_and_only_if_affordable():
    study = bw.Study(MIXED, budget=5, cost=lambda params: params["layers"], seed=0)
    today = {"lr": 0.001, "layers": 2, "batch": 32, "optimizer": "adam"}
    for params in (today, today | {"layers": 8}, today, {"optimizer": "sgd", "batch": 16}):
        study.enqueue(params)
    suggested = drive(study, mixed_loss, cost=None)
    assert suggested[:2] == [today, {"lr": 0.001, "layers": 1, "batch": 16, "optimizer": "sgd", "momentum": 0.495}]
    assert [trial.origin for trial in study.trials].count("enqueued") == 2
    study.configure(budget=20)
    assert study.ask().params["layers"] == 8


def test_added_results_are_charged_unless_told_not_to_be():
    study = bw.Study({"x": bw.Int(0, 2)}, budget=10, seed=0)
    study.add({"x": np.int64(0)}, 1, cost=4)
    study.add({"x": 2.0}, 0, cost=4, charge=False)
    assert (study.spent, repr(study.best.params)) == (4, "{'x': 2}")
    assert drive(study) == [{"x": 1}]


def test_what_ran_replaces_what_was_suggested_and_neither_comes_again():
    study = bw.Study({"x": bw.Int(1, 3), "y": bw.Int(0, 0)}, cost=lambda params: params["x"], seed=0)
    trial = study.ask()
    other, last = {1, 2, 3} - {trial.params["x"]}
    told = study.tell(trial, 1.0, params={"x": other})
    assert (told.params, told.cost) == ({"x": other, "y": 0}, other)
    assert drive(study) == [{"x": last, "y": 0}]


def test_telling_twice_is_harmless_and_contradicting_is_refused():
    study = bw.Study(LINE)
    trial = study.ask()
    for same in (trial, trial.number):
        study.tell(same, 1.0, cost=3)
    for value, cost in ((2.0, 3), (1.0, 4), (None, 3)):
        with pytest.raises(bw.InputError, match=r"already has the value 1\.0"):
            study.tell(trial, value, cost=cost)
    assert (study.spent, study.best.value) == (3, 1.0)


def test_changing_params_does_not_change_the_history():
    study = bw.minimize(
        lambda params: params.pop("x") + params["sizes"].pop(),
        {**LINE, "sizes": bw.Choice([[1]])},
        n_trials=8,
        progress=False,
    )
    study.best.params.clear()
    study.trials[0].params.clear()
    study.ask().params.clear()
    assert all(trial.params.keys() == {"x", "sizes"} and trial.params["sizes"] == [1] for trial in study.trials)
    assert study.trials[-2].state == "complete"


def test_results_can_be_pickled():
    study = bw.minimize(bowl, LINE, n_trials=2, progress=False)
    best, reason = pickle.loads(pickle.dumps((study.best, study.stop_reason)))
    assert (best, reason, reason.kind) == (study.best, study.stop_reason, "n_trials")


def test_threads_can_share_a_study():
    study = bw.Study(SQUARE, budget=40, cost=lambda params: 1, seed=0)
    with ThreadPoolExecutor(4) as pool:
        suggested = [params for part in pool.map(lambda _: drive(study), range(4)) for params in part]
    assert distinct(suggested) == study.spent == 40


def test_blas_runs_on_one_thread_inside_boxwise_only():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    inside, outside = set(), set()

    class Watched(bw.models.GP):
        def fit(self, data, memo):
            inside.update(threads())
            return super().fit(data, memo)

    with threadpoolctl.threadpool_limits(2, "blas"):
        bw.minimize(lambda params: outside.update(threads()) or bowl(params), LINE, n_trials=8, model=Watched())
    assert (inside, outside) == ({1}, {2})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda study: bw.Study(LINE, direction="minimise"), "did you mean 'minimize'?"),
        (lambda study: bw.Study(LINE, policy="best"), "policy is 'best'; use one of 'pbgi'"),
        (lambda study: bw.Study(LINE, policy=bw.policies.PBGI), "an instance"),
        (lambda study: bw.Study(LINE, min_gain_per_cost=-1), "min_gain_per_cost is -1"),
        (lambda study: bw.Study(LINE, stopping="gittins"), "needs min_gain_per_cost"),
        (lambda study: bw.Study(LINE, cost=3), "give a function"),
        (lambda study: bw.Study(LINE, seed=-1), "seed is -1"),
        (lambda study: study.optimize(bowl), "nothing would end this search"),
        (lambda study: study.optimize(LINE, n_trials=1), "objective is {"),
        (lambda study: study.tell(5, 1.0), "no trial 5"),
        (lambda study: study.tell(bw.Study(LINE).ask(), 1.0), "another study"),
        (lambda study: study.tell(0, "0.5"), "the value of trial 0 is '0.5'"),
        (lambda study: study.tell(0, 1.0, params={"x": 2}), "x is 2"),
        (lambda study: study.add({"z": 1}, 1.0), "no parameter 'z'"),
        (lambda study: study.add({}, 1.0), "no value for 'x'"),
        (lambda study: study.add({"x": 1}, 1.0, cost=-1), "is -1"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(mistake, message):
    study = bw.Study(LINE)
    study.ask()
    with pytest.raises(bw.InputError, match=re.escape(message)):
        mistake(study)
    assert [trial.state for trial in study.trials] == ["pending"]
