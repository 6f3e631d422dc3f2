"""Shows a report in a notebook."""

import base64
import gzip
import re
from contextlib import suppress
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

GENERATOR_TAG = '<meta name="generator" content="boxwise'  # near the top of page.html

_PLOTLY = re.compile(r'<script id="plotly">(.+?)</script>', re.DOTALL)

if TYPE_CHECKING:
    _ConcretePath = Path
else:
    _ConcretePath = type(Path())  # Python 3.11 cannot subclass Path itself


class ReportPath(_ConcretePath):
    """The path of a report. A notebook shows the report itself."""

    def _repr_html_(self) -> str | None:
        """A sandboxed frame keeps the report's styles and scripts out of the notebook."""
        with suppress(OSError, UnicodeError):  # a derived path, such as the parent, has this class too
            if self.suffix.lower() in (".html", ".htm") and GENERATOR_TAG in (page := self.read_text("utf-8")):
                page = _PLOTLY.sub(lambda script: _compressed(script[1]), page, count=1)
                source = page.replace("&", "&amp;").replace("'", "&#39;").replace("<", "&lt;")
                source = source.encode("ascii", "xmlcharrefreplace").decode()  # whatever the notebook's encoding
                return (
                    f'<p class="tex2jax_ignore mathjax_ignore">The report is in <code>{escape(str(self))}</code>.</p>'
                    '<iframe title="boxwise report" sandbox="allow-scripts allow-downloads" allow="clipboard-write" '
                    f"style=\"width: 100%; height: 760px; border: 0\" srcdoc='{source}'></iframe>"
                )
        return None


@lru_cache(maxsize=1)
def _compressed(script: str) -> str:
    """Plotly is most of a report, and the notebook saves it. charts.js unpacks it."""
    packed = base64.b64encode(gzip.compress(script.encode(), 6, mtime=0)).decode()
    return f'<script id="plotly" type="application/gzip">{packed}</script>'
