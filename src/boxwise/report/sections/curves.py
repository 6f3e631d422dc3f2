"""Each run's value after each step, and where it was paused."""

from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise

import numpy as np

from boxwise.history.trials import State, Trial
from boxwise.maths.numerics import Array
from boxwise.report.axes import AxisScale, Spec, value_scale
from boxwise.report.drawing import Section, dots, figure, label, sampled, scatter
from boxwise.report.palette import BLUE, COLOURS, MUTED, PAPER
from boxwise.report.view import View
from boxwise.values import count_of

_TITLE = "Learning curves"
_MAX_RUNS, _MAX_STEPS = 150, 60


def curves(view: View) -> Section:
    runs = [trial for trial in view.trials if any(value is not None for value in trial.curve)]
    if not runs:
        has_steps = view.history.settings.has_steps
        return Section(_TITLE, "No run has reported a step yet." if has_steps else "The study has no steps.")
    longest_first = sorted(runs, key=lambda run: (run is not view.best, -len(run.curve)))
    leading, rest = longest_first[: _MAX_RUNS // 2], longest_first[_MAX_RUNS // 2 :]
    shown = leading + [rest[place] for place in sampled(np.arange(len(rest)), _MAX_RUNS // 2)]
    # A few long runs must not push the many short ones off the axis.
    ends = np.concatenate([values[[0, len(values) // 2, -1]] for _, values in map(_points, shown)])
    scale = value_scale(ends, view.sign).including([view.values[view.best.number]] if view.best else [])

    by_kind = {kind: [r for r in shown if view.kinds[r.number] == kind and r is not view.best] for kind in COLOURS}
    traces = [_lines(these, scale, kind, COLOURS[kind]) | {"opacity": 0.55} for kind, these in by_kind.items() if these]
    if shown[0] is view.best:
        traces.append(_lines(shown[:1], scale, "best", BLUE, 3))
    if waiting := [(run, len(run.curve)) for run in shown if run.state == State.PAUSED]:
        traces.append(_pauses(waiting, scale, "left paused", MUTED))
    if resumed := _resumptions(runs, shown):
        traces.append(_pauses(resumed, scale, "paused, then resumed", PAPER))

    taken, full = sum(len(run.curve) for run in runs), sum(run.steps or len(run.curve) for run in runs)
    finished, paused = (sum(run.state == state for run in runs) for state in (State.COMPLETE, State.PAUSED))
    sentence = (
        f"Of {count_of(len(runs), 'run')}, {finished:,} finished and {paused:,} {'is' if paused == 1 else 'are'} "
        f"paused; together they used {taken:,} steps, against {full:,} for full runs."
    )
    last = max(len(run.curve) for run in shown)
    xaxis = AxisScale(1, last, log=last > 12).axis("step") | ({"dtick": 1} if last < 8 else {})
    note = f"The {len(leading)} longest runs, and a sample of the others." if len(shown) < len(runs) else ""
    drawn = figure(traces, 360, xaxis=xaxis, yaxis=scale.axis(label(view.metric)))
    return Section(_TITLE, sentence, {"curves": drawn}, note, wide=True)


def _lines(runs: list[Trial], scale: AxisScale, name: str, colour: str, width: float = 1.2) -> Spec:
    x, y, hover = list[float](), list[float](), list[str]()
    numbers = list[int | None]()
    for run in runs:
        steps, values = _points(run)
        x += [*steps, np.nan]
        y += [*scale.for_line(values), np.nan]
        hover += [*(_step_hover_text(run, int(step), scale) for step in steps), ""]
        numbers += [*[run.number] * len(steps), None]
    return scatter(x, y, "lines", name, hover, line={"color": colour, "width": width}, customdata=numbers)


def _pauses(pauses: list[tuple[Trial, int]], scale: AxisScale, name: str, fill: str) -> Spec:
    values = np.array([run.curve[step - 1] for run, step in pauses], dtype=float)
    marker = dots(scale, values, fill, size=6) | {"opacity": 1, "line": {"color": MUTED, "width": 1.2}}
    hover = [f"{_step_hover_text(run, step, scale)}<br>{name}" for run, step in pauses]
    steps, numbers = [step for _, step in pauses], [run.number for run, _ in pauses]
    return scatter(steps, scale.for_markers(values), "markers", name, hover, numbers, marker=marker)


def _step_hover_text(run: Trial, step: int, scale: AxisScale) -> str:
    return f"<b>Trial {run.number}</b><br>step {step}: {scale.text(run.curve[step - 1])}"


def _points(run: Trial) -> tuple[Array, Array]:
    curve = np.array(run.curve, dtype=float)
    reported = np.flatnonzero(~np.isnan(curve))
    if len(reported) > _MAX_STEPS:  # curves bend most at the start
        reported = reported[np.unique(np.geomspace(1, len(reported), _MAX_STEPS).round().astype(int)) - 1]
    return reported.astype(float) + 1, curve[reported]


def _resumptions(runs: list[Trial], shown: list[Trial]) -> list[tuple[Trial, int]]:
    """Where runs really paused: the run moved to another worker, or its worker ran another trial in between."""
    starts = defaultdict(list)
    for spell in sorted((spell for run in runs for spell in run.spells), key=lambda spell: spell.started):
        starts[spell.owner].append(spell.started)
    return [
        (run, one.until)
        for run in shown
        for one, then in pairwise(run.spells)
        if one.owner != then.owner
        or bisect_left(starts[one.owner], one.finished) < bisect_left(starts[one.owner], then.started)
    ]
