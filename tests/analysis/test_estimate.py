import time
from dataclasses import astuple

import pytest

import boxwise as bw
from tests.analysis.studies import priced_pool
from tests.problems import SQUARE, bowl, drive, slope


def test_known_prices_give_an_estimate_before_a_run():
    assert astuple(bw.Study(SQUARE, cost=lambda params: 2.5).estimate(8))[2:5] == pytest.approx((20, 20, 20))
    assert astuple(priced_pool().estimate(99)) == pytest.approx((12, 1, 78, 78, 78, None))
    assert priced_pool(policy="random").estimate(4).cost == pytest.approx(4 * 6.5)
    assert priced_pool(purchases={"x": {0.0: 100}}).estimate(12).cost == pytest.approx(178)
    study = bw.Study(SQUARE, cost=slope, seed=0)
    estimate = study.estimate(20)
    drive(study, cost=None, most=20)
    assert estimate.low < study.spent < estimate.high < 20 * 10


def test_an_earlier_study_gives_an_estimate_before_a_run():
    earlier = bw.Study(SQUARE, policy="sobol", seed=0)
    drive(earlier, cost=slope, most=16)
    estimate = bw.Study(SQUARE, cost_prior=earlier.trials, policy="random", budget="1h").estimate(20, workers=4)
    assert estimate.cost == pytest.approx(20 * 5.5, rel=0.1)
    assert estimate.seconds == pytest.approx(estimate.cost / 4)


def test_time_is_read_from_the_clock_where_cost_is_money(monkeypatch):
    study, now = bw.Study(SQUARE, seed=0), [0.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    for _ in range(6):
        trial = study.ask()
        now[0] += 3600
        study.tell(trial, bowl(trial.params), cost=40)
    assert study.estimate(10, workers=4).seconds == pytest.approx(3 * 3600, rel=0.01)
    assert study.estimate(10).cost == pytest.approx(400, rel=0.05)
