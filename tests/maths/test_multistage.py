"""The multi-stage index against quadrature, and against dynamic programming over whole problems."""

import itertools
from functools import cache

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import boxwise as bw
from boxwise.maths.multistage import index_offsets


def test_published_values():
    assert bw.multistage_index(0, [0.8, 0.6], [0.05, 0.05]) == pytest.approx(1.09229, abs=1e-5)
    assert bw.multistage_index(0, [0.5] * 4, [0.025] * 4) == pytest.approx(1.1631, abs=1e-4)


@pytest.mark.parametrize("cost", [1e-12, 1e-3, 0.4, 50])
def test_one_stage_is_the_plain_index_however_it_is_computed(cost):
    plain = bw.gittins_index(0.3, 2.0, cost)
    assert bw.multistage_index(0.3, [2.0], [cost]) == plain
    assert 0.3 - index_offsets(np.array([[2.0]]), np.array([[cost]]), 1025)[0] == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_two_stages_against_quadrature(seed):
    rng = np.random.default_rng(seed)
    (s0, s1), (k0, k1) = rng.uniform(0.05, 1, 2), 10 ** rng.uniform(-8 if seed % 2 else -2, 0, 2)

    def second(u):
        return s1 * stats.norm.pdf(u / s1) + u * stats.norm.cdf(u / s1) - k1

    go_on = optimize.brentq(second, -20, 20)

    def first(u):
        lowest = (go_on - u) / s0
        span = max(lowest, -9), max(lowest, 0) + 9
        return integrate.quad(lambda z: second(u + s0 * z) * stats.norm.pdf(z), *span, epsabs=0, epsrel=1e-6)[0] - k0

    assert bw.multistage_index(0, [s0, s1], [k0, k1]) == pytest.approx(-optimize.brentq(first, -9, 9), abs=3e-4)


@pytest.mark.parametrize("seed", range(4))
def test_following_the_index_is_optimal_among_markov_chains(seed):
    """Two chains of two stages, each cut into equally likely outcomes, solved over all joint states."""
    rng = np.random.default_rng(seed)
    means, sds, costs = rng.normal(0, 0.2, 2), rng.uniform(0.2, 1, (2, 2)), rng.uniform(0.02, 0.2, (2, 2))
    moves = np.diff(-stats.norm.pdf(stats.norm.ppf(np.linspace(0, 1, 10)))) * 9
    moves /= moves.std()
    premium = {(i, t): bw.multistage_index(0, sds[i, t:], costs[i, t:]) for i in (0, 1) for t in (0, 1)}

    def solve(choose):
        @cache
        def value(state):
            def advancing(i):
                stage, mean = state[i]
                if stage == 2:
                    return mean
                after = [(*state[:i], (stage + 1, mean + sds[i, stage] * z), *state[i + 1 :]) for z in moves]
                return np.mean([value(one) for one in after]) - costs[i, stage]

            return choose(state, advancing)

        return value(((0, means[0]), (0, means[1])))

    def by(bonus):
        return lambda state, advancing: advancing(
            max((0, 1), key=lambda i: state[i][1] + bonus.get((i, state[i][0]), 0))
        )

    optimal = solve(lambda state, advancing: max(advancing(0), advancing(1)))
    assert optimal - 2e-3 < solve(by(premium)) <= optimal + 1e-12
    assert solve(by({})) < optimal - 5e-3  # going by the mean alone is worse


def test_it_lies_between_paying_for_everything_and_paying_for_the_first_stage():
    rng = np.random.default_rng(0)
    for stages, scale in itertools.product([2, 5, 12], [1e-6, 0.05, 30]):
        sds, costs = rng.uniform(0, 1, stages), scale * rng.uniform(0.1, 1, stages)
        whole, first = bw.gittins_index(1, np.linalg.norm(sds), [costs.sum(), costs[0]])
        assert whole - 1e-3 <= bw.multistage_index(1, sds, costs) <= first


def test_the_coarse_grid_of_a_decision_is_close_and_ignores_padding():
    rng = np.random.default_rng(1)
    sds, costs = rng.uniform(0, 1, (10, 6)), 10 ** rng.uniform(-4, -1, (10, 1)) * 2.0 ** np.arange(6)
    exact = [-bw.multistage_index(0, *row) for row in zip(sds, costs, strict=True)]
    padded = [np.pad(part, ((0, 0), (0, 2))) for part in (sds, costs)]
    assert index_offsets(*padded, 64) == pytest.approx(exact, abs=0.03)


def test_degenerate_stages_and_bad_arguments():
    assert bw.multistage_index([0, 1], [0, 0], [1, 2]).tolist() == [-3, -2]
    assert bw.multistage_index(0, [1, 1], [0, 1]) == np.inf
    assert bw.multistage_index(0, [0, 1], [0.1, 0.2]) == pytest.approx(bw.gittins_index(0, 1, 0.3), abs=1e-4)
    assert bw.multistage_index(0, [1, 0], [0.1, 0.2]) == pytest.approx(bw.gittins_index(-0.2, 1, 0.1), abs=1e-4)
    with pytest.raises(bw.InputError, match="one of each for every stage"):
        bw.multistage_index(0, [1, 1], [1])
    with pytest.raises(bw.InputError, match=r"cost is -1\.0"):
        bw.multistage_index(0, [1, 1], [1, -1])
