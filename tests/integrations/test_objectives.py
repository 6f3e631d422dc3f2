"""Several objectives under Optuna and Ray Tune."""

import math
import pickle

import optuna
import pytest
from optuna.samplers import RandomSampler
from optuna.trial import TrialState

import boxwise as bw
from boxwise.integrations.optuna import BoxwisePruner, BoxwiseSampler, BoxwiseStopper
from tests.execution.test_clusters import ray  # noqa: F401
from tests.integrations.test_ray import searcher
from tests.policies.test_front import SQUARE, trade_off

optuna.logging.set_verbosity(optuna.logging.ERROR)


def objective(trial):
    found = trade_off({name: trial.suggest_float(name, 0, 1) for name in "xy"})
    return found["a"], -found["b"]


def unit_cost(params):
    return 1


def create(sampler, **options):
    return optuna.create_study(directions=["minimize", "maximize"], sampler=sampler, **options)


def points(trials):
    return sorted(tuple(trial.params.values()) for trial in trials)


def test_the_sampler_finds_the_front_within_a_threshold_and_the_budget():
    study = create(
        BoxwiseSampler(seed=0, budget=14, cost=unit_cost, thresholds={"values_0": 0.5}), pruner=BoxwisePruner(4)
    )
    study.optimize(objective)
    assert len(study.trials) == 14
    assert sum(t.params["x"] < 0.5 and abs(t.params["y"] - 0.7) < 0.15 for t in study.trials[8:]) >= 5
    within = [trial for trial in study.best_trials if trial.values[0] <= 0.5]
    assert points(study.sampler.as_boxwise(study).best_trials) == points(within)
    assert points(pickle.loads(pickle.dumps(study.sampler)).as_boxwise(study).best_trials) == points(within)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_metric_names_name_the_objectives_and_an_infinite_one_fails_its_trial():
    study = create(BoxwiseSampler(seed=0))
    study.set_metric_names(["error", "speed"])
    study.optimize(lambda trial: (objective(trial)[0], -math.inf if trial.number % 2 else 1.0), n_trials=4)
    mirror = study.sampler.as_boxwise(study)
    assert mirror.objectives == {"error": "minimize", "speed": "maximize"}
    assert [trial.state for trial in mirror.trials if trial.state != "lost"] == ["complete", "failed"] * 2


def test_a_wrong_threshold_fails_the_first_trial():
    study = create(BoxwiseSampler(thresholds={"latency": 1}))
    with pytest.raises(bw.InputError, match=r"thresholds names 'latency'.*values_0"):
        study.optimize(objective, n_trials=1)
    assert study.trials[0].state == TrialState.FAIL


def test_the_stopper_prices_the_front_of_another_sampler():
    study, stopper = create(RandomSampler(seed=0)), BoxwiseStopper(min_gain_per_cost=0.05, cost=unit_cost)
    study.optimize(objective, n_trials=40, callbacks=[stopper])
    assert "of the front's hypervolume" in stopper.stop_reason


@pytest.mark.slow
def test_a_sampler_starts_from_an_earlier_front():
    earlier = create(RandomSampler(seed=0))
    earlier.optimize(objective, n_trials=30)
    study = create(BoxwiseSampler(seed=0, warm_start=earlier))
    study.optimize(objective, n_trials=5)
    history = study.sampler.as_boxwise(study).history
    assert history.earlier[0].objectives == {"values_0": "minimize", "values_1": "maximize"}
    assert sum(abs(trial.params["y"] - 0.7) < 0.15 for trial in study.trials) >= 4


@pytest.mark.slow
@pytest.mark.usefixtures("ray")
def test_a_tune_run_searches_for_a_front(tmp_path):
    from ray import tune

    def train(config):
        tune.report({"a": config["x"], "b": config["x"] ** 0.5 - config["y"], "dollars": 1})

    search = searcher(metric=["a", "b"], mode=["min", "max"], budget=5, cost="dollars")
    results = tune.Tuner(
        train,
        param_space={"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(search_alg=search, num_samples=-1, reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    assert len(results) == 5
    told = sorted(tuple(trial.values.values()) for trial in search.study.trials)
    assert told == sorted((result.metrics["a"], result.metrics["b"]) for result in results)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [None, 2])
def test_a_tune_metric_may_come_once_and_survives_a_restore(steps):
    search = searcher(SQUARE, ["a", "b"], ["min", "min"], thresholds={"b": 9}, steps=steps)
    search.add_evaluated_point({"x": 0.5, "y": 0.7}, {"a": 0.5, "b": 0.25})
    for name, once in [("early", 1), ("late", 3), ("never", 0), ("stopped", 1)]:
        values = trade_off(search.suggest(name))
        for step in range(1, 2 if name == "stopped" else max(once, 2) + 1):
            result = {"training_iteration": step, "time_total_s": step}
            result |= ({"a": values["a"]} if step < 3 else {}) | ({"b": values["b"]} if step == once else {})
            search.on_trial_result(name, result)
            search = pickle.loads(pickle.dumps(search))
        search.on_trial_complete(name, result)
    trials = search.study.trials
    assert [trial.state for trial in trials] == ["complete"] * 3 + ["failed", "paused" if steps else "complete"]
    assert [trial.values for trial in trials[:3]] == [trade_off(trial.params) for trial in trials[:3]]
    assert search.suggest("next")


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "mode"), [(["a", "b"], "min"), (["a", "a"], ["min"] * 2), ("a", ["min"])])
def test_tune_metrics_and_modes_must_pair_up(metric, mode):
    with pytest.raises(bw.InputError, match="two lists of one length"):
        searcher(SQUARE, metric, mode)
