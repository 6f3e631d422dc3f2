"""The adapters beside the tools that they replace. Run with OMP_NUM_THREADS=1 on an idle machine.

speed    ask and tell through Optuna, with BoxwiseSampler and with GPSampler (which needs torch), from one history
quality  regret at one budget through Optuna and in a native study
pruning  regret at one budget with each of several samplers and pruners, on simulated learning curves
search   BoxwiseSearchCV, RandomizedSearchCV and HalvingRandomSearchCV at equal time
"""

import argparse
import math
import time
import warnings
from functools import partial

import numpy as np
import optuna
from scipy.stats import loguniform, randint, uniform
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingRandomSearchCV, RandomizedSearchCV, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

import boxwise as bw
from boxwise.integrations.optuna import BoxwisePruner, BoxwiseSampler
from boxwise.integrations.sklearn import BoxwiseSearchCV

SIZES = ((50, 4, 30), (100, 8, 30), (300, 16, 15), (1000, 16, 5))  # past trials, dimensions, GPSampler's timed trials
EPOCHS = 27
FOLDS = 5


def levy(params):
    w = 1 + (20 * np.array([params[name] for name in sorted(params)]) - 11) / 4
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    return float(np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2))


def cost(params):
    return 1 + 20 * float(np.mean(list(params.values())))


def summary(values):
    return f"{np.mean(values):.4f} ± {np.std(values, ddof=1) / math.sqrt(len(values)):.4f}"


def speed(options):
    def seconds_each(sampler, history, count):
        space = {name: optuna.distributions.FloatDistribution(0, 1) for name in history[0]}
        study = optuna.create_study(sampler=sampler)
        for p in history:
            told = {"value": levy(p), "user_attrs": {"cost": cost(p)}}
            study.add_trial(optuna.trial.create_trial(params=p, distributions=space, **told))
        for step in range(count + 1):
            if step == 1:
                start = time.perf_counter()
            trial = study.ask(space)
            trial.set_user_attr("cost", cost(params := trial.params))
            study.tell(trial, levy(params))
        return (time.perf_counter() - start) / count

    rng, ratios = np.random.default_rng(0), []
    for past, dimensions, count in SIZES:
        history = [{f"x{i:02}": float(v) for i, v in enumerate(row)} for row in rng.random((past, dimensions))]
        # The history grows by a fifth or more, so that boxwise's occasional refits are paid for.
        ours = seconds_each(BoxwiseSampler(seed=0, budget=30 * past), history, max(30, past // 5))
        theirs = seconds_each(optuna.samplers.GPSampler(seed=0), history, count)
        ratios.append(theirs / ours)
        print(f"n={past} d={dimensions}: boxwise {ours * 1e3:.1f} ms, GP {theirs * 1e3:.0f} ms, {ratios[-1]:.1f}x")
    print(f"geometric mean: {np.exp(np.mean(np.log(ratios))):.1f}x")


class Network:
    """A made-up training job with its optimum at a random place, a conditional parameter, and a 20-fold cost range."""

    SPACE = {  # noqa: RUF012
        "rate": bw.Float(1e-5, 1, log=True),
        "width": bw.Int(16, 320, log=True),
        "dropout": bw.Float(0, 1),
        "optimizer": bw.Choice(["adam", "sgd", "rms"]),
        "momentum": bw.Float(0, 1, when={"optimizer": "sgd"}),
    }

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.centre, self.offsets = self.rng.uniform(0.1, 0.9, 4), self.rng.permutation([0, 0.03, 0.1])

    @staticmethod
    def suggest(trial):
        trial.suggest_float("rate", 1e-5, 1, log=True)
        trial.suggest_int("width", 16, 320, log=True)
        trial.suggest_float("dropout", 0, 1)
        if trial.suggest_categorical("optimizer", ["adam", "sgd", "rms"]) == "sgd":
            trial.suggest_float("momentum", 0, 1)
        return trial.params

    def regret(self, p):
        place = [-math.log10(p["rate"]) / 5, math.log(p["width"] / 16, 20), p["dropout"], p.get("momentum")]
        squares = [(x - centre) ** 2 for x, centre in zip(place, self.centre, strict=True) if x is not None]
        offset = self.offsets[["adam", "sgd", "rms"].index(p["optimizer"])]
        return offset + 1 - math.exp(-np.dot(squares, [6, 2, 1, 1][: len(squares)]))

    def cost(self, p):
        return p["width"] / 16

    def full_run(self, trial):
        trial.set_user_attr("cost", self.cost(params := self.suggest(trial)))
        return self.regret(params)

    def by_epoch(self, trial):
        params = self.suggest(trial)
        slowness = 0.3 + 0.4 * params["dropout"]
        for epoch in range(1, EPOCHS + 1):
            gap = slowness * (epoch**-0.7 - EPOCHS**-0.7)
            trial.report(self.regret(params) + gap * (1 + 0.1 * self.rng.normal()), epoch)
            trial.set_user_attr("cost", self.cost(params) * epoch / EPOCHS)
            if trial.should_prune():
                raise optuna.TrialPruned
        return self.regret(params)


def best_within(study, objective, budget):
    spent, best = 0.0, 1.0

    def count(study, trial):
        nonlocal spent, best
        spent += trial.user_attrs.get("cost", 0)
        if spent > budget:
            study.stop()
        elif trial.state == optuna.trial.TrialState.COMPLETE:
            best = min(best, trial.value)

    study.optimize(objective, callbacks=[count])
    return best


def quality(options):
    for budget in (80, 200):
        native, adapted = [], []
        for seed in range(options.seeds or 30):
            job = Network(seed)
            study = bw.Study(job.SPACE, budget=budget, seed=seed)
            while trial := study.ask():
                study.tell(trial, job.regret(trial.params), job.cost(trial.params))
            native.append(study.best.value)
            study = optuna.create_study(sampler=BoxwiseSampler(seed=seed, budget=budget))
            adapted.append(best_within(study, job.full_run, budget))
        print(f"budget {budget}: regret {summary(native)} native, {summary(adapted)} through Optuna")


def pruning(options):
    budget, pruners, tpe = 50, optuna.pruners, optuna.samplers.TPESampler
    ours = partial(BoxwiseSampler, budget=budget)
    pairs = {
        "BoxwiseSampler, BoxwisePruner": (ours, partial(BoxwisePruner, EPOCHS)),
        "BoxwiseSampler, MedianPruner": (ours, pruners.MedianPruner),
        "BoxwiseSampler, no pruner": (ours, pruners.NopPruner),
        "TPE, BoxwisePruner": (tpe, partial(BoxwisePruner, EPOCHS, budget=budget)),
        "TPE, MedianPruner": (tpe, pruners.MedianPruner),
        "TPE, HyperbandPruner": (tpe, partial(pruners.HyperbandPruner, 1, EPOCHS)),
    }
    for name, (sampler, pruner) in pairs.items():
        seeds = range(options.seeds or 12)
        studies = [optuna.create_study(sampler=sampler(seed=s), pruner=pruner(), study_name=str(s)) for s in seeds]
        regrets = [best_within(study, Network(seed).by_epoch, budget) for seed, study in enumerate(studies)]
        print(f"{name}: regret {summary(regrets)}, {np.mean([len(study.trials) for study in studies]):.0f} trials")


BOOSTING = {
    "learning_rate": loguniform(0.01, 1),
    "max_iter": randint(5, 100),
    "max_leaf_nodes": randint(2, 40),
    "min_samples_leaf": randint(2, 60),
    "l2_regularization": loguniform(1e-3, 100),
}
KERNEL = {"C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-5, 10)}
TREES = {"max_depth": randint(2, 20), "min_samples_leaf": randint(1, 40), "max_features": uniform(0.1, 0.9)}


def tasks(seed, developing):
    """An estimator, its space and its data, of which 1,000 rows are for the search and the rest are held out."""
    rows = {"n_samples": 5000, "random_state": seed}
    classes = partial(datasets.make_classification, n_informative=8, n_clusters_per_class=3, **rows)
    if developing:
        neighbours = {"n_neighbors": randint(1, 100), "weights": ["uniform", "distance"], "p": [1, 2]}
        return {
            "SVC, Hastie": (SVC(), KERNEL, datasets.make_hastie_10_2(**rows)),
            "boosting, Friedman 3": (HistGradientBoostingRegressor(), BOOSTING, datasets.make_friedman3(**rows)),
            "tree, Friedman 1": (DecisionTreeRegressor(random_state=0), TREES, datasets.make_friedman1(**rows)),
            "neighbours, clusters": (KNeighborsClassifier(), neighbours, classes(n_features=12)),
        }
    linear = {"model": [LogisticRegression()], "model__C": loguniform(1e-4, 1e2)}
    kernel = {"model": [SVC()], "model__kernel": ["rbf", "poly"]} | {f"model__{k}": v for k, v in KERNEL.items()}
    either = make_pipeline(StandardScaler())
    either.steps.append(("model", SVC()))
    return {
        "SVC, digits": (SVC(), KERNEL, datasets.load_digits(return_X_y=True)),
        "SVR, Friedman 1": (SVR(), KERNEL | {"epsilon": loguniform(0.01, 3)}, datasets.make_friedman1(noise=1, **rows)),
        "boosting, clusters": (HistGradientBoostingClassifier(), BOOSTING, classes(n_features=10, n_redundant=0)),
        "extra trees, Friedman 1": (
            ExtraTreesRegressor(random_state=0),
            TREES | {"n_estimators": randint(5, 100)},
            datasets.make_friedman1(n_features=15, noise=1, **rows),
        ),
        "pipeline, 3 classes": (either, [linear, kernel], classes(n_classes=3)),
    }


def timed(search, data):
    start = time.perf_counter()
    return search.fit(*data), time.perf_counter() - start


def randomized(estimator, space, data, seconds, seed):
    """It has no time limit, so it draws a candidate at a time. The one that passes the limit still counts."""
    rng, fits, spent = np.random.RandomState(seed), [], 0.0
    while spent < seconds:
        fit, took = timed(RandomizedSearchCV(estimator, space, n_iter=1, refit=False, random_state=rng), data)
        fits, spent = [*fits, fit], spent + took
    return max(fits, key=lambda fit: fit.best_score_), spent


def halving(estimator, space, data, seconds, seed):
    """It has no time limit, so it is rerun with more candidates until one run takes nine tenths of the time or more."""
    count, took = 3, 0.0
    while took < 0.9 * seconds:
        count = math.ceil(count * min(max(seconds / took, 1.2), 6)) if took else count
        smallest = "exhaust" if count <= 27 else len(data[1]) // 27
        search = HalvingRandomSearchCV(estimator, space, n_candidates=count, min_resources=smallest, refit=False)
        fit, took = timed(search.set_params(random_state=seed, return_train_score=False), data)
    return fit, took


def search(options):
    def ours(estimator, space, data, seconds, seed):
        return timed(BoxwiseSearchCV(estimator, space, budget=seconds, refit=False, random_state=seed), data)

    searches, results = {"boxwise": ours, "randomized": randomized, "halving": halving}, {}
    for seed in range(options.first_seed, options.first_seed + (options.seeds or 3)):
        for task, (estimator, space, (X, y)) in tasks(seed, options.developing).items():
            split = {"train_size": 1000, "random_state": seed, "stratify": y if is_classifier(estimator) else None}
            X, X_held, y, y_held = train_test_split(X, y, **split)
            for name, run in searches.items():
                fit, took = run(estimator, space, (X, y), options.seconds, seed)
                best = clone(estimator).set_params(**clone(fit.best_params_, safe=False))
                scores = cross_val_score(best, X, y, cv=FOLDS).mean(), best.fit(X, y).score(X_held, y_held)
                results.setdefault(task, {}).setdefault(name, []).append((*scores, took))
    print(f"{'cross-validated, held out, seconds':36}" + "".join(f"{name:24}" for name in searches))
    for task, each in results.items():
        print(f"{task:36}" + "".join("{:.4f} {:.4f} {:4.1f}      ".format(*np.mean(r, 0)) for r in each.values()))
    for peer in ("randomized", "halving"):
        leads = np.vstack([np.subtract(each["boxwise"], each[peer]) for each in results.values()])
        for label, lead in zip(("cross-validated", "held out"), leads.T, strict=False):
            print(f"lead over {peer}, {label}: {summary(lead)}; won {sum(lead > 0)}, lost {sum(lead < 0)}")


if __name__ == "__main__":
    comparisons = {run.__name__: run for run in (speed, quality, pruning, search)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=0, help="for search")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each search")
    parser.add_argument("--developing", action="store_true", help="search on other tasks than the published ones")
    parser.add_argument("--cpu", action="store_true", help="count CPU time throughout, for a busy machine")
    options = parser.parse_args()
    if options.cpu:
        time.perf_counter = time.process_time  # the clock of boxwise's budget too
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    comparisons[options.comparison](options)
