import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize

import boxwise as bw
from boxwise.maths.polytopes import project
from boxwise.spaces import LocalSampling, TreeSpace
from boxwise.spaces.where import Where

ABC = {name: bw.Float(0, 1) for name in "abc"}
MIXED = {
    "a": bw.Float(0, 1),
    "n": bw.Int(1, 9),
    "opt": bw.Choice(["adam", "sgd", "lion"]),
    "momentum": bw.Float(0, 1, when={"opt": "sgd"}),
    "flow rate": bw.Float(0, 1),
    "model.depth": bw.Choice([2, 4, None]),
}


def shares(count, parameter=None):
    space = {f"w{i}": parameter or bw.Float(0, 1) for i in range(count)}
    return space, " + ".join(space), f"count({', '.join(space)})"


def region_of(space, *formulas, **fixed):
    return Where(formulas, TreeSpace(space)).region(fixed)


def drawn(region, count=2000):
    params = region.decode(region.sample(np.random.default_rng(0), count))
    assert len(params) > 0.95 * count  # nothing is found by rejection
    return np.array([list(one.values()) for one in params])


@pytest.mark.parametrize(("relation", "parts"), [("==", 20), ("<=", 21)])
def test_a_mixture_has_the_moments_of_a_dirichlet(relation, parts):
    space, total, _ = shares(20)
    values = drawn(region_of(space, f"{total} {relation} 1"))
    assert values.mean(axis=0) == pytest.approx(1 / parts, rel=0.15)
    assert values.var() == pytest.approx((parts - 1) / (parts**2 * (parts + 1)), rel=0.06)
    assert values.max(axis=1).mean() == pytest.approx(sum(1 / k for k in range(1, parts + 1)) / parts, rel=0.05)
    assert (values == values.round(5)).all()


def test_an_order_has_the_means_of_order_statistics():
    space, _, _ = shares(8)
    assert drawn(region_of(space, " <= ".join(space))).mean(axis=0) == pytest.approx(np.arange(1, 9) / 9, abs=0.02)


@pytest.mark.parametrize(("relation", "parts"), [("==", 3), ("<=", 4)])
def test_a_sparse_mixture_is_uniform_on_its_faces(relation, parts):
    space, total, count = shares(12)
    values = drawn(region_of(space, f"{total} {relation} 1", f"{count} <= 3"))
    assert (values > 0).sum(axis=1).max() == 3
    assert (values > 0).mean(axis=0) == pytest.approx(0.25, abs=0.04)
    assert values[values > 0].mean() == pytest.approx(1 / parts, rel=0.05)
    assert values[values > 0].var() == pytest.approx((parts - 1) / (parts**2 * (parts + 1)), rel=0.08)


def test_log_scales_stay_log_uniform():
    space = {name: bw.Float(1e-6, 1, log=True) for name in "abc"}
    box = 10 ** np.random.default_rng(1).uniform(-6, 0, (200_000, 3))
    expected = np.log10(box[(box[:, 0] >= 50 * box[:, 1] + box[:, 2]) & (box.sum(axis=1) <= 0.01)])
    values = np.log10(drawn(region_of(space, "a >= 50 * b + c", "a + b + c <= 0.01")))
    assert values.mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=0.1)
    assert values.std(axis=0) == pytest.approx(expected.std(axis=0), abs=0.1)


def test_a_projection_agrees_with_a_general_solver():
    rng = np.random.default_rng(0)
    matrix, points, weights = rng.normal(size=(3, 7)), rng.normal(size=(6, 7)) * 2, rng.uniform(0.1, 5, (6, 7))
    found = project(matrix, points, np.full((6, 7), -0.3), np.ones((6, 7)), weights)
    for x, point, weight in zip(found, points, weights, strict=True):
        expected = minimize(
            lambda x, point=point, weight=weight: ((x - point) ** 2 / weight).sum(),
            np.zeros(7),
            bounds=[(-0.3, 1)] * 7,
            constraints={"type": "eq", "fun": lambda x: matrix @ x},
            tol=1e-12,
        )
        assert x == pytest.approx(expected.x, abs=1e-4)


def test_a_discrete_region_is_listed_and_sampled_as_brute_force_finds_it():
    space = {"a": bw.Int(0, 12), "b": bw.Float(0, 3, step=0.5), "c": bw.Ordinal([0, 1, 4, 9]), "d": bw.Int(0, 12)}
    region = region_of(space, "a + 2 * b + c + d == 12", "count(a, b, c, d) <= 3", "a > c")
    expected = {
        (a, b / 2, c, d)
        for a, b, c, d in itertools.product(range(13), range(7), [0, 1, 4, 9], range(13))
        if a + b + c + d == 12 and 0 in (a, b, c, d) and a > c
    }
    assert {tuple(one.values()) for one in region.decode(region.all_points(500))} == expected
    assert {tuple(one.values()) for one in region.decode(region.sample(np.random.default_rng(0), 9000))} == expected


def test_a_small_region_of_a_vast_grid_is_listed():
    space, total, _ = shares(10, bw.Int(0, 100))
    assert len(region_of(space, f"{total} == 3").all_points(500)) == math.comb(12, 3)


CASES = {
    "weights": (
        ABC,
        ["0.37 * a + 0.21 * b + c / 3 == 0.3"],
        lambda a, b, c: abs(0.37 * a + 0.21 * b + c / 3 - 0.3) < 1e-11,
    ),
    "two equalities": (
        ABC,
        ["a + b + c == 1", "a == 3 * b"],
        lambda a, b, c: abs(a + b + c - 1) + abs(a - 3 * b) < 1e-11,
    ),
    "implied equality": (ABC, ["a + b <= 1", "a + b >= 1"], lambda a, b, c: abs(a + b - 1) < 1e-11),
    "strict": (ABC, ["a < b < c < 0.01"], lambda a, b, c: a < b < c < 0.01),
    "ratio": (ABC, ["a / (a + b) == 0.25"], lambda a, b, c: abs(a / (a + b) - 0.25) < 1e-11),
    "either": (ABC, ["(a > 0) + (b > 0) <= 1", "b * c == 0"], lambda a, b, c: a * b == b * c == 0),
    "exactly two": (
        ABC,
        ["count(a, b, c) == 2", "a + b + c == 1"],
        lambda *v: v.count(0) == 1 and abs(sum(v) - 1) < 1e-11,
    ),
    "mixed": (
        {"a": bw.Int(0, 100), "b": bw.Float(0, 50, step=2.5), "c": bw.Float(1e-3, 10, log=True)},
        ["a + b + c == 100"],
        lambda a, b, c: abs(a + b + c - 100) < 1e-9 and type(a) is int and b % 2.5 == 0,
    ),
    "inactive": (
        {"a": bw.Float(0, 1), "b": bw.Choice(["x", "y"]), "c": bw.Float(0.2, 1, when={"b": "y"})},
        ["a + c == 0.9", "c >= 2 * a"],
        lambda a, b, c=None: a == 0.9 if c is None else abs(a + c - 0.9) < 1e-11 and c >= 2 * a,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_decoded_values_satisfy_the_formulas_with_few_rejections(case):
    space, formulas, holds = CASES[case]
    region, rng = region_of(space, *formulas), np.random.default_rng(0)
    near = LocalSampling(region.known_points[:3], 100, np.ones(3))
    params = region.decode(region.sample(rng, 100, near))
    assert len(params) >= 170
    assert all(holds(**one) if case == "inactive" else holds(*one.values()) for one in params)
    assert all(space[name].contains(value) for one in params for name, value in one.items())


@pytest.mark.parametrize(
    ("formula", "params", "holds"),
    [
        ("a + {flow rate} == 0.3", {"a": 0.1, "flow rate": 0.2}, True),
        ("a + {flow rate} > 0.3", {"a": 0.1, "flow rate": 0.2}, False),
        ("1 < n <= 4 and n % 2 == 0", {"n": 4}, True),
        ("1 < n <= 4", {"n": 5}, False),
        ("opt in ('adam', 'lion') or n^2 < 9", {"opt": "sgd", "n": 3}, False),
        ("not (opt == 'sgd' and n > 2)", {"opt": "adam", "n": 3}, True),
        ("momentum >= 0.5", {}, True),
        ("a + momentum >= 0.5", {"a": 0.2}, False),
        ("n > 5 or momentum > 0.5", {"n": 1}, False),
        ("model.depth == None or model.depth < n", {"model.depth": None, "n": 1}, True),
        ("model.depth < n", {"model.depth": None, "n": 1}, False),
        ("n / a > 1", {"a": 0.0, "n": 1}, False),
        ("9^9^9^n > 1", {"n": 9}, False),
    ],
)
def test_what_a_formula_means(formula, params, holds):
    assert (Where([formula], TreeSpace(MIXED)).broken_by(params) is None) == holds


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("a + momentun <= 1", "unknown name 'momentun'; did you mean 'momentum'"),
        ("a + n = 2", "single =; write =="),
        ("a + n", "compares nothing"),
        ("", "cannot be read"),
        ("1 < 2", "names no parameter"),
        ("flow rate < 1", r"write \{flow rate\}"),
        ("opt == sgd", "needs quotes"),
        ("opt == 'sdg'", "opt = 'sdg'"),
        ("opt + 1 < 2", "uses opt as a number"),
        ("log(a) < 0", "write ln or log10"),
        ("__import__('os') == 1", "unknown function"),
        ("[a][0] < 1", "cannot be read"),
        ("(" * 900 + "a", "cannot be read"),
        ("a" + " + a" * 3000 + " < 1", "over 10,000 characters"),
        ([f"a < {i}" for i in range(101)], "at most 100"),
        ([min, max], "2 functions"),
        (3, "where is 3"),
        ("a * n == 2", "non-linear equality"),
        (["n < 8", "a >= 0.6", "a + {flow rate} <= 0.5"], r"'a >= 0.6' and 'a \+ \{flow rate\} <= 0.5' cannot hold"),
        (["a < 0.5", "a >= 0.5"], "cannot hold together"),
        ("2 * n == 7", "where '2 . n == 7' cannot hold within"),
        (["a + {flow rate} >= 1.5", "count(a, {flow rate}) <= 1"], "cannot hold together"),
        ("a^2 > 2", "no params within the parameters' ranges were found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_formula_is_refused_before_a_file_is_created(where, message, tmp_path):
    with pytest.raises(bw.InputError, match=message):
        bw.Study(MIXED, where=where, storage=tmp_path / "study.db")
    assert not list(tmp_path.iterdir())
