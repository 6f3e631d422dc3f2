"""Tune a Keras model. Each epoch is a step. Needs keras and a backend, such as torch with KERAS_BACKEND=torch."""

import keras
from sklearn.datasets import load_digits

import boxwise as bw
from boxwise.integrations.keras import BoxwiseCallback

images, labels = load_digits(return_X_y=True)


def train(params):
    model = keras.Sequential([keras.layers.Dense(params["width"], "relu"), keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(params["lr"]), "sparse_categorical_crossentropy")
    callbacks = [keras.callbacks.EarlyStopping(patience=3), BoxwiseCallback("val_loss")]
    model.fit(images / 16, labels, batch_size=256, epochs=15, validation_split=0.2, callbacks=callbacks, verbose=0)


bw.minimize(train, {"width": bw.Int(16, 256, log=True), "lr": bw.Float(1e-4, 0.1, log=True)}, steps=15, budget="8s")
