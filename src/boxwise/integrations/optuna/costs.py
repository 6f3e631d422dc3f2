"""The cost of an Optuna trial, and the system attributes from which any process can work it out."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from boxwise.errors import InputError, any_of
from boxwise.history.outcomes import read_cost
from boxwise.history.trials import CostSource
from boxwise.study.settings import Budget, SettingsUpdate
from boxwise.values import Params, finite_number, parse_budget

# System attributes of a trial
PLAN = "boxwise:plan"  # "params", as Optuna stores them, and the expected "cost" of one step
CLOCK = "boxwise:clock"  # its "seconds", the "overhead" of choosing it, and "has_budget"; None while it runs

# System attributes of the study
BUDGET_START = "boxwise:budget_start"  # the budget covers the trials from number "first" on, and those in "also"
FAILURE_SEEN = "boxwise:failure_seen:{}"  # this trial of another sampler failed in a live process

Cost = Callable[[Params], float] | str | None


@dataclass(frozen=True)
class CostSettings:
    """The limits of a study, and where its costs come from."""

    budget: Budget | None = None
    min_gain_per_cost: float | None = None
    cost: Cost = None
    thresholds: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        # A mistake is refused now, and not at the first trial.
        SettingsUpdate(self.limits | {"cost": self.cost, "thresholds": self.thresholds})

    @property
    def limits(self) -> Any:
        return {"budget": self.budget, "min_gain_per_cost": self.min_gain_per_cost}

    @property
    def has_limit(self) -> bool:
        return bool(self.budget or self.min_gain_per_cost)


class CostTracker:
    def __init__(self, settings: CostSettings) -> None:
        self._cost = settings.cost
        # An objective may have had an attribute called "cost" all along, so it counts only towards a limit in no unit.
        has_unit = not settings.has_limit or (settings.budget is not None and parse_budget(settings.budget)[1])
        self._key = settings.cost if isinstance(settings.cost, str) else None if settings.cost or has_unit else "cost"
        self._is_reported = isinstance(settings.cost, str)
        self._is_unit_known = self._is_reported or self._key is None
        self._longest_seconds = 0.0  # of a trial that did not fail
        self.overhead_seconds: dict[int, float] = {}  # that the sampler and pruner took inside each running trial
        self.study_attrs: dict[str, Any] = {}

    @property
    def unit(self) -> str | None:
        """None until a trial under the budget shows whether a plain number means seconds."""
        return "reported" if self._is_reported else "default" if self._is_unit_known else None

    def observe(self, trial: FrozenTrial) -> None:
        self._is_reported |= self._key in trial.user_attrs
        self._is_unit_known |= bool(trial.params) and self.is_charged(trial) and _has_result(trial)
        if _has_result(trial):
            self._longest_seconds = max(self._longest_seconds, self.seconds(trial))

    def is_charged(self, trial: FrozenTrial) -> bool:
        """Trials that finished before the study first had a budget are free."""
        start = self.study_attrs.get(BUDGET_START)
        return not start or trial.number >= start["first"] or trial.number in start["also"]

    def cost_of(self, trial: FrozenTrial, steps: int | None) -> tuple[float | None, CostSource]:
        """Its cost so far, and where that figure comes from."""
        done = min(max(len(trial.intermediate_values), 1), steps or 1)
        expected = trial.system_attrs.get(PLAN, {}).get("cost")
        if callable(self._cost):
            with suppress(KeyError):  # it ended before it had asked for every parameter
                full = read_cost(f"trial {trial.number}", self._cost(dict(trial.params)))
                return full * (1 if trial.state == TrialState.COMPLETE else done / (steps or 1)), CostSource.KNOWN
        elif self._is_reported:
            if (cost := finite_number(trial.user_attrs.get(self._key or ""))) is not None and cost >= 0:
                return cost, CostSource.REPORTED
        elif self.unit is None and not self.is_charged(trial):
            return None, CostSource.ESTIMATED
        elif self._may_include_downtime(trial):
            if not expected:
                return min(self.seconds(trial), self._longest_seconds) or None, CostSource.ESTIMATED
        elif seconds := self.seconds(trial):
            return seconds, CostSource.MEASURED
        return expected and expected * done, CostSource.ESTIMATED

    def _may_include_downtime(self, trial: FrozenTrial) -> bool:
        """Optuna dates a crashed trial's end from when it is found stale, which can be days after the crash."""
        is_timed = trial.system_attrs.get(CLOCK) or FAILURE_SEEN.format(trial.number) in self.study_attrs
        return trial.state == TrialState.FAIL and not is_timed

    def check(self, trial: FrozenTrial) -> None:
        """Refuse a complete trial's missing or impossible cost."""
        if callable(self._cost):
            check_names("cost", self._cost, trial)
        elif self._is_reported and trial.state == TrialState.COMPLETE:
            label = f"trial {trial.number}, from trial.set_user_attr({self._key!r}, ...),"
            read_cost(label, trial.user_attrs.get(self._key or ""))

    def seconds(self, trial: FrozenTrial) -> float:
        if clock := trial.system_attrs.get(CLOCK):
            return float(clock["seconds"])
        end = trial.datetime_complete.timestamp() if trial.datetime_complete else time.time()
        start = trial.datetime_start.timestamp() if trial.datetime_start else end
        return max(end - start - self.overhead_seconds.get(trial.number, 0.0), 0.0)


def check_names(name: str, function: Callable[[Params], object], trial: FrozenTrial) -> None:
    """Refuse a function that needs a parameter which even a complete trial does not have."""
    if trial.state == TrialState.COMPLETE:
        try:
            function(dict(trial.params))
        except KeyError as error:
            raise InputError(
                f"the {name} function needs {error}, which trial {trial.number} did not suggest; {any_of(trial.params)}"
            ) from error


def has_died(trial: FrozenTrial) -> bool:
    """Whether the sampler saw it start, and it was failed from outside: its process crashed."""
    attrs = trial.system_attrs
    return trial.state == TrialState.FAIL and (PLAN in attrs or CLOCK in attrs) and not attrs.get(CLOCK)


def budget_start(trials: list[FrozenTrial], current: FrozenTrial | None) -> dict[str, Any]:
    """The value of BUDGET_START for a budget that begins with the `current` trial, or else now."""
    start = (current and current.datetime_start) or datetime.now()

    def is_earlier(trial: FrozenTrial) -> bool:
        clock = trial.system_attrs.get(CLOCK)
        if not trial.state.is_finished() or (clock and clock.get("has_budget", True)):
            return False
        return current is None or (trial.number != current.number and (trial.datetime_complete or start) <= start)

    free = {trial.number for trial in trials if is_earlier(trial)}
    first = max(free, default=-1) + 1
    return {"first": first, "also": [number for number in range(first) if number not in free]}


def _has_result(trial: FrozenTrial) -> bool:
    return trial.state in (TrialState.COMPLETE, TrialState.PRUNED)
