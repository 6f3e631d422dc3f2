"""Every tuner behind one interface. All minimise over a dict of boxwise parameters, whose `cheap` values are the hint.

    tuner = TUNERS[name](space, seed, budget)
    params = tuner.ask()           # None when it has nothing more to try
    tuner.tell(loss, cost, ran)    # `ran` is the params that ran, if they are not those suggested

Each library is imported by its adapter, so only those that are run need to be installed.
"""

import logging
import tempfile
import warnings
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import boxwise as bw


class Budget(NamedTuple):
    size: float | None
    trials: float  # about how many random trials it buys
    timed: bool = False  # whether it is wall time, rather than a sum of reported costs


def silence():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


class Boxwise:
    def __init__(self, space, seed, budget, **settings):
        self.timed = budget.timed
        size = timedelta(seconds=budget.size) if budget.timed else budget.size
        self.study = bw.Study(space, seed=seed, budget=size, **settings)

    def ask(self):
        self.trial = self.study.ask()
        return self.trial and self.trial.params

    def tell(self, loss, cost, ran=None):
        self.study.tell(self.trial, loss, None if self.timed else cost, params=ran)


def is_listed(parameter):
    return isinstance(parameter, bw.Ordinal | bw.Choice)


def to_point(space, params):
    """Peers see a list as its positions, which keeps an ordinal's order."""
    return {name: space[name].values.index(v) if is_listed(space[name]) else v for name, v in params.items()}


def to_params(space, point):
    return {name: p.values[point[name]] if is_listed(p) else p.check(name, point[name]) for name, p in space.items()}


def translate(space, choice, whole, real):
    """The space in a peer's terms, given its makers of each kind of parameter."""

    def domain(name, p):
        if isinstance(p, bw.Choice):
            return choice(name, list(range(len(p.values))))
        if isinstance(p, bw.Ordinal):
            return whole(name, 0, len(p.values) - 1, False)
        return (whole if isinstance(p, bw.Int) else real)(name, p.low, p.high, p.log)

    return {name: domain(name, p) for name, p in space.items()}


class Optuna:
    def __init__(self, sampler, space, seed, budget):
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        self.space, self.trials = space, optuna.trial
        self.domains = translate(
            space,
            lambda _, choices: CategoricalDistribution(choices),
            lambda _, low, high, log: IntDistribution(low, high, log=log),
            lambda _, low, high, log: FloatDistribution(low, high, log=log),
        )
        self.study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))

    def ask(self):
        self.trial = self.study.ask(self.domains)
        return to_params(self.space, self.trial.params)

    def tell(self, loss, cost, ran=None):
        if ran is None:
            self.study.tell(self.trial, loss)
        else:  # samplers ignore a failed trial, so they learn only what ran
            self.study.tell(self.trial, state=self.trials.TrialState.FAIL)
            point = to_point(self.space, ran)
            self.study.add_trial(self.trials.create_trial(params=point, distributions=self.domains, value=loss))


class Flaml:
    """Driven as `flaml.tune.run` drives it. It cannot be told that other params ran."""

    ATTEMPTS = 100  # a searcher may pass its turn

    def __init__(self, searcher, space, seed, budget):
        import flaml
        from flaml import tune

        self.space, self.number = space, 0
        self.cost_name = "time_total_s" if budget.timed else "cost"
        domains = translate(
            space,
            lambda _, choices: tune.choice(choices),
            lambda _, low, high, log: (tune.lograndint if log else tune.randint)(low, high + 1),
            lambda _, low, high, log: (tune.loguniform if log else tune.uniform)(low, high),
        )
        hint = to_point(space, {name: p.cheap for name, p in space.items() if p.cheap is not None})
        limit = {"time_budget_s": budget.size} if budget.timed else {"cost_attr": "cost", "cost_budget": budget.size}
        self.searcher = getattr(flaml, searcher)(
            metric="loss", mode="min", space=domains, low_cost_partial_config=hint, num_samples=-1, seed=seed, **limit
        )

    def ask(self):
        for _ in range(self.ATTEMPTS):
            self.number += 1
            self.point = self.searcher.suggest(str(self.number))
            if self.point is not None:
                return to_params(self.space, self.point)
        return None

    def tell(self, loss, cost, ran=None):
        result = {"loss": loss, self.cost_name: cost, "training_iteration": 0, "config": self.point}
        result |= {f"config/{name}": value for name, value in self.point.items()}
        self.searcher.on_trial_result(str(self.number), result)
        self.searcher.on_trial_complete(str(self.number), result)


class Smac:
    """Told how many trials the budget buys, since its default of 100 would spend a short run on the initial design."""

    def __init__(self, space, seed, budget):
        from ConfigSpace import Categorical, ConfigurationSpace, Float, Integer
        from smac import HyperparameterOptimizationFacade, Scenario

        self.space, self.domains = space, ConfigurationSpace(seed=seed)
        domains = translate(
            space,
            Categorical,
            lambda name, low, high, log: Integer(name, (low, high), log=log),
            lambda name, low, high, log: Float(name, (low, high), log=log),
        )
        self.domains.add(list(domains.values()))
        self.folder = tempfile.TemporaryDirectory()
        scenario = Scenario(
            self.domains,
            deterministic=True,
            n_trials=max(round(budget.trials), 1),
            seed=seed,
            output_directory=Path(self.folder.name),
        )
        self.facade = HyperparameterOptimizationFacade(scenario, overwrite=True, logging_level=False)

    def ask(self):
        from smac.main.exceptions import ConfigurationSpaceExhaustedException

        try:
            self.trial = self.facade.ask()
        except (StopIteration, ConfigurationSpaceExhaustedException):
            return None
        return to_params(self.space, self.trial.config)

    def tell(self, loss, cost, ran=None):
        from ConfigSpace import Configuration
        from smac.runhistory import TrialInfo, TrialValue

        value = TrialValue(loss, time=cost)
        self.facade.tell(self.trial, value, save=False)
        if ran is not None and ran != to_params(self.space, self.trial.config):  # it waits for its own suggestion too
            moved = Configuration(self.domains, to_point(self.space, ran))
            self.facade.tell(TrialInfo(moved, seed=self.trial.seed), value, save=False)


class Cqr:
    """Syne Tune's conformal quantile regression. Its searcher is called directly, so no backend starts."""

    def __init__(self, space, seed, budget):
        from syne_tune import config_space as cs
        from syne_tune.optimizer.baselines import CQR

        self.space, self.number = space, 0
        domains = translate(
            space,
            lambda _, choices: cs.choice(choices),
            lambda _, low, high, log: (cs.lograndint if log else cs.randint)(low, high),
            lambda _, low, high, log: (cs.loguniform if log else cs.uniform)(low, high),
        )
        self.searcher = CQR(domains, "loss", random_seed=seed).searcher

    def ask(self):
        self.point = self.searcher.suggest()
        return to_params(self.space, self.point)

    def tell(self, loss, cost, ran=None):
        self.number += 1
        self.searcher.on_trial_complete(self.number, self.point if ran is None else to_point(self.space, ran), loss)


class Hebo:
    """Needs an environment of its own: see hebo-requirements.txt."""

    def __init__(self, space, seed, budget):
        import torch
        from hebo.design_space.design_space import DesignSpace
        from hebo.optimizers.hebo import HEBO

        np.random.seed(seed)  # noqa: NPY002  # HEBO uses the global generators after its initial design
        torch.manual_seed(seed)
        domains = translate(
            space,
            lambda _, choices: {"type": "cat", "categories": choices},
            lambda _, low, high, log: {"type": "pow_int" if log else "int", "lb": low, "ub": high},
            lambda _, low, high, log: {"type": "pow" if log else "num", "lb": low, "ub": high},
        )
        design = DesignSpace().parse([{"name": name} | domain for name, domain in domains.items()])
        self.space, self.optimizer = space, HEBO(design, scramble_seed=seed)

    def ask(self):
        self.point = self.optimizer.suggest().to_dict("records")[0]
        for name, p in self.space.items():
            if isinstance(p, bw.Float):  # single precision can put a value just outside its range
                self.point[name] = min(max(self.point[name], p.low), p.high)
            else:
                self.point[name] = round(self.point[name])
        return to_params(self.space, self.point)

    def tell(self, loss, cost, ran=None):
        import pandas as pd

        point = self.point if ran is None else to_point(self.space, ran)
        self.optimizer.observe(pd.DataFrame([point]), np.array([[loss]]))


PEERS = {
    "optuna-tpe": partial(Optuna, "TPESampler"),
    "optuna-gp": partial(Optuna, "GPSampler"),
    "flaml-blendsearch": partial(Flaml, "BlendSearch"),
    "flaml-cfo": partial(Flaml, "CFO"),
    "smac": Smac,
    "syne-tune-cqr": Cqr,
    "hebo": Hebo,
    "random": partial(Optuna, "RandomSampler"),
}
TUNERS = {"boxwise": Boxwise} | PEERS
ONLY_IF_NAMED = {"syne-tune-cqr", "hebo"}  # the peers extra does not install them


def selected(options, tuners=TUNERS):
    return options.tuner or [name for name in tuners if name not in ONLY_IF_NAMED]
