"""Parallel coordinates: a line for each trial, through its params, results and cost. parallel.js adds the selection."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from boxwise.formatting import format_number
from boxwise.history.trials import Trial
from boxwise.maths.numerics import Array, Indices
from boxwise.report.axes import AxisScale, Spec, cost_scale, value_scale
from boxwise.report.drawing import Section, figure, label, sampled, scatter
from boxwise.report.palette import AMBER, BLUE, COLOURS, EDGE, GREY, INK, LINE, MUTED, PAPER, SKY, TEAL
from boxwise.report.view import View
from boxwise.spaces import Float, Int, Parameter
from boxwise.values import typed_value_key

_TITLE = "Parallel coordinates"
_MAX_PARAMETERS, _MAX_LABELS = 12, 12
_MAX_LINES = 60  # of each group
_ABSENT = -0.1  # the position of a parameter that a trial does not have
_AXIS_WIDTH = 92  # pixels; a narrower page scrolls


@dataclass(frozen=True)
class _Axis:
    key: str
    title: str
    positions: Array  # from 0 to 1, for each trial that is drawn
    texts: list[str]
    ticks: list[tuple[float, str]]
    scale: AxisScale


def parallel(view: View) -> Section:
    groups = _groups(view)
    numbers = np.concatenate([these for _, these, _ in groups])
    if len(numbers) < 2 or np.isnan(view.values).all():
        return Section(_TITLE, "This needs a result and one more trial.")
    trials, parameters = [view.trials[number] for number in numbers], view.history.space.parameters
    kept = list(dict.fromkeys([*(effect.name for effect in view.effects), *parameters]))[:_MAX_PARAMETERS]
    axes = [_parameter_axis(name, parameter, trials) for name, parameter in parameters.items() if name in kept]
    for one in view.by_objective:
        scale = value_scale(one.values, one.sign, bulk=0.9).including(one.values[[t.number for t in view.best_trials]])
        axes.append(_number_axis(f"value {one.metric}", one.metric, one.values[numbers], scale, one.scale.text))
    if len(np.unique((costs := view.costs[numbers])[~np.isnan(costs)])) > 1:
        axes.append(_number_axis("cost", "cost", costs, cost_scale(costs, view.in_seconds), view.cost_text))

    traces, start = [], 0
    for name, these, line in groups:
        if len(these):
            traces.append(_lines(axes, range(start, start + len(these)), these, name, line))
        start += len(these)
    meta = {
        "axes": [
            {"key": label(a.key, 999), "low": a.scale.low, "high": a.scale.high, "log": a.scale.log} for a in axes
        ],
        "trials": numbers.tolist(),
        "faint": {"color": LINE},
        "brush": {"color": AMBER},
        "min_width": _AXIS_WIDTH * len(axes),
    }
    has_absent = any((axis.positions == _ABSENT).any() for axis in axes)
    fixed = {"fixedrange": True, "showgrid": False, "showline": False, "ticks": ""}
    drawn = figure(
        traces[::-1],  # the best on top
        400,
        xaxis=fixed
        | {"range": [-0.7, len(axes) - 0.6], "tickvals": list(range(len(axes))), "tickangle": 0}
        | {"ticktext": [_wrapped(axis.title) for axis in axes], "tickfont": {"color": INK}},
        yaxis=fixed | {"range": [_ABSENT * has_absent - 0.06, 1.06], "visible": False},
        shapes=[
            {"type": "line", "x0": place, "x1": place, "y0": 0, "y1": 1, "line": {"color": MUTED, "width": 1}}
            for place in range(len(axes))
        ],
        annotations=[
            {"x": place, "y": at, "text": text, "xanchor": "right", "xshift": -2, "showarrow": False}
            | {"font": {"size": 10, "color": INK}, "bgcolor": PAPER, "opacity": 0.85, "borderpad": 0}
            for place, axis in enumerate(axes)
            for at, text in [*axis.ticks, *[(_ABSENT, "none")] * bool((axis.positions == _ABSENT).any())]
        ],
        legend={"traceorder": "reversed"},
        dragmode="select",
        selectdirection="d",
        meta=meta,
    )
    note = "With a mouse, drag along an axis to keep the lines in that range. Select a line at an axis for its details."
    finished = int(np.count_nonzero(~np.isnan(view.values) | np.isin(view.kinds, ["paused", "failed"])))
    if len(numbers) < finished:
        note += f" The lines are a sample of {len(numbers)} trials."
    if len(kept) < len(parameters):
        note += f" These are the top {len(kept)} of {len(parameters)} parameters."
    sentence = "Each line is one trial. Where the best lines run close together, that value matters."
    return Section(_TITLE, sentence, {"parallel": drawn}, note, wide=True)


def _groups(view: View) -> list[tuple[str, Indices, Spec]]:
    """The name, the trials and the line style of each group, best first."""
    best = np.array([trial.number for trial in view.best_trials], dtype=np.intp)
    others = np.setdiff1d(np.flatnonzero(view.eligible), best)
    others = others[np.argsort(-view.sign * view.values[others], kind="stable")]
    groups = [("front", best, BLUE, 1.6), ("dominated", others, EDGE, 1.0)]
    if not view.has_several:
        top, middle, rest = np.split(others, [-(-len(others) // 10), len(others) // 2 + 1])
        groups = [("best", best, TEAL, 3.2), ("top 10%", top, BLUE, 1.5), ("top half", middle, SKY, 0.8)]
        groups.append(("the rest", rest, GREY, 0.5))
    for kind in ("infeasible", "low fidelity", "out of range", "paused", "failed"):
        groups.append((kind, np.flatnonzero(view.kinds == kind), COLOURS[kind], 0.6))
    return [(name, sampled(these, _MAX_LINES), {"color": c, "width": width}) for name, these, c, width in groups]


def _lines(axes: list[_Axis], rows: range, numbers: Indices, name: str, line: Spec) -> Spec:
    x = np.tile([*range(len(axes)), np.nan], len(rows))
    y = np.column_stack([*(axis.positions[rows] for axis in axes), np.full(len(rows), np.nan)]).ravel().round(4)
    titles, hover, trials = [label(axis.title) for axis in axes], list[str](), list[int | None]()
    for row, number in zip(rows, numbers.tolist(), strict=True):
        hover += [f"<b>Trial {number}</b><br>{t}: {axis.texts[row]}" for t, axis in zip(titles, axes, strict=True)]
        hover.append("")
        trials += [*[number] * len(axes), None]
    # Plotly offers a selection only if there are markers.
    style: Spec = {"line": line | {"simplify": False}, "marker": {"size": 1, "opacity": 0}, "customdata": trials}
    return scatter(x, y, "lines+markers", name, hover, **style)


def _parameter_axis(name: str, parameter: Parameter, trials: list[Trial]) -> _Axis:
    settings = [trial.params.get(name) for trial in trials]
    has = [name in trial.params for trial in trials]
    texts = [label(setting) if present else "none" for setting, present in zip(settings, has, strict=True)]
    if isinstance(parameter, Float | Int):
        values = np.array([one if type(one) in (int, float) else np.nan for one in settings], dtype=float)
        scale = AxisScale(float(parameter.low), float(parameter.high), parameter.log).including(values)
        axis = _number_axis(f"params {name}", name, values, scale, format_number, isinstance(parameter, Int))
        return _Axis(axis.key, name, axis.positions, texts, axis.ticks, axis.scale)
    tried = {typed_value_key(one): one for one, present in zip(settings, has, strict=True) if present}
    listed = {typed_value_key(one): one for one in getattr(parameter, "values", ())}
    shown = (listed if len(listed) <= _MAX_LABELS else {key: listed[key] for key in listed if key in tried}) | tried
    slots = {key: (slot + 0.5) / len(shown) for slot, key in enumerate(shown)}
    positions = [
        slots[typed_value_key(one)] if present else _ABSENT for one, present in zip(settings, has, strict=True)
    ]
    ticks = [(slots[key], label(value, 11)) for key, value in shown.items()]
    ticks = [ticks[place] for place in sampled(np.arange(len(ticks)), _MAX_LABELS)]
    return _Axis(f"params {name}", name, np.array(positions), texts, ticks, AxisScale(0.0, 1.0))


def _number_axis(
    key: str, title: str, values: Array, scale: AxisScale, text: Callable[[float], str], is_whole: bool = False
) -> _Axis:
    positions = np.where(np.isnan(values), _ABSENT, scale.position(values))
    marks = scale.round_values(5)
    marks = [mark for mark in marks if mark == round(mark)] if is_whole else marks
    ticks = [(float(scale.position(np.array(mark))), scale.tick_text(mark)) for mark in marks]
    return _Axis(key, title, positions, ["none" if np.isnan(one) else text(one) for one in values], ticks, scale)


def _wrapped(title: str) -> str:
    """A long name on two lines, broken between words if it has any."""
    breaks = [place + 1 for place, character in enumerate(title[:13]) if character in "_./ -"]
    if len(title) <= 12 or not breaks:
        return label(title, 14)
    return f"{label(title[: breaks[-1]])}<br>{label(title[breaks[-1] :], 14)}"
