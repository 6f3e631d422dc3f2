"""Stopping rules decide when more trials are not worth running. To write one, see `StoppingRule`."""

from boxwise.stopping.base import AllOf, AnyOf, StoppingRule
from boxwise.stopping.convergence import GSS, Convergence, Target
from boxwise.stopping.gittins import Gittins, LogEIPCMedian, PublishedGittins
from boxwise.stopping.regret import PRB, UCBLCB, SRGapMedian

__all__ = [
    "GSS",
    "PRB",
    "UCBLCB",
    "AllOf",
    "AnyOf",
    "Convergence",
    "Gittins",
    "LogEIPCMedian",
    "PublishedGittins",
    "SRGapMedian",
    "StoppingRule",
    "Target",
]
