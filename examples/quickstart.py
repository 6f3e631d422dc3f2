"""Tune gradient boosting on scikit-learn's breast cancer data for 20 seconds."""

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import boxwise as bw

features, labels = load_breast_cancer(return_X_y=True)

space = {
    "n_estimators": bw.Int(5, 1000, log=True, cheap=5),
    "learning_rate": bw.Float(0.001, 1, log=True),
    "max_depth": bw.Int(1, 8),
    "subsample": bw.Float(0.2, 1, step=0.05),
    "max_features": bw.Choice(["sqrt", None]),
}


def log_loss(params):
    model = GradientBoostingClassifier(**params, random_state=0)
    return -cross_val_score(model, features, labels, cv=3, scoring="neg_log_loss").mean()


bw.minimize(log_loss, space, budget="20s")
