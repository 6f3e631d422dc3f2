"""Search spaces: named parameters with optional conditions, or a pool of candidate rows."""

from collections.abc import Mapping
from typing import Any

from boxwise.spaces.base import FeatureLayout, LocalSampling, Space
from boxwise.spaces.lists import Choice, Ordinal
from boxwise.spaces.parameters import ABSENT, Parameter, untag_tuples
from boxwise.spaces.pool import Pool
from boxwise.spaces.ranges import Float, Int
from boxwise.spaces.tree import Constant, TreeSpace

__all__ = [
    "ABSENT",
    "Choice",
    "FeatureLayout",
    "Float",
    "Int",
    "LocalSampling",
    "Ordinal",
    "Parameter",
    "Pool",
    "Space",
    "TreeSpace",
]

SpaceLike = Mapping[str, Parameter | Constant] | Pool | TreeSpace


def as_space(space: SpaceLike) -> Space:
    return space if isinstance(space, Pool | TreeSpace) else TreeSpace(space)


def _parameter_from_json(stored: dict[str, Any]) -> Parameter:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (Float, Int, Ordinal, Choice)}
    arguments = {key: item for key, item in stored.items() if key != "type"}
    if "values" in arguments:
        arguments["values"] = [untag_tuples(value) for value in arguments["values"]]
    if "default" in arguments:
        arguments["default"] = untag_tuples(arguments["default"])
    parameter: Parameter = kinds[stored["type"]](**arguments)
    return parameter


def tree_from_json(stored: dict[str, Any]) -> TreeSpace:
    """Only the modelled parameters. This skips a pool's rows, which are slow to load."""
    return TreeSpace({name: _parameter_from_json(spec) for name, spec in stored["parameters"].items()})


def space_from_json(stored: dict[str, Any]) -> Space:
    tree = tree_from_json(stored)
    return Pool(stored["rows"], tree.parameters) if "rows" in stored else tree
