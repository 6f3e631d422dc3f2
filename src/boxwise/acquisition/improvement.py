"""What a trial may gain: a better value with one objective, or more hypervolume with several.

The default policy, the stop and the forecast are written once, against `Improvement`. With one objective the front is
the best result, its hypervolume is a length, and every formula has a closed form.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from boxwise.acquisition.scores import AcquisitionFunction, Outlook, acquisition_from_formula
from boxwise.maths.formulas import gittins, log_expected_improvement, log_improvement_per_cost
from boxwise.maths.hypervolume_improvement import highest_index
from boxwise.maths.numerics import Array, Indices, Scores, normal_tail
from boxwise.models.base import Posterior
from boxwise.surrogates.front import FrontModel


class PredictedGain(NamedTuple):
    """What the surrogate alone expects of one trial."""

    expected_gain: float | None = None  # over the best so far, in the user's units
    chance: float | None = None  # of any gain


class Improvement(Protocol):
    @property
    def unit(self) -> float:
        """The size of one unit of improvement in the user's terms."""

    def log_expected(self, cost_exponent: float = 0.0, cost_power: float = 1.0) -> AcquisitionFunction:
        """The log of the expected improvement, over cost to this exponent. `cost_power` is the moment of cost."""

    def index(self, log_lambda: float, cost_power: float, candidates: Outlook) -> AcquisitionFunction:
        """A score that is highest for the candidate with the highest Gittins index."""

    def predicted(self, outlook: Outlook) -> PredictedGain:
        """For the first point of `outlook`."""


@dataclass(frozen=True)
class ValueImprovement:
    posterior: Posterior

    @property
    def unit(self) -> float:
        return self.posterior.unit

    def log_expected(self, cost_exponent: float = 0.0, cost_power: float = 1.0) -> AcquisitionFunction:
        best = self.posterior.best
        if cost_exponent:
            return acquisition_from_formula(
                partial(log_improvement_per_cost, best=best, alpha=cost_exponent), cost_power
            )
        return acquisition_from_formula(lambda mean, sd, _: log_expected_improvement(mean, sd, best))

    def index(self, log_lambda: float, cost_power: float, candidates: Outlook) -> AcquisitionFunction:
        return acquisition_from_formula(lambda mean, sd, log_cost: gittins(mean, sd, log_lambda + log_cost), cost_power)

    def predicted(self, outlook: Outlook) -> PredictedGain:
        prediction = outlook.objective
        at_z = normal_tail((prediction.mean - self.posterior.best) / prediction.sd)
        h = float(np.exp(at_z.log_h[0]))
        gain = float(prediction.sd[0]) * h * self.unit
        return PredictedGain(gain, h / float(at_z.h_over_cdf[0])) if 0 < gain < math.inf else PredictedGain()


@dataclass(frozen=True)
class HypervolumeImprovement:
    """In the user's terms, a gain is a share of the front's hypervolume."""

    front: FrontModel

    @property
    def unit(self) -> float:
        return 1 / (self.front.volume or 1.0)

    def log_expected(self, cost_exponent: float = 0.0, cost_power: float = 1.0) -> AcquisitionFunction:
        return self._score(0.0, cost_exponent, cost_power)

    def index(self, log_lambda: float, cost_power: float, candidates: Outlook) -> AcquisitionFunction:
        """With the front shifted by the highest index, no other candidate has as much improvement for its cost."""
        allowed, region = candidates.allowed, self.front.region
        mean, sd = candidates.objectives.mean[allowed], candidates.objectives.sd[allowed]

        def log_improvement(shift: float, options: Indices) -> Array:
            if not shift:
                return candidates.log_ehvi.value[allowed][options]
            return region.log_expected_improvement(mean[options] - shift, sd[options]).value

        shift = highest_index(log_improvement, log_lambda + candidates.cost.log_moment(cost_power)[0][allowed])
        return self._score(shift, 1.0, cost_power)

    def predicted(self, outlook: Outlook) -> PredictedGain:
        mean, sd, region = outlook.objectives.mean, outlook.objectives.sd, self.front.region
        gain = math.exp(region.log_expected_improvement(mean, sd).value[0]) * self.unit
        return PredictedGain(gain, float(region.probability_of_improvement(mean, sd)[0]))

    def _score(self, shift: float, cost_exponent: float, cost_power: float) -> AcquisitionFunction:
        def score(outlook: Outlook) -> Scores:
            mean, sd, mean_gradient, sd_gradient = outlook.objectives
            region = self.front.region
            found = (
                region.log_expected_improvement(mean - shift, sd, mean_gradient is not None)
                if shift
                else outlook.log_ehvi
            )
            log_cost, cost_gradient = outlook.cost.log_moment(cost_power) if cost_exponent else (0.0, None)
            values = found.value - cost_exponent * log_cost
            if mean_gradient is None:
                return Scores(values)
            assert found.by_mean is not None
            assert found.by_sd is not None
            assert sd_gradient is not None
            gradient = np.einsum("mk,mkd->md", found.by_mean, mean_gradient)
            gradient += np.einsum("mk,mkd->md", found.by_sd, sd_gradient)
            return Scores(values, gradient if cost_gradient is None else gradient - cost_exponent * cost_gradient)

        return score
