import numpy as np
import pytest

import boxwise as bw
from boxwise.acquisition import optimize
from boxwise.acquisition.candidates import DEFAULT_EFFORT
from boxwise.policies import PBGI, Proposal
from boxwise.spaces import TreeSpace
from tests.problems import MIXED, SQUARE, bowl, drive, mixed_cost, mixed_loss, slope


def test_the_maximiser_optimises_continuous_and_discrete_coordinates():
    space = TreeSpace({"a": bw.Float(0, 1), "b": bw.Float(0, 1), "n": bw.Int(0, 100), "c": bw.Choice(range(20))})
    target, weights = np.array([0.123, 1.2, 0.37, 0]), np.array([1, 3, 1, 0])

    def score(points, gradient):
        assert space.snap(points)[:, 2:] == pytest.approx(points[:, 2:])
        gaps = points - target
        return optimize.Scores((points[:, 3] == 13) - gaps**2 @ weights, -2 * gaps * weights if gradient else None)

    rng = np.random.default_rng(0)
    points = space.sample(rng, 10)
    effort = optimize.OptimizerEffort(
        starts=4, n_local_steps=10, n_gradient_steps=DEFAULT_EFFORT.optimizer_effort.n_gradient_steps
    )
    found = optimize.maximize(score, space, points, score(points, False).values, np.ones(4), effort, rng)
    assert space.decode(found.point[None]) == [{"a": pytest.approx(0.123, abs=1e-4), "b": 1.0, "n": 37, "c": 13}]


class Inspecting:
    """A policy that hands each context with a model to `inspect`."""

    def __init__(self, inspect):
        self.inspect, self.calls = inspect, 0

    def propose(self, context) -> Proposal:
        if len(context.history.trials) >= 8:
            self.inspect(context, PBGI().score(context))
            self.calls += 1
        return PBGI().propose(context)


def test_the_maximiser_matches_a_fine_grid():
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 151)] * 2), axis=-1).reshape(-1, 2)
    shortfalls = []

    def inspect(context, score):
        on_grid = score(context.outlook(grid)).values.max()
        shortfalls.append((on_grid - context.maximize(score).value) / (on_grid - context.objective.best))

    def wavy(params):
        return np.sin(7 * params["x"]) * np.cos(5 * params["y"]) + params["y"]

    drive(bw.Study(SQUARE, budget=1000, policy=Inspecting(inspect), seed=0), wavy, slope, most=28)
    assert np.quantile(shortfalls, 0.8) < 0.02


@pytest.mark.parametrize("known", [None, slope])
def test_the_gradient_of_the_index_through_both_models(known):
    def inspect(context, score):
        at = np.random.default_rng(0).uniform(0.1, 0.9, (5, 2)).round(3)
        differences = [
            score(context.outlook(at + d)).values - score(context.outlook(at - d)).values for d in 1e-4 * np.eye(2)
        ]
        assert score(context.outlook(at, True)).gradient == pytest.approx(
            np.transpose(differences) / 2e-4, rel=0.02, abs=2e-3
        )

    policy = Inspecting(inspect)
    drive(bw.Study(SQUARE, budget=100, cost=known, policy=policy, seed=0), bowl, slope, most=10)
    assert policy.calls == 2


def test_a_cost_function_sees_only_points_that_can_run():
    space, calls = TreeSpace(MIXED), []

    def cost(params):
        calls.append(dict(params))
        return mixed_cost(params)

    drive(bw.Study(MIXED, budget=60, cost=cost, seed=0), mixed_loss, cost=None)
    assert len(calls) > 1000
    assert all(repr(space.check(params).params) == repr(params) for params in calls)


def test_a_mixed_space_is_searched_far_better_than_at_random():
    def result(policy, seed):
        study = bw.Study(MIXED, budget=150, policy=policy, seed=seed)
        drive(study, mixed_loss, mixed_cost)
        return study.best.value

    assert (
        np.median([result("pbgi", seed) for seed in range(5)])
        < np.median([result("random", seed) for seed in range(5)]) / 5
    )
