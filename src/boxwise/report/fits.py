"""Model outputs for the report: the partial dependence of each parameter, and cross-validated predictions."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.analysis.prediction import final_score_model, prediction_interval, uses_curves
from boxwise.history.history import History
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import Data, GaussianPrediction
from boxwise.spaces import Parameter, TreeSpace
from boxwise.spaces.where import Where

MIN_TRIALS = 6  # needed to estimate an effect

_FOLDS, _MAX_HELD_OUT = 5, 400
_POSITIONS, _MAX_CHOICES = 21, 24  # how many values of one parameter are evaluated
_MAX_SETTINGS, _MAX_PREDICTIONS = 24, 8000  # rows to average over; predictions for all effects together
_PAIR_POSITIONS, _PAIR_SETTINGS = 11, 6  # the same, for two parameters
_MIN_ALLOWED = 0.2  # of their grid; if `where` allows less, the two are tied together
_SIGMAS = 3.0  # an effect is clear if it is this many times the model's standard deviation, and not negligible
_NEGLIGIBLE = 0.1  # of the standard deviation of the predictions for the trials


class Effect(NamedTuple):
    """The predicted value and cost at each of these `settings` of one parameter."""

    name: str
    parameter: Parameter
    settings: list[Any]
    values: Array
    costs: Array | None
    is_clear: bool  # it is larger than the model's uncertainty
    positions: Array  # of the settings, as features

    @property
    def size(self) -> float:
        return float(np.ptp(np.clip(self.values, -1e300, 1e300)))


class Interaction(NamedTuple):
    """The predicted value on a grid, with a row for each setting of `up` and a column for each of `across`."""

    across: Effect
    up: Effect
    values: Array  # NaN where the formulas of `where` allow nothing
    size: float  # the standard deviation of what is left after the two parameters' own effects
    share: float  # the same, as a share of the variance
    is_clear: bool


class HeldOut(NamedTuple):
    """For these trials, a prediction in the user's units and the two ends of its 80% interval."""

    numbers: Indices
    predicted: Array
    ends: Array


class _MeanFunction(NamedTuple):
    """A model as a function of features, on its own scale."""

    predict: Callable[[Array], GaussianPrediction]
    to_user: Callable[[Array], Array]


class Fits:
    """Copies what it needs from the context, so the study is not locked during the fits."""

    def __init__(self, context: Context, history: History) -> None:
        self._history, observations = history, context.observations
        self._model, self._cost_model = context.surrogates.model, context.surrogates.cost_model
        self._features, self._params = observations.features.copy(), [trial.params for trial in history.trials]
        self._scored, scores = observations.scored()
        layout = history.space.layout
        self._data = Data(self._features[self._scored], scores, layout, sign=history.sign, seed=history.settings.seed)
        self._first_objective: tuple[_MeanFunction | None, Indices] | None = _objective(context)
        self._costed, self._costs = _whole_costs(context)
        self._price_column = history.settings.cost_column
        # A pool seldom has rows that differ in one column alone, so its columns are varied as if they were ranges.
        self._tree = TreeSpace(history.space.parameters)
        formulas = history.settings.where if isinstance(history.space, TreeSpace) else None
        self._region = Where(formulas, self._tree).region({}) if formulas else None
        self.follows_where = self._region is not None

    def about(self, values: Array, sign: float) -> "Fits":
        """The same for another objective, given its values by trial number. Call it before any property is cached."""
        fits, scored = copy(self), self._scored[~np.isnan(values[self._scored])]
        fits._scored, fits._first_objective = scored, None
        fits._data = replace(self._data, features=self._features[scored], values=sign * values[scored], sign=sign)
        return fits

    def effects(self) -> list[Effect]:
        """Partial dependence, with the other parameters as they were in the better half of the trials."""
        objective, ranked = self._objective
        if objective is None or len(ranked) < MIN_TRIALS:
            return []
        count = int(np.clip(_MAX_PREDICTIONS // (_POSITIONS * len(self._tree.parameters)), 1, _MAX_SETTINGS))
        effects, cost = [], self._cost()
        for column, (name, parameter) in enumerate(self._tree.parameters.items()):
            if len(active := self._having(name, ranked)) == 0 or name == self._price_column:
                continue
            if len(positions := _positions(parameter, self._features[active, column])) == 1:
                continue
            varied = self._varied(active, count, {name: positions})
            if (allowed := self._allowed(varied, len(positions))).sum() < 2:
                continue
            varied, positions = varied[np.repeat(allowed, len(varied) // len(positions))], positions[allowed]
            prediction = objective.predict(varied)
            means = _average(prediction.mean, len(positions))
            values = self._data.sign * objective.to_user(means)
            costs = None if cost is None else cost.to_user(_average(cost.predict(varied).mean, len(positions)))
            is_clear = self._is_clear(means, prediction)
            effects.append(Effect(name, parameter, parameter.decode(positions), values, costs, is_clear, positions))
        return effects

    def interaction(self, one: Effect, other: Effect) -> Interaction | None:
        """Partial dependence on both. None if too few trials have both, or one decides whether the other is used."""
        objective, ranked = self._objective
        active = self._having(one.name, self._having(other.name, ranked))
        is_nested = self._depends(one.name, other.name) or self._depends(other.name, one.name)
        if objective is None or len(active) < MIN_TRIALS or is_nested:
            return None
        across, up = (_coarser(effect) for effect in sorted((one, other), key=self._column))
        x, y = np.meshgrid(across.positions, up.positions)
        varied = self._varied(active, _PAIR_SETTINGS, {across.name: x.ravel(), up.name: y.ravel()})
        if (allowed := self._allowed(varied, x.size).reshape(x.shape)).mean() < _MIN_ALLOWED:
            return None
        prediction = objective.predict(varied)
        # Averaged in the user's units: effects that add up there do not add up on the model's scale.
        scores = np.clip(objective.to_user(prediction.mean), -1e150, 1e150)
        values = self._data.sign * _average(scores, x.size).reshape(x.shape)
        rest, variance = _beyond_additive(values, allowed), values[allowed].var()
        share = float(rest.var() / variance) if variance > 0 else 0.0
        is_clear = self._is_clear(_average(prediction.mean, x.size)[allowed.ravel()], prediction)
        return Interaction(across, up, np.where(allowed, values, np.nan), float(rest.std()), share, is_clear)

    def _allowed(self, varied: Array, groups: int) -> Mask:
        """For each position, whether the formulas of `where` allow it with any of the other settings."""
        if self._region is None:
            return np.ones(groups, dtype=bool)
        return _average(self._region.passes(varied).astype(float), groups) > 0

    @cached_property
    def _objective(self) -> tuple[_MeanFunction | None, Indices]:
        if self._first_objective is not None:
            return self._first_objective
        ranked = self._scored[np.argsort(-self._data.values, kind="stable")]
        if len(ranked) < MIN_TRIALS or np.ptp(self._data.values) == 0:
            return None, ranked
        posterior = self._model.fit(self._data, None)
        return _MeanFunction(posterior.predict, posterior.to_score), ranked

    @cached_property
    def _spread(self) -> float:
        objective, ranked = self._objective
        return (
            float(objective.predict(self._features[ranked[:: 1 + len(ranked) // 200]]).mean.std()) if objective else 0.0
        )

    def _is_clear(self, means: Array, prediction: GaussianPrediction) -> bool:
        return bool(np.ptp(means) > max(_SIGMAS * float(np.median(prediction.sd)), _NEGLIGIBLE * self._spread))

    def _column(self, effect: Effect) -> int:
        return self._tree.layout.names.index(effect.name)

    def _having(self, name: str, numbers: Indices) -> Indices:
        """Those of these trials that have the parameter."""
        inactive = [number for number in self._incomplete if name not in self._params[number]]
        active = numbers[~np.isin(numbers, inactive)]
        if self._tree.parameters[name].categorical:  # a negative feature is a choice that was removed from the space
            active = active[self._features[active, self._tree.layout.names.index(name)] >= 0]
        return active

    @cached_property
    def _incomplete(self) -> list[int]:
        names = self._tree.parameters.keys()
        return [number for number, params in enumerate(self._params) if not names <= params.keys()]

    def _depends(self, name: str, ancestor: str) -> bool:
        parents = self._tree.parameters[name].when or ()
        return any(parent == ancestor or self._depends(parent, ancestor) for parent in parents)

    def _varied(self, ranked: Indices, count: int, positions: dict[str, Array]) -> Array:
        """For each position in turn, the features of up to `count` of the better half, moved to that position."""
        others = ranked[np.unique(np.linspace(0, (len(ranked) - 1) // 2, count).astype(int))]
        varied = self._features[np.tile(others, len(next(iter(positions.values()))))]
        columns = np.array([self._tree.layout.names.index(name) for name in positions])
        varied[:, columns] = np.repeat(np.column_stack(list(positions.values())), len(others), axis=0)
        if self._region is not None:  # in a mixture, one share cannot change alone
            return self._region.vary(varied, columns, varied[:, columns])
        has_children = any(positions.keys() & (one.when or {}).keys() for one in self._tree.parameters.values())
        return self._tree.snap(varied) if has_children else varied  # a parent activates its children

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
        return _MeanFunction(lambda features: model.predict(features * kept), lambda logs: mean_cost * np.exp(logs))


def _objective(context: Context) -> tuple[_MeanFunction | None, Indices]:
    """The model of a finished trial's score, and the trials that it was fitted to, best first."""
    numbers, scores = context.observations.scored()
    if (model := final_score_model(context)) is None:
        return None, numbers
    if uses_curves(context):
        numbers = np.unique(context.runs.readings[0])
        scores = model.predict(context.observations.features[numbers]).mean
    return _MeanFunction(model.predict, model.to_score), numbers[np.argsort(-scores, kind="stable")]


def _average(values: Array, groups: int) -> Array:
    averages: Array = values.reshape(groups, -1).mean(axis=1)
    return averages


def _beyond_additive(values: Array, allowed: Mask) -> Array:
    """What is left of the allowed cells after the best fit of one term for each row and one for each column."""
    terms = np.hstack([np.eye(size)[places] for size, places in zip(values.shape, np.nonzero(allowed), strict=True)])
    centred = values[allowed] - values[allowed].mean()
    rest: Array = centred - terms @ np.linalg.lstsq(terms, centred, rcond=None)[0]
    return rest


def _coarser(effect: Effect) -> Effect:
    """With fewer settings of an ordered parameter, since a grid has the square of their number."""
    if effect.parameter.categorical or len(effect.settings) <= _PAIR_POSITIONS:
        return effect
    kept = np.linspace(0, len(effect.settings) - 1, _PAIR_POSITIONS).round().astype(int)
    settings = [effect.settings[place] for place in kept]
    return effect._replace(settings=settings, values=effect.values[kept], costs=None, positions=effect.positions[kept])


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
