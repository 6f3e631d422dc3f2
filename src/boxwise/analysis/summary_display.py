"""How a summary displays at a prompt and in a notebook."""

from html import escape
from typing import Any

from boxwise.formatting import Line, parse_lines

_CELL = "text-align: left; vertical-align: top; padding: 2px 16px 2px 0"


class Summary(str):
    """The text of a summary. A prompt shows it as it prints, and a notebook shows it as a table."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return lines_html(parse_lines(self))


def lines_html(lines: list[Line]) -> str:
    """Styles are inline, so that they do not reach the notebook. The classes keep MathJax away from a `$`."""
    rows = "".join(
        f'<tr style="background: none"><th style="{_CELL}; white-space: nowrap">{escape(label)}</th>'
        f'<td style="{_CELL}; overflow-wrap: anywhere">{escape(text)}</td></tr>'
        for label, text in lines
    )
    return f'<table class="tex2jax_ignore mathjax_ignore" style="table-layout: auto">{rows}</table>'
