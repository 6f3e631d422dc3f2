"""Tune's `param_space`, nested to any depth, as a space. A parameter's name is its path, as in "model/depth"."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ray.tune.search import sample
from scipy.stats import norm

from boxwise.errors import InputError
from boxwise.integrations.parameters import ListAdapter, ParameterAdapter, QuantileAdapter, range_adapter
from boxwise.spaces import Parameter
from boxwise.values import Params


@dataclass(frozen=True)
class _Slot:
    """Stands in the config for a parameter. The `options` of a choice may hold more slots."""

    name: str
    axis: ParameterAdapter
    options: dict[Any, Any]


class ParamSpace:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self.space: dict[str, Parameter] = {}
        slotted = {key: self._slotted(str(key), value, {}) for key, value in config.items()}
        self._template = {key: value for key, value in slotted.items() if value is not config[key]}

    def config(self, params: Params) -> Params:
        """The entries of the config that hold parameters, filled in."""
        config: Params = _filled(self._template, params)
        return config

    def params(self, config: Mapping[str, Any]) -> Params:
        return dict(_read(self._template, config))

    def _slotted(self, name: str, given: Any, when: Params) -> Any:
        """`given` itself if there is nothing to search in it."""
        if isinstance(given, Mapping) and set(given) == {"grid_search"}:
            raise InputError(f"{name!r} is a grid_search, which no searcher can follow; use tune.choice")
        if isinstance(given, sample.Domain | Parameter):
            axis = _axis(name, given)
            self.space[name] = axis.only_when({**when, **(axis.parameter.when or {})})
            options = {
                label: option
                for place, label in enumerate(axis.labels if isinstance(axis, ListAdapter) else [])
                if (option := self._slotted(f"{name}[{place}]", axis.to_external(label), {name: label}))
                is not axis.to_external(label)
            }
            return _Slot(name, axis, options)
        parts = {key: self._slotted(f"{name}/{key}", part, when) for key, part in _parts(given).items()}
        return given if all(part is given[key] for key, part in parts.items()) else _rebuilt(given, parts)


def _parts(given: Any) -> dict[Any, Any]:
    return dict(given) if isinstance(given, dict) else dict(enumerate(given)) if type(given) in (list, tuple) else {}


def _rebuilt(given: Any, parts: dict[Any, Any]) -> Any:
    return parts if isinstance(given, dict) else type(given)(parts.values())


def _filled(template: Any, params: Params) -> Any:
    if isinstance(template, _Slot):
        value = params[template.name]
        is_nested = template.options and value in template.options
        return _filled(template.options[value], params) if is_nested else template.axis.to_external(value)
    parts = {
        key: _filled(part, params)
        for key, part in _parts(template).items()
        if not isinstance(part, _Slot) or part.name in params
    }
    return _rebuilt(template, parts) if _parts(template) else template


def _read(template: Any, config: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(template, _Slot):
        given = _parts(config)
        for key, part in _parts(template).items():
            yield from _read(part, given[key]) if key in given else ()
        return
    for label, option in template.options.items():
        if _fits(option, config):
            yield from [(template.name, label), *_read(option, config)]
            return
    yield template.name, template.axis.to_internal(config)


def _fits(template: Any, config: Any) -> bool:
    if isinstance(template, _Slot) or not (parts := _parts(template)):
        return isinstance(template, _Slot) or bool(template == config)
    return parts.keys() == _parts(config).keys() and all(_fits(part, config[key]) for key, part in parts.items())


class _Normal(QuantileAdapter):
    def __init__(self, sampler: sample.Normal, step: float | None) -> None:
        super().__init__(norm(sampler.mean, sampler.sd))
        self._step = step

    def to_external(self, value: Any) -> Any:
        number = super().to_external(value)
        return round(number / self._step) * self._step if self._step else number


def _axis(name: str, domain: Any) -> ParameterAdapter:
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
    low, high, whole = domain.lower, domain.upper, isinstance(domain, sample.Integer)
    if whole and step in (None, 1):
        high -= 1  # as Tune samples it
    elif step and whole:
        low = math.ceil(low / step) * step
    return range_adapter(low, high, whole=whole, log=isinstance(sampler, sample.LogUniform), step=step)
