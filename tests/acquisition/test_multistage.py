"""The rules that the multi-stage policy adds to its index."""

from itertools import product

import numpy as np
import pytest

import boxwise as bw
from boxwise.acquisition.multistage import MultiStageAcquisition
from tests.problems import LINE, SQUARE, bowl
from tests.surrogates.test_runs import run_to


def curve(x, steps):
    return [(x - 0.3) ** 2 + 0.1 / step for step in range(1, steps + 1)]


def study_with_a_leader(budget, finished):
    """Runs of 16 steps that cost 1 each. Trial 0 is paused at step 4, and is clearly the best."""
    study = bw.Study(LINE, steps=16, cost=lambda params: 16, seed=0)
    run_to(study, 0.3, curve(0.3, 4))
    for x in (0.0, 0.55, 0.7, 0.9):
        run_to(study, x, curve(x, 4))
    if finished:
        run_to(study, 1.0, curve(1.0, 16))
    study.configure(budget=budget)
    return study


def allowed_runs(study):
    """Trial numbers, with -1 for any new run."""
    with study.context() as context:
        acquisition = MultiStageAcquisition(context)
        return set(acquisition.runs.numbers[acquisition.allowed].tolist())


def test_the_leader_is_finished_once_much_of_the_budget_has_given_no_result():
    assert -1 in allowed_runs(study_with_a_leader(budget=200, finished=False))
    assert allowed_runs(study_with_a_leader(budget=45, finished=False)) == {0}


def test_the_leader_is_finished_after_a_long_wait_for_a_result():
    study = study_with_a_leader(budget=None, finished=True)
    assert -1 in allowed_runs(study)
    for x in (0.6, 0.65, 0.75, 0.8, 0.85):
        run_to(study, x, curve(x, 8))
    assert allowed_runs(study) == {0}


def test_the_last_of_the_budget_is_reserved_for_the_leader():
    assert allowed_runs(study_with_a_leader(budget=36 + 13, finished=True)) == {0}


def test_budget_is_also_reserved_for_a_run_that_is_predicted_just_under_the_best():
    def lead_and_reservation(best):
        study = bw.Study(LINE, steps=16, cost=lambda params: 16, budget=1000, seed=0)
        run_to(study, 0.3, [0.1])
        for x, value in ((0.0, 0.9), (0.6, 0.7), (0.9, best)):
            study.add({"x": x}, value)
        with study.context() as context:
            paused = context.runs.paused
            lead = (paused.mean[0] - context.runs.best) / paused.sd[0]
            return lead, (MultiStageAcquisition(context).spendable < context.available).any()

    cases = [lead_and_reservation(best) for best in np.linspace(-0.3, 0.69, 34)]
    assert {is_reserved for lead, is_reserved in cases if -0.45 < lead < 0} == {True}
    assert {is_reserved for lead, is_reserved in cases if lead < -0.55} == {False}


def test_cost_counts_for_more_when_less_of_the_budget_is_left():
    def cost(params):
        return 4 * 30 ** params["x"]

    def multiplier(budget):
        study = bw.Study(SQUARE, steps=4, cost=cost, seed=0)
        for x, y in product((0.0, 0.5, 1.0), (0.1, 0.5, 0.9)):
            study.add({"x": x, "y": y}, 0.5 * np.sin(9 * y + 5 * x) - x, cost=0)
        study.configure(budget=budget)
        with study.context() as context:
            return MultiStageAcquisition(context).multiplier

    assert multiplier(budget=1000) / multiplier(budget=100_000) == pytest.approx(100, rel=0.1)


def test_a_run_that_cannot_be_resumed_later_continues_when_it_is_slightly_behind_or_leads():
    extended_behind = {True: [], False: []}  # by how many of its standard deviations, for leaders and for others

    class Recording(bw.policies.PBGI):
        def extend(self, context, number):
            until = super().extend(context, number)
            if until and context.history.best and context.runs.has_model:
                acquisition = MultiStageAcquisition(context)
                runs, is_it = acquisition.runs, acquisition.runs.numbers == number
                if (others := acquisition.allowed & ~is_it).any():
                    own, other = (acquisition.best_run(among, acquisition.multiplier) for among in (is_it, others))
                    leads = bool(runs.mean[own.position] > context.runs.best)
                    extended_behind[leads].append((other.value - own.value) / runs.sd[own.position])
            return until

    study = bw.Study(SQUARE, steps=16, budget=200, policy=Recording(), seed=0)
    while trial := study.ask(resume=False):
        while trial:
            study.tell(trial, bowl(trial.params) + 0.5 / trial.until, cost=trial.until - trial.step)
            trial = study.extend(trial, resume=False)
    assert 0.01 < max(extended_behind[False]) < 0.5 < max(extended_behind[True])


def test_a_whole_run_is_chosen_with_what_stopped_runs_have_shown():
    study = bw.Study(LINE, steps=16, cost=lambda params: 16, budget=200, seed=0)
    for x in (0.0, 0.15, 0.4, 0.55, 0.7, 0.85, 1.0):
        run_to(study, x, curve(x, 4))
    trial = study.ask(whole=True, resume=False)
    assert (trial.origin, trial.until, trial.expected_cost) == ("pbgi", 16, 16)
    assert abs(trial.params["x"] - 0.3) < 0.1


def test_a_paused_run_that_cannot_win_is_not_finished_when_nothing_else_is_left():
    study = bw.Study({"n": bw.Int(1, 6)}, steps=16, cost=lambda params: 16, budget=1000, seed=0)
    while trial := study.ask():
        study.tell(trial, [trial.params["n"] + 0.1 / step for step in range(trial.step + 1, trial.until + 1)])
    assert study.best.params == {"n": 1}
    assert [trial.state for trial in study.trials if trial.params["n"] > 3] == ["paused"] * 3


def test_the_leftover_budget_does_not_go_to_cheap_runs_that_cannot_win():
    study = bw.Study(LINE, steps=4, cost=lambda params: 30 ** params["x"], seed=0)
    for x in np.linspace(0, 1, 9):
        study.add({"x": x}, 1 - x)
    study.configure(budget=study.spent + 3)
    assert study.ask() is None
    assert "cannot finish a run that could win" in study.stop_reason


def test_with_no_result_the_rest_of_the_budget_goes_to_a_run_that_may_end_early():
    study = bw.Study(LINE, steps=500, seed=0)
    for x, steps in ((0.1, 16), (0.5, 128)):
        run_to(study, x, curve(x, steps))
    study.configure(budget=study.spent + 100)
    trial = study.ask()
    assert trial.number == 1
    assert 210 < trial.until <= 228


def test_a_study_of_one_step_is_a_study_of_whole_trials():
    def params(**settings):
        study = bw.Study(SQUARE, budget=20, cost=lambda params: 1 + params["x"], seed=0, **settings)
        while trial := study.ask():
            study.tell(trial, bowl(trial.params))
        return [trial.params for trial in study.trials]

    assert params(steps=1) == params()
