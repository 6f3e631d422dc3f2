"""What the study's models say about each parameter, and about results that they have not seen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boxwise.inference.context import Context
from boxwise.maths.numerics import Array, Indices
from boxwise.models.base import Data, Predictor
from boxwise.spaces import Parameter, Tree

FOLDS = 5
_MOST_HELD_OUT = 400
_EIGHTY_PERCENT = 1.2816  # standard deviations
_POSITIONS, _MOST_CHOICES = 21, 24  # at which one parameter is tried
_MOST_SETTINGS, _MOST_PREDICTIONS = 24, 8000  # of the other parameters, and for all effects together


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


class Fits:
    """It copies what it needs from the context, so the study need not wait while these are worked out."""

    def __init__(self, context: Context) -> None:
        history, observations = context.history, context.observations
        self._model, self._cost_model = context.beliefs.model, context.beliefs.cost_model
        self._objective = context.on_results_alone().objective
        self._features, self._scores = observations.features.copy(), observations.scores.copy()
        self._params = [trial.params for trial in history.trials]
        self._scored, scores = observations.scored()
        self._costed, self._costs = observations.costed()
        layout = history.space.layout
        self._data = Data(self._features[self._scored], scores, layout, sign=history.sign, seed=history.settings.seed)
        # A pool seldom has rows that differ in one column alone, so its columns are varied as if they were ranges.
        self._tree = Tree(history.space.parameters)

    def effects(self) -> list[Effect]:
        """Partial dependence, with the other parameters as they were in the better half of the trials."""
        ranked = np.argsort(-self._scores, kind="stable")[: np.count_nonzero(~np.isnan(self._scores))]
        count = int(np.clip(_MOST_PREDICTIONS // (_POSITIONS * len(self._tree.parameters)), 1, _MOST_SETTINGS))
        effects, log_cost = [], self._log_cost()
        for column, (name, parameter) in enumerate(self._tree.parameters.items()):
            active = ranked[[name in self._params[number] for number in ranked.tolist()]]
            active = active[self._features[active, column] >= 0] if parameter.nominal else active  # a dropped choice
            if len(active) == 0 or parameter.levels == 1:
                continue
            others = active[np.unique(np.linspace(0, (len(active) - 1) // 2, count).astype(int))]
            positions = _positions(parameter, self._features[active, column])
            varied = self._features[np.tile(others, len(positions))]
            varied[:, column] = np.repeat(positions, len(others))
            varied = self._tree.snap(varied)
            values = self._data.sign * self._objective.to_score(_mean(self._objective, varied, len(positions)))
            costs = None if log_cost is None else self._costs.mean() * np.exp(_mean(log_cost, varied, len(positions)))
            effects.append(Effect(name, parameter, parameter.decode(positions), values, costs))
        return effects

    def held_out(self) -> HeldOut:
        """Cross-validation. Each fold's model is fitted afresh, since stored hyperparameters have seen every result."""
        data = self._data
        results = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(self._scores[self._scored])))
        size = min(-(-len(results) // FOLDS), _MOST_HELD_OUT)
        held, beliefs = results[:_MOST_HELD_OUT], []
        for start in range(0, len(held), size):
            fold = held[start : start + size]
            rest = np.setdiff1d(np.arange(len(data.values)), fold)
            model = self._model.fit(replace(data, features=data.features[rest], values=data.values[rest]), None)
            belief = model.predict(data.features[fold])
            reach = _EIGHTY_PERCENT * np.sqrt(belief.sd**2 + getattr(model, "noise_variance", 0.0))
            beliefs.append([data.sign * model.to_score(belief.mean + side * reach) for side in (0, -1, 1)])
        table = np.hstack(beliefs)
        return HeldOut(self._scored[held], table[0], np.sort(table[1:], axis=0))

    def _log_cost(self) -> Predictor | None:
        """Fitted to what trials were charged, even where cost is known: a stored study has no cost function."""
        paid = self._costs > 0
        if paid.sum() < 2 or np.ptp(self._costs[paid]) <= 1e-9 * self._costs.max():
            return None
        logs = np.log(self._costs[paid] / self._costs.mean())
        return self._cost_model.fit(Data(self._features[self._costed[paid]], logs, self._data.layout), None)


def _mean(model: Predictor, features: Array, groups: int) -> Array:
    means: Array = model.predict(features).mean.reshape(groups, -1).mean(axis=1)
    return means


def _positions(parameter: Parameter, tried: Array) -> Array:
    """Where the model has evidence: over the range that was tried, or at the choices of the best trials."""
    if parameter.nominal:
        return np.sort(list(dict.fromkeys(tried.tolist()))[:_MOST_CHOICES])
    return np.unique(parameter.snap(np.linspace(tried.min(), tried.max(), _POSITIONS)))
