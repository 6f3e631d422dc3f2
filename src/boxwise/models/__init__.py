"""Models of the objective and of cost. They see arrays, and know nothing of studies."""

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
