"""The expected gain per unit of cost at each decision, against the rate at which the study stops."""

import math

import numpy as np

from boxwise.formatting import format_number
from boxwise.report.axes import AxisScale, value_scale
from boxwise.report.drawing import Section, dashed_line, dots, figure, hover_text, label, sampled, scatter
from boxwise.report.palette import BLUE, RED
from boxwise.report.view import View

_TITLE = "Stop signal"


def stop_signal(view: View) -> Section:
    price, reason = view.history.settings.min_gain_per_cost, view.history.stop_reason
    rates = np.array([trial.stop_signal for trial in view.trials], dtype=float)
    if not (is_logged := bool((rates > 0).any())):
        rates = np.array(
            [t.expected_cost and t.expected_gain and t.expected_gain / t.expected_cost for t in view.trials], float
        )
    numbers = sampled(np.flatnonzero((rates > 0) & (rates < np.inf)))
    if len(numbers) == 0:
        if view.history.settings.has_steps and not price:
            return Section(_TITLE, "A study with steps records this only if it has min_gain_per_cost.")
        return Section(_TITLE, "No trial has been chosen by its expected gain and cost yet.")
    rates, unit = rates[numbers], view.history.cost_unit
    final = reason.evidence.get("gain_per_cost") if reason else None
    threshold = price or view.study.break_even_price
    scale = value_scale(rates, 1.0, float(np.sort(rates)[len(rates) // 2]), log=True)
    scale = scale.including([threshold or math.nan, max(final or 0.0, scale.low / 100) if final else math.nan])

    hover = [
        hover_text(view, view.trials[number], f"gain of {format_number(rate)} per {unit}")
        for number, rate in zip(numbers, rates, strict=True)
    ]
    name = "stop signal" if is_logged else "expected gain over expected cost"
    style = {"line": {"color": BLUE, "width": 1.4 if len(rates) < 300 else 0.4}, "marker": dots(scale, rates, size=6)}
    traces = [scatter(numbers, scale.for_markers(rates), "lines+markers", name, hover, numbers, **style)]
    if final is not None:
        marker, text = {"color": RED, "size": 11}, f"<b>Stopped</b><br>gain of {format_number(final)} per {unit}"
        traces.append(scatter([len(view.trials)], scale.for_markers([final]), "markers", "stop", [text], marker=marker))

    latest = rates[-1] if final is None else final
    subject = "The last trial" if final is None else "When the study stopped, the best next trial"
    sentence = f"{subject} was expected to gain {format_number(latest)} per {unit}"
    if price:
        sentence += f", {'above' if latest > price else 'below'} your minimum of {format_number(price)} per {unit}."
    elif threshold:
        sentence += f"; stop now if you need a gain of more than {format_number(threshold)} per {unit}."
    else:
        sentence += "."
    note = "The best expected gain per cost at each decision. The study stops when it falls below the line."
    if not is_logged:
        cause = "No stop signal was logged" if price else "The study has no min_gain_per_cost"
        note = f"{cause}, so this is each chosen trial's expected gain divided by its expected cost."
    gained = "share of hypervolume" if view.has_several else label(view.metric, 20)
    drawn = figure(
        traces,
        xaxis=AxisScale(float(numbers[0]), float(len(view.trials))).axis("trial") | {"tickformat": ",d"},
        yaxis=scale.axis(f"gain in {gained} per {unit}"),
        shapes=[dashed_line("y", threshold, "min_gain_per_cost" if price else "break-even price", RED)]
        if threshold
        else [],
    )
    return Section(_TITLE, sentence, {"stop_signal": drawn}, note)
