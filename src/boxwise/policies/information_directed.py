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

_MIN_REGRET = 1e-6  # the square would hide a mean that is above the estimated maximum


def _negative_log_ratio(maximum: float, alpha: float) -> AcquisitionFunction:
    """-log (cost^alpha regret^2 / variance)."""

    def formula(mean: Array, sd: Array, log_cost: Array) -> Partials:
        regret = np.maximum(maximum - mean, _MIN_REGRET)
        by_mean = 2 * (regret > _MIN_REGRET) / regret
        return Partials(2 * np.log(sd / regret) - alpha * log_cost, by_mean, 2 / sd, -alpha)

    return acquisition_from_formula(formula)


def best_mixture(regret: Array, information: Array) -> tuple[int, int, float]:
    """The two points, and the probability of the second, that minimize (E regret)^2 / E information."""
    front = pareto_front(information, regret)
    regret, information = regret[front], information[front]
    more_regret, more_information = regret - regret[:, None], information - information[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        stationary = regret[:, None] / more_regret - 2 * information[:, None] / more_information
    probability = np.clip(np.nan_to_num(stationary), 0, 1)  # 0 on the diagonal, which holds the pure choices
    ratio = (regret[:, None] + probability * more_regret) ** 2 / (information[:, None] + probability * more_information)
    i, j = np.unravel_index(ratio.argmin(), ratio.shape)
    return int(front[i]), int(front[j]), float(probability[i, j])


@dataclass(frozen=True)
class IDS(ModelPolicy):
    """Information-directed sampling. Its name is `"ids"`.

    The information ratio is the squared expected regret over the posterior variance. The policy finds the mixture of
    two points with the lowest ratio, and draws from it. Cost is ignored.

    Parameters
    ----------
    samples : int, default 32
        The number of posterior samples from which the expected maximum is estimated.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.IDS(samples=8)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    samples: int = between(1, 1000, 32)

    def choose(self, context: Context) -> Array:
        maximum = float(sample_maxima(context, self.samples).mean())
        outlook = context.with_candidates(context.maximize(_negative_log_ratio(maximum, 0.0)).point).candidates
        mean, sd = outlook.objective.mean[outlook.allowed], outlook.objective.sd[outlook.allowed]
        first, second, probability = best_mixture(np.maximum(maximum - mean, _MIN_REGRET), sd**2)
        point: Array = outlook.points[outlook.allowed][
            second if context.rng("mixture").random() < probability else first
        ]
        return point


@dataclass(frozen=True)
class CostIDS(ModelPolicy):
    """Choose the point with the lowest cost times information ratio (Paria et al., 2020). Its name is `"cost-ids"`.

    The information ratio is the squared expected regret over the posterior variance. The limit `rho`, and the estimate
    of the maximum, could not be checked against the paper.

    Parameters
    ----------
    rho : float, default 2
        Only points whose ratio is at most `rho` times the lowest are considered. This keeps the search away from
        points that are nearly free and nearly useless.
    samples : int, default 32
        The number of posterior samples from which the expected maximum is estimated.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.CostIDS(rho=2.0, samples=8)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    rho: float = between(1, math.inf, 2.0)
    samples: int = between(1, 1000, 32)

    def choose(self, context: Context) -> Array:
        maximum = float(sample_maxima(context, self.samples).mean())
        ratio, ratio_with_cost = _negative_log_ratio(maximum, 0.0), _negative_log_ratio(maximum, 1.0)
        top = context.maximize(ratio)
        return (
            context.with_candidates(top.point)
            .maximize(restrict_acquisition(ratio_with_cost, top.value - math.log(self.rho), of=ratio))
            .point
        )
