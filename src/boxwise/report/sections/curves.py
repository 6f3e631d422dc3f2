"""Each run's value after each step, and where it was paused."""

from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.record.trials import State, Trial
from boxwise.report.axes import Scale, Spec, value_scale
from boxwise.report.drawing import BLUE, COLOURS, INK, MUTED, Section, figure, label, sampled, scatter
from boxwise.report.view import View
from boxwise.values import count_of

_TITLE = "Learning curves"
_MOST_RUNS, _MOST_STEPS = 150, 60


def curves(view: View) -> Section:
    runs = [trial for trial in view.trials if any(value is not None for value in trial.curve)]
    if not runs:
        has_steps = view.history.settings.has_steps
        return Section(_TITLE, "No run has reported a step yet." if has_steps else "The study has no steps.")
    longest_first = sorted(runs, key=lambda run: (run is not view.best, -len(run.curve)))
    leading, rest = longest_first[: _MOST_RUNS // 2], longest_first[_MOST_RUNS // 2 :]
    shown = leading + [rest[place] for place in sampled(np.arange(len(rest)), _MOST_RUNS // 2)]
    points = {run.number: _points(run) for run in shown}
    # A few long runs must not push the many short ones off the axis.
    ends = np.concatenate([values[[0, len(values) // 2, -1]] for _, values in points.values()])
    scale = value_scale(ends, view.sign).including([view.values[view.best.number]] if view.best else [])

    def lines(these: list[Trial], name: str, colour: str, width: float, opacity: float) -> Spec:
        x, y, hover = list[float](), list[float](), list[str]()
        for run in these:
            steps, values = points[run.number]
            x += [*steps, np.nan]
            y += [*scale.overrun(values), np.nan]
            hover += [
                f"<b>Trial {run.number}</b><br>step {s:.0f}: {scale.text(v)}"
                for s, v in zip(steps, values, strict=True)
            ]
            hover.append("")
        return scatter(x, y, "lines", name, hover, line={"color": colour, "width": width}, opacity=opacity)

    by_kind = {kind: [r for r in shown if view.kinds[r.number] == kind and r is not view.best] for kind in COLOURS}
    traces = [lines(these, kind, COLOURS[kind], 1.2, 0.55) for kind, these in by_kind.items() if these]
    if view.best in shown[:1]:
        traces.append(lines(shown[:1], "best", BLUE, 3, 1))
    resumed, waiting = _resumptions(runs), [(run, len(run.curve)) for run in shown if run.state == State.PAUSED]
    for name, pauses, marker in (
        ("left paused", waiting, {"color": MUTED, "size": 6}),
        ("paused, then resumed", resumed, {"color": "white", "size": 7, "line": {"color": INK, "width": 1.3}}),
    ):
        if pauses := [(run, step) for run, step in pauses if run.number in points and run.curve[step - 1] is not None]:
            values = np.array([run.curve[step - 1] for run, step in pauses], dtype=float)
            hover = [
                f"<b>Trial {run.number}</b><br>paused at step {step}: {scale.text(run.curve[step - 1])}"
                for run, step in pauses
            ]
            marker["symbol"] = np.where(
                scale.holds(values), "circle", "triangle-up" if view.sign < 0 else "triangle-down"
            ).tolist()
            traces.append(
                scatter([step for _, step in pauses], scale.place(values), "markers", name, hover, marker=marker)
            )

    taken, full = sum(len(run.curve) for run in runs), sum(run.steps or len(run.curve) for run in runs)
    finished, paused = (sum(run.state == state for run in runs) for state in (State.COMPLETE, State.PAUSED))
    sentence = (
        f"Of {count_of(len(runs), 'run')}, {finished:,} finished and {paused:,} {'is' if paused == 1 else 'are'} "
        f"paused; together they took {taken:,} of the {full:,} steps that full runs would."
    )
    last = max(len(run.curve) for run in shown)
    xaxis = Scale(1, last, log=last > 12).axis("step") | ({"dtick": 1} if last < 8 else {})
    note = f"The {len(leading)} longest runs, and a sample of the others." if len(shown) < len(runs) else ""
    drawn = figure(traces, 360, xaxis=xaxis, yaxis=scale.axis(label(view.metric)))
    return Section(_TITLE, sentence, {"curves": drawn}, note, wide=True)


def _points(run: Trial) -> tuple[Array, Array]:
    curve = np.array(run.curve, dtype=float)
    told = np.flatnonzero(~np.isnan(curve))
    if len(told) > _MOST_STEPS:  # curves bend most at the start
        told = told[np.unique(np.geomspace(1, len(told), _MOST_STEPS).round().astype(int)) - 1]
    return told + 1.0, curve[told]


def _resumptions(runs: list[Trial]) -> list[tuple[Trial, int]]:
    """A run that went straight on was not paused. One was if it changed hands, or its worker ran another between."""
    starts = defaultdict(list)
    for spell in sorted((spell for run in runs for spell in run.spells), key=lambda spell: spell.started):
        starts[spell.owner].append(spell.started)
    return [
        (run, one.until)
        for run in runs
        for one, then in pairwise(run.spells)
        if one.owner != then.owner
        or bisect_left(starts[one.owner], one.finished) < bisect_left(starts[one.owner], then.started)
    ]
