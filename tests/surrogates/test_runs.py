"""The size of a grant, and the scores and costs that are read from learning curves."""

import numpy as np
import pytest

import boxwise as bw
from boxwise.surrogates.curves import rung_steps
from tests.problems import LINE


def run_to(study, x, values, costs=None, **ask):
    """Start a run at `x` and report its first steps."""
    trial = study.ask(fixed={"x": x}, resume=False, **ask)
    return study.tell(trial, values, costs or [1.0] * len(values), reached=len(values))


@pytest.mark.parametrize(
    ("steps", "rungs"),
    [(5, (1, 2, 3, 4, 5)), (20, (1, 2, 4, 8, 20)), (1000, (8, 16, 32, 64, 128, 256, 512, 1000))],
)
def test_rungs_double_except_in_short_runs_and_near_the_end(steps, rungs):
    assert rung_steps(steps) == rungs


@pytest.mark.parametrize(("spent", "until"), [(1, 1), (500, 8), (100_000, 16)])
def test_the_first_grant_grows_with_the_spend_up_to_a_share_of_the_run(spent, until):
    study = bw.Study(LINE, steps=128, cost=lambda params: 128, seed=0)
    study.add({"x": 0.5}, 1.0, cost=spent)
    assert study.ask().until == until


@pytest.mark.parametrize(("overhead", "until"), [(0.001, 1), (1.5, 16)])
def test_a_grant_takes_much_longer_than_a_decision(overhead, until, monkeypatch):
    study = bw.Study(LINE, steps=64, budget=1000, seed=0)
    run_to(study, 0.5, [1.0])
    with study.context() as context:
        monkeypatch.setattr(context.history, "charged_overhead", overhead)
        assert context.runs.rungs(context.runs.new(np.array([[0.1]])))[0, 0] == until


def test_a_grant_goes_past_steps_that_say_nothing_about_the_end():
    study = bw.Study(LINE, steps=16, seed=0)
    for x in (0.1, 0.35, 0.6, 0.85):
        run_to(study, x, [1.0 if step < 8 else np.sin(9 * x) for step in range(1, 17)])
    with study.context() as context:
        runs = context.runs.new(np.array([[0.22], [0.72]]))
        assert (context.runs.index(runs, np.full(2, 1e-3))[1] > context.runs.rungs(runs)[:, 0]).all()


def test_a_short_dip_in_a_curve_is_ignored():
    study = bw.Study(LINE, direction="maximize", steps=64, seed=0)
    run_to(study, 0.5, [0.9] * 15 + [0.1])
    with study.context() as context:
        assert context.runs.latest_scores.tolist() == [0.9]


def test_a_crash_in_the_first_step_does_not_count_as_a_cheap_run():
    study = bw.Study(LINE, steps=8, budget=1000, seed=0)
    run_to(study, 0.2, [2.0, 1.0])
    run_to(study, 0.8, [np.nan], [0.01])
    with study.context() as context:
        assert context.surrogates.step_costs.numbers.tolist() == [0]


def test_more_is_reserved_for_steps_that_no_run_has_reached():
    def margin(furthest):
        study = bw.Study(LINE, steps=32, budget=1000, seed=0)
        run_to(study, 0.2, [2.0, 1.0])
        run_to(study, 0.8, [3.0] * furthest)
        with study.context() as context:
            return context.runs.paused.needed[0] / context.runs.paused.remaining_cost[0]

    assert margin(2) > 1.3 * margin(32) > 1.3 * 1.1


def test_runs_that_end_early_lower_the_expected_cost_of_finishing():
    def remaining_cost(finished):
        study = bw.Study(LINE, steps=512, budget=1e6, seed=0)
        for x in (0.1, 0.3, 0.5, 0.7):
            study.tell(study.ask(fixed={"x": x}, resume=False), [x] * 96, [1] * 96, reached=96, finished=finished)
        run_to(study, 0.9, [1.0] * 32)
        with study.context() as context:
            return context.runs.paused.remaining_cost[-1]

    assert remaining_cost(finished=False) == pytest.approx(480, rel=1e-3)
    assert remaining_cost(finished=True) == pytest.approx(64 + 416 / 5, rel=0.1)  # one run in five is taken to go on


def test_grants_deepen_as_the_steps_taken_add_up(monkeypatch):
    study = bw.Study(LINE, steps=64, seed=0)
    for x in (0.1, 0.35, 0.6, 0.85):
        run_to(study, x, [np.sin(9 * x)])

    def first_grant(full_runs):
        with study.context() as context:
            monkeypatch.setattr(context.history, "steps_run", 64 * full_runs)
            return context.runs.index(context.runs.new(np.array([[0.22]])), np.full(1, 1e-3))[1][0]

    assert 4 * first_grant(1) <= first_grant(100)
