"""A history as the arrays that models read, brought up to date a trial at a time."""

import math

import numpy as np

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.record.history import History
from boxwise.record.trials import CostSource, State
from boxwise.spaces.base import keys_of

_SCORE, _COST, _FAILED, _PROMISE, _FEATURES = 0, 1, 2, slice(3, 5), slice(5, None)


class Observations:
    """Row i describes trial i. NaN marks a score or cost that there is nothing to learn from."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._table = np.empty((0, _FEATURES.start + len(history.space.layout.nominal)))
        self._changes_read = 0
        self._claims: dict[bytes, set[int]] = {}  # the trials that were suggested, or ran, at each point

    def update(self) -> None:
        history, space = self.history, self.history.space
        numbers = sorted(set(history.changes[self._changes_read :]))
        self._changes_read = len(history.changes)
        if not numbers:
            return
        if len(history.trials) > len(self._table):
            self._table = np.resize(self._table, (2 * len(history.trials), self._table.shape[1]))
        trials = [history.trials[number] for number in numbers]
        self._table[numbers, _FEATURES] = space.encode([trial.params for trial in trials])
        self._table[numbers, : _FEATURES.start] = [
            (
                math.nan if trial.value is None else history.sign * trial.value,
                math.nan if trial.cost is None or trial.cost_source == CostSource.ESTIMATED else trial.cost,
                trial.state == State.FAILED and not history.is_blameless(trial),
                trial.expected_gain or math.nan,
                trial.chance or 0.0,
            )
            for trial in trials
        ]
        claims = [(trial, trial.params, trial.row) for trial in trials]
        claims += [(trial, *history.replaced[trial.number]) for trial in trials if trial.number in history.replaced]
        keys = keys_of(space.locate([params for _, params, _ in claims], [row for _, _, row in claims]))
        for (trial, _, _), key in zip(claims, keys, strict=True):
            claimants = self._claims.setdefault(key, set())
            (claimants.discard if history.is_blameless(trial) else claimants.add)(trial.number)

    def are_new(self, points: Array) -> Mask:
        claims = self._claims
        return np.array([not claims.get(key) for key in keys_of(points)], dtype=bool)

    @property
    def features(self) -> Array:
        return self._table[: len(self.history.trials), _FEATURES]

    @property
    def scores(self) -> Array:
        return self._table[: len(self.history.trials), _SCORE]

    @property
    def results(self) -> Array:
        """The scores of the complete trials."""
        return self.scores[~np.isnan(self.scores)]

    @property
    def promises(self) -> Array:
        """The gain that was expected of each trial and its chance of any, shape (2, n)."""
        return self._table[: len(self.history.trials), _PROMISE].T

    def scored(self) -> tuple[Indices, Array]:
        """The trials to model the objective on. A failure counts as the worst score seen, so its region is left."""
        scores = self.scores
        numbers = np.flatnonzero(~np.isnan(scores) | self._failed)
        return numbers, np.fmax(scores[numbers], np.fmin.reduce(scores))

    def costed(self) -> tuple[Indices, Array]:
        """The trials to model cost on. A quick crash is no bargain, so failures count only while nothing else does."""
        costs = self._table[: len(self.history.trials), _COST]
        has_cost = ~np.isnan(costs)
        complete = has_cost & ~np.isnan(self.scores)
        numbers = np.flatnonzero(complete if complete.any() else has_cost & self._failed)
        return numbers, costs[numbers]

    @property
    def _failed(self) -> Mask:
        failed: Mask = self._table[: len(self.history.trials), _FAILED] > 0
        return failed
