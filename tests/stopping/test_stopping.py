import numpy as np
import pytest
from scipy import integrate, stats

import boxwise as bw
from tests.problems import GRID, SQUARE, bowl, drive


def test_a_bowl_stops_early_near_its_optimum_and_says_why():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-4, budget=1000, seed=0)
    assert len(drive(study, cost=lambda params: 2)) < 40
    assert study.best.value < 2e-3
    reason = study.stop_reason
    assert reason.kind == "gain"
    assert reason.evidence["cost"] == 2
    assert reason.evidence["gain"] / 2 == pytest.approx(reason.evidence["gain_per_cost"])
    assert reason.evidence["gain_per_cost"] < 1e-4
    assert f"{reason.evidence['gain']:.3g}" in reason
    assert "min_gain_per_cost = 0.0001" in reason


def test_the_evidence_is_the_best_expected_gain_in_the_users_units():
    contexts = []

    class Watched(bw.stopping.Gittins):
        def check(self, context):
            contexts.append(context)
            return super().check(context)

    settings = {
        "min_gain_per_cost": 5,
        "model": bw.models.GP(warp=False),
        "stopping": Watched(calibrated=False),
        "seed": 0,
    }
    study = bw.Study(bw.Pool(GRID), **settings)
    tried = drive(study, lambda params: 1000 * bowl(params) + 50 * np.sin(20 * params["x"]))
    posterior, space = contexts[-1].objective, contexts[-1].space
    prediction = posterior.predict(space.encode([row for row in GRID if row not in tried]))
    means, best = posterior.to_score(prediction.mean), posterior.to_score(np.array([posterior.best]))[0]
    sds = posterior.to_score(prediction.mean + prediction.sd) - means
    gains = [integrate.quad(stats.norm(m, s).sf, best, best + 10 * s)[0] for m, s in zip(means, sds, strict=True)]
    assert study.stop_reason.evidence["gain"] == pytest.approx(max(gains), rel=1e-3)


def test_predicted_gains_that_never_arrive_end_the_study():
    """The machine cannot reach the settings that the model longs for, so the model never learns better."""

    def run(rule):
        study = bw.Study(SQUARE, min_gain_per_cost=1e-4, stopping=rule, seed=0)
        while len(study.trials) < 120 and (trial := study.ask()):
            x = min(trial.params["x"], 0.5)
            study.tell(trial, -x, cost=1, params={"x": x})
        return study.stop_reason

    assert run(bw.stopping.Gittins(calibrated=False)) is None
    assert run(bw.stopping.Gittins()).kind == "gain"


def random_function(seed):
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(0, 5, (40, 2)), rng.uniform(0, 2 * np.pi, 40)
    return lambda params: np.cos(waves @ [params["x"], params["y"]] + phases).sum() / 20**0.5


def test_predicted_gains_and_chances_add_up_to_those_that_arrive():
    predicted, observed = np.zeros((2, 2))
    for seed in range(24):
        study = bw.Study(SQUARE, budget=18, cost=lambda params: 1, seed=seed)
        drive(study, random_function(seed), cost=None)
        bests = np.minimum.accumulate([trial.value for trial in study.trials])
        for trial, gain in zip(study.trials[1:], -np.diff(bests), strict=True):
            assert (trial.expected_gain is None) == (trial.origin in ("design", "repeat"))
            if trial.expected_gain:
                predicted += trial.expected_gain, trial.chance
                observed += gain, gain > 0
    assert (np.abs(np.log(predicted / observed)) < np.log(2)).all()


def test_gains_below_the_noise_do_not_prolong_a_study():
    """Ten times the budget buys no more trials, and the recommendation is as good as the noise lets anyone know."""

    def run(budget, seed):
        rng = np.random.default_rng(seed)
        study = bw.Study(SQUARE, min_gain_per_cost=2e-3, budget=budget, seed=seed)
        drive(study, lambda params: bowl(params) + rng.normal(0, 0.05))
        return len(study.trials), bowl(study.recommended.params)

    trials, true_loss = np.mean([run(600, seed) for seed in range(8)], axis=0)
    assert trials < 40
    assert trials < 1.3 * np.mean([run(60, seed)[0] for seed in range(8)])
    assert true_loss < 0.05


def test_a_run_of_like_results_does_not_silence_a_model_that_sees_a_gain():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-3, seed=0)
    for x in (0, 0.1, 0.2, 0.3, 0.4, *(0.5 + 1e-3 * np.arange(6))):
        study.add({"x": x, "y": 0.5}, -x, cost=1)
    drive(study, lambda params: -params["x"])
    assert study.best.value < -0.9


def test_costlier_trials_stop_earlier():
    def trials(cost):
        studies = [bw.Study(SQUARE, min_gain_per_cost=1e-6, seed=seed) for seed in range(4)]
        return sum(len(drive(study, lambda params: bowl(params) ** 0.5, lambda params: cost)) for study in studies)

    assert trials(100) > trials(2000) > trials(50_000)


@pytest.mark.parametrize("seed", range(4))
def test_a_plateau_is_not_convergence(seed):
    study = bw.Study(SQUARE, min_gain_per_cost=1e-3, seed=seed)
    for x in np.linspace(0, 1, 10):
        study.add({"x": x, "y": x / 3}, 1.0, cost=1)
    suggested = drive(study, lambda params: min(50 * bowl(params), 1.0))
    assert len(suggested) > 5
    assert study.best.value < 0.1


def test_a_constant_objective_ends_with_its_own_reason():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-3, seed=0)
    assert len(drive(study, lambda params: 1.0)) == 50
    assert study.stop_reason.kind == "flat"


def test_a_stop_waits_for_pending_results_and_a_lower_price_lifts_it():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-3, seed=0)
    late = study.ask()
    drive(study)
    assert study.stop_reason is None
    study.tell(late, bowl(late.params), cost=1)
    drive(study)
    assert study.stop_reason.kind == "gain"
    study.configure(min_gain_per_cost=1e-12)
    assert study.stop_reason is None
    assert study.ask()


def test_stopping_pays_on_random_functions():
    """Value plus the price of the trials is better than stopping after the design, or going on three times as long."""
    losses = []
    for seed in range(8):
        objective = random_function(seed)
        study = bw.Study(SQUARE, min_gain_per_cost=0.02, seed=seed)
        count = len(drive(study, objective))
        study.configure(min_gain_per_cost=0)
        drive(study, objective, most=2 * count)
        values = [trial.value for trial in study.trials]
        losses.append([min(values[:n]) + 0.02 * n for n in (5, count, 3 * count)])
    at_once, by_the_rule, much_later = np.mean(losses, axis=0)
    assert by_the_rule < min(at_once, much_later)


def accuracy(params):
    return min(1.0, 1.1 - bowl(params))


def test_a_priced_study_stops_at_the_end_of_the_scale_just_when_the_advice_says_so():
    study = bw.Study(SQUARE, direction="maximize", min_gain_per_cost=1e-9, seed=0)
    while not study.advice().startswith("Stop"):
        assert drive(study, accuracy, most=1)
    assert study.ask() is None
    assert (study.stop_reason.kind, study.best.value, study.break_even_price) == ("limit", 1.0, 0.0)
    assert len(study.trials) <= 14
    study.configure(stopping="gittins:natural_limit=false")
    assert study.ask()


@pytest.mark.parametrize(
    "values",
    [
        [0.2, 0.5, 0.3, 0.7, 0.9, 0.4, 0.6, 0.8, 1.0],  # nothing has tried to pass it yet
        [20, 50, 100, 70, 90, 40, 60, 80, 95],  # a count that has hit it once
        [0, 1, 0, 1, 1, 0, 1, 1, 1],  # two values
    ],
)
def test_a_metric_that_happens_to_hit_a_round_number_goes_on(values):
    study = bw.Study(SQUARE, direction="maximize", min_gain_per_cost=1e-9, seed=0)
    for i, value in enumerate(values):
        study.add({"x": i / 10, "y": i * 0.37 % 1}, value, cost=1)
    assert not study.advice().startswith("Stop")
    assert study.ask()


@pytest.mark.parametrize("steps", [None, 2])
def test_a_priced_study_ends_if_its_constraint_cannot_be_met(steps):
    study = bw.Study(SQUARE, min_gain_per_cost=1e-4, steps=steps, seed=0)
    for _ in range(250):
        if not (trial := study.ask()):
            break
        study.tell(trial, bowl(trial.params), cost=1, constraints={"size": 1 + trial.params["x"]})
    assert study.stop_reason.kind == "infeasible"
    assert "relax them" in study.advice()
    study.configure(budget=1000)
    assert study.ask()


def test_the_models_follow_a_changed_limit():
    study = bw.Study(SQUARE, constraints=["size<=0.9"], seed=0)
    for x in np.linspace(0.05, 0.85, 9):
        study.add({"x": x, "y": x * 7 % 1}, -x, cost=1, outcomes={"size": x})
    assert study.ask().params["x"] > 0.7
    study.configure(constraints=["size<=0.3"])
    assert study.ask().params["x"] < 0.4
