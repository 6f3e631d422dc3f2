"""Which worker ran each trial, and when."""

import heapq
import time
from typing import NamedTuple

import numpy as np

from boxwise.history.trials import State
from boxwise.maths.numerics import Array
from boxwise.report.axes import AxisScale, Spec
from boxwise.report.drawing import Section, dashed_line, figure, hover_text, label
from boxwise.report.palette import COLOURS, PAPER
from boxwise.report.view import View
from boxwise.values import count_of, format_cost

_TITLE = "Workers"
_MAX_BARS, _MAX_NAMED_LANES = 1500, 32
_BREAK = 0.03  # a long idle period is drawn as this share of the busy time
_MIN_BAR_WIDTH = 1 / 700  # of the axis


class _Bar(NamedTuple):
    start: float
    end: float
    owner: str
    number: int


def timeline(view: View) -> Section:
    everything = _bars(view)
    if not (bars := everything[-_MAX_BARS:]):
        return Section(_TITLE, "No trial has run in this study yet.")
    lanes = _lanes(bars)
    rows = {lane: row for row, lane in enumerate(sorted(set(lanes), key=lambda lane: (len(lane[0]), lane)))}
    starts, ends = np.array([(bar.start, bar.end) for bar in bars]).T - bars[0].start
    lengths, (x, breaks) = ends - starts, _without_breaks(starts, ends)
    span = float((x + lengths).max()) or 1e-3

    traces: list[Spec] = []
    kinds = view.kinds[[bar.number for bar in bars]]
    for kind, colour in COLOURS.items():
        if len(these := np.flatnonzero(kinds == kind)):
            took = "running" if kind == "pending" else "ran for {}"
            hover = [
                hover_text(view, view.trials[bars[i].number], took.format(format_cost(lengths[i], True))) for i in these
            ]
            outline = {"color": PAPER, "width": np.where(lengths[these] > 2 * _MIN_BAR_WIDTH * span, 0.7, 0).tolist()}
            traces.append(
                {"type": "bar", "orientation": "h", "name": kind, "hovertext": hover, "hoverinfo": "text"}
                | {"base": x[these].tolist(), "x": np.maximum(lengths[these], _MIN_BAR_WIDTH * span).tolist()}
                | {"y": [rows[lanes[i]] for i in these], "width": 0.66, "marker": {"color": colour, "line": outline}}
                | {"customdata": [bars[i].number for i in these]}
            )
    named = {row: owner for (owner, lane), row in rows.items() if lane == 0 and len(rows) <= _MAX_NAMED_LANES}
    drawn = figure(
        traces,
        min(100 + 30 * len(rows), 640),
        barmode="overlay",
        showlegend=True,
        xaxis=AxisScale(0, span, in_seconds=True).axis("time") | {"range": [-span / 200, span * 1.01]},
        yaxis={"tickvals": list(named), "ticktext": [f"{label(owner, 22)} " for owner in named.values()]}
        | {"range": [len(rows) - 0.5, -0.5], "showgrid": False, "fixedrange": True},
        shapes=[dashed_line("x", at, "" if place else "break") for place, at in enumerate(breaks)],
    )

    at_once = max(lane for _, lane in _lanes([bar._replace(owner="") for bar in bars])) + 1
    load, whole = lengths.sum() / span, format_cost(span, True)
    sentence = f"Over {whole}, up to {at_once:,} trials ran at once, and {load:.1f} on average."
    if at_once == 1:
        sentence = f"Trials ran one at a time, and filled {load:.0%} of {whole}."
    note = f"These are the latest {len(bars):,} of {len(everything):,} periods of work. " if bars != everything else ""
    if breaks:
        note += f"The axis skips {count_of(len(breaks), 'long break')} in which nothing ran."
    return Section(_TITLE, sentence, {"timeline": drawn}, note, wide=True)


def _bars(view: View) -> list[_Bar]:
    """One bar for each period of work, earliest first. Results that were added from elsewhere did not run here."""
    bars, trials = [], [trial for trial in view.trials if trial.origin != "added"]
    for trial in trials:
        bars += [_Bar(spell.started, spell.finished, view.workers[spell.owner], trial.number) for spell in trial.spells]
        if trial.finished is not None and not trial.spells:
            bars.append(_Bar(trial.started, trial.finished, view.workers[trial.owner], trial.number))
    # A worker may have died long ago, so a pending trial is not drawn far past the last recorded activity.
    grants = [(view.history.pending[trial.number], trial.number) for trial in trials if trial.state == State.PENDING]
    moments = [moment for bar in bars for moment in bar[:2]] + [grant.at for grant, _ in grants]
    now = min(time.time(), max(moments) + max((max(moments) - min(moments)) / 4, 1.0)) if moments else 0.0
    bars += [_Bar(grant.at, now, view.workers[grant.owner], number) for grant, number in grants]
    return sorted(bar._replace(end=max(bar.start, bar.end)) for bar in bars)  # clocks of two machines may differ


def _lanes(bars: list[_Bar]) -> list[tuple[str, int]]:
    """For each bar, its owner and a lane that is free at that time."""
    lanes, free_from = [], dict[str, list[tuple[float, int]]]()
    for bar in bars:
        heap = free_from.setdefault(bar.owner, [])
        lane = heapq.heappop(heap)[1] if heap and heap[0][0] <= bar.start else len(heap)
        heapq.heappush(heap, (bar.end, lane))
        lanes.append((bar.owner, lane))
    return lanes


def _without_breaks(starts: Array, ends: Array) -> tuple[Array, list[float]]:
    """The start times with long idle periods (such as a night) shortened, and the positions of those cuts."""
    idle = np.maximum(starts - np.append(0, np.maximum.accumulate(ends)[:-1]), 0)
    busy = ends.max() - idle.sum()
    is_break = idle > max(busy / 2, 20 * np.median(idle), 1.0)
    moved = starts - np.cumsum(np.where(is_break, idle - _BREAK * busy, 0))
    return moved, (moved[is_break] - _BREAK * busy / 2).tolist()
