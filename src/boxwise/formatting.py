"""Formats for numbers and labelled lines, shared by the summary, the commands and the report."""

import sys
from collections.abc import Iterable

from boxwise.values import one_line

Line = tuple[str, str]  # a label and its text

_LABEL_WIDTH = 17


def format_lines(lines: Iterable[Line]) -> str:
    return "\n".join(f"{label:<{_LABEL_WIDTH}}{one_line(text)}" for label, text in lines)


def parse_lines(text: str) -> list[Line]:
    """The reverse of `format_lines`."""
    return [(line[:_LABEL_WIDTH].rstrip(), line[_LABEL_WIDTH:]) for line in text.split("\n")]


def round_significant(number: float, digits: int) -> float:
    """Round to this many significant digits."""
    return float(f"{number:.{digits}g}")


def format_rough(number: float) -> str:
    """Two significant digits, which is all that an estimate can claim."""
    return format_number(round_significant(number, 2), 2)


def format_number(number: float, digits: int = 3) -> str:
    """Use an exponent only where the zeros would be hard to count."""
    number = min(max(number, -sys.float_info.max), sys.float_info.max)
    text = f"{number:,.{digits}g}"
    if "e+" in text and abs(number) < 1e7:
        return f"{number:,.0f}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def shortened(text: object, limit: int) -> str:
    """On one line, with the middle cut out if it is too long."""
    whole = one_line(str(text))
    return whole if len(whole) <= limit else f"{whole[: limit * 2 // 3]}…{whole[-(limit // 3 - 1) :]}"
