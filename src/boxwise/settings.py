"""A study's settings: checking what the user gives, and laying it over what is stored."""

import math
from dataclasses import replace
from datetime import timedelta
from numbers import Integral
from typing import Any, TypedDict

from boxwise import parts
from boxwise.costs import CostFunction
from boxwise.errors import InputError, one_of
from boxwise.events import Configured
from boxwise.models import CostModel, Model
from boxwise.policies import Policy
from boxwise.stopping import StoppingRule
from boxwise.values import finite_number, parse_budget

Budget = float | str | timedelta


class Settings(TypedDict, total=False):
    """A setting that is left out, or None, keeps its stored value when a study resumes."""

    budget: Budget | None
    min_gain_per_cost: float | None
    cost: CostFunction | str | None
    replicates: bool | None
    seed: int | None
    policy: str | Policy | None
    stopping: str | StoppingRule | None
    model: str | Model | None
    cost_model: str | CostModel | None


class Changes:
    """Checked settings. Checking comes before any storage is touched, so a mistake leaves nothing behind."""

    def __init__(self, settings: Settings) -> None:
        for name in settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"there is no setting {name!r}; {one_of(name, Settings.__annotations__)}")
        given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
        self.parts = {role: parts.resolve(role, given[role]) for role in parts.NAMED if role in given}
        self.cost: CostFunction | str | None = given.get("cost")
        self._fields: dict[str, Any] = {}
        if "budget" in given:
            size, is_duration = parse_budget(given["budget"])
            self._fields |= {"budget": size if size < math.inf else None} | (
                {"in_seconds": True} if is_duration else {}
            )
        if "min_gain_per_cost" in given:
            self._fields["min_gain_per_cost"] = _price(given["min_gain_per_cost"]) or None
        if self.cost is not None:
            if not (callable(self.cost) or isinstance(self.cost, str)):
                raise InputError(f"cost is {self.cost!r}; give a function of params, such as lambda params: 1.0")
            self._fields |= {
                "cost_function": callable(self.cost),
                "cost_column": None if callable(self.cost) else self.cost,
            }
        if "replicates" in given:
            if given["replicates"] not in (True, False):
                raise InputError(f"replicates is {given['replicates']!r}; give True or False")
            self._fields["replicates"] = bool(given["replicates"])
        if "seed" in given:
            self._fields["seed"] = whole_number("seed", given["seed"])

    def over(self, stored: Configured) -> Configured:
        described = {role: parts.to_json(role, part) for role, part in self.parts.items()}
        return replace(stored, **self._fields, parts=stored.parts | described)


def check_direction(direction: str | None) -> None:
    if direction not in (None, "minimize", "maximize"):
        raise InputError(f"direction is {direction!r}; {one_of(direction, ['minimize', 'maximize'])}")


def whole_number(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 0:
        raise InputError(f"{name} is {value!r}; give a whole number >= 0")
    return int(value)


def _price(value: Any) -> float:
    price = finite_number(value)
    if price is None or price < 0:
        raise InputError(f"min_gain_per_cost is {value!r}; give the gain that one unit of cost is worth, a number >= 0")
    return price
