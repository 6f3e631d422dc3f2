"""What pending trials will have cost when they come back, given what they have cost so far.

A trial's log cost is normal as the cost model predicts it, or with a small probability an outlier with a much wider
spread: no smooth model foresees a choice or a threshold that multiplies cost by a hundred. Both parts are truncated at
the elapsed cost, so a trial that runs well past its prediction is soon taken for an outlier.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, ndtri_exp

from boxwise.maths.numerics import Array, Mask, round_mantissa
from boxwise.spaces import FeatureLayout

_OUTLIER_SD = 2.5  # in log cost
_OUTLIER_ODDS = 30.0  # against, before any cost is measured; each measured cost adds 1
_JITTER = 0.25  # in log cost: a delay this small is no sign of an outlier, however exact the model has been
_DRAWS = 256
_BEYOND = 0.05  # of a parameter's range


@dataclass(frozen=True)
class PendingCosts:
    """One entry for each pending trial. Costs are in the user's unit."""

    predicted: Array  # the model's median, above 0
    sd: Array  # of the log
    noise: float  # the part of `sd` that is a trial's own; the rest is the model's error, which trials share
    elapsed: Array  # NaN if it may not be running at all
    measured: int  # costs that the model has seen

    @property
    def is_overdue(self) -> Mask:
        return self._floor > np.hypot(self.sd, _JITTER)

    def medians(self) -> Array:
        medians: Array = np.median(self._draws, axis=0)
        return medians

    def total(self, probability: float) -> float:
        """The amount that they stay within, all together, with this probability.

        One that may never come back counts at its median, since waiting for it could end the search.
        """
        draws = np.where(np.isnan(self.elapsed), self.predicted, self._draws)
        return float(np.quantile(draws.sum(axis=1), probability))

    @cached_property
    def _floor(self) -> Array:
        return np.log(round_mantissa(np.clip(np.nan_to_num(self.elapsed) / self.predicted, 1e-30, 1e30)))

    @cached_property
    def _draws(self) -> Array:
        """Shape (draws, trials). A Gaussian copula with one common factor ties the trials together."""
        rng, floor, shape = np.random.default_rng(0), self._floor, (_DRAWS, len(self.sd))
        sd, wide = np.maximum(self.sd, 1e-12), np.hypot(self.sd, _OUTLIER_SD)
        evidence = log_ndtr(-floor / wide) - log_ndtr(-floor / np.hypot(sd, _JITTER))
        is_outlier = rng.random(shape) < expit(evidence - np.log(_OUTLIER_ODDS + self.measured))
        own = np.minimum(self.noise / sd, 1.0)
        common = ndtri_exp(np.log((np.arange(_DRAWS) + 0.5) / _DRAWS))[:, None]
        survival = ndtr(np.sqrt(1 - own**2) * common + own * rng.standard_normal(shape))
        spread = np.where(is_outlier, wide, sd)
        logs = -spread * ndtri_exp(np.log(survival) + log_ndtr(-floor / spread))
        return self.predicted * round_mantissa(np.exp(np.minimum(logs, 80)))


@dataclass(frozen=True)
class ProbedRegions:
    """The regions where no cost has been measured, and a pending trial is about to measure one.

    A region is a choice that no measured trial has, or the stretch of a range beyond them all.
    """

    choices: dict[int, Array]  # by column
    below: Array
    above: Array

    @classmethod
    def by(cls, pending: Array, measured: Array, layout: FeatureLayout) -> "ProbedRegions":
        """Both are features."""
        categorical = np.flatnonzero(layout.categorical).tolist()
        choices = {column: np.setdiff1d(pending[:, column], measured[:, column]) for column in categorical}
        ordered = ~layout.categorical & bool(len(measured))
        low, high = measured.min(axis=0, initial=np.inf) - _BEYOND, measured.max(axis=0, initial=-np.inf) + _BEYOND
        below = np.where(ordered & (pending < low).any(axis=0), low, -np.inf)
        return cls(choices, below, np.where(ordered & (pending > high).any(axis=0), high, np.inf))

    def holds(self, features: Array) -> Mask:
        inside: Mask = np.asarray(((features < self.below) | (features > self.above)).any(axis=1))
        for column, values in self.choices.items():
            inside |= np.isin(features[:, column], values)
        return inside
