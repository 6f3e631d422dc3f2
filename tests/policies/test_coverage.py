"""Every value of a Choice gets a trial, where the budget can pay for that."""

import pytest

import boxwise as bw
from tests.problems import bowl, drive

COSTS = {"boost": 6, "net": 5, "forest": 0.5, "knn": 0.1, "tree": 0.05, "svm": 0.2, "logit": 0.05, "bayes": 0.02}
SPACE = {"kind": bw.Choice(list(COSTS)), "x": bw.Float(0, 1), "y": bw.Float(0, 1)}


def kinds(suggested):
    return {params["kind"] for params in suggested}


@pytest.mark.parametrize("first", ["boost", "net"])
@pytest.mark.parametrize("seed", range(3))
def test_an_expensive_first_trial_is_a_reason_to_try_the_other_values(first, seed):
    study = bw.Study(SPACE, budget=30, seed=seed)
    study.enqueue({"kind": first})
    assert kinds(drive(study, bowl, lambda params: COSTS[params["kind"]], most=12)) == set(COSTS)


@pytest.mark.parametrize("settings", [{"budget": 13}, {"budget": 13, "cost": lambda _: 1.0}, {}])
@pytest.mark.parametrize("seed", range(3))
def test_values_of_like_cost_are_all_tried_though_the_first_ones_tie(settings, seed):
    study = bw.Study(SPACE, seed=seed, **settings)
    drive(study, lambda params: bowl(params) - 5 * (params["kind"] == "svm"), lambda _: 1.0, most=13)
    assert study.best.params["kind"] == "svm"


def test_runs_with_steps_look_at_every_value():
    study = bw.Study(SPACE, budget=100, steps=10, seed=0)
    while len(study.trials) < 10 and (trial := study.ask()):
        steps = range(trial.step + 1, trial.until + 1)
        study.tell(trial, [bowl(trial.params) + 1 / step for step in steps], cost=[1.0] * len(steps))
    assert kinds(trial.params for trial in study.trials) == set(COSTS)


def test_a_budget_too_small_for_every_value_goes_to_the_promising_ones():
    study = bw.Study(SPACE | {"kind": bw.Choice(list(range(40)))}, budget=20, cost=lambda _: 1.0, seed=0)
    suggested = drive(study, lambda params: bowl(params) + params["kind"] / 10, lambda _: 1.0)
    assert len(kinds(suggested)) < 0.8 * len(suggested)


@pytest.mark.parametrize("seed", range(3))
def test_the_initial_design_favours_the_middle_only_if_the_model_does(seed):
    def distance_from_middle(model):
        study = bw.Study({f"x{i}": bw.Float(0, 1) for i in range(4)}, model=model, seed=seed)
        return sum((value - 0.5) ** 2 for trial in study.ask_batch(8) for value in trial.params.values())

    assert distance_from_middle("gp:dome=false") > 1.5 * distance_from_middle("gp")
