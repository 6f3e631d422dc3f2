"""Multi-step expected improvement, with or without a budget (Astudillo et al., arXiv 2111.06537).

The first trial is valued by simulating the next few on a shortlist of points. Later trials are chosen greedily in
each simulation, where the papers optimize the whole tree at once, so the value is a lower bound on theirs.
Without a discount, the plan "any point now, and the best point next" wins at every step, so the best point never runs.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.maths.formulas import log_expected_improvement
from boxwise.maths.numerics import Array, round_mantissa
from boxwise.options import between
from boxwise.policies.model_based import ModelPolicy
from boxwise.policies.per_cost import AlphaEI

_SHORTLIST = 48


class Shortlist(NamedTuple):
    """The joint posterior at m points."""

    mean: Array
    covariance: Array
    noise_variance: float
    best: float
    log_cost: Array  # the median
    log_cost_sd: Array


def rollout_values(points: Shortlist, draws: Array, budget: float, alpha: float, discount: float = 1.0) -> Array:
    """For each first point, the EI summed over the steps and averaged over the simulations.

    `draws` has shape (steps - 1, 2, simulations): standard normals for each step's result and cost. Later steps take
    the highest EI / cost^alpha. A step's EI is weighted by the probability that what is left of `budget` pays for it.
    """
    m, simulations = len(points.mean), draws.shape[2]
    runs = np.arange(m * simulations)
    mean, variance = np.tile(points.mean, (len(runs), 1)), np.tile(points.covariance.diagonal(), (len(runs), 1))
    best, left, total = np.full(len(runs), points.best), np.full(len(runs), budget), np.zeros(len(runs))
    untried, updates = np.ones(mean.shape, dtype=bool), list[Array]()
    for step in range(len(draws) + 1):
        ei = np.exp(log_expected_improvement(mean - best[:, None], np.sqrt(np.maximum(variance, 1e-14)), 0.0).value)
        log_margin = np.log(np.maximum(left, 1e-300))[:, None] - points.log_cost
        gains = untried * ei * ndtr((log_margin + 1e-6) / (points.log_cost_sd + 1e-9))
        pick = (gains * np.exp(-alpha * points.log_cost)).argmax(axis=1) if step else runs // simulations
        total += discount**step * gains[runs, pick]
        if step == len(draws):
            break
        result, cost_draw = np.tile(draws[step], m)
        covariance = points.covariance[pick] - sum(update * update[runs, pick, None] for update in updates)
        update = covariance / np.sqrt(np.maximum(variance[runs, pick], 1e-14) + points.noise_variance)[:, None]
        updates.append(update)
        mean, variance = mean + update * result[:, None], variance - update**2
        best = np.maximum(best, mean[runs, pick])
        left = left - np.exp(points.log_cost[pick] + cost_draw * points.log_cost_sd[pick])
        untried[runs, pick] = False
    return np.asarray(total.reshape(m, simulations).mean(axis=1))


@dataclass(frozen=True)
class MultiStepEI(ModelPolicy):
    """Choose the point with the highest expected improvement over the next few trials. Its name is `"multistep-ei"`.

    The future is simulated on a shortlist of about 48 points, and later trials are chosen greedily. The paper
    (Astudillo et al., arXiv 2111.06537) optimizes the whole tree at once. Cost is ignored.

    Parameters
    ----------
    steps : int, default 4
        The number of trials to look ahead, including the next one.
    fantasies : int, default 8
        The number of simulations. With 1, each simulated result is its posterior mean.
    discount : float, default 0.7
        A gain is multiplied by this for each step of delay. At 1, the best point of the shortlist is put off for
        ever.

    Raises
    ------
    InputError
        When the study is created, if its model is not `gp`.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.MultiStepEI(steps=2, fantasies=4)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    steps: int = between(1, 16, 4)
    fantasies: int = between(1, 256, 8)
    discount: float = between(0, 1, 0.7)

    def validate(self, setup: StudySpec) -> None:
        setup.needs_joint_model()

    def choose(self, context: Context) -> Array:
        budget, alphas = self._simulation_settings(context)
        outlook = context.outlook(self._shortlist(context, alphas))
        posterior, cost = context.joint, outlook.cost.log
        covariance = posterior.covariance(outlook.features, outlook.features)
        points = Shortlist(
            outlook.objective.mean, covariance, posterior.noise_variance, posterior.best, cost.mean, cost.sd
        )
        # Every step sees the same evenly spaced quantiles, shuffled, which takes far fewer than random draws would.
        quantiles = np.tile(ndtri((np.arange(self.fantasies) + 0.5) / self.fantasies), (self.steps - 1, 2, 1))
        draws = context.rng("fantasies").permuted(quantiles, axis=2)
        budget = max(budget, float(np.exp(cost.mean.min())))
        values = np.max([rollout_values(points, draws, budget, alpha, self.discount) for alpha in alphas], axis=0)
        # The same trials in another order can be worth the same; then the better one goes first.
        point: Array = outlook.points[np.lexsort((context.log_ei(outlook).values, round_mantissa(values)))[-1]]
        return point

    def _simulation_settings(self, context: Context) -> tuple[float, tuple[float, ...]]:
        """The budget of the simulations, and the powers of cost to try for their greedy steps."""
        return math.inf, (0.0,)

    def _shortlist(self, context: Context, alphas: tuple[float, ...]) -> Array:
        candidates, chosen = context.candidates, []
        for score in (AlphaEI(alpha).score(context) for alpha in alphas):
            ranked = np.argsort(-score(candidates).values[candidates.allowed], kind="stable")
            chosen += [
                context.maximize(score).point[None],
                candidates.points[candidates.allowed][ranked[: _SHORTLIST // len(alphas)]],
            ]
        return np.unique(np.vstack(chosen), axis=0)


@dataclass(frozen=True)
class BudgetedMultiStepEI(MultiStepEI):
    """`MultiStepEI` that counts only the trials that a budget can pay for. Its name is `"budgeted-multistep-ei"`.

    A short lookahead would never reach the real budget. So each simulation gets at most what the last `steps` trials
    cost. Later trials follow EI or EI per cost, whichever gives more.

    Parameters
    ----------
    steps : int, default 4
        The number of trials to look ahead, including the next one.
    fantasies : int, default 8
        The number of simulations. With 1, each simulated result is its posterior mean.
    discount : float, default 0.7
        A gain is multiplied by this for each step of delay. At 1, the best point of the shortlist is put off for
        ever.

    Raises
    ------
    InputError
        When the study is created, if it has no budget or its model is not `gp`.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.BudgetedMultiStepEI(steps=2, fantasies=4)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    def validate(self, setup: StudySpec) -> None:
        super().validate(setup)
        setup.needs_budget()

    def _simulation_settings(self, context: Context) -> tuple[float, tuple[float, ...]]:
        recent = context.observations.costed()[1][-self.steps :]
        budget = min(context.available, recent.sum() if len(recent) else math.inf)
        return float(round_mantissa(np.array(budget / context.costs.unit))), (0.0, 1.0)
