from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats

import boxwise as bw
from boxwise.pandora import Discrete, Gaussian, for_budget, weitzman


def random_boxes(seed, count=4):
    rng = np.random.default_rng(seed)
    return [
        Discrete(rng.integers(-3, 9, 3).tolist(), rng.dirichlet([1] * 3).tolist(), rng.uniform(0.1, 1.5))
        for _ in range(count)
    ]


def dynamic_programming(boxes, multiplier):
    @cache
    def value(closed, best):
        options = [
            sum(
                p * value(closed - {i}, max(best, v))
                for v, p in zip(boxes[i].values, boxes[i].probabilities, strict=True)
            )
            - multiplier * boxes[i].cost
            for i in closed
        ]
        return max([best, *options])

    return value(frozenset(range(len(boxes))), -np.inf)


def test_indices():
    assert Discrete([0, 10], [0.8, 0.2], cost=1).index() == pytest.approx(10 - 1 / 0.2)
    assert Gaussian(0, 1, cost=1).index(0.01) == pytest.approx(1.938356, abs=1e-6)
    for box in random_boxes(0, 30):
        for multiplier in (0.01, 1, 30):
            gain = np.maximum(np.array(box.values) - box.index(multiplier), 0) @ box.probabilities
            assert gain == pytest.approx(multiplier * box.cost)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("multiplier", [0.1, 1, 10])
def test_weitzmans_value_is_that_of_dynamic_programming(seed, multiplier):
    boxes = random_boxes(seed)
    policy = weitzman(boxes, multiplier)
    assert policy.value == pytest.approx(dynamic_programming(boxes, multiplier), abs=1e-9)
    slope = (dynamic_programming(boxes, multiplier + 1e-7) - dynamic_programming(boxes, multiplier - 1e-7)) / 2e-7
    assert policy.expected_cost == pytest.approx(-slope, abs=1e-5)


def test_gaussian_boxes_match_dynamic_programming_on_their_quantiles():
    boxes = [Gaussian(0, 1, 0.1), Gaussian(0.5, 0.3, 0.02), Gaussian(-1, 3, 0.4)]
    z = stats.norm.ppf((np.arange(150) + 0.5) / 150)
    coarse = [Discrete((box.mean + box.sd * z).tolist(), [1 / 150] * 150, box.cost) for box in boxes]
    assert weitzman(boxes).value == pytest.approx(dynamic_programming(coarse, 1), abs=0.005)


@pytest.mark.parametrize("seed", range(6))
def test_the_budget_policy_spends_its_budget_and_meets_the_dual_bound(seed):
    boxes = random_boxes(seed)
    budget = (min(box.cost for box in boxes) + weitzman(boxes, 1e-9).expected_cost) / 2
    policy = for_budget(boxes, budget)
    dual = optimize.minimize_scalar(
        lambda multiplier: dynamic_programming(boxes, multiplier) + multiplier * budget,
        bounds=(0, 500),
        options={"xatol": 1e-9},
    )
    assert policy.expected_cost == pytest.approx(budget)
    assert policy.expected_reward == pytest.approx(dual.fun, abs=1e-5)
    assert 0 < policy.chance < 1


@pytest.mark.parametrize("budget", [0.3, 1.1, 2.0])
def test_simulation_agrees_with_the_formulas(budget):
    boxes = [Gaussian(0, 1, 0.3), Gaussian(0, 1, 0.3), Gaussian(-1, 3, 1), Discrete([0, 4], [0.7, 0.3], 0.8)]
    policy, rng = for_budget(boxes, budget), np.random.default_rng(0)
    outcomes = np.array([policy.simulate(rng)[:2] for _ in range(6000)])
    errors = np.abs(outcomes.mean(axis=0) - [policy.expected_reward, budget])
    assert (errors <= 3.5 * stats.sem(outcomes) + 1e-9).all()


def test_a_budget_that_cannot_bind_is_not_used_up():
    policy = for_budget([Discrete([5], [1], 1), Discrete([0, 1], [0.5, 0.5], 1)], budget=10)
    assert (policy.expected_cost, policy.expected_reward) == (1, pytest.approx(5))


def test_playing_opens_by_index_and_stops():
    policy = weitzman([Gaussian(0, 1, 0.5), Gaussian(0, 1, 0.01), Gaussian(0, 1, 0.1)])
    assert policy.play([9, 0, 1].__getitem__) == (1, pytest.approx(0.11), [1, 2])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Gaussian(0, -1, 1), "sd is -1"),
        (lambda: Gaussian(0, 1, 0), "cost is 0"),
        (lambda: Discrete([1, 2], [0.5, 0.4], 1), "adding up to 1"),
        (lambda: weitzman([]), "give a list"),
        (lambda: Discrete([0, 5], [0.9, 0.1], 1).index(-1), "multiplier is -1"),
        (lambda: Gaussian(0, 1, 1).index(-1), "multiplier is -1"),
        (lambda: Discrete(5, 1, 1), "give two lists"),
        (lambda: weitzman(Gaussian(0, 1, 1)), "give a list"),
        (lambda: weitzman([Gaussian(0, 1, 1)]).play(lambda _: np.nan), "reward of box 0 is nan"),
        (lambda: for_budget([Gaussian(0, 1, 2)], 1), "at least 2"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(bw.InputError, match=message):
        mistake()


@pytest.mark.parametrize("container", [iter, np.array])
def test_boxes_may_come_in_any_iterable(container):
    boxes = random_boxes(0)
    assert weitzman(container(boxes)) == weitzman(boxes)
    assert for_budget(container(boxes), 2) == for_budget(boxes, 2)


@pytest.mark.parametrize("policy", ["pbgi-fixed:multiplier=0.05", "eipu"])
def test_on_a_correct_prior_stopping_is_no_worse_than_stopping_at_once(policy):
    xs = np.linspace(0, 1, 30)
    gaps = 5**0.5 * np.abs(xs - xs[:, None]) / 0.1
    draws = np.random.default_rng(0).multivariate_normal(0 * xs, (1 + gaps + gaps**2 / 3) * np.exp(-gaps), 120)
    pool = bw.Pool([{"x": x, "cost": 0.2 + 3 * x} for x in xs], {"x": bw.Float(0, 1)})
    settings = {"model": "gp:warp=false,lengthscale=0.1,noise=1e-8,mean=0,sd=1", "stopping": "gittins-published:wait=0"}
    profits = []
    for values in draws:
        study = bw.Study(pool, direction="maximize", cost="cost", min_gain_per_cost=0.05, policy=policy, **settings)
        for row in range(2, 30, 6):
            study.add({"x": xs[row]}, values[row], charge=False)
        at_once = study.best.value
        while trial := study.ask():
            study.tell(trial, values[trial.row])
        profits.append(study.best.value - at_once - 0.05 * study.spent)
    assert np.mean(profits) > 2 * stats.sem(profits)
