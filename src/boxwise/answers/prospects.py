"""The trials that a study could still run, and what its models make of each."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, softmax

from boxwise.inference.context import USUAL, Breadth, Context
from boxwise.inference.costs import EqualCosts
from boxwise.inference.scores import Outlook
from boxwise.maths.numerics import Array

_LISTED, _SPREAD, _LOCAL = 2048, 512, 256
_THRIFT = 0.5  # the search sits between ignoring cost (0) and going by gain per cost (1)


@dataclass(frozen=True)
class Prospects:
    """The new points among a sample of the space, and those of any unfinished trials that were asked for."""

    context: Context
    outlook: Outlook
    count: float  # of the trials that are left to run; infinite unless they could all be listed

    @cached_property
    def costs(self) -> Array | None:
        return expected_costs(self.context, self.outlook.points, self.outlook.features)

    @cached_property
    def log_gains(self) -> Array:
        """Expected, over the best so far, in the model's units. A trial that fails or is infeasible gains nothing."""
        log_gains: Array = self.context.log_ei(self.outlook).values + self.outlook.log_chance.values
        return log_gains

    @cached_property
    def chances(self) -> Array:
        """Of any gain."""
        belief = self.outlook.objective
        is_better = ndtr((belief.mean - self.context.objective.best) / belief.sd)
        chances: Array = is_better * np.exp(self.outlook.log_chance.values)
        return chances

    @cached_property
    def shares(self) -> Array:
        """How the next trials are likely to be divided among the points."""
        promise = self.log_gains if self.context.has_model else 0.0
        shares: Array = softmax(promise - _THRIFT * self.outlook.cost.log_mean)
        return shares


def prospects(context: Context, unfinished: bool) -> Prospects:
    history = context.history
    # Sampling would seldom find the last few untried points of a space that is nearly used up.
    context = replace(context, breadth=Breadth(max(_LISTED, 2 * len(history.trials)), _SPREAD, _LOCAL, USUAL.effort))
    if not context.candidates.new.any():
        context = context.thorough()
    points = context.candidates.points[context.candidates.new]
    if unfinished and (runs := [history.trials[number] for number in (*history.pending, *history.paused)]):
        points = np.vstack([points, history.space.locate([run.params for run in runs], [run.row for run in runs])])
    is_countable = not len(points) or (context.lists_every_point and not history.settings.replicates)
    return Prospects(context, context.outlook(points), len(points) if is_countable else math.inf)


def expected_costs(context: Context, points: Array, features: Array) -> Array | None:
    """Of whole trials, in the user's unit. None while nothing is known about cost."""
    if isinstance(context.costs, EqualCosts) and context.costs.each is None:
        return None
    quote = context.costs.quote(points, features)
    costs: Array = quote.typical * np.exp(quote.log.sd**2 / 2)
    return costs
