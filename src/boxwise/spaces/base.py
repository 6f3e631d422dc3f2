"""What the rest of boxwise needs from a space.

One candidate has three forms:

params    the user's dict of plain values
point     a row of floats that only its space can read; arrays of points have shape (m, k)
features  what models see, shape (m, d), one column for each parameter: a position in [0, 1] if the parameter is
          ordered, and otherwise the number of the choice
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
    is_integer: Mask  # whole numbers, which more often than not are sizes that add to cost
    cheap: Array  # the position where the user says trials cost least, or NaN
    levels: Array  # how many values there are; infinite if continuous
    zero: Array  # the position that 0 would have, for a positive range on a linear scale; otherwise NaN
    names: list[str]
    decode: Callable[[Array], list[Params]]  # the params that features stand for


class CheckedParams(NamedTuple):
    params: Params  # clean values, less inactive parameters
    row: int | None = None  # their position, if they are in a pool


class LocalSampling(NamedTuple):
    """A request for `size` points at many distances from `centres`, which are features."""

    centres: Array
    size: int
    lengthscales: Array  # how far each column is worth moving


class Space(Protocol):
    """Every point that a space returns can run as it is."""

    layout: FeatureLayout
    parameters: dict[str, Parameter]  # those that are modelled

    def check(self, params: Mapping[str, Any], instead_of: Params | None = None) -> CheckedParams:
        """Params that have run, with any gaps filled from those they ran `instead_of`; InputError if out of bounds."""

    def holds(self, params: Params, row: int | None = None) -> bool:
        """Whether a trial lies in this space, as one that began before the space changed may not."""

    def fill(self, params: Mapping[str, Any]) -> CheckedParams:
        """Like `check` for a point to run next, of which only some values may be given."""

    def restore(self, params: Params) -> Params:
        """Undo what JSON did to checked params."""

    def encode(self, params: list[Params]) -> Array:
        """The features of checked params. Those of a trial from an earlier space may lie outside [0, 1]."""

    def locate(self, params: list[Params], rows: list[int | None]) -> Array:
        """The points of checked params, given their pool rows."""

    def rows(self, points: Array) -> list[int | None]: ...

    def decode(self, points: Array) -> list[Params]: ...

    def features(self, points: Array) -> Array: ...

    def all_points(self, limit: int) -> Array | None:
        """Every point, or None if there are more than `limit`."""

    def sample(self, rng: np.random.Generator, count: int, near: LocalSampling | None = None) -> Array:
        """Up to `count` points spread evenly, and those that `near` asks for."""

    def grid(self, resolution: int, limit: int) -> Array | None:
        """Like `all_points`, with `resolution` values standing for each continuous parameter."""

    def spread(self, uniform: Array) -> Array:
        """The points that these, in the unit cube of shape (m, d), stand for."""

    def vary(self, points: Array, columns: Indices, positions: Array) -> Array:
        """The points that differ from these only in some feature columns, and there are nearest to `positions`."""

    def neighbours(self, rng: np.random.Generator, point: Array) -> Array:
        """The points that one discrete move leads to."""

    def continuous(self, points: Array) -> Mask:
        """The coordinates of each point that may move freely in [0, 1]. Where any can, points equal their features."""

    def snap(self, points: Array) -> Array:
        """The nearest points that can run."""

    def to_json(self) -> dict[str, Any]: ...


def point_keys(points: Array) -> list[bytes]:
    """A hashable key for each point, blind to rounding in its last bits."""
    ticks = np.rint(points * 2.0**36).astype(np.int64, order="C")
    keys: list[bytes] = ticks.view(f"V{ticks.itemsize * ticks.shape[1]}").ravel().tolist()
    return keys
