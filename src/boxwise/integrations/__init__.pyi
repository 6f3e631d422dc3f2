from . import optuna as optuna
from . import ray as ray
from . import sklearn as sklearn
