"""What each level of quality costs for one trial."""

import numpy as np

from boxwise.formatting import format_number
from boxwise.report.axes import cost_scale
from boxwise.report.drawing import (
    INK,
    TEAL,
    Section,
    band,
    described,
    dot_note,
    figure,
    highlight,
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
        return Section(_TITLE, "It needs results that differ in cost, and one that can be the answer.")
    best, bargain, scale = view.best, view.bargain, view.close_up
    across = cost_scale(view.costs[numbers], view.in_seconds)
    x, scores = across.place(view.costs), view.sign * view.values

    eligible = numbers[view.eligible[numbers]]
    cheapest_first = eligible[np.lexsort((-scores[eligible], view.costs[eligible]))]
    unbeaten = sampled(view.improvements(cheapest_first))
    hover = [described(view, view.trials[number]) for number in unbeaten]
    style = {"line": {"color": INK, "width": 1.3, "shape": "hv"}, "marker": {"size": 5, "color": INK}}
    traces = [
        *trial_dots(view, numbers, x, scale),
        scatter(x[unbeaten], scale.overrun(view.values[unbeaten]), "lines+markers", "front", hover, **style),
        highlight(view, best, x[best.number], scale, "best"),
    ]
    sentence = "No clearly cheaper trial is nearly as good as the best"
    if best.cost and len(halved := unbeaten[view.costs[unbeaten] <= view.costs[best.number] / 2]):
        sentence += f"; for half its cost or less, trial {halved[-1]} gives {scale.text(view.values[halved[-1]])}"
    sentence += "."
    if np.isnan(view.costs[best.number]):
        sentence = f"The best trial, {best.number}, has no recorded cost to compare with."
    if bargain is not None:
        traces.append(highlight(view, bargain, x[bargain.number], scale, "cheaper, nearly as good", TEAL))
        cost, dearer = view.costs[[bargain.number, best.number]]
        sentence = (
            f"Trial {bargain.number} is nearly as good, at {scale.text(bargain.value)} against "
            f"{scale.text(best.value)}, and costs {view.cost_text(cost)} against {view.cost_text(dearer)}."
        )
    top = float(view.values[best.number])
    drawn = figure(
        traces,
        xaxis=across.axis("cost of one trial"),
        yaxis=scale.axis(label(view.metric)),
        shapes=[band("y", top, top - view.sign * view.tolerance, "rgba(11,138,122,0.14)")],
    )
    note = f"Results in the band, within {format_number(view.tolerance, 2)} of the best, count as nearly as good. " * (
        view.tolerance > 0
    )
    return Section(_TITLE, sentence, {"front": drawn}, note + dot_note(view, numbers, scale))
