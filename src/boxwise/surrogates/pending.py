"""What pending trials will have cost when they finish, given what they have cost so far.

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

_DRAWS = 256


@dataclass(frozen=True)
class PendingTuning:
    """The tuned constants of the pending-cost model."""

    outlier_sd: float = 2.5  # of an outlier's log cost
    outlier_odds: float = 30.0  # against an outlier before any cost is measured; each measured cost adds 1
    jitter: float = 0.25  # in log cost: a delay this small is no sign of an outlier, however exact the model has been
    reserved_quantile: float = 0.9  # the probability that pending trials stay within what is reserved for them
    interruptible_quantile: float = 0.5  # the same, when running trials are stopped at the end of the budget
    region_margin: float = 0.05  # of a parameter's range: a point this near a measured one is not in a new region
    bound_error_rate: float = 0.1  # the share of past bounds on elapsed cost that may have been too high


PENDING_TUNING = PendingTuning()


@dataclass(frozen=True)
class PendingCosts:
    """One entry for each pending trial. Costs are in the user's unit."""

    predicted: Array  # the model's median, above 0
    sd: Array  # of the log
    noise: float  # the part of `sd` that is a trial's own; the rest is the model's error, which trials share
    elapsed: Array  # NaN if it may not be running at all
    measured: int  # the number of costs that the model has seen

    @property
    def is_overdue(self) -> Mask:
        return self._log_lower_bound > np.hypot(self.sd, PENDING_TUNING.jitter)

    def medians(self) -> Array:
        medians: Array = np.median(self._draws, axis=0)
        return medians

    def total(self, probability: float) -> float:
        """The quantile of their total cost at this probability.

        A trial that may never finish counts at its median, since waiting for it could end the search.
        """
        draws = np.where(np.isnan(self.elapsed), self.predicted, self._draws)
        return float(np.quantile(draws.sum(axis=1), probability))

    @cached_property
    def _log_lower_bound(self) -> Array:
        return np.log(round_mantissa(np.clip(np.nan_to_num(self.elapsed) / self.predicted, 1e-30, 1e30)))

    @cached_property
    def _draws(self) -> Array:
        """Shape (draws, trials). A Gaussian copula with one common factor ties the trials together."""
        rng, bound, shape = np.random.default_rng(0), self._log_lower_bound, (_DRAWS, len(self.sd))
        sd, wide = np.maximum(self.sd, 1e-12), np.hypot(self.sd, PENDING_TUNING.outlier_sd)
        evidence = log_ndtr(-bound / wide) - log_ndtr(-bound / np.hypot(sd, PENDING_TUNING.jitter))
        is_outlier = rng.random(shape) < expit(evidence - np.log(PENDING_TUNING.outlier_odds + self.measured))
        own_share = np.minimum(self.noise / sd, 1.0)
        common = ndtri_exp(np.log((np.arange(_DRAWS) + 0.5) / _DRAWS))[:, None]
        survival = ndtr(np.sqrt(1 - own_share**2) * common + own_share * rng.standard_normal(shape))
        sds = np.where(is_outlier, wide, sd)
        logs = -sds * ndtri_exp(np.log(survival) + log_ndtr(-bound / sds))
        return self.predicted * round_mantissa(np.exp(np.minimum(logs, 80)))


@dataclass(frozen=True)
class ProbedRegions:
    """The regions where no cost has been measured, and a pending trial is about to measure one.

    A region is a choice that no measured trial has, or the part of a range beyond all measured trials.
    """

    choices: dict[int, Array]  # by column
    below: Array
    above: Array

    @classmethod
    def from_features(cls, pending: Array, measured: Array, layout: FeatureLayout) -> "ProbedRegions":
        categorical = np.flatnonzero(layout.categorical).tolist()
        choices = {column: np.setdiff1d(pending[:, column], measured[:, column]) for column in categorical}
        ordered = ~layout.categorical & bool(len(measured))
        margin = PENDING_TUNING.region_margin
        low, high = measured.min(axis=0, initial=np.inf) - margin, measured.max(axis=0, initial=-np.inf) + margin
        below = np.where(ordered & (pending < low).any(axis=0), low, -np.inf)
        return cls(choices, below, np.where(ordered & (pending > high).any(axis=0), high, np.inf))

    def contains(self, features: Array) -> Mask:
        inside: Mask = np.asarray(((features < self.below) | (features > self.above)).any(axis=1))
        for column, values in self.choices.items():
            inside |= np.isin(features[:, column], values)
        return inside
