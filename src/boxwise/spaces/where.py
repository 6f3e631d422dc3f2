"""The formulas of `where` on one space: reading them, refusing contradictions, and building their regions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from boxwise.errors import InputError
from boxwise.maths.numerics import Array
from boxwise.spaces.base import CheckedParams, Space
from boxwise.spaces.expressions import Columns
from boxwise.spaces.linear_solutions import solve
from boxwise.spaces.pool import Pool
from boxwise.spaces.region import Region
from boxwise.spaces.rules import WhereFormula
from boxwise.spaces.slices import slice_space
from boxwise.spaces.tree import TreeSpace
from boxwise.values import Params, format_params, is_subset, typed_value_key

MAX_FORMULAS = 100  # and as many linear comparisons
MAX_LINEAR_PARAMETERS = 200
_MAX_CACHED_REGIONS = 8
_N_SHAPE_POINTS = 512

WhereFunction = Callable[[Params], bool]
WhereLike = str | WhereFunction | Sequence[str | WhereFunction]


def split_where(given: Any) -> tuple[list[str], WhereFunction | None]:
    """The formulas and the function in what the user gave."""
    parts = given if isinstance(given, list | tuple) else [given]
    functions = [part for part in parts if callable(part)]
    if not all(isinstance(part, str) or callable(part) for part in parts):
        remedy = (
            "give a formula such as 'a + b <= 1', a function of params that returns True if they may run, or a list"
        )
        raise InputError(f"where is {given!r:.60}; {remedy}")
    if functions[1:]:
        raise InputError(f"where has {len(functions)} functions; join them into one with `and`")
    return list(dict.fromkeys(part.strip() for part in parts if isinstance(part, str))), next(iter(functions), None)


class Where:
    """A formula is checked for misspelled choices unless it is in `stored`, or that is None: it may name an old one."""

    def __init__(self, texts: Sequence[str], space: Space, stored: Sequence[str] | None = None) -> None:
        if len(texts) > MAX_FORMULAS:
            raise InputError(f"where has {len(texts):,} formulas; give at most {MAX_FORMULAS}, or a function")
        columns = formula_columns(space)
        self._space = space
        self._formulas = [
            WhereFormula(text, columns, is_new=stored is not None and text not in stored) for text in texts
        ]
        self._regions: dict[Any, Region] = {}

    def broken_by(self, params: Params) -> str | None:
        """The first formula that rules out these params."""
        return next((formula.text for formula in self._formulas if not formula(params)), None)

    def admits_result(self, params: Params) -> bool:
        return all(formula.admits_result(params) for formula in self._formulas)

    def check(self) -> None:
        """Raise if the formulas allow nothing."""
        if not isinstance(self._space, Pool):
            self.region({})
        elif all(map(self.broken_by, self._space.candidates)):
            raise InputError(f"no row of the pool satisfies where {_listed(self._formulas)}; correct or remove it")

    def fill(self, given: Mapping[str, Any]) -> CheckedParams:
        """As the space fills in missing values, but moved to allowed ones if any are found."""
        if not self.broken_by((filled := self._space.fill(given)).params):
            return filled
        if isinstance(self._space, Pool):
            rows = enumerate(self._space.candidates)
            allowed = (
                CheckedParams(dict(row), i) for i, row in rows if is_subset(given, row) and not self.broken_by(row)
            )
            return next(allowed, filled)
        with suppress(InputError):
            region = self.region(fixed := {name: filled.params[name] for name in given if name in filled.params})
            nearest = region.snap(region.encode([filled.params]))
            return CheckedParams(
                region.decode(nearest if region.passes(nearest)[0] else region.known_points)[0] | fixed
            )
        return filled

    def restrict(self, fixed: Params) -> Space:
        """The space to search. A pool stays as it is, since its rows are ruled out one by one."""
        return slice_space(self._space, fixed) if isinstance(self._space, Pool) else cast(Space, self.region(fixed))

    def region(self, fixed: Params) -> Region:
        if (key := typed_value_key(fixed)) not in self._regions:
            region = self._build(self._formulas, fixed)
            if not len(region.known_points):
                raise self._refusal(region, fixed)
            if len(self._regions) >= _MAX_CACHED_REGIONS:
                self._regions.popitem()
            self._regions[key] = region
        return self._regions[key]

    def _build(self, formulas: Sequence[WhereFormula], fixed: Params) -> Region:
        assert isinstance(self._space, TreeSpace)
        parts = [formula.linear_rules(self._space.parameters) for formula in formulas]
        rules = [rule for found, _ in parts for rule in found]
        if len(rules) > MAX_FORMULAS or len({name for rule in rules for name in rule.weights}) > MAX_LINEAR_PARAMETERS:
            limits = f"{MAX_FORMULAS} linear comparisons or {MAX_LINEAR_PARAMETERS} parameters in them"
            raise InputError(f"where has over {limits}; use fewer")
        others = [formula for formula, (_, is_whole) in zip(formulas, parts, strict=True) if not is_whole]
        return Region(self._space, rules, others, fixed)

    def _refusal(self, region: Region, fixed: Params) -> InputError:
        """Name only the formulas that are needed for the contradiction, if the linear rules prove one."""
        formulas, within = self._formulas, f"with {format_params(fixed)}" if fixed else "within the parameters' ranges"
        remedy = "fix other values" if fixed else "correct a formula, or widen a range"
        if not _is_contradictory(region):
            return InputError(f"no params {within} were found that satisfy where {_listed(formulas)}; {remedy}")
        for formula in self._formulas:
            if _is_contradictory(self._build(rest := [one for one in formulas if one is not formula], fixed)):
                formulas = rest
        together = " together" if formulas[1:] else ""
        return InputError(f"where {_listed(formulas)} cannot hold{together} {within}; {remedy}")


def region_shape(texts: Sequence[str], space: Space) -> Array | None:
    """Two rows: each feature's mean under the linear rules, and its variance without them over that with them."""
    if isinstance(space, Pool) or not texts or not (region := Where(texts, space).region({})).linear.names:
        return None
    uniform = np.random.default_rng(0).random((_N_SHAPE_POINTS, len(space.layout.names)))
    box, inside = space.from_uniform(uniform), region.from_uniform(uniform)
    # A parameter that the rules pin to one value cannot be explored, and an earlier result may have another value.
    can_narrow = (inside.var(axis=0) > 1e-9) & ~space.layout.categorical
    ratios = np.divide(box.var(axis=0), inside.var(axis=0), out=np.ones(box.shape[1]), where=can_narrow)
    return np.array([inside.mean(axis=0), np.maximum(ratios, 1.0)])


def formula_columns(space: Space) -> Columns:
    """Each parameter or pool column, with its values, or None for a range."""
    if not isinstance(space, Pool):
        return {name: getattr(one, "values", None) for name, one in space.parameters.items()}
    names = dict.fromkeys(name for row in space.candidates for name in row)
    return {name: list({typed_value_key(value): value for value in space.column(name)}.values()) for name in names}


def _is_contradictory(region: Region) -> bool:
    return bool(region.linear.names) and solve(region.linear)[1]


def _listed(formulas: Sequence[WhereFormula]) -> str:
    return " and ".join(f"{formula.text!r:.200}" for formula in formulas)
