"""Reading one set of params from the command line, as in `--baseline lr=0.1,depth=6`."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from boxwise.cli.syntax import parse_value
from boxwise.errors import InputError
from boxwise.history.trials import State
from boxwise.programs.template import Template
from boxwise.spaces import Float, Int, Parameter, TreeSpace
from boxwise.spaces.baseline import complete_baseline
from boxwise.spaces.tree import is_active
from boxwise.spaces.where import Where
from boxwise.study import Study
from boxwise.values import Params, finite_number, is_subset, parse_number

DEFAULTS = "defaults"  # stands for no values, so that each parameter takes its default
_NEXT_NAME = re.compile(r",(?=[^,=]+=)")  # a comma inside a value, as in layers=[64,32], has no name after it
_LOOSE_PAIR = re.compile(r"[\s;]\w+=")  # one that no comma comes before


def parse_params(
    given: str | Sequence[str] | Mapping[str, Any], option: str, space: Mapping[str, Parameter], typed: bool = False
) -> Params:
    """From a table of a settings file, or from one or more texts of NAME=VALUE pairs."""
    if isinstance(given, Mapping):
        return dict(given)
    return {name: _value(text, space.get(name), typed) for name, text in split_pairs(given, option).items()}


def read_baseline(
    given: Any, space: Mapping[str, Parameter], typed: bool, template: Template | None
) -> Params | Literal[False]:
    """A template holds today's settings, so it gives the values that are left out."""
    if removes_baseline(given):
        return False
    params = parse_params(given, "--baseline", space, typed)
    if template is None:
        return params
    in_file = template.current_values(besides=params)
    for name, value in in_file.items():  # YAML 1.1 takes 1e-3 for text
        if isinstance(value, str) and not space[name].contains(value) and (number := parse_number(value)) is not None:
            in_file[name] = number if isinstance(space[name], Float | Int) or space[name].contains(number) else value
    whole = complete_baseline(TreeSpace(space), in_file | params).params
    return {name: value for name, value in in_file.items() if is_active(space[name], whole, space)} | params


def removes_baseline(given: Any) -> bool:
    return given in ("none", ["none"])


def split_pairs(given: str | Sequence[str], option: str) -> dict[str, str]:
    params: dict[str, str] = {}
    for text in [given] if isinstance(given, str) else given:
        for pair in _NEXT_NAME.split(text) if text != DEFAULTS else ():
            name, equals, value = (part.strip() for part in pair.partition("="))
            if not (name and equals and value) or value.endswith(",") or _LOOSE_PAIR.search(value):
                raise InputError(f"{option} is {text!r}; write NAME=VALUE pairs, as in {option} lr=0.1,depth=6")
            if name in params:
                raise InputError(f"{option} gives {name} twice; keep one value")
            params[name] = value
    return params


def enqueue_new(study: Study, wanted: Sequence[Params]) -> None:
    """Leave out params that are waiting or have run, so that the same command can resume a study."""
    history = study.history
    for given in wanted:
        params = Where(history.settings.where, history.space).fill(given).params
        known = [one.params for one in history.queue]
        known += [trial.params for trial in history.trials if trial.state != State.LOST]
        if not any(is_subset(params, one) for one in known):
            study.enqueue(params)


def _value(text: str, parameter: Parameter | None, typed: bool) -> Any:
    """The reading that the parameter has, if any. Otherwise as for `--param`, so the program gets it as typed."""
    if isinstance(parameter, Float | Int) and finite_number(number := parse_number(text)) is not None:
        return number
    readings = [parse_value(text, typed), text]
    with suppress(ValueError):
        readings.append(json.loads(text))  # true, null or [64, 32]
    return next((one for one in readings if parameter and parameter.contains(one)), readings[0])
