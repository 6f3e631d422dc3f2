"""Ready-made spaces, and the cost hints that they carry."""

import math

import pytest

import boxwise as bw


def test_the_first_trial_is_cheap_and_predicts_the_cost_of_others_after_a_restart(tmp_path):
    with bw.Study(bw.presets.space("lightgbm"), budget=1e6, storage=tmp_path / "a.db", seed=0) as study:
        first = study.tell(study.ask(), 0.5, cost=2.0).params
    assert (first["n_estimators"], first["num_leaves"]) == (16, 4)
    with bw.load(tmp_path / "a.db") as study, study.context() as context:
        others = [first | {"n_estimators": 1600}, first | {"num_leaves": 64}, first | {"min_child_samples": 128}]
        costs = context.outlook(context.space.encode(others)).cost
    assert costs.median == pytest.approx([200, 8, 2], rel=0.01)
    assert costs.log.sd.max() < math.log(5)


def test_measured_costs_overrule_a_wrong_hint():
    study = bw.Study({"n": bw.Int(1, 1000, log=True, cost_power=2)}, budget=1e6)
    for n in (1, 3, 10, 30, 100, 300):
        study.add({"n": n}, n, cost=n**0.5)
    assert 15 < study.predict([{"n": 1000}])[0].cost < 100


def test_a_space_with_no_hint_is_stored_as_before():
    assert "cost_power" not in bw.Float(1, 2).to_json()


@pytest.mark.parametrize(("low", "power"), [(0, 1), (1, "high"), (1, 50), (1, math.nan)])
def test_a_bad_hint(low, power):
    with pytest.raises(bw.InputError, match="cost_power of"):
        bw.Float(low, 2, cost_power=power)


def test_parts_can_be_replaced_added_fixed_and_dropped():
    changes = {"num_leaves": bw.Int(8, 16), "reg_alpha": bw.Float(0, 1), "n_estimators": 300, "subsample": None}
    space = bw.presets.space("lightgbm", **changes)
    assert space["num_leaves"] == bw.Int(8, 16, cost_power=0.5, default=31)
    params = bw.Study(space).ask().params
    assert (params["n_estimators"], "reg_alpha" in params, "subsample" in params) == (300, True, False)
    space.clear()
    assert "subsample" in bw.presets.space("lightgbm")


def test_mistakes_are_named():
    with pytest.raises(bw.InputError, match=r"no preset 'lgbm'.*lightgbm"):
        bw.presets.space("lgbm")
    with pytest.raises(bw.InputError, match=r"no parameter 'gama' to drop.*gamma"):
        bw.presets.space("svm", gama=None)


def test_no_library_is_imported(python):
    code = "import sys, boxwise as bw; [bw.presets.space(name) for name in bw.presets.names()]; print(*sys.modules)"
    assert not set(python("-c", code).stdout.split()) & {"lightgbm", "xgboost", "sklearn"}
