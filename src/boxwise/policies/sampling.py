"""Policies that use no model of the objective."""

from dataclasses import dataclass

from boxwise.context import Context
from boxwise.policies.base import Proposal


@dataclass(frozen=True)
class Random:
    """A uniform draw from the new points that the budget can pay for."""

    def propose(self, context: Context) -> Proposal:
        rng = context.rng("random")
        outlook = context.outlook(context.space.sample(rng, 64))
        if not outlook.allowed.any():
            outlook = context.candidates
        return Proposal(rng.choice(outlook.points[outlook.allowed]))
