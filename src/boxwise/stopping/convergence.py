"""Rules that look only at the values observed."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.history.trials import StopReason
from boxwise.options import ValidatedOptions, between, positive
from boxwise.stopping.base import WarmupRule


@dataclass(frozen=True)
class Target(ValidatedOptions):
    """Stop when the best value reaches a target. Its name is `"target"`.

    It is the only rule that works in a study with a `fidelity`.

    Parameters
    ----------
    value : float
        The target, in the objective's units. A value that is equal or better stops the study.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.Target(0.01)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'target'
    """

    value: float

    uses_fidelity: ClassVar[bool] = True  # the best is always a full trial

    def check(self, context: Context) -> StopReason | None:
        best = context.history.best
        if best is None or best.value is None or context.history.sign * (best.value - self.value) < 0:
            return None
        evidence = {"statistic": best.value, "threshold": self.value}
        return StopReason(
            f"the best value, {best.value:.6g}, has reached the target of {self.value:g}", "target", evidence
        )


@dataclass(frozen=True, kw_only=True)
class _RecentGainRule(WarmupRule):
    window: int = between(1, math.inf, 5)

    def _gain(self, context: Context) -> float:
        """The rise of the best score over the last `window` results; infinite while it is too soon to say."""
        bests = np.maximum.accumulate(context.observations.results)
        is_ready = self._is_ready(context) and len(bests) > self.window
        return float(bests[-1]) - float(bests[-1 - self.window]) if is_ready else math.inf


@dataclass(frozen=True, kw_only=True)
class Convergence(_RecentGainRule):
    """Stop when the best value has not changed for some results. Its name is `"convergence"`.

    Parameters
    ----------
    window : int, default 5
        The number of results without a new best.
    wait : int, default 20
        The rule does not stop in the first `wait` trials after the initial design, or while all values are equal.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.Convergence(window=3, wait=3)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'converged'
    """

    def check(self, context: Context) -> StopReason | None:
        text = f"the best value has not changed in {self.window} results"
        return None if self._gain(context) > 0 else StopReason(text, "converged", {"statistic": 0.0, "threshold": 0.0})


@dataclass(frozen=True, kw_only=True)
class GSS(_RecentGainRule):
    """Stop when recent gains are small compared with the spread of all values. Its name is `"gss"`.

    The spread is the interquartile range. The rule does not stop while that is 0.

    Parameters
    ----------
    factor : float, default 0.01
        The rule stops when the recent gain is under this share of the interquartile range.
    window : int, default 5
        The number of recent results over which the gain is measured.
    wait : int, default 20
        The rule does not stop in the first `wait` trials after the initial design, or while all values are equal.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.GSS(window=3, wait=3)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'converged'
    """

    factor: float = positive(0.01)

    def check(self, context: Context) -> StopReason | None:
        if (gain := self._gain(context)) == math.inf:
            return None
        threshold = self.factor * float(np.ptp(np.quantile(context.observations.results, [0.25, 0.75])))
        text = f"the last {self.window} results gained {gain:.3g}, under {self.factor:g} times the interquartile range"
        return StopReason(text, "converged", {"statistic": gain, "threshold": threshold}) if gain < threshold else None
