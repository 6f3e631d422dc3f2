"""Each published stopping rule against an independent calculation of its statistic."""

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import boxwise as bw
from boxwise import stopping
from tests.problems import LINE, SQUARE, drive

XS = np.linspace(0, 1, 61).round(4)
VALUES, COSTS, NOISE = np.sin(11 * XS) + np.cos(5 * XS), 1 + 4 * XS, 1e-3


def run(rule, **settings):
    """The rows in the order tried, the first five of them free."""
    pool = bw.Pool([{"x": x, "cost": cost} for x, cost in zip(XS, COSTS, strict=True)], LINE)
    model = bw.models.GP(kernel="matern52", warp=False, lengthscale=0.15, noise=NOISE, mean=0, sd=1)
    study = bw.Study(
        pool, direction="maximize", cost="cost", policy="sobol", model=model, stopping=rule, seed=0, **settings
    )
    for row in range(3, 61, 13):
        study.add({"x": XS[row]}, VALUES[row], charge=False)
    while trial := study.ask():
        study.tell(trial, VALUES[trial.row])
    return [trial.row for trial in study.trials], study.stop_reason


ROWS = run(None)[0]


def posterior(steps):
    seen = ROWS[: 5 + steps]
    process = GaussianProcessRegressor(kernels.Matern(0.15, nu=2.5), alpha=NOISE, optimizer=None)
    mean, covariance = process.fit(XS[seen, None], VALUES[seen]).predict(XS[:, None], return_cov=True)
    return seen, mean, np.sqrt(covariance.diagonal()), covariance


def gain(mean, sd):
    return sd * stats.norm.pdf(mean / sd) + mean * stats.norm.cdf(mean / sd)


def rate(steps):
    seen, mean, sd, _ = posterior(steps)
    return np.delete(gain(mean - mean[seen].max(), sd) / COSTS, seen).max()


def confidence_gap(steps):
    seen, mean, sd, _ = posterior(steps)
    width = np.sqrt(0.4 * np.log((steps + 1) ** 2 * np.pi**2 / 0.6))
    return (mean + width * sd).max() - (mean - width * sd)[seen].max()


def regret_change(steps):
    (before, old_mean, old_sd, _), (seen, mean, sd, covariance) = posterior(steps - 1), posterior(steps)
    old, new, last = before[old_mean[before].argmax()], seen[mean[seen].argmax()], seen[-1]
    now, then = stats.norm(mean[last], sd[last]), stats.norm(old_mean[last], old_sd[last])
    divergence = now.expect(lambda f: now.logpdf(f) - then.logpdf(f), lb=now.ppf(1e-9), ub=now.isf(1e-9))
    swap = (
        0
        if old == new
        else gain(mean[new] - mean[old], np.sqrt(sd[old] ** 2 + sd[new] ** 2 - 2 * covariance[old, new]))
    )
    return abs(mean[new] - old_mean[old]) + swap + confidence_gap(steps - 1) * np.sqrt(divergence / 2)


def recent_gain(steps):
    return VALUES[ROWS[: 5 + steps]].max() - VALUES[ROWS[:steps]].max()


def early(statistic):
    return np.median([statistic(steps) for steps in range(1, 5)])


@pytest.mark.parametrize(
    ("rule", "price", "statistic", "threshold"),
    [
        ("gittins-published:wait=4", 2e-3, rate, lambda steps: 2e-3),
        (
            "gittins-published:wait=4,window=3",
            2e-3,
            lambda steps: np.mean([rate(steps - back) for back in range(3)]),
            lambda steps: 2e-3,
        ),
        ("logeipc-med:wait=4,factor=0.1", None, rate, lambda steps: 0.1 * early(rate)),
        ("ucb-lcb:wait=4,threshold=0.2", None, confidence_gap, lambda steps: 0.2),
        ("srgap-med:wait=4,factor=0.1", None, regret_change, lambda steps: 0.1 * early(regret_change)),
        ("gss:wait=4,factor=0.02", None, recent_gain, lambda steps: 0.02 * stats.iqr(VALUES[ROWS[: 5 + steps]])),
        ("convergence:wait=4", None, recent_gain, lambda steps: 0),
    ],
)
def test_a_rule_stops_when_its_statistic_first_crosses_its_threshold(rule, price, statistic, threshold):
    rows, reason = run(rule, min_gain_per_cost=price)
    steps = next(steps for steps in range(4, 50) if statistic(steps) <= threshold(steps))
    assert len(rows) - 5 == steps > 4
    assert reason.evidence.get("statistic", reason.evidence.get("gain_per_cost")) == pytest.approx(
        statistic(steps), rel=1e-3
    )


def test_prb_stops_when_the_regret_is_probably_small():
    def chance(steps):
        seen, mean, _, covariance = posterior(steps)
        draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 5000, method="eigh")
        return np.mean(draws.max(axis=1) - draws[:, seen[mean[seen].argmax()]] <= 0.1)

    rows, reason = run("prb:wait=1")
    steps = len(rows) - 5
    assert chance(steps) == pytest.approx(reason.evidence["statistic"], abs=0.04)
    assert max(chance(earlier) for earlier in range(1, steps)) < 0.97
    assert steps > 3


def test_a_rule_waits():
    assert len(run("ucb-lcb:threshold=99")[0]) == 5 + 20


@pytest.mark.parametrize(("direction", "target"), [("minimize", 0.001), ("maximize", 0.8)])
def test_a_target_stops_at_the_first_value_that_reaches_it(direction, target):
    study = bw.Study(SQUARE, direction=direction, stopping=stopping.Target(target), seed=0)
    drive(study)
    reached = [trial.value <= target if direction == "minimize" else trial.value >= target for trial in study.trials]
    assert reached.index(True) == len(reached) - 1


def test_rules_combine_and_a_price_always_counts(db):
    soon, late = stopping.Convergence(wait=4), stopping.UCBLCB(threshold=99)
    assert run([late, soon]) == run(stopping.AnyOf(soon, late)) == run(soon)
    rows, reason = run(stopping.AllOf(soon, late), storage=db)
    assert len(rows) >= len(run(late)[0]) > len(run(soon)[0])
    assert "has not changed in 5 results; and the regret" in reason
    assert bw.load(db).ask() is None
    assert run(stopping.Target(99), min_gain_per_cost=0.01)[1].kind == "gain"
