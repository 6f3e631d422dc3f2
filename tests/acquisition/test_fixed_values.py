"""`ask(fixed=...)` at values that are worse than those of the best trial."""

from itertools import product

import numpy as np
import pytest

import boxwise as bw
from boxwise.acquisition.multistage import MultiStageAcquisition
from tests.problems import GRID, SQUARE


def loss(params):
    """The best y equals x, and a high x is bad whatever y is."""
    return (params["y"] - params["x"]) ** 2 + 2 * params["x"]


def study_with_results(space=SQUARE, **settings):
    study = bw.Study(space, cost=lambda params: 1, seed=0, **settings)
    for x, y in product((0.0, 0.3, 0.6, 0.9), (0.2, 0.4, 0.6, 0.8)):
        study.add({"x": x, "y": y}, loss({"x": x, "y": y}))
    return study


@pytest.mark.parametrize("policy", ["pbgi", "logei"])
@pytest.mark.parametrize("space", [SQUARE, bw.Pool(GRID)], ids=["continuous", "pool"])
def test_the_free_parameter_suits_the_fixed_one(space, policy):
    study, rng, misses = bw.Study(space, policy=policy, seed=0), np.random.default_rng(0), []
    for x in np.concatenate([rng.permutation(11) for _ in range(3)]) / 10:
        trial = study.ask(fixed={"x": x})
        study.tell(trial, loss(trial.params), cost=1)
        misses.append((trial.params["y"] - x) ** 2)
    assert np.mean(misses[-11:]) < 0.04  # a random choice gives 0.18


def test_the_stop_and_the_stored_gain_refer_to_the_overall_best():
    bests = []

    class Recording:
        def check(self, context):
            bests.append(context.objective.to_score(np.array([context.objective.best]))[0])

    study = study_with_results(stopping=Recording())
    trial = study.ask(fixed={"x": 0.8})
    assert bests == [pytest.approx(-study.best.value, abs=0.05)]
    assert (trial.expected_gain or 0.0) < 1e-4


def test_lambda_for_runs_with_steps_follows_the_gain_with_the_fixed_values():
    multipliers = []

    class Recording(bw.policies.PBGI):
        def advance(self, context):
            overall = context.with_search(slice_incumbent=False)
            multipliers.extend(MultiStageAcquisition(one).multiplier for one in (context, overall))
            return super().advance(context)

    study_with_results(steps=4, budget=100, policy=Recording()).ask(fixed={"x": 0.9})
    assert multipliers[0] > 2 * multipliers[1]
