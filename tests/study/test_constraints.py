"""Searches with constraints and failed trials."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import boxwise as bw
from tests.problems import LINE, SQUARE, Spy, bowl, drive


def within_limit(params):
    return bw.Result(bowl(params), constraints={"sum": params["x"] + params["y"] - 0.7})


@pytest.mark.parametrize("policy", ["pbgi", "logei", "ucb", "thompson"])
def test_the_best_is_feasible_and_on_the_boundary(policy):
    study = bw.Study(SQUARE, budget=35, policy=policy, seed=0)
    drive(study, within_limit)
    assert study.best.feasible
    assert study.recommended.feasible
    assert 0.02 <= study.best.value < 0.025
    assert min(trial.value for trial in study.trials) < 0.02 or all(trial.feasible for trial in study.trials)


def test_a_small_feasible_region_is_found_before_any_stop():
    study = bw.Study(SQUARE, min_gain_per_cost=1.0, seed=0)
    drive(study, lambda p: bw.Result(bowl(p), constraints=[(p["x"] - 0.9) ** 2 + (p["y"] - 0.1) ** 2 - 0.005]), most=60)
    assert study.best.params["x"] > 0.8
    assert study.stop_reason.kind == "gain"


@pytest.mark.parametrize("rule", ["gittins-published", "ucb-lcb", "logeipc-med", "prb"])
def test_no_rule_stops_before_a_feasible_result(rule):
    study = bw.Study(LINE, stopping=f"{rule}:wait=2", min_gain_per_cost=1.0, seed=0)
    assert len(drive(study, lambda params: bw.Result(bowl(params), constraints=[1 + params["x"]]), most=14)) == 14


def test_an_unmeasured_constraint_is_broken_and_a_bool_is_refused():
    study = bw.Study(LINE)
    study.add({"x": 0.1}, 0.0, constraints={"purity": float("nan")})
    assert study.best is None
    with pytest.raises(bw.InputError, match="constraint 'ok' of the added result is True"):
        study.add({"x": 0.2}, 0.0, constraints={"ok": True})


def test_random_failures_do_not_spoil_the_search():
    rng, study = np.random.default_rng(0), bw.Study(SQUARE, budget=35, seed=0)
    drive(study, lambda params: None if rng.random() < 0.25 else bowl(params))
    assert study.best.value < 1e-4


def test_a_region_that_fails_does_not_prevent_the_min_gain_stop():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-3, seed=0)
    drive(study, lambda params: None if params["x"] < 0.45 else bowl(params), most=80)
    assert study.stop_reason.kind == "gain"


def test_the_gradient_of_the_feasibility_against_finite_differences():
    spy = Spy()
    study = bw.Study(SQUARE, budget=14, stopping=spy, seed=0)
    drive(study, lambda params: None if params["x"] > 0.6 else within_limit(params))
    feasibility, point = spy.context.surrogates.feasibility, np.array([0.3, 0.41])
    assert len(feasibility.margins) == 2
    slope = approx_fprime(point, lambda x: feasibility.log_feasibility(x[None]).values[0], 1e-7)
    assert feasibility.log_feasibility(point[None], True).gradient[0] == pytest.approx(slope, rel=1e-2, abs=1e-3)


def test_several_violated_constraints_leave_the_feasibility_above_zero():
    study = bw.Study(LINE, seed=0)
    for x in np.linspace(0, 1, 30):
        study.add({"x": x}, x, cost=1, constraints=[x - 0.1] * 5)
    with study.context() as context:
        assert 0 < np.exp(context.surrogates.feasibility.log_feasibility(np.array([[0.9]])).values[0]) < 1e-100


def test_a_timeout_is_learned_as_a_lower_bound_but_a_crash_teaches_no_cost():
    def cost_after(timed_out):
        study = bw.Study(LINE, budget=1000, seed=0)
        for x in (0.1, 0.2, 0.3, 0.4):
            study.add({"x": x}, x, cost=1 + x)
        study.fail(study.ask(fixed={"x": 0.9}), 30.0, timed_out=timed_out)
        return study.ask(fixed={"x": 0.91}).expected_cost

    assert cost_after(False) < 5 < 30 < cost_after(True)


def test_trials_from_another_study_are_added_all_or_none():
    source = bw.Study(SQUARE, budget=8, seed=0)
    drive(source, lambda params: None if params["x"] > 0.6 else within_limit(params))
    study = bw.Study(SQUARE)
    with pytest.raises(bw.InputError):
        study.add_trials([*source.trials, bw.Trial(0, {"x": 7, "y": 0})])
    assert study.trials == []
    fields = ("params", "state", "value", "cost", "constraints", "error")
    for new, old in zip(study.add_trials(source.trials), source.trials, strict=True):
        assert [getattr(new, name) for name in fields] == [getattr(old, name) for name in fields]


def test_a_limit_on_parameters_points_to_where():
    study = bw.Study({"a": bw.Float(0, 1), "b": bw.Float(0, 1)}, constraints=["a+b<=1"])
    with pytest.raises(bw.InputError, match=r"give where='a\+b <= 1' instead"):
        study.tell(study.ask(), 1.0)
