"""Asking with a condition on params, in batches and with leases."""

import time

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import boxwise as bw
from tests.problems import GRID, LINE, SQUARE, bowl, distinct, drive


@pytest.mark.parametrize("space", [SQUARE, bw.Pool(GRID)], ids=["tree", "pool"])
def test_where_rules_out_points_and_must_be_given_again(space, db):
    study = bw.Study(space, budget=25, where=lambda p: p["x"] >= p["y"], seed=0, storage=db)
    assert all(params["x"] >= params["y"] for params in drive(study))
    assert study.best.value < 0.06
    with pytest.raises(bw.InputError, match="pass it again as where="):
        bw.load(db, budget=50).ask()


def test_a_batch_is_spread_out_and_reserves_the_budget():
    study = bw.Study(SQUARE, budget=16, cost=lambda params: 1.0, seed=0)
    drive(study, most=6)
    batch = study.ask_batch(6)
    assert pdist([list(trial.params.values()) for trial in batch]).min() > 0.01
    assert len(study.ask_batch(6)) == 4
    assert study.stop_reason is None


def test_late_results_of_a_batch_can_reverse_a_stop():
    study = bw.Study(LINE, seed=0)
    batch = study.ask_batch(8)
    for x in np.linspace(0, 1, 12):
        study.add({"x": x}, bowl({"x": x}), cost=1)
    study.configure(min_gain_per_cost=0.05)
    assert study.ask() is None
    assert study.stop_reason is None
    for trial in batch:
        study.tell(trial, -50.0 * trial.number, cost=1)
    assert study.ask()


@pytest.mark.parametrize("space", [SQUARE, bw.Pool(GRID)], ids=["tree", "pool"])
def test_a_batch_can_share_a_parameter_value(space):
    study = bw.Study(space, seed=0)
    for _ in range(3):
        batch = study.ask_batch(4, same=["y"])
        assert len({trial.params["y"] for trial in batch}) == 1
        assert distinct(trial.params for trial in batch) == 4
        for trial in batch:
            study.tell(trial, bowl(trial.params))
    with pytest.raises(bw.InputError, match="same names 'z'"):
        study.ask_batch(2, same=["z"])


def test_a_lease_that_is_not_renewed_loses_its_trial_but_a_late_result_is_kept():
    study = bw.Study(LINE, seed=0)
    by_hand, leased = study.ask(), study.ask(lease=0.01)
    time.sleep(0.03)
    study.ask()
    assert [trial.state for trial in study.trials[:2]] == ["pending", "lost"]
    assert study.tell(leased, 1.0).state == study.tell(by_hand, 2.0).state == "complete"
