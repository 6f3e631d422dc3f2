"""Policies that weigh the chance or size of an improvement, and ignore cost except for what the budget rules out."""

from dataclasses import dataclass

from scipy.special import log_ndtr

from boxwise.acquisition.context import Context
from boxwise.maths.formulas import Partials, log_expected_improvement, ucb_width
from boxwise.maths.numerics import Array
from boxwise.options import between
from boxwise.policies.model_based import FormulaPolicy


@dataclass(frozen=True)
class LogEI(FormulaPolicy):
    """Expected improvement, in logs so that its gradient never vanishes."""

    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Partials:
        return log_expected_improvement(mean, sd, context.objective.best)


@dataclass(frozen=True)
class PI(FormulaPolicy):
    """The probability of beating the best by `margin`, which is in the objective's units."""

    margin: float = between(0, float("inf"), 0.0)

    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Array:
        return log_ndtr((mean - context.objective.best - self.margin / context.objective.unit) / sd)


@dataclass(frozen=True)
class UCB(FormulaPolicy):
    """mean + width * sd. Without a `width`, it widens slowly with the number of trials."""

    width: float | None = between(0, float("inf"), None)

    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Partials:
        width = ucb_width(context.dimensions, context.n_model_trials + 1) if self.width is None else self.width
        return Partials(mean + width * sd, 1.0, width)
