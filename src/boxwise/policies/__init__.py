"""Policies choose the next trial."""

from boxwise.policies.base import Policy, Proposal
from boxwise.policies.gittins import PBGI
from boxwise.policies.improvement import EIPerCost, LogEI
from boxwise.policies.sampling import Random
from boxwise.policies.scored import ScoredPolicy

__all__ = ["PBGI", "EIPerCost", "LogEI", "Policy", "Proposal", "Random", "ScoredPolicy"]
