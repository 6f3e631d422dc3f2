"""The predicted value as two parameters vary together."""

from itertools import combinations

import numpy as np

from boxwise.formatting import shortened
from boxwise.report.axes import Spec
from boxwise.report.drawing import Section, figure, json_numbers, label, sampled, scatter
from boxwise.report.fits import Effect, Interaction
from boxwise.report.palette import BLUE, INK, PAPER, SKY, TEAL, TINT
from boxwise.report.sections.panel import has_setting, parameter_axis, positions_of, setting_text
from boxwise.report.view import View

_TITLE = "Two parameters together"
_MAX_PARAMETERS, _MAX_PARAMETERS_EACH = 6, 4  # with one objective, and for each of several
_MAX_DOTS = 120
# A smaller interaction is as likely the model's error.
_MIN_SHARE = 0.05  # of the variance over the two parameters
_MIN_SIZE = 0.15  # of the standard deviation of the results


def interactions(view: View) -> Section:
    found = list[tuple[View, Interaction]]()
    for one in view.by_objective:
        leading = one.effects[: _MAX_PARAMETERS_EACH if view.has_several else _MAX_PARAMETERS]
        pairs = [pair for two in combinations(leading, 2) if (pair := one.fits.interaction(*two))]
        found += [(one, pair) for pair in sorted(pairs, key=lambda pair: -pair.size * _interacts(one, pair))]
    if not found:
        return Section(_TITLE, "This needs the effects of two parameters that are used together.")
    figures, captions = dict[str, Spec](), dict[str, tuple[str, str]]()
    for one, pair in found:
        name = f"interaction:{':'.join(sorted([pair.across.name, pair.up.name]))}{one.suffix}"
        figures[name] = _figure(one, pair)
        captions[name] = ((f"{one.metric}: " if view.has_several else "") + _names(pair), _caption(one, pair))
    strong = [(one, pair) for one, pair in found if _interacts(one, pair)]
    sentence = "The model finds no clear interaction among the parameters that matter most."
    if strong:
        sentence = f"For the {strong[0][0].metric}, the strongest interaction is between {_names(strong[0][1])}."
    note = "The model's prediction over the range tried, with the other parameters as in the better half of the trials."
    note += " Dots are trials; far from them it is a guess."
    if any(np.isnan(pair.values).any() for _, pair in found):
        note += " The formulas of where rule out any blank area."
    return Section(_TITLE, sentence, figures, note, wide=True, captions=captions, menu="Parameters")


def _interacts(view: View, pair: Interaction) -> bool:
    spread = np.clip(view.values[view.scale.contains(view.values)], -1e150, 1e150).std()
    return bool(pair.is_clear and pair.share >= _MIN_SHARE and pair.size >= _MIN_SIZE * spread)


def _names(pair: Interaction) -> str:
    return f"{shortened(pair.across.name, 40)} and {shortened(pair.up.name, 40)}"


def _caption(view: View, pair: Interaction) -> str:
    if not pair.is_clear:
        return "These two have no clear effect."
    row, column = np.unravel_index(np.nanargmax(view.sign * pair.values), pair.values.shape)
    best = " and ".join(
        f"{shortened(effect.name, 40)} {setting_text(effect, effect.settings[place])}"
        for effect, place in ((pair.across, column), (pair.up, row))
        if effect.is_clear or _interacts(view, pair)
    )
    text = "The model finds no clear interaction between them."
    if _interacts(view, pair):
        text = f"They interact: {pair.share:.0%} of the variation here is not explained by either alone."
    return text + (f" The best prediction is with {best}." if best else "")


def _figure(view: View, pair: Interaction) -> Spec:
    across, up = pair.across, pair.up
    results = np.flatnonzero(~np.isnan(view.values))
    trials = [view.trials[number] for number in sampled(results, _MAX_DOTS)]
    values = pair.values
    # The colours cover the better predictions, where the differences matter.
    low, high = sorted(view.sign * np.nanquantile(view.sign * values, [0.15, 1.0]))
    surface: Spec = {
        "type": "heatmap" if across.parameter.categorical or up.parameter.categorical else "contour",
        "x": json_numbers(positions_of(across, across.settings)),
        "y": json_numbers(positions_of(up, up.settings)),
        "z": [json_numbers(row) for row in values],
        "zmin": low,
        "zmax": high if high > low else low + (abs(low) or 1.0),
        "colorscale": [[0, TINT], [0.6, SKY], [1, BLUE]],
        "reversescale": view.sign < 0,
        "colorbar": {"title": {"text": label(view.metric, 30), "side": "right"}, "thickness": 10, "outlinewidth": 0},
        "hoverinfo": "x+y+z",
        "connectgaps": False,
        "hoverongaps": False,
        "zhoverformat": f".{view.scale.digits}~g",
    }
    surface |= {"line": {"width": 0.5, "color": PAPER}, "ncontours": 14} if surface["type"] == "contour" else {}
    traces = [surface]
    for name, these, marker in (
        ("trial", trials, {"color": PAPER, "size": 6, "line": {"color": INK, "width": 1}}),
        ("best", [view.best] if view.best else [], {"color": TEAL, "size": 13, "line": {"color": PAPER, "width": 2}}),
    ):
        these = [trial for trial in these if has_setting(trial, across) and has_setting(trial, up)]
        x, y = (positions_of(effect, [trial.params[effect.name] for trial in these]) for effect in (across, up))
        hover = [f"<b>Trial {trial.number}</b><br>{view.scale.text(view.values[trial.number])}" for trial in these]
        traces.append(scatter(x, y, "markers", name, hover, [trial.number for trial in these], marker=marker))
    return figure(traces, 400, xaxis=_axis(across), yaxis=_axis(up), showlegend=True)


def _axis(effect: Effect) -> Spec:
    return parameter_axis(effect, np.array([])) | {"title": {"text": label(effect.name, 36)}, "showgrid": False}
