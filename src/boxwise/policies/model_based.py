"""Base classes for policies that use a surrogate, from the most general to the simplest to write."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.acquisition.scores import AcquisitionFunction, acquisition_from_formula
from boxwise.errors import InputError
from boxwise.history.trials import StopReason
from boxwise.maths.formulas import Partials
from boxwise.maths.numerics import Array
from boxwise.options import ValidatedOptions
from boxwise.policies.base import Proposal
from boxwise.policies.initial_design import initial_design, needs_initial_design


@dataclass(frozen=True)
class ModelPolicy(ValidatedOptions, ABC):
    """Base class for a policy that chooses any point from the surrogates. Implement `choose`.

    The base class runs the initial design first. After that, points that are likely to fail or to break a constraint
    are not allowed.

    Examples
    --------
    >>> import boxwise as bw
    >>> class Greedy(bw.policies.ModelPolicy):
    ...     def choose(self, context):
    ...         allowed = context.candidates.allowed
    ...         return context.candidates.points[allowed][context.candidates.objective.mean[allowed].argmax()]
    >>> policy = Greedy()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    def propose(self, context: Context) -> Proposal | StopReason:
        return (
            initial_design(context)
            if needs_initial_design(context)
            else Proposal(self.choose(context.likely_feasible()))
        )

    @abstractmethod
    def choose(self, context: Context) -> Array:
        """Return an allowed point, such as `context.maximize(score).point`."""


class ScoredPolicy(ModelPolicy):
    """Base class for a policy that maximizes an acquisition function of whole points. Implement `score`.

    The base class runs the initial design, and then finds the allowed point with the highest score. If the score
    needs only the mean, the standard deviation and the cost, use `FormulaPolicy`.

    Examples
    --------
    >>> import boxwise as bw
    >>> from boxwise.maths.numerics import Scores
    >>> class MostUncertain(bw.policies.ScoredPolicy):
    ...     def score(self, context):
    ...         return lambda outlook: Scores(outlook.objective.sd, outlook.objective.sd_gradient)
    >>> policy = MostUncertain()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    def choose(self, context: Context) -> Array:
        return context.maximize(self.score(context)).point

    @abstractmethod
    def score(self, context: Context) -> AcquisitionFunction:
        """Return a function from an `Outlook` (predictions at m points) to `Scores(values, gradient)`.

        Larger values are better, and the gradient is optional. This method is called once for each decision, so make
        any random draws here.
        """


class FormulaPolicy(ScoredPolicy):
    """Base class for an acquisition function of the mean, the standard deviation and the cost. Implement `formula`.

    This is the simplest way to add an acquisition function. The base class provides the initial design, the gradients
    and the search, and skips points that were tried or that the budget cannot pay for.

    Raises
    ------
    InputError
        At `ask`, if `formula` returns NaN or an array of the wrong shape.

    Examples
    --------
    >>> import boxwise as bw
    >>> class CostAwareUCB(bw.policies.FormulaPolicy):
    ...     def formula(self, context, mean, sd, log_cost):
    ...         return mean + 2 * sd - 0.1 * log_cost
    >>> policy = CostAwareUCB()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1 + p["x"], policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> study.spent <= 10
    True
    """

    def score(self, context: Context) -> AcquisitionFunction:
        def checked(mean: Array, sd: Array, log_cost: Array) -> Array | Partials:
            result = self.formula(context, mean, sd, log_cost)
            values = result.value if isinstance(result, Partials) else result
            if np.shape(values) != mean.shape or np.isnan(values).any():
                name = type(self).__name__
                raise InputError(f"{name}.formula gave {values!r:.60}; return a number, not NaN, for each mean")
            return result

        return acquisition_from_formula(checked)

    @abstractmethod
    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Array | Partials:
        """Score m points, each independently of the others.

        Parameters
        ----------
        context : Context
            The decision. `context.objective.best` is the score to beat.
        mean, sd : numpy.ndarray
            The posterior mean and standard deviation, in the model's units. Larger is better, also when minimizing.
        log_cost : numpy.ndarray
            The log of the expected cost, relative to `context.costs.unit`.

        Returns
        -------
        numpy.ndarray or Partials
            One score for each point; larger is better. `Partials` adds the derivatives by the three arrays. Without
            them, finite differences are used.
        """
