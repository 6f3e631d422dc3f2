"""A low-variance model of cost: robust linear regression, after CArBO (Lee et al., arXiv 2003.10870)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array
from boxwise.models.base import Data, GaussianPrediction, Memo, Predictor
from boxwise.models.embedding import OneHotEmbedding
from boxwise.spaces import FeatureLayout
from boxwise.values import Params

_HUBER = 1.35  # robust standard deviations, beyond which a residual counts linearly
_INITIAL_NOISE = 0.3  # in log cost, until there are more trials than weights
_PRIOR_SD = 3.0
_CHOICE_SCALE = 0.25  # of _PRIOR_SD; with a wider prior, an untried choice looks too expensive ever to try
_FINITE_DIFFERENCE_STEP = 1e-3


@dataclass(frozen=True)
class LinearCost:
    """A surrogate of cost: robust (Huber) linear regression.

    By default, log cost is linear in the logs of positive parameters and in the values of the others: a power law.
    Select it with `cost_model="linear"`.

    Parameters
    ----------
    features : callable, optional
        A function from params to a list of numbers, such as counts of operations. If it is given, cost itself is
        linear in those numbers.

    Raises
    ------
    InputError
        If `features` is not callable. During a fit, if it returns lists of different lengths or non-finite numbers.

    Examples
    --------
    >>> import boxwise as bw
    >>> def objective(p):
    ...     return bw.Result(1 / p["width"], cost=5 + p["width"] ** 2)
    >>> cost_model = bw.models.LinearCost(features=lambda p: [p["width"] ** 2])
    >>> study = bw.minimize(objective, {"width": bw.Int(1, 50)}, n_trials=7, cost_model=cost_model, progress=False)
    >>> len(study.trials)
    7
    """

    features: Callable[[Params], Sequence[float]] | None = None

    def __post_init__(self) -> None:
        if self.features is not None and not callable(self.features):
            raise InputError(f"features of LinearCost is {self.features!r}; give a function of params")

    def fit(self, data: Data, memo: Memo | None) -> Predictor:
        """Fit the model.

        Parameters
        ----------
        data : Data
            The observations. Their values are log costs.
        memo : dict or None
            Not used: every fit starts afresh.

        Returns
        -------
        Predictor
            Its `predict` gives the mean and sd of a trial's log cost, noise included.
        """
        if self.features is None:
            terms = _power_law_terms(data.layout)
            weights, covariance, noise = _huber(terms(data.features), data.values)
            return _FittedLinearCost(terms, weights, covariance, noise, None)
        costs = np.exp(data.values)
        terms = _user_terms(self.features, data)
        # Dividing each row by its cost makes residuals relative, as they are on the log scale.
        weights, covariance, noise = _huber(terms(data.features) / costs[:, None], np.ones(len(costs)))
        return _FittedLinearCost(terms, weights, covariance, noise, float(costs.min()) / 10)


def _power_law_terms(layout: FeatureLayout) -> Callable[[Array], Array]:
    embed, logged = OneHotEmbedding(layout), ~np.isnan(layout.zero)
    scales = np.where(layout.categorical[embed.sources], _CHOICE_SCALE, 1.0)

    def terms(features: Array) -> Array:
        stretched = features.copy()
        stretched[:, logged] = np.log((features[:, logged] - layout.zero[logged]) / (0.5 - layout.zero[logged])) + 0.5
        intercept = np.full(len(features), 3.0)  # its prior is wider
        return np.column_stack([intercept, embed(stretched) * scales])

    return terms


def _user_terms(function: Callable[[Params], Sequence[float]], data: Data) -> Callable[[Array], Array]:
    def raw(features: Array) -> Array:
        given = [function(params) for params in data.layout.decode(features)]
        try:
            return np.column_stack([np.ones(len(features)), np.asarray_chkfinite(given, dtype=float)])
        except (TypeError, ValueError):
            raise InputError(
                f"features of LinearCost returned values such as {given[0]!r:.100}; "
                "return the same number of finite numbers for all params"
            ) from None

    sizes = np.abs(raw(data.features)).mean(axis=0)
    return lambda features: raw(features) / np.where(sizes > 0, sizes, 1.0)


def _huber(terms: Array, targets: Array) -> tuple[Array, Array, float]:
    """Weights, their covariance and the noise, by iteratively reweighted ridge regression."""
    count, width = terms.shape
    row_weights, noise, residual_dof = np.ones(count), _INITIAL_NOISE, count - int(np.linalg.matrix_rank(terms))
    for _ in range(30 if residual_dof > 2 else 1):
        weighted = terms.T * row_weights / noise**2
        covariance = np.linalg.pinv(weighted @ terms + np.eye(width) / _PRIOR_SD**2, hermitian=True)
        weights = covariance @ (weighted @ targets)
        residuals = np.abs(targets - terms @ weights)
        if residual_dof > 2:
            # A fit can pass through as many points as it has weights, so their small residuals say nothing.
            noise = max(1.4826 * float(np.median(np.sort(residuals)[-residual_dof:])), 1e-3)
            row_weights = _HUBER * noise / np.maximum(residuals, _HUBER * noise)
    return weights, np.asarray(covariance, dtype=float), noise


@dataclass(frozen=True)
class _FittedLinearCost:
    terms: Callable[[Array], Array]
    weights: Array
    covariance: Array
    noise: float
    floor: float | None  # set when cost itself is modelled, since a linear prediction can be negative
    memo: Memo = field(default_factory=dict)

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction:
        terms = self.terms(features)
        mean, variance = terms @ self.weights, np.einsum("ij,ij->i", terms @ self.covariance, terms)
        if self.floor is not None:
            cost = np.maximum(mean, self.floor)
            mean, variance = np.log(cost), np.log1p(variance / cost**2)
        sd = np.sqrt(variance + self.noise**2)
        if not gradient:
            return GaussianPrediction(mean, sd)
        count, d = features.shape
        steps = np.where(features < 0.5, _FINITE_DIFFERENCE_STEP, -_FINITE_DIFFERENCE_STEP)
        shifted = self.predict((features[:, None] + steps[:, None] * np.eye(d)).reshape(-1, d))
        slopes = [
            (after.reshape(count, d) - now[:, None]) / steps for after, now in ((shifted.mean, mean), (shifted.sd, sd))
        ]
        return GaussianPrediction(mean, sd, *slopes)
