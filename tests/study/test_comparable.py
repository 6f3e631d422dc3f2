"""A study refuses a change of settings after which its results could not be compared."""

import pytest

import boxwise as bw
from tests.problems import LINE


@pytest.mark.parametrize(
    ("before", "paid", "after", "message"),
    [
        ({"budget": 600}, {"cost": 500}, {"budget": "5m"}, "the 500 spent so far is in your own unit"),
        ({"budget": "1h"}, {"cost": 500}, {"budget": 600}, "the 8m20s spent so far is time"),
        ({"budget": "1h"}, {"seconds": 2}, {"budget": 15}, "the 2.*s spent so far is time"),
        ({"budget": 9, "cost": lambda _: 2}, {}, {"budget": "5m"}, "your own unit"),
        ({"budget": 600}, {"seconds": 5}, {"cost": lambda _: 2}, "was timed"),
        ({"steps": 3}, {"cost": 1}, {"steps": 30}, "steps is 30, but trial 0 is a run of 3 steps"),
        ({"steps": lambda _: 3}, {"cost": 1}, {"steps": lambda _: 30}, "trial 0 is a run of 3 steps"),
        ({}, {"cost": 1}, {"steps": 30}, "trial 0 is a run without steps"),
        ({"program": "v1"}, {"cost": 1}, {"program": "v2"}, "is `v2`, but the stored results are from `v1`"),
        ({"metric": "loss"}, {"cost": 1}, {"metric": "error"}, "the stored results are for 'loss'"),
    ],
)
def test_a_change_that_makes_results_incomparable_needs_confirmation(before, paid, after, message, db):
    bw.Study(LINE, storage=db, name="empty", **before).configure(**after)
    study = bw.Study(LINE, storage=db, name="used", **before)
    study.tell(study.ask(whole=True), 1.0, **paid)
    stored = bw.load(db, "used", **before).history.settings
    with pytest.raises(bw.InputError, match=f"{message}.*another name or file.*comparable=True"):
        bw.load(db, "used", **after)
    assert bw.load(db, "used").history.settings == stored
    bw.load(db, "used", **after, comparable=True)
    assert bw.load(db, "used", **after).best.value == 1.0


def test_a_timed_study_takes_a_duration_as_its_budget_but_no_cost_in_another_unit():
    study = bw.Study(LINE, budget=600)
    study.tell(study.ask(), 1.0, seconds=5)
    study.configure(budget=900)
    with pytest.raises(bw.InputError, match="reported a cost of 500, but earlier trials reported none"):
        study.tell(study.ask(), 0.5, cost=500, seconds=7)
    assert (study.best.value, study.best.cost) == (0.5, 7)
    study.configure(comparable=True)
    assert study.tell(study.ask(), 0.25, cost=3).cost == 3
    timed = bw.Study(LINE, budget=600)
    timed.tell(timed.ask(), 1.0, seconds=5)
    timed.configure(budget="1h")
    assert timed.budget == 3600
