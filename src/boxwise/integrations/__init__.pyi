from . import keras as keras
from . import lightgbm as lightgbm
from . import lightning as lightning
from . import optuna as optuna
from . import ray as ray
from . import sklearn as sklearn
from . import transformers as transformers
from . import xgboost as xgboost
