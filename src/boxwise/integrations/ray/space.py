"""Tune's `param_space`, nested to any depth, as a space. A parameter's name is its path, as in "model/depth"."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ray.tune.search import sample
from scipy.stats import norm

from boxwise.errors import InputError, one_of
from boxwise.integrations.parameters import ListAdapter, ParameterAdapter, QuantileAdapter, range_adapter
from boxwise.spaces import Parameter
from boxwise.values import Params


@dataclass(frozen=True)
class _ParameterRef:
    """Marks a parameter's place in the config template. The `options` of a choice may contain more of these."""

    name: str
    adapter: ParameterAdapter
    options: dict[Any, Any]


class ParamSpace:
    """Converts between Tune's nested configs and boxwise's flat params."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.space: dict[str, Parameter] = {}
        self.adapters: dict[str, ParameterAdapter] = {}
        self._keys = set(config)
        template = {key: self._to_template(str(key), value, {}) for key, value in config.items()}
        self._template = {key: value for key, value in template.items() if value is not config[key]}

    def config(self, params: Params, exact: Mapping[str, Any] | None = None) -> Params:
        """The config's entries that contain parameters, with their values filled in. Those of `exact` are kept."""
        given = {} if exact is None else {ref.name: value for ref, value in _read_values(self._template, exact)}
        config: Params = _fill_template(self._template, params, given)
        return config

    def baseline(self, config: Mapping[str, Any]) -> Params:
        """The params that stand for a config that may lie outside the space."""
        values = {ref.name: ref.adapter.to_baseline(value) for ref, value in _read_values(self._template, config)}
        for key in config.keys() - self._keys:
            raise InputError(f"baseline names {key!r}, which is not in the space; {one_of(key, self._keys)}")
        return values

    def params(self, config: Mapping[str, Any]) -> Params:
        return {ref.name: ref.adapter.to_internal(value) for ref, value in _read_values(self._template, config)}

    def _to_template(self, name: str, given: Any, when: Params) -> Any:
        """`given` with each parameter replaced by a reference, or `given` itself if it has no parameter."""
        if isinstance(given, Mapping) and set(given) == {"grid_search"}:
            raise InputError(f"{name!r} is a grid_search, which a searcher cannot use; use tune.choice")
        if isinstance(given, sample.Domain | Parameter):
            adapter = self.adapters[name] = _adapter_for(name, given)
            self.space[name] = adapter.only_when({**when, **(adapter.parameter.when or {})})
            options = {
                label: option
                for index, label in enumerate(adapter.labels if isinstance(adapter, ListAdapter) else [])
                if (option := self._to_template(f"{name}[{index}]", adapter.to_external(label), {name: label}))
                is not adapter.to_external(label)
            }
            return _ParameterRef(name, adapter, options)
        children = {key: self._to_template(f"{name}/{key}", child, when) for key, child in _children(given).items()}
        return given if all(child is given[key] for key, child in children.items()) else _rebuilt(given, children)


def _children(given: Any) -> dict[Any, Any]:
    return dict(given) if isinstance(given, dict) else dict(enumerate(given)) if type(given) in (list, tuple) else {}


def _rebuilt(given: Any, children: dict[Any, Any]) -> Any:
    return children if isinstance(given, dict) else type(given)(children.values())


def _fill_template(template: Any, params: Params, exact: Params) -> Any:
    if isinstance(template, _ParameterRef):
        value = params[template.name]
        if template.options and value in template.options:
            return _fill_template(template.options[value], params, exact)
        return exact[template.name] if template.name in exact else template.adapter.to_external(value)
    children = {
        key: _fill_template(child, params, exact)
        for key, child in _children(template).items()
        if not isinstance(child, _ParameterRef) or child.name in params
    }
    return _rebuilt(template, children) if _children(template) else template


def _read_values(template: Any, config: Any) -> Iterator[tuple[_ParameterRef, Any]]:
    if not isinstance(template, _ParameterRef):
        given = _children(config)
        for key, child in _children(template).items():
            yield from _read_values(child, given[key]) if key in given else ()
        return
    for label, option in template.options.items():
        if _matches(option, config):
            yield from [(template, template.adapter.to_external(label)), *_read_values(option, config)]
            return
    yield template, config


def _matches(template: Any, config: Any) -> bool:
    if isinstance(template, _ParameterRef) or not (children := _children(template)):
        return isinstance(template, _ParameterRef) or bool(template == config)
    return children.keys() == _children(config).keys() and all(
        _matches(child, config[key]) for key, child in children.items()
    )


class _Normal(QuantileAdapter):
    def __init__(self, sampler: sample.Normal, step: float | None) -> None:
        super().__init__(norm(sampler.mean, sampler.sd))
        self._step = step

    def to_external(self, value: Any) -> Any:
        number = super().to_external(value)
        return round(number / self._step) * self._step if self._step else number


def _adapter_for(name: str, domain: Any) -> ParameterAdapter:
    if isinstance(domain, Parameter):
        return ParameterAdapter(domain)
    if isinstance(domain, sample.Categorical):
        return ListAdapter(name, domain.categories)
    if not isinstance(domain, sample.Float | sample.Integer):
        raise InputError(f"{name!r} is a {type(domain).__name__}, which cannot be searched; put it in param_space")
    sampler: Any = domain.sampler
    step = None
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.sampler, sampler.q
    if isinstance(sampler, sample.Normal):
        return _Normal(sampler, step)
    low, high, is_integer = domain.lower, domain.upper, isinstance(domain, sample.Integer)
    if is_integer and step in (None, 1):
        high -= 1  # Tune excludes the upper bound
    elif step and is_integer:
        low = math.ceil(low / step) * step
    return range_adapter(low, high, is_integer=is_integer, log=isinstance(sampler, sample.LogUniform), step=step)
