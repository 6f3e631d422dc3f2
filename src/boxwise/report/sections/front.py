"""The Pareto front of each trial's cost and value."""

import numpy as np

from boxwise.formatting import format_number
from boxwise.maths.numerics import Indices
from boxwise.report.axes import cost_scale
from boxwise.report.drawing import Section, band, dot_note, figure, highlight, label, sampled, trial_dots, trial_scatter
from boxwise.report.palette import INK, MINT, TEAL
from boxwise.report.view import CHEAPER, View

_TITLE = "Cost against quality"


def front(view: View) -> Section:
    if view.has_several:  # no one result is the best
        return Section(_TITLE, "")
    numbers = np.flatnonzero(~np.isnan(view.values + view.costs))
    if view.best is None or len(np.unique(view.costs[numbers])) < 2:
        return Section(_TITLE, "This needs results with different costs, and a best result.")
    best, cheaper, scale = view.best, view.cheaper_alternative, view.zoomed_scale
    x_scale = cost_scale(view.costs[numbers], view.in_seconds)
    x, scores = x_scale.for_markers(view.costs), view.sign * view.values

    eligible = numbers[view.eligible[numbers]]
    cheapest_first = eligible[np.lexsort((-scores[eligible], view.costs[eligible]))]
    pareto = sampled(view.improvements(cheapest_first))
    style = {"line": {"color": INK, "width": 1.3, "shape": "hv"}, "marker": {"size": 5, "color": INK}}
    traces = [
        *trial_dots(view, numbers, x, scale),
        trial_scatter(view, pareto, x[pareto], scale.for_line(view.values[pareto]), "lines+markers", "front", **style),
        highlight(view, best, x[best.number], scale, "best"),
    ]
    sentence = _describe_trade_off(view, best.number, pareto)
    if np.isnan(view.costs[best.number]):
        sentence = f"The best trial, {best.number}, has no recorded cost to compare with."
    if cheaper is not None:
        traces.append(highlight(view, cheaper, x[cheaper.number], scale, "cheaper, nearly as good", TEAL))
        cost, best_cost = view.costs[[cheaper.number, best.number]]
        sentence = (
            f"Trial {cheaper.number} is nearly as good, at {scale.text(cheaper.value)} against "
            f"{scale.text(best.value)}, and costs {view.cost_text(cost)} against {view.cost_text(best_cost)}."
        )
        if scores[cheaper.number] < scores[best.number] - view.tolerance:
            sentence += " The model recommends it, since the gap may be noise."
    top = float(view.values[best.number])
    drawn = figure(
        traces,
        xaxis=x_scale.axis("cost of one trial"),
        yaxis=scale.axis(label(view.metric)),
        shapes=[band("y", top, top - view.sign * view.tolerance, MINT)],
    )
    note = (
        f"Results in the band, within {format_number(view.tolerance, 2)} of the best, count as nearly as good. "
        if view.tolerance > 0
        else ""
    )
    return Section(_TITLE, sentence, {"front": drawn}, note + dot_note(view, numbers, scale))


def _describe_trade_off(view: View, best: int, pareto: Indices) -> str:
    """For a study with no trial that is nearly as good: what a cheaper one gives up, so that the reader can judge."""
    if not len(cheaper := pareto[view.costs[pareto] < CHEAPER * view.costs[best]]):
        return "No trial costs clearly less than the best."
    closest, text = cheaper[-1], view.zoomed_scale.text
    sentence = (
        f"The best of the clearly cheaper trials is {closest}: it gives {text(view.values[closest])} against "
        f"{text(view.values[best])}, for {1 - view.costs[closest] / view.costs[best]:.0%} less"
    )
    halved = cheaper[view.costs[cheaper] <= view.costs[best] / 2]
    if len(halved) and halved[-1] != closest:
        sentence += f"; for half the cost or less, trial {halved[-1]} gives {text(view.values[halved[-1]])}"
    return f"{sentence}."
