"""The Pareto front of several objectives, two at a time."""

from itertools import combinations

import numpy as np

from boxwise.formatting import shortened
from boxwise.maths.numerics import Indices
from boxwise.report.axes import AxisScale, Spec
from boxwise.report.drawing import (
    Section,
    dashed_line,
    dots,
    figure,
    highlight,
    label,
    sampled,
    trial_dots,
    trial_scatter,
)
from boxwise.report.palette import AMBER, BLUE, GREY, INK, PAPER, TEAL
from boxwise.report.view import View
from boxwise.values import count_of

_TITLE = "Pareto front"


def pareto(view: View) -> Section:
    if not view.has_several:
        return Section(_TITLE, "")
    views = view.by_objective
    numbers = np.flatnonzero(~np.isnan([one.values for one in views]).any(axis=0))
    if len(numbers) == 0:
        return Section(_TITLE, "No trial has given every objective yet.")
    front = np.array([trial.number for trial in view.best_trials], dtype=np.intp)
    figures, captions = dict[str, Spec](), dict[str, tuple[str, str]]()
    for up, across in combinations(views, 2):
        name = f"pareto:{up.metric}:{across.metric}" if figures else "pareto"
        third = next((one for one in views if one is not up and one is not across), None)
        figures[name] = _pair(view, across, up, third, numbers, front)
        captions[name] = (f"{shortened(up.metric, 40)} against {shortened(across.metric, 40)}", "")
    sentence = "No result meets the study's limits yet."
    if len(front):
        ranges = [
            " to ".join(dict.fromkeys(map(one.scale.text, (one.values[front].min(), one.values[front].max()))))
            for one in views
        ]
        spans = ", ".join(f"{one.metric} {text}" for one, text in zip(views, ranges, strict=True))
        sentence = f"The front has {count_of(len(front), 'trial')}, with {spans}."
        sentence += _against_baseline(view, numbers, front)
    note = "A trial is on the front if no other is better in one objective and as good in the rest. "
    note += "Select a point for its params, or use the arrow keys and Enter."
    if not all(_scale(one, front).contains(one.values[numbers]).all() for one in views):
        note += " Triangles mark results outside the axis range."
    return Section(_TITLE, sentence, figures, note, wide=True, captions=captions, menu="Objectives")


def _against_baseline(view: View, numbers: Indices, front: Indices) -> str:
    if view.baseline is None or view.baseline.number not in numbers:
        return ""
    if view.baseline.number in front:
        return " The baseline is on it."
    gains = np.array([one.sign * (one.values[front] - one.values[view.baseline.number]) for one in view.by_objective])
    count = int((gains >= 0).all(axis=0).sum())
    subject = f"Of these, {count:,} are" if count > 1 else "One of them is" if count else "None of them is"
    return f" {subject} at least as good as the baseline in every objective."


def _pair(view: View, across: View, up: View, third: View | None, numbers: Indices, front: Indices) -> Spec:
    x_scale, y_scale = _scale(across, front), _scale(up, front)
    x, y = x_scale.for_markers(across.values), y_scale.for_markers(up.values)
    traces = trial_dots(up, np.setdiff1d(numbers, front), x, y_scale, GREY)
    for trace in traces:
        beside, symbols = across.values[trace["customdata"]], trace["marker"]["symbol"]
        edges = [beside > x_scale.high, beside < x_scale.low]
        trace["marker"]["symbol"] = np.select(edges, ["triangle-right", "triangle-left"], symbols).tolist()
    shown = sampled(front[np.argsort(x[front], kind="stable")])
    marker = dots(y_scale, up.values[shown], size=10) | {"opacity": 1, "line": {"color": PAPER, "width": 1}}
    if third is not None and len(shown):
        bar = {"title": {"text": label(third.metric, 30), "side": "right"}, "thickness": 10, "outlinewidth": 0}
        marker |= {"color": third.values[shown].tolist(), "colorscale": [[0, AMBER], [1, BLUE]], "colorbar": bar}
        marker["reversescale"] = third.sign < 0
    line = {"color": BLUE, "width": 1.3, "shape": "hv" if across.sign < 0 else "vh"}
    mode = "markers" if third else "lines+markers"
    traces.append(trial_scatter(view, shown, x[shown], y[shown], mode, "front", marker=marker, line=line))
    for name, trial, symbol, colour in (
        ("compromise", view.compromise, "circle-open", TEAL),
        ("baseline", view.baseline, "square-open", AMBER),
    ):
        if trial is not None and trial.number in numbers:
            ring = {"symbol": symbol, "size": 18, "color": colour, "line": {"width": 2.5}}
            is_inside = (x_scale.contains(across.values) & y_scale.contains(up.values))[trial.number]
            title = name if is_inside else f"{name}, beyond the axis"
            traces.append(highlight(up, trial, x[trial.number], y_scale, title) | {"marker": ring})
    limits = [(letter, one.threshold) for letter, one in (("x", across), ("y", up)) if one.threshold is not None]
    return figure(
        traces,
        420,
        xaxis=x_scale.axis(_axis_title(across)),
        yaxis=y_scale.axis(_axis_title(up)),
        shapes=[
            dashed_line(letter, at, "" if place else "threshold", INK) for place, (letter, at) in enumerate(limits)
        ],
        meta={"trials": shown.tolist()} if len(shown) else {},
        showlegend=True,
    )


def _scale(view: View, front: Indices) -> AxisScale:
    return view.scale.including([*view.values[front], *([] if view.threshold is None else [view.threshold])])


def _axis_title(view: View) -> str:
    return f"{label(view.metric, 24)} ({'higher' if view.sign > 0 else 'lower'} is better)"
