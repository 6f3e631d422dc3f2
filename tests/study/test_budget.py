import time
from datetime import timedelta

import numpy as np
import pytest

import boxwise as bw
from tests.problems import GRID, LINE, MIXED, SQUARE, bowl, drive, mixed_cost, mixed_loss, slope


def two_dips(expensive_depth):
    def objective(params):
        cheap, expensive = np.exp(-(((params["x"] - np.array([0.2, 0.8])) / 0.15) ** 2))
        return sum((params[name] - 0.4) ** 2 for name in "abcde") - cheap - expensive_depth * expensive

    return objective


def hundredfold(params):
    return 100 ** ((params["x"] - 0.2) / 0.6)


@pytest.mark.parametrize("known", [None, hundredfold])
@pytest.mark.slow
def test_of_two_equal_optima_the_cheap_one_gets_most_spend_and_a_better_expensive_one_is_found(known):
    space, cheap_shares, found = dict.fromkeys("xabcde", bw.Float(0, 1)), [], []
    for seed in range(5):
        equal, unequal = (bw.Study(space, budget=budget, cost=known, seed=seed) for budget in (150, 4000))
        drive(equal, two_dips(1), hundredfold, most=150)
        # Once the cheap optimum is solved, what is left rightly goes on a look at the expensive side.
        solved = next(trial.number for trial in equal.trials if trial.value < -0.98)
        searching = [trial for trial in equal.trials[: solved + 1] if trial.origin == "pbgi"]
        cheap_shares.append(sum(t.cost for t in searching if t.params["x"] < 0.5) / sum(t.cost for t in searching))
        assert np.mean([trial.params["x"] < 0.5 for trial in equal.trials]) > 0.8
        assert equal.best.params["x"] < 0.3
        drive(unequal, two_dips(2), hundredfold, most=80)
        found.append(unequal.best.value < -1.5)
    assert np.median(cheap_shares) > 0.5
    assert sum(found) >= 4


def thousandfold(params):
    return 1000 ** params["x"]


@pytest.mark.parametrize(
    ("x", "known"), [(bw.Float(0, 1), thousandfold), (bw.Float(0, 1, cheap=0), None), (bw.Float(0, 1), None)]
)
def test_the_initial_design_takes_a_bounded_share(x, known):
    shares = []
    for seed in range(10):
        study = bw.Study({**SQUARE, "x": x}, budget=300, cost=known, seed=seed)
        drive(study, bowl, thousandfold, most=12)
        shares.append(sum(trial.cost for trial in study.trials if trial.origin == "design") / 300)
        assert x.cheap is None or study.trials[0].params["x"] == 0
    hinted = known or x.cheap is not None
    assert (max(shares) < 0.25) if hinted else (np.median(shares) < 0.4 and max(shares) < 1)


@pytest.mark.parametrize("known", [True, False])
def test_reversed_costs_reverse_the_suggestion(known):
    def suggestion(cost):
        study = bw.Study(LINE, budget=1000, cost=cost if known else None, seed=0)
        for x in (0, 0.1, 0.4, 0.5, 0.6, 0.9, 1):
            study.add({"x": x}, np.cos(4 * np.pi * x), cost=cost({"x": x}), charge=False)
        return study.ask().params["x"]

    assert suggestion(lambda params: 100 ** params["x"]) < 0.5 < suggestion(lambda params: 100 ** (1 - params["x"]))


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("gain", "offset", "money"), [(1, 0, 3600), (1, 0, 1e-7), (1e6, 0, 1), (1e-9, 0, 1), (-1, 0, 1), (-3.7, 12, 0.013)]
)
def test_suggestions_do_not_depend_on_units_or_sign(known, gain, offset, money):
    def run(gain, offset, money):
        def cost(params):
            return money * mixed_cost(params)

        direction = "minimize" if gain > 0 else "maximize"
        settings = {
            "budget": 90.3 * money,
            "min_gain_per_cost": 1e-6 * abs(gain) / money,
            "cost": cost if known else None,
        }
        study = bw.Study(MIXED, direction=direction, seed=1, **settings)
        return drive(study, lambda params: gain * mixed_loss(params) + offset, cost), study.stop_reason.kind

    plain = run(1, 0, 1)
    assert len(plain[0]) > 15
    assert run(gain, offset, money) == plain


@pytest.mark.parametrize("space", [SQUARE, bw.Pool(GRID)])
@pytest.mark.parametrize("seed", range(4))
def test_a_known_cost_never_exceeds_the_budget_and_leaves_less_than_a_trial(space, seed):
    budget = np.random.default_rng(seed).uniform(5, 60)
    study = bw.Study(space, budget=budget, cost=slope, seed=seed)
    tried = drive(study, cost=None)
    cheapest = 1 if space is SQUARE else min(slope(row) for row in GRID if row not in tried)
    assert budget - cheapest < study.spent <= budget
    assert study.stop_reason.kind == "budget"


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("budget", "each", "count"), [(0.3, 0.1, 3), (10, 1, 10), (5, 5 / 3, 3), (2.1, 0.3, 7)])
def test_a_budget_that_divides_evenly_is_spent_exactly(known, budget, each, count):
    study = bw.Study(LINE, budget=budget, cost=(lambda params: each) if known else None, seed=0)
    assert len(drive(study, cost=lambda params: each)) == count
    assert study.spent == budget


def test_a_small_affordable_corner_is_found():
    space = {name: bw.Float(0, 1) for name in "abcdefgh"}
    study = bw.Study(space, budget=1.5, cost=lambda params: 1 + 100 * sum(params.values()), seed=0)
    assert study.ask().expected_cost <= 1.5


def test_uncertainty_about_cost_does_not_leave_most_of_a_budget_unspent():
    study = bw.Study({name: bw.Choice(list("abc")) for name in "xy"}, budget=3.5, seed=0)
    assert len(drive(study, lambda params: ord(params["x"]))) == 3


def test_pending_trials_reserve_the_budget_and_spread_out():
    study = bw.Study(SQUARE, budget=14, cost=lambda params: 1, seed=0)
    drive(study, lambda params: np.sin(9 * params["x"]) * np.sin(7 * params["y"]), most=10)
    pending = list(iter(study.ask, None))
    assert (len(pending), study.stop_reason) == (4, None)
    places = np.array([list(trial.params.values()) for trial in pending])
    assert np.sort(np.linalg.norm(places - places[:, None], axis=2))[:, 1].min() > 0.01
    study.abandon(pending[0])
    assert study.ask()


def test_learned_costs_seldom_overshoot():
    overshoots = []
    for seed in range(40):
        rng, study = np.random.default_rng(seed), bw.Study(SQUARE, budget=60, seed=seed)
        drive(
            study,
            lambda params: -params["x"] + bowl(params),
            lambda params, rng=rng: slope(params) * rng.lognormal(0, 0.1),
        )
        overshoots.append(study.overshoot)
        assert study.spent > 54
    assert np.count_nonzero(overshoots) <= 10
    assert max(overshoots) < 2


def test_an_overshoot_is_stated_and_its_result_kept():
    study = bw.Study(LINE, budget=10, seed=0)
    drive(study, cost=lambda params: 25)
    assert (study.overshoot, study.best.number) == (15, 0)
    assert "overshoot of 15" in study.stop_reason
    assert "15 over" in study.summary()


@pytest.mark.parametrize("budget", [0.5, 1.5])
def test_a_budget_too_small_to_search_says_so(budget, capsys):
    study = bw.minimize(bowl, LINE, budget=budget, cost=lambda params: 1)
    assert len(study.trials) == int(budget)
    printed = capsys.readouterr().err
    assert f"the budget of {budget}" in printed
    assert "no real search" in printed


@pytest.mark.parametrize("free", [0, 1e-12])
def test_free_trials_work(free):
    study = bw.Study(SQUARE, budget=20, seed=0)
    drive(study, cost=lambda params: free if params["x"] > 0.7 else 1)
    assert study.best.value < 0.01
    assert study.stop_reason.kind in ("budget", "free")


def test_a_study_of_free_trials_ends():
    study = bw.Study(LINE, budget=1, seed=0)
    drive(study, cost=lambda params: 0)
    assert study.stop_reason.kind == "free"


@pytest.mark.parametrize("bad", [-2.0, np.nan, np.inf, "3 dollars", None])
def test_a_bad_cost_is_refused_but_the_value_is_kept_and_can_be_completed(bad, db):
    study = bw.Study(LINE, budget=100, storage=db, seed=0)
    drive(study, cost=lambda params: 2, most=3)
    trial = study.ask()
    with pytest.raises(ValueError, match=r"the cost of trial 3 is .*; report"):
        study.tell(trial, -5.0, cost=bad)
    assert (bw.load(db).best.value, study.spent) == (-5.0, pytest.approx(8, abs=0.5))
    study.tell(trial, -5.0, cost=0.5)
    assert study.spent == 6.5
    assert all(study.ask() for _ in range(4))


def test_measured_time_includes_the_tuners_own():
    def objective(params):
        time.sleep(0.01)
        return bowl(params)

    study = bw.minimize(objective, SQUARE, budget="0.5s", progress=False)
    assert study.overhead > 0
    assert study.spent == pytest.approx(sum(trial.cost for trial in study.trials) + study.overhead)
    assert min(trial.cost for trial in study.trials) >= 0.01
    assert "boxwise itself used" in study.summary()


def test_models_shrink_when_choosing_takes_much_of_a_timed_budget():
    sizes = []

    class Watched(bw.models.GP):
        def fit(self, data, memo):
            posterior = super().fit(data, memo)
            sizes.append(len(posterior.gp.fitted))
            return posterior

    for cost in (None, 1.0):
        study = bw.Study(SQUARE, budget="10h", model=Watched(), seed=0)
        drive(study, cost=cost and slope, most=90)
    assert sizes[len(sizes) // 2 - 5] <= 60 < sizes[-1]


def test_a_reported_cost_overrides_the_clock():
    study = bw.minimize(lambda params: bw.Result(bowl(params), cost=60), LINE, budget="10m", progress=False)
    assert (len(study.trials), study.spent) == (10, 600)


def test_a_cost_that_is_forgotten_after_added_ones_is_not_timed():
    study = bw.Study(LINE, budget=100)
    study.add({"x": 0}, 1.0, cost=10)
    with pytest.raises(bw.InputError, match="missing"):
        study.tell(study.ask(), 1.0)


@pytest.mark.parametrize("cost_model", ["log-gp", "linear"])
def test_a_cost_model_starts_from_an_earlier_study_and_adapts_to_a_slower_machine(cost_model, db):
    earlier = bw.Study(SQUARE, policy="sobol", seed=0)
    drive(earlier, bowl, thousandfold, most=20)
    bw.Study(SQUARE, budget=900, cost_prior=earlier.trials, cost_model=cost_model, storage=db, seed=1)
    study = bw.load(db)
    drive(study, bowl, lambda params: 3 * thousandfold(params), most=6)
    ratios = [trial.cost / trial.expected_cost for trial in study.trials]
    assert ratios == pytest.approx([3, 1, 1, 1, 1, 1], rel=0.15)


def test_seconds_are_never_added_to_another_unit():
    study = bw.Study(LINE, budget=100, seed=0)
    study.fail(study.ask())
    study.tell(study.ask(), 1.0, cost=7)
    assert study.spent == 7
    assert study.fail(study.ask()).cost_source == "estimated"


@pytest.mark.parametrize(
    ("budget", "size"),
    [
        ("90s", 90),
        ("2h", 7200),
        ("1h30m", 5400),
        (" 1.5 Hours ", 5400),
        ("250ms", 0.25),
        ("500", 500),
        (timedelta(days=1), 86400),
        (np.int64(3), 3),
        (np.inf, None),
    ],
)
def test_budget_spellings(budget, size):
    assert bw.Study(LINE, budget=budget).budget == size


@pytest.mark.parametrize("budget", [0, -1, np.nan, "", "soon", "10x", "1h30", "-5m", "1,5h", True, [1]])
def test_bad_budgets(budget):
    with pytest.raises(bw.InputError, match=r"budget is .*; give a number above 0"):
        bw.Study(LINE, budget=budget)


def test_a_bad_known_cost_names_its_params():
    with pytest.raises(bw.InputError, match=r"known cost of \(x=.*\) is -1"):
        bw.Study(LINE, cost=lambda params: -1).ask()
