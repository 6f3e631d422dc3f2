"""Runs with steps, by ask and tell."""

from itertools import pairwise

import numpy as np
import pytest

import boxwise as bw
from tests.problems import LINE, SQUARE, bowl


def decaying(params, step):
    return bowl(params) + 0.5 / step


def run_steps(study, curve=decaying, cost=lambda params, step: 1.0, most=5000, reopen=None):
    """Ask and tell until the study stops. Returns (number, step, until, params) for each ask."""
    grants = []
    while len(grants) < most and (trial := (study := reopen() if reopen else study).ask()):
        steps = range(trial.step + 1, trial.until + 1)
        grants.append((trial.number, trial.step, trial.until, trial.params))
        study.tell(trial, [curve(trial.params, k) for k in steps], cost and [cost(trial.params, k) for k in steps])
    return grants


def paused_run(**settings):
    study = bw.Study(LINE, steps=8, seed=0, **settings)
    study.tell(study.ask(), [3.0, 2.0], [1, 1], reached=2)
    return study


@pytest.mark.parametrize("policy", ["pbgi", "pbgi-fixed", "asha"])
def test_runs_are_paused_and_resumed_in_order_and_every_step_is_charged(policy):
    study = bw.Study(SQUARE, steps=27, budget=200, policy=policy, seed=0)
    grants, reached = run_steps(study), {}
    for number, step, until, _ in grants:
        assert reached.get(number, 0) == step < until <= 27
        reached[number] = until
    assert study.spent == sum(reached.values()) <= 200
    assert len(reached) >= 14  # seven would fit unpaused
    assert any(this[1] and this[0] != last[0] for last, this in pairwise(grants))
    assert [t.state for t in study.trials] == ["complete" if step == 27 else "paused" for step in reached.values()]
    assert study.best.curve == tuple(decaying(study.best.params, k) for k in range(1, 28))
    assert study.stop_reason.kind == "budget"


def test_pausing_beats_whole_trials_and_other_policies_run_them_whole():
    def run(policy, seed):
        study = bw.Study(SQUARE, steps=32, budget=160, policy=policy, seed=seed)
        return run_steps(study), bowl(study.best.params)

    assert {grant[1:3] for grant in run("logei", 0)[0]} == {(0, 32)}
    assert 5 * np.mean([run("pbgi", s)[1] for s in range(3)]) < np.mean([run("logei", s)[1] for s in range(3)])


@pytest.mark.parametrize("budget", [20, 23, 30, 45])
def test_the_budget_reserves_enough_to_finish_a_run(budget):
    study = bw.Study(SQUARE, steps=20, budget=budget, cost=lambda params: 20.0, seed=0)
    run_steps(study, cost=None)
    assert study.best.step == 20
    assert study.spent <= budget


def test_a_run_finishes_though_each_step_costs_as_much_as_all_before():
    for seed in range(4):
        study = bw.Study(SQUARE, steps=5, budget=60, seed=seed)
        run_steps(study, cost=lambda params, step: 2.0 ** max(step - 2, 0))
        assert study.best
        assert study.spent <= 60


def test_an_unfinished_run_is_never_the_best_but_is_charged_and_learned_from():
    study = bw.Study(LINE, steps=5, budget=100, seed=0)
    easy = study.ask(fixed={"x": 0.1})
    study.tell(easy, [-5.0], [2.0])
    assert (study.best, study.recommended, study.spent) == (None, None, 2.0)
    study.tell(study.ask(fixed={"x": 0.9}, resume=False), [1.0] * 5, [1] * 5, reached=5)
    assert study.best.value == study.recommended.value == 1.0
    with study.context() as context:
        near_easy, near_other = context.runs.new(np.array([[0.15], [0.85]])).mean
    assert near_easy > near_other


CURVES = {
    "noisy": lambda p, k: decaying(p, k) + 0.03 * np.sin(1e4 * (p["x"] + k * p["y"])),
    "flat": lambda p, k: bowl(p),
    "all alike at first": lambda p, k: 1.0 if k < 4 else bowl(p),
    "late rising": lambda p, k: bowl(p) + 1 / (1 + np.exp(k - 12 * (1 - p["x"]))),
    "diverging": lambda p, k: decaying(p, k) + (np.exp(k - 6) if p["x"] < 0.2 else 0),
    "ending in nan": lambda p, k: np.nan if p["x"] < 0.2 and k > 3 else decaying(p, k),
}


@pytest.mark.parametrize("name", CURVES)
def test_the_optimum_is_found_with_irregular_curves(name):
    study = bw.Study(SQUARE, steps=16, budget=250, seed=1)
    run_steps(study, CURVES[name])
    assert bowl(study.best.params) < 0.03


def test_a_region_that_starts_best_and_then_diverges_is_left():
    study = bw.Study(SQUARE, steps=16, budget=400, seed=0)
    run_steps(study, lambda p, k: np.nan if p["x"] < 0.5 and k >= 8 else decaying(p, k))
    assert study.best.params["x"] < 0.65
    assert sum(trial.cost for trial in study.trials if trial.state == "failed") < 0.3 * study.spent


def test_the_number_of_steps_may_depend_on_the_params():
    study = bw.Study(LINE | {"epochs": bw.Int(1, 40)}, steps=lambda p: p["epochs"], budget=300, seed=0)
    run_steps(study)
    assert all(trial.step <= trial.steps == trial.params["epochs"] for trial in study.trials)
    assert study.best.params["epochs"] > 20
    assert abs(study.best.params["x"] - 0.3) < 0.1


def test_reopening_and_changing_units_change_nothing(db):
    grants = run_steps(bw.Study(SQUARE, steps=12, budget=90, seed=3))
    bw.Study(SQUARE, steps=12, budget=90, seed=3, storage=db)
    assert run_steps(None, reopen=lambda: bw.load(db)) == grants
    flipped = bw.Study(SQUARE, direction="maximize", steps=12, budget=90 * 60, seed=3)
    assert run_steps(flipped, lambda p, k: -8 * decaying(p, k), lambda p, k: 60.0) == grants


def test_a_price_ends_it_and_a_higher_one_sooner():
    def spend(price, seed):
        study = bw.Study(SQUARE, steps=16, min_gain_per_cost=price, seed=seed)
        run_steps(study, most=600)
        assert study.stop_reason.kind == "gain"
        assert study.best
        return study.spent

    # The price also steers the search, so one seed at the lower price can reach the optimum sooner.
    assert sum(spend(1e-2, seed) for seed in range(3)) < sum(spend(1e-5, seed) for seed in range(3))


def test_only_the_last_value_and_the_total_cost_may_be_told():
    study = bw.Study(SQUARE, steps=16, budget=150, seed=0)
    while trial := study.ask():
        study.tell(trial, decaying(trial.params, trial.until), cost=trial.until - trial.step)
    assert study.best.cost == 16
    assert bowl(study.best.params) < 0.02


def test_telling_twice_is_harmless_and_telling_the_wrong_number_of_steps_is_refused():
    study = paused_run()
    trial = study.ask(new=False)
    assert (trial.step, trial.until) == (2, 4)
    with pytest.raises(bw.InputError, match="given 4 values for 2 steps, 3 to 4"):
        study.tell(trial, [3.0, 2.0, 1.5, 1.0], cost=2)
    for given in (trial, trial, trial.number):
        study.tell(given, [1.5, 1.0], cost=[1, 1])
    assert (study.spent, study.trials[0].curve) == (4, (3.0, 2.0, 1.5, 1.0))
    with pytest.raises(bw.InputError, match="already told other values"):
        study.tell(trial, [9.0, 9.0], cost=2)


def test_a_bad_cost_keeps_the_values():
    study = paused_run()
    with pytest.raises(bw.InputError, match="cost of trial 0 is -1"):
        study.tell(study.ask(new=False), [1.5, 1.0], cost=[1, -1])
    assert study.trials[0].curve[-1] == 1.0


def test_a_run_may_end_early_or_fail_late():
    study = paused_run()
    done = study.tell(study.ask(new=False), [bw.Result(1.0, cost=1, constraints=[-1])], reached=3, finished=True)
    assert (done.state, done.value, done.cost, done.constraints) == ("complete", 1.0, 3, {"0": -1})
    study = paused_run()
    failed = study.fail(study.ask(new=False), 0.5, error="out of memory")
    assert (failed.state, failed.cost, study.spent) == ("failed", 2.5, 2.5)


def test_a_run_that_lost_its_state_is_charged_for_starting_again():
    study = paused_run()
    study.rewind(0)
    again = study.ask(new=False)
    assert (again.step, again.until, again.expected_cost) == (0, 4, 4)
    assert study.tell(again, [3.0, 2.0, 1.5, 1.0], cost=4).cost == study.spent == 6


def test_a_paused_run_is_its_owners_until_it_is_released():
    study = bw.Study(LINE, steps=8, seed=0)
    study.tell(study.ask(owner="a"), [1.0], [1])
    assert study.ask(owner="b", new=False) is None
    study.rewind(0, step=1)
    assert study.ask(owner="b", new=False).step == 1


def test_a_run_that_cannot_wait_is_extended_only_while_that_is_worth_the_cost():
    study = bw.Study(SQUARE, steps=27, budget=300, seed=0)
    while trial := study.ask(resume=False):
        while trial:
            study.tell(trial, decaying(trial.params, trial.until), cost=trial.until - trial.step)
            trial = study.extend(trial, resume=False)
    assert len(study.trials) > 20
    assert bowl(study.best.params) < 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 0}, "steps is 0"),
        ({"steps": 2.5}, "steps is 2.5"),
        ({"steps": lambda params: -1}, r"steps at \(x=.*\) is -1"),
        ({"steps": 4, "model": "forest"}, "own model of curves"),
        ({"policy": "asha"}, "needs steps"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(bw.InputError, match=message):
        bw.Study(LINE, **settings).ask()
