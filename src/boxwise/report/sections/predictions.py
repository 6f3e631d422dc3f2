"""How accurate the models are on trials that they were not fitted to."""

import numpy as np
from scipy.stats import spearmanr

from boxwise.formatting import format_number
from boxwise.history.trials import CostSource
from boxwise.maths.numerics import Array, Indices
from boxwise.report.axes import AxisScale, Spec, cost_scale, value_scale
from boxwise.report.drawing import Section, dots, figure, hover_text, label, sampled, scatter
from boxwise.report.palette import AMBER, BLUE, GREY, PALE
from boxwise.report.view import View

_TITLE, _COST_TITLE = "Predicted against observed", "Expected cost against actual"
_MIN_RESULTS, _MIN_COSTS = 8, 3
_MAX_INTERVALS = 80
_RATINGS = ((0.8, "well"), (0.5, "fairly well"), (0.2, "poorly"), (-np.inf, "no better than chance"))


def predictions(view: View) -> Section:
    results = view.values[~np.isnan(view.values)]
    if len(results) < _MIN_RESULTS or results.min() == results.max():
        return Section(_TITLE, f"Testing the model needs {_MIN_RESULTS} different results.")
    numbers, predicted, ends = view.fits.held_out()
    observed = view.values[numbers]
    varies = len(np.unique(observed)) > 1 and len(np.unique(predicted)) > 1
    correlation = float(spearmanr(observed, predicted).statistic) if varies else 0.0
    rating = next(words for least, words in _RATINGS if correlation >= least)
    covered = np.mean((ends[0] <= observed) & (observed <= ends[1]))
    which = f" of the {view.metric}" if view.has_several else ""
    sentence = (
        f"The model{which} ranks unseen trials {rating}, with a rank correlation of {correlation:.2f}, "
        f"and {covered:.0%} of them fall in its 80% intervals."
    )
    scale = value_scale(observed, view.sign, bulk=0.9)
    scale = scale.including(np.quantile(view.sign * predicted, 0.9, method="lower") * view.sign)
    hover = [f"predicted {scale.text(value)}" for value in predicted]
    drawn = _predicted_against_observed(view, numbers, observed, predicted, hover, scale, BLUE, label(view.metric))
    note = f"Each of these {len(numbers)} results is predicted by a model fitted without it."
    if view.history.settings.has_steps:
        note += " This tests only the model of finished runs, which does not use learning curves."
    if len(numbers) <= _MAX_INTERVALS:
        x, gaps = scale.for_markers(observed), np.full(len(numbers), np.nan)
        whiskers = np.ravel([x, x, gaps], "F"), np.ravel([*scale.for_line(ends), gaps], "F")
        drawn["data"].insert(0, scatter(*whiskers, "lines", "80% interval", line={"color": PALE, "width": 1}))
    return Section(_TITLE, sentence, {"predictions": drawn}, note)


def cost_predictions(view: View) -> Section:
    """Only for learned costs. Runs with steps are left out: their expected cost covers only their last steps."""
    learned = (CostSource.MEASURED, CostSource.REPORTED)
    expected = np.array(
        [t.expected_cost if t.steps is None and t.cost_source in learned else None for t in view.trials], dtype=float
    )
    numbers = np.flatnonzero((expected > 0) & (view.costs > 0) & ~np.isnan(view.values))
    if len(numbers) < _MIN_COSTS or np.ptp(view.costs[numbers]) == 0:
        return Section(_COST_TITLE, "")
    error_ratio = np.exp(np.median(np.abs(np.log(view.costs[numbers]) - np.log(expected[numbers]))))
    by = f"{error_ratio - 1:.0%}" if error_ratio < 2 else f"a factor of {format_number(error_ratio, 2)}"
    numbers = sampled(numbers)
    scale = cost_scale(view.costs[numbers], view.in_seconds)
    hover = [f"expected {view.cost_text(cost)}" for cost in expected[numbers]]
    drawn = _predicted_against_observed(
        view, numbers, view.costs[numbers], expected[numbers], hover, scale, AMBER, "cost"
    )
    sentence = f"Half of the trials cost within {by} of what was expected."
    return Section(
        _COST_TITLE, sentence, {"cost_predictions": drawn}, "Each expected cost was recorded before its trial ran."
    )


def _predicted_against_observed(
    view: View,
    numbers: Indices,
    observed: Array,
    predicted: Array,
    hover_lines: list[str],
    scale: AxisScale,
    colour: str,
    noun: str,
) -> Spec:
    hover = [hover_text(view, view.trials[number], text) for number, text in zip(numbers, hover_lines, strict=True)]
    marker = dots(scale, predicted, colour)
    sideways = np.where(observed > scale.high, "triangle-right", "triangle-left")
    marker["symbol"] = np.where(scale.contains(observed), marker["symbol"], sideways).tolist()
    corners = scale.for_markers([-np.inf, np.inf])
    traces = [
        scatter(corners, corners, "lines", "perfect prediction", line={"color": GREY, "width": 1, "dash": "4px,3px"}),
        scatter(
            scale.for_markers(observed), scale.for_markers(predicted), "markers", "", hover, numbers, marker=marker
        ),
    ]
    return figure(traces, xaxis=scale.axis(f"observed {noun}"), yaxis=scale.axis(f"predicted {noun}"), showlegend=True)
