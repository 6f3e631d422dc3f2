"""What narrows a search: failures, constraints, conditions, batches and purchases."""

import time

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist

import boxwise as bw
from tests.problems import GRID, LINE, SQUARE, Spy, bowl, distinct, drive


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


def test_chance_failures_do_not_spoil_the_search():
    rng, study = np.random.default_rng(0), bw.Study(SQUARE, budget=35, seed=0)
    drive(study, lambda params: None if rng.random() < 0.25 else bowl(params))
    assert study.best.value < 1e-4


def test_a_region_that_fails_does_not_keep_a_priced_study_going():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-3, seed=0)
    drive(study, lambda params: None if params["x"] < 0.45 else bowl(params), most=80)
    assert study.stop_reason.kind == "gain"


def test_the_gradient_of_the_chance_against_finite_differences():
    spy = Spy()
    study = bw.Study(SQUARE, budget=14, stopping=spy, seed=0)
    drive(study, lambda params: None if params["x"] > 0.6 else within_limit(params))
    feasibility, point = spy.context.surrogates.feasibility, np.array([0.3, 0.41])
    assert len(feasibility.margins) == 2
    slope = approx_fprime(point, lambda x: feasibility.log_feasibility(x[None]).values[0], 1e-7)
    assert feasibility.log_feasibility(point[None], True).gradient[0] == pytest.approx(slope, rel=1e-2, abs=1e-3)


def test_several_hopeless_constraints_leave_the_chance_above_zero():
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


@pytest.mark.parametrize("space", [SQUARE, bw.Pool(GRID)], ids=["tree", "pool"])
def test_where_rules_out_points_and_must_be_given_again(space, db):
    study = bw.Study(space, budget=25, where=lambda p: p["x"] >= p["y"], seed=0, storage=db)
    assert all(params["x"] >= params["y"] for params in drive(study))
    assert study.best.value < 0.06
    with pytest.raises(bw.InputError, match="pass it again as where="):
        bw.load(db, budget=50).ask()


def test_a_batch_is_spread_out_and_reserves_the_budget():
    study = bw.Study(SQUARE, budget=16, cost=lambda params: 1.0, seed=0)
    drive(study, most=6)
    batch = study.ask_batch(6)
    assert pdist([list(trial.params.values()) for trial in batch]).min() > 0.01
    assert len(study.ask_batch(6)) == 4
    assert study.stop_reason is None


def test_late_results_of_a_batch_can_reverse_a_stop():
    study = bw.Study(LINE, seed=0)
    batch = study.ask_batch(8)
    for x in np.linspace(0, 1, 12):
        study.add({"x": x}, bowl({"x": x}), cost=1)
    study.configure(min_gain_per_cost=0.05)
    assert study.ask() is None
    assert study.stop_reason is None
    for trial in batch:
        study.tell(trial, -50.0 * trial.number, cost=1)
    assert study.ask()


@pytest.mark.parametrize("space", [SQUARE, bw.Pool(GRID)], ids=["tree", "pool"])
def test_a_batch_can_share_a_setting(space):
    study = bw.Study(space, seed=0)
    for _ in range(3):
        batch = study.ask_batch(4, same=["y"])
        assert len({trial.params["y"] for trial in batch}) == 1
        assert distinct(trial.params for trial in batch) == 4
        for trial in batch:
            study.tell(trial, bowl(trial.params))
    with pytest.raises(bw.InputError, match="same names 'z'"):
        study.ask_batch(2, same=["z"])


def test_a_purchase_is_charged_once_whichever_trial_runs():
    space = LINE | {"ligand": bw.Choice(["a", "b"])}
    study = bw.Study(space, cost=lambda params: 1.0, purchases={"ligand": {"a": 50}}, seed=0)
    batch = study.ask_batch(3, fixed={"ligand": "a"})
    assert [trial.expected_cost for trial in batch] == [51, 1, 1]
    study.abandon(batch[0])
    assert [study.tell(trial, 1.0).cost for trial in batch[1:]] == [51, 1]
    with pytest.raises(bw.InputError, match="purchases: ligand is 'c'"):
        study.configure(purchases={"ligand": {"c": 1}})


def test_a_correction_changes_the_best_and_the_ledger():
    study = bw.Study(LINE)
    study.add({"x": 0.1}, 2.0, cost=1)
    typo = study.add({"x": 0.2}, 0.3, cost=10)
    study.correct(typo, 3.0, cost=1)
    assert (study.best.number, study.spent) == (0, 2)


def test_trials_from_another_study_come_whole_or_not_at_all():
    source = bw.Study(SQUARE, budget=8, seed=0)
    drive(source, lambda params: None if params["x"] > 0.6 else within_limit(params))
    study = bw.Study(SQUARE)
    with pytest.raises(bw.InputError):
        study.add_trials([*source.trials, bw.Trial(0, {"x": 7, "y": 0})])
    assert study.trials == []
    facts = ("params", "state", "value", "cost", "constraints", "error")
    for new, old in zip(study.add_trials(source.trials), source.trials, strict=True):
        assert [getattr(new, name) for name in facts] == [getattr(old, name) for name in facts]


def test_a_lease_that_is_not_renewed_loses_its_trial_but_a_late_result_is_kept():
    study = bw.Study(LINE, seed=0)
    by_hand, leased = study.ask(), study.ask(lease=0.01)
    time.sleep(0.03)
    study.ask()
    assert [trial.state for trial in study.trials[:2]] == ["pending", "lost"]
    assert study.tell(leased, 1.0).state == study.tell(by_hand, 2.0).state == "complete"
