import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.stats import expon, loguniform, poisson, randint, rv_discrete, uniform
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, make_regression
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import boxwise as bw
from boxwise.integrations.sklearn import BoxwiseSearchCV
from boxwise.integrations.sklearn.space import Distributions

X, Y = make_regression(60, 4, noise=20, random_state=0)
IRIS = load_iris(return_X_y=True)
ALPHA = {"alpha": loguniform(1e-3, 1e4)}


class Bowl(RegressorMixin, BaseEstimator):
    """Scores best at x = 0.3, and fails above `fails_above`."""

    def __init__(self, x=0.0, fails_above=1.0):
        self.x, self.fails_above = x, fails_above

    def fit(self, X, y):
        if self.x > self.fails_above:
            raise ValueError("x is too large")
        self.fitted_ = True
        return self

    def score(self, X, y):
        return -1 - (self.x - 0.3) ** 2 + 1e-4 * X[0, 0]


def search(estimator=None, space=ALPHA, **options):
    return BoxwiseSearchCV(Ridge() if estimator is None else estimator, space, **{"random_state": 0} | options)


def finished(fitted):
    return fitted.cv_results_["n_splits_run"] == fitted.n_splits_


def test_it_has_the_attributes_and_columns_of_randomized_search():
    frame, options = pd.DataFrame(X, columns=list("abcd")), {"n_iter": 6, "cv": 3, "return_train_score": True}
    ours = BoxwiseSearchCV(Ridge(), param_distributions=ALPHA, **options).fit(frame, Y)
    theirs = RandomizedSearchCV(Ridge(), param_distributions=ALPHA, **options).fit(frame, Y)
    assert {name for name in vars(theirs) if not name.startswith("_")} <= set(vars(ours))
    assert set(ours.cv_results_) == {*theirs.cv_results_, "n_splits_run"}
    assert len(pd.DataFrame(ours.cv_results_)) == 6
    assert ours.stop_reason_.kind == "n_trials"
    assert ours.best_score_ == pytest.approx(cross_val_score(Ridge(**ours.best_params_), X, Y, cv=3).mean())
    expected = Ridge(**ours.best_params_).fit(X, Y).predict(X)
    assert pickle.loads(pickle.dumps(ours)).predict(frame) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [Ridge(), LogisticRegression()], ids=str)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator):
    space = {"alpha" if isinstance(estimator, Ridge) else "C": [0.1, 1.0]}
    check_estimator(search(estimator, space, cv=2, error_score="raise"))


def test_poor_candidates_are_dropped_and_rank_below_every_finished_one():
    fitted = search(Bowl(), {"x": uniform(0, 1)}, n_iter=20).fit(X, Y)
    table, whole = fitted.cv_results_, finished(fitted)
    assert table["n_splits_run"].sum() < 0.7 * 20 * 5
    assert whole[fitted.best_index_]
    assert fitted.best_params_["x"] == pytest.approx(0.3, abs=0.05)
    assert table["rank_test_score"][whole].max() < table["rank_test_score"][~whole].min()
    assert np.isnan(table["mean_test_score"][~whole]).all()
    assert np.isnan(table["split4_test_score"][~whole]).all()
    assert np.isfinite([table["split0_test_score"], table["mean_fit_time"]]).all()


def test_a_callable_refit_chooses_among_finished_candidates():
    fitted = search(Bowl(), {"x": uniform(0, 1)}, refit=lambda table: np.argmax(table["mean_test_score"])).fit(X, Y)
    assert not finished(fitted).all()
    assert fitted.best_index_ == np.nanargmax(fitted.cv_results_["mean_test_score"])
    assert not hasattr(fitted, "best_score_")


def test_a_budget_too_small_for_one_candidate_still_gives_a_finished_winner():
    fitted = search(budget=1e-6).fit(X, Y)
    assert finished(fitted).tolist() == [True]
    assert fitted.stop_reason_.kind == "budget"
    assert "no real search" in fitted.stop_reason_


def test_a_price_ends_the_search():
    assert search(Bowl(), {"x": uniform(0, 1)}, min_gain_per_cost=1e3, cv=3).fit(X, Y).stop_reason_.kind == "gain"


def test_one_feature_and_all_features_are_both_tried():
    fitted = search(DecisionTreeClassifier(), {"max_features": [1, 2, 0.5, 1.0]}, n_iter=4, cv=2).fit(*IRIS)
    assert sorted(repr(params["max_features"]) for params in fitted.cv_results_["params"]) == ["0.5", "1", "1.0", "2"]


def ends_of(distribution):
    space = Distributions({"p": distribution})
    return [space.candidate({"p": value})["p"] for value in space.space["p"].decode(np.array([0.0, 1.0]))]


@pytest.mark.parametrize(("distribution", "low", "high"), [(uniform(0, 4), 0, 4), (loguniform(0.5, 1), 0.5, 1)])
def test_the_ends_of_a_continuous_distribution_are_approached_but_never_run(distribution, low, high):
    lowest, highest = ends_of(distribution)
    assert low < lowest < low + 1e-4
    assert high - 1e-4 < highest < high


def test_discrete_distributions_keep_their_exact_values():
    assert ends_of(randint(0, 2**63 - 1)) == [0, 2**63 - 2]
    assert ends_of(rv_discrete(values=([0.1, 0.5, 0.9], [0.2, 0.5, 0.3]))) == [0.1, 0.9]


def test_a_distribution_with_only_rvs_is_searched():
    class Squares:
        def rvs(self, random_state):
            return random_state.rand() ** 2

    class Layers:
        def rvs(self, random_state):
            return (8,) * random_state.randint(1, 3)

    assert search(Bowl(), {"x": Squares()}, n_iter=15, cv=2).fit(X, Y).best_params_["x"] == pytest.approx(0.3, abs=0.05)
    assert sorted(ends_of(Layers())) == [(8,), (8, 8)]
    assert Distributions({"p": Layers()}).space["p"].levels == 2


@pytest.mark.parametrize("limit", [{}, {"budget": "1h"}])
def test_the_multiprocessing_backend_works(limit):
    with joblib.parallel_config("multiprocessing"):
        fitted = search(n_iter=4, n_jobs=2, cv=2, **limit).fit(X, Y)
    assert len(fitted.cv_results_["params"]) == 4
    assert fitted.best_score_ == pytest.approx(cross_val_score(Ridge(**fitted.best_params_), X, Y, cv=2).mean())


def test_folds_are_drawn_once():
    fitted = search(space={"max_iter": [100, 200, 300]}, cv=KFold(3, shuffle=True)).fit(X, Y)
    assert len(fitted.cv_results_["params"]) == 3
    assert np.ptp(fitted.cv_results_["split0_test_score"]) == 0


def test_a_seed_repeats_the_search():
    first, again, other = (search(random_state=seed, cv=3).fit(X, Y).cv_results_["params"] for seed in (1, 1, 2))
    assert first == again != other


def test_distributions_keep_their_ranges():
    given = {"a": uniform(2, 3), "b": loguniform(1e-3, 10), "c": randint(1, 5), "d": [8, 2, 4], "e": [None, 3, 3]}
    assert Distributions(given).space == {
        "a": bw.Float(2, 5),
        "b": bw.Float(1e-3, 10, log=True),
        "c": bw.Int(1, 4),
        "d": bw.Ordinal([2, 4, 8]),
        "e": bw.Choice([None, 3]),
    }
    medians = Distributions({"f": expon(scale=2), "g": poisson(4), "h": ["only"]}).candidate({"f": 0.5, "g": 0.5})
    assert medians == {"f": pytest.approx(2 * np.log(2)), "g": 4, "h": "only"}


def test_a_list_of_dicts_swaps_the_steps_of_a_pipeline():
    tree, svc = DecisionTreeClassifier(random_state=0), SVC()
    space = [
        {"model": [tree], "model__max_depth": randint(1, 4), "scale": ["passthrough"]},
        {
            "model": [svc],
            "scale": [StandardScaler(), MinMaxScaler()],
            "model__kernel": ["poly", "rbf"],
            "model__degree": bw.Int(2, 3, when={"model__kernel": "poly"}),
            "model__class_weight": [{0: 2, 1: 1, 2: 1}],
        },
    ]
    fitted = search(Pipeline([("scale", None), ("model", svc)]), space, cv=2, n_iter=50).fit(*IRIS)
    candidates = fitted.cv_results_["params"]
    assert len(candidates) == 3 + 2 * 3
    for params in candidates:
        assert ("model__max_depth" in params) == (params["model"] is tree)
        assert ("model__degree" in params) == (params.get("model__kernel") == "poly")
    assert not hasattr(svc, "support_")
    assert list(fitted.classes_) == [0, 1, 2]
    assert fitted.score(*IRIS) > 0.9


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights_reach_the_splitter_the_estimator_and_the_scorer(routing):
    groups, weights = np.arange(60) % 4, np.random.default_rng(0).exponential(size=60)
    with sklearn.config_context(enable_metadata_routing=routing):
        ridge, scorer = Ridge(), make_scorer(r2_score)
        if routing:
            ridge, scorer = ridge.set_fit_request(sample_weight=True), scorer.set_score_request(sample_weight=True)
        fitted = search(ridge, scoring=scorer, cv=GroupKFold(4), n_iter=2)
        fitted.fit(X, Y, groups=groups, sample_weight=weights)
        grid = GridSearchCV(ridge, {"alpha": [fitted.best_params_["alpha"]]}, scoring=scorer, cv=GroupKFold(4))
        grid.fit(X, Y, groups=groups, sample_weight=weights)
    assert fitted.best_score_ == pytest.approx(grid.best_score_)
    assert fitted.best_estimator_.coef_ == pytest.approx(Ridge(**fitted.best_params_).fit(X, Y, weights).coef_)


@pytest.mark.parametrize("as_one_callable", [False, True])
def test_the_search_follows_the_metric_that_refit_names(as_one_callable):
    each = {"low": lambda bowl, X, y: -bowl.x, "high": lambda bowl, X, y: bowl.x}
    scoring = (lambda *given: {name: one(*given) for name, one in each.items()}) if as_one_callable else each
    fitted = search(Bowl(), {"x": uniform(0, 1)}, scoring=scoring, refit="high", cv=2).fit(X, Y)
    assert fitted.multimetric_
    assert fitted.best_score_ == fitted.score(X, Y) == fitted.best_params_["x"] > 0.9
    assert not hasattr(search(Bowl(), {"x": [0, 1]}, scoring=scoring, refit=False).fit(X, Y), "best_index_")
    with pytest.raises(ValueError, match="refit must be set"):
        search(Bowl(), {"x": [0, 1]}, scoring=scoring).fit(X, Y)


@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_a_failed_candidate_neither_ends_the_search_nor_wins(error_score):
    with pytest.warns(FitFailedWarning, match="x is too large"):
        fitted = search(Bowl(fails_above=0.4), {"x": [0.0, 0.3, 0.6, 0.9]}, error_score=error_score).fit(X, Y)
    table = fitted.cv_results_
    assert fitted.best_params_ == {"x": 0.3}
    np.testing.assert_equal(table["mean_test_score"][table["param_x"] > 0.4], [error_score] * 2)
    assert table["rank_test_score"][table["param_x"] > 0.4].min() > 1


def test_an_estimator_that_always_fails_does_not_use_up_the_budget():
    with pytest.raises(ValueError, match=r"All the \d+ fits failed"):
        search(Bowl(fails_above=-1), {"x": uniform(0, 1)}, budget="1h").fit(X, Y)
    with pytest.raises(ValueError, match=r"^x is too large"):
        search(Bowl(fails_above=-1), {"x": uniform(0, 1)}, error_score="raise").fit(X, Y)


def test_scores_that_are_all_nan_give_a_warning():
    with pytest.warns(UserWarning, match="No candidate has a finite score"):
        search(scoring=lambda *_: np.nan, n_iter=2).fit(X, Y)


def test_it_needs_no_target():
    assert search(KMeans(n_init=1), {"n_clusters": [1, 3]}, cv=2).fit(X).best_params_ == {"n_clusters": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"alpha": 1.0}}, "parameter 'alpha' is 1.0; give a list"),
        ({"space": {"alpha": []}}, "'alpha' is an empty list"),
        ({"space": {"alpha": randint(5, 5)}}, "which has no values"),
        ({"space": {"alhpa": [1, 2]}}, "Invalid parameter 'alhpa'"),
        ({"space": None}, "there is no preset for Ridge; give a space"),
        ({"param_distributions": ALPHA}, "give only one"),
        ({"budget": "soon"}, "budget is 'soon'"),
        ({"n_iter": 0}, "'n_iter' parameter"),
        ({"cv": []}, "gave no splits"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(X, Y)


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
@pytest.mark.parametrize("limit", [{"n_iter": 8}, {"n_iter": 8, "budget": "1h"}], ids=["rounds", "stream"])
def test_parallel_jobs_give_each_fold_to_its_own_candidate(backend, limit):
    from joblib import parallel_config

    with parallel_config(backend):
        fitted = search(n_jobs=2, cv=3, **limit).fit(X, Y)
    table = fitted.cv_results_
    assert len(table["params"]) == 8
    assert finished(fitted)[fitted.best_index_]
    for row, (params, ran) in enumerate(zip(table["params"], table["n_splits_run"], strict=True)):
        scores = [table[f"split{fold}_test_score"][row] for fold in range(ran)]
        assert scores == pytest.approx(cross_val_score(Ridge(**params), X, Y, cv=3)[:ran])
