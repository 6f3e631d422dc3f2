"""Axes that show what matters. Scores have long bad tails, and costs span orders of magnitude."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from boxwise.formatting import format_number
from boxwise.maths.numerics import Array, Mask
from boxwise.values import format_cost

Spec = dict[str, Any]  # a part of a Plotly figure

_LARGEST = 1e300  # differences of larger numbers overflow
_PENALTY = 1e4  # a jump by this factor from one gap to the next leads to values such as 1e50
_TAIL = 2.5  # an axis reaches this many times as far from the best as the bulk of the values
_WIDE = 12.0  # the ratio from which a log axis is the clearer
_MARGIN = 0.07
_DURATIONS = [1, 2, 5, 10, 15, 30, *(60 * n for n in (1, 2, 5, 10, 15, 30)), *(3600 * n for n in (1, 2, 6, 12, 24))]
_LOG_DURATIONS = [1, 3, 10, 30, 60, 180, 600, 1800, *(3600 * n for n in (1, 3, 10, 30, 100, 300, 1000))]


@dataclass(frozen=True)
class AxisScale:
    """The range that an axis shows. Whatever lies beyond it is drawn at its edge."""

    low: float
    high: float
    log: bool = False
    in_seconds: bool = False

    def holds(self, values: Array) -> Mask:
        return (values >= self.low) & (values <= self.high)

    def place(self, values: ArrayLike) -> Array:
        """For markers: those that are out of range move to just outside it."""
        given, (under, over) = np.asarray(values, dtype=float), self._widened(_MARGIN * 0.6)
        return np.where(given < self.low, under, np.where(given > self.high, over, given))

    def overrun(self, values: ArrayLike) -> Array:
        """For a line, which should leave the frame: held at the edge, it would show a plateau that is not there."""
        held: Array = np.clip(values, *self._widened(2.0))
        return held

    def including(self, values: ArrayLike) -> Self:
        wanted = np.clip(np.append(values, [self.low, self.high]), -_LARGEST, _LARGEST)
        wanted = wanted[wanted > (0 if self.log else -np.inf)]
        return replace(self, low=float(wanted.min()), high=float(wanted.max()))

    @property
    def digits(self) -> int:
        """Enough to tell apart the values on this axis."""
        size, span = max(abs(self.low), abs(self.high)), self.high - self.low
        return 4 + (min(max(int(math.log10(size / span)), 0), 11) if span else 2)

    def text(self, value: float | None) -> str:
        return format_number(value or 0.0, self.digits)

    def axis(self, title: str = "", most: int = 7) -> Spec:
        """With at most `most` ticks."""
        low, high = self._widened(_MARGIN)
        spec: Spec = {"title": {"text": title}, "type": "linear", "range": [low, high]}
        if self.log:
            spec |= {"type": "log", "range": [math.log10(low), math.log10(high)]}
        ticks = []
        if self.log or self.in_seconds:
            ticks = (self._log_ticks if self.log else self._duration_ticks)(low, high, most)
        label: Callable[[float], str] = (lambda tick: format_cost(tick, True)) if self.in_seconds else format_number
        return spec | ({"tickvals": ticks, "ticktext": [label(tick) for tick in ticks]} if len(ticks) > 1 else {})

    def _widened(self, share: float) -> tuple[float, float]:
        if self.log:
            factor = math.exp(share * min(math.log(self.high) - math.log(self.low) or 5.0, 200))
            return max(self.low / factor, 5e-324), self.high * factor
        margin = share * (self.high - self.low or abs(self.high) or 1.0)
        return self.low - margin, self.high + margin

    def _log_ticks(self, low: float, high: float, most: int) -> list[float]:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for leads in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            ticks = [float(f"{lead}e{power}") for power in powers for lead in leads]
            if self.in_seconds and high > 60:
                ticks = [tick for tick in ticks if tick < 1] + (_DURATIONS if len(leads) > 2 else _LOG_DURATIONS)
            if len(ticks := [tick for tick in ticks if low <= tick <= high]) <= most:
                return ticks
        return ticks[:: -(-len(ticks) // most)]

    def _duration_ticks(self, low: float, high: float, most: int) -> list[float]:
        least = (high - low) / most
        steps = [lead * 10.0**power for power in range(-6, 0) for lead in (1, 2, 5)] + _DURATIONS
        step = next((step for step in steps if step >= least), 86400 * math.ceil(least / 86400))
        return [step * count for count in range(math.ceil(max(low, 0) / step), math.floor(high / step) + 1)]


def value_scale(
    values: Array, sign: float, best: float | None = None, log: bool | None = None, bulk: float = 0.75
) -> AxisScale:
    """A range about the best value that leaves out penalties and the far tail. NaN is ignored."""
    values = np.clip(values[~np.isnan(values)], -_LARGEST, _LARGEST)
    if len(values) == 0:
        return AxisScale(0.0, 1.0)
    best = float(np.clip(sign * (sign * values).max() if best is None else best, -_LARGEST, _LARGEST))
    values = values[np.abs(values - best) <= _before_penalties(np.abs(values - best))]
    if log is None:  # it spreads out the lowest values, which helps only if those are the good ones
        reach = min(_TAIL * np.quantile(values, bulk), values.max())
        log = bool(sign < 0 < values.min() < reach / _WIDE)
    gaps = np.abs(np.log(values) - np.log(best) if log else values - best)
    if len(distinct := np.unique(gaps[gaps > 0])) > 3:
        values = values[gaps <= _TAIL * np.quantile(distinct, bulk, method="lower")]
    return AxisScale(float(values.min()), float(values.max()), log)


def cost_scale(costs: Array, in_seconds: bool) -> AxisScale:
    """By ratios if the costs differ widely. Free trials then sit at the edge."""
    paid = costs[costs > 0]
    if len(paid) and paid.max() > _WIDE * paid.min():
        return AxisScale(float(paid.min()), float(paid.max()), True, in_seconds)
    known = costs[~np.isnan(costs)]
    return AxisScale(float(known.min()), float(known.max()), False, in_seconds) if len(known) else AxisScale(0.0, 1.0)


def _before_penalties(gaps: Array) -> float:
    ladder = np.unique(gaps[gaps > 0])
    ladder = ladder[len(ladder) // 4 :]  # among the smallest gaps, a wide jump is only luck
    jumps = np.flatnonzero(ladder[1:] / _PENALTY > ladder[:-1])
    return float(ladder[jumps[0]]) if len(jumps) else math.inf
