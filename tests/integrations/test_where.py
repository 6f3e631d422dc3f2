import pytest
from scipy import stats

import boxwise as bw


def test_a_scikit_learn_search_keeps_to_formulas_and_to_a_function_of_its_values():
    from sklearn.datasets import load_iris
    from sklearn.tree import DecisionTreeClassifier

    from boxwise.integrations.sklearn import BoxwiseSearchCV

    space = {"max_depth": stats.randint(1, 9), "min_samples_leaf": range(1, 9), "ccp_alpha": stats.expon(0, 0.01)}
    where = ["max_depth + min_samples_leaf == 7", lambda candidate: candidate["ccp_alpha"] < 0.01]
    search = BoxwiseSearchCV(DecisionTreeClassifier(), space, where=where, n_iter=4, cv=2, random_state=0)
    tried = search.fit(*load_iris(return_X_y=True)).cv_results_["params"]
    assert [one["max_depth"] + one["min_samples_leaf"] for one in tried] == [7] * 4
    assert 0.002 < max(one["ccp_alpha"] for one in tried) < 0.01
    with pytest.raises(bw.InputError, match="uses ccp_alpha, which is not a uniform range"):
        search.set_params(where="ccp_alpha < 0.01").fit(*load_iris(return_X_y=True))


@pytest.mark.slow
def test_a_ray_searcher_keeps_to_formulas_of_nested_parameters():
    from ray import tune

    from boxwise.integrations.ray import BoxwiseSearcher

    space = {"a": tune.uniform(0, 1), "mix": {"b": tune.uniform(0, 1)}}
    where = ["a + {mix/b} == 1", lambda config: config["mix"]["b"] < 0.5]
    searcher = BoxwiseSearcher(space, "loss", "min", where=where, seed=0)
    for config in map(searcher.suggest, "xyz"):
        assert config["a"] + config["mix"]["b"] == pytest.approx(1, abs=1e-12)
        assert config["mix"]["b"] < 0.5
