"""Policies choose the next trial. To write one, subclass FormulaPolicy, ScoredPolicy or ModelPolicy."""

from boxwise.policies.base import Policy, Proposal, Resumption
from boxwise.policies.entropy import MES, PES
from boxwise.policies.gittins import PBGI, PBGIDecay, PBGIFixed
from boxwise.policies.halving import ASHA
from boxwise.policies.hypervolume import LogEHVI, ParEGO
from boxwise.policies.improvement import PI, UCB, LogEI
from boxwise.policies.information_directed import IDS, CostIDS
from boxwise.policies.knowledge_gradient import KnowledgeGradient
from boxwise.policies.lookahead import BudgetedMultiStepEI, MultiStepEI
from boxwise.policies.model_based import FormulaPolicy, ModelPolicy, ScoredPolicy
from boxwise.policies.model_free import Grid, Random, Sobol
from boxwise.policies.multi_fidelity import BOCA, MultiFidelityMES
from boxwise.policies.per_cost import AlphaEI, ContextualEI, EICool, EIPerCost
from boxwise.policies.thompson import Thompson

__all__ = [
    "ASHA",
    "BOCA",
    "IDS",
    "MES",
    "PBGI",
    "PES",
    "PI",
    "UCB",
    "AlphaEI",
    "BudgetedMultiStepEI",
    "ContextualEI",
    "CostIDS",
    "EICool",
    "EIPerCost",
    "FormulaPolicy",
    "Grid",
    "KnowledgeGradient",
    "LogEHVI",
    "LogEI",
    "ModelPolicy",
    "MultiFidelityMES",
    "MultiStepEI",
    "PBGIDecay",
    "PBGIFixed",
    "ParEGO",
    "Policy",
    "Proposal",
    "Random",
    "Resumption",
    "ScoredPolicy",
    "Sobol",
    "Thompson",
]
