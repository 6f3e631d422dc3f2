"""Tune a neural network on scikit-learn's digits. Each epoch is a step, so a weak run is dropped early."""

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import boxwise as bw

EPOCHS = 40
images, labels = load_digits(return_X_y=True)
train, validation, train_labels, validation_labels = train_test_split(images / 16, labels, random_state=0)

space = {
    "width": bw.Int(16, 256, log=True),
    "learning_rate_init": bw.Float(1e-4, 0.1, log=True),
    "alpha": bw.Float(1e-6, 1, log=True),
    "batch_size": bw.Ordinal([32, 64, 128, 256]),
}


def epochs(params):
    model = MLPClassifier([params.pop("width")], **params, random_state=0)
    for _ in range(EPOCHS):
        model.partial_fit(train, train_labels, classes=range(10))
        yield log_loss(validation_labels, model.predict_proba(validation))


bw.minimize(epochs, space, steps=EPOCHS, budget="8s")
