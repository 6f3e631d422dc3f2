"""The report as a page: its content, and the HTML document around it."""

import os
import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from plotly.offline import get_plotlyjs

from boxwise.report.failures import failures
from boxwise.report.headline import headline
from boxwise.report.palette import CSS_COLOURS, PALETTE
from boxwise.report.sections import sections
from boxwise.report.table import best_first, table
from boxwise.report.view import Reportable, View
from boxwise.storage.locations import Location, is_server
from boxwise.version import __version__

_NAME_BREAK = re.compile(r"(?<=[_./])(?=\w)")  # where a long name may wrap


@dataclass(frozen=True)
class Page:
    """One version of a report. An open page that is live takes `content` and `data` from the next."""

    title: str
    content: str  # HTML
    data: str  # JSON for the scripts
    is_live: bool
    has_figures: bool
    stamp: str = field(default_factory=lambda: secrets.token_hex(8))

    def html(self, key: str = "", heartbeat: int | None = None, *, is_served: bool = False) -> bytes:
        document = _render(
            "page.html",
            page=self,
            key=key,
            heartbeat=now_in_ms() if heartbeat is None else heartbeat,
            is_served=is_served,
            palette=PALETTE,
            plotly=get_plotlyjs() if self.has_figures or self.is_live else "",
        )
        return document.encode(errors="backslashreplace")


def now_in_ms() -> int:
    return int(time.time() * 1000)


def study_page(study: Reportable, *, is_live: bool = False) -> Page:
    view = View(study)
    drawn = sections(view)
    figures = {name: spec for section in drawn for name, spec in section.figures.items()}
    data = {
        "figures": list(figures.values()),
        "figure_names": list(figures),
        "columns": table(view),
        "order": best_first(view),
        "order_text": ("The front comes first." if view.has_several else "The best come first.") * bool(view.best),
        "best": [trial.number for trial in view.best_trials],
    }
    names = {"view": view, "headline": headline(view), "sections": drawn, "errors": failures(view)}
    return _page("content.html", _title(study.storage, study.name), is_live, data, **names)


def waiting_page(storage: Location | None, name: str | None) -> Page:
    """For a study that is not there yet."""
    return _page("waiting.html", _title(storage, name), True, {"figures": [], "order": []})


def _page(template: str, title: str, is_live: bool, data: dict[str, Any], **names: Any) -> Page:
    shared = {"title": title, "is_live": is_live, "colours": CSS_COLOURS}
    content = _render(template, written=datetime.now().astimezone(), name_parts=_NAME_BREAK.split, **shared, **names)
    title = title or "boxwise report"
    data = data | shared | {"title": title, "dark": dict(PALETTE.values())}
    text = str(htmlsafe_json_dumps(data, separators=(",", ":"), allow_nan=False))
    return Page(title, content, text, is_live, bool(data["figures"]))


def _title(storage: Location | None, name: str | None) -> str:
    """Reports are shared, so the title shows no folder and no part of a URL."""
    location = os.fspath(storage or "")
    return " \N{MIDDLE DOT} ".join(filter(None, ["" if is_server(location) else Path(location).name, name]))


def _render(template: str, /, **names: Any) -> str:
    return _environment().get_template(template).render(version=__version__, **names)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("boxwise.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
