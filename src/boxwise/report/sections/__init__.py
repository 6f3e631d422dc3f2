"""The report's figures, each with a sentence on what it shows for this study."""

from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from boxwise.maths.threads import one_blas_thread
from boxwise.report.drawing import Section, label
from boxwise.report.sections.curves import curves
from boxwise.report.sections.effects import effects
from boxwise.report.sections.front import front
from boxwise.report.sections.interactions import interactions
from boxwise.report.sections.parallel import parallel
from boxwise.report.sections.pareto import pareto
from boxwise.report.sections.predictions import cost_predictions, predictions
from boxwise.report.sections.progress import progress
from boxwise.report.sections.stop_signal import stop_signal
from boxwise.report.sections.timeline import timeline
from boxwise.report.sections.warm_start import warm_start
from boxwise.report.view import Reportable, View

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def sections(view: View) -> list[Section]:
    with one_blas_thread(), np.errstate(over="ignore"):  # what overflows is drawn at the edge
        before = (pareto, progress, front, stop_signal, warm_start)
        after = (interactions, parallel, predictions, cost_predictions, curves, timeline)
        overviews, *panels = zip_longest(*map(effects, view.by_objective))
        by_parameter = [section for row in (overviews, *panels) for section in row if section]
        return [*(draw(view) for draw in before), *by_parameter, *(draw(view) for draw in after)]


def figures(study: Reportable) -> "dict[str, Figure]":
    """The report's figures by name. A figure is left out if the study has no data for it."""
    from plotly.graph_objects import Figure

    drawn = {}
    for section in sections(View(study)):
        for name, spec in section.figures.items():
            title = {"text": label(section.captions.get(name, [section.title])[0], 80), "x": 0.01, "y": 0.97}
            drawn[name] = Figure(spec).update_layout(title=title, margin_t=70, height=spec["layout"]["height"] + 70)
    return drawn
