"""A study keeps its history when its space changes."""

import numpy as np
import pytest

import boxwise as bw
from boxwise.spaces import TreeSpace
from boxwise.storage import open_store
from tests.problems import GRID, LINE, MIXED, SQUARE, bowl, distinct, drive, mixed_loss

pytestmark = pytest.mark.filterwarnings("error")


def log_of(db):
    return open_store(db, None, create=False).read(0)


def outcomes(study):
    return [(trial.state, trial.value, trial.cost) for trial in study.trials]


def priced(*prices, temperatures=(90, 120)):
    return [{"ligand": name, "heat": heat, "price": price} for name, price in prices for heat in temperatures]


CHANGES = {
    "wider": {"lr": bw.Float(1e-7, 1.0, log=True), "layers": bw.Int(1, 30)},
    "narrower": {"lr": bw.Float(1e-2, 2e-2, log=True), "layers": bw.Int(7, 8)},
    "rescaled": {"lr": bw.Float(1e-2, 1e-1), "momentum": bw.Float(0.5, 0.99, log=True, when={"optimizer": "sgd"})},
    "more choices": {"optimizer": bw.Choice(["lion", "sgd", "adam"]), "batch": bw.Ordinal([8, 16, 32, 64, 128])},
    "fewer choices": {"optimizer": bw.Choice(["sgd"]), "batch": bw.Ordinal([24, 64])},
    "new parameter": {"decay": bw.Float(1e-6, 1e-2, log=True, default=0)},
    "dropped parameter": {"batch": None, "momentum": None},
    "dropped condition": {"momentum": bw.Float(0, 0.99)},
    "other kinds": {"optimizer": bw.Int(0, 3), "momentum": None, "layers": bw.Choice([1, "many"])},
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_history_is_kept_and_new_points_obey_the_new_space(change, db):
    def loss(params):
        return mixed_loss(params | {"layers": 9} if params["layers"] == "many" else params)

    before = bw.Study(MIXED, budget=1000, seed=0, storage=db)
    old, results = drive(before, loss, lambda params: params["layers"], most=14), outcomes(before)
    space = {name: parameter for name, parameter in (MIXED | CHANGES[change]).items() if parameter}
    study = bw.Study(space, storage=db)
    assert (outcomes(study), study.spent) == (results, before.spent)
    assert all(params.items() <= trial.params.items() for params, trial in zip(old, study.trials, strict=True))
    new = drive(study, loss, most=2)
    study.configure(cost_model=bw.models.LinearCost())  # which takes the logs of positive parameters
    new += drive(study, loss, most=2)
    assert [TreeSpace(space).check(params).params for params in new] == new
    assert [trial.origin for trial in study.trials[14:]] == ["pbgi"] * 4
    assert bw.load(db).trials == before.trials == study.trials
    assert study.recommended
    assert "18 complete" in study.summary()


def test_old_results_steer_the_search_even_from_outside_the_new_bounds(db):
    study = bw.Study({"x": bw.Int(-30, 30)}, storage=db, seed=0)
    for x in (-30, -25, -20, -15, -11, 11, 14, 17, 20, 25, 30):
        study.add({"x": x}, (x - 7) ** 2, cost=1)
    narrowed = bw.Study({"x": bw.Int(-10, 10)}, storage=db)
    assert narrowed.best is None
    with narrowed.context() as context:
        right, left = context.objective.predict(context.space.encode([{"x": 8}, {"x": -8}])).mean
    assert right > left
    assert narrowed.ask().params["x"] > 0


def test_old_points_count_as_tried_and_a_stopped_study_goes_on(db):
    first = bw.Study({"c": bw.Choice(["a", "b", (1, 2)]), "n": bw.Ordinal([1, 2, 4])}, storage=db)
    assert len(drive(first, len)) == 9
    study = bw.Study({"c": bw.Choice(["d", "b", "a"]), "n": bw.Ordinal([1, 3, 4])}, storage=db)
    assert study.stop_reason is None
    new = {(params["c"], params["n"]) for params in drive(study, len)}
    assert new == {("d", 1), ("d", 3), ("d", 4), ("a", 3), ("b", 3)}
    assert bw.load(db).stop_reason.kind == "exhausted"
    assert (1, 2) in [trial.params["c"] for trial in bw.load(db).trials]


def test_a_default_is_what_earlier_trials_ran_with(db):
    space = {"n": bw.Int(1, 3)}
    drive(bw.Study(space, storage=db), len)
    study = bw.Study(space | {"weights": bw.Choice(["balanced", None], default=None)}, storage=db)
    assert [trial.params["weights"] for trial in study.trials] == [None] * 3
    assert [params["weights"] for params in drive(study, len)] == ["balanced"] * 3
    tidied = bw.Study(space | {"weights": bw.Choice(["balanced", "even"])}, storage=db)
    assert tidied.trials[0].params["weights"] is None
    with pytest.raises(bw.InputError, match=r"default of Choice.* is 'adm'; did you mean 'adam'"):
        bw.Choice(["adam"], default="adm")


def test_a_parameter_that_no_earlier_trial_would_have_had_needs_no_default(db):
    drive(bw.Study({"o": bw.Choice(["adam"])}, storage=db), len)
    study = bw.Study({"o": bw.Choice(["adam", "sgd"]), "m": bw.Int(0, 1, when={"o": "sgd"})}, storage=db)
    assert sorted(params["m"] for params in drive(study, len)) == [0, 1]


def test_a_new_condition_does_not_make_an_old_point_new(db):
    bw.Study({"o": bw.Choice(["adam", "sgd"]), "m": bw.Int(0, 1)}, storage=db).add({"o": "adam", "m": 1}, 1)
    study = bw.Study({"o": bw.Choice(["adam", "sgd"]), "m": bw.Int(0, 1, when={"o": "sgd"})}, storage=db)
    assert [params["o"] for params in drive(study, len)] == ["sgd"] * 2


def test_a_study_in_memory_grows_by_parameters_that_were_absent():
    study = bw.Study({"n": bw.Int(1, 2)})
    drive(study, len)
    study.reshape({"n": bw.Int(1, 2), "k": bw.Int(0, 2, default=bw.ABSENT)})
    assert "k" not in study.trials[0].params
    assert distinct(drive(study, len)) == 6
    assert study.add({"n": 1}, 0.0, cost=1).params == {"n": 1}
    with pytest.raises(bw.InputError, match="has no 'z'"):
        study.reshape({"z": bw.Int(0, 1)})
    assert list(study.history.space.parameters) == ["n", "k"]


def test_a_refused_change_writes_nothing(db):
    bw.Study(SQUARE, storage=db, policy="mf-mes", fidelity={"y": 1.0}, budget=9).add({"x": 0.5, "y": 1}, 1, cost=1)
    before, wider = log_of(db), SQUARE | {"x": bw.Float(0, 2)}
    for space, settings, message in [
        (SQUARE | {"z": bw.Int(0, 1)}, {}, r"trial 0 in .* has no 'z'.*Int\(\.\.\., default="),
        (SQUARE | {"y": bw.Float(0, 0.5)}, {}, "leaves out y=1.0, the full fidelity"),
        (wider, {"cost": "price"}, "only a Pool has columns"),
        (wider, {"direction": "maximize"}, "is to minimize"),
    ]:
        with pytest.raises(bw.InputError, match=message):
            bw.Study(space, storage=db, **settings)
    bw.Study(dict(reversed(SQUARE.items())), storage=db)
    assert log_of(db) == before


def test_pending_trials_can_be_told_late_by_a_process_that_knows_only_the_old_space(db):
    old = bw.Study(SQUARE, storage=db, budget=10, cost=lambda params: 1.0)
    for x in (0.9, 0.8, 0.7):
        old.enqueue({"x": x, "y": 0.25})
    plain, deviating, lost = old.ask_batch(3)
    new = bw.Study({"x": bw.Float(0, 0.5), "z": bw.Int(0, 3, default=2)}, storage=db, cost=lambda params: 1.0)
    assert new.history.available == pytest.approx(7)
    assert old.tell(plain, 1.0).params == {"x": 0.9, "y": 0.25, "z": 2}
    assert new.tell(deviating, 2.0, params={"x": 0.85, "y": 0.3}).params == {"x": 0.85, "y": 0.3, "z": 2}
    new.abandon(lost)
    for study in (old, new):
        trial = study.ask()
        assert trial.params.keys() == {"x", "z"}
        assert trial.params["x"] <= 0.5
    assert old.trials == new.trials == bw.load(db).trials


def test_the_queue_keeps_what_still_fits(db):
    study = bw.Study(SQUARE, storage=db, replicates=True)
    for x in (0.1, 0.9, 0.2, 0.3):
        study.enqueue({"x": x, "y": 0.5})
    drive(study, most=1)
    study = bw.Study({"x": bw.Float(0, 0.5), "z": bw.Int(0, 9, default=7)}, storage=db)
    assert drive(study, most=1) == [{"x": 0.2, "z": 7}]
    study = bw.Study({"x": bw.Float(0, 0.6)}, storage=db)
    assert drive(study, most=1) == [{"x": 0.3}]
    assert study.ask().origin != "enqueued"


@pytest.mark.parametrize("columns", [None, {"ligand": bw.Choice(list("abcd")), "heat": bw.Int(90, 120)}])
def test_pool_rows_can_be_added_dropped_reordered_and_repriced(columns, db):
    first = bw.Study(bw.Pool(priced(("a", 1), ("b", 2), ("c", 3)), columns), cost="price", storage=db)
    for ligand in "abc":
        first.enqueue({"ligand": ligand, "heat": 90})
    drive(first, len, None, most=2)
    rows = priced(("d", 4), ("c", 30), ("a", 10))[::-1]
    study = bw.Study(bw.Pool(rows, columns), storage=db)
    assert [(trial.row, trial.cost) for trial in study.trials] == [(1, 1), (None, 2)]
    new = drive(study, len, None)
    assert new[0] == {"ligand": "c", "heat": 90, "price": 30}
    assert sorted(map(rows.index, new)) == [0, 2, 3, 4, 5]
    assert study.spent == 3 + 10 + 60 + 8
    back = bw.Study(bw.Pool(priced(("b", 2)), columns), storage=db)
    assert drive(back, len, None) == [{"ligand": "b", "heat": 120, "price": 2}]


def test_equal_rows_stay_two_candidates_and_a_result_from_elsewhere_finds_its_new_row(db):
    study = bw.Study(bw.Pool([{"x": 0}, {"x": 0}, {"x": 9}]), storage=db)
    drive(study, len)
    study.add({"x": 5}, 1, cost=1)
    grown = bw.Study(bw.Pool([{"x": 5}, {"x": 0}, {"x": 0}, {"x": 0}, {"x": 9}]), storage=db)
    assert drive(grown, len) == [{"x": 0}]


def test_a_new_pool_column_describes_old_rows_or_needs_a_default(db):
    drive(bw.Study(bw.Pool([{"x": 1}, {"x": 2}]), storage=db), len)
    described = [{"x": 2, "mass": 20}, {"x": 1, "mass": 10}]
    assert {t.params["mass"] / t.params["x"] for t in bw.Study(bw.Pool(described), storage=db).trials} == {10}
    split = [row | {"heat": heat} for row in described for heat in (90, 120)]
    with pytest.raises(bw.InputError, match="has no 'heat'"):
        bw.Study(bw.Pool(split), storage=db)
    study = bw.Study(bw.Pool(split, {"x": bw.Int(1, 2), "heat": bw.Int(90, 120, default=120)}), storage=db)
    assert [params["heat"] for params in drive(study, len)] == [90, 90]


def test_purchases_of_values_that_left_the_space_are_dropped(db):
    prices = {"ligand": {"a": 100, "b": 200}}
    first = bw.Study(bw.Pool(priced(("a", 1), ("b", 1))), cost="price", purchases=prices, storage=db)
    first.add({"ligand": "a", "heat": 90, "price": 1}, 1)
    study = bw.Study(bw.Pool(priced(("a", 1), ("c", 1))), storage=db)
    assert (len(drive(study, len, None)), study.spent) == (3, 104)


def test_ranges_and_a_pool_can_replace_each_other(db):
    bw.Study(SQUARE, storage=db).add(GRID[7], 0.5, cost=1)
    pooled = bw.Study(bw.Pool(GRID[5:9]), storage=db)
    assert (pooled.trials[0].row, len(drive(pooled, bowl))) == (2, 3)
    assert [trial.row for trial in bw.Study(SQUARE, storage=db).trials] == [None] * 4


def test_a_trial_from_ranges_finds_its_row_in_a_pool_with_descriptors(db):
    bw.Study(LINE, storage=db).add({"x": 0.5}, 1, cost=1)
    pooled = bw.Study(bw.Pool([{"x": 0.25, "angle": 10}, {"x": 0.5, "angle": 20}]), storage=db)
    assert pooled.best.params == {"x": 0.5, "angle": 20}
    assert drive(pooled) == [{"x": 0.25, "angle": 10}]


def test_dropped_values_keep_their_order():
    sizes = bw.Ordinal([128, 64, 16]).encode_any([256, 128, 96, 32, 16, 8])
    rates = bw.Float(1, 2).encode_any([-5, 0.5, 1, 2, 3, 1e300])
    assert (np.diff(sizes) > 0).all()
    assert (np.diff(rates) > 0).all()
    assert rates[-1] < 1000


def test_the_best_lies_in_a_narrowed_space_and_a_better_one_outside_is_named(db):
    wide = bw.Study(LINE, seed=0, storage=db)
    for x in (0.125, 0.25, 0.875, 1.0):
        wide.add({"x": x}, -x, cost=1)
    study = bw.Study({"x": bw.Float(0, 0.5)}, storage=db)
    assert study.best.params == study.recommended.params == bw.load(db).best.params == {"x": 0.25}
    assert "Out of range     -1 in trial 3" in study.summary()
    assert study.status()["better_outside"]["number"] == 3
    assert "out of range" in study.report(db.with_suffix(".html")).read_text(encoding="utf-8")
    assert study.correct(3, -1, params={"x": 0.4}) == study.best
    study.reshape(LINE)
    study.correct(3, 0)
    assert (study.best.number, study.status()["better_outside"]) == (2, None)


def test_the_best_is_not_a_dropped_choice_or_row():
    rows = [{"ligand": name} for name in "abc"]
    for wide, narrow in [
        (bw.Pool(rows), bw.Pool(rows[1:])),
        ({"ligand": bw.Choice(list(names))} for names in ("abc", "bc")),
    ]:
        study = bw.Study(wide)
        for value, row in enumerate(rows):
            study.add(row, value)
        study.reshape(narrow)
        assert study.best.params == {"ligand": "b"}


def test_a_pool_of_what_may_run_next_can_keep_the_results_of_its_dropped_rows(db):
    rows = [{"ligand": name} for name in "abc"]
    study = bw.Study(bw.Pool(rows), storage=db)
    study.add(rows[0], 1.0)
    study.reshape(bw.Pool(rows[1:]), keep_results=True)
    assert study.best.params == bw.load(db).best.params == rows[0]
