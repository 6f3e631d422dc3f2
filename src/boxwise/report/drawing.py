"""Styles and traces that all figures share. Figures are plain dicts, because Plotly's classes validate slowly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boxwise.formatting import shortened
from boxwise.history.trials import Trial
from boxwise.maths.numerics import Array, Indices
from boxwise.report.axes import AxisScale, Spec
from boxwise.report.palette import BLUE, COLOURS, EDGE, GREY, INK, LINE, MUTED, PAPER
from boxwise.report.view import View
from boxwise.values import count_of

MAX_DOTS = 1200

_FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_SYMBOLS = {
    "infeasible": "diamond-open",
    "low fidelity": "circle-open",
    "out of range": "square-open",
    "failed": "x-thin-open",
}
_MAX_HOVERED = 8  # parameters
# Plotly reads tags and entities in any label, %{...} in templates, and $...$ as LaTeX in a notebook.
_ENTITIES = {ord(character): f"&#{ord(character)};" for character in "&<>%$"}
_AXIS = {
    "gridcolor": LINE,
    "linecolor": EDGE,
    "zeroline": False,
    "automargin": True,
    "exponentformat": "e",
    "minexponent": 5,
    "separatethousands": True,
    "title": {"standoff": 8, "font": {"size": 12}},
}
_TEMPLATE = {
    "font": {"family": _FONT, "size": 12, "color": MUTED},
    "paper_bgcolor": PAPER,
    "plot_bgcolor": PAPER,
    "margin": {"l": 8, "r": 12, "t": 30, "b": 8},
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": PAPER, "bordercolor": GREY, "align": "left", "font": {"color": INK, "family": _FONT}},
    "modebar": {"bgcolor": PAPER, "color": GREY, "activecolor": INK},
    "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
    "xaxis": _AXIS | {"showline": True, "showgrid": False, "ticks": "outside", "ticklen": 4, "tickcolor": EDGE},
    "yaxis": _AXIS,
}


@dataclass(frozen=True)
class Section:
    """One card of the report. `sentence` says what its figures show for this study, or why there are none."""

    title: str
    sentence: str
    figures: dict[str, Spec] = field(default_factory=dict)
    note: str = ""  # how to read the figures
    wide: bool = False
    captions: dict[str, tuple[str, str]] = field(default_factory=dict)  # for a grid of small figures, or a menu
    menu: str = ""  # the label of a menu, if only one figure is shown at a time
    is_folded: bool = False  # the grid is hidden until the reader asks for it


def figure(traces: list[Spec], height: int = 330, **layout: Any) -> Spec:
    return {"data": traces, "layout": {"template": {"layout": _TEMPLATE}, "height": height, **layout}}


def label(text: object, limit: int = 40) -> str:
    """Escape a user's text, so that Plotly shows it literally."""
    return shortened(text, limit).translate(_ENTITIES)


def json_numbers(numbers: ArrayLike) -> list[float | None]:
    """A list with None for NaN and infinity, which JSON lacks."""
    array = np.asarray(numbers, dtype=float)
    values: list[float | None] = np.where(np.isfinite(array), array.astype(object), None).tolist()  # type: ignore[call-overload]
    return values


def scatter(
    x: ArrayLike,
    y: ArrayLike,
    mode: str,
    name: str = "",
    hover: Sequence[str] = (),
    trials: ArrayLike = (),
    **style: Any,
) -> Spec:
    """`trials` has the trial of each point, whose details a click opens."""
    trace: Spec = {
        "type": "scatter",
        "x": json_numbers(x),
        "y": json_numbers(y),
        "mode": mode,
        "name": name,
        "showlegend": bool(name),
    }
    trace |= {"customdata": numbers} if (numbers := np.asarray(trials).tolist()) else {}
    return trace | ({"hovertext": list(hover), "hoverinfo": "text"} if hover else {"hoverinfo": "skip"}) | style


def trial_scatter(view: View, numbers: Indices, x: ArrayLike, y: ArrayLike, mode: str, name: str, **style: Any) -> Spec:
    return scatter(x, y, mode, name, [hover_text(view, view.trials[number]) for number in numbers], numbers, **style)


def dashed_line(axis: str, at: float, name: str, colour: str = MUTED) -> Spec:
    """A dashed line across the figure where this axis has this value."""
    across = "y" if axis == "x" else "x"
    ends = {f"{axis}0": at, f"{axis}1": at, f"{across}0": 0, f"{across}1": 1, f"{across}ref": "paper"}
    line = {"color": colour, "width": 1.2, "dash": "4px,3px"}
    return {"type": "line", "line": line, "name": name, "showlegend": bool(name), **ends}


def band(axis: str, one: float, other: float, colour: str) -> Spec:
    """A shaded strip across the figure, between these heights."""
    corners = {"xref": "paper", "x0": 0, "x1": 1, "yref": axis, "y0": one, "y1": other}
    return {"type": "rect", "layer": "below", "fillcolor": colour, "line": {"width": 0}, **corners}


def hover_text(view: View, trial: Trial, *more: str) -> str:
    """The text that appears under the pointer."""
    kind = view.kinds[trial.number]
    if trial.number not in view.hover_texts:
        view.hover_texts[trial.number] = _results_and_params(view, trial)
    heading = f"<b>Trial {trial.number}</b>" + ("" if kind == "complete" else f", {kind}")
    return "<br>".join([heading, *more, view.hover_texts[trial.number]])


def _results_and_params(view: View, trial: Trial) -> str:
    lines = list[str]()
    for one in view.by_objective:
        lines += [] if np.isnan(value := one.values[trial.number]) else [f"{label(one.metric)} {one.scale.text(value)}"]
    lines += [] if trial.cost is None else [f"cost {view.cost_text(trial.cost)}"]
    lines += [f"{label(name)} = {label(value)}" for name, value in list(trial.params.items())[:_MAX_HOVERED]]
    return "<br>".join(lines + ["…"] * (len(trial.params) > _MAX_HOVERED))


def sampled(numbers: Indices, limit: int = MAX_DOTS) -> Indices:
    """An even sample that keeps the first and the last. More marks would only slow the page."""
    return numbers if len(numbers) <= limit else numbers[np.linspace(0, len(numbers) - 1, limit).round().astype(int)]


def dots(scale: AxisScale, values: Array, colour: str = BLUE, symbol: str = "circle", size: float = 7) -> Spec:
    """Markers for these values. Those outside the scale are triangles that point towards the true value."""
    symbols = np.where(values > scale.high, "triangle-up", np.where(values < scale.low, "triangle-down", symbol))
    is_crowded = len(values) > 300
    return {
        "color": colour,
        "symbol": symbols.tolist(),
        "size": size - 2 * is_crowded,
        "opacity": 0.85 if "open" in symbol else 0.25 if is_crowded else 0.4,
        "line": {"width": 1.3 * ("open" in symbol), "color": colour},
    }


def trial_dots(view: View, numbers: Indices, x: Array, scale: AxisScale, colour: str = BLUE) -> list[Spec]:
    """A trace for each kind of finished trial among these. `x` is by trial number. Failures are at the worst edge."""
    traces = []
    for kind in ("complete", "low fidelity", "out of range", "infeasible", "failed"):
        if len(these := sampled(numbers[view.kinds[numbers] == kind])):
            these = these[np.argsort(~scale.contains(view.values[these]), kind="stable")]  # the legend uses the first
            values = view.values[these]
            marker = dots(scale, values, colour if kind == "complete" else COLOURS[kind], _SYMBOLS.get(kind, "circle"))
            y = scale.for_markers(np.where(np.isnan(values), -view.sign * np.inf, values))
            name = "trial" if kind == "complete" else kind
            traces.append(trial_scatter(view, these, x[these], y, "markers", name, marker=marker))
    return traces


def highlight(view: View, trial: Trial, x: float, scale: AxisScale, name: str, colour: str = BLUE) -> Spec:
    marker = {"color": colour, "size": 13, "symbol": "circle", "line": {"color": PAPER, "width": 2}}
    numbers = np.array([trial.number])
    return trial_scatter(view, numbers, [x], scale.for_markers(view.values[numbers]), "markers", name, marker=marker)


def dot_note(view: View, numbers: Indices, scale: AxisScale) -> str:
    values = view.values[numbers]
    beyond = np.count_nonzero(~scale.contains(values) & ~np.isnan(values))
    note = f"Triangles mark {count_of(int(beyond), 'result')} outside the axis range. " if beyond else ""
    return note + ("The dots are an even sample of the trials." if len(numbers) > MAX_DOTS else "")
