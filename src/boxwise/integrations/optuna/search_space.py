"""The search space of a define-by-run objective, inferred from its trials."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from boxwise.integrations.optuna.costs import PLAN
from boxwise.integrations.parameters import ListAdapter, ParameterAdapter, range_adapter
from boxwise.spaces import Float, Int, Parameter
from boxwise.spaces.conditions import When, infer_condition, satisfies
from boxwise.spaces.parameters import UNSET
from boxwise.values import Params

_RANGE_WINDOW = 8  # trials; a range that changes twice within so many depends on the trial
_PLACEHOLDER: dict[str, Parameter] = {"(none yet)": Float(0, 1)}

Ranges = Mapping[str, BaseDistribution]


def adapter_for(name: str, distribution: BaseDistribution) -> ParameterAdapter:
    if isinstance(distribution, CategoricalDistribution):
        return ListAdapter(name, distribution.choices)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high, is_integer = distribution.low, distribution.high, isinstance(distribution, IntDistribution)
    # Optuna stores an int as a float, and 2**63 - 1 would come back as 2**63, outside its range.
    if is_integer and float(high) > high:
        high = max(int(math.nextafter(high, -math.inf)), low)
    return range_adapter(low, high, is_integer=is_integer, log=distribution.log, step=distribution.step)


def to_stored(distribution: BaseDistribution, value: Any) -> float:
    """Like Optuna's `to_internal_repr`, which gives 1, 1.0 and True the index of whichever is listed first."""
    choices = getattr(distribution, "choices", ())
    return next(
        (index for index, choice in enumerate(choices) if choice is value), distribution.to_internal_repr(value)
    )


def with_planned_choices(trial: FrozenTrial) -> FrozenTrial:
    """The trial with the choices that ran, where Optuna stored an equal one in their place, such as 1 for 1.0."""
    restored = {}
    for name, index in trial.system_attrs.get(PLAN, {}).get("params", {}).items():
        choices = getattr(trial.distributions.get(name), "choices", None)
        if choices and isinstance(choice := choices[int(index)], int | float) and choice == trial.params[name]:
            restored[name] = choice
    if restored:
        trial = copy.copy(trial)
        trial.params = trial.params | restored
    return trial


class InferredSpace:
    """A dynamic parameter, whose range differs between trials, is searched by its position in the range, 0 to 1."""

    def __init__(self) -> None:
        self.ranges: dict[str, BaseDistribution] = {}  # the latest of each
        self.dynamic: set[str] = set()
        self.space = self.wide_space = _PLACEHOLDER  # the wide one also contains every value that has run
        self.is_stale = False
        self._fixed: set[str] = set()
        self._adapters: dict[str, ParameterAdapter] = {}
        self._changes = defaultdict[str, deque[bool]](lambda: deque(maxlen=_RANGE_WINDOW))
        self._when: dict[str, When] = {}  # the conditions that were inferred

    def set_fixed(self, names: Iterable[str]) -> None:
        """These parameters are not searched, so their ranges may grow to hold a fixed value that lies outside."""
        before, self._fixed = self._fixed, set(names)
        self.is_stale |= self._fixed != before

    def observe(self, trial: FrozenTrial) -> None:
        """Set `is_stale` if this trial contradicts the inferred space."""
        for name, distribution in trial.distributions.items():
            is_new = name not in self.ranges
            if is_new or trial.state.is_finished():
                self._observe_range(name, distribution)
                self.is_stale |= is_new or not _is_inside(distribution, trial.params[name])
        if not self.is_stale and (any(self._when.values()) or len(trial.params) < len(self.ranges)):
            params, has_all_params = self.to_boxwise(trial.params, trial.distributions), _has_all_params(trial)
            self.is_stale = any(
                satisfies(when, params) != (name in params)
                for name, when in self._when.items()
                if has_all_params or (name in params and trial.state.is_finished())
            )

    def infer(self, trials: list[FrozenTrial]) -> None:
        """Infer the space again from all the trials."""
        self._adapters = {
            name: ParameterAdapter(Float(0, 1)) if name in self.dynamic else adapter_for(name, distribution)
            for name, distribution in self.ranges.items()
            if name in self.dynamic or not distribution.single()
        }
        ran = [self.to_boxwise(trial.params, trial.distributions) for trial in trials]
        full = [params for params, trial in zip(ran, trials, strict=True) if _has_all_params(trial)]
        space: dict[str, Parameter] = {}
        wide: dict[str, Parameter] = {}
        self._when = {}
        for name, adapter in self._adapters.items():
            active = [params for params in ran if name in params]
            when = infer_condition(active, [params for params in full if name not in params], space)
            self._when |= {} if when is None else {name: when}
            space[name] = adapter.only_when(when or {})
            wide[name] = _widened(space[name], [params[name] for params in active])
            if name in self._fixed:
                space[name] = wide[name]
        self.space, self.wide_space, self.is_stale = space or _PLACEHOLDER, wide or _PLACEHOLDER, False

    def to_boxwise(self, values: Mapping[str, Any], ranges: Ranges) -> Params:
        return {
            name: _position(name, ranges[name], value)
            if name in self.dynamic
            else self._adapters[name].to_internal(value)
            for name, value in values.items()
            if name in self._adapters
        }

    def to_optuna(self, params: Params) -> Params:
        """A position is read in the latest range."""
        return {
            name: value_at(name, self.ranges[name], value)
            if name in self.dynamic
            else self._adapters[name].to_external(value)
            for name, value in params.items()
            if name in self._adapters
        }

    def nearest(self, values: Mapping[str, Any]) -> Params:
        """Fixed values as params of the space. Optuna allows a number outside its range; the nearest one stands in."""
        params = Params()
        for name, value in self.to_boxwise(values, self.ranges).items():
            if (nearest := nearest_value(self.space[name], value)) is not UNSET:
                params[name] = nearest
        return params

    def from_earlier(self, values: Mapping[str, Any]) -> Params:
        """The params of an earlier study's trial. Its value of a dynamic parameter has no known position."""
        return self.to_boxwise({name: value for name, value in values.items() if name not in self.dynamic}, {})

    def with_constants(self, params: Params) -> Params:
        """What the objective would see, for the user's functions of params."""
        singles = (name for name in self.ranges if name not in self._adapters)
        return {name: value_at(name, self.ranges[name], 0.0) for name in singles} | self.to_optuna(params)

    def _observe_range(self, name: str, distribution: BaseDistribution) -> None:
        has_changed = distribution != self.ranges.get(name, distribution)
        self.ranges[name] = distribution
        self._changes[name].append(has_changed)
        if has_changed and name not in self.dynamic:
            self.is_stale = True
            if sum(self._changes[name]) > 1 and not isinstance(distribution, CategoricalDistribution):
                self.dynamic.add(name)


def nearest_value(parameter: Parameter, value: Any) -> Any:
    """UNSET if the parameter lists its values, and this is not one of them."""
    if parameter.contains(value):
        return parameter.check("", value)
    if isinstance(parameter, Float | Int):
        return parameter.decode(parameter.snap(parameter.encode_any([value]).clip(0, 1)))[0]
    return UNSET


def value_at(name: str, distribution: BaseDistribution, position: float) -> Any:
    adapter = adapter_for(name, distribution)
    return adapter.to_external(adapter.parameter.decode(np.array([position]))[0])


def _position(name: str, distribution: BaseDistribution, value: Any) -> float:
    if distribution.single() or not _is_inside(distribution, value):
        return 0.5
    return float(adapter_for(name, distribution).parameter.encode([value])[0].clip(0, 1))


def _is_inside(distribution: Any, value: Any) -> bool:
    """An enqueued value may lie outside its range."""
    return isinstance(distribution, CategoricalDistribution) or bool(distribution.low <= value <= distribution.high)


def _has_all_params(trial: FrozenTrial) -> bool:
    """Whether it got as far as asking for all of its parameters."""
    return trial.state == TrialState.COMPLETE or (trial.state == TrialState.PRUNED and bool(trial.intermediate_values))


def _widened(parameter: Parameter, values: list[Any]) -> Parameter:
    if isinstance(parameter, Float | Int):
        with suppress(TypeError, ValueError):  # values of another kind stay outside
            low, high = min([parameter.low, *values]), max([parameter.high, *values])
            if (low, high) != (parameter.low, parameter.high):
                return type(parameter)(low, high, log=parameter.log and low > 0, when=parameter.when)
    return parameter
