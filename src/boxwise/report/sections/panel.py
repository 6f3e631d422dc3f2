"""The small figure of one parameter: its effect on the value, and under that on the cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwise.formatting import format_number, shortened
from boxwise.history.trials import Trial
from boxwise.maths.numerics import Array, Indices
from boxwise.report.axes import AxisScale, Spec
from boxwise.report.drawing import band, dashed_line, dots, figure, label, sampled, scatter
from boxwise.report.fits import Effect
from boxwise.report.palette import AMBER, BLUE, CREAM, GREY, RED
from boxwise.report.view import View
from boxwise.spaces import Float, Int
from boxwise.values import typed_value_key

_MARGIN = {"t": 6, "b": 36, "l": 64}  # enough for usual labels, so that neighbouring panels line up
_JITTER = 0.3  # of the width of one listed value, so that its dots do not hide each other


@dataclass(frozen=True)
class _Row:
    axis: str
    scale: AxisScale
    colour: str
    text: Callable[[float], str]
    observed: Array  # by trial number
    predicted: Array


def panel(view: View, effect: Effect, numbers: Indices, scale: AxisScale, costs: AxisScale) -> Spec:
    """Draw the trials in `numbers` that have this parameter."""
    numbers = np.array([number for number in numbers if has_setting(view.trials[number], effect)], dtype=np.intp)
    x = positions_of(effect, [view.trials[number].params[effect.name] for number in numbers])
    layout: Spec = {
        "xaxis": parameter_axis(effect, x),
        "yaxis": scale.axis(label(view.metric, 16), 5),
        "margin": _MARGIN,
    }
    if not isinstance(effect.parameter, Float | Int):
        x += _JITTER * np.random.default_rng(0).uniform(-0.5, 0.5, len(x))

    rows, shapes = [_Row("y", scale, BLUE, scale.text, view.values, effect.values)], []
    if effect.costs is not None:
        rows.append(_Row("y2", costs, AMBER, view.cost_text, view.costs, effect.costs))
        layout["yaxis"]["domain"], layout["xaxis"]["anchor"] = [0.42, 1], "y2"
        layout["yaxis2"] = costs.axis("cost", 4) | {"domain": [0, 0.35], "nticks": 4}
        shapes.append(band("y2 domain", 0, 1, CREAM))
    if (
        view.best
        and has_setting(view.best, effect)
        and np.isfinite(at := positions_of(effect, [view.best.params[effect.name]])[0])
    ):
        shapes.append(dashed_line("x", float(at), "", GREY))

    failed = view.kinds[numbers] == "failed"
    edge, hover = (
        scale.for_markers(np.full(failed.sum(), -view.sign * np.inf)),
        [f"Trial {n} failed" for n in numbers[failed]],
    )
    traces = [
        scatter(
            x[failed],
            edge,
            "markers",
            "",
            hover,
            numbers[failed],
            marker={"symbol": "x-thin-open", "color": RED, "size": 5},
        )
    ]
    for row in rows:
        shown = ~failed & ~np.isnan(row.observed[numbers])
        traces += [_observed(row, numbers[shown], x[shown]), _predicted(row, effect)]
    return figure(traces, 130 + 80 * len(rows), shapes=shapes, **layout)


def setting_text(effect: Effect, setting: Any) -> str:
    return f"near {format_number(setting)}" if isinstance(effect.parameter, Float) else f"at {shortened(setting, 30)}"


def has_setting(trial: Trial, effect: Effect) -> bool:
    return effect.name in trial.params and effect.parameter.contains(trial.params[effect.name])


def positions_of(effect: Effect, settings: Sequence[Any]) -> Array:
    """Where these settings lie on the parameter's axis. NaN for a choice that is not shown."""
    parameter = effect.parameter
    if isinstance(parameter, Float | Int):
        return np.array(settings, dtype=float)
    if not parameter.categorical:
        return parameter.level_of(parameter.encode(settings))
    slots = {typed_value_key(setting): slot for slot, setting in enumerate(effect.settings)}
    return np.array([slots.get(typed_value_key(setting)) for setting in settings], dtype=float)


def parameter_axis(effect: Effect, tried: Array) -> Spec:
    parameter, x = effect.parameter, positions_of(effect, effect.settings)
    if isinstance(parameter, Float | Int):
        scale = AxisScale(float(x[0]), float(x[-1]), parameter.log).including(tried)
        is_few = isinstance(parameter, Int) and not scale.log and scale.high - scale.low < 6
        return scale.axis(max_ticks=5) | ({"dtick": 1} if is_few else {})
    ticks = sampled(np.arange(len(x)), len(x) if parameter.categorical else 8)
    texts = [label(effect.settings[tick], 14) for tick in ticks]
    return {"tickvals": x[ticks].tolist(), "ticktext": texts, "range": [float(x[0]) - 0.5, float(x[-1]) + 0.5]}


def _observed(row: _Row, numbers: Indices, x: Array) -> Spec:
    seen = row.observed[numbers]
    hover = [f"<b>Trial {number}</b><br>{row.text(y)}" for number, y in zip(numbers, seen, strict=True)]
    marker = dots(row.scale, seen, row.colour, size=5) | {"opacity": 0.22}
    return scatter(x, row.scale.for_markers(seen), "markers", "", hover, numbers, marker=marker, yaxis=row.axis)


def _predicted(row: _Row, effect: Effect) -> Spec:
    x, line = positions_of(effect, effect.settings), {"color": row.colour, "width": 2.6}
    hover = [f"{label(one)}: about {row.text(y)}" for one, y in zip(effect.settings, row.predicted, strict=True)]
    if not effect.parameter.categorical:
        return scatter(x, row.scale.for_line(row.predicted), "lines", "", hover, yaxis=row.axis, line=line)
    dash = {"symbol": "line-ew", "size": min(22, 120 / len(x)), "line": line}
    return scatter(x, row.scale.for_markers(row.predicted), "markers", "", hover, yaxis=row.axis, marker=dash)
