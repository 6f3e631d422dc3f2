"""Parsing one cell: matching names, and reading numbers in the formats that people and spreadsheets use."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from boxwise.errors import InputError
from boxwise.values import to_builtin

Value = TypeVar("Value")

# Text that a spreadsheet would run as a formula, with any apostrophes that escape it.
SPREADSHEET_FORMULA = re.compile(r"'*\s*[-=+@\t\r]")
# The same inside a cell. A spreadsheet that splits the file at another separator starts a new cell there.
INNER_FORMULA = re.compile(
    r"""((?:[;\t\r\n]|,(?! ?-(?:[\d.]+(?:e[-+]\d+)?|Infinity)(?:[]},]|$)))[ "]*)([-=+@])"""  # not [1, -2]
)

_MISSING_WORDS = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_CURRENCY = r"(?:[$€£¥₹]\s?)?"
_FORMATTED_NUMBER = re.compile(
    rf"{_CURRENCY}([-+]?){_CURRENCY}([.,]?\d[\d.,'\u2019\s]*?)(e[-+]?\d+)?\s?[%$€£¥₹]?", re.I
)
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}|(-?(0\.\d+|\d+\.(\d\d?|\d{4,}))(e[-+]?\d\d?)?)")
_SPACE_GROUPED = re.compile(r"\d{1,3}(['\u2019\s]\d{3})+([.,]\d*)?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_LIST = re.compile(r"\d+([., ])\d+(?:\1\d+)*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([., ])\d{3}(?:\1\d{3})*")
_DIGITS_BY_DECIMAL_MARK = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})(\{mark}\d*)?")
    for mark, group in (".,", ",.")
}
# Unicode minus, full-width forms
_AS_ASCII = {0x2212: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_NOT_LITERAL = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|np\.\w+\(([-+.\de]+)\)|(-?\b(?:nan|inf)\b|np\.\w+\([-\w]+\))"""
)
_BARE_UNIT = re.compile(
    r"[(\[][^\d,()\[\]]{1,12}[)\]]|[%$€£]|°[CF]|mol ?%|[mµu]?(g|L|l|M|mol|s)|min|h|K|bar|equiv|USD|EUR"
)
_UNIT = re.compile(r"(\([^()]*\)|\[[^][]*\]|[%$€£])$")


class NumericCell(str):
    """A cell that a workbook stored as a number, so its point is always a decimal point."""


class UnsavedFormula(str):
    """A workbook's formula whose value was not saved, as happens when a script writes the file."""


class Notation(NamedTuple):
    """How a file writes numbers. This decides whether 1,234 is a whole number or a fraction."""

    decimal_mark: str | None = "."  # None if the file does not show it
    group_marks: frozenset[str] = frozenset()  # thousands separators seen in the file


_DECIMAL_POINT = Notation()


def normalize_text(text: str) -> str:
    """A form for comparing text that ignores case, extra whitespace and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@lru_cache(maxsize=16_384)
def column_key(name: str) -> str:
    """A form for comparing column names that also ignores spaces, hyphens and underscores.

    A leading underscore stays, because trackers use it to tell their own `_runtime` from the user's `runtime`.
    """
    return "_" * name.startswith("_") + re.sub(r"[\s_-]|'(?=[-=+@])", "", normalize_text(name))


def without_unit(name: str) -> str:
    return _UNIT.sub("", name)


def is_unit(text: str) -> bool:
    return bool(_BARE_UNIT.fullmatch(text))


def match_names(name: str, names: Iterable[str]) -> list[int]:
    """The indices of the best matches for `name`: exact, else with the same key, else the same apart from a unit."""
    listed, wanted = list(names), column_key(name)
    return (
        [index for index, item in enumerate(listed) if item == name]
        or [index for index, item in enumerate(listed) if column_key(item) == wanted]
        or [index for index, item in enumerate(listed) if column_key(without_unit(item)) == wanted]
    )


def is_absent(text: str) -> bool:
    return text.lower() in _MISSING_WORDS


def looks_numeric(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text)) or _split_number(text) is not None


def literal_in(text: str) -> Any:
    """The list, tuple or dict that Python or JSON wrote as this text. Any other text is returned as it is."""
    if text[:1] in ("(", "[", "{"):
        # Python prints NumPy's numbers, NaN and infinities in forms that are not literals.
        plain = _NOT_LITERAL.sub(lambda found: found[1] or found[2] or repr(found[3]), text)
        for parse, written in ((json.loads, text), (ast.literal_eval, plain)):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return to_builtin(parse(written))
    return text


def flatten_record(record: dict[Any, Any]) -> dict[str, str]:
    """A cell for each value, named as `pandas.json_normalize` names it."""
    flat: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": text for inner, text in flatten_record(value).items()}
        else:
            flat[str(key)] = NumericCell(value) if type(value) in (int, float) else str(value)
    return flat


def escape_formulas(text: str) -> str:
    """Escape text for a CSV file: add an apostrophe wherever a spreadsheet could see the start of a formula."""
    return "'" * bool(SPREADSHEET_FORMULA.match(text)) + INNER_FORMULA.sub(r"\1'\2", text)


def marks_in(text: str) -> tuple[str, str]:
    """The number's decimal mark and thousands separator. Each is "" if it is absent or ambiguous."""
    if _PLAIN_NUMBER.fullmatch(text):  # most cells
        return "." * ("." in text), ""
    if not (parts := _split_number(text)) or (_is_ambiguous(parts) and not isinstance(text, NumericCell)):
        return "", ""
    mark, group = ".," if _DIGITS_BY_DECIMAL_MARK["."].fullmatch(parts[1]) else ",."
    return mark * (mark in parts[1]), group * (group in parts[1])


def may_be_list(text: str, decimal_mark: str | None) -> bool:
    """Whether the text could be a list of integers, such as 64,32 or 10.0.0.1, and is not a fraction in its file."""
    if isinstance(text, NumericCell) or not (found := _LIST.fullmatch(text)):
        return False
    is_fraction = text.count(found[1]) == 1 and (found[1] == decimal_mark or plain_number(text) is not None)
    is_padded = may_be_thousands(text) and f"{found[1]}0" in text  # such as 1,000: a list item does not start with 0
    return not (is_fraction or is_padded)


def may_be_thousands(text: str) -> bool:
    return bool(_THOUSANDS.fullmatch(text))


def plain_number(text: str) -> int | float | None:
    """The fast path for numbers that have only one reading. Returns None for any other text."""
    found = _PLAIN_NUMBER.fullmatch(text)
    return None if found is None else float(text) if found[1] else int(text)


def read_number(text: str, notation: Notation = _DECIMAL_POINT) -> int | float | None:
    """Parse a finite number, or return None. 1,234 and 1.234 follow `notation`, and raise if it does not decide."""
    if (parts := _split_number(text)) is None:
        return None
    sign, digits, exponent = parts
    mark = "." if _DIGITS_BY_DECIMAL_MARK["."].fullmatch(digits) else ","
    if _is_ambiguous(parts) and not isinstance(text, NumericCell):
        mark = _decimal_mark(text, digits[-4], notation)
    bare = sign + digits.replace("," if mark == "." else ".", "").replace(",", ".") + exponent
    if not math.isfinite(number := float(bare)):
        return None
    return number if "." in bare or exponent else int(bare)


def int_if_whole(value: Value) -> Value | int:
    """Turn 5.0 into 5. Which of the two a file holds depends only on the program that saved it."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def _split_number(text: str) -> tuple[str, str, str] | None:
    """Split a number into its sign, its digits with their separators, and its exponent."""
    if len(text) > 400 or not (found := _FORMATTED_NUMBER.fullmatch(text.translate(_AS_ASCII))):
        return None
    sign, digits, exponent = found.groups("")
    if _SPACE_GROUPED.fullmatch(digits := digits.strip()):
        digits = re.sub(r"['\u2019\s]", "", digits)
    return (
        (sign, digits, exponent) if any(item.fullmatch(digits) for item in _DIGITS_BY_DECIMAL_MARK.values()) else None
    )


def _is_ambiguous(parts: tuple[str, str, str]) -> bool:
    return bool(_AMBIGUOUS.fullmatch(parts[1]))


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
