"""The formulas of `where`, split into linear rules, limits on a count, and other conditions."""

import ast
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from boxwise.errors import InputError
from boxwise.spaces.expressions import (
    UNDEFINED,
    Columns,
    Formula,
    NameMatcher,
    conjuncts,
    exact_name,
    has_single_equals,
    number,
    summands,
)
from boxwise.spaces.numeric_columns import number_range
from boxwise.spaces.parameters import ABSENT, Parameter
from boxwise.values import Params

MAX_LENGTH = 10_000  # characters in one formula
_UNDEFINED_SHORTFALL = 1e100
_ROUNDING = 0.01  # of a sum that people rounded or weighed, such as 33.3 + 33.3 + 33.3

# The weight of each (name, whether it stands for "is not zero"). The constant has the key _ONE.
_Form = dict[tuple[str, bool], float]
_ONE = ("", False)


class LinearRule(NamedTuple):
    """low <= the weighted sum <= high. With `is_count`, the sum is the number of these parameters that are not zero."""

    weights: dict[str, float]
    low: float
    high: float
    is_strict: bool
    is_count: bool
    sides: list[frozenset[str]]  # the rule does not apply where all the parameters of one of these are inactive


class WhereFormula(Formula):
    """A condition on the params. One that cannot be computed is not met."""

    label = "where"
    hint = "write a comparison such as a + 2 * b <= 100, with any name that has spaces in {braces}"
    inactive = ABSENT

    def __init__(self, text: str, columns: Columns, match: NameMatcher = exact_name, is_new: bool = True) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"a formula of where has over {MAX_LENGTH:,} characters; split it, or give a function")
        if has_single_equals(text):
            raise InputError(f"where {text!r:.200} has a single =; write == for equal, <= for at most, >= for at least")
        super().__init__(text, columns, match, is_new)
        if not _is_condition(self.tree):
            raise self.error(f"compares nothing; {self.hint}")
        if not self.names_in(self.tree):
            raise self.error(f"names no parameter; {self.hint}")
        self._conditions = [
            (self.compile(node), self.compile(ast.BinOp(node.left, ast.Sub(), node.comparators[0])))
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            else (self.compile(node), None)
            for node in conjuncts(self.tree)
        ]

    def __call__(self, params: Params) -> bool:
        try:
            return bool(self.term(params))  # ABSENT is true: the formula does not apply
        except UNDEFINED:
            return False

    def admits_result(self, params: Params) -> bool:
        """Whether params that ran meet the condition, where an equality with a sum need only hold to within 1%."""

        def is_near(node: ast.expr) -> bool:
            match node:
                case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]) if any(
                    len(self.names_in(side)) > 1 for side in (left, right)
                ):
                    sides = (number(self.compile(side)(params)) for side in (left, right))
                    return math.isclose(*sides, rel_tol=_ROUNDING)
            return False

        try:
            pairs = zip(self._conditions, conjuncts(self.tree), strict=True)
            return all(is_met(params) or is_near(node) for (is_met, _), node in pairs)
        except UNDEFINED:
            return False

    def shortfall(self, params: Params) -> float:
        """0 if the params meet the condition. Otherwise it grows with their distance from doing so."""
        try:
            gaps = (abs(number(gap(params))) if gap else 1.0 for is_met, gap in self._conditions if not is_met(params))
            return sum(math.log1p(gap) + 1e-300 for gap in gaps)
        except UNDEFINED:
            return _UNDEFINED_SHORTFALL

    def linear_rules(self, parameters: Mapping[str, Parameter]) -> tuple[list[LinearRule], bool]:
        """The linear rules that the formula implies, and whether they are all that it says."""
        reader, rules, is_whole = _LinearReader(self, parameters), list[LinearRule](), True
        for node in conjuncts(self.tree):
            rule = reader.rule(node)
            is_whole &= rule is not None
            if rule := rule or reader.ratio_rule(node):
                rules.append(rule)
            elif reader.is_curved_equality(node):
                remedy = "allow a band, as in 0.99 <= a * b <= 1.01, or compute one parameter in the objective"
                raise self.error(f"is a non-linear equality of real numbers, which cannot be sampled; {remedy}")
        return rules, is_whole


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="if_"), args=[_, *branches]):
            return all(isinstance(one, ast.Constant) or _is_condition(one) for one in branches)
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            return True
    return False


class _LinearReader:
    def __init__(self, formula: Formula, parameters: Mapping[str, Parameter]) -> None:
        self._formula, self._parameters = formula, parameters
        ranges = {name: number_range(parameters[name]) for name in formula.names_in(formula.tree)}
        self._ranges = {name: ends for name, ends in ranges.items() if ends}

    def rule(self, node: ast.expr) -> LinearRule | None:
        match node:
            case ast.Compare(left=ast.BinOp(op=ast.Mult()), ops=[ast.Eq()], comparators=[ast.Constant(value=0)]):
                factors = list(_factors(node.left))  # a * b == 0 says that one of them is zero
                names = [self._formula.name_of(one) for one in factors if isinstance(one, ast.Name)]
                if len(names) == len(factors) and self._ranges.keys() >= set(names):
                    return LinearRule(dict.fromkeys(names, 1.0), -math.inf, len(set(names)) - 1, False, True, [])
        if not isinstance(node, ast.Compare):
            return None
        sides = node.left, node.comparators[0]
        optional = [self._formula.names_in(side) for side in sides if self._can_vanish(side)]
        return _as_rule(_combined([(1, self._form(sides[0])), (-1, self._form(sides[1]))]), node.ops[0], optional)

    def ratio_rule(self, node: ast.expr) -> LinearRule | None:
        """a / b <= 2 implies a <= 2 * b, if b is never negative."""
        match node:
            case ast.Compare(left=ast.BinOp(op=ast.Div()) as ratio, ops=[op], comparators=[bound]):
                sign = 1
            case ast.Compare(left=bound, ops=[op], comparators=[ast.BinOp(op=ast.Div()) as ratio]):
                sign = -1
            case _:
                return None
        below, limit = self._form(ratio.right), self._constant(bound)
        if below is None or limit is None or any(self._parameters[n].when for n in self._formula.names_in(node)):
            return None
        ends = [(0, 1) if is_count else self._ranges.get(name, (1, 1)) for name, is_count in below]
        if sum(min(weight * low, weight * high) for weight, (low, high) in zip(below.values(), ends, strict=True)) < 0:
            return None
        return _as_rule(_combined([(sign, self._form(ratio.left)), (-sign * limit, below)]), op, [])

    def is_curved_equality(self, node: ast.expr) -> bool:
        """Whether it equates smooth functions of a continuous parameter, which random points never satisfy."""
        if not isinstance(node, ast.Compare) or not isinstance(node.ops[0], ast.Eq):
            return False
        inner = [one for side in (node.left, *node.comparators) for one in ast.walk(side)]
        is_stepped = any(
            isinstance(one, ast.Compare | ast.FloorDiv)
            or (isinstance(one, ast.Name) and one.id in ("floor_", "ceil_", "count_", "min_", "max_", "if_"))
            for one in inner
        )
        is_zero = 0 in (self._constant(node.left), self._constant(node.comparators[0]))
        is_real = any(self._parameters[name].levels == math.inf for name in self._formula.names_in(node))
        return is_real and not is_stepped and not is_zero

    def _can_vanish(self, side: ast.expr) -> bool:
        if not all(self._parameters[name].when for name in self._formula.names_in(side)):
            return False
        try:
            return self._formula.compile(side)({}) is ABSENT
        except UNDEFINED:
            return False

    def _constant(self, node: ast.expr) -> float | None:
        try:
            return None if self._formula.names_in(node) else number(self._formula.compile(node)({}))
        except (*UNDEFINED, SyntaxError):
            return None

    def _form(self, node: ast.expr) -> _Form | None:
        if (constant := self._constant(node)) is not None:
            return {_ONE: constant}
        match node:
            case ast.Name() if (name := self._formula.name_of(node)) in self._ranges:
                return {(name, False): 1.0}
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return _combined([(sign, self._form(one)) for sign, one in summands(node)])
            case ast.Call(func=ast.Name(id="sum_"), args=args):
                return _combined([(1, self._form(one)) for one in args])
            case ast.Call(func=ast.Name(id="count_"), args=args):
                return _combined([(1, self._is_not_zero(one)) for one in args])
            case ast.Compare(left=left, ops=[ast.Gt() | ast.NotEq() as op], comparators=[ast.Constant(value=0)]):
                return self._is_not_zero(left, above=isinstance(op, ast.Gt))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return _combined([(-1 if isinstance(sign, ast.USub) else 1, self._form(operand))])
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                for factor, other in ((left, right), (right, left)):
                    if (constant := self._constant(factor)) is not None:
                        return _combined([(constant, self._form(other))])
            case ast.BinOp(left=left, op=ast.Div(), right=right) if constant := self._constant(right):
                return _combined([(1 / constant, self._form(left))])
        return None

    def _is_not_zero(self, node: ast.expr, above: bool = False) -> _Form | None:
        if not isinstance(node, ast.Name) or (name := self._formula.name_of(node)) not in self._ranges:
            return None
        return None if above and self._ranges[name][0] < 0 else {(name, True): 1.0}


def _factors(node: ast.expr) -> Iterator[ast.expr]:
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        yield node.right
        node = node.left
    yield node


def _combined(terms: list[tuple[float, _Form | None]]) -> _Form | None:
    total: _Form = {}
    for factor, form in terms:
        if form is None:
            return None
        for key, weight in form.items():
            total[key] = total.get(key, 0.0) + factor * weight
    return total if all(abs(weight) < 1e100 for weight in total.values()) else None


def _as_rule(form: _Form | None, op: ast.cmpop, sides: list[frozenset[str]]) -> LinearRule | None:
    """The rule `form op 0`."""
    if form is None or not isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq):
        return None
    bound, terms = -form.get(_ONE, 0.0), {key: weight for key, weight in form.items() if key != _ONE and weight}
    low = -math.inf if isinstance(op, ast.Lt | ast.LtE) else bound
    high = math.inf if isinstance(op, ast.Gt | ast.GtE) else bound
    weights, is_strict = {name: weight for (name, _), weight in terms.items()}, isinstance(op, ast.Lt | ast.Gt)
    if (kinds := {is_count for _, is_count in terms}) == {False}:
        return LinearRule(weights, low, high, is_strict, False, sides)
    if kinds != {True} or len(sizes := set(weights.values())) > 1:
        return None
    size, margin = sizes.pop(), 1e-9 if is_strict else -1e-9
    low, high = sorted([low / size, high / size])
    least, most = math.ceil(max(low + margin, 0)), math.floor(min(high - margin, len(weights)))
    return LinearRule(dict.fromkeys(weights, 1.0), least, most, False, True, sides)
