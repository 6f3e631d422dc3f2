"""The interface of a stopping rule, base classes for the published rules, and ways to combine rules."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.errors import InputError
from boxwise.history.trials import State, StopReason
from boxwise.options import ValidatedOptions, between, positive


@dataclass(frozen=True)
class Continue:
    """A rule's answer that the study should go on, with the statistic behind it. Like None, it is false."""

    gain_per_cost: float  # the best expected gain per unit of cost, in the user's units; stored as `stop_signal`

    def __bool__(self) -> Literal[False]:
        return False


Verdict = StopReason | Continue | None


class StoppingRule(Protocol):
    """The interface of a stopping rule: any object with a `check(context)` method.

    The rule is checked before each new trial. Keep any state with `context.remember` and `context.recall`, so that it
    survives a restart. An optional `validate(setup)` runs when the study is created, and raises `setup.refuse(problem)`
    for unusable settings.

    Examples
    --------
    >>> import boxwise as bw
    >>> class AfterThree:
    ...     def check(self, context):
    ...         if len(context.history.trials) >= 3:
    ...             return bw.StopReason("three trials have run", "enough")
    >>> rule = AfterThree()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'enough'
    """

    def check(self, context: Context) -> Verdict:
        """Return a `StopReason` to stop, or None to continue. The context assumes nothing about pending trials."""


@dataclass(frozen=True, kw_only=True)
class WarmupRule(ValidatedOptions):
    """A rule that does not stop in the first `wait` trials after the initial design, nor while all values are equal."""

    wait: int = between(0, math.inf, 20)

    def _is_ready(self, context: Context) -> bool:
        return context.has_model and context.history.best is not None and context.n_model_trials >= max(self.wait, 1)


def record_statistic(rule: object, context: Context, value: Any, first: int | None = None, last: int = 0) -> list[Any]:
    """Add `value` to the rule's stored series, one value for each result. Return the `first` or the `last` few."""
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
    """Stop as soon as any one of several rules would. A list given as `stopping` means the same.

    Parameters
    ----------
    *rules : StoppingRule
        One or more rule objects.

    Raises
    ------
    InputError
        If no rule is given, or one is not a rule object.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.AnyOf(bw.stopping.Target(0.01), bw.stopping.Convergence())
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'target'
    """

    def check(self, context: Context) -> Verdict:
        reasons, statistic = self._check_all(context)
        return reasons[0] if reasons else statistic


class AllOf(Combination):
    """Stop when all of several rules would stop at the same time.

    The stop reason joins their texts, and has the `kind` of the first rule.

    Parameters
    ----------
    *rules : StoppingRule
        One or more rule objects.

    Raises
    ------
    InputError
        If no rule is given, or one is not a rule object.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.AllOf(bw.stopping.Target(0.01), bw.stopping.Convergence(wait=3))
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'target'
    """

    def check(self, context: Context) -> Verdict:
        reasons, statistic = self._check_all(context)
        if len(reasons) < len(self.rules):
            return statistic
        return StopReason("; and ".join(reasons), reasons[0].kind, {"each": [reason.evidence for reason in reasons]})


def leaf_rules(rule: StoppingRule) -> list[StoppingRule]:
    return [leaf for inner in rule.rules for leaf in leaf_rules(inner)] if isinstance(rule, Combination) else [rule]
