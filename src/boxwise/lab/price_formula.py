"""A price given as a formula of the parameters. The formula is parsed, and only arithmetic is ever run."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.sheets.cells import match_names
from boxwise.values import Params, finite_number, format_params

Term = Callable[[Params], Any]

_MAX_LENGTH = 2000  # characters
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "ln": math.log,
    "log10": math.log10,
    "ceil": math.ceil,
    "floor": math.floor,
}
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|\{[^{}]*\}|(?<![\w.])[^\W\d]\w*(?:\s*\()?|[<>!=]=|<>|[=^]""")
_PYTHON_OPERATORS = {"=": "==", "<>": "!=", "^": "**"}
_HINT = (
    "write arithmetic such as 2 + 0.1 * time + if(ligand = 'XPhos', 5, 1), with any name that has spaces in {braces}"
)


class PriceFormula:
    """`columns` gives the names that it may use, each with its values if those are listed."""

    def __init__(self, text: str, columns: Mapping[str, Sequence[Any] | None]) -> None:
        self._text, self._columns, self._names = text, columns, list(columns)
        if len(text) > _MAX_LENGTH:
            raise InputError(
                f"the price has over {_MAX_LENGTH:,} characters; put the prices in a column of --candidates"
            )
        try:
            tree = ast.parse(_TOKEN.sub(self._as_python, text.strip().removeprefix("=")).strip(), mode="eval")
            self._term = self._compile(tree.body)
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError(f"the price {text!r:.200} cannot be read; {_HINT}") from None

    def __call__(self, params: Params) -> float:
        try:
            price = _number(self._term(params))
        except (ArithmeticError, ValueError, TypeError, RecursionError) as error:
            problem = f"cannot be computed ({error})"
        else:
            if 0 <= price < math.inf:
                return price
            problem = f"is {price}, and must be 0 or more"
        raise InputError(f"the price {self._text!r:.200} at ({format_params(params)}) {problem}; correct --price")

    def _as_python(self, found: re.Match[str]) -> str:
        """Names become _0, _1 and so on, since a column may be called yield or lambda."""
        token = found[0]
        if token[0] in "\"'<>!=^":
            return _PYTHON_OPERATORS.get(token, token)
        if token[-1] == "(":
            if (name := token[:-1].strip().lower()) not in (*FUNCTIONS, "if"):
                raise InputError(f"the price calls an unknown function {name!r}; {one_of(name, [*FUNCTIONS, 'if'])}")
            return f"{name}_("
        if len(indices := match_names(name := token.strip("{}").strip(), self._names)) != 1:
            raise InputError(f"the price uses an unknown name {name!r}; {one_of(name, self._names)}")
        return f" _{indices[0]} "

    def _compile(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return lambda _: value
            case ast.Name():
                name = self._names[int(node.id[1:])]
                return lambda params: params.get(name, 0)  # an inactive parameter costs nothing
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as op], comparators=[right]):
                self._check_choice(left, right)
                self._check_choice(right, left)
                one, other, wanted = self._compile(left), self._compile(right), isinstance(op, ast.Eq)
                return lambda params: (one(params) == other(params)) == wanted
            case ast.Call(func=ast.Name(id="if_"), args=[_, _, _], keywords=[]):
                test, then, otherwise = map(self._compile, node.args)
                return lambda params: then(params) if _number(test(params)) else otherwise(params)
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name[:-1] in FUNCTIONS:
                return self._compile_call(FUNCTIONS[name[:-1]], *args)
            case ast.BinOp(left=left, op=kind, right=right) if type(kind) in _OPERATORS:
                return self._compile_call(_OPERATORS[type(kind)], left, right)
            case ast.Compare(left=left, ops=[order], comparators=[right]) if type(order) in _OPERATORS:
                return self._compile_call(_OPERATORS[type(order)], left, right)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return self._compile_call(_OPERATORS[type(sign)], operand)
        raise SyntaxError

    def _compile_call(self, function: Callable[..., Any], *nodes: ast.expr) -> Term:
        terms = [self._compile(node) for node in nodes]
        return lambda params: function(*(_number(term(params)) for term in terms))

    def _check_choice(self, name: ast.expr, value: ast.expr) -> None:
        """Reject a misspelled choice, which would never match and would silently give the wrong price."""
        if isinstance(name, ast.Name) and isinstance(value, ast.Constant) and isinstance(value.value, str):
            column = self._names[int(name.id[1:])]
            if (values := self._columns[column]) is not None and value.value not in values:
                raise InputError(f"the price has {column} = {value.value!r}; {one_of(value.value, values)}")


def _number(value: Any) -> float:
    """Convert to float, so that a huge power or a string repetition cannot hang the program."""
    if (number := float(value) if isinstance(value, bool) else finite_number(value)) is None:
        raise ValueError(f"{value!r:.60} is not a finite number")
    return number
