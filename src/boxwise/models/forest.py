"""A random forest as the surrogate of the objective."""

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
    """A surrogate of the objective: a forest of bootstrapped, extremely randomized trees.

    The random split thresholds make the trees disagree between trials, and that spread is the predictive uncertainty.
    Select it with `model="forest"`. It needs scikit-learn, which the `forest` extra installs.

    Parameters
    ----------
    trees : int, default 32
        The number of trees, from 2 to 10,000.

    Raises
    ------
    InputError
        If `trees` is outside its range, or scikit-learn is not installed.

    Examples
    --------
    >>> import boxwise as bw
    >>> model = bw.models.Forest(trees=8)
    >>> study = bw.minimize(lambda p: p["x"] ** 2, {"x": bw.Float(-1, 1)}, n_trials=7, model=model, progress=False)
    >>> len(study.trials)
    7
    """

    trees: int = between(2, 10_000, 32)

    def __post_init__(self) -> None:
        super().__post_init__()
        require("sklearn", "the forest model", extra="forest")

    def fit(self, data: Data, memo: Memo | None) -> Posterior:
        """Fit the model.

        Parameters
        ----------
        data : Data
            The observations. Their values are scores.
        memo : dict or None
            Not used: every fit starts afresh.

        Returns
        -------
        Posterior
            The posterior of the score.
        """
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
