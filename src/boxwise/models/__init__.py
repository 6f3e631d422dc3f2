"""Models of the objective and of cost. They see arrays, and know nothing of studies."""

from boxwise.models.base import CostModel, Data, JointPosterior, Model, Posterior, Prediction
from boxwise.models.ensemble import Ensemble
from boxwise.models.forest import Forest
from boxwise.models.gp import GP
from boxwise.models.linear_cost import LinearCost
from boxwise.models.log_cost_gp import LogCostGP

__all__ = [
    "GP",
    "CostModel",
    "Data",
    "Ensemble",
    "Forest",
    "JointPosterior",
    "LinearCost",
    "LogCostGP",
    "Model",
    "Posterior",
    "Prediction",
]
