"""Tune a neural network on scikit-learn's digits for 15 seconds, and write report.html."""

import warnings

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import boxwise as bw

warnings.simplefilter("ignore")  # short runs do not converge, and say so
pixels, digits = load_digits(return_X_y=True)
train_pixels, test_pixels, train_digits, test_digits = train_test_split(pixels / 16, digits, random_state=0)

space = {
    "learning_rate_init": bw.Float(1e-4, 0.3, log=True),
    "max_iter": bw.Int(3, 150, log=True, cheap=3),
    "hidden_layer_sizes": bw.Ordinal([16, 32, 64, 128, 256], cheap=16),
    "alpha": bw.Float(1e-6, 1, log=True),
    "solver": bw.Choice(["adam", "sgd"]),
    "momentum": bw.Float(0.5, 0.99, when={"solver": "sgd"}),
}


def held_out_loss(params):
    network = MLPClassifier(**params, batch_size=64, random_state=0).fit(train_pixels, train_digits)
    return log_loss(test_digits, network.predict_proba(test_pixels))


study = bw.minimize(held_out_loss, space, budget="15s", metric="log loss", seed=0, storage="digits.db")
print("Wrote", study.report("report.html"))
