"""An ensemble of small neural networks as the model of the objective.

Each network is pulled towards its own random draw from the prior, and not towards zero. So they agree at the data and
keep their differences away from it, which approximates a Bayesian network's posterior.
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
_SHARPNESS = 6.0  # the prior size of a hidden unit's weight vector, for inputs of unit range
_MAX_POINTS = 300
_BLOCK = 1024


@dataclass(frozen=True)
class Ensemble(ValidatedOptions):
    """Networks with one hidden layer of `width` tanh units."""

    members: int = between(2, 1000, 16)
    width: int = between(1, 1000, 48)
    epochs: int = between(0, 100_000, 40)

    def fit(self, data: Data, memo: Memo | None) -> Posterior:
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
        self._inner_sd = _SHARPNESS / (embed.sources.max() + 1) ** 0.5
        self._outer_sd = 2 / width**0.5
        self.inner = self._inner_anchor = rng.normal(0, self._inner_sd, (members, len(embed.sources) + 1, width))
        self.outer = self._outer_anchor = rng.normal(0, self._outer_sd, (members, width, 1))

    def __call__(self, features: Array, gradient: bool) -> tuple[Array, Array | None]:
        if len(features) > _BLOCK and not gradient:
            return np.hstack([self(features[i : i + _BLOCK], False)[0] for i in range(0, len(features), _BLOCK)]), None
        hidden = np.tanh(self._inputs(features) @ self.inner)
        values = (hidden @ self.outer)[..., 0]
        if not gradient:
            return values, None
        by_inputs = ((1 - hidden**2) * _flip(self.outer)) @ _flip(self.inner)
        return values, np.array([self._embed.pull_back(one) for one in by_inputs])

    def train(self, features: Array, targets: Array, epochs: int) -> None:
        """The outer layer is solved exactly, by ridge regression, and the inner one follows by RMSProp."""
        inputs, column = self._inputs(features), targets[:, None]
        ridge = _NOISE_VARIANCE / self._outer_sd**2
        energy = np.zeros_like(self.inner)
        for epoch in range(epochs + 1):
            hidden = np.tanh(inputs @ self.inner)
            gram = _flip(hidden) @ hidden + ridge * np.eye(hidden.shape[2])
            self.outer = np.linalg.solve(gram, _flip(hidden) @ column + ridge * self._outer_anchor)
            if epoch < epochs:
                errors = hidden @ self.outer - column
                slope = inputs.T @ (errors * _flip(self.outer) * (1 - hidden**2))
                slope += _NOISE_VARIANCE / self._inner_sd**2 * (self.inner - self._inner_anchor)
                energy += (slope**2 - energy) / min(epoch + 1, 10)
                self.inner = self.inner - 0.02 * self._inner_sd * slope / (np.sqrt(energy) + 1e-8)

    def _inputs(self, features: Array) -> Array:
        return np.column_stack([self._embed(features), np.full(len(features), 0.3)])


def _flip(stack: Array) -> Array:
    return stack.transpose(0, 2, 1)
