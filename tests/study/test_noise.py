import json
import math

import numpy as np
import pytest

import boxwise as bw
from tests.problems import LINE, SQUARE

GRID = {"x": bw.Int(0, 9), "y": bw.Int(0, 9)}


def search(measure, space=SQUARE, seed=0, budget=30, **settings):
    study = bw.Study(space, direction="maximize", budget=budget, cost=lambda _: 1.0, seed=seed, **settings)
    while trial := study.ask():
        study.tell(trial, measure(trial.params))
    return study


def coin_flips(seed, stderr=None):
    rng = np.random.default_rng(seed)
    return lambda _: bw.Result(rng.binomial(200, 0.7) / 200, stderr=stderr)


def rough(params):
    """It looks like noise, but is deterministic."""
    return math.sin(1e7 * params["x"] + 1e5 * params["y"])


def repeats(study):
    return [trial for trial in study.trials if trial.origin == "repeat"]


@pytest.mark.parametrize("stderr", [None, 0.0324])
@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_is_not_taken_for_signal(seed, stderr):
    study = search(coin_flips(seed, stderr), seed=seed)
    assert study.best.value == max(trial.value for trial in study.trials) > 0.74
    assert study.recommended.predicted == pytest.approx(0.7, abs=0.025)
    assert study.status()["verdict"] == "stop"
    assert study.status()["gain_so_far"] < 0.02
    assert study.forecast(30).chance < 0.3
    assert study.forecast(30).mean < 0.0324 / 5  # a fifth of the noise


def test_results_that_were_never_repeated_are_discounted_too():
    study = search(coin_flips(1), seed=1, replicates=False)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 30
    assert study.recommended.predicted == pytest.approx(0.7, abs=0.025)


def test_a_noisy_leader_is_repeated_exactly_and_seldom():
    study = search(coin_flips(0), budget=45)
    assert 2 <= len(repeats(study)) <= 45 / 8
    assert all(one.params in [trial.params for trial in study.trials[: one.number]] for one in repeats(study))


def test_one_equal_repeat_settles_that_there_is_no_noise():
    study = search(rough, budget=45)
    assert len(repeats(study)) == 1
    assert study.recommended.number == study.best.number
    assert study.recommended.predicted == pytest.approx(study.best.value, abs=1e-3)
    assert (study.status()["noise"], study.status()["indistinguishable"]) == (None, [])


def test_a_smooth_objective_is_never_repeated():
    assert not repeats(search(lambda params: -((params["x"] - 0.3) ** 2) - params["y"] ** 2))


@pytest.mark.parametrize(("replicates", "expected"), [(None, False), (True, True)])
def test_a_pool_repeats_a_row_only_if_asked_to(replicates, expected):
    study = search(coin_flips(0, 0.03), bw.Pool([{"x": n} for n in range(40)]), replicates=replicates)
    assert bool(repeats(study)) == expected
    assert (len({trial.row for trial in study.trials}) < 30) == expected


def test_repeats_end_once_one_comes_back_with_other_params():
    study, rng = bw.Study(SQUARE, budget=45, cost=lambda _: 1.0, seed=0), np.random.default_rng(0)
    while trial := study.ask():
        study.tell(trial, rng.normal(), stderr=1, params={"x": rng.random()})
    assert len(repeats(study)) == 1


def test_a_repeat_obeys_where():
    study, rng, ran = bw.Study(GRID, budget=30, cost=lambda _: 1.0, seed=0), np.random.default_rng(0), []
    study.configure(where=lambda params: params not in ran)
    while trial := study.ask():
        assert trial.params not in ran
        ran.append(study.tell(trial, rng.normal(), stderr=1).params)


def test_a_precise_result_is_preferred_to_a_lucky_imprecise_one():
    study = bw.Study(LINE, direction="maximize")
    for x in np.linspace(0, 1, 11):
        study.add({"x": x}, 1 - (x - 0.3) ** 2, stderr=0.002)
    lucky = study.add({"x": 0.85}, 1.2, stderr=0.4)
    assert study.best.number == lucky.number
    assert study.recommended.params == pytest.approx({"x": 0.3})
    assert study.recommended.low < 1 < study.recommended.high < 1.02
    study.correct(lucky, 1.2, stderr=0.002)
    study.add({"x": 0.85}, 1.201, stderr=0.002)
    assert study.recommended.params == {"x": 0.85}


def test_the_summary_status_and_report_say_when_the_best_does_not_stand_out(tmp_path):
    study = search(coin_flips(0, 0.0324), budget=15)
    status = json.loads(json.dumps(study.status()))
    said = f"not distinguishable from {len(status['indistinguishable'])} others"
    assert len(status["indistinguishable"]) > 5
    assert status["recommended"]["low"] < status["recommended"]["predicted"] < status["recommended"]["high"]
    assert said in study.summary()
    assert f"the model expects {study.recommended.predicted:.6g} (80% interval" in study.summary()
    study.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert said in page
    assert '"standard error"' in page


def test_a_clear_winner_among_noisy_results_has_no_rivals():
    study = bw.Study({"model": bw.Choice(list("abcd"))}, direction="maximize")
    for name, value in zip("abcd" * 2, [0.5, 0.52, 0.9, 0.48, 0.53, 0.49, 0.88, 0.5], strict=True):
        study.add({"model": name}, value, stderr=0.02)
    assert (study.recommended.number, study.recommended.indistinguishable) == (2, ())
    assert "distinguishable" not in study.summary()
    assert "the same trial; the model expects 0.8" in study.summary()


def test_stderr_survives_a_restart_a_correction_and_an_export(db, tmp_path):
    with bw.Study(LINE, storage=db) as study:
        study.tell(study.ask(), bw.Result(1.0, stderr=0.1))
        study.tell(study.ask(), 2.0, stderr=np.float32(0.25))
        study.add({"x": 0.5}, 3.0, stderr=0)
        study.add({"x": 0.6}, 4.0)
        study.correct(0, 1.5)
        study.correct(1, 2.0, stderr=0.2)
    with bw.load(db) as study:
        assert [trial.stderr for trial in study.trials] == [0.1, 0.2, 0, None]
        assert study.to_dataframe()["stderr"].tolist()[:3] == [0.1, 0.2, 0]
        bw.export_trials(study, tmp_path / "trials.csv")
    assert [trial.stderr for trial in bw.import_trials(tmp_path / "trials.csv").study.trials] == [0.1, 0.2, 0, None]


@pytest.mark.parametrize("bad", [-0.1, math.nan, math.inf, "small", [0.1]])
def test_a_bad_stderr_is_an_error_and_the_value_is_kept(bad):
    study = bw.Study(LINE)
    with pytest.raises(bw.InputError, match=r"the stderr of trial 0 is .*The value was kept"):
        study.optimize(lambda _: bw.Result(0.5, stderr=bad), n_trials=1, progress=False)
    assert (study.best.value, study.best.stderr) == (0.5, None)
    with pytest.raises(bw.InputError, match="stderr"):
        study.add({"x": 0.1}, 0.2, stderr=bad)
    with pytest.raises(bw.InputError, match="stderr"):
        study.correct(0, 0.5, stderr=bad)


def test_a_failed_trial_has_no_stderr_to_refuse():
    study = bw.Study(LINE)
    assert study.tell(study.ask(), math.nan, stderr=math.nan).state == "failed"


@pytest.mark.parametrize("stderr", [5e-324, 1e308])
def test_extreme_standard_errors_do_not_break_a_search(stderr):
    study = search(lambda params: bw.Result(params["x"], stderr=stderr), budget=12)
    json.dumps(study.status(), allow_nan=False)


@pytest.mark.parametrize(("last", "expected"), [(bw.Result(1.0, stderr=0.1), 0.1), (1.0, None)])
def test_a_run_keeps_the_stderr_of_its_final_value_only(last, expected):
    def train(_):
        yield bw.Result(2.0, stderr=0.5)
        yield last

    assert bw.minimize(train, LINE, steps=2, n_trials=1, progress=False).best.stderr == expected


def test_stderr_comes_back_from_a_worker():
    study = bw.minimize(lambda _: bw.Result(1.0, stderr=0.25), LINE, n_trials=2, workers=2, progress=False)
    assert [trial.stderr for trial in study.trials] == [0.25, 0.25]


def test_equal_results_recommend_the_best_trial():
    study = bw.Study(LINE)
    for x in np.linspace(0, 1, 60):
        study.add({"x": x}, 1.0)
    assert (study.recommended.number, study.recommended.predicted) == (study.best.number, 1.0)
    assert "expects" not in study.summary()
