"""Tune LightGBM, with the number of rounds among the parameters. Each round is a step. Needs lightgbm."""

import lightgbm
from sklearn.datasets import make_classification

import boxwise as bw
from boxwise.integrations.lightgbm import BoxwiseCallback

features, labels = make_classification(10_000, n_informative=10, n_clusters_per_class=4, random_state=0)
common = {"objective": "binary", "verbosity": -1, "feature_pre_filter": False}
train = lightgbm.Dataset(features[:8000], labels[:8000], params=common)
validation = train.create_valid(features[8000:], labels[8000:], params=common)

space = {
    "rounds": bw.Int(20, 500, log=True),
    "learning_rate": bw.Float(0.01, 0.5, log=True),
    "num_leaves": bw.Int(4, 128, log=True),
    "min_data_in_leaf": bw.Int(2, 128, log=True),
}


def rounds(params):
    count = params.pop("rounds")
    lightgbm.train(params | common, train, count, [validation], callbacks=[BoxwiseCallback("binary_logloss")])


bw.minimize(rounds, space, steps=lambda params: params["rounds"], best_step=True, budget="8s")
