import json
import math
import subprocess
import sys
import time
from dataclasses import astuple
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import boxwise as bw
from boxwise.bench.problems import make
from tests.analysis.studies import OFF_CENTRE, infeasible_on_the_left, mixed_study, priced_pool, run_steps
from tests.problems import GRID, LINE, MIXED, SQUARE, bowl, drive, mixed_cost, mixed_loss, slope

EXTRAS = [0, 0.5, 3, 10, 30, 100, 1e3, 1e6, 1e12]
MIXED_POINT = {"lr": 0.003, "layers": 4, "batch": 32, "optimizer": "adam"}


def assert_sound(study):
    rows = np.array([astuple(forecast)[1:6] for forecast in study.forecasts(EXTRAS)])
    gain, low, high, chance, mean = rows.T
    assert np.isfinite(rows).all()
    assert not rows[0].any()
    assert (np.diff(rows, axis=0) >= 0).all()
    assert ((low <= gain) & (gain <= high) & (gain <= mean) & (chance <= 1)).all()
    assert gain[-1] > 0
    assert study.break_even_price > 0
    assert study.estimate(5).cost > 0
    assert study.status()["verdict"] != "too early"


def test_it_is_too_early_until_eight_results_differ():
    study = mixed_study(0)
    assert (study.estimate(3), study.predict([MIXED_POINT])) == (None, None)
    for _ in range(8):
        assert (study.forecast(10), study.forecasts([10]), study.break_even_price) == (None, None, None)
        assert study.status()["verdict"] == "too early"
        drive(study, mixed_loss, mixed_cost, most=1)
    assert_sound(study)


def test_a_plateau_is_not_taken_for_the_end():
    study = mixed_study(12, lambda params: 1.0)
    assert (study.forecast(10), study.break_even_price) == (None, None)


def test_answers_repeat_and_change_nothing(db):
    study, twin = mixed_study(storage=db, budget=400), mixed_study(budget=400)
    stored = study._journal.store.read(0)

    def answers(one):
        return one.forecast(30), one.break_even_price, one.estimate(4).cost, one.advice(), one.predict([MIXED_POINT])

    assert answers(study) == answers(study) == answers(bw.load(db))
    assert study.forecast(30) == study.forecasts(EXTRAS)[EXTRAS.index(30)]
    assert study._journal.store.read(0) == stored
    assert drive(study, mixed_loss, mixed_cost, most=3) == drive(twin, mixed_loss, mixed_cost, most=3)


@pytest.mark.parametrize(("factor", "shift", "rate"), [(-1, 0, 1), (7300, 0, 1), (1, 50, 1), (-1e-6, 0, 3600)])
def test_units_and_sign_do_not_matter(factor, shift, rate):
    plain = mixed_study()
    direction = "minimize" if factor > 0 else "maximize"
    other = mixed_study(
        14, lambda p: factor * mixed_loss(p) + shift, lambda p: rate * mixed_cost(p), direction=direction
    )
    size = abs(factor)
    limit = math.inf if shift else None  # a shift hides that the loss ends at 0
    expected = np.array(astuple(plain.forecast(40, limit=limit))[:6]) * [rate, size, size, size, 1, size]
    assert astuple(other.forecast(40 * rate, limit=limit))[:6] == pytest.approx(expected, rel=1e-4)
    assert other.break_even_price == pytest.approx(plain.break_even_price * size / rate, rel=1e-4)
    assert other.estimate(5).cost == pytest.approx(plain.estimate(5).cost * rate, rel=1e-4)
    [ours], [theirs] = plain.predict([MIXED_POINT]), other.predict([MIXED_POINT])
    ends = sorted(factor * end + shift for end in (ours.low, ours.value, ours.high))
    assert [theirs.low, theirs.value, theirs.high] == pytest.approx(ends, rel=1e-4)


@pytest.mark.slow
def test_intervals_cover_what_doubling_really_buys():
    outcomes = []
    for seed in range(40):
        problem = make("gp:d=3,lengthscale=0.25", seed)
        study = bw.Study(problem.space, direction="maximize", cost=problem.known_cost, budget=120, seed=seed)
        drive(study, problem.evaluate, None)
        forecast, before = study.forecast(study.spent), study.best.value
        study.configure(budget=2 * study.spent)
        drive(study, problem.evaluate, None)
        outcomes += [(study.best.value - before, forecast.gain, forecast.low, forecast.high)] if forecast else []
    real, gain, low, high = np.array(outcomes).T
    assert len(real) > 35
    assert 0.6 < ((low <= real) & (real <= high)).mean() < 0.95
    assert ((gain - real) ** 2).mean() < 0.9 * (real**2).mean()


def test_an_exhausted_space_has_nothing_to_gain_once_its_last_trial_is_in():
    study = priced_pool()
    drive(study, cost=None, most=11)
    last = study.ask()
    assert study.forecast(100).gain > 0
    assert study.forecast(100).gain == study.forecast(1e6).gain
    study.tell(last, 1.0)
    assert study.forecast(100) == bw.Forecast(100, 0, 0, 0, 0, 0)
    assert (study.break_even_price, study.estimate(5).n_trials, study.estimate(5).cost) == (0, 0, 0)
    tiny = bw.Study({"x": bw.Int(0, 2)})
    drive(tiny)
    assert tiny.forecast(5).high == 0


def test_a_budget_that_buys_no_trial_gains_nothing():
    study = bw.Study(SQUARE, cost=lambda params: 5.0, seed=0)
    drive(study, cost=None, most=10)
    assert study.forecast(4.9).chance == 0 < study.forecast(5).gain


def test_the_forecast_is_small_near_the_upper_bound():
    for seed in range(4):
        study = bw.Study(SQUARE, direction="maximize", seed=seed)
        while not study.best or study.best.value < 99.9 or len(study.trials) < 10:
            drive(study, lambda params: 100 * math.exp(-6 * bowl(params)), most=1)
        assert 0 < study.forecast(1000).high <= 100 - study.best.value
        assert all(0 <= one.low <= one.high <= 100 for one in study.predict(GRID))


@pytest.mark.parametrize(("scale", "limit"), [(1, 100), (0.01, 1), (10, 1000), (-1, -100), (3, None)])
def test_the_limit_of_a_scale_is_read_from_the_results_or_given(scale, limit):
    study = bw.Study(LINE, direction="maximize" if scale > 0 else "minimize", seed=0)
    for x, value in enumerate([3, 20, 11, 45, 38, 70, 86, 99.9]):
        study.add({"x": x / 10}, scale * value, cost=1)
    assert study.forecast(8).limit == limit
    assert (study.forecast(8).high <= 0.11 * abs(scale)) == (limit is not None)
    assert study.forecast(8, limit=math.inf).high > 5 * abs(scale)
    assert study.forecast(8, limit=102 * scale).high == pytest.approx(2.1 * abs(scale))
    for bad in (50 * scale, "high", math.nan):
        with pytest.raises(bw.InputError, match="limit is"):
            study.forecast(8, limit=bad)


@pytest.mark.parametrize(
    ("space", "objective", "settings"),
    [
        (OFF_CENTRE, bowl, {}),
        (SQUARE, bowl, {"cost": slope, "budget": 80}),
        (SQUARE, lambda params: None if params["y"] > 0.7 else bowl(params), {}),
        (SQUARE, lambda params: 1e50 if params["y"] > 0.7 else bowl(params), {}),
        (SQUARE, infeasible_on_the_left, {}),
        (SQUARE, bowl, {"where": lambda params: params["x"] > 0.5}),
        (OFF_CENTRE, bowl, {"replicates": True}),
        pytest.param(SQUARE, bowl, {"model": "forest"}, marks=pytest.mark.slow),
        (SQUARE, bowl, {"model": "gp:warp=false", "cost_model": "linear", "policy": "random"}),
    ],
)
def test_every_kind_of_study_gets_an_answer(space, objective, settings):
    study = bw.Study(space, seed=0, **settings)
    drive(study, objective, slope, most=16)
    study.ask_batch(2)
    assert_sound(study)
    assert study.forecast(100).high < 1


def test_a_study_with_paused_runs_gets_an_answer():
    study = run_steps(bw.Study(SQUARE, steps=8, budget=400, seed=0), 90)
    assert study.history.paused
    assert_sound(study)
    assert study.forecast(study.spent).high < 0.05  # the first values of runs are 0.26 worse than their last


@pytest.mark.parametrize(("size", "has_forecast"), [(1e150, True), (1.7e308, False)])
def test_huge_results_give_a_finite_forecast_or_none(size, has_forecast):
    study = bw.Study(LINE, seed=0)
    for x, value in enumerate([size, -size, *range(8)]):
        study.add({"x": x / 10}, value, cost=1)
    found = study.forecasts([0, 5, 1e6])
    if has_forecast:
        assert np.isfinite([astuple(forecast)[:6] for forecast in found]).all()
        assert found[-1].gain > 0
    else:
        assert found is None
    json.dumps(study.status(), allow_nan=False)


def test_a_stored_study_is_read_without_its_cost_function(db):
    study = bw.Study(SQUARE, cost=slope, storage=db, seed=0)
    drive(study, cost=None, most=14)
    assert_sound(reader := bw.load(db))
    assert reader.forecast(50).gain == pytest.approx(study.forecast(50).gain, rel=0.2)
    assert reader.predict([{"x": 0.5, "y": 0.5}])[0].cost == pytest.approx(5.5, rel=0.1)


def test_results_that_were_not_charged_still_give_a_forecast():
    study = bw.Study(MIXED, seed=0)
    study.add_trials(mixed_study().trials, charge=False)
    assert_sound(study)


def test_two_hundred_trials_take_well_under_two_seconds():
    study = bw.Study(MIXED, seed=0)
    for trial in bw.Study(MIXED, policy="random", seed=0).ask_batch(200):
        study.add(trial.params, mixed_loss(trial.params), mixed_cost(trial.params))
    start = time.process_time()
    assert study.forecast(1000)
    assert time.process_time() - start < 2


@pytest.mark.parametrize("kind", ["ranges", "pool", "spent", "pending", "constraints", "steps"])
def test_the_study_stops_just_above_the_break_even_price_and_not_below(kind):
    for factor in (1.001, 0.999):
        space = OFF_CENTRE if kind == "pool" else SQUARE
        study = bw.Study(space, seed=1, budget=60 if kind == "spent" else 400, steps=8 if kind == "steps" else None)
        if kind == "steps":
            run_steps(study, 60)
        else:
            drive(
                study, infeasible_on_the_left if kind == "constraints" else bowl, slope, 99 if kind == "spent" else 12
            )
        if kind == "pending":
            study.ask()
        price = study.break_even_price
        study.configure(min_gain_per_cost=factor * price)
        assert study.status()["verdict"] == ("stop" if factor > 1 else "continue")
        study.configure(budget=400)
        assert (study.ask() is None) == (factor > 1)


def test_durations_are_seconds_and_bad_amounts_are_refused():
    study = mixed_study(budget="1h")
    assert study.forecast("2m") == study.forecast(timedelta(minutes=2)) == study.forecast(np.int64(120))
    for bad in (-1, math.nan, math.inf, "soon", None, True, False, [1]):
        with pytest.raises(bw.InputError, match=r"the extra budget is .*; give a finite number >= 0"):
            study.forecast(bad)
    calls = {
        "extra_budgets is '2h'": lambda: study.forecasts("2h"),
        "n_trials is 2.5": lambda: study.estimate(2.5),
        "workers is 0": lambda: study.estimate(2, workers=0),
        "give a list of dicts": lambda: study.predict(MIXED_POINT),
        "layers": lambda: study.predict([MIXED_POINT | {"layers": 99}]),
    }
    for message, call in calls.items():
        with pytest.raises(bw.InputError, match=message):
            call()


@pytest.mark.slow
def test_the_benchmark_runs(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "forecast.py"
    command = [sys.executable, script, "--seeds", "1", "--out", tmp_path]
    assert "covered" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
