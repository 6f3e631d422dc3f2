import pickle

import numpy as np
import optuna
import pytest
from scipy.stats import uniform
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import RandomizedSearchCV

import boxwise as bw
from boxwise.integrations.optuna import BoxwiseSampler
from boxwise.integrations.sklearn import BoxwiseSearchCV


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


class Bowl(BaseEstimator):
    def __init__(self, x=0.0, shape=(1,)):
        self.x, self.shape = x, shape

    def fit(self, features, targets=None):
        return self

    def score(self, features, targets=None):
        return -((self.x - 0.9) ** 2) - (self.shape != (3, 3))


def test_a_search_starts_from_the_results_of_any_earlier_search():
    space, data = {"x": uniform(0, 1), "shape": [(1,), (2,), (3, 3)]}, np.zeros((4, 1))
    old = RandomizedSearchCV(Bowl(), space, n_iter=20, cv=2, random_state=0).fit(data)
    search = BoxwiseSearchCV(Bowl(), space, warm_start=old.cv_results_, n_iter=2, cv=2, random_state=0)
    search = clone(search).fit(data)
    assert search.cv_results_["params"][0]["shape"] == (3, 3)
    assert search.best_score_ > -0.03
    assert search.earlier_studies_[0].trials == 20
    with pytest.raises(bw.InputError, match="give its cv_results_"):
        clone(search.set_params(warm_start=old)).fit(data)
    renamed = old.cv_results_ | {"params": [{"bowl__x": 0.5}] * len(old.cv_results_["params"])}
    with pytest.raises(bw.InputError, match="with the parameters bowl__x, but this search has"):
        search.set_params(warm_start=renamed).fit(data)


@pytest.mark.slow
def test_a_ray_searcher_keeps_its_earlier_studies_when_it_is_pickled(last_week):
    from boxwise.integrations.ray import BoxwiseSearcher

    space = {"x": bw.Float(0, 1), "kind": bw.Choice(["a", "b", "c"])}
    searcher = pickle.loads(pickle.dumps(BoxwiseSearcher(space, "loss", "min", warm_start=last_week[0], seed=0)))
    config = searcher.suggest("first")
    assert config["kind"] == "c"
    assert config["x"] > 0.7
