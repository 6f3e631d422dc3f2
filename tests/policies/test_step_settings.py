"""Settings that must take effect, or be refused, in a study with steps."""

import pytest

import boxwise as bw
from tests.problems import SQUARE, bowl


def drive_steps(study, most=1000, cost=None):
    grants = []
    while len(grants) < most and (trial := study.ask()):
        values = [bowl(trial.params) + 1 / (step + 1) for step in range(trial.step, trial.until)]
        study.tell(trial, values, cost=cost and cost(trial.params) * len(values))
        grants.append((trial.params, trial.until, trial.expected_cost))
    return grants


def suggestions(**settings):
    return drive_steps(
        bw.Study(SQUARE, steps=8, budget=300, seed=0, **settings), 14, lambda params: 1 + 3 * params["x"]
    )


@pytest.mark.parametrize(
    "model",
    ["gp:kernel=squared-exponential", "gp:lengthscale=0.05", "gp:noise=5", "gp:warp=false", "gp:dome=false"],
)
def test_the_options_of_the_gp_reach_the_model_of_curves(model):
    assert suggestions(model=model) != suggestions()


def test_the_cost_model_and_an_earlier_studys_costs_count():
    earlier = bw.Study(SQUARE)
    for x in (0.0, 0.3, 0.6, 1.0):
        earlier.add({"x": x, "y": x % 0.6}, 1.0, cost=100 - 95 * x)
    assert suggestions(cost_model="linear") != suggestions() != suggestions(cost_prior=earlier.trials)


def test_a_fixed_mean_is_refused():
    with pytest.raises(bw.InputError, match=r"cannot use a fixed mean .* remove mean from"):
        bw.Study(SQUARE, steps=8, model="gp:warp=false,mean=0")


@pytest.mark.parametrize("seed", range(3))
def test_useless_purchases_do_not_take_the_budget(seed):
    space = {"item": bw.Choice(["own", "a", "b", "c"]), **SQUARE}
    purchases = {"item": dict.fromkeys("abc", 100)}
    study = bw.Study(space, steps=20, budget=350, cost=lambda params: 10, purchases=purchases, seed=seed)
    drive_steps(study, 50)
    assert len({trial.params["item"] for trial in study.trials} - {"own"}) <= 1


def test_a_purchase_is_priced_in_full_with_the_first_step():
    space = {"item": bw.Choice(["own", "a"]), **SQUARE}
    study = bw.Study(space, steps=20, budget=350, cost=lambda params: 10, purchases={"item": {"a": 100}})
    with study.context() as context:
        runs = context.runs.new(context.space.locate([{"item": "a", "x": 0.5, "y": 0.5}], [None]))
        assert context.runs.cost(runs, runs.steps[:, None] // [20, 2, 1])[0] == pytest.approx([100.5, 105, 110])
