"""Checks the settings that the user gives, and merges them into the stored ones."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, TypedDict, cast

from boxwise.errors import InputError, one_of
from boxwise.history.constraints import parse_constraint
from boxwise.history.events import Configured
from boxwise.history.history import History
from boxwise.history.outcomes import read_cost
from boxwise.history.trials import CostSource, State, Trial
from boxwise.models import CostModel, Model
from boxwise.policies import Policy
from boxwise.spaces import Space
from boxwise.spaces.baseline import complete_baseline
from boxwise.spaces.where import Where, WhereLike, split_where
from boxwise.stopping import StoppingRule
from boxwise.study import registry
from boxwise.study.comparable import check_comparable
from boxwise.study.objectives import check_objectives, objective_fields, parse_objectives, parse_thresholds
from boxwise.study.warm_start import WarmStart, listed
from boxwise.surrogates.costs import CostFunction
from boxwise.values import Params, finite_number, parse_budget, to_builtin, whole_number

MAX_STEPS = 1_000_000
_MAX_PRIOR_TRIALS = 100

Budget = float | str | timedelta


class Settings(TypedDict, total=False):
    """The settings that can change during a study. One that is left out or None keeps its stored value."""

    objectives: Mapping[str, str] | None
    thresholds: Mapping[str, float] | None
    budget: Budget | None
    min_gain_per_cost: float | None
    cost: CostFunction | str | None
    purchases: Mapping[str, Mapping[Any, float]] | None
    steps: int | Callable[[Params], int] | None
    best_step: bool | None
    where: WhereLike | None
    constraints: str | Sequence[str] | None
    notes: Mapping[str, Any] | None
    replicates: bool | None
    baseline: Mapping[str, Any] | Literal[False] | None
    seed: int | None
    metric: str | None
    program: str | None
    comparable: bool | None
    fidelity: Mapping[str, Any] | None
    cost_prior: Sequence[Trial] | None
    warm_start: WarmStart | None
    policy: str | Policy | None
    stopping: str | StoppingRule | Sequence[str | StoppingRule] | None
    model: str | Model | None
    cost_model: str | CostModel | None


def select_settings(arguments: Mapping[str, Any]) -> Settings:
    """The settings among a function's arguments. Pass its `locals()`, so that no keyword can be forgotten."""
    return cast(Settings, {name: arguments[name] for name in Settings.__annotations__})


class SettingsUpdate:
    """Checked settings. They are checked before the storage is opened, so that a mistake creates no file."""

    def __init__(self, settings: Settings) -> None:
        given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
        self.parts = {role: registry.resolve(role, given[role]) for role in registry.REGISTRY if role in given}
        self._fields: dict[str, Any] = {}
        self._objectives = parse_objectives(given["objectives"]) if "objectives" in given else {}
        if "thresholds" in given:
            self._fields["thresholds"] = parse_thresholds(given["thresholds"])
        if "budget" in given:
            size, is_duration = parse_budget(given["budget"])
            self._fields |= {"budget": size, "in_seconds": is_duration} if size < math.inf else {"budget": None}
        if "min_gain_per_cost" in given:
            self._fields["min_gain_per_cost"] = _parse_min_gain(given["min_gain_per_cost"]) or None
        if (cost := given.get("cost")) is not None:
            if not (callable(cost) or isinstance(cost, str)):
                raise InputError(f"cost is {cost!r}; give a function of params, such as lambda params: 1.0")
            self._fields |= {"cost_function": callable(cost), "cost_column": None if callable(cost) else cost}
        self.functions = {name: given[name] for name in ("cost", "steps") if callable(given.get(name))}
        if "steps" in given:
            is_function = "steps" in self.functions
            steps = None if is_function else step_count(given["steps"])
            self._fields |= {"steps": steps, "steps_function": is_function}
        self._where_fits: Space | None = None
        if "where" in given:
            formulas, function = split_where(given["where"])
            self.functions |= {"where": function} if function else {}
            self._fields["where_function"] = function is not None
            if not callable(given["where"]):  # a function alone, as when a study is resumed, keeps stored formulas
                self._fields["where"] = formulas
        if "constraints" in given:
            self._fields["constraints"] = _parse_constraints(given["constraints"])
        if "purchases" in given:
            self._fields["purchases"] = _parse_purchases(given["purchases"]) or None
        if not isinstance(notes := given.get("notes", {}), Mapping):
            raise InputError(f"notes is {notes!r:.60}; give a dict")
        self._notes: dict[str, Any] = json.loads(json.dumps(to_builtin(notes, or_text=True)))
        self._fields |= {name: _parse_bool(name, given[name]) for name in ("replicates", "best_step") if name in given}
        self._is_comparable = _parse_bool("comparable", given.get("comparable", False))
        if "seed" in given:
            self._fields["seed"] = whole_number("seed", given["seed"])
        if "metric" in given:
            self._fields["metric"] = str(given["metric"])
        if "program" in given:
            if not isinstance(given["program"], str):
                raise InputError(f"program is {given['program']!r:.60}; give a name as a string, such as 'train v2'")
            self._fields["program"] = given["program"]
        self._baseline = given.get("baseline")
        self._fidelity, self._cost_prior = given.get("fidelity"), given.get("cost_prior")
        self.warm_start = listed(given["warm_start"]) if "warm_start" in given else None

    @property
    def direction(self) -> str:
        """That of a new study for which none was given."""
        first = self._fields.get("metric", next(iter(self._objectives), ""))
        return self._objectives.get(first, "minimize")

    def check_where(self, space: Space | None, stored: Sequence[str] = ()) -> None:
        """Raise if the given formulas do not fit the space, or allow nothing in it."""
        if space is not None and space is not self._where_fits and (formulas := self._fields.get("where")):
            Where(formulas, space, stored).check()
            self._where_fits = space

    def apply_to(self, stored: Configured, space: Space, history: History | None = None) -> Configured:
        """The stored settings with these changes. Raises if they do not fit the results in `history`."""
        fields: dict[str, Any] = self._fields | {
            "parts": stored.parts | {role: registry.to_json(role, part) for role, part in self.parts.items()},
            "notes": stored.notes | self._notes,
        }
        if self._objectives:
            direction = history.direction if history else self.direction
            fields = objective_fields(self._objectives, fields.get("metric"), stored, direction) | fields
        self.check_where(space, stored.where)
        if self._baseline is False:
            fields["baseline"] = fields["baseline_row"] = None
        elif self._baseline is not None:
            where = fields.get("where", stored.where)
            fields["baseline"], fields["baseline_row"] = complete_baseline(space, self._baseline, where)
        if self._fidelity is not None:
            fields["fidelity"] = _parse_fidelity(self._fidelity, space)
        if self._cost_prior is not None:
            fields["cost_prior"] = _parse_cost_prior(self._cost_prior, space)
        settings = replace(stored, **fields)
        check_objectives(settings)
        if settings.purchases and not settings.cost_is_known:
            raise InputError("purchases needs a known cost; give cost= too, such as lambda params: 0.0")
        if settings.has_steps and settings.fidelity:
            raise InputError("steps and fidelity are two ways to run part of a trial; use only one of them")
        if settings.best_step and not settings.has_steps:
            raise InputError("best_step is True, but the study has no steps; give steps= too")
        if settings.best_step and settings.other_objectives:
            raise InputError("best_step is True, but each of several objectives has its own best step; remove it")
        if history is not None:
            check_comparable(history, settings, self.functions.get("steps"), self._is_comparable)
            if self._is_comparable:
                return replace(settings, comparable_trials=len(history.trials))
        return settings


def _parse_bool(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} is {value!r}; give True or False")
    return bool(value)


def _parse_constraints(given: Any) -> list[str]:
    if not isinstance(given, Sequence):
        raise InputError(f"constraints is {given!r:.60}; give limits on outcomes, as in ['memory<=300', 'purity>=95']")
    return list(dict.fromkeys(str(parse_constraint(text)) for text in ([given] if isinstance(given, str) else given)))


def _parse_fidelity(given: Any, space: Space) -> Params:
    if not isinstance(given, Mapping) or not 0 < len(given) < len(space.layout.names):
        raise InputError(f"fidelity is {given!r}; give some parameters with their full values, as in {{'epochs': 100}}")
    for name in given:
        if name not in space.layout.names:
            raise InputError(f"fidelity names {name!r}, which is not a parameter; {one_of(name, space.layout.names)}")
        parameter = space.to_json()["parameters"][name]
        if parameter["type"] == "Choice" or parameter["when"]:
            raise InputError(f"fidelity names {name!r}; it must be a Float, Int or Ordinal with no condition")
    full = space.fill(given).params
    [runnable] = space.decode(space.snap(space.locate([full], [space.fill(given).row])))
    if (wanted := {name: full[name] for name in given}) != {name: runnable[name] for name in given}:
        raise InputError(f"fidelity is {wanted}, which lies between steps; give a value that can be suggested")
    return wanted


def _parse_cost_prior(trials: Any, space: Space) -> list[list[Any]]:
    if not isinstance(trials, Sequence) or not all(isinstance(trial, Trial) for trial in trials):
        raise InputError(
            f"cost_prior is {trials!r:.60}; give the trials of an earlier study, as in bw.load(...).trials"
        )
    costs = []
    for trial in trials:
        if trial.state == State.COMPLETE and trial.cost and trial.cost_source != CostSource.ESTIMATED:
            shared = {name: value for name, value in trial.params.items() if name in space.layout.names}
            with suppress(InputError):
                costs.append([space.check(shared).params, trial.cost])
    if not costs:
        raise InputError(
            "cost_prior has no complete trial with a cost that lies in this space; use a study of the same parameters"
        )
    return costs[:: math.ceil(len(costs) / _MAX_PRIOR_TRIALS)]


def check_direction(direction: str | None) -> None:
    if direction not in (None, "minimize", "maximize"):
        raise InputError(f"direction is {direction!r}; {one_of(direction, ['minimize', 'maximize'])}")


def step_count(value: Any, name: str = "steps") -> int:
    number = finite_number(value)
    if number is None or number != int(number) or not 1 <= number <= MAX_STEPS:
        raise InputError(f"{name} is {value!r}; give the steps in a full run, a whole number from 1 to {MAX_STEPS:,}")
    return int(number)


def _parse_purchases(given: Any) -> list[list[Any]]:
    if not isinstance(given, Mapping) or not all(isinstance(prices, Mapping) for prices in given.values()):
        raise InputError(f"purchases is {given!r:.60}; give prices by parameter, as in {{'ligand': {{'XPhos': 120}}}}")
    return [
        [name, to_builtin(value, or_text=True), read_cost(f"buying {name}={value}", price)]
        for name, prices in given.items()
        for value, price in prices.items()
    ]


def _parse_min_gain(value: Any) -> float:
    rate = finite_number(value)
    if rate is None or rate < 0:
        raise InputError(f"min_gain_per_cost is {value!r}; give the gain in value per unit of cost, a number >= 0")
    return rate
