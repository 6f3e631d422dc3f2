import itertools
import json
import re

import numpy as np
import pytest

import boxwise as bw
from boxwise.spaces import LocalSampling, TreeSpace, space_from_json
from boxwise.spaces.base import point_keys
from tests.problems import GRID, MIXED, SQUARE, bowl, distinct, drive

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
SPACES = [
    TreeSpace(MIXED),
    TreeSpace(NESTED),
    TreeSpace(AWKWARD),
    bw.Pool(GRID),
    bw.Pool([{"a": "x", "b": None}, {"a": "y", "b": 2}]),
]


@pytest.mark.parametrize("space", SPACES)
def test_every_point_that_a_space_offers_can_run_and_round_trips(space):
    rng = np.random.default_rng(0)
    spread = space.sample(rng, 50)
    near = LocalSampling(space.features(spread[:3]), 60, np.ones(len(space.layout.categorical)))
    points = np.vstack([space.sample(rng, 20, near), *(space.neighbours(rng, point) for point in spread[:5])])
    params, rows = space.decode(points), space.rows(points)
    reopened = space_from_json(json.loads(json.dumps(space.to_json())))
    assert [tuple(space.check(one)) for one in params] == list(zip(params, rows, strict=True))
    assert [reopened.restore(one) for one in json.loads(json.dumps(params))] == params == reopened.decode(points)
    assert point_keys(space.locate(params, rows)) == point_keys(points)
    assert space.encode(params) == pytest.approx(space.features(points), abs=1e-9)


def drawn(parameter, count=20000):
    space = TreeSpace({"p": parameter})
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


TWINS = [1, 2, 0.5, 1.0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"x": bw.Choice(TWINS)},
        lambda: {"x": bw.Ordinal(TWINS)},
        lambda: bw.Pool([{"x": x} for x in TWINS]),
        lambda: bw.Pool([{"x": x} for x in TWINS], {"x": bw.Choice(TWINS)}),
    ],
)
def test_an_int_and_an_equal_float_are_two_values_if_both_are_listed(make, db):
    study = bw.Study(make(), storage=db, seed=0, policy="random")
    study.add({"x": 1.0}, 0.0, cost=1)
    assert sorted(repr(params["x"]) for params in drive(study, lambda params: 1.0)) == ["0.5", "1", "2"]
    reopened = bw.load(db)
    assert [repr(trial.params) for trial in reopened.trials] == [repr(trial.params) for trial in study.trials]
    assert repr(reopened.best.params["x"]) == "1.0"
    assert [repr(reopened.history.space.fill({"x": x}).params["x"]) for x in TWINS] == list(map(repr, TWINS))


@pytest.mark.parametrize("space", [{"x": bw.Choice([1, 0.5, 2.0])}, bw.Pool([{"x": 1}, {"x": 0.5}, {"x": 2.0}])])
def test_a_number_that_is_told_as_the_other_type_becomes_the_listed_one(space):
    study = bw.Study(space)
    assert [repr(study.add({"x": x}, 0.0, cost=1).params["x"]) for x in (1.0, 2)] == ["1", "2.0"]
    assert study.ask().params == {"x": 0.5}


def test_conditions_and_moved_rows_tell_an_int_from_an_equal_float():
    tree = TreeSpace({"x": bw.Choice([1, 1.0]), "y": bw.Choice(["a"], when={"x": 1.0})})
    assert repr([tree.fill({"x": x}).params for x in (1, 1.0)]) == "[{'x': 1}, {'x': 1.0, 'y': 'a'}]"
    study = bw.Study(bw.Pool([{"x": 1}, {"x": 1.0}]))
    study.add({"x": 1}, 0.0, cost=1)
    study.reshape(bw.Pool([{"x": 3}, {"x": 1.0}, {"x": 1}]))
    assert study.trials[0].row == 2


@pytest.mark.parametrize(("high", "log"), [(2**63 - 1, False), (2**63 - 1, True), (2**64 - 1, False)])
def test_a_64_bit_range_is_searched_and_stored_exactly(high, log, db):
    seed = bw.Int(1, high, log=log)
    assert seed.decode(np.array([0.0, 1.0])) == [1, high]
    study = bw.Study({"seed": seed, "x": bw.Float(0, 1)}, storage=db, seed=0)
    study.add({"seed": np.uint64(high - 1), "x": 0.5}, 1.0, cost=1)
    seeds = [high - 1] + [params["seed"] for params in drive(study, lambda params: params["x"], most=8)]
    assert all(type(one) is int and 1 <= one <= high for one in seeds)
    assert [trial.params["seed"] for trial in bw.load(db).trials] == seeds


def test_a_narrow_range_of_huge_ints_keeps_every_value():
    study = bw.Study({"n": bw.Int(2**62 + 1, 2**62 + 5)}, seed=0)
    assert sorted(params["n"] - 2**62 for params in drive(study, lambda params: params["n"] % 7)) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "masked", [np.ma.masked, np.ma.array([-5.0], mask=True), np.ma.masked_invalid([np.nan]).mean()]
)
def test_a_masked_result_is_not_a_number(masked):
    study = bw.Study(SQUARE, seed=0)
    assert study.tell(study.ask(), masked, cost=1).state == "failed"
    assert study.tell(study.ask(), np.ma.array([3.0]), cost=1).value == study.best.value == 3.0


def test_end_values_are_sampled_as_often_as_the_others():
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
        (lambda: bw.Choice([1, 2, 1]), "twice"),
        (lambda: bw.Int(0, 2**64 + 1), "from -2**64 to 2**64"),
        (lambda: bw.Int(0, 2**63 - 1, cheap=2**63), "give a value from 0 to 9223372036854775807"),
        (lambda: bw.Int(2**62, 2**62 + 5, log=True), "too narrow for a log scale"),
        (lambda: bw.Choice([int, float]), "list names instead"),
        (lambda: bw.Study({}), "give a dict"),
        (lambda: bw.Study({"x": (0, 1)}), "parameter 'x' is (0, 1)"),
        (lambda: bw.Study({**MIXED, "b": bw.Int(0, 1, when={"optimiser": "sgd"})}), "did you mean 'optimizer'?"),
        (lambda: bw.Study({**MIXED, "b": bw.Int(0, 1, when={"optimizer": "SGD"})}), "did you mean 'sgd'?"),
        (lambda: bw.Study({**MIXED, "b": bw.Int(0, 1, when={"lr": 0.01})}), "continuous"),
        (lambda: bw.Study({"a": bw.Int(0, 1, when={"b": 1}), "b": bw.Int(0, 1, when={"a": 1})}), "form a cycle"),
        (lambda: bw.Pool([]), "no rows"),
        (lambda: bw.Pool([{"x": 1, "y": 2}, {"x": 2}]), "row 1 has no 'y'"),
        (lambda: bw.Pool([{"x": 0, "y": 0}, {"x": 2, "y": 0}], SQUARE), "row 1: x is 2"),
        (lambda: bw.Study(bw.Pool(GRID), cost="price"), "no column 'price'"),
    ],
)
def test_mistakes_in_a_space_are_explained(make, message):
    with pytest.raises(bw.InputError, match=re.escape(message)):
        make()
