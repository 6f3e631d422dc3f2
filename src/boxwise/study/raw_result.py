"""A result as the user gives it: a number, a Result, or a list of either with one for each step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from boxwise.errors import InputError
from boxwise.history.trials import Result, State
from boxwise.values import count_of, finite_number


class EvaluatedParams(dict[str, Any]):
    """Params that the caller has checked and that really ran, so they are recorded even outside the space."""


@dataclass(frozen=True)
class RawResult:
    """As the user gave it, unchecked."""

    state: State  # COMPLETE stands for any value, which may yet turn out to be a failure
    value: Any = None
    cost: Any = None
    seconds: Any = None  # on the clock
    error: str | None = None
    notes: Any = None
    constraints: Any = None
    params: Mapping[str, Any] | None = None
    timed_out: bool = False
    reached: int | None = None
    finished: bool = False
    outcomes: Any = None

    def unpacked(self) -> "RawResult":
        """With the parts of a Result, or of a list of them, in their own fields."""
        many = isinstance(self.value, list | tuple) and any(isinstance(one, Result) for one in self.value)
        if not many and not isinstance(self.value, Result):
            return self
        results = [one if isinstance(one, Result) else Result(one) for one in (self.value if many else [self.value])]
        parts: dict[str, Any] = {
            name: next((part for one in results[::-1] if (part := getattr(one, name)) is not None), None)
            for name in ("cost", "notes", "constraints", "outcomes")
        }
        for kind in ("constraints", "outcomes"):
            if isinstance(parts[kind], Mapping):  # each may be reported at a step of its own
                named = (part for one in results if isinstance(part := getattr(one, kind), Mapping))
                parts[kind] = {name: value for one in named for name, value in one.items()}
        if many and parts["cost"] is not None:
            parts["cost"] = [0.0 if one.cost is None else one.cost for one in results]
        value = [one.value for one in results] if many else results[0].value
        return replace(self, value=value, **{name: part for name, part in parts.items() if getattr(self, name) is None})


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def each_step(label: str, noun: str, given: Any, first: int, count: int) -> list[Any] | None:
    """One for each step, or None if one was given for them all."""
    if not is_list(given):
        return None
    if len(given) != count:
        raise InputError(
            f"{label} was told {len(given)} {noun} for {count_of(count, 'step')}, {first + 1} to {first + count}; "
            "give one for each of those steps, or say how far it ran with reached="
        )
    return list(given.tolist() if hasattr(given, "tolist") else given)


def total(costs: list[Any]) -> Any:
    """A bad cost is passed on as it is, to be refused by name."""
    numbers = [finite_number(cost) for cost in costs]
    bad = [str(cost) if cost is None else cost for cost, n in zip(costs, numbers, strict=True) if n is None or n < 0]
    return bad[0] if bad else sum(number or 0.0 for number in numbers)
