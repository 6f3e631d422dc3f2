"""Small problems, and the ask/tell loop that the tests drive them with."""

import numpy as np

import boxwise as bw
from boxwise.models import Data
from boxwise.spaces import TreeSpace

LINE = {"x": bw.Float(0, 1)}
SQUARE = {"x": bw.Float(0, 1), "y": bw.Float(0, 1)}
MIXED = {
    "lr": bw.Float(1e-5, 1e-1, log=True),
    "layers": bw.Int(1, 8, cheap=1),
    "batch": bw.Ordinal([16, 32, 64, 128]),
    "optimizer": bw.Choice(["adam", "sgd"]),
    "momentum": bw.Float(0, 0.99, when={"optimizer": "sgd"}),
}
GRID = [{"x": i / 10, "y": j / 10} for i in range(11) for j in range(11)]


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params.get("y", 0.6) - 0.6) ** 2


def slope(params):
    return 1 + 9 * params["x"]


def mixed_loss(params):
    return abs(params["lr"] ** 0.2 - 0.3) + (params["layers"] - 5) ** 2 / 50 + (params.get("momentum", 0.5) - 0.8) ** 2


def mixed_cost(params):
    return params["layers"] * 64 / params["batch"]


def drive(study, objective=bowl, cost=lambda params: 1.0, most=1000):
    """Returns the params that were suggested. With `cost=None` no cost is reported."""
    suggested = []
    while len(suggested) < most and (trial := study.ask()):
        suggested.append(trial.params)
        study.tell(trial, objective(trial.params), cost=cost and cost(trial.params))
    return suggested


def distinct(suggested):
    return len({repr(params) for params in suggested})


def data_of(features, values, space=None):
    space = space or TreeSpace({f"x{j}": bw.Float(0, 1) for j in range(features.shape[1])})
    return Data(features, np.asarray(values, dtype=float), space.layout)


class Spy:
    """A stopping rule that never stops, and keeps the context of the latest decision."""

    def check(self, context):
        self.context = context
