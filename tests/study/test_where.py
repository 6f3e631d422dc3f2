import numpy as np
import pytest

import boxwise as bw
from boxwise.acquisition.optimize import OptimizerEffort, maximize
from boxwise.maths.numerics import Scores
from boxwise.models.gp.means import QuadraticMean
from boxwise.models.gp.region_mean import RegionMean
from boxwise.spaces.tree import TreeSpace
from boxwise.spaces.where import region_shape
from boxwise.study.registry import REGISTRY
from tests.spaces.test_where import ABC, region_of, shares

MIXTURE = ["a + b + c == 1", "count(a, b, c) <= 2"]


def loss(params):
    return sum((value - 0.6 / (1 + i)) ** 2 for i, value in enumerate(params.values()))


def run(study, count):
    for _ in range(count):
        study.tell(trial := study.ask(), loss(trial.params), cost=1)
    return [trial.params for trial in study.trials[-count:]]


def is_mixture(params):
    return abs(sum(params.values()) - 1) < 1e-12 and 0 in params.values()


def test_the_optimizer_reaches_the_optimum_on_a_face_of_the_region():
    space, total, _ = shares(20)
    region, rng, target = region_of(space, f"{total} == 1"), np.random.default_rng(0), np.zeros(20)
    target[:3] = 0.7, 0.5, 0.4

    def score(points, gradient):
        return Scores(-((points - target) ** 2).sum(axis=1), 2 * (target - points))

    points = region.sample(rng, 50)
    best = maximize(score, region, points, score(points, False).values, np.ones(20), OptimizerEffort(4, 3, 6), rng)
    assert best.point == pytest.approx(np.maximum(target - 0.2, 0), abs=1e-3)


@pytest.mark.parametrize(
    "policy",
    [
        name if name in ("pbgi", "random", "sobol", "grid") else pytest.param(name, marks=pytest.mark.slow)
        for name in REGISTRY["policy"]
    ],
)
def test_every_policy_stays_in_the_region(policy):
    settings = {"fidelity": {"c": 1.0}} if policy in ("boca", "mf-mes") else {}
    where = ["a + b == 1"] if settings else MIXTURE
    if policy in ("asha", "hyperband"):
        settings["steps"] = 3
    study = bw.Study(ABC, where=where, policy=policy, budget=40, seed=0, **settings)
    for _ in range(8):
        trial = study.ask()
        count = trial.until - trial.step if trial.steps else None
        study.tell(trial, [loss(trial.params)] * count if count else loss(trial.params), cost=1)
        assert is_mixture(trial.params | ({"c": 0} if "fidelity" in settings else {}))


def test_runs_with_steps_the_stop_and_the_forecast_stay_in_the_region():
    def curve(params):
        for step in (1, 2, 3):
            yield bw.Result(loss(params) + 1 / step, cost=1)

    study = bw.minimize(curve, ABC, where=MIXTURE, steps=3, budget=20, seed=0, progress=False)
    assert len(study.trials) > 4
    assert all(is_mixture(trial.params) for trial in study.trials)
    # The loss falls steeply outside the region, which is no reason to go on.
    study = bw.Study(ABC, where="a + b + c <= 1", min_gain_per_cost=0.01, seed=0)
    study.optimize(lambda p: bw.Result(3 - p["a"] - p["b"] / 2 - p["c"] / 5, cost=1), n_trials=40, progress=False)
    assert (study.stop_reason.kind, study.best.value) == ("gain", pytest.approx(2))
    assert study.forecast(10).gain < 0.05


def test_formulas_are_stored_and_a_function_is_given_again(db):
    def small_a(params):
        return params["a"] < 0.5

    whole = run(bw.Study(ABC, where=[*MIXTURE, small_a], seed=0), 6)
    with bw.Study(ABC, where=[*MIXTURE, small_a], seed=0, storage=db) as study:
        run(study, 4)
    with bw.load(db) as study, pytest.raises(bw.InputError, match="pass it again as where="):
        study.ask()
    with bw.load(db, where=small_a) as study:
        assert run(study, 2) == whole[4:]
        assert all(is_mixture(params) and small_a(params) for params in whole)
        study.configure(where="a >= 0.9")
    with bw.load(db) as study:
        assert run(study, 1)[0]["a"] >= 0.9
        with pytest.raises(bw.InputError, match="cannot hold"):
            study.reshape(ABC | {"a": bw.Float(0, 0.5)})
        study.configure(where=[])
        study.reshape(ABC | {"a": bw.Float(0, 0.5)})


def test_fixed_and_enqueued_values_are_completed_within_the_region():
    study = bw.Study(ABC, where="a + b + c == 1", seed=0)
    run(study, 4)
    params = study.ask(fixed={"a": 1 / 3}).params
    assert (params["a"], sum(params.values())) == pytest.approx((1 / 3, 1), abs=1e-12)
    batch = study.ask_batch(3, same=["b"])
    assert len({trial.params["b"] for trial in batch}) == 1
    study.enqueue({"a": 0.8})
    assert study.ask().params == {"a": 0.8, "b": 0.1, "c": 0.1}
    with pytest.raises(bw.InputError, match=r"cannot hold with a=0.8, b=0.7; fix other values"):
        study.ask(fixed={"a": 0.8, "b": 0.7})
    with pytest.raises(bw.InputError, match=r"where 'a \+ b \+ c == 1' rules out"):
        study.enqueue({"a": 0.8, "b": 0.7})


def test_a_result_from_outside_the_region_is_kept_but_cannot_be_the_best():
    study = bw.Study(ABC, where=MIXTURE, seed=0)
    study.add({"a": 0.6, "b": 0.3, "c": 0.2}, 0.0, cost=1)
    assert study.best is None
    assert all(map(is_mixture, run(study, 4)))
    assert is_mixture(study.best.params)
    assert "0 in trial 0, which `where` rules out" in study.summary()


def test_a_rounded_or_weighed_mixture_can_be_the_best():
    study = bw.Study(ABC, where=MIXTURE, seed=0)
    study.add({"a": 0.333, "b": 0.666, "c": 0}, 2.0, cost=1)
    assert study.best.number == 0
    study.enqueue({"a": 0.5, "b": 0.5, "c": 0})
    study.tell(study.ask(), 1.0, cost=1, params={"a": 0.53})
    assert study.best.number == 1


def test_the_best_meets_the_formulas_as_they_are_now(tmp_path):
    with bw.Study(ABC, storage=(db := tmp_path / "study.db")) as study:
        for a in (0.9, 0.501, 0.2):
            study.add({"a": a, "b": 0, "c": 0}, -a, cost=1)
    for where, best in (("a + b <= 0.5", 0.2), (None, 0.2), ("a + b <= 0.6", 0.501), ([], 0.9)):
        with bw.Study(ABC, storage=db, where=where) as study:
            assert study.best.params["a"] == best


@pytest.mark.parametrize("kind", ["pool", "grid"])
def test_a_finite_region_is_exhausted_after_its_last_point(kind):
    rows = [{"a": a, "b": b} for a in range(5) for b in range(5)]
    space = bw.Pool(rows) if kind == "pool" else {"a": bw.Int(0, 10**4), "b": bw.Int(0, 10**4)}
    study = bw.Study(space, where="a + b == 3", seed=0)
    assert sorted(params["a"] for params in run(study, 4)) == [0, 1, 2, 3]
    assert (study.ask(), study.stop_reason.kind) == (None, "exhausted")
    with pytest.raises(bw.InputError, match=r"no row of the pool|cannot hold"):
        bw.Study(space, where="a + b < 0")


@pytest.mark.parametrize(
    "allows",
    [lambda p: sum(p.values()) <= 1, lambda p: sum(value > 0 for value in p.values()) <= 2],
    ids=["sum", "count"],
)
def test_a_function_that_rejects_nearly_every_point_is_searched(allows):
    found = run(bw.Study(shares(12)[0], where=allows, seed=0), 4)
    assert all(map(allows, found))
    assert max(sum(params.values()) for params in found) > 0.5


def test_a_tiny_non_linear_region_is_searched():
    space = shares(6)[0]
    ball = " + ".join(f"({name} - 0.3)^2" for name in space) + " <= 0.02^2"
    for params in run(bw.Study(space, where=ball, seed=0), 4):
        assert np.linalg.norm(np.array(list(params.values())) - 0.3) <= 0.02


def test_a_region_that_is_not_found_is_not_called_exhausted():
    study = bw.Study({"x": bw.Float(0, 1)}, where=lambda params: False)
    assert (study.ask(), study.stop_reason.kind) == (None, "where")


def test_the_first_trials_of_a_mixture_are_not_its_corners():
    space, total, _ = shares(20)
    largest = [max(params.values()) for params in run(bw.Study(space, where=f"{total} == 1", seed=0), 7)]
    assert max(largest[:3]) < 0.35
    assert np.median(largest[3:]) < 0.6  # the model's first choices


def test_a_mixture_is_as_narrow_as_a_dirichlet_and_other_parameters_are_not():
    space, total, _ = shares(10)
    centre, narrowing = region_shape([f"{total} == 1"], TreeSpace(space | {"heat": bw.Float(20, 80)}))
    assert centre == pytest.approx([0.1] * 10 + [0.5], abs=0.03)
    assert (narrowing[:10].mean(), narrowing[10]) == pytest.approx((1100 / 9 / 12, 1), rel=0.1)


def test_the_gradient_of_the_mean_in_a_region():
    mean = RegionMean(QuadraticMean(TreeSpace(ABC).layout), np.array([0.1, 0.3, 0.5]), np.array([30.0, 4.0, 1.0]))
    point, steps = np.array([[0.6, 0.2, 0.7]]), 1e-6 * np.eye(3)
    assert mean.gradient(point)[0] == pytest.approx((mean(point + steps) - mean(point - steps)) / 2e-6)


def test_a_warm_start_from_outside_the_region_begins_at_the_nearest_allowed_point():
    earlier = bw.Study(ABC, seed=0)
    earlier.add({"a": 0.6, "b": 0.3, "c": 0.2}, 0.0, cost=1)
    run(earlier, 7)
    first = bw.Study(ABC, where="a + b + c == 0.8", warm_start=earlier, seed=0).ask().params
    assert list(first.values()) == pytest.approx([0.5, 0.2, 0.1], abs=1e-4)
