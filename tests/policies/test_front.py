"""The search, the stop and the output with several objectives."""

import json
import math

import moocore
import numpy as np
import pytest

import boxwise as bw
from boxwise.history.hypervolume import hypervolume_curve
from boxwise.models.gp.objective_prior import FITTED
from boxwise.study.registry import REGISTRY
from boxwise.surrogates.front_priors import prior_among_several

SQUARE = {"x": bw.Float(0, 1), "y": bw.Float(0, 1)}
GOALS = {"a": "minimize", "b": "minimize"}


def trade_off(p):
    """The front is the line y = 0.7, along which a rises and b falls."""
    off = 3 * (p["y"] - 0.7) ** 2
    return {"a": p["x"] + off, "b": (1 - p["x"]) ** 2 + off}


def search(count, function=trade_off, cost=lambda p: 1.0, **settings):
    study = bw.Study(SQUARE, **{"objectives": GOALS, "seed": 0} | settings)
    while len(study.trials) < count and (trial := study.ask()):
        study.tell(trial, function(trial.params), cost=cost(trial.params))
    return study


def suggestions(study):
    return [trial.params for trial in study.trials]


def volume(trials, reference=(1.1, 1.1)):
    return moocore.hypervolume([list(trial.values.values()) for trial in trials], ref=reference)


@pytest.fixture(scope="module")
def searched():
    return search(20, budget=40)


def test_the_default_policy_covers_the_front(searched):
    whole = 1.1**2 - 1 / 3
    assert 1 - volume(searched.trials) / whole < 0.06 < 0.12 < 1 - volume(search(20, policy="sobol").trials) / whole


@pytest.mark.parametrize("policy", ["logehvi", "parego"])
def test_a_baseline_finds_the_front(policy):
    late = search(14, policy=policy).trials[8:]
    assert np.median([abs(trial.params["y"] - 0.7) for trial in late]) < 0.1


@pytest.mark.parametrize("policy", ["pbgi", "parego"])
def test_suggestions_do_not_change_with_the_units_or_the_direction_of_an_objective(policy):
    def converted(p):
        return {"a": 1e-6 * trade_off(p)["a"], "b": 5 - 1e3 * trade_off(p)["b"]}

    shared = {"budget": 30, "cost": lambda p: 1 + p["x"], "policy": policy}
    plain = search(9, thresholds={"b": 0.75}, **shared)
    other = search(9, converted, objectives=GOALS | {"b": "maximize"}, thresholds={"b": -745}, **shared)
    assert suggestions(plain) == suggestions(other)


def test_one_named_objective_makes_the_suggestions_of_a_plain_study():
    named = search(7, objectives={"a": "maximize"})
    plain = search(7, lambda p: trade_off(p)["a"], objectives=None, direction="maximize")
    assert suggestions(named) == suggestions(plain)


def test_a_reopened_study_makes_the_same_suggestions(tmp_path, searched):
    search(7, budget=40, storage=tmp_path / "a.db").close()
    with search(10, storage=tmp_path / "a.db", objectives=None) as reopened:
        assert suggestions(reopened) == suggestions(searched)[:10]


@pytest.mark.slow
def test_the_search_keeps_within_thresholds_and_constraints_and_away_from_failures():
    def fails(p):
        return trade_off(p) | {"b": math.nan} if p["x"] > 0.4 else trade_off(p)

    for study in (search(16, thresholds={"a": 0.4}), search(16, constraints="a<=0.4"), search(16, fails)):
        assert sum(trial.params["x"] < 0.45 for trial in study.trials[8:]) >= 7


@pytest.mark.slow
def test_cost_steers_the_search():
    cheap_end = [
        np.mean([t.params["x"] for t in search(14, cost=cost, budget=60).trials[3:]])
        for cost in (lambda p: 20 ** p["x"], lambda p: 20 ** (1 - p["x"]))
    ]
    assert cheap_end[0] + 0.15 < cheap_end[1]


def test_a_batch_spreads_along_the_front():
    batch = search(10).ask_batch(4)
    assert np.diff(sorted(trial.params["x"] for trial in batch)).min() > 0.04


@pytest.mark.slow
def test_a_higher_price_stops_sooner_and_the_advice_agrees():
    soon, late = (search(60, min_gain_per_cost=price) for price in (0.02, 0.002))
    assert len(soon.trials) < len(late.trials) < 60
    assert late.stop_reason.kind == "gain"
    assert "of the front's hypervolume" in late.stop_reason
    assert late.break_even_price <= 0.002
    assert late.advice().startswith("Stop")


def test_a_study_with_unreachable_thresholds_says_so_and_ends():
    study = bw.Study(SQUARE, objectives=GOALS, thresholds={"a": -5}, min_gain_per_cost=1e-3, seed=0)
    for count, (x, y) in enumerate(np.random.default_rng(0).random((50, 2))):
        study.add(params := {"x": x, "y": y}, trade_off(params), cost=1)
        if count == 12:
            assert "No result is within the thresholds yet" in study.advice()
    assert study.ask() is None
    assert "no result is within the thresholds: a <= -5" in study.summary()


def test_the_summary_and_the_forecast_speak_of_the_hypervolume_from_the_stated_reference(searched):
    status, summary = json.loads(json.dumps(searched.status())), searched.summary()
    reference = list(status["reference"].values())
    shares = [
        volume(searched.trials[: count + 1], reference) / volume(searched.trials, reference) for count in range(20)
    ]
    curve = hypervolume_curve(searched.history)
    assert list(curve.values()) == pytest.approx([shares[number] for number in curve], rel=1e-5)
    assert status["gain_so_far"] == pytest.approx(1 - shares[4], rel=1e-5)
    assert [trial["values"] for trial in status["best_trials"]] == [trial.values for trial in searched.best_trials]
    assert status["best"]["number"] == status["recommended"]["number"] == searched.pick().number
    assert "should improve the front's hypervolume by about" in " ".join(summary.split())
    assert 0.002 < searched.forecast(20).mean < 0.2
    with pytest.raises(bw.InputError, match="leave it out"):
        searched.forecast(20, limit=0)


def test_a_lucky_result_is_not_recommended():
    study, rng = bw.Study({"x": bw.Float(0, 1)}, objectives=GOALS, seed=0), np.random.default_rng(0)
    for x in np.linspace(0, 1, 40):
        study.add({"x": x}, {"a": x**2, "b": (1 - x) ** 2 + 0.1 * rng.normal()}, cost=1)
    lucky = study.add({"x": 0.1}, {"a": 0.01, "b": 0.15}, cost=1)
    assert study.best.number == lucky.number
    assert 0.3 < study.recommended.params["x"] < 0.7


@pytest.mark.parametrize(
    "b", [lambda p: 7.0, lambda p: 1e300 if p["y"] < 0.3 else -1e-300 * p["x"], lambda p: p["x"] > 0.5]
)
def test_a_constant_extreme_or_binary_objective_is_searched_and_summarized(b):
    study = search(10, lambda p: trade_off(p) | {"b": float(b(p))}, budget=20)
    assert len(study.trials) == 10
    assert "failed with" not in study.summary()


def test_an_objective_that_is_added_later_is_searched_once_it_has_results():
    study = search(5, lambda p: trade_off(p)["a"], objectives={"a": "minimize"})
    study.configure(objectives=GOALS)
    study.optimize(lambda p: bw.Result(trade_off(p), cost=1), n_trials=4, progress=False)
    assert study.trials[-1].origin == "pbgi"
    assert "5 results with no b cannot be on the front" in study.summary()


def test_a_run_may_report_an_objective_once_and_progress_shows_the_front(capsys):
    def train(p):
        for step in range(3):
            yield {"a": trade_off(p)["a"] + 2 - step}
        return {"b": trade_off(p)["b"]}

    study = bw.Study(SQUARE, objectives=GOALS, steps=3, seed=0).optimize(train, n_trials=5, summary=False)
    finished = [trial for trial in study.trials if trial.state == "complete"]
    assert [trial.values for trial in finished] == [pytest.approx(trade_off(t.params)) for t in finished]
    assert f"front a {study.best.value:.6g}, b " in capsys.readouterr().err


def test_the_gain_over_a_baseline_gives_up_nothing_in_the_other_objectives():
    study = bw.Study(SQUARE, objectives=GOALS, baseline={"x": 0.5, "y": 0.5})
    study.tell(study.ask(), {"a": 5, "b": 5}, cost=1)
    study.add({"x": 0.1, "y": 0.5}, {"a": 1, "b": 9}, cost=1)
    assert study.baseline.gain == 0
    study.add({"x": 0.2, "y": 0.5}, {"a": 4, "b": 5}, cost=1)
    assert study.baseline.gain == 1
    assert "no worse than its b 5" in study.summary()


def test_a_diverged_run_on_the_front_does_not_set_the_reference():
    study = bw.Study(SQUARE, objectives=GOALS)
    for x in np.linspace(0, 1, 9):
        study.add({"x": x, "y": 0.5}, {"a": 1e9 if x == 1 else x, "b": 1 - x}, cost=1)
    assert 1 < study.status()["reference"]["a"] < 3


@pytest.mark.slow
def test_trials_are_not_spent_past_a_bound_that_ties_reveal():
    def quarter_circle(p):  # each objective is 0, or 1e-16, along a whole edge
        radius = 1 + sum((p[name] - 0.5) ** 2 for name in "uvwy")
        return {"a": radius * math.cos(p["x"] * math.pi / 2), "b": radius * math.sin(p["x"] * math.pi / 2)}

    study = bw.Study({name: bw.Float(0, 1) for name in "uvwxy"}, objectives=GOALS, budget=40, seed=0)
    while trial := study.ask():
        study.tell(trial, quarter_circle(trial.params), cost=1)
    assert sum(min(trial.values.values()) < 1e-9 for trial in study.trials[15:]) < 8


def test_an_objective_that_worsens_with_cost_is_expected_to_be_best_where_trials_are_cheap():
    costs = np.arange(1.0, 9.0)
    assert prior_among_several(-costs, costs).cost_height < 0 < prior_among_several(costs, costs).cost_height
    assert prior_among_several(-costs, costs * np.nan) == FITTED


@pytest.mark.parametrize(("columns", "read"), [("x,y,b,a", {"a": 0.25, "b": 4}), ("x,y,c,a", {"value": 0.25})])
def test_a_warm_start_reads_each_objective_that_a_sheet_has(tmp_path, columns, read):
    (tmp_path / "old.csv").write_text(f"{columns}\n0.1,0.2,4,0.25\n0.5,0.6,3,0.5\n0.9,0.4,1,0.75\n")
    study = bw.Study(SQUARE, objectives=GOALS, warm_start=tmp_path / "old.csv")
    assert study.history.earlier[0].trials[0].outcomes == read


def test_a_method_for_one_objective_refuses_several():
    class Own(bw.policies.FormulaPolicy):
        def formula(self, context, mean, sd, log_cost):
            return mean

    for role, part in [
        ("policy", "logei"),
        ("policy", "pbgi-decay"),
        ("stopping", "target:value=1"),
        ("policy", Own()),
    ]:
        with pytest.raises(bw.InputError, match=r"does not support several objectives; use one of (pbgi|gittins)"):
            bw.Study(SQUARE, objectives=GOALS, budget=10, **{role: part})


@pytest.mark.slow
def test_every_method_that_accepts_several_objectives_runs():
    for role in ("policy", "stopping"):
        for name in (name for name, kind in REGISTRY[role].items() if getattr(kind, "several_objectives", False)):
            assert len(search(5, budget=20, min_gain_per_cost=1e-9, **{role: name}).trials) == 5
