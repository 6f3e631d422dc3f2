"""The trials that a study could still run, and the models' predictions for them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from boxwise.acquisition.candidates import DEFAULT_EFFORT, SearchEffort
from boxwise.acquisition.context import Context
from boxwise.acquisition.scores import Outlook
from boxwise.maths.numerics import Array
from boxwise.surrogates.costs import EqualCosts

_MAX_ENUMERATED, _N_GLOBAL, _N_LOCAL = 2048, 512, 256
_COST_EXPONENT = 0.5  # the policy behaves between plain EI (0) and EI per cost (1)


@dataclass(frozen=True)
class RemainingTrials:
    """The untried points in a sample of the space, followed on request by the points of unfinished trials."""

    context: Context
    outlook: Outlook
    untried: int  # how many of the points are untried
    count: float  # how many trials are left to run; infinite unless the space could be enumerated

    @cached_property
    def costs(self) -> Array | None:
        return expected_costs(self.context, self.outlook.points, self.outlook.features)

    @cached_property
    def shares(self) -> Array:
        """For each point, the probability that a future trial is there."""
        outlook = self.outlook
        log_ei = self.context.log_ei(outlook).values if self.context.has_model else 0.0
        shares: Array = softmax(log_ei + outlook.log_feasibility.values - _COST_EXPONENT * outlook.cost.log_mean)
        return shares


def remaining_trials(context: Context, unfinished: bool) -> RemainingTrials:
    history = context.history
    # Sampling would seldom find the last few untried points of a space that is nearly used up.
    context = context.with_search(
        effort=SearchEffort(
            max(_MAX_ENUMERATED, 2 * len(history.trials)), _N_GLOBAL, _N_LOCAL, DEFAULT_EFFORT.optimizer_effort
        ),
    )
    if not context.candidates.new.any():
        context = context.thorough()
    points = context.candidates.points[context.candidates.new]
    untried = len(points)
    if unfinished and (runs := [history.trials[number] for number in (*history.pending, *history.paused)]):
        points = np.vstack([points, history.space.locate([run.params for run in runs], [run.row for run in runs])])
    is_countable = not len(points) or (context.search.is_enumerated and not history.settings.replicates)
    return RemainingTrials(context, context.outlook(points), untried, len(points) if is_countable else math.inf)


def expected_costs(context: Context, points: Array, features: Array) -> Array | None:
    """The mean cost of a whole trial at each point, in the user's unit. None while nothing is known about cost."""
    if isinstance(context.costs, EqualCosts) and context.costs.each is None:
        return None
    predicted = context.costs.predict(points, features)
    costs: Array = predicted.median * np.exp(predicted.log.sd**2 / 2)
    return costs
