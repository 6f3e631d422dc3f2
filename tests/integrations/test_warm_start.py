import pickle

import optuna
import pytest

import boxwise as bw
from boxwise.integrations.optuna import BoxwiseSampler


def objective(trial):
    kind = trial.suggest_categorical("kind", ["a", "b", "c"])
    return (trial.suggest_float("x", 0, 1) - 0.9) ** 2 + (kind != "c")


@pytest.fixture
def last_week(tmp_path):
    url = f"sqlite:///{tmp_path / 'optuna.db'}"
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=30)
    optuna.copy_study(
        from_study_name=study.study_name, from_storage=study._storage, to_storage=url, to_study_name="old"
    )
    return study, url


def test_a_study_starts_from_an_optuna_study_or_its_database(last_week):
    for source in last_week:
        first = bw.Study({"x": bw.Float(0, 1), "kind": bw.Choice(["a", "b", "c"])}, warm_start=source, seed=0).ask()
        assert first.params["kind"] == "c"
        assert first.params["x"] > 0.7


def test_the_sampler_starts_warm_from_its_first_trial_and_resumes_without_the_source(last_week):
    old, url = last_week
    for _ in range(2):  # the second time, the database also holds the study itself
        sampler = pickle.loads(pickle.dumps(BoxwiseSampler(seed=0, warm_start=[url])))
        study = optuna.create_study(storage=url, study_name="new", sampler=sampler, load_if_exists=True)
        study.optimize(objective, n_trials=2)
    assert study.trials[0].value < 0.03
    optuna.delete_study(study_name="old", storage=url)
    study = optuna.load_study(storage=url, study_name="new", sampler=BoxwiseSampler(seed=0))
    [earlier] = study.sampler.as_boxwise(study).earlier_studies
    assert (earlier.trials, len(study.trials)) == (len(old.trials), 4)
    assert earlier.trust > 0.5
