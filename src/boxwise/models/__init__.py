"""Surrogate models of the objective and of cost. They work on arrays, and do not depend on a study."""

from boxwise.models.base import CostModel, Data, GaussianPrediction, JointPosterior, Model, Posterior
from boxwise.models.ensemble import Ensemble
from boxwise.models.forest import Forest
from boxwise.models.gp.log_cost import LogCostGP
from boxwise.models.gp.objective import GP
from boxwise.models.linear_cost import LinearCost

__all__ = [
    "GP",
    "CostModel",
    "Data",
    "Ensemble",
    "Forest",
    "GaussianPrediction",
    "JointPosterior",
    "LinearCost",
    "LogCostGP",
    "Model",
    "Posterior",
]
