"""Policies that use no model of the objective."""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np

from boxwise.acquisition.budget import out_of_budget
from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.history.trials import StopReason
from boxwise.options import ValidatedOptions, between
from boxwise.policies.base import Proposal
from boxwise.policies.initial_design import squared_distances

_MAX_GRID = 200_000
_GRID_BLOCK = 256


@dataclass(frozen=True)
class Random:
    """A uniform draw from the new points that the budget can pay for."""

    def propose(self, context: Context) -> Proposal:
        rng = context.rng("random")
        outlook = context.search.allowed_among(context.space.sample(rng, 64))
        return Proposal(rng.choice(outlook.points[outlook.allowed]))


@dataclass(frozen=True)
class Sobol:
    """A scrambled Sobol sequence. A point that is not new or not affordable gives way to the nearest one that is."""

    def propose(self, context: Context) -> Proposal:
        from scipy.stats import qmc  # slow to import

        position = context.recall(self, 0)
        context.remember(self, position + 1)
        sequence = qmc.Sobol(context.dimensions, seed=context.history.settings.seed)
        wanted = context.space.spread((sequence.fast_forward(position) if position else sequence).random(1))
        outlook = context.search.allowed_among(wanted)
        distances = squared_distances(context, outlook.features, context.space.features(wanted))[:, 0]
        return Proposal(outlook.points[np.where(outlook.allowed, distances, np.inf).argmin()])


@dataclass(frozen=True)
class Grid(ValidatedOptions):
    """Every combination in turn: all values of a discrete parameter, and `resolution` values of a continuous one."""

    resolution: int = between(2, _MAX_GRID, 5)

    is_finite: ClassVar[bool] = True

    def validate(self, setup: StudySpec) -> None:
        if setup.space.grid(self.resolution, _MAX_GRID) is None:
            raise setup.refuse(f"would have over {_MAX_GRID:,} points; use larger steps, or policy 'sobol'")

    def propose(self, context: Context) -> Proposal | StopReason:
        grid = context.space.grid(self.resolution, _MAX_GRID)
        assert grid is not None
        first, has_new = context.recall(self, 0), False
        for judge, start in product(
            (context, context.with_search(relax_budget=True)), range(first, first + len(grid), _GRID_BLOCK)
        ):
            outlook = judge.outlook(grid[np.arange(start, start + min(_GRID_BLOCK, len(grid))) % len(grid)])
            if outlook.allowed.any():
                context.remember(self, (start + int(outlook.allowed.argmax()) + 1) % len(grid))
                return Proposal(outlook.points[outlook.allowed.argmax()])
            has_new |= bool(outlook.new.any())
        if has_new:
            return out_of_budget(context.history, "cannot pay for any point left on the grid")
        return StopReason("the grid is exhausted: every point of it has been tried", "exhausted")
