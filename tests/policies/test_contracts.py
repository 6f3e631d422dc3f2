"""Contracts that every named part keeps. A new row in the registry is tested here with no further work."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pytest

import boxwise as bw
from boxwise.history.events import Configured
from boxwise.spaces import TreeSpace
from boxwise.study import registry
from tests.problems import GRID, LINE, MIXED, SQUARE, bowl, data_of, distinct, drive, mixed_cost, mixed_loss, slope

PROBLEMS = {
    "continuous": (SQUARE, bowl, slope, {"x": 1.0}),
    "mixed": (MIXED, mixed_loss, mixed_cost, {"layers": 8}),
    "pool": (bw.Pool(GRID), bowl, slope, {"x": 1.0}),
}
NEEDS_A_SETTING = {
    "target": "target:value=0.002",
    "srgap-med": "srgap-med:wait=3,factor=0.05",
}
MODELS = [
    *registry.REGISTRY["model"],
    "gp:kernel=matern52",
    "gp:kernel=squared-exponential",
    "gp:warp=false,lengthscale=0.5",
]


def study_of(problem, policy="pbgi", **settings):
    space, _, _, fidelity = PROBLEMS[problem]
    if getattr(registry.resolve("policy", policy), "uses_fidelity", False):
        settings["fidelity"] = fidelity
    return bw.Study(space, policy=policy, seed=0, steps=1 if policy == "asha" else None, **settings)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("name", registry.REGISTRY["policy"])
def test_a_policy_suggests_new_points_within_the_budget_whatever_the_units(name, problem):
    _, objective, cost, _ = PROBLEMS[problem]

    def run(gain, money):
        has_units = name in ("pbgi-fixed", "pbgi-decay")
        policy = f"{name}:multiplier={1e-3 * abs(gain) / money}" if has_units else name
        direction = "minimize" if gain > 0 else "maximize"
        study = study_of(problem, policy, direction=direction, budget=70.3 * money, cost=lambda p: money * cost(p))
        return study, drive(study, lambda params: gain * objective(params), cost=None, most=16)

    study, suggested = run(1, 1)
    assert distinct(suggested) == len(suggested) > 6
    assert study.spent <= 70.3
    assert study.best
    assert name in {trial.origin for trial in study.trials}
    assert run(-7, 10)[1] == suggested


@pytest.mark.parametrize("name", registry.REGISTRY["policy"])
def test_a_policy_with_learned_costs_failures_and_pending_trials_repeats_itself_after_a_restart(name, db):
    def run(reopen):
        study = study_of("mixed", name, budget=400, storage=db if reopen else None)
        pending = [study.ask(lease=3600)]  # the lease tells another process that the trial is still running
        while len(study.trials) < 14:
            study = bw.load(db) if reopen else study
            if started := study.ask(lease=3600):  # None: the pending trial's uncertain cost may take the budget
                pending.append(started)
                if len(pending) == 1:
                    continue
            trial = pending.pop(0)
            study.tell(trial, None if trial.number == 2 else mixed_loss(trial.params), cost=mixed_cost(trial.params))
        return [trial.params for trial in study.trials]

    suggested = run(reopen=False)
    assert distinct(suggested) == 14
    assert run(reopen=True) == suggested


@pytest.mark.parametrize("name", registry.REGISTRY["policy"])
def test_a_policy_exhausts_a_small_space_of_awkward_values(name):
    fidelity = {"a": 4} if getattr(registry.REGISTRY["policy"][name], "uses_fidelity", False) else None
    space, steps = {"a": bw.Int(1, 4), "b": bw.Choice([0, 1, 2])}, 1 if name == "asha" else None
    study = bw.Study(space, budget=1e4, policy=name, fidelity=fidelity, steps=steps, seed=0)
    suggested = drive(study, lambda params: [1e50, 1.0, 1 + 1e-9 * params["a"]][params["b"]], lambda p: p["a"] - 1)
    assert distinct(suggested) == len(suggested) == (len(suggested) if fidelity else 12)
    assert sum(params["a"] == 4 for params in suggested) == 3
    assert study.stop_reason.kind == "exhausted"


@pytest.mark.parametrize("model", MODELS)
def test_a_model_learns_and_knows_what_it_does_not(model):
    rng, space = np.random.default_rng(0), TreeSpace({**SQUARE, "c": bw.Choice(["a", "b", "c"])})

    def score(features):
        return 100 + 10 * (np.sin(4 * features[:, 0]) + (features[:, 2] == 1) + np.cos(3 * features[:, 1]) / 4)

    seen, new = (space.sample(rng, count) * [1, 0.5, 1] for count in (80, 100))
    posterior = registry.resolve("model", model).fit(data_of(seen, score(seen), space), None)
    prediction = posterior.predict(new)
    assert np.median(np.abs(posterior.to_score(prediction.mean) - score(new))) < 1
    assert (prediction.sd > 0).all()
    assert posterior.predict(new).sd.mean() > posterior.predict(seen).sd.mean()
    assert score(seen)[posterior.recommended] > score(seen).max() - 1
    rise = np.diff(posterior.to_score(posterior.best + np.array([0, 1e-6])))[0]
    assert rise / 1e-6 == pytest.approx(posterior.unit, rel=1e-3)
    json.dumps(posterior.memo)

    far = new + np.array([0, 0.5, 0])
    draws, prediction = posterior.paths(rng, 500)(far, False)[0], posterior.predict(far)
    assert posterior.fantasize(far[:3]).predict(far[:3]).sd.mean() < prediction.sd[:3].mean() / 2
    assert (np.abs(draws.mean(axis=1) - prediction.mean) < 0.3 * prediction.sd).all()
    assert 0.8 < np.median(draws.std(axis=1) / prediction.sd) < 1.25

    prediction, step = posterior.predict(far[:5], gradient=True), np.array([1e-5, 0, 0])
    if prediction.mean_gradient is not None:
        up, down = posterior.predict(far[:5] + step), posterior.predict(far[:5] - step)
        assert prediction.mean_gradient[:, 0] == pytest.approx((up.mean - down.mean) / 2e-5, rel=1e-3, abs=1e-3)
        assert prediction.sd_gradient[:, 0] == pytest.approx((up.sd - down.sd) / 2e-5, rel=1e-2, abs=1e-3)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("policy", ["pbgi", "cost-ids"])
@pytest.mark.parametrize("model", registry.REGISTRY["model"])
@pytest.mark.slow
def test_pbgi_and_cost_ids_improve_on_their_design_with_every_model(model, policy, problem):
    _, objective, cost, _ = PROBLEMS[problem]
    study = study_of(problem, policy, model=model, budget=150)
    drive(study, objective, cost, most=30)
    values = {origin: [t.value for t in study.trials if t.origin == origin] for origin in ("design", policy)}
    assert min(values[policy]) < min(values["design"])
    assert study.recommended.predicted < np.median(values["design"])


@pytest.mark.parametrize("name", registry.REGISTRY["cost_model"])
def test_a_cost_model_learns_a_trend_from_one_trial_on(name):
    rng, space = np.random.default_rng(0), TreeSpace(MIXED)
    seen, new = space.sample(rng, 30), space.sample(rng, 50)
    truth = [np.log([mixed_cost(params) for params in space.decode(points)]) for points in (seen, new)]
    for count in (1, 2, 5, 30):
        prediction = (
            registry.resolve("cost_model", name).fit(data_of(seen[:count], truth[0][:count], space), None).predict(new)
        )
        assert np.mean(np.abs(prediction.mean - truth[1]) < 3 * prediction.sd) > 0.85
    assert np.abs(prediction.mean - truth[1]).mean() < 0.1
    study = study_of("mixed", cost_model=name, budget=80)
    drive(study, mixed_loss, mixed_cost, most=100)
    assert 70 < study.spent < 81


@pytest.mark.parametrize("problem", ["continuous", "pool"])
@pytest.mark.parametrize("name", registry.REGISTRY["stopping"])
def test_a_rule_stops_a_bowl_near_its_optimum_with_evidence_and_at_the_same_trial_after_restarts(name, problem, db):
    price = 1e-4 if getattr(registry.REGISTRY["stopping"][name], "uses_price", False) else None
    settings = {"stopping": NEEDS_A_SETTING.get(name, name), "min_gain_per_cost": price}
    study = study_of(problem, **settings)
    suggested = drive(study, most=100)
    assert study.stop_reason.kind in ("gain", "converged", "target")
    assert study.best.value < 0.01
    assert json.dumps(study.stop_reason.evidence) != "{}"
    assert study.ask() is None
    study_of(problem, storage=db, **settings)
    assert [params for _ in range(len(suggested) // 4 + 2) for params in drive(bw.load(db), most=4)] == suggested


@pytest.mark.parametrize("name", registry.REGISTRY["stopping"])
def test_no_rule_takes_a_plateau_for_convergence(name):
    price = 1e-4 if getattr(registry.REGISTRY["stopping"][name], "uses_price", False) else None
    study = study_of("continuous", "random", stopping=NEEDS_A_SETTING.get(name, name), min_gain_per_cost=price)
    assert len(drive(study, lambda params: 1.0, most=40)) == 40


@pytest.mark.parametrize(
    ("role", "name"), [(role, name) for role, named in registry.REGISTRY.items() for name in named]
)
def test_a_part_survives_storage(role, name):
    part = registry.resolve(role, NEEDS_A_SETTING.get(name, name))
    stored = json.loads(json.dumps({role: registry.to_json(role, part)}))
    assert registry.Parts(Configured(parts=stored), {})[role] == part


def test_settings_can_be_written_after_a_name():
    assert registry.resolve("policy", " Alpha_EI: alpha=1, moment=Median") == bw.policies.AlphaEI(1.0, moment="median")
    assert registry.resolve("model", "gp:warp=false:noise=1e-4") == bw.models.GP(warp=False, noise=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"policy": "kg", "model": "forest"},
            "policy 'kg' needs covariances between points, which model 'forest' lacks",
        ),
        ({"policy": "pes", "model": "ensemble"}, "needs covariances"),
        ({"policy": "multistep-ei", "model": "forest"}, "needs covariances"),
        ({"stopping": ["gss", "srgap-med"], "model": "forest"}, "stopping 'srgap-med' needs covariances"),
        ({"policy": "ei-cool"}, "needs a budget"),
        ({"policy": "budgeted-multistep-ei"}, "needs a budget"),
        ({"policy": "boca", "budget": 9}, "needs a fidelity"),
        ({"fidelity": {"layers": 8}}, "policy 'pbgi' does not support fidelity"),
        (
            {"policy": "boca", "budget": 9, "fidelity": {"layers": 8}, "min_gain_per_cost": 1},
            "stopping 'gittins' does not",
        ),
        ({"policy": "boca", "budget": 9, "fidelity": {"layer": 8}}, "did you mean 'layers'?"),
        ({"policy": "boca", "budget": 9, "fidelity": {"layers": 9}}, "layers is 9"),
        ({"policy": "boca", "budget": 9, "fidelity": {"optimizer": "sgd"}}, "must be a Float, Int or Ordinal"),
        ({"policy": "grid:resolution=1000"}, "would have over 200,000 points"),
        ({"cost": mixed_cost, "cost_model": "linear"}, "would go unused"),
        ({"stopping": "gittins-published"}, "needs min_gain_per_cost"),
        ({"stopping": "target"}, "write target:value=..."),
        ({"policy": "ei"}, "'logei'"),
        ({"policy": "ucb:width=1,width=2"}, "gives width twice"),
        ({"model": bw.models.LinearCost()}, "pass it as cost_model="),
        ({"policy": "alpha-ei:alhpa=1"}, "did you mean 'alpha'?"),
        ({"policy": "alpha-ei:alpha=-1"}, "alpha of AlphaEI is -1; give a number >= 0"),
        ({"policy": "mes:samples=2.5"}, "give a whole number from 1 to 1000"),
        ({"model": "gp:kernel=rbf"}, "use one of 'matern32'"),
        ({"model": "gp:warp=no"}, "give true or false"),
        ({"model": "gp:sd=1"}, "set warp=False"),
        ({"cost_prior": "old.db"}, "give the trials of an earlier study"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(settings, message):
    with pytest.raises(bw.InputError, match=re.escape(message)):
        bw.Study(MIXED, **settings)


def test_a_refused_change_leaves_the_study_as_it_was():
    study = bw.Study(LINE, policy="ei-cool", budget=10)
    with pytest.raises(bw.InputError, match="needs a budget"):
        study.configure(budget=np.inf)
    assert (study.budget, study.ask().number) == (10, 0)


def test_a_new_formula_needs_no_derivatives_to_be_optimized():
    @dataclass(frozen=True)
    class Optimist(bw.policies.FormulaPolicy):
        def formula(self, context, mean, sd, log_cost):
            return mean + 1.5 * sd

    by_hand, built_in = (
        drive(bw.Study(SQUARE, policy=policy, seed=0), most=7)[-1] for policy in (Optimist(), "ucb:width=1.5")
    )
    assert by_hand == pytest.approx(built_in, abs=1e-3)


@pytest.mark.parametrize("result", [lambda mean: mean * np.nan, lambda mean: 1.0])
def test_a_formula_that_does_not_score_each_point_is_named(result):
    class Mine(bw.policies.FormulaPolicy):
        def formula(self, context, mean, sd, log_cost):
            return result(mean)

    with pytest.raises(bw.InputError, match=r"Mine\.formula gave"):
        drive(study_of("continuous", Mine()), most=10)
