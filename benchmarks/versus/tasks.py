"""The live tasks: four kinds of model on data that needs no download. `scale` multiplies the training rows.

Data, splits and model seeds are fixed, so the same params always give the same loss.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import datasets, metrics
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import boxwise as bw

TEST_ROWS = 4000


@dataclass(frozen=True)
class Task:
    space: dict
    model: Callable  # from params as keywords to an estimator
    loss: Callable  # of a fitted estimator, features and targets
    train: tuple
    validation: tuple
    test: tuple

    def fit(self, params):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return self.model(**params).fit(*self.train)

    def objective(self, params):
        return self.loss(self.fit(params), *self.validation)


def log_loss(model, x, y):
    return float(metrics.log_loss(y, model.predict_proba(x)))


def ranking_loss(model, x, y):
    """One minus the area under the ROC curve: smoother than the error rate, and it needs no probabilities."""
    return float(1 - metrics.roc_auc_score(y, model.decision_function(x)))


def squared_error(model, x, y):
    return float(metrics.mean_squared_error(y, model.predict(x)))


def generated(generate, train, validation, **settings):
    held = validation + TEST_ROWS
    x, y = generate(held + round(train), random_state=0, **settings)
    x = StandardScaler().fit(x[held:]).transform(x)
    return [(x[part], y[part]) for part in (slice(held, None), slice(validation), slice(validation, held))]


def digits(scale):
    """Half of the images train. A scale above 1 adds noisy copies of those."""
    x, y = datasets.load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    first, validation, test = np.split(rng.permutation(len(y)), [len(y) // 2, 3 * len(y) // 4])
    train = np.resize(first, round(scale * len(first)))
    images = x[train] / 16
    images[len(first) :] += rng.normal(0, 0.1, images[len(first) :].shape)
    return (images, y[train]), (x[validation] / 16, y[validation]), (x[test] / 16, y[test])


def boosting(scale=1):
    def model(**params):
        return HistGradientBoostingClassifier(**params, early_stopping=False, random_state=0)

    space = {
        "max_iter": bw.Int(4, 512, log=True, cheap=4),
        "max_leaf_nodes": bw.Int(4, 128, log=True, cheap=4),
        "learning_rate": bw.Float(0.005, 1, log=True),
        "min_samples_leaf": bw.Int(2, 128, log=True),
        "l2_regularization": bw.Float(1e-3, 100, log=True),
        "max_features": bw.Float(0.2, 1),
    }
    shape = {"n_features": 20, "n_informative": 10, "n_clusters_per_class": 6, "flip_y": 0.03}
    return Task(space, model, log_loss, *generated(datasets.make_classification, 6000 * scale, 2000, **shape))


def mlp(scale=1):
    def model(width, layers, batch_size, **params):
        return MLPClassifier([width] * layers, batch_size=min(batch_size, len(data[0][1])), **params, random_state=0)

    space = {
        "max_iter": bw.Int(4, 256, log=True, cheap=4),
        "width": bw.Int(16, 256, log=True, cheap=16),
        "layers": bw.Int(1, 3, cheap=1),
        "batch_size": bw.Int(16, 256, log=True, cheap=256),
        "learning_rate_init": bw.Float(1e-4, 0.1, log=True),
        "alpha": bw.Float(1e-6, 1, log=True),
        "activation": bw.Choice(["relu", "tanh"]),
    }
    data = digits(scale)
    return Task(space, model, log_loss, *data)


def svm(scale=1):
    """No setting is known beforehand to be cheap, so there is no hint. The solver is capped, as some never converge."""

    def model(**params):
        return SVC(**params, max_iter=round(400_000 * scale))

    space = {
        "C": bw.Float(2**-5, 2**15, log=True),
        "gamma": bw.Float(2**-15, 2**3, log=True),
        "kernel": bw.Choice(["rbf", "poly", "sigmoid"]),
        "degree": bw.Int(2, 5),
        "coef0": bw.Float(-1, 1),
        "tol": bw.Float(1e-5, 0.1, log=True),
    }
    shape = {"n_features": 12, "n_informative": 6, "n_clusters_per_class": 4, "flip_y": 0.05}
    return Task(space, model, ranking_loss, *generated(datasets.make_classification, 2800 * scale, 1000, **shape))


def forest(scale=1):
    def model(**params):
        return RandomForestRegressor(**params, random_state=0)

    space = {
        "n_estimators": bw.Int(4, 512, log=True, cheap=4),
        "max_leaf_nodes": bw.Int(4, 2048, log=True, cheap=4),
        "max_features": bw.Float(0.1, 1),
        "max_samples": bw.Float(0.1, 1),
        "min_samples_leaf": bw.Int(1, 32, log=True),
    }
    data = generated(datasets.make_friedman1, 3000 * scale, 2000, n_features=15, noise=1)
    return Task(space, model, squared_error, *data)


TASKS = {task.__name__: task for task in (boosting, mlp, svm, forest)}
