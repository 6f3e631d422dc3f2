"""The probability that a trial is feasible: it does not fail, and it meets every constraint.

Each condition is a Gaussian process on a margin that is positive where the condition holds.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from boxwise.maths.numerics import Array, Scores, round_mantissa
from boxwise.models.base import Memo, Posterior
from boxwise.models.gp.builder import Refit, Targets, build_gp
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.hyperparameters import HyperparameterPrior, subsample_rows
from boxwise.models.gp.stationary import STATIONARY_KERNELS
from boxwise.surrogates.observations import Observations

# Limits such as memory are mostly a matter of size, so a linear trend is expected.
_MARGIN = HyperparameterPrior(0.5, 1.0, 0.9, noise=3e-3, noise_spread=2.0, scale=OutputScalePrior(0.5), trend=12.0)
_SUCCESS = replace(_MARGIN, lengthscale=0.3, noise=0.03, stationary=STATIONARY_KERNELS["matern32"])
_MAX_POINTS = 200
_GROWTH = 0.2
_MIN_LOG_FEASIBILITY = -500.0  # costs are divided by the probability, and must stay finite


@dataclass(frozen=True)
class Feasibility:
    margins: list[ExactGP]
    memo: Memo

    def log_feasibility(self, features: Array, gradient: bool = False) -> Scores:
        logs, slopes = np.zeros(len(features)), np.zeros_like(features)
        for gp in self.margins:
            prediction = gp.predict(features, gradient)
            sd = np.sqrt(prediction.sd**2 + gp.amplitude * gp.noise)
            z = np.maximum(prediction.mean / sd, -30.0)
            logs += (log_cdf := log_ndtr(z))
            if prediction.mean_gradient is not None and prediction.sd_gradient is not None:
                by_z = np.exp(-0.5 * z**2 - log_cdf) / math.sqrt(2 * math.pi)
                slopes += (by_z / sd)[:, None] * (
                    prediction.mean_gradient - (z * prediction.sd / sd)[:, None] * prediction.sd_gradient
                )
        return Scores(np.maximum(logs, _MIN_LOG_FEASIBILITY), slopes if gradient else None)


def fit_feasibility(observations: Observations, memo: Memo | None) -> Feasibility | None:
    """None while nothing has failed and no constraint has been reported."""
    features = observations.features
    conditions: dict[str, tuple[HyperparameterPrior, Array, Array]] = {
        f"constraint {name}": (_MARGIN, features[numbers], _normalized(-values))
        for name, (numbers, values) in observations.constraints().items()
    }
    numbers, worked = observations.attempts()
    if not worked.all():
        conditions["success"] = (_SUCCESS, features[numbers], 2.0 * worked - 1)
    if earlier := observations.earlier.attempts_beside(features[numbers], worked):
        conditions["earlier success"] = (_SUCCESS, earlier[0], 2.0 * earlier[1] - 1)
        conditions.pop("success", None)  # the new attempts are among them
    margins, memos = [], {}
    for name, (prior, inputs, values) in conditions.items():
        rows, old = subsample_rows(len(values), _MAX_POINTS, np.argsort(values, kind="stable")), (memo or {}).get(name)
        inputs, categorical = inputs[rows], observations.history.space.layout.categorical
        fitted = build_gp(inputs, categorical, prior, Targets.unwarped(values[rows]), Refit(old, len(values), _GROWTH))
        memos[name] = fitted.memo
        margins.append(fitted.gp)
    return Feasibility(margins, memos) if margins else None


def _normalized(margins: Array) -> Array:
    """Remove the unit and compress long tails, keeping the sign. A missing margin counts as the worst."""
    sizes = np.abs(margins[np.abs(margins) > 0])
    normalized = np.arcsinh(round_mantissa(np.clip(margins / (np.median(sizes) if len(sizes) else 1.0), -1e3, 1e3)))
    # A margin of exactly 0 is met. A yes-or-no constraint reports that it is met in this way.
    normalized[margins == 0] = 0.0 if (margins > 0).any() else 1.0
    return np.where(np.isnan(normalized), np.nanmin(normalized, initial=-1.0), normalized)


class PosteriorWithIncumbent:
    """A posterior with another score to beat, such as that of the best feasible result."""

    def __init__(self, posterior: Posterior, best: float) -> None:
        self._posterior, self.best = posterior, best

    def __getattr__(self, name: str) -> Any:
        return getattr(self._posterior, name)

    def fantasize(self, features: Array) -> "PosteriorWithIncumbent":
        return PosteriorWithIncumbent(self._posterior.fantasize(features), self.best)
