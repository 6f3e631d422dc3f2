"""Tune XGBoost with its own early stopping. Each round is a step. Needs xgboost."""

import xgboost as xgb
from sklearn.datasets import make_classification

import boxwise as bw
from boxwise.integrations.xgboost import BoxwiseCallback

features, labels = make_classification(6000, n_informative=10, n_clusters_per_class=4, random_state=0)
data = xgb.DMatrix(features[:4000], labels[:4000])
evals = [(xgb.DMatrix(features[4000:], labels[4000:]), "valid")]

space = {"eta": bw.Float(0.01, 1, log=True), "max_depth": bw.Int(2, 10), "subsample": bw.Float(0.3, 1)}


def train(params):
    params["objective"] = "binary:logistic"
    callbacks = [BoxwiseCallback("valid-logloss")]
    xgb.train(params, data, 300, evals=evals, callbacks=callbacks, early_stopping_rounds=20, verbose_eval=0)


bw.minimize(train, space, steps=300, best_step=True, budget="6s")
