"""A posterior from the spread of many regressors, for models that have no closed-form posterior."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.base import Data, GaussianPrediction, Memo, Paths, Posterior
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.warping import OutputWarps

# `members(features, gradient)` returns each member's values (members, m), and optionally gradients (members, m, d).
Members = Callable[[Array, bool], tuple[Array, Array | None]]

_MIN_SD = 1e-3  # members can agree by chance
_LENGTHSCALE = 0.3  # of each range; an ensemble does not fit one


def fit_ensemble(data: Data, fit_members: Callable[[Array], Members]) -> Posterior:
    """Fit members to the scores, under whichever warp leaves them most nearly normal."""
    warps = OutputWarps(data.values, nonlinear=True)
    warp = int(warps.log_slopes.sum(axis=0).argmax())
    members = fit_members(warps.targets[:, warp])
    fitted = members(data.features, False)[0].mean(axis=0)
    return _EnsemblePosterior(members, warps, warp, data, float(fitted.max()), int(fitted.argmax()))


@dataclass(frozen=True)
class _EnsemblePosterior:
    members: Members
    warps: OutputWarps
    warp: int
    data: Data
    best: float
    recommended: int
    pending: Kernel | None = None
    memo: Memo = field(default_factory=dict)

    @property
    def unit(self) -> float:
        return self.warps.unit(self.warp, self.best)

    @property
    def lengthscales(self) -> Array:
        return np.full(self.data.features.shape[1], _LENGTHSCALE)

    def predict(self, features: Array, gradient: bool = False) -> GaussianPrediction:
        values, gradients = self.members(features, gradient and self.pending is None)
        mean, sd = values.mean(axis=0), np.sqrt(values.var(axis=0) + _MIN_SD**2)
        if self.pending is not None:  # members cannot be conditioned, so the sd is reduced near pending trials
            sd *= np.sqrt(np.maximum(1 - self.pending(features)[0].max(axis=1) ** 2, 1e-12))
        if gradients is None:
            return GaussianPrediction(mean, sd)
        sd_gradient = ((values - mean)[:, :, None] * gradients).mean(axis=0) / sd[:, None]
        return GaussianPrediction(mean, sd, gradients.mean(axis=0), sd_gradient)

    def to_score(self, values: Array) -> Array:
        return self.warps.to_score(self.warp, values)

    def paths(self, rng: np.random.Generator, count: int) -> Paths:
        draws = rng.random(count)

        def at(features: Array, gradient: bool) -> tuple[Array, Array | None]:
            values, gradients = self.members(features, gradient)
            drawn = (draws * len(values)).astype(int)
            return values[drawn].T, None if gradients is None else gradients[drawn[0]]

        return at

    def fantasize(self, features: Array) -> Posterior:
        best = max(self.best, float(self.predict(features).mean.max()))
        return replace(self, best=best, pending=Kernel(features, self.data.layout.categorical, self.lengthscales))
