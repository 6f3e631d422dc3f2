"""Axis ranges and ticks. Values often have a long tail of bad results, and costs span orders of magnitude."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from boxwise.formatting import format_number
from boxwise.maths.numerics import Array, Mask
from boxwise.values import format_cost

Spec = dict[str, Any]  # a part of a Plotly figure

_LARGEST = 1e300  # differences of larger numbers overflow
_PENALTY_JUMP = 1e4  # values beyond a jump by this factor are penalties, such as 1e50
_TAIL_FACTOR = 2.5  # an axis reaches this many times as far from the best as the bulk of the values
_LOG_RATIO = 12.0  # use a log axis if the largest value is this many times the smallest
_MARGIN = 0.07
_DURATIONS = [1, 2, 5, 10, 15, 30, *(60 * n for n in (1, 2, 5, 10, 15, 30)), *(3600 * n for n in (1, 2, 6, 12, 24))]
_LOG_DURATIONS = [1, 3, 10, 30, 60, 180, 600, 1800, *(3600 * n for n in (1, 3, 10, 30, 100, 300, 1000))]


@dataclass(frozen=True)
class AxisScale:
    """The range that an axis shows. Values outside it are drawn at its edge."""

    low: float
    high: float
    log: bool = False
    in_seconds: bool = False

    def contains(self, values: Array) -> Mask:
        return (values >= self.low) & (values <= self.high)

    def for_markers(self, values: ArrayLike) -> Array:
        """Positions for markers. Values that are out of range move to just outside it."""
        given, (under, over) = np.asarray(values, dtype=float), self._widened(_MARGIN * 0.6)
        return np.where(given < self.low, under, np.where(given > self.high, over, given))

    def for_line(self, values: ArrayLike) -> Array:
        """Positions for a line. It may leave the frame, because clipping at the edge would show a false plateau."""
        clipped: Array = np.clip(values, *self._widened(2.0))
        return clipped

    def including(self, values: ArrayLike) -> Self:
        wanted = np.clip(np.append(values, [self.low, self.high]), -_LARGEST, _LARGEST)
        wanted = wanted[wanted > (0 if self.log else -np.inf)]
        return replace(self, low=float(wanted.min()), high=float(wanted.max()))

    @property
    def digits(self) -> int:
        """The significant digits needed to tell the values on this axis apart."""
        size, span = max(abs(self.low), abs(self.high)), self.high - self.low
        return 4 + (min(max(int(math.log10(size / span)), 0), 11) if span else 2)

    def text(self, value: float | None) -> str:
        return format_number(value or 0.0, self.digits)

    def axis(self, title: str = "", max_ticks: int = 7) -> Spec:
        """The Plotly axis, with at most `max_ticks` ticks."""
        low, high = self._widened(_MARGIN)
        spec: Spec = {"title": {"text": title}, "type": "linear", "range": [low, high]}
        if self.log:
            spec |= {"type": "log", "range": [math.log10(low), math.log10(high)]}
        ticks = []
        if self.log or self.in_seconds:
            ticks = (self._log_ticks if self.log else self._duration_ticks)(low, high, max_ticks)
        return spec | ({"tickvals": ticks, "ticktext": list(map(self.tick_text, ticks))} if len(ticks) > 1 else {})

    def tick_text(self, tick: float) -> str:
        return format_cost(tick, True) if self.in_seconds else format_number(tick, self.digits)

    def position(self, values: Array) -> Array:
        """From 0 at the low end to 1 at the high end. Values outside the range are at its ends."""
        low, high, inside = self.low, self.high, np.clip(values, self.low, self.high)
        if self.log:
            low, high, inside = math.log(low), math.log(high), np.log(inside)
        return (inside - low) / (high - low) if high > low else np.full_like(inside, 0.5)

    def round_values(self, count: int) -> list[float]:
        """About `count` round values in the range, for an axis that Plotly does not label itself."""
        low, high, ticks = self.low, self.high, []
        if high > low and (self.log or self.in_seconds):
            ticks = (self._log_ticks if self.log else self._duration_ticks)(low, high, count + 1)
        elif (least := (high - low) / count) > 1e-300:
            power = 10.0 ** math.floor(math.log10(least))
            step = next(mantissa * power for mantissa in (1, 2, 5, 10, 20) if mantissa * power >= least)
            ticks = [step * whole for whole in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
        return ticks if len(ticks) > 1 else sorted({low, high})

    def _widened(self, share: float) -> tuple[float, float]:
        if self.log:
            factor = math.exp(share * min(math.log(self.high) - math.log(self.low) or 5.0, 200))
            return max(self.low / factor, 5e-324), self.high * factor
        margin = share * (self.high - self.low or abs(self.high) or 1.0)
        return self.low - margin, self.high + margin

    def _log_ticks(self, low: float, high: float, max_ticks: int) -> list[float]:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for mantissas in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            ticks = [float(f"{mantissa}e{power}") for power in powers for mantissa in mantissas]
            if self.in_seconds and high > 60:
                ticks = [tick for tick in ticks if tick < 1] + (_DURATIONS if len(mantissas) > 2 else _LOG_DURATIONS)
            if len(ticks := [tick for tick in ticks if low <= tick <= high]) <= max_ticks:
                return ticks
        return ticks[:: -(-len(ticks) // max_ticks)]

    def _duration_ticks(self, low: float, high: float, max_ticks: int) -> list[float]:
        min_step = (high - low) / max_ticks
        steps = [mantissa * 10.0**power for power in range(-6, 0) for mantissa in (1, 2, 5)] + _DURATIONS
        step = next((step for step in steps if step >= min_step), 86400 * math.ceil(min_step / 86400))
        return [step * count for count in range(math.ceil(max(low, 0) / step), math.floor(high / step) + 1)]


def value_scale(
    values: Array, sign: float, best: float | None = None, log: bool | None = None, bulk: float = 0.75
) -> AxisScale:
    """A range around the best value that leaves out penalties and the far tail. NaN is ignored."""
    values = np.clip(values[~np.isnan(values)], -_LARGEST, _LARGEST)
    if len(values) == 0:
        return AxisScale(0.0, 1.0)
    best = float(np.clip(sign * (sign * values).max() if best is None else best, -_LARGEST, _LARGEST))
    values = values[np.abs(values - best) <= _largest_ordinary_gap(np.abs(values - best))]
    if log is None:  # a log axis spreads out the lowest values, which helps only if those are the good ones
        top = min(_TAIL_FACTOR * np.quantile(values, bulk), values.max())
        log = bool(sign < 0 < values.min() < top / _LOG_RATIO)
    gaps = np.abs(np.log(values) - np.log(best) if log else values - best)
    if len(distinct := np.unique(gaps[gaps > 0])) > 3:
        values = values[gaps <= _TAIL_FACTOR * np.quantile(distinct, bulk, method="lower")]
    return AxisScale(float(values.min()), float(values.max()), log)


def cost_scale(costs: Array, in_seconds: bool) -> AxisScale:
    """A log scale if the costs differ widely. Free trials are then drawn at the edge."""
    paid = costs[costs > 0]
    if len(paid) and paid.max() > _LOG_RATIO * paid.min():
        return AxisScale(float(paid.min()), float(paid.max()), True, in_seconds)
    known = costs[~np.isnan(costs)]
    return AxisScale(float(known.min()), float(known.max()), False, in_seconds) if len(known) else AxisScale(0.0, 1.0)


def _largest_ordinary_gap(gaps: Array) -> float:
    """The largest distance from the best value that is not a penalty."""
    ordered = np.unique(gaps[gaps > 0])
    ordered = ordered[len(ordered) // 4 :]  # among the smallest gaps, a large jump is only chance
    jumps = np.flatnonzero(ordered[1:] / _PENALTY_JUMP > ordered[:-1])
    return float(ordered[jumps[0]]) if len(jumps) else math.inf
