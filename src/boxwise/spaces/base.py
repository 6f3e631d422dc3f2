"""The interface of a search space.

One candidate has three forms:

params    the user's dict of plain values
point     a row of floats that only its space can read; arrays of points have shape (m, k)
features  what models see, shape (m, d), one column for each parameter: a position in [0, 1] if the parameter is
          ordered, and otherwise the index of the choice
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.spaces.parameters import Parameter
from boxwise.values import Params


@dataclass(frozen=True)
class FeatureLayout:
    """What a model may know about each feature column before it sees data."""

    categorical: Mask  # unordered: two values are equal or not, and have no distance
    is_integer: Mask  # integers are usually sizes, so cost tends to rise with them
    cheap: Array  # the position where the user says trials cost least, or NaN
    cost_slopes: Array  # how much the user expects log cost to rise over the range, or NaN
    levels: Array  # how many values there are; infinite if continuous
    zero: Array  # the position that 0 would have, for a positive range on a linear scale; otherwise NaN
    names: list[str]
    decode: Callable[[Array], list[Params]]  # from features to params

    @property
    def dimensions(self) -> int:
        """The number of parameters that are not constants, and at least 1."""
        return max(int(np.count_nonzero(self.levels > 1)), 1)


class CheckedParams(NamedTuple):
    params: Params  # validated values, without inactive parameters
    row: int | None = None  # the index of the pool's row, if there is one


class LocalSampling(NamedTuple):
    """A request for `size` points at many distances from `centres`, which are features."""

    centres: Array
    size: int
    lengthscales: Array  # the scale of a useful step in each column


class Space(Protocol):
    """Every point that a space returns is valid, and can run without further rounding."""

    layout: FeatureLayout
    parameters: dict[str, Parameter]  # those that are modelled

    def check(self, params: Mapping[str, Any], instead_of: Params | None = None) -> CheckedParams:
        """Validate params that ran, taking missing values from the suggested ones, `instead_of`. Raises InputError."""

    def contains(self, params: Params, row: int | None = None) -> bool:
        """Whether a trial lies in this space. One that began before the space changed may not."""

    def fill(self, params: Mapping[str, Any]) -> CheckedParams:
        """Like `check`, for a point to run next. Missing values get defaults."""

    def restore(self, params: Params) -> Params:
        """Turn lists from JSON back into tuples where the parameter has tuples."""

    def encode(self, params: list[Params]) -> Array:
        """The features of checked params. Those of a trial from an earlier space may lie outside [0, 1]."""

    def locate(self, params: list[Params], rows: list[int | None]) -> Array:
        """The points of checked params, given their pool rows."""

    def rows(self, points: Array) -> list[int | None]:
        """The pool row of each point, or None outside a pool."""

    def decode(self, points: Array) -> list[Params]:
        """The params of each point."""

    def features(self, points: Array) -> Array:
        """The features of each point."""

    def all_points(self, limit: int) -> Array | None:
        """Every point, or None if there are more than `limit`."""

    def sample(self, rng: np.random.Generator, count: int, near: LocalSampling | None = None) -> Array:
        """Up to `count` uniformly random points, plus the local samples that `near` asks for."""

    def grid(self, resolution: int, limit: int) -> Array | None:
        """Like `all_points`, with `resolution` values for each continuous parameter."""

    def from_uniform(self, uniform: Array) -> Array:
        """Map samples from the unit cube, shape (m, d), to points."""

    def vary(self, points: Array, columns: Indices, positions: Array) -> Array:
        """Copies of the points with these feature columns set as near to `positions` as the space allows."""

    def neighbours(self, rng: np.random.Generator, point: Array) -> Array:
        """The points that are one discrete move away."""

    def continuous(self, points: Array) -> Mask:
        """The coordinates of each point that are free in [0, 1]. If there are any, points equal their features."""

    def snap(self, points: Array) -> Array:
        """The nearest valid points."""

    def to_json(self) -> dict[str, Any]: ...


def point_keys(points: Array) -> list[bytes]:
    """A hashable key for each point, which ignores rounding errors in its last bits."""
    ticks = np.rint(points * 2.0**36).astype(np.int64, order="C")
    keys: list[bytes] = ticks.view(f"V{ticks.itemsize * ticks.shape[1]}").ravel().tolist()
    return keys
