"""The interfaces of surrogate models. Shapes: n observations, m points to predict at, d parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from boxwise.maths.numerics import Array, Scores
from boxwise.spaces import FeatureLayout

# The state that warm-starts the next fit. It is stored in the study's log, so it must be JSON.
Memo = dict[str, Any]

# Sample paths of a posterior. `paths(features, gradient)` returns their values (m, count), and the first path's
# gradient (m, d) if it was asked for and the model has one.
Paths = Callable[[Array, bool], tuple[Array, Array | None]]


class Belief(Protocol):
    """What earlier studies say about the objective, on the scale of its standardised results."""

    @property
    def default_share(self) -> float:
        """The share of a model's usual prior mean that still applies."""

    def mean(self, features: Array, gradient: bool = False) -> Scores:
        """A prior mean to add, up to a constant, and on request its gradient."""

    def adjust(self, prior: Any) -> Any:
        """The `HyperparameterPrior` of a Gaussian process for what this mean leaves unexplained."""


@dataclass(frozen=True)
class Data:
    """The observations that a model is fitted to.

    Attributes
    ----------
    features : numpy.ndarray of shape (n, d)
        One row for each trial, oldest first. An ordered parameter is scaled to [0, 1]. A `Choice` is the index of its
        value, or -1 if it is inactive.
    values : numpy.ndarray of shape (n,)
        Scores, where larger is better, for a model of the objective. Log costs for a cost model.
    layout : FeatureLayout
        What is known about each feature column, such as whether it is `categorical`.
    fast_mode : bool
        Trials are so quick that a fast fit is better than an accurate one.
    sign : float
        A score is the user's value times this: 1 when maximizing, and -1 when minimizing.
    seed : int
        The seed for any randomness in the fit.
    costs : tuple of numpy.ndarray, or None
        The features and log costs of the trials, if their costs differ.
    stderrs : numpy.ndarray of shape (n,), or None
        The standard error of each value, if any trial reported one above 0. A trial with none has the median.
    belief : object or None
        With a warm start, what the earlier studies say. `belief.mean(features).values` is a prior mean for the
        standardised values.
    baseline : numpy.ndarray of shape (d,), or None
        The features of the study's baseline.
    region : numpy.ndarray of shape (2, d), or None
        Each feature's mean under the linear formulas of `where`, and the factor by which they narrow its variance.

    Examples
    --------
    >>> import numpy as np
    >>> import boxwise as bw
    >>> layout = bw.Study({"x": bw.Float(0, 1)}).history.space.layout
    >>> data = bw.models.Data(np.array([[0.1], [0.5], [0.9]]), np.array([1.0, 3.0, 2.0]), layout)
    >>> data.features.shape, data.layout.names
    ((3, 1), ['x'])
    """

    features: Array
    values: Array
    layout: FeatureLayout
    fast_mode: bool = False
    sign: float = 1.0
    seed: int = 0
    costs: tuple[Array, Array] | None = None
    stderrs: Array | None = None
    belief: Belief | None = None
    baseline: Array | None = None
    region: Array | None = None


class GaussianPrediction(NamedTuple):
    """Independent Gaussian predictions at m points.

    Attributes
    ----------
    mean, sd : numpy.ndarray of shape (m,)
        The predictive mean and standard deviation.
    mean_gradient, sd_gradient : numpy.ndarray of shape (m, d), or None
        Their gradients with respect to the features, if they were asked for and the model has them.

    Examples
    --------
    >>> import numpy as np
    >>> import boxwise as bw
    >>> bw.models.GaussianPrediction(mean=np.zeros(2), sd=np.ones(2)).sd
    array([1., 1.])
    """

    mean: Array
    sd: Array
    mean_gradient: Array | None = None
    sd_gradient: Array | None = None


class Predictor(Protocol):
    """A fitted model."""

    @property
    def memo(self) -> Memo:
        """JSON data that the study stores and passes to the next `fit`. It may be empty."""

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction:
        """Predict at `features`, shape (m, d). With `gradient`, add the gradients if the model has them."""


class Posterior(Predictor, Protocol):
    """The protocol of a fitted objective model: the posterior of the noise-free score.

    Predictions and `best` are on the model's own scale, which is an increasing function of the score.

    Examples
    --------
    >>> import numpy as np
    >>> import boxwise as bw
    >>> layout = bw.Study({"x": bw.Float(0, 1)}).history.space.layout
    >>> data = bw.models.Data(np.array([[0.1], [0.5], [0.9]]), np.array([1.0, 3.0, 2.0]), layout)
    >>> posterior = bw.models.GP().fit(data, None)
    >>> posterior.predict(np.array([[0.3], [0.7]])).mean.shape
    (2,)
    """

    @property
    def best(self) -> float:
        """The incumbent: the value to beat, on the model's scale."""

    @property
    def unit(self) -> float:
        """The size of one model unit in the user's units, for gains over `best`."""

    @property
    def lengthscales(self) -> Array:
        """For each feature, the distance over which the score changes."""

    @property
    def recommended(self) -> int:
        """The index in the data of the observation that the model rates best."""

    def to_score(self, values: Array) -> Array:
        """Convert values from the model's scale to scores."""

    def paths(self, rng: np.random.Generator, count: int) -> Paths:
        """Draw `count` functions from the posterior, as one callable `(features, gradient) -> (values, gradient)`."""

    def fantasize(self, features: Array) -> "Posterior":
        """The posterior if trials at `features` returned exactly their predicted means."""


class JointPosterior(Posterior, Protocol):
    """A `Posterior` that also has covariances between points. A model with `joint = True` returns one.

    Look-ahead and entropy policies need it.

    Examples
    --------
    >>> import numpy as np
    >>> import boxwise as bw
    >>> layout = bw.Study({"x": bw.Float(0, 1)}).history.space.layout
    >>> data = bw.models.Data(np.array([[0.1], [0.5], [0.9]]), np.array([1.0, 3.0, 2.0]), layout)
    >>> posterior = bw.models.GP().fit(data, None)
    >>> posterior.covariance(np.array([[0.3], [0.7]]), np.array([[0.4]])).shape
    (2, 1)
    """

    @property
    def noise_variance(self) -> float:
        """The variance of the observation noise, on the model's scale."""

    @property
    def latest_information(self) -> float:
        """The Kullback-Leibler divergence of this posterior from the one before the latest observation."""

    def covariance(self, these: Array, those: Array) -> Array:
        """The covariance matrix between the rows of `these` and the rows of `those`."""

    def paired_covariance(self, these: Array, those: Array, prior: bool = False) -> Array:
        """The covariance of each row of `these` with the same row of `those`. With `prior`, before any data."""


class Model(Protocol):
    """The protocol of a surrogate model of the objective. Pass one to a study as `model=`.

    Examples
    --------
    >>> import boxwise as bw
    >>> class SmoothGP:
    ...     def fit(self, data, memo):
    ...         return bw.models.GP(kernel="matern52").fit(data, memo)
    >>> space = {"x": bw.Float(-1, 1)}
    >>> study = bw.minimize(lambda p: p["x"] ** 2, space, n_trials=7, model=SmoothGP(), progress=False)
    >>> len(study.trials)
    7
    """

    def fit(self, data: Data, memo: Memo | None) -> Posterior:
        """Fit the model.

        Parameters
        ----------
        data : Data
            The observations. Their values are scores.
        memo : dict or None
            The `memo` of the previous fit, for a warm start. None for the first fit.

        Returns
        -------
        Posterior
            The posterior of the score.
        """


class CostModel(Protocol):
    """The protocol of a surrogate model of cost. Pass one to a study as `cost_model=`.

    Examples
    --------
    >>> import boxwise as bw
    >>> class CostInOperations:
    ...     def fit(self, data, memo):
    ...         return bw.models.LinearCost(lambda p: [p["n"] ** 2]).fit(data, memo)
    >>> def objective(p):
    ...     return bw.Result(1 / p["n"], cost=p["n"] ** 2)
    >>> space = {"n": bw.Int(1, 50)}
    >>> study = bw.minimize(objective, space, n_trials=7, cost_model=CostInOperations(), progress=False)
    >>> len(study.trials)
    7
    """

    def fit(self, data: Data, memo: Memo | None) -> Predictor:
        """Fit the model.

        Parameters
        ----------
        data : Data
            The observations. Their values are log costs.
        memo : dict or None
            The `memo` of the previous fit, for a warm start. None for the first fit.

        Returns
        -------
        Predictor
            Its `predict` gives the mean and sd of a trial's log cost, noise included.
        """
