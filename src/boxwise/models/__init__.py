"""Models of the objective and of cost. They see arrays, and know nothing of studies or spaces."""

from boxwise.models.base import CostModel, Data, Model, Posterior, Prediction
from boxwise.models.cost import LogCostGP
from boxwise.models.objective import GP

__all__ = ["GP", "CostModel", "Data", "LogCostGP", "Model", "Posterior", "Prediction"]
