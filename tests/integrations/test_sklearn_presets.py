"""BoxwiseSearchCV with no space, and with the estimator as its baseline."""

import importlib
import time

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import boxwise as bw
from boxwise.integrations.sklearn import BoxwiseSearchCV
from boxwise.integrations.sklearn.folds import affordable_folds
from boxwise.integrations.sklearn.presets import preset_for
from boxwise.integrations.sklearn.slow_run import LOWER_RATE, slower_leader
from boxwise.spaces.parameters import UNSET

CLASSES = make_classification(120, 6, random_state=0)
NUMBERS = make_regression(200, 4, noise=5, random_state=0)
BOOSTERS = ["lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor", "xgboost.XGBClassifier", "xgboost.XGBRegressor"]
OTHERS = [
    *(f"sklearn.ensemble.{kind}" for kind in ("RandomForestRegressor", "ExtraTreesClassifier")),
    *(f"sklearn.ensemble.HistGradientBoosting{role}" for role in ("Classifier", "Regressor")),
    *(f"sklearn.svm.{kind}" for kind in ("SVR", "LinearSVC")),
    *(f"sklearn.neural_network.MLP{role}" for role in ("Classifier", "Regressor")),
]


def build(path, **settings):
    """The estimator, and data for it."""
    module, _, name = path.rpartition(".")
    data = NUMBERS if name.endswith(("Regressor", "SVR")) else CLASSES
    return getattr(importlib.import_module(module), name)(**settings), data


def test_a_pipeline_needs_no_space_and_its_settings_are_the_baseline():
    model = make_pipeline(StandardScaler(), SVC(C=5000, class_weight="balanced"))
    search = BoxwiseSearchCV(model, n_iter=4, cv=2, random_state=0).fit(*CLASSES)
    assert search.cv_results_["params"][0] == search.baseline_.params == {"svc__C": 5000, "svc__gamma": "scale"}
    assert search.baseline_.value == pytest.approx(cross_val_score(model, *CLASSES, cv=2).mean())
    assert search.baseline_.gain == pytest.approx(search.best_score_ - search.baseline_.value)
    assert all(params["svc__C"] <= 1000 for params in search.cv_results_["params"][1:])
    assert search.best_estimator_[-1].class_weight == "balanced"


def test_changes_to_a_preset():
    changes = {"n_estimators": None, "max_depth": [2, 3]}
    model = RandomForestClassifier(2)
    search = BoxwiseSearchCV(model, changes, preset=True, baseline=False, n_iter=1, cv=2).fit(*CLASSES)
    assert (sorted(search.best_params_), search.baseline_) == (["max_depth", "max_features", "min_samples_leaf"], None)
    assert list(preset_for(SVC(kernel="linear"), None, True).space) == ["C"]
    with pytest.raises(bw.InputError, match="write 'svc__C'"):
        preset_for(make_pipeline(SVC()), {"C": [1]}, True)
    with pytest.raises(bw.InputError, match="'gama', which the estimator does not have"):
        preset_for(SVC(), {"gama": None}, True)


@pytest.mark.parametrize(
    "space", [{"alpha": [2, 3], "tol": [0.1]}, {"alpha": norm(5, 1)}, [{"alpha": [2, 3]}, {"solver": ["svd", "auto"]}]]
)
def test_any_space_can_have_a_baseline(space):
    search = BoxwiseSearchCV(Ridge(0.5), space, baseline=True, n_iter=3, cv=2, random_state=0).fit(*NUMBERS)
    assert search.cv_results_["params"][0]["alpha"] == 0.5
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(cross_val_score(Ridge(0.5), *NUMBERS, cv=2).mean())


def test_a_short_budget_uses_fewer_folds_and_runs_the_timed_one_once():
    class Slow(SVC):
        fits = []  # noqa: RUF012

        def fit(self, X, y):
            self.fits.append(self.gamma)
            time.sleep(0.02)
            return super().fit(X, y)

    search = BoxwiseSearchCV(Slow(), budget=0.45, n_iter=2, refit=False).fit(*CLASSES)
    assert (search.n_splits_, Slow.fits.count("scale")) == (1, 1)
    assert search.spent_ > 0.04
    assert BoxwiseSearchCV(Slow(), budget=1, n_iter=1, cv=3).fit(*CLASSES).n_splits_ == 3
    assert BoxwiseSearchCV(SVC(), budget="10h", n_iter=1).fit(*CLASSES).n_splits_ == 5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Got `batch_size`")
@pytest.mark.parametrize("path", OTHERS)
def test_each_preset_fits_its_estimators_and_has_their_defaults(path):
    model, data = build(path)
    search = BoxwiseSearchCV(model, n_iter=2, cv=2, error_score="raise", random_state=0).fit(*data)
    assert search.best_score_ >= search.baseline_.value
    for name, parameter in preset_for(model, None, True).space.items():
        assert parameter.default is UNSET or model.get_params()[name] in (parameter.default, "auto", 0.0), name


@pytest.mark.slow
@pytest.mark.parametrize("path", BOOSTERS)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_rounds_come_from_early_stopping_and_give_the_reported_scores(path, in_pipeline, capfd):
    model, data = build(path, n_jobs=1, random_state=0)
    model = make_pipeline(StandardScaler(), model) if in_pipeline else model
    options = {"cv": KFold(2), "scoring": None if data is NUMBERS else "neg_log_loss"}
    search = BoxwiseSearchCV(model, n_iter=3, error_score="raise", refit=False, random_state=0, **options).fit(*data)
    assert capfd.readouterr().out == ""
    table = search.cv_results_
    [name] = [name for name in search.best_params_ if name.endswith("n_estimators")]
    assert table["params"][0][name] == 100
    assert 100 not in [params[name] for params in table["params"][1:]]
    for index, params in enumerate(table["params"]):
        run = table["n_splits_run"][index]
        scores = cross_val_score(model.set_params(**params), *data, **options)
        assert [table[f"split{k}_test_score"][index] for k in range(run)] == pytest.approx(scores[:run])


@pytest.mark.slow
@pytest.mark.parametrize("path", BOOSTERS[1::2])
def test_boosting_stops_when_its_time_is_up(path):
    from boxwise.integrations.sklearn.early_stopping import fit_until_no_gain

    rows, library = (np.arange(150), np.arange(150, 200)), path.partition(".")[0]
    late, in_time = (fit_until_no_gain(build(path, n_jobs=1)[0], *NUMBERS, *rows, library, limit) for limit in (0, 600))
    assert late == 1 < 10 < in_time < 2000


@pytest.mark.slow
def test_with_sample_weights_or_an_alias_the_preset_adapts():
    model, data = build(BOOSTERS[1], min_data_in_leaf=5, n_jobs=1, verbose=-1)
    search = BoxwiseSearchCV(model, n_iter=2, cv=2, error_score="raise").fit(*data, sample_weight=np.ones(200))
    assert "min_child_samples" not in search.best_params_
    assert search.cv_results_["params"][1]["n_estimators"] >= 16


def test_the_slower_run_takes_the_lowest_rate_that_the_budget_allows():
    def slower(budget):
        space = {"rate": bw.Float(0.015, 0.2, log=True, cost_power=-1), "size": bw.Int(1, 9, cost_power=0)}
        study = bw.Study(space, direction="maximize", budget=budget, baseline={"rate": 0.3, "size": 9})
        study.tell(study.ask(), 0.9, cost=1 / 0.3)
        for rate, size, score in [(0.2, 1, 0.5), (0.12, 2, 0.8), (0.06, 3, 0.6), (0.03, 4, 0.7)]:
            study.add({"rate": rate, "size": size}, score, cost=1 / rate, charge=False)
        return slower_leader(study, LOWER_RATE._replace(name="rate"))

    assert slower(1000) == {"rate": 0.03, "size": 2}
    assert slower(1 / 0.3 + 22) == {"rate": 0.06, "size": 2}
    assert slower(1 / 0.3 + 10) is None


@pytest.mark.slow
@pytest.mark.parametrize(("path", "n_jobs"), [(BOOSTERS[1], None), (BOOSTERS[3], 2)])
def test_a_budget_ends_with_a_slower_run_of_a_leader_on_every_fold(path, n_jobs):
    model, data = build(path, n_jobs=1, random_state=0)
    search = BoxwiseSearchCV(model, budget=8, cv=2, n_jobs=n_jobs, error_score="raise", random_state=0).fit(*data)
    table = search.cv_results_
    rest = [params | {"learning_rate": 0, "n_estimators": 0} for params in table["params"]]
    rates = table["param_learning_rate"]
    pairs = [(i, j) for j in range(len(rest)) for i in range(j) if rest[i] == rest[j] and rates[i] > 1.45 * rates[j]]
    assert any(table["n_splits_run"][j] == 2 for _, j in pairs)
    assert search.spent_ > 0.75 * 8


@pytest.mark.slow
def test_the_presets_own_starts_give_way_to_where():
    model, data = build(BOOSTERS[1], n_jobs=1)
    search = BoxwiseSearchCV(model, where="num_leaves <= 8", n_iter=4, cv=2, random_state=0).fit(*data)
    assert [params["num_leaves"] <= 8 for params in search.cv_results_["params"]] == [False, True, True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "changes", "is_leaf_wise"),
    [({}, None, True), ({"tree_method": "exact"}, None, False), ({}, {"max_depth": [2, 3]}, False)],
)
def test_xgboost_grows_leaf_wise_unless_the_user_chose_depths(settings, changes, is_leaf_wise):
    model, data = build(BOOSTERS[3], n_jobs=1, **settings)
    search = BoxwiseSearchCV(model, changes, preset=True, n_iter=2, cv=2, error_score="raise").fit(*data)
    baseline, other = search.cv_results_["params"]
    assert (baseline["max_depth"], baseline.get("grow_policy")) == (6, None)
    assert (other["max_depth"] == 0, "max_leaves" in other) == (is_leaf_wise, is_leaf_wise)


def test_a_small_table_gets_more_folds_than_a_large_one():
    assert [affordable_folds(60, 1, rows) for rows in (5000, 400, 20)] == [1, 3, 5]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_class_labels_do_not_change_the_rounds():
    model, (X, y) = build(BOOSTERS[0], n_jobs=1)
    searches = [
        BoxwiseSearchCV(model, n_iter=2, cv=2, random_state=0).fit(X, labels)
        for labels in (y, y + 1, np.array(["no", "yes"])[y])
    ]
    [rounds] = {search.cv_results_["params"][1]["n_estimators"] for search in searches}
    assert rounds != 100


@pytest.mark.slow
def test_a_failure_of_early_stopping_alone_is_reported():
    model, (X, y) = build(BOOSTERS[0], n_jobs=1)
    with pytest.warns(UserWarning, match="Early stopping failed.*unseen labels"):  # a class with only a test row
        BoxwiseSearchCV(model, n_iter=2, cv=KFold(2)).fit(X, np.append(2, y[1:]))


@pytest.mark.slow
def test_the_best_small_forest_is_grown_again_with_more_trees():
    model = make_pipeline(StandardScaler(), RandomForestClassifier(2))
    changes = {"randomforestclassifier__min_samples_leaf": None}
    search = BoxwiseSearchCV(model, changes, preset=True, budget=6, cv=2, random_state=0).fit(*CLASSES)
    runs = [(*params.values(),) for params in search.cv_results_["params"][1:]]
    assert any(more >= 2 * trees and share == same for trees, share in runs for more, same in runs)


def test_equal_scores_get_no_slower_run():
    study = bw.Study({"learning_rate": bw.Float(0.01, 0.2, log=True)}, budget=100)
    study.add({"learning_rate": 0.2}, 1.0, cost=1)
    assert slower_leader(study, LOWER_RATE) is None
