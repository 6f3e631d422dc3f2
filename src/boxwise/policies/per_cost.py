"""Policies that trade expected improvement (EI) against cost."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from boxwise.acquisition.budget import spent_share
from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.scores import (
    AcquisitionFunction,
    Outlook,
    negative_log_cost,
    restrict_acquisition,
)
from boxwise.history.trials import StopReason
from boxwise.maths.formulas import pareto_front
from boxwise.maths.numerics import Array, Scores, round_mantissa
from boxwise.options import among, between
from boxwise.policies.base import Proposal
from boxwise.policies.initial_design import MIN_INITIAL_TRIALS, carbo_design, needs_initial_design
from boxwise.policies.model_based import ModelPolicy, ScoredPolicy
from boxwise.values import Params

_TIE_BREAK = 1e-7


@dataclass(frozen=True, kw_only=True)
class _PerCost(ScoredPolicy):
    """EI / cost^alpha. An uncertain cost counts by its `moment`: E[c]^alpha, median^alpha, or 1 / E[c^-alpha]."""

    moment: str = among("mean", "median", "inverse")

    several_objectives: ClassVar[bool] = True

    def _score(self, context: Context, alpha: float) -> AcquisitionFunction:
        return context.improvement.log_expected(alpha, {"mean": 1.0, "median": 0.0, "inverse": -alpha}[self.moment])


@dataclass(frozen=True)
class EIPerCost(_PerCost):
    """Choose the point with the highest expected improvement per unit of cost. Its name is `"eipu"`.

    It tends to prefer many cheap trials to one expensive, useful one.

    Parameters
    ----------
    moment : {"mean", "median", "inverse"}, default "mean"
        How an uncertain cost counts. "mean" avoids uncertain costs, and is the only one that agrees with the Gittins
        stopping rule. "median" follows Guinet et al. "inverse" uses the mean of `cost ** -alpha`, which favours
        uncertain costs.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.EIPerCost()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    def score(self, context: Context) -> AcquisitionFunction:
        return self._score(context, 1.0)


@dataclass(frozen=True)
class AlphaEI(_PerCost):
    """Choose the point with the highest `EI / cost ** alpha`. Its name is `"alpha-ei"`.

    EI is expected improvement. See Guinet et al., arXiv 2011.11456.

    Parameters
    ----------
    alpha : float, default 0.1
        How much cost counts. 0 gives EI, and 1 gives EI per unit of cost.
    moment : {"mean", "median", "inverse"}, default "mean"
        How an uncertain cost counts. "mean" avoids uncertain costs, and is the only one that agrees with the Gittins
        stopping rule. "median" follows Guinet et al. "inverse" uses the mean of `cost ** -alpha`, which favours
        uncertain costs.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.AlphaEI(alpha=0.5)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    alpha: float = between(0, math.inf, 0.1)

    def score(self, context: Context) -> AcquisitionFunction:
        return self._score(context, self.alpha)


@dataclass(frozen=True)
class EICool(_PerCost):
    """Cost-cooled expected improvement (CArBO; Lee et al., arXiv 2003.10870). Its name is `"ei-cool"`.

    It starts with its own design of cheap, well-spread points. Then it maximizes `EI / cost ** alpha`, where `alpha`
    falls from 1 to 0 as the budget is spent.

    Parameters
    ----------
    design_share : float, default 0.125
        The share of the budget that the design uses.
    moment : {"mean", "median", "inverse"}, default "mean"
        How an uncertain cost counts. "mean" avoids uncertain costs, and is the only one that agrees with the Gittins
        stopping rule. "median" follows Guinet et al. "inverse" uses the mean of `cost ** -alpha`, which favours
        uncertain costs.

    Raises
    ------
    InputError
        When the study is created, if it has no budget.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.EICool(design_share=0.25)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    design_share: float = between(0, 0.9, 1 / 8)

    def validate(self, setup: StudySpec) -> None:
        setup.needs_budget()

    def propose(self, context: Context) -> Proposal | StopReason:
        if needs_initial_design(context, MIN_INITIAL_TRIALS) or (
            spent_share(context.history) < self.design_share and context.n_model_trials == 0
        ):
            return carbo_design(context)
        return Proposal(self.choose(context))

    def score(self, context: Context) -> AcquisitionFunction:
        spent_on_design = context.recall(self, spent_share(context.history) if self.design_share else 0.0)
        context.remember(self, spent_on_design)
        return self._score(context, float(np.clip((1 - spent_share(context.history)) / (1 - spent_on_design), 0, 1)))


@dataclass(frozen=True)
class ContextualEI(ModelPolicy):
    """Choose the cheapest point whose expected improvement is near the highest. Its name is `"contextual-ei"`.

    See Guinet et al., arXiv 2011.11456.

    Parameters
    ----------
    tolerance : float, default 0.25
        The share of the highest expected improvement that may be given up for a lower cost.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.ContextualEI(tolerance=0.5)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    tolerance: float = between(0, 1, 0.25)

    def choose(self, context: Context) -> Array:
        top = context.maximize(context.log_ei)
        min_log_ei = top.value + math.log1p(-self.tolerance) if self.tolerance < 1 else -math.inf

        def cheapest_then_best(outlook: Outlook) -> Scores:
            values, gradient = negative_log_cost(outlook)
            return Scores(values + _TIE_BREAK * np.tanh(context.log_ei(outlook).values - top.value), gradient)

        return (
            context.with_candidates(top.point)
            .maximize(restrict_acquisition(cheapest_then_best, min_log_ei, of=context.log_ei))
            .point
        )


class NextTrialOption(NamedTuple):
    """A possible next trial, as listed by `Study.next_trial_options()`.

    Attributes
    ----------
    params : dict
        The parameter values.
    expected_improvement : float
        The expected gain over the best result, in the objective's units.
    cost : float
        The expected cost, in the study's unit of cost.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, cost=lambda p: 1 + p["x"], seed=0)
    >>> for x in (0.1, 0.5, 0.9):
    ...     _ = study.add({"x": x}, (x - 0.6) ** 2)
    >>> options = study.next_trial_options()
    >>> options[0].cost <= options[-1].cost
    True
    """

    params: Params
    expected_improvement: float  # in the objective's units
    cost: float


def next_trial_options(context: Context) -> list[NextTrialOption]:
    """The allowed points that no other beats in both EI and cost, cheapest first."""
    if not context.has_model or not context.candidates.allowed.any():
        return []
    optima = [context.maximize(context.improvement.log_expected(alpha)).point for alpha in (0, 0.1, 0.3, 1)]
    outlook = context.with_candidates(*optima).candidates
    points = outlook.points[outlook.allowed]
    log_ei = context.log_ei(outlook).values[outlook.allowed]
    costs = np.exp(outlook.cost.log_mean[outlook.allowed])
    front = pareto_front(log_ei, round_mantissa(costs))
    return [
        NextTrialOption(
            params, context.improvement.unit * math.exp(log_ei[i]), context.costs.expected(points[i]) or 0.0
        )
        for params, i in zip(context.space.decode(points[front]), front, strict=True)
    ]
