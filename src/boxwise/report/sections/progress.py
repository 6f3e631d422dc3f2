"""The best result, or the hypervolume, against spend, and where more spend is expected to take it."""

from collections.abc import Callable

import numpy as np

from boxwise.analysis.advice import describe_no_best
from boxwise.analysis.front import reference_values
from boxwise.formatting import format_number
from boxwise.history.hypervolume import ObservedVolume
from boxwise.maths.numerics import Array, Indices
from boxwise.report.axes import AxisScale, Spec
from boxwise.report.drawing import (
    Section,
    dashed_line,
    dot_note,
    figure,
    highlight,
    label,
    sampled,
    scatter,
    trial_dots,
    trial_scatter,
)
from boxwise.report.palette import AMBER, BLUE
from boxwise.report.view import View
from boxwise.values import count_of

_TITLE, _VOLUME_TITLE = "Best result against spend", "Hypervolume against spend"
_LINE = {"color": BLUE, "width": 2.4, "shape": "hv"}
_MAX_VOLUMES = 50  # each is slow to compute for a large front
_MOST = 0.9
_SHARES = np.array([0.05, 0.15, 0.3, 0.5, 0.75, 1.0])  # of the horizon, at which the forecast is drawn


def progress(view: View) -> Section:
    if np.isnan(view.values).all():
        return Section(_TITLE, "No trial has given a result yet.")
    order, x = _spend_at_each_end(view)
    if not view.history.spent:
        x[order] = np.arange(1, len(order) + 1)
    return (_hypervolume if view.has_several else _best_so_far)(view, order, x)


def _best_so_far(view: View, order: Indices, x: Array) -> Section:
    history, spent, scale = view.history, view.history.spent, view.zoomed_scale
    traces, horizon, sentence = list[Spec](), 0.0, describe_no_best(history)
    if (best := view.best) is not None:
        sentence = f"Trial {best.number} gave the best {view.metric}, {scale.text(best.value)}"
        sentence += f", after {view.cost_text(x[best.number])} of the {view.cost_text(spent)} spent" if spent else ""
        horizon, gains = _forecast(view)
        if horizon:
            levels = view.values[best.number] + view.sign * gains
            scale = scale.including(np.maximum(levels, scale.low / 10) if scale.log else levels)
            traces += _forecast_traces(view, horizon, levels, scale, scale.text)
            sentence += f"; {view.cost_text(horizon)} more should bring it to about {scale.text(levels[0, -1])}"
        sentence += "."
        steps = np.append(sampled(view.improvements(order[view.eligible[order]])), best.number)
        at, y = [*x[steps[:-1]], spent or len(order)], scale.for_line(view.values[steps])
        traces.insert(0, trial_scatter(view, steps, at, y, "lines", "best so far", line=_LINE))
        traces.append(highlight(view, best, x[best.number], scale, ""))

    shapes = []
    if len(baselines := view.values[[n for n in history.baseline_trials if not np.isnan(view.values[n])]]):
        scale = scale.including(baselines.mean()) if view.scale.contains(baselines.mean()) else scale
        shapes.append(dashed_line("y", float(scale.for_markers(baselines.mean())), "baseline", AMBER))
    traces = [*trial_dots(view, order, x, scale), *traces]
    drawn = _figure(view, traces, scale.axis(label(view.metric)), len(order), horizon, shapes)
    return Section(_TITLE, sentence, {"progress": drawn}, _forecast_note(view, horizon) + dot_note(view, order, scale))


def _hypervolume(view: View, order: Indices, x: Array) -> Section:
    observed, spent = ObservedVolume.of(view.history), view.history.spent
    if observed is None or not (total := observed.volume()):
        return Section(_VOLUME_TITLE, "This needs a front.")
    arrivals = np.searchsorted(observed.numbers, order[np.isin(order, observed.numbers)])
    counts = sampled(np.arange(1, len(arrivals) + 1), _MAX_VOLUMES)
    shares = np.array([observed.volume(arrivals[:count]) for count in counts]) / total
    at = x[observed.numbers[arrivals[counts - 1]]]
    hover = [f"{share:.1%} after {count_of(int(count), 'result')}" for share, count in zip(shares, counts, strict=True)]
    traces = [scatter([*at, spent or len(order)], [*shares, 1.0], "lines", "so far", [*hover, hover[-1]], line=_LINE)]
    reached = at[np.argmax(shares >= _MOST)]
    sentence = f"The front had {_MOST:.0%} of its present hypervolume after "
    sentence += (
        f"{view.cost_text(reached)} of the {view.cost_text(spent)} spent" if spent else count_of(int(reached), "trial")
    )
    horizon, gains = _forecast(view)
    scale = AxisScale(0.0, 1.0).including(1 + gains)
    if horizon:
        traces += _forecast_traces(view, horizon, 1 + gains, scale, "{:.1%}".format)
        sentence += f"; {view.cost_text(horizon)} more should add about {format_number(100 * gains[0, -1], 2)}%"
    yaxis = scale.axis("share of the present hypervolume") | {"tickformat": ".0%"}
    reference = ", ".join(f"{name} {value:.4g}" for name, value in (reference_values(view.history) or {}).items())
    note = f"{_forecast_note(view, horizon)}Hypervolume is the volume that the front dominates, from {reference}."
    return Section(
        _VOLUME_TITLE, f"{sentence}.", {"progress": _figure(view, traces, yaxis, len(order), horizon, [])}, note
    )


def _figure(view: View, traces: list[Spec], yaxis: Spec, finished: int, horizon: float, shapes: list[Spec]) -> Spec:
    spent, budget = view.history.spent, view.history.settings.budget
    scale = AxisScale(0.0, (spent or finished) + horizon, in_seconds=view.in_seconds and spent > 0)
    if budget and spent and budget <= 1.02 * scale.high:
        shapes = [dashed_line("x", budget, "budget"), *shapes]
    xaxis = scale.axis("spend" if spent else "finished trials") | {"range": [-scale.high / 50, scale.high * 1.02]}
    return figure(traces, xaxis=xaxis, yaxis=yaxis, shapes=shapes)


def _forecast(view: View) -> tuple[float, Array]:
    """The spend ahead, 0 if there is no forecast, and rows with the mean, low and high gains on the way there."""
    spent, remaining = view.history.spent, view.history.remaining
    extra = remaining if spent / 2 < remaining < 2 * spent else spent
    forecasts = (spent and view.study.forecasts((extra * _SHARES).tolist())) or []
    return extra * bool(forecasts), np.array([(0.0, 0.0, 0.0), *((one.mean, one.low, one.high) for one in forecasts)]).T


def _forecast_note(view: View, horizon: float) -> str:
    if horizon:
        return "The band is the forecast's 80% interval. "
    return "It is too early for a forecast. " if view.history.spent > 0 else ""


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


def _forecast_traces(
    view: View, horizon: float, levels: Array, scale: AxisScale, text: Callable[[float], str]
) -> list[Spec]:
    extras = np.append(0, horizon * _SHARES)
    x, (middle, near, far) = view.history.spent + extras, scale.for_line(levels)
    hover = [
        f"<b>With {view.cost_text(extra)} more</b><br>about {text(mean)}<br>"
        f"80% between {text(min(ends))} and {text(max(ends))}"
        for extra, (mean, *ends) in zip(extras, levels.T, strict=True)
    ]
    band: Spec = {"fill": "toself", "fillcolor": BLUE, "opacity": 0.16, "line": {"width": 0}}
    return [
        scatter([*x, *x[::-1]], [*near, *far[::-1]], "lines", **band),
        scatter(x, middle, "lines", "forecast", hover, line={"color": BLUE, "width": 2, "dash": "dot"}),
    ]
