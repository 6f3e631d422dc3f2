"""RandomizedSearchCV's `param_distributions` as a space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwise.errors import InputError, one_of
from boxwise.integrations.parameters import ListAdapter, ParameterAdapter, QuantileAdapter, range_adapter
from boxwise.spaces import Choice, Parameter
from boxwise.values import Params, finite_number, to_builtin

_BRANCH = "(dict)"  # the name of the parameter that chooses among several dicts
_MARGIN = 1e-6  # the probability that is left out at each end of a continuous range
_DRAWS = 1000  # from a distribution that can only be sampled
_MAX_CHOICES = 100  # distinct draws to keep, unless they are numbers


class Distributions:
    """A list of dicts becomes a choice between them, with each dict's parameters conditional on it.

    `baseline` is the params that stand for `todays` settings, which may lie outside the space.
    """

    def __init__(self, given: Any, todays: Params | None = None) -> None:
        dicts = [given] if isinstance(given, Mapping) else given
        if not isinstance(dicts, Sequence) or not dicts or not all(isinstance(one, Mapping) for one in dicts):
            raise InputError(
                f"space is {given!r:.60}; give a dict such as {{'C': bw.Float(0.01, 100, log=True)}}, or a list of them"
            )
        self._branches = [{name: _adapter_for(name, values) for name, values in one.items()} for one in dicts]
        self.space: dict[str, Parameter] = {}
        self.adapters: dict[str, ParameterAdapter] = {}
        for branch, adapters in enumerate(self._branches):
            parents = {parent for adapter in adapters.values() for parent in adapter.parameter.when or {}}
            for name, adapter in adapters.items():
                is_varied = adapter.parameter.levels > 1 or not _fits({name: adapter}, todays or {})
                if is_varied or adapter.parameter.when or name in parents:
                    self.adapters[self._name(branch, name)] = adapter
                    self.space[self._name(branch, name)] = adapter.only_when(self._condition(branch, name))
        if len(dicts) > 1 or not self.space:
            self.space[_BRANCH] = Choice(range(len(dicts)))
        self.baseline = None if todays is None else self.to_params(todays)

    def to_params(self, todays: Params) -> Params:
        """The params that stand for an estimator's settings, which may lie outside the space."""
        branch = next((index for index, adapters in enumerate(self._branches) if _fits(adapters, todays)), 0)
        adapters = self._branches[branch]
        params = {
            self._name(branch, name): adapters[name].to_baseline(todays[name]) for name in todays if name in adapters
        }
        return {name: value for name, value in (params | {_BRANCH: branch}).items() if name in self.space}

    def candidate(self, params: Params) -> Params:
        """What to pass to `set_params`."""
        branch, candidate = params.get(_BRANCH, 0), Params()
        for name, adapter in self._branches[branch].items():
            if (internal := self._name(branch, name)) not in self.space:
                candidate[name] = adapter.to_external(adapter.parameter.decode(np.zeros(1))[0])
            elif internal in params:
                candidate[name] = adapter.to_external(params[internal])
        return candidate

    def _name(self, branch: int, name: str) -> str:
        return name if len(self._branches) == 1 else f"{name} [{branch}]"

    def _condition(self, branch: int, name: str) -> Params:
        adapters = self._branches[branch]
        when: Params = {_BRANCH: branch} if len(self._branches) > 1 else {}
        for parent, wanted in (adapters[name].parameter.when or {}).items():
            if parent not in adapters:
                remedy = one_of(parent, adapters)
                raise InputError(f"{name!r} depends on {parent!r}, which is not a parameter; {remedy}")
            internal = adapters[parent].to_internal(wanted)
            if internal is wanted and isinstance(wanted, list | tuple | set | range):
                internal = [adapters[parent].to_internal(one) for one in wanted]
            when[self._name(branch, parent)] = internal
        return when


def _fits(adapters: Mapping[str, ParameterAdapter], settings: Params) -> bool:
    return all(one.parameter.contains(one.to_baseline(settings[n])) for n, one in adapters.items() if n in settings)


class _OpenRange(ParameterAdapter):
    """SciPy never draws the ends of a continuous range, and estimators may refuse them, as SVC does C=0."""

    def __init__(self, parameter: Parameter, distribution: Any) -> None:
        super().__init__(parameter)
        self._lowest, self._highest = distribution.ppf([_MARGIN, 1 - _MARGIN]).tolist()

    def to_external(self, value: Any) -> Any:
        return min(max(value, self._lowest), self._highest)


def _sampled(name: str, distribution: Any) -> ParameterAdapter:
    """Approximate the distribution by a fixed sample. Numbers are sorted, so they act as its quantiles."""
    random_state = np.random.RandomState(0)  # the type that scikit-learn passes
    draws = [distribution.rvs(random_state=random_state) for _ in range(_DRAWS)]
    distinct = list({repr(draw): draw for draw in draws}.values())
    are_numbers = all(np.isscalar(draw) and finite_number(draw) is not None for draw in distinct)
    return ListAdapter(name, distinct if are_numbers else distinct[:_MAX_CHOICES])


def _adapter_for(name: str, given: Any) -> ParameterAdapter:
    if isinstance(given, Parameter):
        return ParameterAdapter(given)
    if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str):
        return ListAdapter(name, given)
    family = getattr(given, "dist", given)
    # rv_discrete(values=...), which has `xk`, may list fractions. Quantiles would round them.
    if hasattr(given, "rvs") and (not hasattr(given, "ppf") or hasattr(family, "xk")):
        return _sampled(name, given)
    if not hasattr(given, "ppf"):
        raise InputError(
            f"parameter {name!r} is {given!r:.60}; give a list, a SciPy distribution such as loguniform(0.01, 100), "
            "or a bw.Float, bw.Int, bw.Ordinal or bw.Choice"
        )
    kind = getattr(family, "name", None)
    if kind not in ("uniform", "loguniform", "reciprocal", "randint"):
        return QuantileAdapter(given)
    low, high = to_builtin(given.support())
    if not low <= high:
        raise InputError(f"parameter {name!r} is {kind}{given.args}, which has no values; check its arguments")
    adapter = range_adapter(low, high, is_integer=kind == "randint", log=kind in ("loguniform", "reciprocal"))
    return adapter if kind == "randint" else _OpenRange(adapter.parameter, given)
