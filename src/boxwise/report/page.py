"""The report as one HTML file."""

import os
import secrets
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from boxwise.errors import InputError
from boxwise.files import write_atomically
from boxwise.report.drawing import COLOURS
from boxwise.report.headline import headline
from boxwise.report.sections import sections
from boxwise.report.table import best_first, table
from boxwise.report.view import Reportable, View
from boxwise.version import __version__

_GENERATOR_TAG = b'<meta name="generator" content="boxwise'  # near the top of page.html


def write_report(study: Reportable, path: str | os.PathLike[str], *, refresh: float | None = None) -> Path:
    """Write the report atomically. With `refresh`, an open page polls for a newer file every so many seconds."""
    path = Path(path).expanduser()
    try:
        target = _checked_target(path, study)
        write_atomically(target, _page(study, refresh).encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path") from None
    return path


def _checked_target(path: Path, study: Reportable) -> Path:
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"{path} is a folder; give the path of a file, such as {path / 'report.html'}")
    if not target.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; check the path")
    # Closing a file drops every lock that this process has on it, so the files of an open study must not be opened.
    with suppress(OSError):
        if study.storage is not None and target.samefile(Path(study.storage).expanduser()):
            raise InputError(f"{path} is a database, which the report would overwrite; choose another name")
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report would be written to {target.name}; give a name that ends in .html")
    if target.is_file() and not _is_replaceable(target):
        raise InputError(f"{path} is a database or another file, not a boxwise report; choose another name")
    return target


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        top = file.read(2000)
    return not top or _GENERATOR_TAG in top


def _page(study: Reportable, refresh: float | None) -> str:
    view = View(study)
    drawn = sections(view)
    figures = [spec for section in drawn for spec in section.figures.values()]
    return _template().render(
        title=_title(study),
        view=view,
        headline=headline(view),
        sections=drawn,
        data={
            "figures": figures,
            "columns": table(view),
            "order": best_first(view),
            "colours": COLOURS,
            "best": view.best and view.best.number,
            "sign": view.sign,
            "digits": view.scale.digits + 2,
            "refresh": refresh,
        },
        plotly=get_plotlyjs() if figures else "",
        written=datetime.now().astimezone(),
        stamp=secrets.token_hex(8),
        version=__version__,
    )


def _title(study: Reportable) -> str:
    """Reports are shared, so the title shows no folder and no part of a URL."""
    location = os.fspath(study.storage or "")
    return " \N{MIDDLE DOT} ".join(filter(None, ["" if "://" in location else Path(location).name, study.name]))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("boxwise.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html")
