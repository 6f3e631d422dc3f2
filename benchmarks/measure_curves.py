"""Measure tables of learning curves of several kinds, for `python benchmarks/versus curves FOLDER`.

  python benchmarks/measure_curves.py FOLDER [--kind boosting folds ...]

Each row is one run at random params. Its cost is processor time, so a busy machine does not change it much. All the
tables take about 5 minutes on one core. Needs scikit-learn, LightGBM, XGBoost, PyTorch and Gymnasium.
"""

import argparse
import csv
import json
import math
import os
import time
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))

import gymnasium
import lightgbm
import numpy as np
import torch
import xgboost
from sklearn import datasets
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from torch import nn
from torch.nn.functional import cross_entropy


def real(low, high, log=True):
    return {"type": "float", "low": low, "high": high, "log": log}


def whole(low, high, log=True):
    return {"type": "int", "low": low, "high": high, "log": log}


def classes(rows, noise, clusters=3):
    shape = {"n_features": 16, "n_informative": 8, "n_clusters_per_class": clusters, "flip_y": noise}
    x, y = datasets.make_classification(rows, **shape, random_state=1)
    return scale(x), y


def friedman(rows):
    x, y = datasets.make_friedman1(rows, n_features=10, noise=2, random_state=1)
    return scale(x), scale(y)


def digits():
    x, y = datasets.load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return x[order] / 16, y[order]


def boosting(data, objective):
    """200 rounds of LightGBM. A high learning rate leads early, and overfits later."""
    (x, y), half = data, len(data[1]) // 2
    quiet = {"verbosity": -1, "feature_pre_filter": False, "max_bin": 31, "num_threads": 1, "objective": objective}
    train = lightgbm.Dataset(x[:half], y[:half], params=quiet).construct()
    validation = train.create_valid(x[half:], y[half:], params=quiet).construct()

    def run(params):
        booster = lightgbm.Booster(params | quiet, train).add_valid(validation, "validation")
        for _ in range(200):
            booster.update()
            yield booster.eval_valid()[0][2]

    space = {
        "num_leaves": whole(4, 128),
        "learning_rate": real(0.003, 1),
        "min_data_in_leaf": whole(2, 128),
        "lambda_l2": real(1e-3, 100),
        "feature_fraction": real(0.2, 1, log=False),
    }
    return "minimize", space, run


def rounds(data):
    """150 rounds of XGBoost, with subsampling."""
    (x, y), half = data, len(data[1]) // 2
    train, validation = xgboost.DMatrix(x[:half], y[:half]), xgboost.DMatrix(x[half:], y[half:])
    fixed = {"objective": "binary:logistic", "max_bin": 32, "nthread": 1}

    def run(params):
        booster = xgboost.Booster(params | fixed, [train, validation])
        for done in range(150):
            booster.update(train, done)
            yield float(booster.eval(validation).rpartition(":")[2])

    space = {
        "max_depth": whole(2, 9, log=False),
        "eta": real(0.005, 1),
        "min_child_weight": real(0.1, 30),
        "subsample": real(0.4, 1, log=False),
        "colsample_bytree": real(0.3, 1, log=False),
        "lambda": real(0.01, 100),
    }
    return "minimize", space, run


def folds(data, model):
    """The running mean of the score over 10 folds of a support vector machine. All runs use the same folds."""
    x, y = data

    def run(params):
        total = 0.0
        for done, (train, test) in enumerate(KFold(10).split(x), 1):
            total += model(**params).fit(x[train], y[train]).score(x[test], y[test])
            yield total / done

    return "maximize", {"C": real(0.03, 100), "gamma": real(1e-3, 1), "tol": real(1e-3, 1)}, run


def chunks(data):
    """The running accuracy of a nearest-neighbour vote over 20 chunks of an evaluation set, in each run's own order."""
    (x, y), rng = data, np.random.default_rng(0)

    def run(params):
        known, columns, right = slice(1000, 1000 + params["examples"]), slice(params["features"]), 0
        for done, chunk in enumerate(rng.permutation(1000).reshape(20, -1), 1):
            distances = (np.abs(x[chunk, None, columns] - x[known, columns]) ** params["power"]).sum(axis=2)
            nearest = np.argsort(distances, axis=1)[:, : params["neighbours"]]
            weights = np.arange(1.0, params["neighbours"] + 1) ** -params["decay"]
            right += np.mean(((y[known][nearest] - 0.5) @ weights > 0) == y[chunk])
            yield right / done

    space = {
        "examples": whole(100, 1500),
        "features": whole(8, 16, log=False),
        "neighbours": whole(1, 100),
        "power": real(0.5, 4),
        "decay": real(0, 2, log=False),
    }
    return "maximize", space, run


def cosine_schedule(optimizer, updates, warm_up=0.1):
    def factor(done):
        return min((done + 1) / (warm_up * updates), 1) * (1 + math.cos(math.pi * done / updates)) / 2

    return torch.optim.lr_scheduler.LambdaLR(optimizer, factor)


def descend(loss, schedule):
    schedule.optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(schedule.optimizer.param_groups[0]["params"], 5.0)
    schedule.optimizer.step()
    schedule.step()


def cosine(data):
    """24 epochs of an MLP under a cosine schedule. High learning rates look poor until it decays."""
    x, y = torch.tensor(data[0], dtype=torch.float32), torch.tensor(data[1])

    def run(params):
        width, batches = params["width"], 1000 // params["batch_size"]
        hidden = [nn.Linear(x.shape[1], width), nn.ReLU(), nn.Dropout(params["dropout"])]
        model = nn.Sequential(*hidden, nn.Linear(width, int(y.max()) + 1))
        options = {name: params[name] for name in ("lr", "momentum", "weight_decay")}
        schedule = cosine_schedule(torch.optim.SGD(model.parameters(), **options), 24 * batches)
        for _ in range(24):
            for batch in torch.randperm(1000).chunk(batches):
                descend(cross_entropy(model.train()(x[batch]), y[batch]), schedule)
            yield cross_entropy(model.eval()(x[1000:]), y[1000:]).item()

    space = {
        "width": whole(16, 256),
        "batch_size": whole(32, 250),
        "lr": real(0.01, 3),
        "momentum": real(0, 0.95, log=False),
        "weight_decay": real(1e-5, 0.03),
        "dropout": real(0, 0.6, log=False),
    }
    return "minimize", space, run


def language():
    """A one-layer transformer that predicts the next character of Python's help text, checked 20 times."""
    text = torch.tensor(list(" ".join(" ".join(topics.values()).split()).encode("ascii", "ignore")))
    context, updates = 12, 6
    windows = text[: len(text) // (context + 1) * (context + 1)].view(-1, context + 1)
    validation, train = windows[torch.randperm(len(windows))].tensor_split([96])
    mask = nn.Transformer.generate_square_subsequent_mask(context)

    def run(params):
        width = 4 * params["quarter_width"]
        letters, places, head = nn.Embedding(128, width), nn.Embedding(context, width), nn.Linear(width, 128)
        block = nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True, norm_first=True)
        weights = nn.ModuleList([letters, places, block, head]).parameters()
        optimizer = torch.optim.AdamW(weights, params["lr"], (params["beta1"], 0.99), 1e-8, params["weight_decay"])
        schedule = cosine_schedule(optimizer, 20 * updates, params["warm_up"])

        def loss(batch):
            logits = head(block(letters(batch[:, :-1]) + places.weight, mask, is_causal=True))
            return cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())

        for _ in range(20):
            for batch in torch.randint(len(train), (updates, params["batch_size"])):
                descend(loss(train[batch]), schedule)
            yield loss(validation).item()

    space = {
        "quarter_width": whole(3, 16),
        "batch_size": whole(4, 48),
        "lr": real(1e-3, 0.3),
        "beta1": real(0.5, 0.98, log=False),
        "weight_decay": real(1e-3, 1),
        "warm_up": real(0.02, 0.5),
    }
    return "minimize", space, run


def control():
    """20 generations of random search for a linear CartPole policy. The score is the mean return of two episodes."""
    world, rng = gymnasium.make("CartPole-v1").unwrapped, np.random.default_rng(0)

    def episode(weights, limit):
        state, total = world.reset(seed=int(rng.integers(2**31)))[0], 0.0
        for _ in range(limit):
            state, _, fell, *_ = world.step(int(state @ weights > 0))
            if fell:
                break
            total += 1 - abs(state[0]) / 2.4 - 4 * abs(state[2])  # so that runs which never fall still differ
        return total

    def run(params):
        weights, limit = np.zeros(4), params["horizon"]
        for _ in range(20):
            moves = params["noise"] * rng.normal(size=(params["directions"], 4))
            gains = np.array([episode(weights + move, limit) - episode(weights - move, limit) for move in moves])
            weights = (1 - params["decay"]) * weights + params["lr"] * gains @ moves / (len(moves) * limit)
            yield (episode(weights, 300) + episode(weights, 300)) / 2

    space = {
        "lr": real(0.01, 10),
        "noise": real(0.01, 3),
        "directions": whole(1, 8),
        "horizon": whole(20, 200),
        "decay": real(1e-3, 0.5),
    }
    return "maximize", space, run


# For each table, its rows and a function that makes its task.
TABLES = {
    "boosting/classes": (200, lambda: boosting(classes(3000, 0.1), "binary")),
    "boosting/friedman": (200, lambda: boosting(friedman(2000), "regression")),
    "folds/classes": (200, lambda: folds(classes(500, 0.05), SVC)),
    "folds/friedman": (200, lambda: folds(friedman(400), partial(SVR, epsilon=0.2))),
    "cosine/digits": (200, lambda: cosine(digits())),
    "cosine/classes": (200, lambda: cosine(classes(2000, 0.03))),
    "chunks/classes": (200, lambda: chunks(classes(2500, 0.02, clusters=2))),
    "rounds/classes": (200, lambda: rounds(classes(3000, 0.04, clusters=5))),
    "language/help": (150, language),
    "control/cartpole": (150, control),
}


def draw(parameter, rng):
    low, high = parameter["low"], parameter["high"]
    value = math.exp(rng.uniform(math.log(low), math.log(high))) if parameter["log"] else rng.uniform(low, high)
    return round(value) if parameter["type"] == "int" else value


def measure(path, count, make_task):
    torch.manual_seed(0)
    (direction, space, run), rng, rows, curves = make_task(), np.random.default_rng(0), [], []
    next(run({name: draw(parameter, rng) for name, parameter in space.items()}))  # the first call loads libraries
    while len(rows) < count:
        params, start = {name: draw(parameter, rng) for name, parameter in space.items()}, time.process_time()
        curve = np.array([(score, time.process_time() - start) for score in run(params)])
        if np.isfinite(curve).all():
            rows.append(params | {"score": curve[-1, 0], "cost": curve[-1, 1]})
            curves.append(curve)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".json").write_text(json.dumps({"direction": direction, "cost_unit": "seconds", "params": space}))
    np.savez(path.with_suffix(".curves.npz"), score=np.array(curves)[..., 0], cost=np.array(curves)[..., 1])
    with path.with_suffix(".csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    print(f"{path}: {count} runs in {sum(row['cost'] for row in rows):.0f} s", flush=True)


if __name__ == "__main__":
    kinds = list(dict.fromkeys(name.partition("/")[0] for name in TABLES))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kind", nargs="+", choices=kinds, default=kinds, help="measure only these")
    options = parser.parse_args()
    for name, table in TABLES.items():
        if name.partition("/")[0] in options.kind:
            measure(options.folder / name, *table)
