"""Runs with steps as arrays for the models: scores at the rungs, and how cost grows along a run."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from boxwise.history.history import History
from boxwise.history.trials import CostSource, State, Trial
from boxwise.maths.numerics import Array, Indices, Mask, round_mantissa
from boxwise.models.gp.hyperparameters import even_order
from boxwise.surrogates.multistage_tuning import MULTISTAGE_TUNING

_BACKFITTING_ROUNDS = 4
_KNOTS = np.array([*range(1, 8), *2 ** np.arange(3, 21)])


@cache
def rung_steps(steps: int) -> tuple[int, ...]:
    """The steps after which a run is reconsidered. They double, so a run takes few decisions however long it is."""
    if steps <= MULTISTAGE_TUNING.short_run_steps:
        return tuple(range(1, steps + 1))
    rungs = [
        2**power for power in range(steps.bit_length()) if 2**power * MULTISTAGE_TUNING.min_last_rung_ratio <= steps
    ]
    return (*rungs[-MULTISTAGE_TUNING.max_doublings :], steps)


@dataclass(frozen=True)
class CostCurve:
    """The relative cost, or work, of a run's first t steps. All runs share it, and the first step's work is 1."""

    work_at_knots: Array
    furthest: int  # the highest step that any run has reached
    survival: Array  # the share of runs that get to each knot without ending by themselves, as with early stopping

    def work(self, steps: Indices) -> Array:
        return np.asarray(np.interp(steps, [0, *_KNOTS], [0.0, *self.work_at_knots]))

    def share_to_run(self, step: Indices, steps: Indices) -> Array:
        """The expected share of the work after `step`, up to `steps`, that a run does before it ends by itself."""
        if self.survival[-1] == 1:
            return np.ones(len(step))
        knots, survival = [0, *_KNOTS], np.append(1.0, self.survival)
        expected = np.cumsum([0.0, *(np.diff(self.work_at_knots, prepend=0.0) * (survival[1:] + survival[:-1]) / 2)])
        ahead = (np.interp(steps, knots, expected) - np.interp(step, knots, expected)) / np.interp(
            step, knots, survival
        )
        share: Array = np.minimum(ahead / np.maximum(self.work(steps) - self.work(step), 1e-9), 1.0)
        return share

    @property
    def start_up(self) -> float:
        """The work by which a first step exceeds the second."""
        first, both = self.work(np.array([1, 2]))
        return max(float(2 * first - both), 0.0)

    def log_cost_sd(self, steps: Indices) -> Array:
        """The standard deviation of the log work of a run, from the steps that nothing has run yet."""
        log_cost_sd: Array = MULTISTAGE_TUNING.unseen_steps_sd * np.maximum(
            1 - self.work(np.array(self.furthest)) / self.work(steps), 0
        )
        return log_cost_sd


class StepCosts(NamedTuple):
    """The cost of the first t steps of run `numbers[i]` is `cost_per_work[i] * curve.work(t)`."""

    curve: CostCurve
    numbers: Indices  # of the runs whose steps have a cost
    cost_per_work: Array


class Readings(NamedTuple):
    """The points on the curves that the model is given, in order of trial and then of step."""

    numbers: Indices
    steps: Indices
    scores: Array
    stderrs: Array  # of each score, as an estimate of its run's final score

    @property
    def is_latest(self) -> Mask:
        return np.append(self.numbers[1:] != self.numbers[:-1], True)

    def priority(self) -> Array:
        """Which to keep if there are too many: each run's latest first, and good, long and recent runs first."""
        is_last = self.is_latest
        run: Indices = np.cumsum(is_last) - is_last
        criteria = (self.scores, self.steps, self.numbers)
        ranks = [np.argsort(np.argsort(-criterion[is_last], kind="stable")) for criterion in criteria]
        evenly = np.argsort(even_order(self.numbers[is_last]))
        rank = np.min([*ranks, evenly], axis=0)[run]
        age = np.flatnonzero(is_last)[run] - np.arange(len(run))
        priority: Array = -(rank + 1.0) * (1 + age)
        return priority

    def run_levels(self) -> Array:
        """A rough score for each run, whatever step it has reached, from: rank = level of run + effect of step."""
        ranks = np.searchsorted(np.sort(self.scores), self.scores) / len(self.scores)
        run, step = (np.unique(one, return_inverse=True)[1] for one in (self.numbers, self.steps))
        levels = np.zeros(run.max() + 1)
        for _ in range(_BACKFITTING_ROUNDS):
            effects = np.bincount(step, ranks - levels[run]) / np.bincount(step)
            levels = np.bincount(run, ranks - effects[step]) / np.bincount(run)
        # Back to scores at the step that most runs have reached: earlier studies are compared by their gaps too.
        common = self.scores[step == np.bincount(step).argmax()]
        return np.asarray(np.interp(levels, np.sort(levels), np.quantile(common, np.linspace(0, 1, len(levels)))))


class CurveData:
    """The scores and costs of steps, updated one trial at a time."""

    def __init__(self, history: History) -> None:
        self._history, self._changes_read = history, 0
        self._readings: dict[int, Array] = {}  # rows, with the columns of `Readings`
        self._costs: dict[int, Array] = {}  # the last step, whether it ended early, its cost, and that to each knot

    def update(self) -> None:
        history = self._history
        for number in sorted(set(history.changes[self._changes_read :])):
            trial = history.trials[number]
            for table, read in ((self._readings, self._read_scores(trial)), (self._costs, self._read_costs(trial))):
                table.pop(number, None)
                table |= {} if read is None else {number: read}
        self._changes_read = len(history.changes)

    def readings(self) -> Readings:
        """Step 0 stands for the end of a run of unknown length."""
        rows = np.vstack([np.empty((0, 4)), *(self._readings[number] for number in sorted(self._readings))])
        return Readings(rows[:, 0].astype(np.intp), rows[:, 1].astype(np.intp), rows[:, 2], rows[:, 3])

    def costs(self, cost_matters: bool) -> StepCosts:
        """Fit the cost curve, and each run's cost per unit of work.

        The curve is a product of ratios within runs, so it is not biased by which runs were continued. Unless
        `cost_matters`, all steps and all runs cost the same.
        """
        numbers = np.array(sorted(self._costs), dtype=np.intp)
        paid = np.array([self._costs[number] for number in numbers]).reshape(len(numbers), len(_KNOTS) + 3)
        reached, ended_early, totals, at_knots = paid[:, 0].astype(np.intp), paid[:, 1] > 0, paid[:, 2], paid[:, 3:]
        with np.errstate(divide="ignore", invalid="ignore"):
            growths = np.log(at_knots[:, 1:] / at_knots[:, :-1])
        seen = np.isfinite(growths)
        known = int(seen.any(axis=0).cumprod().sum()) * cost_matters
        growth = np.where(seen, growths, 0.0).sum(axis=0)[:known] / seen.sum(axis=0)[:known]
        work = round_mantissa(np.exp(np.cumsum([0.0, *growth])))
        last_step_work = max(float(np.diff([0.0, *work])[-1] / np.diff([0, *_KNOTS])[known]), 1e-6)
        extrapolated = work[-1] + last_step_work * (_KNOTS[known + 1 :] - _KNOTS[known])
        # Kaplan-Meier, with one more run that never ends, so that a few early ends do not make later steps look free.
        ends = np.bincount(np.searchsorted(_KNOTS, reached[ended_early], side="right"), minlength=len(_KNOTS))
        survival = np.cumprod(1 - ends / (ends + (reached[:, None] >= _KNOTS).sum(axis=0) + 1) * cost_matters)
        cost_curve = CostCurve(np.concatenate([work, extrapolated]), int(reached.max(initial=0)), survival)
        cost_per_work = totals / cost_curve.work(reached)
        cost_per_work = (
            cost_per_work
            if cost_matters or not len(cost_per_work)
            else np.full_like(cost_per_work, cost_per_work.mean())
        )
        return StepCosts(cost_curve, numbers, cost_per_work)

    def _read_scores(self, trial: Trial) -> Array | None:
        sign, n_steps, steps = self._history.sign, len(trial.curve), trial.steps or 0
        # Noise in a learning curve is mostly short dips, so take the best of the last few steps.
        window = 1.0 if self._history.settings.best_step else MULTISTAGE_TUNING.smoothing_window
        readings = {}
        for step in (*(rung for rung in rung_steps(steps or 1) if rung < n_steps), n_steps) if n_steps else ():
            if trial.curve[step - 1] is not None:
                recent = trial.curve[max(step - 1 - int(step * window), 0) : step]
                readings[step] = (max(sign * one for one in recent if one is not None), _stderr_to_end(trial, step))
        if trial.value is not None:
            readings[steps] = (sign * trial.value, 0.0)
        return np.array([(trial.number, step, *reading) for step, reading in readings.items()]) if readings else None

    def _read_costs(self, trial: Trial) -> Array | None:
        costs = np.array(trial.step_costs, dtype=float)
        is_crash = trial.state == State.FAILED and len(costs) < 2  # which would look like a cheap run
        if not len(costs) or np.isnan(costs).any() or trial.cost_source == CostSource.ESTIMATED or is_crash:
            return None
        running = np.append(np.cumsum(costs), np.nan)
        ended_early = trial.state == State.COMPLETE and len(costs) < (trial.steps or 0)
        return np.concatenate([[len(costs), ended_early, running[-2]], running[np.minimum(_KNOTS - 1, len(costs))]])


def _stderr_to_end(trial: Trial, step: int) -> float:
    """How far a running mean may be from its final value. The steps so far are part of that value, so it falls to 0."""
    known = next((one for one in trial.step_stderrs[step - 1 :] if one is not None), 0.0)
    return known * math.sqrt(max(1 - step / (trial.steps or step), 0.0))
