"""A result as the user gives it: a number, a Result, or a list of either with one for each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from boxwise.errors import InputError
from boxwise.history.objectives import check_has_first, split_values
from boxwise.history.trials import Result, State
from boxwise.values import count_of, finite_number


class EvaluatedParams(dict[str, Any]):
    """Params that the caller has checked and that really ran, so they are recorded even outside the space."""


@dataclass(frozen=True)
class RawResult:
    """The arguments of `tell`, `fail` or `abandon`, before any checks."""

    state: State  # COMPLETE for any value, even one such as NaN that will be recorded as a failure
    value: Any = None
    cost: Any = None
    seconds: Any = None  # wall-clock time
    error: str | None = None
    notes: Any = None
    constraints: Any = None
    params: Mapping[str, Any] | None = None
    timed_out: bool = False
    reached: int | None = None
    finished: bool = False
    outcomes: Any = None
    stderr: Any = None
    step_stderrs: list[Any] | None = None

    def unpacked(self) -> "RawResult":
        """If `value` is a Result or a list of them, move their fields into this object's fields."""
        has_steps = isinstance(self.value, list | tuple) and any(isinstance(one, Result) for one in self.value)
        if not has_steps and not isinstance(self.value, Result):
            return self
        results = [
            one if isinstance(one, Result) else Result(one) for one in (self.value if has_steps else [self.value])
        ]
        parts: dict[str, Any] = {
            name: next((part for one in results[::-1] if (part := getattr(one, name)) is not None), None)
            for name in ("cost", "notes", "constraints", "outcomes")
        }
        parts["stderr"] = results[-1].stderr  # that of an earlier step is not that of the final value
        if has_steps and any(one.stderr is not None for one in results):
            parts["step_stderrs"] = [one.stderr for one in results]
        for kind in ("constraints", "outcomes"):
            if isinstance(parts[kind], Mapping):  # each name may be reported at a different step
                named = (part for one in results if isinstance(part := getattr(one, kind), Mapping))
                parts[kind] = {name: value for one in named for name, value in one.items()}
        if has_steps and parts["cost"] is not None:
            parts["cost"] = [0.0 if one.cost is None else one.cost for one in results]
        value = [one.value for one in results] if has_steps else results[0].value
        return replace(self, value=value, **{name: part for name, part in parts.items() if getattr(self, name) is None})

    def with_one_value(self, label: str, names: Sequence[str], has_steps: bool) -> "RawResult":
        """Move every objective but the first from `value` to `outcomes`. With steps, a list has one item for each."""
        is_each_step = has_steps and isinstance(self.value, list | tuple)
        given = (
            self.value.tolist() if getattr(self.value, "ndim", 0) == 1 and not has_steps and names[1:] else self.value
        )
        values, outcomes = list(given) if is_each_step else [given], self.outcomes
        check_has_first(f"the result of {label}", values[-1] if values else None, names)
        for step, one in enumerate(values):
            values[step], outcomes = split_values(one, outcomes, names)
        return replace(self, value=values if is_each_step else values[0], outcomes=outcomes)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def each_step(label: str, noun: str, given: Any, first: int, count: int) -> list[Any] | None:
    """The list with one item for each step, or None if a single total was given."""
    if not is_list(given):
        return None
    if len(given) != count:
        raise InputError(
            f"{label} was given {len(given)} {noun} for {count_of(count, 'step')}, {first + 1} to {first + count}; "
            "give one for each of those steps, or pass the last step that ran as reached="
        )
    return list(given.tolist() if hasattr(given, "tolist") else given)


def total(costs: list[Any]) -> Any:
    """The sum of the costs, or else the first invalid one, so that the later error can show it."""
    numbers = [finite_number(cost) for cost in costs]
    bad = [str(cost) if cost is None else cost for cost, n in zip(costs, numbers, strict=True) if n is None or n < 0]
    return bad[0] if bad else sum(number or 0.0 for number in numbers)
