"""A random forest as the model of the objective."""

from dataclasses import dataclass

import numpy as np

from boxwise.errors import require
from boxwise.maths.numerics import Array
from boxwise.models import ensemble_posterior
from boxwise.models.base import Data, Memo, Posterior
from boxwise.models.embedding import OneHotEmbedding
from boxwise.options import ValidatedOptions, between


@dataclass(frozen=True)
class Forest(ValidatedOptions):
    """Bootstrapped trees with random thresholds, which make them disagree between the trials."""

    trees: int = between(2, 10_000, 32)

    def __post_init__(self) -> None:
        super().__post_init__()
        require("sklearn", "the forest model", extra="forest")

    def fit(self, data: Data, memo: Memo | None) -> Posterior:
        from sklearn.ensemble import ExtraTreesRegressor

        embed = OneHotEmbedding(data.layout)

        def grow(targets: Array) -> ensemble_posterior.Members:
            forest = ExtraTreesRegressor(self.trees, bootstrap=True, random_state=data.seed % 2**32)
            trees = forest.fit(embed(data.features), targets).estimators_

            def predict(features: Array, gradient: bool) -> tuple[Array, None]:
                inputs = embed(features).astype(np.float32)
                return np.array([tree.tree_.predict(inputs).ravel() for tree in trees]), None

            return predict

        return ensemble_posterior.fit_ensemble(data, grow)
