"""The best result against spend, and where more spend is expected to take it."""

import numpy as np

from boxwise.analysis.advice import describe_no_best
from boxwise.maths.numerics import Array, Indices
from boxwise.report.axes import AxisScale, Spec
from boxwise.report.drawing import (
    Section,
    dashed_line,
    dot_note,
    figure,
    highlight,
    hover_text,
    label,
    sampled,
    scatter,
    trial_dots,
)
from boxwise.report.palette import AMBER, BLUE
from boxwise.report.view import View

_TITLE = "Best result against spend"
_SHARES = np.array([0.05, 0.15, 0.3, 0.5, 0.75, 1.0])  # of the horizon, at which the forecast is drawn


def progress(view: View) -> Section:
    order, spend = _spend_at_each_end(view)
    if np.isnan(view.values).all():
        return Section(_TITLE, "No trial has given a result yet.")
    history, spent = view.history, view.history.spent
    x, end = (spend, spent) if spent else (np.zeros(len(spend)), float(len(order)))
    if not spent:
        x[order] = np.arange(1, len(order) + 1)

    if view.has_several:
        return Section(_TITLE, "")
    records = view.improvements(order[view.eligible[order]])
    traces, scale, horizon, sentence = (
        list[Spec](),
        view.zoomed_scale,
        0.0,
        describe_no_best(history),
    )
    if (best := view.best) is not None:
        sentence = f"Trial {best.number} gave the best {view.metric}, {scale.text(best.value)}"
        sentence += f", after {view.cost_text(x[best.number])} of the {view.cost_text(spent)} spent" if spent else ""
        extra = history.remaining if spent / 2 < history.remaining < 2 * spent else spent
        if spent and (forecasts := view.study.forecasts((extra * _SHARES).tolist())):
            gains = np.array([(0, 0, 0), *((one.mean, one.low, one.high) for one in forecasts)]).T
            horizon, levels = extra, view.values[best.number] + view.sign * gains
            scale = scale.including(np.maximum(levels, scale.low / 10) if scale.log else levels)
            traces += _forecast_traces(view, horizon, levels, scale)
            sentence += f"; {view.cost_text(horizon)} more should bring it to about {scale.text(levels[0, -1])}"
        sentence += "."
        steps = sampled(records)
        hover = [hover_text(view, view.trials[number]) for number in steps]
        y = scale.for_line(view.values[[*steps, best.number]])
        line = {"color": BLUE, "width": 2.4, "shape": "hv"}
        traces = [scatter([*x[steps], end], y, "lines", "best so far", [*hover, hover[-1]], line=line), *traces]
        traces.append(highlight(view, best, x[best.number], scale, ""))

    budget = history.settings.budget
    shapes = [dashed_line("x", budget, "budget")] if budget and spent and budget <= 1.02 * (end + horizon) else []
    if len(baselines := view.values[[n for n in history.baseline_trials if not np.isnan(view.values[n])]]):
        scale = scale.including(baselines.mean()) if view.scale.contains(baselines.mean()) else scale
        shapes.append(dashed_line("y", float(scale.for_markers(baselines.mean())), "baseline", AMBER))
    x_scale = AxisScale(0.0, end + horizon, in_seconds=view.in_seconds and spent > 0)
    drawn = figure(
        [*trial_dots(view, order, x, scale), *traces],
        xaxis=x_scale.axis("spend" if spent else "finished trials")
        | {"range": [-x_scale.high / 50, x_scale.high * 1.02]},
        yaxis=scale.axis(label(view.metric)),
        shapes=shapes,
    )
    note = "The band is the forecast's 80% interval. " if horizon else "It is too early for a forecast. " * (spent > 0)
    return Section(_TITLE, sentence, {"progress": drawn}, note + dot_note(view, order, scale))


def _spend_at_each_end(view: View) -> tuple[Indices, Array]:
    """The finished trials in the order that they ended, and the total spend at each one's end, by trial number."""
    charges: list[tuple[float, bool, int, float]] = []  # when, whether it ends its trial, the trial, and how much
    for trial in view.trials:
        rest = (trial.cost or 0.0) * trial.charged + trial.overhead * (trial.cost_source == "measured")
        for spell in trial.spells:
            paid = min(sum(cost or 0.0 for cost in trial.step_costs[spell.step : spell.until]), rest)
            charges.append((spell.finished, False, trial.number, paid))
            rest -= paid
        at = trial.finished or (trial.spells[-1].finished if trial.spells else trial.started)
        charges.append((at, trial.finished is not None, trial.number, rest))
    _, ends, numbers, amounts = np.array(sorted(charges), dtype=float).reshape(-1, 4).T
    order, spend = numbers[ends > 0].astype(np.intp), np.full(len(view.trials), np.nan)
    spend[order] = np.cumsum(amounts)[ends > 0]
    return order, spend


def _forecast_traces(view: View, horizon: float, levels: Array, scale: AxisScale) -> list[Spec]:
    extras = np.append(0, horizon * _SHARES)
    x, (middle, near, far) = view.history.spent + extras, scale.for_line(levels)
    hover = [
        f"<b>With {view.cost_text(extra)} more</b><br>about {scale.text(mean)}<br>"
        f"80% between {scale.text(min(ends))} and {scale.text(max(ends))}"
        for extra, (mean, *ends) in zip(extras, levels.T, strict=True)
    ]
    band: Spec = {"fill": "toself", "fillcolor": BLUE, "opacity": 0.16, "line": {"width": 0}}
    return [
        scatter([*x, *x[::-1]], [*near, *far[::-1]], "lines", **band),
        scatter(x, middle, "lines", "forecast", hover, line={"color": BLUE, "width": 2, "dash": "dot"}),
    ]
