"""Converts intermediate values to the scale of the objective's return value.

Optuna compares intermediate values only with each other, so an objective may report one metric and return another.
boxwise models both as one learning curve, which needs one scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from optuna.trial import FrozenTrial

from boxwise.values import finite_number

_SAME_SCALE = 0.5  # the largest typical gap between last report and value, in standard deviations
_MIN_PAIRS = 3  # to estimate a spread or a correlation
_REVERSED = -0.5  # the correlation below which a larger report means a smaller value


@dataclass(frozen=True)
class ReportScale:
    """A monotone map that matches the quantiles of the complete trials' last reports to those of their values."""

    reports: tuple[float, ...] = ()  # none: the scales are the same
    values: tuple[float, ...] = ()
    slope: float = 1.0  # outside the range of `reports`

    @classmethod
    def fit(cls, trials: list[FrozenTrial]) -> Self:
        """`trials` are complete, and each has a finite value and last report."""
        if not trials:
            return cls()
        reports, values = np.array([(reports_of(trial)[-1], trial.value) for trial in trials], dtype=float).T
        has_spread = len(trials) >= _MIN_PAIRS
        sample = values if has_spread else [one for trial in trials for one in reports_of(trial) if one is not None]
        if np.median(np.abs(values - reports)) <= _SAME_SCALE * np.std(sample):
            return cls()
        if np.ptp(reports) and np.ptp(values):
            sign = -1 if has_spread and np.corrcoef(reports, values)[0, 1] < _REVERSED else 1
            slope = sign * np.ptp(values) / np.ptp(reports)
        else:
            sign, slope = 1, abs(values[0] / reports[0]) if values[0] and reports[0] else 1.0
        distinct, ties = np.unique(np.sort(reports), return_inverse=True)
        matched = np.bincount(ties, np.sort(values)[::sign]) / np.bincount(ties)
        return cls(tuple(distinct.tolist()), tuple(matched.tolist()), float(slope))

    def __call__(self, report: float | None) -> float | None:
        if report is None or not self.reports:
            return report
        inside = min(max(report, self.reports[0]), self.reports[-1])
        return finite_number(np.interp(inside, self.reports, self.values) + self.slope * (report - inside))


def reports_of(trial: FrozenTrial) -> list[float | None]:
    """The intermediate values in order, with None for NaN and infinities."""
    return [finite_number(value) for _, value in sorted(trial.intermediate_values.items())]
