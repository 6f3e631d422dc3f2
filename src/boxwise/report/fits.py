"""What the study's models say about each parameter, and about results that they have not seen."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.analysis.prediction import prediction_interval
from boxwise.history.history import History
from boxwise.maths.numerics import Array, Indices
from boxwise.models.base import Data
from boxwise.spaces import Parameter, TreeSpace

MIN_TRIALS = 6  # from which to tell an effect

_FOLDS, _MAX_HELD_OUT = 5, 400
_POSITIONS, _MAX_CHOICES = 21, 24  # at which one parameter is tried
_MAX_SETTINGS, _MAX_PREDICTIONS = 24, 8000  # of the other parameters, and for all effects together


class Effect(NamedTuple):
    """The predicted value and cost as one parameter goes through `settings`."""

    name: str
    parameter: Parameter
    settings: list[Any]
    values: Array
    costs: Array | None


class HeldOut(NamedTuple):
    """For these trials, a prediction in the user's units and the two ends of its 80% interval."""

    numbers: Indices
    predicted: Array
    ends: Array


class _Surface(NamedTuple):
    """A model as a function of features, on its own scale."""

    mean: Callable[[Array], Array]
    to_user: Callable[[Array], Array]

    def averaged(self, features: Array, groups: int) -> Array:
        return self.to_user(self.mean(features).reshape(groups, -1).mean(axis=1))


class Fits:
    """It copies what it needs from the context, so the study need not wait while these are worked out."""

    def __init__(self, context: Context, history: History) -> None:
        self._history, observations = history, context.observations
        self._model, self._cost_model = context.surrogates.model, context.surrogates.cost_model
        self._features, self._params = observations.features.copy(), [trial.params for trial in history.trials]
        self._scored, scores = observations.scored()
        layout = history.space.layout
        self._data = Data(self._features[self._scored], scores, layout, sign=history.sign, seed=history.settings.seed)
        self._objective, self._ranked = _objective(context)
        self._costed, self._costs = _whole_costs(context)
        self._price_column = history.settings.cost_column
        # A pool seldom has rows that differ in one column alone, so its columns are varied as if they were ranges.
        self._tree = TreeSpace(history.space.parameters)

    def effects(self) -> list[Effect]:
        """Partial dependence, with the other parameters as they were in the better half of the trials."""
        if self._objective is None or len(self._ranked) < MIN_TRIALS:
            return []
        count = int(np.clip(_MAX_PREDICTIONS // (_POSITIONS * len(self._tree.parameters)), 1, _MAX_SETTINGS))
        effects, cost, names = [], self._cost(), self._tree.parameters.keys()
        parents = {parent for parameter in self._tree.parameters.values() for parent in parameter.when or ()}
        incomplete = [(number, params) for number, params in enumerate(self._params) if not names <= params.keys()]
        for column, (name, parameter) in enumerate(self._tree.parameters.items()):
            inactive = [number for number, params in incomplete if name not in params]
            active = self._ranked[~np.isin(self._ranked, inactive)]
            active = (
                active[self._features[active, column] >= 0] if parameter.categorical else active
            )  # a dropped choice
            if len(active) == 0 or name == self._price_column:
                continue
            if len(positions := _positions(parameter, self._features[active, column])) == 1:
                continue
            others = active[np.unique(np.linspace(0, (len(active) - 1) // 2, count).astype(int))]
            varied = self._features[np.tile(others, len(positions))]
            varied[:, column] = np.repeat(positions, len(others))
            varied = self._tree.snap(varied) if name in parents else varied  # which turns others on or off
            values = self._data.sign * self._objective.averaged(varied, len(positions))
            costs = None if cost is None else cost.averaged(varied, len(positions))
            effects.append(Effect(name, parameter, parameter.decode(positions), values, costs))
        return effects

    def held_out(self) -> HeldOut:
        """Cross-validation. Each fold's model is fitted afresh, since stored hyperparameters have seen every result."""
        data, count = self._data, len(self._scored)
        size = min(-(-count // _FOLDS), _MAX_HELD_OUT)
        held, beliefs = np.random.default_rng(0).permutation(count)[:_MAX_HELD_OUT], []
        for start in range(0, len(held), size):
            fold = held[start : start + size]
            rest = np.setdiff1d(np.arange(count), fold)
            model = self._model.fit(replace(data, features=data.features[rest], values=data.values[rest]), None)
            beliefs.append(np.array(prediction_interval(model, data.features[fold], self._history)))
        table = np.hstack(beliefs)
        return HeldOut(self._scored[held], table[0], table[1:])

    def _cost(self) -> _Surface | None:
        """Fitted to what trials were charged, even where cost is known: a stored study has no cost function."""
        paid = self._costs > 0
        if paid.sum() < 2 or np.ptp(self._costs[paid]) <= 1e-6 * self._costs.max():
            return None
        # A price among the features would explain the cost, and hide what drives it.
        layout, usual = self._data.layout, float(self._costs.mean())
        kept = np.array([name != self._price_column for name in layout.names])
        data = Data(self._features[self._costed[paid]] * kept, np.log(self._costs[paid] / usual), layout)
        model = self._cost_model.fit(data, None)
        return _Surface(lambda features: model.predict(features * kept).mean, lambda logs: usual * np.exp(logs))


def _objective(context: Context) -> tuple[_Surface | None, Indices]:
    """The score at the end of a trial, and the trials that it was learned from, best first."""
    if context.is_multistage and context.history.settings.steps and context.runs.has_model:
        curves = context.runs.posterior  # few runs finish, so most of what is known is in the paused ones

        def at_the_end(features: Array) -> Array:
            return curves.predict(np.column_stack([features, np.tile([1.0, -1.0], (len(features), 1))])).mean

        numbers = np.unique(context.runs.readings[0])
        ranks = np.argsort(-at_the_end(context.observations.features[numbers]))
        return _Surface(at_the_end, partial(curves.warps.to_score, curves.warp)), numbers[ranks]
    numbers, scores = context.observations.scored()
    if not context.has_model:
        return None, numbers
    posterior = context.without_fantasies().objective
    surface = _Surface(lambda features: posterior.predict(features).mean, posterior.to_score)
    return surface, numbers[np.argsort(-scores, kind="stable")]


def _whole_costs(context: Context) -> tuple[Indices, Array]:
    """A run that has not finished counts at what it would cost in all."""
    if context.history.settings.has_steps:
        cost_curve, numbers, levels = context.surrogates.step_costs
        if len(numbers):
            return numbers, levels * cost_curve.work(np.array([context.history.trials[n].steps for n in numbers]))
    return context.observations.costed()


def _positions(parameter: Parameter, tried: Array) -> Array:
    """Where the model has evidence: over the range that was tried, or at the choices of the best trials."""
    if parameter.categorical:
        return np.sort(list(dict.fromkeys(tried.tolist()))[:_MAX_CHOICES])
    return np.unique(parameter.snap(np.linspace(tried.min(), tried.max(), _POSITIONS)))
