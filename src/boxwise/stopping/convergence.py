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
    """Stops once the best value is at least as good as `value`."""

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
class _Recent(WarmupRule):
    window: int = between(1, math.inf, 5)

    def _gain(self, context: Context) -> float:
        """The rise of the best score over the last `window` results; infinite while it is too soon to say."""
        bests = np.maximum.accumulate(context.observations.results)
        is_ready = self._is_ready(context) and len(bests) > self.window
        return float(bests[-1]) - float(bests[-1 - self.window]) if is_ready else math.inf


@dataclass(frozen=True, kw_only=True)
class Convergence(_Recent):
    """Stops when the best value has not changed in `window` results."""

    def check(self, context: Context) -> StopReason | None:
        text = f"the best value has not changed in {self.window} results"
        return None if self._gain(context) > 0 else StopReason(text, "converged", {"statistic": 0.0, "threshold": 0.0})


@dataclass(frozen=True, kw_only=True)
class GSS(_Recent):
    """Stops when `window` results gained under `factor` times the values' interquartile range, if that is not 0."""

    factor: float = positive(0.01)

    def check(self, context: Context) -> StopReason | None:
        if (gain := self._gain(context)) == math.inf:
            return None
        threshold = self.factor * float(np.ptp(np.quantile(context.observations.results, [0.25, 0.75])))
        text = f"the last {self.window} results gained {gain:.3g}, under {self.factor:g} of the interquartile range"
        return StopReason(text, "converged", {"statistic": gain, "threshold": threshold}) if gain < threshold else None
