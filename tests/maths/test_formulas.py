import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

import boxwise as bw
from boxwise.maths import formulas
from boxwise.maths.numerics import normal_tail


def exact_h(z):
    return mpmath.npdf(z) + z * mpmath.ncdf(z)


@pytest.mark.parametrize("z", [-1e6, -2e3, -999, -40, -5, -1, 0, 1e-3, 3, 19.9, 21, 1e8])
def test_log_h_matches_high_precision(z):
    with mpmath.workdps(60):
        expected = float(mpmath.log(exact_h(mpmath.mpf(z))))
    assert normal_tail(np.array([float(z)])).log_h[0] == pytest.approx(expected, rel=1e-13, abs=1e-13)


def test_index_is_accurate_far_into_the_tails():
    costs = np.concatenate([10.0 ** np.linspace(-300, -2, 60), np.geomspace(0.01, 50, 80), [1e6]])
    with mpmath.workdps(60):
        for cost, index in zip(costs, bw.gittins_index(0, 1, costs), strict=True):
            z = -mpmath.mpf(index)
            newton_step = (mpmath.log(exact_h(z)) - mpmath.log(cost)) * exact_h(z) / mpmath.ncdf(z)
            assert abs(newton_step) < 1e-10 * max(1, abs(index))


def test_index_solves_its_equation_by_quadrature():
    rng = np.random.default_rng(0)
    for mean, sd, cost in zip(rng.normal(0, 5, 8), rng.lognormal(size=8), rng.lognormal(-2, 2, 8), strict=True):
        index = bw.gittins_index(mean, sd, cost)
        gain = integrate.quad(stats.norm(mean, sd).sf, index, mean + 12 * sd)[0]
        assert gain == pytest.approx(cost, rel=1e-7)


def test_index_limits_and_shapes():
    assert bw.gittins_index(2, 0, 0.5) == 1.5
    assert bw.gittins_index(2, 0, 0) == 2
    assert bw.gittins_index(2, 1, 0) == np.inf
    assert bw.gittins_index(0, 1e-300, 1e300) == pytest.approx(-1e300)
    assert 52 < bw.gittins_index(0, 1e300, 1e-300) / 1e300 < 53
    assert isinstance(bw.gittins_index(0, 1, 0.1), float)
    assert bw.gittins_index(np.zeros((3, 1)), [1, 2], 0.1).shape == (3, 2)
    assert bw.gittins_index([], [], []).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0, -1, 1), "sd is -1"), ((0, 1, [1, -2]), "cost is -2"), ((np.nan, 1, 1), "mean is nan")],
)
def test_index_names_a_bad_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        bw.gittins_index(*arguments)


def test_index_beats_the_best_exactly_when_the_gain_is_worth_the_cost():
    rng = np.random.default_rng(1)
    mean, sd, log_cost = rng.normal(size=2000), rng.lognormal(size=2000), rng.normal(-2, 2, 2000)
    worthwhile = formulas.log_improvement_per_cost(mean, sd, log_cost, best=0.7).value > 0
    assert 200 < worthwhile.sum() < 1800
    assert np.array_equal(formulas.gittins(mean, sd, log_cost).value > 0.7, worthwhile)


@pytest.mark.parametrize(
    "formula", [formulas.gittins, lambda *inputs: formulas.log_improvement_per_cost(*inputs, best=1.0)]
)
@pytest.mark.parametrize("which", range(3))
def test_partials_match_finite_differences(formula, which):
    inputs = np.array([[0.3, -30, 2, 0, 40], [0.7, 0.5, 3, 0.1, 1], [np.log(0.01), -200, 0, 3, -5]])
    step = 1e-5 * np.eye(3)[which][:, None]
    expected = (formula(*(inputs + step)).value - formula(*(inputs - step)).value) / 2e-5
    assert np.broadcast_to(formula(*inputs)[1 + which], 5) == pytest.approx(expected, rel=1e-4, abs=1e-7)


def test_the_index_of_a_cost_beyond_the_largest_float_is_finite_and_lowest():
    values = formulas.gittins(np.zeros(2), np.ones(2), np.array([50.0, 5000.0])).value
    assert np.isfinite(values).all()
    assert values[1] < values[0]
