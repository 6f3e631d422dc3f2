"""Formulas of the parameters, given as text. They are parsed, and only arithmetic and comparisons are ever run."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

from boxwise.errors import InputError, one_of
from boxwise.spaces.parameters import ABSENT
from boxwise.values import Params, finite_number

Term = Callable[[Params], Any]
Columns = Mapping[
    str, Sequence[Any] | None
]  # the names that a formula may use, each with its values if they are listed
NameMatcher = Callable[[str, list[str]], list[int]]

TOLERANCE = 1e-11  # numbers this close, relative to their size, are equal: 0.1 + 0.2 == 0.3
UNDEFINED = (ArithmeticError, ValueError, TypeError, RecursionError)  # what a term raises if it cannot be computed

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_ORDERS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _total(*numbers: float) -> float:
    total = math.fsum(numbers)
    return 0.0 if abs(total) <= TOLERANCE * sum(map(abs, numbers)) < math.inf else total


_OF_MANY: dict[str, Callable[..., Any]] = {
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "sum": _total,
    "count": lambda *numbers: sum(number != 0 for number in numbers),
}
FUNCTIONS: dict[str, Callable[..., Any]] = _OF_MANY | {
    "abs": abs,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "ln": math.log,
    "log10": math.log10,
    "ceil": math.ceil,
    "floor": math.floor,
}
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|\{[^{}]*\}|(?<![\w.])[^\W\d]\w*(?:\.\w+)*(?:\s*\()?|[<>!=]=|<>|[=^≤≥\n]""")
_PYTHON_OPERATORS = {"=": "==", "<>": "!=", "^": "**", "≤": "<=", "≥": ">=", "\n": " "}
_KEYWORDS = {word.lower(): word for word in ("and", "or", "not", "in", "True", "False", "None")}


def exact_name(name: str, names: list[str]) -> list[int]:
    return [names.index(name)] if name in names else []


class Formula:
    """A parsed formula. A subclass says what it is for. `match` finds the column that a written name refers to.

    A term whose value is ABSENT is left out of a sum, `min`, `max`, `count`, `and` and `or`. Anything else that is
    computed from it is ABSENT too. Only a formula that `is_new` must name choices that exist.
    """

    label: ClassVar[str]  # how messages begin
    hint: ClassVar[str]
    inactive: ClassVar[Any]  # the value of an inactive parameter

    def __init__(self, text: str, columns: Columns, match: NameMatcher = exact_name, is_new: bool = True) -> None:
        self.text, self._columns, self._match, self._is_new = text.strip(), columns, match, is_new
        self._names: dict[str, str] = {}  # by placeholder
        try:
            self.tree = ast.parse(_TOKEN.sub(self._as_python, self.text).strip(), mode="eval").body
            self.term = self.compile(self.tree)
        except InputError:
            raise
        except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
            raise self.error(f"cannot be read; {self.hint}") from None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.label} {self.text!r:.200} {problem}")

    def name_of(self, node: ast.Name) -> str:
        return self._names[node.id]

    def names_in(self, node: ast.AST) -> frozenset[str]:
        return frozenset(
            self._names[one.id] for one in ast.walk(node) if isinstance(one, ast.Name) and one.id in self._names
        )

    def with_exact_names(self) -> str:
        """The text with each name spelled as its column is."""

        def respelled(found: re.Match[str]) -> str:
            name = self._names.get(self._as_python(found).strip(), found[0])
            return found[0] if name == found[0] else name if name.isidentifier() else f"{{{name}}}"

        return _TOKEN.sub(respelled, self.text)

    def compile(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() | str() | None as value):
                return lambda _: value
            case ast.Name():
                name, inactive = self.name_of(node), self.inactive
                return lambda params: params.get(name, inactive)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return self._compile_comparison(left, op, right)
            case ast.Compare():
                return self.compile(ast.BoolOp(ast.And(), list(conjuncts(node))))
            case ast.BoolOp(op=kind, values=values):
                return _logic([self.compile(value) for value in values], isinstance(kind, ast.Or))
            case ast.Call(func=ast.Name(id="if_"), args=[_, _, _], keywords=[]):
                test, then, otherwise = map(self.compile, node.args)
                return lambda params: (otherwise if (is_met := test(params)) is ABSENT or not number(is_met) else then)(
                    params
                )
            case ast.Call(func=ast.Name(id=name), args=[_, *more], keywords=[]) if name[:-1] in FUNCTIONS:
                if name[:-1] in _OF_MANY:
                    return _of_present(_OF_MANY[name[:-1]], [(1, self._numeric(one)) for one in node.args])
                if not more or name == "ln_":
                    return self._compile_call(FUNCTIONS[name[:-1]], *node.args)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return _of_present(_total, [(sign, self._numeric(one)) for sign, one in summands(node)])
            case ast.BinOp(left=left, op=kind, right=right) if type(kind) in _OPERATORS:
                return self._compile_call(_OPERATORS[type(kind)], left, right)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return self._compile_call(_OPERATORS[type(sign)], operand)
        raise SyntaxError

    def _as_python(self, found: re.Match[str]) -> str:
        """Names become _0, _1 and so on, since a column may be called yield or lambda."""
        token, names = found[0], list(self._columns)
        if token[0] in "\"'<>!=^≤≥\n":
            return _PYTHON_OPERATORS.get(token, token)
        if token[-1] == "(":
            if (name := token[:-1].strip().lower()) in _KEYWORDS:
                return f"{_KEYWORDS[name]} ("
            if name not in (*FUNCTIONS, "if"):
                remedy = "write ln or log10" if name == "log" else one_of(name, [*FUNCTIONS, "if"])
                raise InputError(f"{self.label} calls an unknown function {name!r}; {remedy}")
            return f"{name}_("
        if len(indices := self._match(name := token.strip("{}").strip(), names)) != 1:
            if token.lower() in _KEYWORDS:
                return _KEYWORDS[token.lower()]
            raise InputError(f"{self.label} uses an unknown name {name!r}; {self._remedy_for(name)}")
        self._names[f"_{indices[0]}"] = names[indices[0]]
        return f" _{indices[0]} "

    def _remedy_for(self, unknown: str) -> str:
        for name, values in self._columns.items():
            if unknown in name and name in self.text and not name.isidentifier():
                return f"write {{{name}}}, with the braces"
            if unknown in (values or ()):
                return f"a value of {name} needs quotes, as in {name} == {unknown!r}"
        return one_of(unknown, self._columns)

    def _compile_comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Term:
        if type(op) in _ORDERS:
            return self._compile_call(lambda one, other: _ORDERS[type(op)](_total(one, -other), 0), left, right)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.Tuple | ast.List):
            options = right.elts
        elif isinstance(op, ast.Eq | ast.NotEq) or isinstance(right, ast.Constant):  # x in ('a') is no tuple
            options = [right]
        else:
            raise SyntaxError
        for option in options:
            self._check_choice(left, option)
            self._check_choice(option, left)
        term, others = self.compile(left), [self.compile(option) for option in options]
        wanted = isinstance(op, ast.Eq | ast.In)

        def compare(params: Params) -> Any:
            value, values = term(params), [other(params) for other in others]
            if value is ABSENT or ABSENT in values:
                return ABSENT
            return any(_is_equal(value, other) for other in values) == wanted

        return compare

    def _compile_call(self, function: Callable[..., Any], *nodes: ast.expr) -> Term:
        terms = [self._numeric(node) for node in nodes]

        def call(params: Params) -> Any:
            values = [term(params) for term in terms]
            return ABSENT if ABSENT in values else function(*map(number, values))

        return call

    def _numeric(self, node: ast.expr) -> Term:
        """Compile an operand of arithmetic, and refuse one that is never a number."""
        if isinstance(node, ast.Name) and (values := self._columns[name := self.name_of(node)]):
            if not any(isinstance(value, int | float) for value in values):
                remedy = f"compare it with == or in, as in {name} == {values[0]!r}"
                raise self.error(f"uses {name} as a number, but its values are not numbers; {remedy}")
        elif isinstance(node, ast.Constant) and not isinstance(node.value, int | float):
            raise self.error(f"uses {node.value!r:.60} as a number; compare text with ==, != or in")
        return self.compile(node)

    def _check_choice(self, name: ast.expr, value: ast.expr) -> None:
        """Reject a misspelled choice, which would silently never match."""
        if isinstance(name, ast.Name) and isinstance(value, ast.Constant) and isinstance(value.value, str):
            column = self.name_of(name)
            if self._is_new and (values := self._columns[column]) is not None and value.value not in values:
                raise InputError(f"{self.label} has {column} = {value.value!r}; {one_of(value.value, values)}")


def has_single_equals(text: str) -> bool:
    return "=" in _TOKEN.findall(text)


def summands(node: ast.expr) -> list[tuple[int, ast.expr]]:
    """The terms of a sum with their signs. A loop, since a long sum is a tree too deep for recursion."""
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        terms.append((1 if isinstance(node.op, ast.Add) else -1, node.right))
        node = node.left
    return [(1, node), *reversed(terms)]


def conjuncts(node: ast.expr) -> Iterator[ast.expr]:
    """The conditions that must all hold: the parts of an `and`, and the links of a chain such as 0 < a < b."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for value in node.values:
            yield from conjuncts(value)
    elif isinstance(node, ast.Compare):
        for op, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
            yield ast.Compare(left, [op], [right])
    else:
        yield node


def number(value: Any) -> float:
    """Convert to float, so that a huge power or a string repetition cannot hang the program."""
    if type(value) is float and math.isfinite(value):
        return value
    if (converted := float(value) if isinstance(value, bool) else finite_number(value)) is None:
        raise ValueError(f"{value!r:.60} is not a finite number")
    return converted


def _is_equal(one: Any, other: Any) -> bool:
    are_numbers = isinstance(one, int | float) and isinstance(other, int | float)
    return bool(one == other or (are_numbers and float in (type(one), type(other)) and _total(one, -other) == 0))


def _of_present(function: Callable[..., Any], terms: list[tuple[int, Term]]) -> Term:
    def call(params: Params) -> Any:
        numbers = [sign * number(value) for sign, term in terms if (value := term(params)) is not ABSENT]
        return function(*numbers) if numbers else ABSENT

    return call


def _logic(terms: list[Term], decisive: bool) -> Term:
    """`or` if `decisive` is True, and otherwise `and`. Later terms are not computed once the answer is known."""

    def call(params: Params) -> Any:
        answer: Any = ABSENT
        for term in terms:
            if (value := term(params)) is not ABSENT and (answer := bool(number(value))) == decisive:
                break
        return answer

    return call
