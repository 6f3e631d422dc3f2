"""The one way to build a fitted Gaussian process, from a kernel's prior, prior means and output warps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import Memo
from boxwise.models.gp.exact import ExactGP
from boxwise.models.gp.hyperparameters import GPRegression, HyperparameterPrior
from boxwise.models.gp.known_noise import KnownNoiseRegression


class Targets(NamedTuple):
    """The observations under each of w output warps, with the log prior probability of each warp."""

    values: Array  # (n, w)
    log_slopes: Array  # (n, w): the log derivative of each warp at each observation
    log_prior: Array  # (w,)
    variances: Array | None = None  # (n, w): of the noise that is known, for use with a single prior mean

    @classmethod
    def unwarped(cls, values: Array) -> "Targets":
        return cls(values[:, None], np.zeros((len(values), 1)), np.zeros(1))


class Means(NamedTuple):
    """Each of h prior means at the observations, with its log prior probability."""

    values: Array  # (n, h)
    log_prior: Array  # (h,)

    @classmethod
    def single(cls, values: Array) -> "Means":
        return cls(values[:, None], np.zeros(1))


class Refit(NamedTuple):
    """Hyperparameters change slowly, so they are fitted again only once the data have grown by a share."""

    memo: Memo | None  # the previous fit
    n_observations: int  # all of them, with those that a subset leaves out
    growth: float
    rows: Indices | None = None  # to fit them on; all by default

    @property
    def is_due(self) -> bool:
        return self.memo is None or self.n_observations >= self.memo["count"] * (1 + self.growth)


@dataclass(frozen=True)
class FittedGP:
    gp: ExactGP  # of the warped observations minus the prior mean
    warp: int  # which warp and mean are the most probable
    mean: int
    memo: Memo
    regression: GPRegression


def build_gp(
    inputs: Array,
    categorical: Mask,
    prior: HyperparameterPrior,
    targets: Targets,
    refit: Refit,
    means: Means | None = None,
    rows: Indices | None = None,
) -> FittedGP:
    """Fit the hyperparameters if that is due, and condition on `rows`, or on all observations."""
    means = means or Means.single(np.zeros(len(inputs)))
    residuals = (targets.values[:, None, :] - means.values[:, :, None]).reshape(len(inputs), -1)
    log_slopes = np.tile(targets.log_slopes, len(means.log_prior))
    log_prior = (means.log_prior[:, None] + targets.log_prior).ravel()
    regression = GPRegression(inputs, categorical, residuals, log_slopes, prior, log_prior)
    if targets.variances is not None:
        return _build_with_known_noise(KnownNoiseRegression(regression, targets.variances), refit, rows)
    memo = refit.memo
    if memo is None or refit.is_due:
        theta = regression.on(refit.rows).fit(None if memo is None else np.array(memo["theta"]))
        memo = {"count": refit.n_observations, "theta": theta.round(6).tolist()}
    gp = regression.on(rows).gp(np.array(memo["theta"]))
    mean, warp = divmod(gp.column, len(targets.log_prior))
    return FittedGP(gp, warp, mean, memo, regression)


def _build_with_known_noise(known: KnownNoiseRegression, refit: Refit, rows: Indices | None) -> FittedGP:
    memo, sample = refit.memo, known.on(refit.rows)
    if memo is None or "amplitude" not in memo or refit.is_due:
        previous = (np.array(memo["theta"]), memo["amplitude"]) if memo and "amplitude" in memo else None
        theta, amplitude = sample.fit(previous)
        memo = {"count": refit.n_observations, "theta": theta.round(6).tolist(), "amplitude": round(amplitude, 9)}
    theta, amplitude = np.array(memo["theta"]), memo["amplitude"]
    warp = sample.best_warp(theta, amplitude)
    regression = known.given(warp, amplitude)
    return FittedGP(regression.on(rows).gp(theta), warp, 0, memo, regression)
