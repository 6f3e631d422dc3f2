"""Thompson sampling."""

from dataclasses import dataclass

from boxwise.acquisition.context import Context
from boxwise.acquisition.scores import AcquisitionFunction, Outlook
from boxwise.maths.numerics import Scores
from boxwise.policies.model_based import ScoredPolicy


@dataclass(frozen=True)
class Thompson(ScoredPolicy):
    """Draw one whole function from the posterior, and try its maximiser."""

    def score(self, context: Context) -> AcquisitionFunction:
        path = context.objective.paths(context.rng("thompson"), 1)

        def height(outlook: Outlook) -> Scores:
            values, gradient = path(outlook.features, outlook.gradient)
            return Scores(values[:, 0], gradient)

        return height
