import json
import math
import re
import subprocess
import sys
import time
from dataclasses import astuple
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import boxwise as bw
from boxwise.analysis.forecast import ForecastModel, forecast_arrays
from boxwise.bench.problems import make
from tests.problems import GRID, LINE, MIXED, SQUARE, bowl, drive, mixed_cost, mixed_loss, slope

EXTRAS = [0, 0.5, 3, 10, 30, 100, 1e3, 1e6, 1e12]
MIXED_POINT = {"lr": 0.003, "layers": 4, "batch": 32, "optimizer": "adam"}
OFF_CENTRE = bw.Pool([row for row in GRID if bowl(row)])
PRICED = [{"x": i / 11, "price": 1.0 + i} for i in range(12)]


def mixed_study(trials=14, objective=mixed_loss, cost=mixed_cost, **settings):
    study = bw.Study(MIXED, **{"seed": 0} | settings)
    drive(study, objective, cost, most=trials)
    return study


def priced_pool(**settings):
    return bw.Study(bw.Pool(PRICED, LINE), cost="price", seed=0, **settings)


def run_steps(study, grants):
    for _ in range(grants):
        if trial := study.ask():
            steps = range(trial.step + 1, trial.until + 1)
            study.tell(trial, [bowl(trial.params) + 0.3 / step for step in steps], cost=[1.0] * len(steps))
    return study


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
    assert study.advice().startswith("Go on if")


def test_it_is_too_early_until_eight_results_differ():
    study = mixed_study(0)
    assert (study.estimate(3), study.predict([MIXED_POINT])) == (None, None)
    for _ in range(8):
        assert (study.forecast(10), study.forecasts([10]), study.break_even_price) == (None, None, None)
        assert "too early" in study.advice()
        drive(study, mixed_loss, mixed_cost, most=1)
    assert_sound(study)


def test_a_plateau_is_not_taken_for_the_end():
    study = mixed_study(12, lambda params: 1.0)
    assert (study.forecast(10), study.break_even_price) == (None, None)
    assert "all 12 results are the same" in study.advice()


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


def test_the_figures_agree_with_draws_from_their_law():
    law, rng = ForecastModel({"reach": 1.0}, {"e": math.log(3)}, 1.3), np.random.default_rng(0)
    for rate in (0.5, 1.5, 4.0):
        _, low, high, chance, mean = forecast_arrays({"gap": 2.0, "reach": rate, "room": math.inf}, law)
        draws = (rng.poisson(rate, 400_000) > 0) * 6 * (rng.exponential(size=400_000) / math.log(2)) ** 1.3
        assert (chance, mean) == pytest.approx(((draws > 0).mean(), draws.mean()), rel=0.01)
        assert 0.795 < ((low <= draws) & (draws <= high)).mean() < 0.89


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
    assert study.advice().startswith("Wait for 1 pending trial")
    study.tell(last, 1.0)
    assert study.forecast(100) == bw.Forecast(100, 0, 0, 0, 0, 0)
    assert (study.break_even_price, study.estimate(5).n_trials, study.estimate(5).cost) == (0, 0, 0)
    assert study.advice() == "Stop: nothing is left to try."
    tiny = bw.Study({"x": bw.Int(0, 2)})
    drive(tiny)
    assert tiny.forecast(5).high == 0


def test_a_budget_that_buys_no_trial_gains_nothing():
    study = bw.Study(SQUARE, cost=lambda params: 5.0, seed=0)
    drive(study, cost=None, most=10)
    assert study.forecast(4.9).chance == 0 < study.forecast(5).gain


def test_yields_that_crowd_against_their_ceiling_are_promised_little():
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
    for x, value in enumerate([100, 97, 100, 98, 100, 99]):
        study.add({"x": 0.9 + x / 100}, scale * value, cost=1)
    assert study.advice().startswith("Stop, unless" if limit else "Go on")


def infeasible_on_the_left(params):
    return bw.Result(bowl(params), constraints={"size": 0.45 - params["x"]})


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


def test_results_near_the_largest_float_give_no_nan():
    study = bw.Study(LINE, seed=0)
    for x, value in enumerate([1.7e308, -1.7e308, *range(8)]):
        study.add({"x": x / 10}, value, cost=1)
    json.dumps([vars(forecast) for forecast in study.forecasts([0, 5, 1e6]) or []], allow_nan=False)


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
    assert "Spending" in study.advice()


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
        assert study.advice().startswith("Stop" if factor > 1 else ("Go on", "Raise the budget"))
        study.configure(budget=400)
        assert (study.ask() is None) == (factor > 1)


def test_the_advice_is_to_raise_a_budget_that_ended_a_paying_search():
    study = mixed_study(99, budget=60, min_gain_per_cost=1e-9)
    assert study.advice().startswith("Raise the budget")


def test_durations_are_seconds_and_bad_amounts_are_refused():
    study = mixed_study(budget="1h")
    assert study.forecast("2m") == study.forecast(timedelta(minutes=2)) == study.forecast(np.int64(120))
    assert re.search(r"is worth [\d.]+s to you", study.advice())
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


def test_known_prices_give_an_estimate_before_a_run():
    assert astuple(bw.Study(SQUARE, cost=lambda params: 2.5).estimate(8))[2:5] == pytest.approx((20, 20, 20))
    assert astuple(priced_pool().estimate(99)) == pytest.approx((12, 1, 78, 78, 78, None))
    assert priced_pool(policy="random").estimate(4).cost == pytest.approx(4 * 6.5)
    assert priced_pool(purchases={"x": {0.0: 100}}).estimate(12).cost == pytest.approx(178)
    study = bw.Study(SQUARE, cost=slope, seed=0)
    estimate = study.estimate(20)
    drive(study, cost=None, most=20)
    assert estimate.low < study.spent < estimate.high < 20 * 10


def test_an_earlier_study_gives_an_estimate_before_a_run():
    earlier = bw.Study(SQUARE, policy="sobol", seed=0)
    drive(earlier, cost=slope, most=16)
    estimate = bw.Study(SQUARE, cost_prior=earlier.trials, policy="random", budget="1h").estimate(20, workers=4)
    assert estimate.cost == pytest.approx(20 * 5.5, rel=0.1)
    assert estimate.seconds == pytest.approx(estimate.cost / 4)


def test_time_is_read_from_the_clock_where_cost_is_money(monkeypatch):
    study, now = bw.Study(SQUARE, seed=0), [0.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    for _ in range(6):
        trial = study.ask()
        now[0] += 3600
        study.tell(trial, bowl(trial.params), cost=40)
    assert study.estimate(10, workers=4).seconds == pytest.approx(3 * 3600, rel=0.01)
    assert study.estimate(10).cost == pytest.approx(400, rel=0.05)


def test_predictions_cover_new_noisy_results():
    rng, study = np.random.default_rng(0), bw.Study(SQUARE, cost=slope, policy="sobol", seed=0)

    def noisy(params):
        return 50 + 20 * params["x"] + rng.normal()

    drive(study, noisy, None, most=80)
    points = [{"x": x, "y": y} for x, y in rng.random((400, 2))]
    predictions = study.predict(points)
    assert 0.7 < np.mean([one.low < noisy(at) < one.high for one, at in zip(predictions, points, strict=True)]) < 0.92
    assert [one.value for one in predictions] == pytest.approx([50 + 20 * at["x"] for at in points], abs=2)
    assert [one.cost for one in predictions] == list(map(slope, points))
    assert study.predict([]) == []


def test_the_summary_says_when_nothing_is_feasible():
    study = bw.Study(LINE)
    for x, size in ((0.1, 5.0), (0.2, 0.25), (0.3, None)):
        study.add({"x": x}, x, 1, constraints={"size": size, "heat": -1})
    assert "none is feasible: 3 results broke a constraint" in study.summary()
    assert "0.2 in trial 1, where size is over by 0.25\n" in study.summary()
    assert (study.status()["best"], study.status()["infeasible"]) == (None, 3)


def test_the_summary_names_the_leading_run_as_partial_until_one_finishes():
    study = bw.Study(LINE, steps=50, seed=0)
    for trial, value in zip(study.ask_batch(2), (0.7, 0.4), strict=True):
        study.tell(trial, value, cost=1, reached=trial.number + 2)
    assert "Partial result   0.4 in trial 1 after step 3 of 50" in study.summary()
    assert "Paused           trial 1 at step 3 of 50, trial 0 at step 2 of 50" in study.summary()
    assert (study.status()["partial"]["number"], len(study.status()["paused"])) == (1, 2)
    study.add({"x": 0.5}, 0.9, 50)
    assert "Partial" not in study.summary()


def test_status_gives_the_forecast_as_text_and_as_json(boxwise, db):
    study = mixed_study(99, storage=db, budget="2m")
    code, text, _ = boxwise("status", db, "--extra", "10m", "--trials", "8", "--workers", "4")
    assert (code, text.startswith(study.summary())) == (0, True)
    for wanted in ("10m more should gain about", "8 would cost about", "on 4 workers", "Break-even", "Go on if"):
        assert wanted in text
    status = json.loads(boxwise("status", db, "--json")[1])
    assert status["forecast"] == vars(study.forecast(study.spent))
    assert status["estimate"] == vars(study.estimate(10))
    assert (status["break_even_price"], status["advice"]) == (study.break_even_price, study.advice())
    code, _, error = boxwise("status", db, "--extra", "lots")
    assert (code, "the extra budget is 'lots'" in error) == (2, True)


def test_status_prices_a_study_that_has_not_begun(boxwise, db):
    priced_pool(storage=db).close()
    text = boxwise("status", db, "--trials", "12")[1]
    assert "Forecast         too early to tell" in text
    assert "12 would cost about 78\n" in text


@pytest.mark.slow
def test_the_benchmark_runs(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "forecast.py"
    command = [sys.executable, script, "--seeds", "1", "--out", tmp_path]
    assert "covered" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_advice_names_a_round_gain_and_its_cost():
    study = bw.Study({"x": bw.Float(0, 1)}, metric="loss", seed=0)
    for x in np.linspace(0, 1, 12):
        study.add({"x": x}, 0.01 + 0.02 * (x - 0.4) ** 2, 30.0)
    found = re.match(r"Go on if a gain of (\S+) in loss is worth a cost of (\S+) to you", study.advice())
    gain, cost = map(float, found.groups())
    assert (math.log10(gain) % 1, 30 <= cost <= 300) == (0, True)
    assert gain / cost == pytest.approx(study.break_even_price, rel=0.05)
