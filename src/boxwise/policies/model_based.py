"""Policies that rest on a model, from the most general to the simplest to write."""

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
    """Runs the initial design, and after it whatever `choose` returns."""

    def propose(self, context: Context) -> Proposal | StopReason:
        return (
            initial_design(context)
            if needs_initial_design(context)
            else Proposal(self.choose(context.likely_feasible()))
        )

    @abstractmethod
    def choose(self, context: Context) -> Array:
        """An allowed point."""


class ScoredPolicy(ModelPolicy):
    """Chooses the allowed point with the highest score."""

    def choose(self, context: Context) -> Array:
        return context.maximize(self.score(context)).point

    @abstractmethod
    def score(self, context: Context) -> AcquisitionFunction:
        """Called once for a decision, so this is where to fix any random draws."""


class FormulaPolicy(ScoredPolicy):
    """Scores a point by its predicted mean and sd, and the log of its expected cost."""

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
    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Array | Partials: ...
