"""Runs with steps in a study with several objectives.

A learning curve follows the first objective. Each run is presented as one that has only that objective, with its mean
moved so that its expected improvement equals its expected hypervolume improvement. The multi-stage index, the pacing
and the stop then apply unchanged. That is exact for one step. With more, the value of stopping early is approximate.
"""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from boxwise.history.trials import State
from boxwise.maths.formulas import gittins
from boxwise.maths.numerics import Array, Indices, round_mantissa
from boxwise.surrogates.costs import CostPrediction
from boxwise.surrogates.front import FrontModel, ObservedObjective
from boxwise.surrogates.runs import Runs, RunSurrogates

_WHOLE_RUNS, _RUNS_WITHOUT_FRONT = 2, 5


class FrontRunSurrogates(RunSurrogates):
    """Until a run has finished there is no front, and runs compete on the first objective alone."""

    @cached_property
    def paused(self) -> Runs:
        runs = super().paused
        return self._equivalent(runs, self.surrogates.observations.features[runs.numbers])

    def new(self, points: Array, cost: CostPrediction | None = None) -> Runs:
        return self._equivalent(super().new(points, cost), self.surrogates.history.space.features(points))

    def rungs(self, runs: Runs) -> Indices:
        """Two runs soon go to their end, since there is no front without them.

        If an objective comes only at the end, those are the first new runs. The leaders alone would hide its range.
        """
        history, rungs = self.surrogates.history, super().rungs(runs)
        whole = history.states[State.COMPLETE] + sum(
            history.trials[n].until == history.trials[n].steps for n in history.pending
        )
        if whole >= _WHOLE_RUNS:
            return rungs
        if len(history.trials) >= _RUNS_WITHOUT_FRONT:
            return np.broadcast_to(runs.steps[:, None], rungs.shape)
        comes_at_end = np.isnan(self.surrogates.observations.score_table[list(history.paused), 1:]).any()
        return np.where(runs.is_paused[:, None], rungs, runs.steps[:, None]) if comes_at_end else rungs

    @property
    def unit(self) -> float:
        """The share of the hypervolume that the whole front would gain by one of the curve model's units."""
        span = 2 * float(self._front.lengths.half_span[0]) if self._front else 0.0
        return float(round_mantissa(np.array(super().unit / span))) if span else 1.0

    @cached_property
    def _front(self) -> FrontModel | None:
        if not (self.has_model and self.surrogates.has_model and self.best > -np.inf):
            return None
        warps, warp = self.posterior.warps, self.posterior.warp
        first = ObservedObjective(partial(warps.to_score, warp), partial(warps.to_target, warp))
        return FrontModel.of(self.surrogates.objectives, self.surrogates.observations, first)

    def _equivalent(self, runs: Runs, features: Array) -> Runs:
        if (front := self._front) is None or not len(runs):
            return runs
        others = [posterior.predict(features) for posterior in front.posteriors[1:]]
        mean = np.column_stack([runs.mean, *(one.mean for one in others)])
        sd = np.column_stack([runs.sd, *(one.sd for one in others)])
        log_gain = front.region.log_expected_improvement(mean, sd).value - math.log((front.volume or 1.0) * self.unit)
        return replace(runs, mean=self.best - gittins(np.zeros(len(runs)), runs.sd, log_gain).value)
