"""Information-directed sampling: regret squared over information, where regret is E[maximum] - mean."""

import math
from dataclasses import dataclass

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.acquisition.maxima import sample_maxima
from boxwise.acquisition.scores import AcquisitionFunction, acquisition_from_formula, restrict_acquisition
from boxwise.maths.formulas import Partials, pareto_front
from boxwise.maths.numerics import Array
from boxwise.options import between
from boxwise.policies.model_based import ModelPolicy

_LEAST_REGRET = 1e-6  # the square would hide a mean that is above the estimated maximum


def _directedness(maximum: float, alpha: float) -> AcquisitionFunction:
    """-log (cost^alpha regret^2 / variance)."""

    def formula(mean: Array, sd: Array, log_cost: Array) -> Partials:
        regret = np.maximum(maximum - mean, _LEAST_REGRET)
        by_mean = 2 * (regret > _LEAST_REGRET) / regret
        return Partials(2 * np.log(sd / regret) - alpha * log_cost, by_mean, 2 / sd, -alpha)

    return acquisition_from_formula(formula)


def best_mixture(regret: Array, information: Array) -> tuple[int, int, float]:
    """The two points, and the chance of the second, that minimise (E regret)^2 / E information."""
    front = pareto_front(information, regret)
    regret, information = regret[front], information[front]
    more_regret, more_information = regret - regret[:, None], information - information[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        stationary = regret[:, None] / more_regret - 2 * information[:, None] / more_information
    chance = np.clip(np.nan_to_num(stationary), 0, 1)  # 0 on the diagonal, which holds the pure choices
    ratio = (regret[:, None] + chance * more_regret) ** 2 / (information[:, None] + chance * more_information)
    i, j = np.unravel_index(ratio.argmin(), ratio.shape)
    return int(front[i]), int(front[j]), float(chance[i, j])


@dataclass(frozen=True)
class IDS(ModelPolicy):
    """Draws from the best mixture of points, with variance as information. The maximum is a mean of `samples`."""

    samples: int = between(1, 1000, 32)

    def choose(self, context: Context) -> Array:
        maximum = float(sample_maxima(context, self.samples).mean())
        outlook = context.with_candidates(context.maximize(_directedness(maximum, 0.0)).point).candidates
        mean, sd = outlook.objective.mean[outlook.allowed], outlook.objective.sd[outlook.allowed]
        first, second, chance = best_mixture(np.maximum(maximum - mean, _LEAST_REGRET), sd**2)
        point: Array = outlook.points[outlook.allowed][second if context.rng("mixture").random() < chance else first]
        return point


@dataclass(frozen=True)
class CostIDS(ModelPolicy):
    """Minimises cost times the ratio (Paria et al., 2020), among points whose ratio is within `rho` times the least.

    That limit keeps it from points that are nearly free and nearly useless.
    """

    rho: float = between(1, math.inf, 2.0)
    samples: int = between(1, 1000, 32)

    def choose(self, context: Context) -> Array:
        maximum = float(sample_maxima(context, self.samples).mean())
        plain, costed = _directedness(maximum, 0.0), _directedness(maximum, 1.0)
        top = context.maximize(plain)
        return (
            context.with_candidates(top.point)
            .maximize(restrict_acquisition(costed, top.value - math.log(self.rho), of=plain))
            .point
        )
