"""A random forest as the model of the objective."""

from dataclasses import dataclass

import numpy as np

from boxwise.errors import require
from boxwise.maths.numerics import Array
from boxwise.models import committee
from boxwise.models.base import Data, Memo, Posterior
from boxwise.models.embedding import Embedding
from boxwise.options import Checked, between


@dataclass(frozen=True)
class Forest(Checked):
    """Bootstrapped trees with random thresholds, which make them disagree between the trials."""

    trees: int = between(2, 10_000, 32)

    def __post_init__(self) -> None:
        super().__post_init__()
        require("sklearn", "the forest model", extra="forest")

    def fit(self, data: Data, memo: Memo | None) -> Posterior:
        from sklearn.ensemble import ExtraTreesRegressor

        embed = Embedding(data.layout)

        def grow(targets: Array) -> committee.Members:
            forest = ExtraTreesRegressor(self.trees, bootstrap=True, random_state=data.seed % 2**32)
            trees = forest.fit(embed(data.features), targets).estimators_

            def predict(features: Array, gradient: bool) -> tuple[Array, None]:
                inputs = embed(features).astype(np.float32)
                return np.array([tree.tree_.predict(inputs).ravel() for tree in trees]), None

            return predict

        return committee.train(data, grow)
