"""The text of one cell: names, and numbers as people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from boxwise.errors import InputError

Value = TypeVar("Value")

SPREADSHEET_FORMULA = re.compile(
    r"'*\s*[-=+@\t\r]"
)  # text that a spreadsheet would run, with any apostrophes that prevent it
# The same inside a cell. A spreadsheet that splits the file at another separator starts a new cell there.
INNER_FORMULA = re.compile(
    r"""((?:[;\t\r\n]|,(?! ?-(?:[\d.]+(?:e[-+]\d+)?|Infinity)(?:[]},]|$)))[ "]*)([-=+@])"""  # not [1, -2]
)

_ABSENT = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_CURRENCY = r"(?:[$€£¥₹]\s?)?"
_DRESSED = re.compile(rf"{_CURRENCY}([-+]?){_CURRENCY}([.,]?\d[\d.,'\u2019\s]*?)(e[-+]?\d+)?\s?[%$€£¥₹]?", re.I)
_PLAIN = re.compile(r"-?\d{1,15}|(-?(0\.\d+|\d+\.(\d\d?|\d{4,}))(e[-+]?\d\d?)?)")
_SPACED = re.compile(r"\d{1,3}(['\u2019\s]\d{3})+([.,]\d*)?")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_LIST = re.compile(r"\d+([., ])\d+(?:\1\d+)*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([., ])\d{3}(?:\1\d{3})*")
_SPELLINGS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})(\{mark}\d*)?")
    for mark, group in (".,", ",.")
}
_AS_ASCII = {0x2212: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # a minus, and wide forms
_UNIT = re.compile(r"(\([^()]*\)|\[[^][]*\]|[%$€£])$")


class NumericCell(str):
    """A cell that a workbook stored as a number, so that its point is surely a decimal one."""


class UnsavedFormula(str):
    """A workbook's formula whose value was not saved, as happens when a script writes the file."""


class Notation(NamedTuple):
    """How a file writes numbers. It settles whether 1,234 is a whole number or a fraction."""

    decimal_mark: str | None = "."  # None if the file does not show it
    group_marks: frozenset[str] = frozenset()  # seen between thousands


_POINTS = Notation()


def normalize_text(text: str) -> str:
    """Blind to case, and to how spaces and accents were typed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@lru_cache(maxsize=16_384)
def column_key(name: str) -> str:
    """A column's name, blind also to spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]|'(?=[-=+@])", "", normalize_text(name))


def without_unit(name: str) -> str:
    return _UNIT.sub("", name)


def match_names(name: str, names: Iterable[str]) -> list[int]:
    """The places of the names that are most like `name`: the same, spelt otherwise, or with a unit added."""
    listed, wanted = list(names), column_key(name)
    return (
        [place for place, one in enumerate(listed) if one == name]
        or [place for place, one in enumerate(listed) if column_key(one) == wanted]
        or [place for place, one in enumerate(listed) if column_key(without_unit(one)) == wanted]
    )


def is_absent(text: str) -> bool:
    return text.lower() in _ABSENT


def looks_numeric(text: str) -> bool:
    return _parts(text) is not None


def as_text_cell(text: str) -> str:
    """For a CSV file: with an apostrophe wherever a spreadsheet could see the start of a formula."""
    return "'" * bool(SPREADSHEET_FORMULA.match(text)) + INNER_FORMULA.sub(r"\1'\2", text)


def marks_in(text: str) -> tuple[str, str]:
    """The decimal mark and the thousands mark that a number surely has. Each is "" otherwise."""
    if _PLAIN.fullmatch(text):  # most cells
        return "." * ("." in text), ""
    if not (parts := _parts(text)) or (_is_ambiguous(parts) and not isinstance(text, NumericCell)):
        return "", ""
    mark, group = ".," if _SPELLINGS["."].fullmatch(parts[1]) else ",."
    return mark * (mark in parts[1]), group * (group in parts[1])


def may_be_list(text: str, decimal_mark: str | None) -> bool:
    """Whether it is whole numbers joined by a mark, as 64,32 or 10.0.0.1 are, and no fraction of its file."""
    if isinstance(text, NumericCell) or not (found := _LIST.fullmatch(text)):
        return False
    is_fraction = text.count(found[1]) == 1 and (found[1] == decimal_mark or plain_number(text) is not None)
    is_padded = may_be_thousands(text) and f"{found[1]}0" in text  # as 1,000 is; no item of a list starts with 0
    return not (is_fraction or is_padded)


def may_be_thousands(text: str) -> bool:
    return bool(_THOUSANDS.fullmatch(text))


def plain_number(text: str) -> int | float | None:
    """The quick way for most cells, which can be read only one way. None for any other."""
    found = _PLAIN.fullmatch(text)
    return None if found is None else float(text) if found[1] else int(text)


def read_number(text: str, notation: Notation = _POINTS) -> int | float | None:
    """None if it is no finite number. 1,234 and 1.234 are read by the notation of their file, or refused."""
    if (parts := _parts(text)) is None:
        return None
    sign, digits, exponent = parts
    mark = "." if _SPELLINGS["."].fullmatch(digits) else ","
    if _is_ambiguous(parts) and not isinstance(text, NumericCell):
        mark = _decimal_mark(text, digits[-4], notation)
    bare = sign + digits.replace("," if mark == "." else ".", "").replace(",", ".") + exponent
    if not math.isfinite(number := float(bare)):
        return None
    return number if "." in bare or exponent else int(bare)


def int_if_whole(value: Value) -> Value | int:
    """Whether 5 is saved as 5.0 depends only on the program that saved it."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def _parts(text: str) -> tuple[str, str, str] | None:
    """The sign, the digits with their marks, and the exponent."""
    if len(text) > 400 or not (found := _DRESSED.fullmatch(text.translate(_AS_ASCII))):
        return None
    sign, digits, exponent = found.groups("")
    if _SPACED.fullmatch(digits := digits.strip()):
        digits = re.sub(r"['\u2019\s]", "", digits)
    return (sign, digits, exponent) if any(one.fullmatch(digits) for one in _SPELLINGS.values()) else None


def _is_ambiguous(parts: tuple[str, str, str]) -> bool:
    return bool(_EITHER.fullmatch(parts[1]))


def _decimal_mark(text: str, written: str, notation: Notation) -> str:
    if "e" in text.lower() or written == notation.decimal_mark:
        return written
    if written in notation.group_marks:
        return "," if written == "." else "."
    whole = text.replace(written, "")
    raise InputError(
        f"{text!r} could be a whole number or a fraction, because {written!r} may be a decimal mark or may separate "
        f"thousands; write {whole}, or {text}0 for the fraction"
    )
