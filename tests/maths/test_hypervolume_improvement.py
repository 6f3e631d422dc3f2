"""Expected hypervolume improvement and its Gittins index, against sampling and the formulas for one objective."""

import moocore
import numpy as np
import pytest
from scipy.stats import norm, qmc

from boxwise.maths.formulas import gittins, log_expected_improvement
from boxwise.maths.hypervolume_improvement import Axis, OpenRegion, highest_index


def length(levels):
    """A bent scale, as an output warp gives. The reference is at level 0."""
    return np.where(levels < 1, np.expm1(np.minimum(levels, 1)), np.e * levels - 1)


def region_of(front):
    knots = [np.unique([*np.linspace(0, 1, 40), *levels, 2, 3]) for levels in front.T]
    return OpenRegion(front, [Axis(one[:-1], np.diff(length(one)) / np.diff(one)) for one in knots])


def case(k):
    rng = np.random.default_rng(k)
    front = np.abs(rng.normal(size=(8, k)))
    return front / np.linalg.norm(front, axis=1)[:, None], rng.uniform(0.3, 0.9, (2, k)), rng.uniform(0.1, 0.4, (2, k))


def sampled_improvements(front, mean, sd):
    draws = length(mean + sd * norm.ppf(qmc.Sobol(len(mean), seed=0).random(2048)))
    volume, points = moocore.Hypervolume(np.zeros(len(mean)), maximise=True), length(front)
    return np.array([volume(np.vstack([points, draw])) for draw in draws]) - volume(points)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_expected_improvement_and_its_probability_agree_with_sampling(k):
    front, mean, sd = case(k)
    region, gains = region_of(front), sampled_improvements(front, mean[0], sd[0])
    assert np.exp(region.log_expected_improvement(mean, sd).value[0]) == pytest.approx(gains.mean(), rel=0.02)
    assert region.probability_of_improvement(mean, sd)[0] == pytest.approx((gains > 1e-12).mean(), abs=0.015)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("behind", [0, 2])
def test_the_gradient_agrees_with_finite_differences_also_far_behind_the_front(k, behind):
    front, mean, sd = case(k)
    log_ehvi, mean = region_of(front).log_expected_improvement, mean - behind
    found = log_ehvi(mean, sd, gradient=True)
    for j, step in enumerate(1e-6 * np.eye(k)):
        by_mean = (log_ehvi(mean + step, sd).value - log_ehvi(mean - step, sd).value) / 2e-6
        by_sd = (log_ehvi(mean, sd + step).value - log_ehvi(mean, sd - step).value) / 2e-6
        assert [*found.by_mean[:, j], *found.by_sd[:, j]] == pytest.approx([*by_mean, *by_sd], rel=1e-4)


@pytest.mark.parametrize("cost", [1e-3, 0.5])
def test_at_the_highest_index_the_best_option_just_pays_its_cost(cost):
    front, mean, sd = case(2)
    log_ehvi, costs = region_of(front).log_expected_improvement, np.array([cost, 2 * cost])
    shift = highest_index(lambda by, options: log_ehvi(mean[options] - by, sd[options]).value, np.log(costs))
    gains = [sampled_improvements(front, one - shift, spread).mean() for one, spread in zip(mean, sd, strict=True)]
    assert (gains / costs).max() == pytest.approx(1, rel=0.1)


def test_one_objective_gives_expected_improvement_and_the_gittins_index():
    rng, best = np.random.default_rng(0), 0.7
    mean, sd, log_cost = rng.normal(size=(50, 1)), rng.uniform(0.2, 1, (50, 1)), rng.normal(-4, 1, 50)
    log_ehvi = OpenRegion(np.array([[best], [0.2]]), [Axis(np.array([0, best]), np.ones(2))]).log_expected_improvement
    assert log_ehvi(mean, sd).value == pytest.approx(log_expected_improvement(mean[:, 0], sd[:, 0], best).value)
    shift = highest_index(lambda by, options: log_ehvi(mean[options] - by, sd[options]).value, log_cost)
    assert best + shift == pytest.approx(gittins(mean[:, 0], sd[:, 0], log_cost).value.max(), rel=2e-3)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_dominated_volume_agrees_with_moocore(k):
    front = case(k)[0]
    expected = moocore.hypervolume(length(front), ref=np.zeros(k), maximise=True)
    assert region_of(front).dominated_volume() == pytest.approx(expected)
    assert region_of(front[:0]).dominated_volume() == 0
