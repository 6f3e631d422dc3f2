"""A history as the arrays that models read, updated one trial at a time."""

import math
import operator
from collections import defaultdict

import numpy as np

from boxwise.history.constraints import MAX_FINITE
from boxwise.history.front import score_table
from boxwise.history.history import History
from boxwise.history.objectives import MAX_OBJECTIVES
from boxwise.history.trials import UNFINISHED, CostSource, State
from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.spaces.base import point_keys
from boxwise.spaces.baseline import baseline_features
from boxwise.spaces.where import region_shape
from boxwise.surrogates.curves import CurveData
from boxwise.surrogates.earlier import EarlierStudies
from boxwise.surrogates.fit_cache import FitCache

# The columns of the table
_SCORE, _COST, _FAILED, _TIMED_OUT, _INFEASIBLE, _STDERR = range(6)
_FEATURES = slice(6, None)


class Observations:
    """Row i describes trial i. NaN marks a score or cost that there is nothing to learn from."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.objective_fits: defaultdict[int, FitCache] = defaultdict(FitCache)
        self.curves_fit = FitCache()
        self._objectives = history.objectives
        self._others = np.empty((0, MAX_OBJECTIVES - 1))  # the scores of the objectives after the first
        self._table = np.empty((0, _FEATURES.start + len(history.space.layout.categorical)))
        self._changes_read = 0
        self._constraints: dict[str, dict[int, float]] = {}
        self._curves = CurveData(history)
        self._earlier = EarlierStudies(history)
        self._region: tuple[tuple[str, ...], Array | None] = (), None  # with the formulas that it is for
        self._trials_at: dict[bytes, set[int]] = {}  # the trials that were suggested, or ran, at each point

    def update(self) -> None:
        history, space = self.history, self.history.space
        if history.objectives != self._objectives:
            self._objectives, self._changes_read = history.objectives, 0
        numbers = sorted(set(history.changes[self._changes_read :]))
        self._changes_read = len(history.changes)
        if not numbers:
            return
        if len(history.trials) > len(self._table):
            self._table = np.resize(self._table, (2 * len(history.trials), self._table.shape[1]))
            self._others = np.resize(self._others, (len(self._table), self._others.shape[1]))
        trials = [history.trials[number] for number in numbers]
        self._table[numbers, _FEATURES] = space.encode([trial.params for trial in trials])
        for number in set(history.baseline_trials).intersection(numbers):
            self._table[number, _FEATURES] = baseline_features(space, history.trials[number].params)
        self._table[numbers, : _FEATURES.start] = [
            (
                math.nan if trial.value is None else history.sign * trial.value,
                math.nan if trial.cost is None or trial.cost_source == CostSource.ESTIMATED else trial.cost,
                trial.state == State.FAILED and not history.is_uninformative(trial),
                trial.timed_out,
                trial.state == State.COMPLETE and (not trial.feasible or history.is_outside(trial.number)),
                math.nan if trial.stderr is None else trial.stderr,
            )
            for trial in trials
        ]
        if history.has_several_objectives:
            scores = score_table(history, trials)[:, 1:]
            counts = np.array([[trial.state not in (State.FAILED, State.LOST)] for trial in trials])
            self._others[numbers, : scores.shape[1]] = np.where(counts & (np.abs(scores) < MAX_FINITE), scores, np.nan)
        for trial in trials:
            for reported in self._constraints.values():
                reported.pop(trial.number, None)
            has_ended = trial.state not in UNFINISHED  # until then, a broken constraint may still be met later
            for name, value in trial.constraints.items() if has_ended else ():
                if value is not None or name not in history.unmeasured(trial):
                    self._constraints.setdefault(name, {})[trial.number] = math.nan if value is None else value
        located = [(trial, trial.params, trial.row) for trial in trials]
        located += [(trial, *history.replaced[trial.number]) for trial in trials if trial.number in history.replaced]
        keys = point_keys(space.locate([params for _, params, _ in located], [row for _, _, row in located]))
        for (trial, _, _), key in zip(located, keys, strict=True):
            at_point = self._trials_at.setdefault(key, set())
            (at_point.discard if history.is_uninformative(trial) else at_point.add)(trial.number)

    @property
    def curves(self) -> CurveData:
        self._curves.update()
        return self._curves

    @property
    def earlier(self) -> EarlierStudies:
        if not self._earlier.is_current:
            self._earlier, self.curves_fit = EarlierStudies(self.history), FitCache()
            self.objective_fits.clear()
        return self._earlier

    def are_new(self, points: Array) -> Mask:
        return np.fromiter(map(operator.not_, map(self._trials_at.get, point_keys(points))), bool, len(points))

    @property
    def features(self) -> Array:
        return self._table[: len(self.history.trials), _FEATURES]

    @property
    def baseline(self) -> Array | None:
        """The features of the baseline, once it has started, and unless it has failed."""
        history = self.history
        usable = [n for n in history.baseline_trials if history.trials[n].state not in (State.FAILED, State.LOST)]
        return self.features[usable[0]].copy() if usable else None

    @property
    def region(self) -> Array | None:
        """Where the linear formulas of `where` put each feature, and how much they narrow it."""
        if (formulas := tuple(self.history.settings.where)) != self._region[0]:
            self._region = formulas, region_shape(formulas, self.history.space)
        return self._region[1]

    @property
    def scores(self) -> Array:
        return self._table[: len(self.history.trials), _SCORE]

    @property
    def score_table(self) -> Array:
        """Shape (trials, objectives). The first column is `scores`."""
        return np.column_stack([self.scores, self._others[: len(self.scores), : len(self._objectives) - 1]])

    @property
    def result_numbers(self) -> Indices:
        """The complete trials that have every objective, met their constraints, and lie in the space."""
        return np.flatnonzero(~np.isnan(self.score_table).any(axis=1) & ~self.broke_constraint)

    @property
    def results(self) -> Array:
        """The scores of the complete trials that met their constraints, and lie in the space."""
        return self.scores[~np.isnan(self.scores) & ~self.broke_constraint]

    @property
    def broke_constraint(self) -> Mask:
        return self._flag(_INFEASIBLE)

    def ranked(self) -> Indices:
        """The complete trials, best first. Those that broke a constraint come last."""
        scores = self.scores
        order = np.lexsort((-scores, self.broke_constraint | np.isnan(scores), np.isnan(scores)))
        return order[: self.history.states[State.COMPLETE]]

    def scored(self, objective: int = 0) -> tuple[Indices, Array]:
        """The trials to model the objective on. A failure says nothing of the score; it has its own model."""
        scores = self.score_table[:, objective] if objective else self.scores
        # What an unfinished run has reported is final, unless that objective has been seen to change between steps.
        changes = self._objectives[objective].name in self.history.changing_outcomes
        numbers = np.flatnonzero(~np.isnan(scores + self.scores * 0 if changes else scores))
        return numbers, scores[numbers]

    def stderrs(self, numbers: Indices) -> Array | None:
        """The standard errors of these trials, with the median where one has none. None unless one is above 0."""
        stderrs = np.minimum(self._table[numbers, _STDERR], 1e300)  # so that a median cannot overflow
        if not (stderrs > 0).any():
            return None
        filled: Array = np.where(np.isnan(stderrs), np.nanmedian(stderrs), stderrs)
        return filled

    def costed(self) -> tuple[Indices, Array]:
        """The trials to model cost on. A quick crash would look cheap, so failures count only if nothing else does."""
        costs = self._table[: len(self.history.trials), _COST]
        has_cost = ~np.isnan(costs)
        complete = has_cost & ~np.isnan(self.scores)
        numbers = np.flatnonzero(complete if complete.any() else has_cost & self._failed)
        return numbers, costs[numbers]

    def full_costs(self, numbers: Indices) -> Array:
        """The costs of these trials, and NaN for one that is not complete."""
        return np.where(np.isnan(self.scores[numbers]), np.nan, self._table[numbers, _COST])

    def timeouts(self) -> tuple[Indices, Array]:
        """The trials that timed out, and what they had cost by then."""
        costs = self._table[: len(self.history.trials), _COST]
        numbers = np.flatnonzero(self._flag(_TIMED_OUT) & (costs > 0))
        return numbers, costs[numbers]

    def attempts(self) -> tuple[Indices, Mask]:
        """The trials that showed whether their params work, and whether each did."""
        worked = ~np.isnan(self.scores)
        # A paused run has shown that only once it is past the step at which runs usually fail.
        trials = self.history.trials
        usual_failure_step = np.median([len(trials[number].curve) for number in np.flatnonzero(self._failed)] or [0])
        worked[[number for number in self.history.paused if len(trials[number].curve) > usual_failure_step]] = True
        numbers = np.flatnonzero(worked | self._failed)
        return numbers, worked[numbers]

    def constraints(self) -> dict[str, tuple[Indices, Array]]:
        """For each constraint, the trials to model it on and their values."""
        found, history = {}, self.history
        for name, values in sorted(self._constraints.items()):
            if not values:
                continue
            if not any(value <= 0 for value in values.values()):  # reported only when broken: the others met it
                unreported = [n for n in self.scored()[0].tolist() if name not in history.unmeasured(history.trials[n])]
                values = dict.fromkeys(unreported, 0.0) | values
            found[name] = (np.array(numbers := sorted(values)), np.array([values[number] for number in numbers]))
        return found

    @property
    def _failed(self) -> Mask:
        return self._flag(_FAILED)

    def _flag(self, column: int) -> Mask:
        flag: Mask = self._table[: len(self.history.trials), column] > 0
        return flag
