"""How each parameter affects the value and the cost."""

from typing import Any

import numpy as np

from boxwise.formatting import format_number, shortened
from boxwise.report.axes import Spec, cost_scale, value_scale
from boxwise.report.drawing import Section, figure, label, sampled
from boxwise.report.fits import MIN_TRIALS, Effect
from boxwise.report.palette import AMBER, BLUE, GREY, INK
from boxwise.report.sections.panel import panel, setting_text
from boxwise.report.view import View

_TITLE = "What matters most"
_MAX_FAILURES = 40
_MAX_BARS, _MAX_DOTS, _MAX_DOTS_IN_ALL = 12, 250, 8000


def effects(view: View) -> list[Section]:
    results = np.flatnonzero(~np.isnan(view.values))
    subject = f": {view.metric}" if view.has_several else ""
    if not (found := view.effects):
        return [Section(_TITLE + subject, f"This needs {MIN_TRIALS} different results.")]
    cost_driver, clear = max(found, key=_cost_ratio), [effect for effect in found if effect.is_clear]
    sentence = f"Within the range tried, no parameter has a clear effect on the {view.metric}"
    if clear:
        name, change = shortened(clear[0].name, 60), format_number(clear[0].size)
        sentence = f"Changing {name} moves the {view.metric} most, by {change} within the range tried"
    if cost_driver.costs is not None:
        driver = "it also" if clear and cost_driver is clear[0] else shortened(cost_driver.name, 60)
        sentence += f"; {driver} moves the cost most, by a factor of {format_number(_cost_ratio(cost_driver), 2)}"
    # A parameter that only drives the cost is worth a bar too.
    by_cost = sorted(found, key=_cost_ratio, reverse=True)[: _MAX_BARS // 4] if cost_driver.costs is not None else []
    wanted = list(dict.fromkeys(effect.name for effect in by_cost + found))[:_MAX_BARS]
    note = "The predicted change from the worst value of one parameter to its best, within the range tried."
    if len(clear) < len(found):
        note += " A grey bar is within the model's uncertainty."
    note += f" These are the top {len(wanted)} of {len(found)}." if len(found) > len(wanted) else ""
    overview = {f"effects{view.suffix}": _bars(view, [effect for effect in found if effect.name in wanted])}

    results = sampled(results, min(_MAX_DOTS, _MAX_DOTS_IN_ALL // len(found) // len(view.by_objective) + 1))
    predicted = np.concatenate([effect.values for effect in found])
    scale = value_scale(np.append(view.values[results], predicted), view.sign, bulk=0.9)
    scale = scale.including([_best_of(view, effect)[1] for effect in found])
    paid = [view.costs[results], *(effect.costs for effect in found if effect.costs is not None)]
    costs = cost_scale(np.concatenate(paid), view.in_seconds)
    results = np.append(results, sampled(np.flatnonzero(view.kinds == "failed"), _MAX_FAILURES))
    panels = {f"effect:{effect.name}{view.suffix}": panel(view, effect, results, scale, costs) for effect in found}
    captions = {f"effect:{effect.name}{view.suffix}": (effect.name, _caption(view, effect)) for effect in found}
    best_values = f"On average the {view.metric} is best with " + " and ".join(
        f"{shortened(effect.name, 60)} {_best_setting(view, effect)}" for effect in clear[:2]
    )
    best_values = best_values if clear else "No value of any parameter is clearly better than another"
    legend = (
        "Each line is the model's prediction as one parameter varies and the others are as in the better half of the "
        "trials. Dots are finished trials, crosses are failed trials, and the dashed line marks the best."
    )
    if view.fits.follows_where:
        legend += " The others move if the formulas of where need that."
    left_out = view.history.space.parameters.keys() - {view.history.settings.cost_column} - {e.name for e in found}
    if left_out:
        legend += f" Not yet varied: {shortened(', '.join(sorted(left_out)), 200)}."
    return [
        Section(_TITLE + subject, f"{sentence}.", overview, note),
        Section(
            f"Each parameter{subject}",
            f"{best_values}.",
            panels,
            legend,
            wide=True,
            captions=captions,
            is_folded=bool(view.suffix),  # after the first objective, or the page would be very long
        ),
    ]


def _cost_ratio(effect: Effect) -> float:
    return 1.0 if effect.costs is None else float(effect.costs.max() / effect.costs.min())


def _best_of(view: View, effect: Effect) -> tuple[Any, float]:
    place = int((view.sign * effect.values).argmax())
    return effect.settings[place], float(effect.values[place])


def _best_setting(view: View, effect: Effect) -> str:
    return setting_text(effect, _best_of(view, effect)[0])


def _caption(view: View, effect: Effect) -> str:
    conditions = [
        f"{parent} is {' or '.join(map(str, values))}" for parent, values in (effect.parameter.when or {}).items()
    ]
    return (f"best {_best_setting(view, effect)}" if effect.is_clear else "no clear effect") + (
        f", when {shortened(' and '.join(conditions), 60)}" if conditions else ""
    )


def _bars(view: View, shown: list[Effect]) -> Spec:
    sizes, ratios = (
        np.array([effect.size for effect in shown]),
        np.array([_cost_ratio(effect) for effect in shown]),
    )
    colours = [BLUE if effect.is_clear else GREY for effect in shown]
    columns = [(sizes, [format_number(size, 2) for size in sizes], colours, f"change in {label(view.metric, 16)}")]
    if shown[0].costs is not None:
        columns.append(
            (
                np.log(ratios),
                [f"\N{MULTIPLICATION SIGN}{format_number(r, 2)}" for r in ratios],
                [AMBER] * len(shown),
                "change in cost",
            )
        )
    traces, layout, rows = [], dict[str, Any](), list(range(len(shown)))
    for column, (lengths, texts, colour, name) in enumerate(columns):
        suffix, width = "2" * column, 1 / len(columns)
        traces.append(
            {"type": "bar", "orientation": "h", "x": lengths.tolist(), "y": rows, "xaxis": f"x{suffix}", "name": name}
            | {"text": texts, "textposition": "outside", "textfont": {"color": INK}, "cliponaxis": False}
            | {"marker": {"color": colour}, "width": min(0.6, 0.1 * len(shown)), "hoverinfo": "skip"}
        )
        span = {"domain": [column * width, (column + 1) * width], "range": [0, 1.5 * float(lengths.max()) or 1]}
        layout[f"xaxis{suffix}"] = span | {"visible": False, "fixedrange": True}
    names = {
        "tickvals": rows,
        "ticktext": [f"{label(effect.name, 22)} " for effect in shown],
        "tickfont": {"color": INK},
    }
    yaxis = names | {"range": [len(shown) - 0.5, -0.6], "showgrid": False, "fixedrange": True}
    return figure(traces, yaxis=yaxis, showlegend=True, barmode="overlay", **layout)
