"""Where to search: a tree of parameters, or a pool of candidate rows."""

from collections.abc import Mapping
from typing import Any

from boxwise.spaces.base import Layout, Near, Space
from boxwise.spaces.parameters import Choice, Float, Int, Ordinal, Parameter
from boxwise.spaces.pool import Pool
from boxwise.spaces.tree import Tree

__all__ = ["Choice", "Float", "Int", "Layout", "Near", "Ordinal", "Parameter", "Pool", "Space", "Tree"]

SpaceLike = Mapping[str, Parameter] | Pool | Tree


def as_space(space: SpaceLike) -> Space:
    return space if isinstance(space, Pool | Tree) else Tree(space)


def space_from_json(stored: dict[str, Any]) -> Space:
    tree = Tree({name: Parameter.from_json(spec) for name, spec in stored["parameters"].items()})
    return Pool(stored["rows"], tree.parameters) if "rows" in stored else tree
