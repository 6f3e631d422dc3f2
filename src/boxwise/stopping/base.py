"""The contract of a stopping rule, what the published rules share, and ways to combine rules."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.errors import InputError
from boxwise.history.trials import State, StopReason
from boxwise.options import ValidatedOptions, between, positive

_BLIND_TRIALS, _BLIND_TRIALS_PER_PARAMETER = 50, 10


@dataclass(frozen=True)
class Continue:
    """A rule's answer that the study should go on, with the statistic behind it. Like None, it is false."""

    gain_per_cost: float  # the best expected gain per unit of cost, in the user's units; stored as `stop_signal`

    def __bool__(self) -> Literal[False]:
        return False


Verdict = StopReason | Continue | None


class StoppingRule(Protocol):
    """It may also have `validate(setup)`, to refuse settings that it cannot work with."""

    def check(self, context: Context) -> Verdict:
        """A reason to stop, or None to go on. The context holds real results only."""


@dataclass(frozen=True, kw_only=True)
class WarmupRule(ValidatedOptions):
    """A rule that does not stop in the first `wait` trials after the initial design, nor while all values are equal."""

    wait: int = between(0, math.inf, 20)

    def _is_ready(self, context: Context) -> bool:
        return context.has_model and context.history.best is not None and context.n_model_trials >= max(self.wait, 1)


def max_trials_without_signal(context: Context) -> int:
    """How long to search with no sign of progress before giving up."""
    return max(_BLIND_TRIALS, _BLIND_TRIALS_PER_PARAMETER * context.dimensions)


def record_statistic(rule: object, context: Context, value: Any, first: int | None = None, last: int = 0) -> list[Any]:
    """The `first` or `last` few values that a rule has seen, one for each result. They are kept in the study's log."""
    results = context.history.states[State.COMPLETE]
    seen = context.recall(rule, {"results": -1, "values": []})
    if first is not None and len(seen["values"]) >= first:
        return list(seen["values"])
    values = [*seen["values"][: -1 if seen["results"] == results else None], value][-last:]
    context.remember(rule, {"results": results, "values": values})
    return values


@dataclass(frozen=True, kw_only=True)
class MedianRule(WarmupRule, ABC):
    """Stops when a statistic falls under `factor` times the median of its first `wait` values."""

    factor: float = positive(0.01)

    def check(self, context: Context) -> StopReason | None:
        if not context.has_model or (value := self._statistic(context)) is None or context.n_model_trials == 0:
            return None
        threshold = self.factor * float(np.median(record_statistic(self, context, value, first=max(self.wait, 1))))
        if not self._is_ready(context) or value >= threshold:
            return None
        text = f"{self._meaning} is {value:.3g}, under {threshold:.3g}, which is {self.factor:g} of its early median"
        return StopReason(text, "converged", {"statistic": value, "threshold": threshold})

    @property
    @abstractmethod
    def _meaning(self) -> str: ...

    @abstractmethod
    def _statistic(self, context: Context) -> float | None: ...


@dataclass(frozen=True, init=False)
class Combination:
    rules: tuple[StoppingRule, ...]

    def __init__(self, *rules: StoppingRule) -> None:
        if not rules or any(isinstance(rule, type) or not hasattr(rule, "check") for rule in rules):
            raise InputError(f"{type(self).__name__} was given {rules!r}; give rules, such as bw.stopping.Target(0.9)")
        object.__setattr__(self, "rules", rules)

    def _check_all(self, context: Context) -> tuple[list[StopReason], Continue | None]:
        # Every rule is asked every time, since some keep a record of their statistic.
        verdicts = [rule.check(context) for rule in self.rules]
        statistic = next((one for one in reversed(verdicts) if isinstance(one, Continue)), None)
        return [one for one in verdicts if one], statistic


class AnyOf(Combination):
    """Stops as soon as one of its rules would."""

    def check(self, context: Context) -> Verdict:
        reasons, statistic = self._check_all(context)
        return reasons[0] if reasons else statistic


class AllOf(Combination):
    """Stops when all of its rules would at once."""

    def check(self, context: Context) -> Verdict:
        reasons, statistic = self._check_all(context)
        if len(reasons) < len(self.rules):
            return statistic
        return StopReason("; and ".join(reasons), reasons[0].kind, {"each": [reason.evidence for reason in reasons]})


def leaf_rules(rule: StoppingRule) -> list[StoppingRule]:
    return [leaf for inner in rule.rules for leaf in leaf_rules(inner)] if isinstance(rule, Combination) else [rule]
