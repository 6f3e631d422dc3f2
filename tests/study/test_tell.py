"""Results that come late, twice, in odd forms or with a mistake in them: each is kept, and paid for once."""

import time

import numpy as np
import pytest

import boxwise as bw
from tests.problems import LINE, bowl

LIGANDS = LINE | {"ligand": bw.Choice(["a", "b"])}


def first_steps(**settings):
    """A study whose one run has been told two of its eight steps."""
    study = bw.Study(LINE, steps=8, seed=0, **settings)
    study.tell(study.ask(whole=True), [3.0, 2.0], None if "cost" in settings else [1, 1], reached=2)
    return study


def test_a_purchase_is_charged_in_full_with_the_first_step():
    study = bw.Study(LIGANDS, steps=8, cost=lambda params: 8.0, purchases={"ligand": {"a": 40}}, seed=0)
    trial = study.ask(fixed={"ligand": "a"})
    assert (trial.until, trial.expected_cost, study.tell(trial, 1.0).cost) == (1, 41, 41)
    rest = study.ask(new=False, whole=True)
    assert (rest.expected_cost, study.tell(rest, 0.5).cost) == (7, 48)


def test_a_purchase_stays_reserved_when_the_trial_that_was_to_make_it_is_lost():
    study = bw.Study(LIGANDS, budget=53, cost=lambda params: 1.0, purchases={"ligand": {"a": 50}}, seed=0)
    study.abandon(study.ask_batch(2, fixed={"ligand": "a"})[0])
    assert len(study.ask_batch(10)) == 2


def test_trials_that_are_added_together_make_a_purchase_once():
    study = bw.Study(LIGANDS, cost=lambda params: 1.0, purchases={"ligand": {"a": 50}})
    added = study.add_trials(bw.Trial(0, {"x": x, "ligand": "a"}, value=x) for x in (0.1, 0.2))
    assert [(trial.state, trial.value, trial.cost) for trial in added] == [("complete", 0.1, 51), ("complete", 0.2, 1)]
    with pytest.raises(bw.InputError, match=r"give bw\.Trial objects"):
        study.add_trials([{"x": 0.3, "ligand": "a"}])


def test_a_paused_run_that_is_added_for_free_is_charged_only_for_what_it_runs_here():
    study = bw.Study(LINE, steps=8, seed=0)
    study.add_trials(first_steps().trials, charge=False)
    assert study.spent == 0
    study.tell(study.ask(new=False, whole=True), 1.0, cost=8)
    assert study.spent == 8


def test_results_without_a_curve_still_teach_cost_once_runs_have_steps():
    study = first_steps(budget=10_000)
    cheap = study.trials[0].params["x"]
    for x in np.linspace(0, 1, 9):
        study.add({"x": x}, x, cost=8 * 30 ** (x - cheap))
    assert study.ask(fixed={"x": 0.99}, whole=True).expected_cost == pytest.approx(8 * 30 ** (0.99 - cheap), rel=0.3)


@pytest.mark.parametrize("policy", ["pbgi", "logei"])
def test_a_run_is_not_extended_past_the_budget_by_a_known_cost(policy):
    study = first_steps(cost=lambda params: 8.0, budget=8, policy=policy)
    study.configure(budget=3)
    assert study.extend(0) is None


def test_a_paused_run_is_resumed_only_if_it_has_the_fixed_values():
    study = first_steps(policy="logei")
    assert study.ask(fixed={"x": 1.0}).params == {"x": 1.0}
    assert study.ask(fixed=study.trials[0].params).number == 0


def test_an_uncertain_cost_reserves_no_more_than_is_left():
    assert first_steps(policy="logei", budget=100).ask(fixed={"x": 1.0}).expected_cost == pytest.approx(98)


def test_enqueued_params_are_priced_as_they_were_given():
    study = bw.Study(LINE, cost=lambda params: params["x"])
    study.enqueue({"x": 1 / 3})
    assert study.tell(study.ask(), 1.0).cost == 1 / 3


def test_a_spent_budget_is_a_reason_to_stop_whatever_is_fixed():
    study = bw.Study(LIGANDS, budget=2, seed=0)
    while trial := study.ask(fixed={"ligand": "a"}):
        study.tell(trial, 1.0, cost=1)
    assert study.stop_reason.kind == "budget"


def test_a_narrow_range_that_where_allows_is_found_and_nothing_else_can_be_enqueued():
    study = bw.Study(LINE, where=lambda params: 0.7 < params["x"] < 0.70005, seed=0)
    assert 0.7 < study.ask().params["x"] < 0.70005
    with pytest.raises(bw.InputError, match=r"where rules out \(x=0.5\)"):
        study.enqueue({"x": 0.5})


def test_a_constraint_that_was_broken_before_a_pause_still_counts():
    study = first_steps()
    study.tell(0, 1.5, 1, reached=3, constraints={"memory": 2, "accuracy": 1})
    results = [bw.Result(1.0, cost=1, constraints={"size": -1})] * 4 + [bw.Result(0.5, constraints={"accuracy": -1})]
    assert study.tell(0, results, reached=8).constraints == {"memory": 2, "accuracy": -1, "size": -1}
    assert study.best is None


def test_a_bad_constraint_keeps_the_value_until_it_is_corrected():
    study = bw.Study(LINE)
    with pytest.raises(bw.InputError, match=r"constraint 'ok' of trial 0 is True.*The value was kept"):
        study.tell(study.ask(), 0.25, cost=2, constraints={"ok": True})
    assert (study.trials[0].value, study.spent, study.best) == (0.25, 2, None)
    assert study.correct(0, 0.25, constraints={"ok": 0}) == study.best


@pytest.mark.parametrize("params", [{"x": 7}, [0.5]])
def test_bad_params_leave_the_trial_pending_and_the_value_in_the_error(params):
    study = bw.Study(LINE)
    with pytest.raises(bw.InputError, match=r"give the value, 0\.125, again"):
        study.tell(study.ask(), 0.125, params=params)
    assert study.trials[0].state == "pending"


@pytest.mark.parametrize("seconds", [-5, float("nan"), "long"])
def test_bad_seconds_keep_the_value_and_are_not_charged(seconds):
    study = bw.Study(LINE, budget="1h")
    with pytest.raises(bw.InputError, match="trial 0 in seconds"):
        study.tell(study.ask(), 0.25, seconds=seconds)
    assert (study.best.value, study.spent) == (0.25, 0)


def test_numpy_values_and_exceptions_are_stored(db):
    with bw.Study(LINE, steps=3, storage=db) as study:
        study.tell(study.ask(whole=True), np.float32([3, 2, 1]), seconds=np.float32(6), constraints=np.array([-1]))
        study.abandon(study.ask(), error=OSError("no node"))
    with bw.load(db) as study:
        assert (study.best.curve, study.best.cost, study.trials[1].error) == ((3, 2, 1), 6, "no node")


def test_both_workers_results_are_kept_when_a_lease_expires_and_the_second_gets_further():
    study = first_steps()
    late = study.ask(new=False, lease=0.01)
    time.sleep(0.03)
    second = study.ask(new=False, whole=True)
    assert (late.step, late.until, second.step, second.until) == (2, 4, 2, 8)
    study.tell(late, 1.5, cost=2)
    assert study.tell(second, 1.0, cost=6).state == "complete"
    assert study.spent == 10


def test_a_run_that_was_marked_as_lost_is_paused_by_its_late_first_steps():
    study = bw.Study(LINE, steps=8, seed=0)
    trial = study.ask()
    study.abandon(trial)
    told = study.tell(trial, bowl(trial.params), cost=1)
    assert (told.state, told.finished, told.error) == ("paused", None, None)


def test_steps_that_are_told_again_may_add_that_the_run_has_ended():
    study = first_steps()
    assert study.tell(0, [3.0, 2.0], [1, 1], finished=True).state == "complete"
    assert (study.best.value, study.spent) == (2, 2)


def test_failing_a_paused_run_does_not_charge_its_last_grant_again():
    study = first_steps()
    study.tell(study.ask(new=False), 1.5, cost=2)
    assert study.fail(0).cost == 4


def test_a_paused_run_shows_how_far_it_got_in_the_dataframe():
    study = bw.Study(LINE, steps=5)
    study.tell(study.ask().number, [3, 2], cost=[1, 1], reached=2)
    study.rewind(0, 0)  # as when it has no checkpoint
    assert "at step 2 of 5" in study.summary()
    assert study.to_dataframe().loc[0, ["step", "steps", "latest_value"]].tolist() == [2, 5, 2]


def test_a_masked_value_is_a_failure():
    study = bw.Study(LINE)
    assert study.tell(study.ask(), np.ma.masked).state == study.add({"x": 0}, np.ma.masked).state == "failed"


def test_a_purchase_is_charged_once_whichever_trial_runs():
    space = LINE | {"ligand": bw.Choice(["a", "b"])}
    study = bw.Study(space, cost=lambda params: 1.0, purchases={"ligand": {"a": 50}}, seed=0)
    batch = study.ask_batch(3, fixed={"ligand": "a"})
    assert [trial.expected_cost for trial in batch] == [51, 1, 1]
    study.abandon(batch[0])
    assert [study.tell(trial, 1.0).cost for trial in batch[1:]] == [51, 1]
    with pytest.raises(bw.InputError, match="purchases: ligand is 'c'"):
        study.configure(purchases={"ligand": {"c": 1}})


def test_a_correction_changes_the_best_and_the_spend():
    study = bw.Study(LINE)
    study.add({"x": 0.1}, 2.0, cost=1)
    typo = study.add({"x": 0.2}, 0.3, cost=10)
    study.correct(typo, 3.0, cost=1)
    assert (study.best.number, study.spent) == (0, 2)
