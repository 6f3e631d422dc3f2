"""Model outputs for the report: the partial dependence of each parameter, and cross-validated predictions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.analysis.prediction import final_score_model, prediction_interval, uses_curves
from boxwise.history.history import History
from boxwise.maths.numerics import Array, Indices
from boxwise.models.base import Data
from boxwise.spaces import Parameter, TreeSpace

MIN_TRIALS = 6  # needed to estimate an effect

_FOLDS, _MAX_HELD_OUT = 5, 400
_POSITIONS, _MAX_CHOICES = 21, 24  # how many values of one parameter are evaluated
_MAX_SETTINGS, _MAX_PREDICTIONS = 24, 8000  # rows to average over; predictions for all effects together


class Effect(NamedTuple):
    """The predicted value and cost at each of these `settings` of one parameter."""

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


class _MeanFunction(NamedTuple):
    """A model as a function of features, on its own scale."""

    mean: Callable[[Array], Array]
    to_user: Callable[[Array], Array]

    def averaged(self, features: Array, groups: int) -> Array:
        return self.to_user(self.mean(features).reshape(groups, -1).mean(axis=1))


class Fits:
    """Copies what it needs from the context, so the study is not locked during the fits."""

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
            if parameter.categorical:  # a negative feature is a choice that was removed from the space
                active = active[self._features[active, column] >= 0]
            if len(active) == 0 or name == self._price_column:
                continue
            if len(positions := _positions(parameter, self._features[active, column])) == 1:
                continue
            others = active[np.unique(np.linspace(0, (len(active) - 1) // 2, count).astype(int))]
            varied = self._features[np.tile(others, len(positions))]
            varied[:, column] = np.repeat(positions, len(others))
            varied = self._tree.snap(varied) if name in parents else varied  # a parent activates its children
            values = self._data.sign * self._objective.averaged(varied, len(positions))
            costs = None if cost is None else cost.averaged(varied, len(positions))
            effects.append(Effect(name, parameter, parameter.decode(positions), values, costs))
        return effects

    def held_out(self) -> HeldOut:
        """Cross-validation. Each fold's model is fitted afresh, since stored hyperparameters have seen every result."""
        data, count = self._data, len(self._scored)
        size = min(-(-count // _FOLDS), _MAX_HELD_OUT)
        held, intervals = np.random.default_rng(0).permutation(count)[:_MAX_HELD_OUT], []
        for start in range(0, len(held), size):
            fold = held[start : start + size]
            rest = np.setdiff1d(np.arange(count), fold)
            model = self._model.fit(replace(data, features=data.features[rest], values=data.values[rest]), None)
            intervals.append(np.array(prediction_interval(model, data.features[fold], self._history)))
        table = np.hstack(intervals)
        return HeldOut(self._scored[held], table[0], table[1:])

    def _cost(self) -> _MeanFunction | None:
        """Fitted to what trials were charged, even if cost is known, because a stored study has no cost function."""
        paid = self._costs > 0
        if paid.sum() < 2 or np.ptp(self._costs[paid]) <= 1e-6 * self._costs.max():
            return None
        # A price among the features would explain the cost, and hide what drives it.
        layout, mean_cost = self._data.layout, float(self._costs.mean())
        kept = np.array([name != self._price_column for name in layout.names])
        data = Data(self._features[self._costed[paid]] * kept, np.log(self._costs[paid] / mean_cost), layout)
        model = self._cost_model.fit(data, None)
        return _MeanFunction(
            lambda features: model.predict(features * kept).mean, lambda logs: mean_cost * np.exp(logs)
        )


def _objective(context: Context) -> tuple[_MeanFunction | None, Indices]:
    """The model of a finished trial's score, and the trials that it was fitted to, best first."""
    numbers, scores = context.observations.scored()
    if (model := final_score_model(context)) is None:
        return None, numbers
    if uses_curves(context):
        numbers = np.unique(context.runs.readings[0])
        scores = model.predict(context.observations.features[numbers]).mean
    mean = _MeanFunction(lambda features: model.predict(features).mean, model.to_score)
    return mean, numbers[np.argsort(-scores, kind="stable")]


def _whole_costs(context: Context) -> tuple[Indices, Array]:
    """The trials that have a cost, and those costs. An unfinished run counts at its predicted full cost."""
    if context.history.settings.has_steps:
        cost_curve, numbers, levels = context.surrogates.step_costs
        if len(numbers):
            return numbers, levels * cost_curve.work(np.array([context.history.trials[n].steps for n in numbers]))
    return context.observations.costed()


def _positions(parameter: Parameter, tried: Array) -> Array:
    """Positions where the model has data: the range that was tried, or the choices of the best trials."""
    if parameter.categorical:
        return np.sort(list(dict.fromkeys(tried.tolist()))[:_MAX_CHOICES])
    return np.unique(parameter.snap(np.linspace(tried.min(), tried.max(), _POSITIONS)))
