"""Each policy against an independent calculation of what it should choose, on a problem where EI chooses otherwise."""

import itertools

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import boxwise as bw
from boxwise.policies.entropy import PosteriorGivenMaximum, max_value_information
from boxwise.policies.information_directed import best_mixture
from boxwise.policies.knowledge_gradient import expected_rise
from boxwise.policies.lookahead import Shortlist, rollout_values
from boxwise.policies.multi_fidelity import partial_information
from tests.problems import LINE, SQUARE, Spy, bowl, drive, slope

XS = np.linspace(0, 1, 41).round(3)
COSTS = 30**XS
NOISE = 1e-4


class Case:
    """A pool under a fixed model, with the posterior as scikit-learn computes it."""

    def __init__(self, seed=0, noise=NOISE):
        rng = np.random.default_rng(seed)
        self.rows = np.sort(rng.choice(len(XS), 6, replace=False))
        self.values, self.noise = np.sin(9 * XS[self.rows] + rng.uniform(0, 6)) + 0.5 * XS[self.rows], noise
        process = GaussianProcessRegressor(kernels.Matern(0.15, nu=2.5), alpha=noise, optimizer=None)
        self.mean, self.covariance = process.fit(XS[self.rows, None], self.values).predict(XS[:, None], return_cov=True)
        self.sd, self.best = np.sqrt(self.covariance.diagonal()), self.mean[self.rows].max()
        self.ei = self.improvement(self.mean, self.sd, self.best)
        self.maxima = rng.multivariate_normal(self.mean, self.covariance, 20000, method="eigh").max(axis=1)

    @staticmethod
    def improvement(mean, sd, best):
        z = (mean - best) / sd
        return sd * (stats.norm.pdf(z) + z * stats.norm.cdf(z))

    def top(self, scores):
        return int(np.where(np.isin(range(len(XS)), self.rows), -np.inf, scores).argmax())

    def study(self, policy, costs=COSTS, seed=0, **settings):
        pool = bw.Pool([{"x": x, "cost": cost} for x, cost in zip(XS, costs, strict=True)], LINE)
        model = bw.models.GP(kernel="matern52", warp=False, lengthscale=0.15, noise=self.noise, mean=0, sd=1)
        study = bw.Study(pool, direction="maximize", cost="cost", policy=policy, model=model, seed=seed, **settings)
        for row, value in zip(self.rows, self.values, strict=True):
            study.add({"x": XS[row]}, value, charge=False)
        return study

    def choice(self, policy, **settings):
        return self.study(policy, **settings).ask().row

    def index(self, multiplier):
        def solve(i):
            return optimize.brentq(
                lambda g: self.improvement(self.mean[i], self.sd[i], g) - multiplier * COSTS[i], -99, 99
            )

        return np.array([solve(i) for i in range(len(XS))])

    def paced_index(self, budget):
        rate = self.ei / COSTS
        return self.index(rate[self.top(rate)] / (1 + budget / COSTS[self.top(self.ei)] / 2))

    def knowledge(self):
        z = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
        slopes = self.covariance / np.sqrt(self.sd**2 + self.noise)[:, None]
        return np.array([(self.mean + z[:, None] * row).max(axis=1).mean() for row in slopes]) - self.mean.max()

    def max_value_entropy(self):
        gamma = (np.quantile(self.maxima, (np.arange(25) + 0.5) / 25)[:, None] - self.mean) / self.sd
        return (stats.norm.entropy() - stats.truncnorm(-40, np.minimum(gamma, 8)).entropy()).mean(axis=0)

    def ratio(self):
        return ((self.maxima.mean() - self.mean) / self.sd) ** 2

    def cost_ids(self):
        return -np.where(self.ratio() < 2 * self.ratio()[self.top(-self.ratio())], COSTS * self.ratio(), np.inf)


CASES = [Case(seed) for seed in range(8)]


@pytest.mark.parametrize(
    ("policy", "reference"),
    [
        ("pbgi", lambda case: case.paced_index(40)),
        ("pbgi-fixed:multiplier=0.01", lambda case: case.index(0.01)),
        ("pbgi-decay", lambda case: case.index(0.1)),
        ("pi", lambda case: stats.norm.cdf(case.mean, case.best, case.sd)),
        ("pi:margin=0.9", lambda case: stats.norm.cdf(case.mean, case.best + 0.9, case.sd)),
        ("ucb", lambda case: case.mean + 1.1201**0.5 * case.sd),
        ("ucb:width=4", lambda case: case.mean + 4 * case.sd),
        ("eipu", lambda case: case.ei / COSTS),
        ("alpha-ei:alpha=0.4", lambda case: case.ei / COSTS**0.4),
        ("contextual-ei:tolerance=0.5", lambda case: -np.where(case.ei >= 0.5 * case.ei[case.top(case.ei)], COSTS, 99)),
    ],
)
def test_a_closed_form_policy_makes_the_exact_choice(policy, reference):
    expected = [case.top(reference(case)) for case in CASES]
    assert [case.choice(policy, budget=40) for case in CASES] == expected
    assert expected != [case.top(case.ei) for case in CASES]


@pytest.mark.parametrize(
    "policy",
    ["logei", "alpha-ei:alpha=0", "contextual-ei:tolerance=0", "multistep-ei:steps=1", "budgeted-multistep-ei:steps=1"],
)
def test_what_should_be_plain_ei_is(policy):
    assert [case.choice(policy, costs=COSTS**0, budget=99) for case in CASES] == [case.top(case.ei) for case in CASES]


@pytest.mark.parametrize(
    ("policy", "reference", "noise"),
    [
        ("kg:contenders=64", Case.knowledge, 0.3),
        ("mes:samples=1000", Case.max_value_entropy, NOISE),
        ("cost-ids:samples=1000", Case.cost_ids, NOISE),
    ],
)
def test_a_sampled_policy_is_nearer_the_best_of_its_own_score_than_ei_is(policy, reference, noise):
    ours, eis = [], []
    for case in (Case(seed, noise) for seed in range(8)):
        scores = reference(case)
        best = scores[case.top(scores)]
        ours.append(min(abs(scores[case.choice(policy)] / best - 1), 1))
        eis.append(min(abs(scores[case.top(case.ei)] / best - 1), 1))
    assert np.median(ours) < 0.01
    assert np.mean(ours) < np.mean(eis)
    assert max(eis) > 0.02


def test_thompson_chooses_each_point_as_often_as_it_is_the_maximizer():
    case, rng = CASES[2], np.random.default_rng(0)
    draws = rng.multivariate_normal(case.mean, case.covariance, 4000, method="eigh")
    draws[:, case.rows] = -np.inf
    chosen = [case.choice("thompson", seed=seed) for seed in range(150)]
    assert stats.ks_2samp(chosen, draws.argmax(axis=1)).pvalue > 0.01
    assert len(set(chosen)) > 8


def test_pbgi_decay_halves_lambda_exactly_when_the_index_falls_under_the_best():
    case = CASES[0]
    study, multiplier, multipliers = case.study("pbgi-decay"), 0.1, set()
    for _ in range(12):
        twin = case.study(bw.policies.PBGIFixed(multiplier), stopping=(spy := Spy()))
        for trial in study.trials[6:]:
            twin.add(trial.params, trial.value)
        trial = study.ask()
        assert trial.row == twin.ask().row
        posterior = spy.context.surrogates.objective
        prediction = posterior.predict(np.array([[trial.params["x"]]]))
        index = bw.gittins_index(
            posterior.to_score(prediction.mean), posterior.unit * prediction.sd, multiplier * COSTS[trial.row]
        )
        study.tell(trial, np.interp(trial.params["x"], XS, case.mean))
        multiplier /= 2 if index[0] < study.best.value else 1
        multipliers.add(multiplier)
    assert len(multipliers) > 3


def test_pbgi_chooses_more_expensive_trials_with_a_larger_budget():
    small, large = ([case.choice("pbgi", budget=budget) for case in CASES] for budget in (31, 1e5))
    assert COSTS[small].sum() < COSTS[large].sum() / 1.5


@pytest.mark.parametrize("spent", [0, 400, 900])
def test_ei_cool_fades_from_ei_per_cost_to_ei(spent):
    def choice(case):
        study = case.study("ei-cool:design_share=0", budget=1000)
        study.add({"x": XS[case.rows[0]]}, case.values[0], cost=spent)
        return study.ask().row

    assert [choice(case) for case in CASES] == [case.top(case.ei / COSTS ** (1 - spent / 1000)) for case in CASES]


def test_carbos_design_spends_an_eighth_of_the_budget_on_more_points_than_sobol_would():
    def count(policy, seed):
        study = bw.Study(SQUARE, budget=1200, cost=slope, policy=policy, seed=seed)
        while study.spent < 150:
            drive(study, cost=None, most=1)
        assert policy == "sobol" or ({trial.origin for trial in study.trials}, study.ask().origin) == (
            {"design"},
            policy,
        )
        return len(study.trials)

    assert sum(count("ei-cool", seed) for seed in range(3)) > 1.2 * sum(count("sobol", seed) for seed in range(3))


def test_the_moments_of_an_uncertain_cost():
    study = bw.Study(LINE, stopping=(spy := Spy()), seed=0)
    drive(study, bowl, lambda params: 2 + np.sin(40 * params["x"]), most=8)
    outlook = spy.context.outlook(np.array([[0.123]]))
    log = outlook.cost.log
    cost = stats.lognorm(log.sd[0], scale=np.exp(log.mean[0]))
    assert log.sd[0] > 0.1
    for moment, penalty in [
        ("mean", cost.mean() ** -0.5),
        ("median", cost.median() ** -0.5),
        ("inverse", cost.expect(lambda c: c**-0.5)),
    ]:
        score = bw.policies.AlphaEI(0.5, moment=moment).score(spy.context)(outlook).values
        assert score - spy.context.log_ei(outlook).values == pytest.approx(np.log(penalty), abs=1e-6)


@pytest.mark.parametrize("case", CASES[:4])
def test_the_front_is_what_nothing_dominates_and_holds_every_trade_off(case):
    free = np.setdiff1d(range(len(XS)), case.rows)
    expected = [
        i
        for i in free
        if not any(case.ei[j] >= case.ei[i] and COSTS[j] < COSTS[i] for j in free) and case.ei[i] > 1e-12
    ]
    front = [point for point in case.study("pbgi").next_trial_options() if point.expected_improvement > 1e-12]
    assert [point.params["x"] for point in front] == XS[expected].tolist()
    assert [point.expected_improvement for point in front] == pytest.approx(case.ei[expected], rel=1e-3)
    assert [point.cost for point in front] == pytest.approx(COSTS[expected])
    for family, settings in [(bw.policies.AlphaEI, (0.1, 0.5, 2)), (bw.policies.ContextualEI, (0.1, 0.5, 0.99))]:
        chosen = [case.choice(family(setting)) for setting in settings]
        assert chosen == sorted(chosen, reverse=True)
        assert set(chosen) <= set(expected)
    assert case.choice("contextual-ei:tolerance=1") == free[0]


def test_expected_rise_matches_quadrature_with_tied_slopes():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(20, 7)), rng.normal(size=(20, 7)).round(0)
    z = np.linspace(-9, 9, 60001)
    expected = [
        integrate.trapezoid((one[:, None] + other[:, None] * z).max(axis=0) * stats.norm.pdf(z), z)
        for one, other in zip(a, b, strict=True)
    ]
    assert expected_rise(a, b) == pytest.approx(expected - a.max(axis=1), abs=1e-6)


def test_max_value_information_is_the_entropy_lost_by_truncation():
    gamma = np.array([-3, 0, 0.7, 4])
    assert max_value_information(gamma) == pytest.approx(stats.norm.entropy() - stats.truncnorm(-40, gamma).entropy())
    assert max_value_information(np.array([0.0, 50.0])) == pytest.approx([np.log(2), 0])


@pytest.mark.parametrize(("gamma", "rho"), list(itertools.product([-1, 0.3, 2.5], [0.0, 0.4, 0.9, 0.999])))
def test_information_from_a_correlated_observation_matches_quadrature(gamma, rho):
    def density(u):
        return stats.norm.pdf(u) * stats.norm.cdf((gamma - rho * u) / np.sqrt(1 - rho**2)) / stats.norm.cdf(gamma)

    u = np.linspace(-12, 12, 200001)
    entropy = integrate.simpson(-density(u) * np.log(density(u) + 1e-300), x=u)
    assert partial_information(np.array([gamma]), np.array([rho])) == pytest.approx(
        stats.norm.entropy() - entropy, abs=1e-5
    )


def test_variance_given_the_maximizer_matches_rejection_sampling():
    case, rng = CASES[1], np.random.default_rng(0)
    peak = int(np.clip(case.top(case.ei), 5, 35))
    anchors = peak + np.array([0, -2, 2, -5, 5])
    others = np.setdiff1d(range(0, 41, 3), [*anchors, *case.rows, peak - 1, peak + 1])
    draws = rng.multivariate_normal(case.mean, case.covariance, 400_000, method="eigh")
    kept = draws[(draws[:, peak] > case.best) & (draws[:, anchors].argmax(axis=1) == 0)]
    expected = [kept[kept[:, i] < kept[:, peak], i].var() for i in others]
    given = PosteriorGivenMaximum(case.mean[anchors], case.covariance[np.ix_(anchors, anchors)], case.best)
    variances = given.variance(case.mean[others], case.sd[others] ** 2, case.covariance[np.ix_(others, anchors)])
    assert len(kept) > 1000
    assert variances == pytest.approx(expected, rel=0.15)
    assert (variances < 0.7 * case.sd[others] ** 2).any()


def test_pes_says_more_about_the_maximizer_than_ei():
    def information(case):
        draws = np.random.default_rng(0).multivariate_normal(case.mean, case.covariance, 20000, method="eigh")
        peaks, counts = np.unique(draws.argmax(axis=1), return_counts=True)
        left = [np.log(draws[draws.argmax(axis=1) == peak].var(axis=0) + case.noise) for peak in peaks[counts > 30]]
        return 0.5 * (np.log(case.sd**2 + case.noise) - np.average(left, axis=0, weights=counts[counts > 30]))

    shares = [
        information(case)[[case.choice("pes:samples=64"), case.top(case.ei)]] / information(case).max()
        for case in CASES
    ]
    ours, eis = np.mean(shares, axis=0)
    assert ours > max(eis, 0.85)


def test_the_best_mixture():
    assert best_mixture(np.array([1.0, 3.0]), np.array([0.1, 2.0])) in [
        (0, 1, pytest.approx(0.3947, abs=1e-4)),
        (1, 0, pytest.approx(0.6053, abs=1e-4)),
    ]
    rng = np.random.default_rng(0)
    for regret, information in rng.lognormal(size=(10, 2, 6)):
        i, j, chance = best_mixture(regret, information)
        weights = np.vstack(
            [np.eye(6)[i] * (1 - chance) + np.eye(6)[j] * chance, np.eye(6), rng.dirichlet([0.2] * 6, 5000)]
        )
        ratios = (weights @ regret) ** 2 / (weights @ information)
        assert ratios[0] <= ratios.min() * (1 + 1e-9)


def test_ids_draws_from_the_mixture_with_the_least_ratio():
    chances, supports = np.linspace(0, 1, 51)[:, None, None], []
    for case in CASES[:4]:
        free = np.setdiff1d(range(len(XS)), case.rows)
        regret, information = case.maxima.mean() - case.mean[free], case.sd[free] ** 2
        ratios = (chances * regret + (1 - chances) * regret[:, None]) ** 2 / (
            chances * information + (1 - chances) * information[:, None]
        )
        nearly_best = free[
            (ratios < 1.15 * ratios.min()).any(axis=(0, 1)) & (ratios[10:] < 1.15 * ratios.min()).any(axis=(0, 1))
        ]
        supports.append({case.choice("ids:samples=1000", seed=seed) for seed in range(10)})
        assert supports[-1] <= set(nearly_best)
        assert len(nearly_best) < len(free) / 2
    assert supports != [{case.top(case.ei)} for case in CASES[:4]]


def shortlist(case, rows):
    return Shortlist(
        case.mean[rows], case.covariance[np.ix_(rows, rows)], 1e-10, case.best, np.log(COSTS[rows]), 0 * XS[rows]
    )


def test_two_steps_of_lookahead_match_quadrature_and_more_steps_are_worth_more():
    case, z = CASES[0], stats.norm.ppf((np.arange(200) + 0.5) / 200)
    rows = np.setdiff1d(range(0, 41, 4), case.rows)

    def two_steps(i, budget):
        others = np.array([j for j in rows if j != i and COSTS[i] + COSTS[j] <= budget], dtype=int)
        shift = case.covariance[i, others] / case.sd[i]
        best = np.maximum(case.best, case.mean[i] + case.sd[i] * z)[:, None]
        later = case.improvement(case.mean[others] + z[:, None] * shift, np.sqrt(case.sd[others] ** 2 - shift**2), best)
        return case.ei[i] * (COSTS[i] <= budget) + later.max(axis=1, initial=0).mean()

    draws = np.tile(z, (3, 2, 1))
    for budget in (12, np.inf):
        values = rollout_values(shortlist(case, rows), draws[:1], budget, alpha=0)
        assert values == pytest.approx([two_steps(i, budget) for i in rows], rel=1e-4, abs=1e-9)
    by_depth = [rollout_values(shortlist(case, rows), draws[:depth], np.inf, alpha=0) for depth in range(4)]
    assert by_depth[0] == pytest.approx(case.ei[rows])
    assert (np.diff(by_depth, axis=0) > 0).all()


def test_lookahead_differs_from_ei_and_a_budget_makes_it_choose_cheaper_trials():
    eis = [case.top(case.ei) for case in CASES]
    free, bound = (
        [case.choice(f"{policy}:discount=1", budget=31) for case in CASES]
        for policy in ("multistep-ei", "budgeted-multistep-ei")
    )
    assert free != eis
    assert COSTS[bound].sum() < COSTS[free].sum()


@pytest.mark.slow
def test_lookahead_does_not_put_off_its_best_point_for_ever():
    def regret(policy, seed):
        study = bw.Study(dict.fromkeys("abcdefgh", bw.Float(0, 1)), policy=policy, model="gp:warp=false", seed=seed)
        drive(study, lambda params: sum((value - 0.3) ** 2 for value in params.values()), most=45)
        return study.best.value

    ours, undiscounted = (np.mean([regret(f"multistep-ei{s}", seed) for seed in range(3)]) for s in ("", ":discount=1"))
    assert ours < undiscounted


@pytest.mark.parametrize("policy", ["mf-mes", "boca"])
def test_multi_fidelity_learns_from_low_fidelity_trials_but_answers_with_a_full_one(policy):
    def objective(params):  # a low-fidelity trial looks better than it is
        return bowl(params) + 0.05 * np.sin(12 * params["x"]) - 0.1 * (1 - params["data"])

    space, regrets, rough = {**SQUARE, "data": bw.Float(0.02, 1, log=True)}, [], []
    for seed in range(3):
        study = bw.Study(space, budget=6, cost=lambda p: p["data"], policy=policy, fidelity={"data": 1}, seed=seed)
        suggested = drive(study, objective, cost=None)
        assert study.best.params["data"] == study.recommended.params["data"] == 1
        assert study.best.value > min(trial.value for trial in study.trials)
        assert study.spent <= 6
        regrets.append(study.best.value + 0.0438)
        rough.append(sum(t.params["data"] < 1 for t in study.trials if t.origin == policy) / len(suggested))
    assert np.median(regrets) < 0.01
    assert min(rough) > 0.1


def test_boca_with_one_fidelity_is_ucb():
    def choice(case, policy, **settings):
        pool = bw.Pool([{"x": x, "z": 1} for x in XS], {**LINE, "z": bw.Int(1, 1)})
        model = bw.models.GP(kernel="matern52", warp=False, lengthscale=0.15, noise=NOISE, mean=0, sd=1)
        study = bw.Study(pool, direction="maximize", budget=9, cost=lambda p: 1, policy=policy, model=model, **settings)
        for row, value in zip(case.rows, case.values, strict=True):
            study.add({"x": XS[row], "z": 1}, value)
        return study.ask().row

    width = np.sqrt(0.5 * np.log(2 / 0.15 + 1))
    assert [choice(case, "boca", fidelity={"z": 1}) for case in CASES] == [
        case.top(case.mean + width * case.sd) for case in CASES
    ]


def test_random_is_uniform_and_sobol_is_more_even():
    def points(policy):
        return np.array([list(params.values()) for params in drive(bw.Study(SQUARE, policy=policy, seed=0), most=64)])

    assert stats.kstest(points("random").ravel(), "uniform").pvalue > 0.01
    assert len({tuple(cell) for cell in (8 * points("sobol")).astype(int)}) == 64


def test_grid_visits_each_combination_in_turn_and_skips_what_it_cannot_afford():
    space = {"lr": bw.Float(0.01, 1, log=True), "n": bw.Int(1, 2)}
    study = bw.minimize(lambda params: 0, space, policy="grid:resolution=3", progress=False)
    assert [tuple(trial.params.values()) for trial in study.trials] == list(itertools.product([0.01, 0.1, 1], [1, 2]))
    assert study.stop_reason.kind == "exhausted"
    study = bw.Study(space, policy="grid:resolution=3", budget=5, cost=lambda params: 10 ** (params["n"] - 1))
    assert [params["n"] for params in drive(study, lambda params: 0, cost=None)] == [1, 1, 1]
    assert study.stop_reason.kind == "budget"
