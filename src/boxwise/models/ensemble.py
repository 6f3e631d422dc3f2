"""An ensemble of small neural networks as the surrogate of the objective.

Each network is regularized towards its own random draw from the prior (an anchored ensemble). The networks then agree
near the data and differ away from it, which approximates the posterior of a Bayesian network.
"""

from dataclasses import dataclass

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models import ensemble_posterior
from boxwise.models.base import Data, Memo, Posterior
from boxwise.models.embedding import OneHotEmbedding
from boxwise.models.gp.hyperparameters import subsample_rows
from boxwise.options import ValidatedOptions, between

_NOISE_VARIANCE = 1e-3  # where the scores have variance 1
_WEIGHT_SCALE = 6.0  # the prior size of a hidden unit's weight vector, for inputs of unit range
_MAX_POINTS = 300
_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Ensemble(ValidatedOptions):
    """A surrogate of the objective: an ensemble of neural networks with one hidden tanh layer.

    The spread between the networks is the predictive uncertainty. Each fit uses at most 300 trials. Select it with
    `model="ensemble"`.

    Parameters
    ----------
    members : int, default 16
        The number of networks, from 2 to 1,000.
    width : int, default 48
        The hidden units in each network, from 1 to 1,000.
    epochs : int, default 40
        The full-batch gradient steps in each fit, from 0 to 100,000.

    Raises
    ------
    InputError
        If an argument is outside its range.

    Examples
    --------
    >>> import boxwise as bw
    >>> model = bw.models.Ensemble(members=4, width=16)
    >>> study = bw.minimize(lambda p: p["x"] ** 2, {"x": bw.Float(-1, 1)}, n_trials=7, model=model, progress=False)
    >>> len(study.trials)
    7
    """

    members: int = between(2, 1000, 16)
    width: int = between(1, 1000, 48)
    epochs: int = between(0, 100_000, 40)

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
        rows = subsample_rows(len(data.values), _MAX_POINTS, np.argsort(-data.values, kind="stable"))

        def train(targets: Array) -> ensemble_posterior.Members:
            networks = Networks(
                OneHotEmbedding(data.layout), self.members, self.width, np.random.default_rng(data.seed)
            )
            networks.train(data.features[rows], targets[rows], self.epochs)
            return networks

        return ensemble_posterior.fit_ensemble(data, train)


class Networks:
    """All members at once. `inner` has shape (members, inputs + 1, width), and `outer` (members, width, 1)."""

    def __init__(self, embed: OneHotEmbedding, members: int, width: int, rng: np.random.Generator) -> None:
        self._embed = embed
        self._inner_sd = _WEIGHT_SCALE / (embed.sources.max() + 1) ** 0.5
        self._outer_sd = 2 / width**0.5
        self.inner = self._inner_anchor = rng.normal(0, self._inner_sd, (members, len(embed.sources) + 1, width))
        self.outer = self._outer_anchor = rng.normal(0, self._outer_sd, (members, width, 1))

    def __call__(self, features: Array, gradient: bool) -> tuple[Array, Array | None]:
        if len(features) > _BATCH_SIZE and not gradient:
            return np.hstack(
                [self(features[i : i + _BATCH_SIZE], False)[0] for i in range(0, len(features), _BATCH_SIZE)]
            ), None
        hidden = np.tanh(self._inputs(features) @ self.inner)
        values = (hidden @ self.outer)[..., 0]
        if not gradient:
            return values, None
        by_inputs = ((1 - hidden**2) * _transpose(self.outer)) @ _transpose(self.inner)
        return values, np.array([self._embed.pull_back(one) for one in by_inputs])

    def train(self, features: Array, targets: Array, epochs: int) -> None:
        """The outer layer is solved exactly, by ridge regression, and the inner one follows by RMSProp."""
        inputs, column = self._inputs(features), targets[:, None]
        ridge = _NOISE_VARIANCE / self._outer_sd**2
        mean_square = np.zeros_like(self.inner)
        for epoch in range(epochs + 1):
            hidden = np.tanh(inputs @ self.inner)
            gram = _transpose(hidden) @ hidden + ridge * np.eye(hidden.shape[2])
            self.outer = np.linalg.solve(gram, _transpose(hidden) @ column + ridge * self._outer_anchor)
            if epoch < epochs:
                errors = hidden @ self.outer - column
                gradient = inputs.T @ (errors * _transpose(self.outer) * (1 - hidden**2))
                gradient += _NOISE_VARIANCE / self._inner_sd**2 * (self.inner - self._inner_anchor)
                mean_square += (gradient**2 - mean_square) / min(epoch + 1, 10)
                self.inner = self.inner - 0.02 * self._inner_sd * gradient / (np.sqrt(mean_square) + 1e-8)

    def _inputs(self, features: Array) -> Array:
        return np.column_stack([self._embed(features), np.full(len(features), 0.3)])


def _transpose(stack: Array) -> Array:
    return stack.transpose(0, 2, 1)
