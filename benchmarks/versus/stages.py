"""Live training runs that can be stopped early, at equal wall time: boxwise against Optuna's TPE with its pruners."""

import time
from datetime import timedelta
from functools import cache, partial

import numpy as np
from live import compete
from sklearn import datasets
from sklearn.neural_network import MLPClassifier
from tasks import digits, generated
from tuners import Optuna, silence

import boxwise as bw

EPOCHS, ROUNDS = 64, 400


@cache
def mlp():
    train, (x, y), _ = digits(1)

    def curve(params):
        settings = {name: params[name] for name in ("batch_size", "learning_rate_init", "alpha", "activation")}
        model = MLPClassifier([params["width"]] * params["layers"], **settings, random_state=0)
        for _ in range(EPOCHS):
            model.partial_fit(*train, classes=np.arange(10))
            yield float(-np.log(np.maximum(model.predict_proba(x)[np.arange(len(y)), y], 1e-15)).mean())

    space = {
        "width": bw.Int(16, 256, log=True),
        "layers": bw.Int(1, 3),
        "batch_size": bw.Int(16, 256, log=True),
        "learning_rate_init": bw.Float(1e-4, 0.1, log=True),
        "alpha": bw.Float(1e-6, 1, log=True),
        "activation": bw.Choice(["relu", "tanh"]),
    }
    return space, EPOCHS, curve


@cache
def boosting():
    import lightgbm

    shape = {"n_features": 20, "n_informative": 10, "n_clusters_per_class": 6, "flip_y": 0.03}
    rows, validation_rows, _ = generated(datasets.make_classification, 12_000, 3000, **shape)
    quiet = {"verbosity": -1, "feature_pre_filter": False, "num_threads": 1, "seed": 0, "objective": "binary"}
    train = lightgbm.Dataset(*rows, params=quiet).construct()
    validation = train.create_valid(*validation_rows, params=quiet).construct()

    def curve(params):
        booster = lightgbm.Booster(params | quiet, train).add_valid(validation, "validation")
        for _ in range(ROUNDS):
            booster.update()
            yield booster.eval_valid()[0][2]

    space = {
        "num_leaves": bw.Int(4, 256, log=True),
        "learning_rate": bw.Float(0.003, 1, log=True),
        "min_data_in_leaf": bw.Int(2, 256, log=True),
        "lambda_l2": bw.Float(1e-3, 100, log=True),
        "feature_fraction": bw.Float(0.2, 1),
    }
    return space, ROUNDS, curve


def with_boxwise(pauses, space, steps, objective, seconds, seed):
    budget = timedelta(seconds=seconds)
    bw.minimize(objective, space, steps=steps if pauses else None, budget=budget, seed=seed, progress=False)


def with_optuna(sampler, pruner, space, steps, objective, seconds, seed):
    import optuna

    tuner, end = Optuna(sampler, space, seed, None), time.perf_counter() + seconds
    tuner.study.pruner = {
        None: optuna.pruners.NopPruner(),
        "asha": optuna.pruners.SuccessiveHalvingPruner(max(steps // 100, 1)),
        "hyperband": optuna.pruners.HyperbandPruner(max(steps // 100, 1), steps),
    }[pruner]
    while time.perf_counter() < end:
        for step, loss in enumerate(objective(tuner.ask()), 1):
            tuner.trial.report(loss, step)
            if step == steps:
                tuner.tell(loss, None)
            elif tuner.trial.should_prune() or time.perf_counter() > end:
                tuner.study.tell(tuner.trial, state=optuna.trial.TrialState.PRUNED)
                break


TASKS = {"boosting": boosting, "mlp": mlp}
PEERS = {
    "tpe-asha": partial(with_optuna, "TPESampler", "asha"),
    "tpe-hyperband": partial(with_optuna, "TPESampler", "hyperband"),
    "random": partial(with_optuna, "RandomSampler", None),
}
TUNERS = {"boxwise": partial(with_boxwise, True), "boxwise-unpaused": partial(with_boxwise, False)} | PEERS


@cache
def warm(tuner):
    TUNERS[tuner]({"x": bw.Float(0, 1)}, 4, lambda params: (params["x"] + 1 / k for k in range(1, 5)), 0.3, 0)


def measure(run):
    silence()
    warm(run.tuner)
    (space, steps, curve), trials, training = TASKS[run.task](), [], [0.0]
    start, cpu_start = time.perf_counter(), time.process_time()

    def objective(params):
        seconds, since = 0.0, time.perf_counter()
        for step, loss in enumerate(curve(params), 1):
            now = time.perf_counter()
            seconds, training[0] = seconds + now - since, training[0] + now - since
            if step == steps:
                trials.append({"ended": now - start, "seconds": seconds, "loss": loss, "params": params})
            yield loss
            since = time.perf_counter()

    TUNERS[run.tuner](space, steps, objective, run.amount, run.seed)
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    losses = [trial["loss"] for trial in trials if trial["ended"] <= run.amount]
    record = {"trials": trials, "own_share": 1 - training[0] / wall, "cpu_share": cpu / wall}
    return record | ({"loss": min(losses)} if losses else {})


def main(options):
    compete(measure, options.out / f"stages-{options.budget:g}s", options, TASKS, TUNERS, PEERS)
