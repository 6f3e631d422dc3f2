"""How far each earlier study of a warm start is trusted."""

import re
from collections import Counter
from dataclasses import replace

from boxwise.formatting import shortened
from boxwise.report.drawing import Section, figure, label
from boxwise.report.palette import AMBER, BLUE, GREY, INK, SKY
from boxwise.report.view import View
from boxwise.values import count_of

_TITLE = "Warm start"
_MAX_BARS = 12
_COLOURS = {"trusted": BLUE, "unclear": SKY, "reversed": AMBER}


def warm_start(view: View) -> Section:
    if not (studies := [replace(study, name=_without_folder(study.name)) for study in view.earlier_studies]):
        return Section(_TITLE, "")
    verdicts = Counter(study.verdict for study in studies)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    shown = sorted(studies, key=lambda study: -study.trust)[:_MAX_BARS]
    hover = [
        f"<b>{label(study.name, 60)}</b><br>{count_of(study.trials, 'trial')}<br>weight {study.weight:.2f}"
        + (f"<br>says nothing about {label(', '.join(study.missing), 60)}" if study.missing else "")
        for study in shown
    ]
    rows = list(range(len(shown)))
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [study.trust for study in shown],
        "y": rows,
        "width": min(0.6, 0.15 * len(shown)),
        "marker": {"color": [_COLOURS.get(study.verdict, GREY) for study in shown]},
        "text": [f"{study.trust:.0%}, {study.verdict}" for study in shown],
        "textposition": "auto",
        "outsidetextfont": {"color": INK},
        "hovertext": hover,
        "hoverinfo": "text",
    }
    drawn = figure(
        [bars],
        xaxis={"range": [0, 1], "tickformat": ".0%", "title": {"text": "trust"}, "fixedrange": True},
        yaxis={"tickvals": rows, "ticktext": [f"{label(study.name, 22)} " for study in shown]}
        | {"range": [len(shown) - 0.5, -0.6], "showgrid": False, "fixedrange": True, "tickfont": {"color": INK}},
    )
    subject = shortened(studies[0].name, 60) if len(studies) == 1 else f"{len(studies)} earlier studies"
    sentence = f"The search started from {subject}: {counts if studies[1:] else studies[0].verdict}."
    note = "Trust is the probability, given the results so far, that an earlier study ranks params as this one does."
    if "reversed" in verdicts:
        note += " A reversed study ranks them the other way, and is used upside down."
    if len(shown) < len(studies):
        note += f" These are the top {len(shown)}."
    return Section(_TITLE, sentence, {"warm_start": drawn}, note)


def _without_folder(name: str) -> str:
    """Reports are shared, so they show no folder or server. A name is a storage, and then perhaps "(study)"."""
    storage, bracket, study = name.rpartition(" (") if name.endswith(")") else (name, "", "")
    return re.split(r"[/\\]", storage)[-1] + bracket + study
