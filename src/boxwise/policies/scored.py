"""Policies that maximise a score."""

from abc import ABC, abstractmethod

from boxwise.context import Context, Score
from boxwise.policies.base import Proposal
from boxwise.policies.design import design, needs_design


class ScoredPolicy(ABC):
    """Runs the initial design, and after it the allowed point with the highest `score`."""

    def propose(self, context: Context) -> Proposal:
        return design(context) if needs_design(context) else Proposal(context.maximize(self.score(context)).point)

    @abstractmethod
    def score(self, context: Context) -> Score: ...
