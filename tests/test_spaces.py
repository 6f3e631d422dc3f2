import itertools
import json
import re

import numpy as np
import pytest
from problems import GRID, MIXED, SQUARE, bowl, distinct, drive

import boxwise as bw
from boxwise.spaces import Near, Tree, space_from_json
from boxwise.spaces.base import keys_of

NESTED = {
    "depth": bw.Int(1, 3, when={"kind": ["tree", "forest"]}),
    "kind": bw.Choice(["linear", "tree", "forest"]),
    "prune": bw.Choice([True, False], when={"depth": 3}),
    "layers": bw.Choice([(8,), (8, 8)], when={"kind": "linear"}),
}
AWKWARD = {
    "tiny": bw.Float(1e-40, 1e-30, log=True),
    "huge": bw.Float(-1e30, 1e30),
    "narrow": bw.Float(1e9, 1e9 + 1),
    "thirds": bw.Float(1 / 3, 2 / 3),
    "log_step": bw.Float(0.5, 100, log=True, step=0.5),
    "short_step": bw.Int(0, 10, step=4),
    "wide": bw.Int(1, 10**12, log=True),
    "fixed": bw.Int(3, 3),
    "odd": bw.Choice([None, True, 1, "1", {"a": [1]}]),
}
SPACES = [Tree(MIXED), Tree(NESTED), Tree(AWKWARD), bw.Pool(GRID), bw.Pool([{"a": "x", "b": None}, {"a": "y", "b": 2}])]


@pytest.mark.parametrize("space", SPACES)
def test_every_point_that_a_space_offers_can_run_and_round_trips(space):
    rng = np.random.default_rng(0)
    spread = space.sample(rng, 50)
    near = Near(space.features(spread[:3]), 60, np.ones(len(space.layout.nominal)))
    points = np.vstack([space.sample(rng, 20, near), *(space.neighbours(rng, point) for point in spread[:5])])
    params, rows = space.decode(points), space.rows(points)
    reopened = space_from_json(json.loads(json.dumps(space.to_json())))
    assert [tuple(space.check(one)) for one in params] == list(zip(params, rows, strict=True))
    assert [reopened.restore(one) for one in json.loads(json.dumps(params))] == params == reopened.decode(points)
    assert keys_of(space.locate(params, rows)) == keys_of(points)
    assert space.encode(params) == pytest.approx(space.features(points), abs=1e-9)


def drawn(parameter, count=20000):
    space = Tree({"p": parameter})
    return [params["p"] for params in space.decode(space.sample(np.random.default_rng(0), count))]


def test_stepped_values_are_clean_and_reach_both_ends():
    assert {repr(value) for value in drawn(bw.Float(0, 1, step=0.1))} == {f"{i / 10:.1f}" for i in range(11)}
    assert set(drawn(bw.Float(-0.15, 0.3, step=0.15))) == {-0.15, 0.0, 0.15, 0.3}
    whole = drawn(bw.Int(1, 1024, log=True), 100_000)
    assert {type(value) for value in whole} == {int}
    assert (min(whole), max(whole)) == (1, 1024)
    assert 15 < np.median(whole) < 35
    powers = drawn(bw.Ordinal(2 ** np.arange(5)))
    assert {(type(value), value) for value in powers} == {(int, 2**k) for k in range(5)}


def test_end_values_get_a_full_share():
    assert np.bincount(drawn(bw.Int(0, 3))) / 20000 == pytest.approx([0.25] * 4, abs=0.02)


def test_continuous_values_are_short_and_bounds_are_reached_exactly():
    assert max(len(repr(value)) for value in drawn(bw.Float(1e-5, 0.1, log=True))) <= 11
    study = bw.Study({"a": bw.Float(1 / 3, 0.7), "b": bw.Float(1e-5, 0.3, log=True)}, seed=0)
    drive(study, lambda params: params["a"] - np.log(params["b"]) / 10, most=20)
    assert study.best.params == {"a": 1 / 3, "b": 0.3}


def test_a_conditional_space_is_exhausted_after_each_real_point_once():
    study = bw.Study(NESTED, seed=0)
    suggested = drive(study, lambda params: len(repr(params)))
    expected = [{"kind": "linear", "layers": layers} for layers in [(8,), (8, 8)]]
    for kind in ("tree", "forest"):
        expected += [{"depth": depth, "kind": kind} for depth in (1, 2)]
        expected += [{"depth": 3, "kind": kind, "prune": prune} for prune in (True, False)]
    assert sorted(map(repr, suggested)) == sorted(map(repr, expected))
    assert study.stop_reason.kind == "exhausted"


@pytest.mark.parametrize("tell", [True, False])
def test_twelve_points_asked_for_twenty_times(tell):
    study, suggested = bw.Study({"a": bw.Int(1, 4), "b": bw.Choice(["x", "y", "z"])}, seed=0), []
    for _ in range(20):
        if trial := study.ask():
            suggested.append(trial.params)
            if tell:
                study.tell(trial, trial.params["a"], cost=1)
    assert len(suggested) == distinct(suggested) == 12
    assert ("exhausted" in study.stop_reason) if tell else study.stop_reason is None


def test_the_last_points_of_a_large_grid_are_found():
    study = bw.Study({"a": bw.Int(1, 60), "b": bw.Int(1, 50)}, seed=0, policy="random")
    left = {(7, 7), (60, 1)}
    for a, b in set(itertools.product(range(1, 61), range(1, 51))) - left:
        study.add({"a": a, "b": b}, a + b, cost=1)
    assert {(params["a"], params["b"]) for params in drive(study, lambda params: 0)} == left
    assert study.stop_reason.kind == "exhausted"


def test_an_optimum_in_a_corner_is_not_paid_for_twice():
    suggested = drive(bw.Study(SQUARE, seed=0), lambda params: params["x"] + params["y"], most=40)
    assert {"x": 0.0, "y": 0.0} in suggested
    assert distinct(suggested) == 40


def test_replicates_allow_repeats():
    suggested = drive(bw.Study({"x": bw.Ordinal([0.1, 0.3, 0.9])}, budget=10, replicates=True, seed=0))
    assert len(suggested) == 10


def test_pool_rows_are_identified_by_position_and_carry_their_other_columns():
    rows = [{"x": x, "label": label, "price": 2} for x, label in [(0.1, "a"), (0.5, "b"), (0.5, "c"), (0.9, "d")]]
    study = bw.Study(bw.Pool(rows, {"x": bw.Float(0, 1)}), cost="price", seed=0)
    assert study.add({"x": 0.5, "label": "c"}, 1.0).row == 2
    assert study.add({"x": 0.7, "price": 5}, 1.0).row is None
    study.enqueue({"label": "d"})
    assert drive(study, cost=None)[0] == rows[3]
    assert sorted(trial.row for trial in study.trials[2:]) == [0, 1, 3]
    assert all(trial.params == rows[trial.row] for trial in study.trials[2:])
    assert study.spent == 13


def test_a_pool_of_the_largest_size_is_searched_well():
    rows = [{"id": f"m{i}", "x": x, "y": y} for i, (x, y) in enumerate(np.random.default_rng(0).random((100_000, 2)))]
    study = bw.Study(bw.Pool(rows), seed=0)
    drive(study, most=30)
    assert study.best.value < np.quantile([bowl(row) for row in rows], 0.001)
    with pytest.raises(ValueError, match="over 100,000 rows"):
        bw.Pool(itertools.repeat({"x": 1}))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bw.Float(1, 0), "swap the bounds"),
        (lambda: bw.Float(0, 1, log=True), "needs low above 0"),
        (lambda: bw.Float(0, np.inf), "is inf; give a finite number"),
        (lambda: bw.Float("0", 1), "is '0'"),
        (lambda: bw.Float(0, 1, step=2), "at most high - low"),
        (lambda: bw.Int(0.5, 3), "give a whole number"),
        (lambda: bw.Int(1, 8, cheap=9), "is 9; give a value from 1 to 8"),
        (lambda: bw.Choice([]), "no values"),
        (lambda: bw.Choice("abc"), "give a list"),
        (lambda: bw.Choice([1, 2, 1.0]), "twice"),
        (lambda: bw.Choice([int, float]), "list names instead"),
        (lambda: bw.Study({}), "give a dict"),
        (lambda: bw.Study({"x": (0, 1)}), "parameter 'x' is (0, 1)"),
        (lambda: bw.Study({**MIXED, "b": bw.Int(0, 1, when={"optimiser": "sgd"})}), "did you mean 'optimizer'?"),
        (lambda: bw.Study({**MIXED, "b": bw.Int(0, 1, when={"optimizer": "SGD"})}), "did you mean 'sgd'?"),
        (lambda: bw.Study({**MIXED, "b": bw.Int(0, 1, when={"lr": 0.01})}), "continuous"),
        (lambda: bw.Study({"a": bw.Int(0, 1, when={"b": 1}), "b": bw.Int(0, 1, when={"a": 1})}), "circle"),
        (lambda: bw.Pool([]), "no rows"),
        (lambda: bw.Pool([{"x": 1, "y": 2}, {"x": 2}]), "row 1 has no 'y'"),
        (lambda: bw.Pool([{"x": 0, "y": 0}, {"x": 2, "y": 0}], SQUARE), "row 1: x is 2"),
        (lambda: bw.Study(bw.Pool(GRID), cost="price"), "no column 'price'"),
    ],
)
def test_mistakes_in_a_space_are_explained(make, message):
    with pytest.raises(bw.InputError, match=re.escape(message)):
        make()
