"""Thompson sampling."""

from dataclasses import dataclass

from boxwise.context import Context
from boxwise.policies.scored import ScoredPolicy
from boxwise.scores import Outlook, Score
from boxwise.search import Scores


@dataclass(frozen=True)
class Thompson(ScoredPolicy):
    """Draw one whole function from the posterior, and try its maximiser."""

    def score(self, context: Context) -> Score:
        path = context.objective.paths(context.rng("thompson"), 1)

        def height(outlook: Outlook) -> Scores:
            values, gradient = path(outlook.features, outlook.gradient)
            return Scores(values[:, 0], gradient)

        return height
