"""The Pareto front of each trial's cost and value."""

import numpy as np

from boxwise.formatting import format_number
from boxwise.report.axes import cost_scale
from boxwise.report.drawing import (
    INK,
    TEAL,
    Section,
    band,
    dot_note,
    figure,
    highlight,
    hover_text,
    label,
    sampled,
    scatter,
    trial_dots,
)
from boxwise.report.view import View

_TITLE = "Cost against quality"


def front(view: View) -> Section:
    numbers = np.flatnonzero(~np.isnan(view.values + view.costs))
    if view.best is None or len(np.unique(view.costs[numbers])) < 2:
        return Section(_TITLE, "This needs results with different costs, and a best result.")
    best, cheaper, scale = view.best, view.cheaper_alternative, view.zoomed_scale
    x_scale = cost_scale(view.costs[numbers], view.in_seconds)
    x, scores = x_scale.for_markers(view.costs), view.sign * view.values

    eligible = numbers[view.eligible[numbers]]
    cheapest_first = eligible[np.lexsort((-scores[eligible], view.costs[eligible]))]
    pareto = sampled(view.improvements(cheapest_first))
    hover = [hover_text(view, view.trials[number]) for number in pareto]
    style = {"line": {"color": INK, "width": 1.3, "shape": "hv"}, "marker": {"size": 5, "color": INK}}
    traces = [
        *trial_dots(view, numbers, x, scale),
        scatter(x[pareto], scale.for_line(view.values[pareto]), "lines+markers", "front", hover, **style),
        highlight(view, best, x[best.number], scale, "best"),
    ]
    sentence = "No clearly cheaper trial is nearly as good as the best"
    if best.cost and len(halved := pareto[view.costs[pareto] <= view.costs[best.number] / 2]):
        sentence += f"; for half its cost or less, trial {halved[-1]} gives {scale.text(view.values[halved[-1]])}"
    sentence += "."
    if np.isnan(view.costs[best.number]):
        sentence = f"The best trial, {best.number}, has no recorded cost to compare with."
    if cheaper is not None:
        traces.append(highlight(view, cheaper, x[cheaper.number], scale, "cheaper, nearly as good", TEAL))
        cost, best_cost = view.costs[[cheaper.number, best.number]]
        sentence = (
            f"Trial {cheaper.number} is nearly as good, at {scale.text(cheaper.value)} against "
            f"{scale.text(best.value)}, and costs {view.cost_text(cost)} against {view.cost_text(best_cost)}."
        )
    top = float(view.values[best.number])
    drawn = figure(
        traces,
        xaxis=x_scale.axis("cost of one trial"),
        yaxis=scale.axis(label(view.metric)),
        shapes=[band("y", top, top - view.sign * view.tolerance, "rgba(11,138,122,0.14)")],
    )
    note = f"Results in the band, within {format_number(view.tolerance, 2)} of the best, count as nearly as good. " * (
        view.tolerance > 0
    )
    return Section(_TITLE, sentence, {"front": drawn}, note + dot_note(view, numbers, scale))
