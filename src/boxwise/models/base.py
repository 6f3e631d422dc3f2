"""The contracts of models. Shapes: n observations, m points to predict at, d parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.spaces import FeatureLayout

# What a fit wants its successor to start from. It is kept in the study's log, so it must be JSON.
Memo = dict[str, Any]

# Functions drawn from a posterior. From features and a flag: values (m, count), and if the flag is set and the model
# has them, the first function's gradient (m, d).
Paths = Callable[[Array, bool], tuple[Array, Array | None]]


@dataclass(frozen=True)
class Data:
    features: Array  # (n, d), oldest first
    values: Array  # (n,) scores, where larger is better, or log costs
    layout: FeatureLayout
    fast_mode: bool = False  # trials are so quick that the time of a fit matters more than its detail
    sign: float = 1.0  # a score is the user's value times this
    seed: int = 0
    costs: tuple[Array, Array] | None = None  # the features and log costs of trials, if costs differ


class GaussianPrediction(NamedTuple):
    """Independent Gaussian beliefs, shape (m,), and on request their gradients by the features, shape (m, d)."""

    mean: Array
    sd: Array
    mean_gradient: Array | None = None
    sd_gradient: Array | None = None


class Predictor(Protocol):
    @property
    def memo(self) -> Memo: ...

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction: ...


class Posterior(Predictor, Protocol):
    """Beliefs about the noise-free score, on the model's own increasing scale."""

    @property
    def best(self) -> float:
        """The score to beat."""

    @property
    def unit(self) -> float:
        """The user's units in one of the model's, for gains over `best`."""

    @property
    def lengthscales(self) -> Array:
        """For each feature, the distance over which the score changes."""

    @property
    def recommended(self) -> int:
        """The position in the data of the observation believed to be best."""

    def to_score(self, values: Array) -> Array:
        """Values on the model's scale, as scores."""

    def paths(self, rng: np.random.Generator, count: int) -> Paths: ...

    def fantasize(self, features: Array) -> "Posterior":
        """The beliefs if trials at these points came back exactly as predicted."""


class JointPosterior(Posterior, Protocol):
    """What a model with `joint = True` returns: it also knows how a result at one point bears on others."""

    @property
    def noise_variance(self) -> float: ...

    @property
    def latest_information(self) -> float:
        """The Kullback-Leibler divergence of this posterior from the one before the latest observation."""

    def covariance(self, these: Array, those: Array) -> Array:
        """Of each of `these` features with each of `those`."""

    def paired_covariance(self, these: Array, those: Array, prior: bool = False) -> Array:
        """Of each row of `these` with the same row of `those`; with `prior`, as it was before any data."""


class Model(Protocol):
    def fit(self, data: Data, memo: Memo | None) -> Posterior: ...


class CostModel(Protocol):
    def fit(self, data: Data, memo: Memo | None) -> Predictor:
        """Beliefs about the log cost of a trial, its noise included."""
