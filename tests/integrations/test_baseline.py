"""A baseline through Optuna's sampler and Ray's searcher."""

import pickle

import optuna
import pytest

import boxwise as bw
from boxwise.integrations.optuna import BoxwisePruner, BoxwiseSampler

TODAY = {"x": 1.5, "kind": "b"}


def objective(trial):
    return -trial.suggest_float("x", 0, 1) + (trial.suggest_categorical("kind", ["a", "b"]) == "a")


def test_optuna_runs_it_first_and_once_among_samplers():
    storage = optuna.storages.InMemoryStorage()
    one = optuna.create_study(storage=storage, study_name="a", sampler=BoxwiseSampler(baseline=TODAY, seed=0))
    other = optuna.load_study(storage=storage, study_name="a", sampler=BoxwiseSampler(baseline=TODAY, seed=1))
    first = one.ask()
    other.optimize(objective, n_trials=1)
    one.tell(first, objective(first))
    other.optimize(objective, n_trials=3)
    assert [trial.params == TODAY for trial in one.trials] == [True, False, False, False, False]
    mirror = other.sampler.as_boxwise(other)
    assert (mirror.best.params, mirror.baseline.gain) == (TODAY, 0)


def test_optuna_runs_it_in_a_study_that_has_trials_and_never_prunes_it():
    def train(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(8):
            trial.report(x + 1 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return x + 1 / 8

    study = optuna.create_study(sampler=BoxwiseSampler(seed=0), pruner=BoxwisePruner(steps=8))
    study.optimize(train, n_trials=6)
    study.sampler = BoxwiseSampler(seed=0, baseline={"x": 1.0})
    study.optimize(train, n_trials=1)
    assert (study.trials[-1].params, study.trials[-1].value) == ({"x": 1.0}, 1.125)


def test_a_value_that_optuna_cannot_store_is_named():
    study = optuna.create_study(sampler=BoxwiseSampler(baseline={"kind": "c"}))
    for _ in range(2):
        with pytest.raises(bw.InputError, match="kind='c', which Optuna cannot store"):
            study.optimize(objective, n_trials=1)


@pytest.mark.slow
def test_ray_runs_it_as_given_and_not_again_after_a_restore():
    from ray import tune

    from boxwise.integrations.ray import BoxwiseSearcher

    space = {"l2": tune.loguniform(0.01, 1), "net": {"depth": tune.choice([2, 4, 8]), "act": tune.choice([abs, min])}}
    today = {"l2": 0, "net": {"depth": None, "act": max}}
    searcher = BoxwiseSearcher(space, "loss", "min", baseline=today, seed=0)
    assert searcher.suggest("a") == today
    searcher.on_trial_complete("a", {"loss": 2.0, "time_total_s": 1.0})
    searcher = pickle.loads(pickle.dumps(searcher))
    assert searcher.suggest("b")["l2"] > 0
    searcher.on_trial_complete("b", {"loss": 1.5, "time_total_s": 1.0})
    assert searcher.study.baseline.gain == 0.5
