"""The search space that an Optuna study's trials ran in."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from boxwise.sheets.columns import are_numbers
from boxwise.sheets.optuna.storage import DETAILS
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter
from boxwise.spaces.conditions import When, infer_condition
from boxwise.spaces.parameters import ABSENT, untag_tuples
from boxwise.spaces.ranges import MAX_INT
from boxwise.values import Params, to_builtin, typed_value_key


def has_all_params(trial: FrozenTrial) -> bool:
    """Whether it got as far as asking for all of its parameters."""
    return trial.state == TrialState.COMPLETE or (trial.state == TrialState.PRUNED and bool(trial.intermediate_values))


def params_of(trial: FrozenTrial) -> Params:
    exact = trial.system_attrs.get(DETAILS, {}).get("params", {})
    return {name: untag_tuples(exact[name]) if name in exact else _plain(one) for name, one in trial.params.items()}


def parameters_of(trials: Sequence[FrozenTrial], choices: Mapping[str, Any]) -> dict[str, Parameter]:
    """Where a range changed during the study, the parameter covers all of its ranges.

    `choices` are the lists that an export stored. Optuna may have only their labels.
    """
    distributions: dict[str, list[Any]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            if distributions.setdefault(name, [distribution])[-1] != distribution:
                distributions[name].append(distribution)
    ran = [params_of(trial) for trial in trials]
    full = [params for params, trial in zip(ran, trials, strict=True) if has_all_params(trial)]
    space: dict[str, Parameter] = {}
    # A parent is in more trials than its child. A database does not keep the order in which they were suggested.
    for name in sorted(distributions, key=lambda name: -sum(name in params for params in ran)):
        listed = untag_tuples(choices[name]) if name in choices else None
        parameter = _covering(distributions[name], [params[name] for params in ran if name in params], listed)
        if any(name not in params for params in full):
            when = _condition(name, ran, full, space)
            parameter = replace(parameter, when=when) if when else replace(parameter, default=ABSENT)
        space[name] = parameter
    return space


def _condition(name: str, ran: list[Params], full: list[Params], parents: dict[str, Parameter]) -> When | None:
    active, inactive = [one for one in ran if name in one], [one for one in full if name not in one]
    changes = sum((name in full[i]) != (name in full[i + 1]) for i in range(len(full) - 1))
    if changes > 1:
        return infer_condition(active, inactive, parents)
    # It may have been added or removed during the study. A parent with many values would explain that by chance.
    lists = {other: one for other, one in parents.items() if one.categorical and one.levels < len(full) / 2}
    return infer_condition(active, inactive, lists, max_parents=1)


def _covering(distributions: list[BaseDistribution], values: list[Any], listed: list[Any] | None) -> Parameter:
    """An enqueued value may lie outside its distribution, so `values` count too."""
    listed = listed or [_plain(choice) for one in distributions for choice in getattr(one, "choices", ())]
    ranges = [one for one in distributions if isinstance(one, FloatDistribution | IntDistribution)]
    if any(isinstance(one, CategoricalDistribution) for one in distributions):
        levels = list({typed_value_key(value): value for value in (*listed, *values)}.values())
        is_ordered = are_numbers(levels) and len(set(levels)) == len(levels) > 2
        return Ordinal(sorted(levels)) if is_ordered else Choice(levels)
    ends = [end for one in ranges for end in (one.low, one.high)]
    low, high = min(*ends, *values), max(*ends, *values)
    if low == high:
        return Choice([low])
    log = low > 0 and ranges[-1].log
    is_integer = all(isinstance(one, int) for one in (*ends, *values))
    if is_integer and max(abs(low), abs(high)) > MAX_INT:  # such as a seed
        return Choice(sorted(set(values)))
    kind: Any = Int if is_integer else Float
    if (step := ranges[-1].step) and not log and _are_on_grid([*ends, *values], low, step):
        return kind(low, high, step=min(step, high - low))  # type: ignore[no-any-return]
    return kind(low, high, log=log)  # type: ignore[no-any-return]


def _are_on_grid(values: list[Any], low: float, step: float) -> bool:
    return all(abs(math.remainder((value - low) / step, 1)) < 1e-8 for value in values)


def _plain(value: Any) -> Any:
    """A choice may be any object, or NaN."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else to_builtin(value, or_text=True)
