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
    """Draw uniformly from the untried points that the budget can pay for. Its name is `"random"`.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.Random()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    several_objectives: ClassVar[bool] = True

    def propose(self, context: Context) -> Proposal:
        rng = context.rng("random")
        outlook = context.search.allowed_among(context.space.sample(rng, 64))
        return Proposal(rng.choice(outlook.points[outlook.allowed]))


@dataclass(frozen=True)
class Sobol:
    """Follow a scrambled Sobol sequence, which covers the space evenly. Its name is `"sobol"`.

    A point that has been tried, or that the budget cannot pay for, is replaced by the nearest allowed candidate.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.Sobol()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    several_objectives: ClassVar[bool] = True

    def propose(self, context: Context) -> Proposal:
        from scipy.stats import qmc  # slow to import

        position = context.recall(self, 0)
        context.remember(self, position + 1)
        sequence = qmc.Sobol(len(context.space.layout.names), seed=context.history.settings.seed)
        wanted = context.space.from_uniform((sequence.fast_forward(position) if position else sequence).random(1))
        outlook = context.search.allowed_among(wanted)
        distances = squared_distances(context, outlook.features, context.space.features(wanted))[:, 0]
        return Proposal(outlook.points[np.where(outlook.allowed, distances, np.inf).argmin()])


@dataclass(frozen=True)
class Grid(ValidatedOptions):
    """Try every combination in turn, and skip those that the budget cannot pay for. Its name is `"grid"`.

    Parameters
    ----------
    resolution : int, default 5
        The number of values of each continuous parameter. A discrete parameter takes all its values.

    Raises
    ------
    InputError
        When the study is created, if the grid has more than 200,000 points.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, policy=bw.policies.Grid(resolution=3))
    >>> [trial.params["x"] for trial in study.ask_batch(3)]
    [0.0, 0.5, 1.0]
    """

    resolution: int = between(2, _MAX_GRID, 5)

    is_finite: ClassVar[bool] = True

    several_objectives: ClassVar[bool] = True

    def validate(self, setup: StudySpec) -> None:
        if setup.space.grid(self.resolution, _MAX_GRID) is None:
            raise setup.refuse(f"would have over {_MAX_GRID:,} points; use larger steps, or policy 'sobol'")

    def propose(self, context: Context) -> Proposal | StopReason:
        grid = context.space.grid(self.resolution, _MAX_GRID)
        assert grid is not None
        first, has_new = context.recall(self, 0), False
        for view, start in product(
            (context, context.with_search(relax_budget=True)), range(first, first + len(grid), _GRID_BLOCK)
        ):
            outlook = view.outlook(grid[np.arange(start, start + min(_GRID_BLOCK, len(grid))) % len(grid)])
            if outlook.allowed.any():
                context.remember(self, (start + int(outlook.allowed.argmax()) + 1) % len(grid))
                return Proposal(outlook.points[outlook.allowed.argmax()])
            has_new |= bool(outlook.new.any())
        if has_new:
            return out_of_budget(context.history, "cannot pay for any point left on the grid")
        return StopReason("the grid is exhausted: every point of it has been tried", "exhausted")
