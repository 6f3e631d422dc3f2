"""What the default Gaussian process believes about an objective before it sees any result.

benchmarks/fit_prior.py fits these numbers to tables of real trials, by how well they predict held-out results.
"""

from dataclasses import dataclass

import numpy as np

from boxwise.maths.numerics import Mask
from boxwise.models.gp.exact import OutputScalePrior
from boxwise.models.gp.hyperparameters import HyperparameterPrior
from boxwise.models.gp.trend import Curvature


@dataclass(frozen=True)
class ObjectivePrior:
    """Scores are warped and standardised. A `spread` is the standard deviation of a log."""

    # The prior mean, and the scales of inputs and outputs.
    range_height: float  # of the quadratic mean, for each Float and Int
    ordinal_height: float
    cost_height: float  # how much better a trial is expected to be if it is more expensive
    input_power: float  # how far a positive linear range moves towards a log scale
    log_bend: float  # where the output warp turns logarithmic, against the median gap to the best
    log_bend_sd: float
    # The Matern part of the kernel.
    amplitude: float
    lengthscale: float
    choice_lengthscale: float  # a multiple of `lengthscale`
    shared_spread: float
    own_spread: float
    noise: float
    noise_spread: float
    # Its additive part.
    trend: float
    trend_spread: float
    own_curvature: float
    shared_curvature: float
    inflation: float  # of every variance, by 1 + inflation / n

    def of_hyperparameters(self, categorical: Mask) -> HyperparameterPrior:
        return HyperparameterPrior(
            lengthscale=self.lengthscale,
            lengthscale_factors=np.where(categorical, self.choice_lengthscale, 1.0),
            shared_spread=self.shared_spread,
            own_spread=self.own_spread,
            noise=self.noise,
            noise_spread=self.noise_spread,
            scale=OutputScalePrior(self.amplitude, inflation=self.inflation),
            trend=self.trend,
            trend_spread=self.trend_spread,
            curvature=Curvature(self.own_curvature, self.shared_curvature),
        )


FITTED = ObjectivePrior(
    range_height=0.23,
    ordinal_height=0.46,
    cost_height=0.27,
    input_power=0.71,
    log_bend=0.14,
    log_bend_sd=1.8,
    amplitude=1.2,
    lengthscale=0.32,
    choice_lengthscale=2.3,
    shared_spread=0.67,
    own_spread=0.68,
    noise=0.016,
    noise_spread=2.2,
    trend=1.9,
    trend_spread=0.8,
    own_curvature=0.61,
    shared_curvature=0.3,
    inflation=4.1,
)
