"""The contracts of models. Shapes: n observations, m points to predict at, d parameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from boxwise.numerics import Array
from boxwise.spaces import Layout

# What a fit wants its successor to start from. It is kept in the study's log, so it must be JSON.
Memo = dict[str, Any]


@dataclass(frozen=True)
class Data:
    features: Array  # (n, d), oldest first
    values: Array  # (n,) scores, where larger is better, or log costs
    layout: Layout
    thrifty: bool = False  # trials are so quick that the time of a fit matters more than its detail


class Prediction(NamedTuple):
    """Independent Gaussian beliefs, shape (m,), and on request their gradients by the features, shape (m, d)."""

    mean: Array
    sd: Array
    mean_gradient: Array | None = None
    sd_gradient: Array | None = None


class Predictor(Protocol):
    @property
    def memo(self) -> Memo: ...

    def predict(self, features: Array, gradient: bool = False) -> Prediction: ...


class Posterior(Predictor, Protocol):
    """Beliefs about the noise-free score, on the model's own increasing scale."""

    @property
    def best(self) -> float:
        """The score to beat."""

    @property
    def unit(self) -> float:
        """The user's units in one of the model's, for gains over `best`."""

    @property
    def reach(self) -> Array:
        """For each feature, the distance over which the score changes."""

    @property
    def recommended(self) -> int:
        """The position in the data of the observation believed to be best."""

    def to_score(self, values: Array) -> Array:
        """Values on the model's scale, as scores."""

    def expecting(self, features: Array) -> "Posterior":
        """The beliefs if trials at these points came back exactly as predicted."""


@runtime_checkable
class Model(Protocol):
    def fit(self, data: Data, memo: Memo | None) -> Posterior: ...


@runtime_checkable
class CostModel(Protocol):
    def fit(self, data: Data, memo: Memo | None) -> Predictor:
        """Beliefs about the log cost of a trial, its noise included."""
