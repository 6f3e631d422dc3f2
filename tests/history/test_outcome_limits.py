"""Limits on outcomes apply to every trial, including those from before the limit was set."""

import pytest

import boxwise as bw
from tests.problems import LINE


def uses_memory(params):
    """The more memory, the better the value."""
    return bw.Result(-params["x"], cost=1, outcomes={"memory": 1000 * params["x"]})


def measured(**settings):
    study = bw.Study(LINE, seed=0, **settings)
    for x in (0.125, 0.25, 0.875, 1.0):
        study.add({"x": x}, uses_memory({"x": x}))
    return study


def test_a_changed_limit_applies_to_old_trials(db):
    assert measured(storage=db, constraints=["memory<=900"]).best.outcomes == {"memory": 875}
    study = bw.load(db, constraints=["memory<=300"])
    assert (study.best.outcomes, study.best.constraints) == ({"memory": 250}, {"memory": -50})
    assert [trial.feasible for trial in bw.load(db).trials] == [True, True, False, False]
    study.configure(constraints=["memory>=200", "memory<=250"])
    assert [trial.constraints["memory"] for trial in study.trials] == [75, 0, 625, 750]
    assert bw.load(db, constraints=[]).best.outcomes == study.best.outcomes == {"memory": 1000}


def test_an_outcome_that_was_not_measured_is_unknown_until_it_is_corrected():
    study = measured()
    study.configure(constraints="purity>=95")
    assert study.best is None
    study.correct(1, -0.25, outcomes={"purity": 96})
    study.correct(1, -0.3)
    assert (study.best.value, study.best.constraints) == (-0.3, {"purity": -1})


def test_outcomes_may_come_at_any_step():
    study = bw.Study(LINE, steps=3, constraints=["memory<=300", "purity>=95"], seed=0)
    trial = study.ask()
    study.tell(trial.number, [bw.Result(3, outcomes={"memory": 100}), bw.Result(2)], cost=[1, 1], reached=2)
    done = study.tell(trial.number, [1], cost=[1], reached=3, outcomes={"purity": 99})
    assert (done.outcomes, done.feasible) == ({"memory": 100, "purity": 99}, True)
    study.configure(constraints=[])
    assert study.best.constraints == {}


def test_a_result_with_outcomes_can_be_told_twice_but_not_changed():
    study = bw.Study(LINE, constraints=["memory<=300"])
    trial = study.ask()
    assert study.tell(trial, uses_memory(trial.params)) == study.tell(trial, uses_memory(trial.params))
    with pytest.raises(bw.InputError, match="already has the value"):
        study.tell(trial, uses_memory(trial.params), outcomes={"memory": -1})


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [({"memroy": 1}, "no outcome 'memory', only memroy"), ({"memory": "1 GB"}, "is '1 GB'"), ([1], "numbers by name")],
)
def test_a_mistake_in_outcomes_is_named_and_the_value_is_kept(outcomes, message):
    study = bw.Study(LINE, constraints=["memory<=300"])
    with pytest.raises(bw.InputError, match=message):
        study.tell(study.ask(), 1.0, outcomes=outcomes)
    assert (study.trials[0].value, study.best) == (1.0, None)


@pytest.mark.parametrize("bad", [["memory=300"], ["<=3"], [" <=3"], ["memory<=nan"], [3], {"memory": 300}])
def test_a_constraint_that_cannot_be_read_is_refused(bad):
    with pytest.raises(bw.InputError, match="memory<=300"):
        bw.Study(LINE, constraints=bad)


def test_copied_trials_follow_the_limits_of_their_new_study():
    study = bw.Study(LINE, constraints=["memory<=900"])
    study.add_trials(measured(constraints=["memory<=300"]).trials)
    assert study.best.outcomes == {"memory": 875}
    study.configure(constraints=[])
    assert study.best.outcomes == {"memory": 1000}


@pytest.mark.parametrize(
    ("later", "best"),
    [([-1], 1), ([1, -1], 2), ([1, 1, 1], None), ([1], 0), ([1, None, 1, 1, 1], 0), ([-1, None], 0)],
)
def test_a_constraint_that_the_objective_begins_to_report_is_unknown_for_earlier_trials(later, best):
    """Unless it is reported only at times, as when it is broken. Then a trial that leaves it out has met it."""
    study = bw.Study(LINE)
    for value, excess in enumerate([None, *later]):
        study.add({"x": value / 10}, value, constraints=None if excess is None else {"memory": excess})
    assert (study.best and study.best.number) == best


def test_the_summary_says_what_was_not_measured_and_the_surrogate_ignores_it():
    study = bw.Study(LINE, seed=0)
    for x in (0.0, 0.05, 0.1, 0.15):
        study.add({"x": x}, x, cost=1)
    study.configure(constraints=["memory<=700"])
    assert "4 results with no measured memory cannot be the best, such as 0 in trial 0" in study.summary()
    assert "broke" not in study.summary()
    for x in (0.3, 0.5, 0.8, 1.0):
        study.add({"x": x}, x, cost=1, outcomes={"memory": 1000 * x})
    assert "memory <= 700 with 300" in study.summary()
    assert (study.status()["unmeasured"], study.status()["infeasible"]) == (4, 2)
    with study.context() as context:
        assert context.surrogates.feasibility.log_feasibility(context.space.encode([{"x": 0.1}])).values[0] > -0.2


def test_the_search_follows_a_changed_limit():
    study = bw.Study(LINE, constraints=["memory<=900"], seed=0).optimize(uses_memory, n_trials=10, progress=False)
    study.configure(constraints=["memory<=300"])
    study.optimize(uses_memory, n_trials=5, progress=False)
    assert 280 < study.best.outcomes["memory"] <= 300
    assert study.to_dataframe()["outcomes.memory"].tolist() == [1000 * trial.params["x"] for trial in study.trials]
