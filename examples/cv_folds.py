"""Tune a support vector machine. Each fold is a step, and its value is the mean error of the folds so far."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import boxwise as bw

images, labels = load_digits(return_X_y=True)
folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(images, labels))  # the same for every run

space = {"C": bw.Float(0.01, 1000, log=True), "gamma": bw.Float(1e-6, 0.1, log=True)}


def errors(params):
    so_far = []
    for train, test in folds:
        so_far.append(1 - SVC(**params).fit(images[train], labels[train]).score(images[test], labels[test]))
        yield np.mean(so_far)


bw.minimize(errors, space, steps=len(folds), budget="8s")
