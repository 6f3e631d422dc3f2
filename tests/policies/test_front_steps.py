"""Pausing runs with several objectives."""

import moocore
import numpy as np
import pytest

import boxwise as bw
from boxwise.maths.formulas import log_expected_improvement
from boxwise.surrogates.runs import RunSurrogates
from tests.policies.test_front import GOALS, SQUARE, trade_off, volume

STEPS = 16


def run(budget, second_at=STEPS, whole=False, convert=lambda values: values, **settings):
    study = bw.Study(SQUARE, objectives=GOALS, steps=STEPS, budget=budget, seed=0, **settings)
    while len(study.trials) < 80 and (trial := study.ask(whole=whole)):
        final = trade_off(trial.params)
        values = [
            convert({"a": final["a"] + 1 / step - 1 / STEPS} | ({"b": final["b"]} if step == second_at else {}))
            for step in range(trial.step + 1, trial.until + 1)
        ]
        study.tell(trial, values, cost=len(values))
    return study


@pytest.fixture(scope="module")
def paused():
    return run(8 * STEPS, second_at=1)


@pytest.mark.slow
def test_only_runs_near_the_front_are_finished_at_both_its_ends(paused):
    finished = [trial for trial in paused.trials if trial.state == "complete"]
    assert len(paused.trials) > 2 * len(finished)
    assert [trial.values for trial in finished] == [pytest.approx(trade_off(trial.params)) for trial in finished]
    assert np.ptp([trial.params["x"] for trial in paused.best_trials]) > 0.4
    assert volume(finished) > volume(run(8 * STEPS, whole=True).best_trials)


@pytest.mark.slow
def test_an_equivalent_run_expects_the_hypervolume_improvement_that_sampling_gives(paused):
    with paused.context() as context:
        points = np.array([[0.3, 0.7], [0.9, 0.65], [0.6, 0.55]])
        plain, runs = RunSurrogates(context.surrogates, False).new(points), context.runs.new(points)
        gains = np.exp(log_expected_improvement(runs.mean, runs.sd, context.runs.best).value) * context.runs.unit
        curves, second = context.runs.posterior, context.surrogates.objectives[1]
        mean, sd = second.predict(points)[:2]
        reference = -context.surrogates.front(False).lengths.reference
    front, draws = (
        [list(t.values.values()) for t in paused.best_trials],
        np.random.default_rng(0).normal(size=(2, 500, 3)),
    )
    a, b = -curves.warps.to_score(curves.warp, plain.mean + plain.sd * draws[0]), -second.to_score(mean + sd * draws[1])
    volumes = [
        [moocore.hypervolume([*front, point], ref=reference) for point in zip(*pair, strict=True)]
        for pair in zip(a.T, b.T, strict=True)
    ]
    assert gains == pytest.approx(
        np.mean(volumes, axis=1) / volume(paused.best_trials, reference) - 1, rel=0.25, abs=0.003
    )


@pytest.mark.slow
def test_grants_do_not_change_with_units():
    def scaled(values):
        return {name: {"a": 1e-3, "b": 1e4}[name] * value + 1 for name, value in values.items()}

    plain, other = ([(t.params, t.step) for t in run(4 * STEPS, convert=one).trials] for one in (dict, scaled))
    assert plain == other


@pytest.mark.slow
def test_a_price_ends_a_study_with_steps():
    study = run(None, min_gain_per_cost=0.003)
    assert study.stop_reason.kind == "gain"
    assert len(study.best_trials) > 2


def test_an_objective_that_changes_between_steps_is_learned_only_from_finished_runs():
    study = bw.Study(SQUARE, objectives=GOALS, steps=3, seed=0)
    first, second = study.ask(), study.ask()
    for trial in (first, second):
        study.tell(trial, [{"a": 1.0, "b": 5.0}], cost=1)
    with study.context() as context:
        assert context.observations.scored(1)[0].tolist() == [0, 1]
    study.tell(first.number, [{"a": 0.9, "b": 4.0}, {"a": 0.8, "b": 3.0}], cost=2, reached=3)
    with study.context() as context:
        assert context.observations.scored(1)[0].tolist() == [0]
