"""Where to search: a tree of parameters, or a pool of candidate rows."""

from collections.abc import Mapping
from typing import Any

from boxwise.spaces.base import FeatureLayout, LocalSampling, Space
from boxwise.spaces.parameters import ABSENT, Choice, Float, Int, Ordinal, Parameter
from boxwise.spaces.pool import Pool
from boxwise.spaces.tree import TreeSpace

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

SpaceLike = Mapping[str, Parameter] | Pool | TreeSpace


def as_space(space: SpaceLike) -> Space:
    return space if isinstance(space, Pool | TreeSpace) else TreeSpace(space)


def tree_from_json(stored: dict[str, Any]) -> TreeSpace:
    """The modelled parameters alone, without the time that a pool's rows take."""
    return TreeSpace({name: Parameter.from_json(spec) for name, spec in stored["parameters"].items()})


def space_from_json(stored: dict[str, Any]) -> Space:
    tree = tree_from_json(stored)
    return Pool(stored["rows"], tree.parameters) if "rows" in stored else tree
