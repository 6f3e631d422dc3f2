import json
import re

import numpy as np
import pytest

import boxwise as bw
from tests.analysis.studies import mixed_study, priced_pool, run_steps
from tests.problems import LINE, SQUARE, bowl, drive


def along_a_line(values, **settings):
    study = bw.Study(LINE, seed=0, **settings)
    for x, value in zip(np.linspace(0, 1, len(values)), values, strict=True):
        study.add({"x": x}, value, cost=1)
    return study


def with_forecast(monkeypatch, gain):
    """Fix the forecast, to test the judgement apart from the forecast's model."""
    monkeypatch.setattr(
        "boxwise.analysis.advice.forecasts",
        lambda _, extras: [bw.Forecast(extra, gain / 2, 0.0, 3 * gain, 0.5, mean=gain) for extra in extras],
    )


def parabola(best):
    """Its gain so far, from the median of the first five results, is 0.3."""
    return best + 0.3 * ((np.arange(15) - 10) / 8) ** 2


def test_a_converged_search_is_not_worth_continuing_and_every_output_says_so(boxwise, db):
    study = bw.Study(SQUARE, metric="loss", storage=db, seed=0)
    drive(study, most=30)
    advice = study.advice()
    assert advice.startswith("Probably not worth continuing. Spending 30 more should improve loss by about ")
    assert " ".join(study.summary().split()).startswith(f"Advice {advice} Best observed")
    assert boxwise("status", db)[1].startswith("Advice           Probably not worth continuing.\n")
    status = json.loads(boxwise("status", db, "--json")[1])
    assert (status["verdict"], status["advice"], status["noise"]) == ("stop", advice, None)
    first = [trial.value for trial in study.trials[:5]]
    assert status["gain_so_far"] == pytest.approx(np.median(first) - study.best.value)


@pytest.mark.parametrize(
    ("best", "gain", "start", "end"),
    [
        (1e-6, 7.7e-7, "Probably not worth continuing.", "under 0.1% of the gain so far."),
        (5.0, 0.002, "Probably not worth continuing.", "under 1% of the gain so far."),
        (0.01, 0.002, "Probably worth continuing.", "no noise has been detected."),  # it is a fifth of the loss
        (5.0, 0.004, "Probably worth continuing.", "no noise has been detected."),
    ],
)
def test_without_a_price_the_gain_is_judged_against_the_gain_so_far(monkeypatch, best, gain, start, end):
    with_forecast(monkeypatch, gain)
    advice = along_a_line(parabola(best)).advice()
    assert (advice.startswith(start), advice.endswith(end), "gain so far is 0.3 over the" in advice) == (
        True,
        True,
        True,
    )


@pytest.mark.parametrize(("gain", "verdict"), [(0.015, "stop"), (0.1, "continue")])
def test_a_gain_that_is_lost_in_the_noise_is_not_worth_having(monkeypatch, gain, verdict):
    with_forecast(monkeypatch, gain)
    values = 5 + (np.linspace(0, 1, 80) - 0.6) ** 2 + np.random.default_rng(0).normal(0, 0.05, 80)
    status = along_a_line(values).status()
    assert (status["verdict"], status["noise"]) == (verdict, pytest.approx(0.05, rel=0.35))
    assert status["advice"].endswith("under half of the noise.") == (verdict == "stop")


def test_a_terrible_first_result_does_not_make_every_gain_look_small():
    assert along_a_line([1e50, *parabola(1.0)[1:]]).status()["gain_so_far"] == pytest.approx(0.3)


def test_the_gain_so_far_counts_runs_that_were_too_bad_to_finish():
    study = run_steps(bw.Study(SQUARE, steps=8, budget=400, seed=0), 50)
    true_gain = np.median([bowl(trial.params) for trial in study.trials[:5]]) - bowl(study.best.params)
    assert study.status()["gain_so_far"] == pytest.approx(true_gain, rel=0.5)


@pytest.mark.parametrize(("budget", "extra"), [(15.5, 15), (25, 10), (115, 100)])
def test_the_verdict_is_for_the_rest_of_the_budget_unless_little_is_left(budget, extra):
    assert f"Spending {extra} more" in along_a_line(parabola(1.0), budget=budget).advice()


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([1.0, 2.0, 3.0], "A forecast needs about 8 different results, and the study has 3."),
        ([1.0] * 12, "All 12 results are the same."),
    ],
)
@pytest.mark.parametrize("price", [None, 0.1])
def test_it_says_why_it_is_too_early(values, reason, price):
    assert along_a_line(values, min_gain_per_cost=price).advice() == f"Too early to say. {reason}"


@pytest.mark.parametrize("price", [None, 0.1])
def test_after_only_failures_it_points_to_the_errors(price):
    advice = along_a_line([None] * 4, min_gain_per_cost=price).advice()
    assert advice == "Check the errors before you continue. There is no result yet, and 4 trials failed."


@pytest.mark.parametrize(("budget", "unit"), [("1h", "second"), (3600, "unit of cost")])
def test_with_a_price_both_rates_have_their_unit(budget, unit):
    study = mixed_study(budget=budget, min_gain_per_cost=1e-9)
    pattern = rf"Continue\. Spending .* should gain (\S+) per {unit}, above your minimum of 1e-9 per {unit}\."
    assert float(re.match(pattern, study.advice())[1]) == pytest.approx(study.break_even_price, rel=0.01)
    study.configure(min_gain_per_cost=50)
    assert re.match(rf"Stop\. The best next .* per {unit}, below your minimum of 50 per {unit}\.", study.advice())


def test_a_search_that_still_pays_needs_a_larger_budget():
    assert mixed_study(99, budget=60, min_gain_per_cost=1e-9).advice().startswith("Continue with a larger budget.")


def test_the_verdict_follows_the_studys_own_rule_before_the_next_ask():
    study = along_a_line(parabola(1.0)[:3], stopping=bw.stopping.Target(2.0))
    assert (study.stop_reason, study.status()["verdict"], study.ask()) == (None, "stop", None)


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [({}, "stop"), ({"min_gain_per_cost": 1e-30, "stopping": "gittins:natural_limit=false"}, "continue")],
)
def test_the_best_possible_value_means_stop_unless_the_rule_ignores_it(settings, verdict):
    values = [3, 20, 11, 45, 38, 70, 86, 99.9, 100, 97, 100, 98, 100, 99]
    status = along_a_line(values, direction="maximize", **settings).status()
    assert (status["verdict"], "looks like the best possible" in status["advice"]) == (verdict, verdict == "stop")


def test_an_exhausted_space_means_stop():
    study = priced_pool()
    drive(study, cost=None, most=11)
    last = study.ask()
    assert study.advice().startswith("Stop after 1 pending trial. Nothing is left to try.")
    study.tell(last, 1.0)
    assert study.advice().startswith("Stop. Nothing is left to try. The gain so far is ")


def test_results_that_were_not_charged_set_the_amount_to_forecast_for():
    study = bw.Study(LINE, seed=0)
    study.add_trials(along_a_line(parabola(1.0)).trials, charge=False)
    assert "Spending 15 more" in study.advice()


def test_an_error_in_the_users_cost_function_does_not_lose_the_summary():
    prices = {"run": 1.0}
    study = bw.Study(LINE, cost=lambda params: prices["run"], seed=0)
    drive(study, cost=None, most=10)
    prices.clear()
    assert re.search(r"The forecast failed with .*'run'.*\nBest observed", study.summary())


@pytest.mark.parametrize("end", ["abandon", "fail"], ids=["at the budget", "at a timeout"])
def test_a_choice_whose_trials_ran_out_of_time_is_named_and_not_written_off(end, monkeypatch):
    with_forecast(monkeypatch, 1e-9)
    study = bw.Study(LINE | {"k": bw.Choice(["fast", "slow"])}, seed=0)
    for x, value in zip(np.linspace(0, 1, 15), parabola(1.0), strict=True):
        study.add({"x": x, "k": "fast"}, value, cost=1)
    getattr(study, end)(study.ask(fixed={"k": "slow"}), cost=4, timed_out=True)
    assert study.status()["verdict"] == "too early"
    assert "no result for k=slow," in str(study.advice())
    study.add({"x": 0.5, "k": "slow"}, 1.2, cost=4)
    assert str(study.advice()).startswith("Probably not worth continuing")
    assert "k=slow" not in str(study.advice())


def test_a_study_with_no_feasible_result_is_told_only_of_what_it_has():
    study = bw.Study(LINE, constraints="memory<=1")
    study.add({"x": 0.5}, bw.Result(1.0, cost=1, outcomes={"memory": 2}))
    assert "No result meets the study's constraints yet." in str(study.advice())
