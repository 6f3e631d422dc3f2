"""Predictions for runs with steps, paused or not yet started: their final scores, and the cost of finishing them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from boxwise.maths.multistage import index_offsets
from boxwise.maths.numerics import Array, Indices, Mask, round_mantissa
from boxwise.models.base import Data
from boxwise.models.gp.curves import CurvePosterior, Curves, fit_curves
from boxwise.models.gp.objective import GP
from boxwise.surrogates.costs import CostPrediction, relative_logs
from boxwise.surrogates.curves import Readings, rung_steps
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.multistage_tuning import MULTISTAGE_TUNING

_GRID = 64  # points on which the index's value function is computed
_MAX_TAU = 1.25  # nothing is known about steps far beyond the longest run so far
_MIN_STAGE_COST = 1e-9  # of the usual cost: a free stage would have an infinite index


@dataclass(frozen=True)
class Runs:
    """Arrays with one entry for each run. Costs are in the user's unit."""

    numbers: Indices  # -1 for a new run
    points: Array
    inputs: Array  # of the curve model, at the last step of each run
    steps: Indices  # in the full run
    step: Indices  # the step from which it would continue
    known: Indices  # the steps whose values are known, which after a lost state is more than `step`
    mean: Array  # of the final score
    sd: Array
    cost_per_work: Array  # see `CostCurve`
    work_done: Array  # which need not be done again
    remaining_cost: Array  # the expected cost of finishing
    log_cost_sd: Array  # of the remaining cost
    log_feasibility: Array  # of a usable result
    upfront: Array  # purchases, which are paid with its first steps; `remaining_cost` includes them
    is_available: Mask  # no other worker holds it

    @property
    def is_paused(self) -> Mask:
        return self.numbers >= 0

    @property
    def needed(self) -> Array:
        """What must be left of the budget to count on finishing."""
        return self.remaining_cost * np.exp(np.minimum(self.log_cost_sd, 100))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: Indices | Mask) -> "Runs":
        return Runs(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __add__(self, other: "Runs") -> "Runs":
        return Runs(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


@dataclass(frozen=True)
class RunSurrogates:
    """The models of learning curves and step costs. Scores are in the curve model's units, where larger is better."""

    surrogates: Surrogates
    fantasize_pending: bool

    @cached_property
    def readings(self) -> Readings:
        readings = self.surrogates.observations.curves.readings()
        return readings._replace(steps=np.where(readings.steps > 0, readings.steps, self._longest))

    @cached_property
    def has_model(self) -> bool:
        numbers, _, scores, _ = self.readings
        return len(scores) > 0 and numbers[0] != numbers[-1] and bool(scores.max() > scores.min())

    @cached_property
    def curves(self) -> Curves:
        """What the curve model is fitted to."""
        surrogates, (numbers, steps, scores, stderrs) = self.surrogates, self.readings
        observations, (_, costed, cost_per_work) = surrogates.observations, surrogates.step_costs
        log_costs = relative_logs(cost_per_work, float(cost_per_work.max(initial=0.0)) or 1.0)
        readings = Data(
            self._inputs(numbers, steps),
            scores,
            surrogates.history.space.layout,
            surrogates.fast_mode,
            costs=(observations.features[costed], log_costs) if np.any(log_costs != log_costs[:1]) else None,
            stderrs=stderrs if stderrs.any() else None,
            baseline=observations.baseline,
            region=observations.region,
        )
        features, levels = observations.features[np.unique(numbers)], self.readings.run_levels()
        belief = observations.earlier.belief(features, levels)
        runs = replace(readings, features=features, values=levels, stderrs=None, belief=belief)
        return Curves(readings, runs, self.readings.priority(), self._longest)

    @cached_property
    def posterior(self) -> CurvePosterior:
        surrogates, history = self.surrogates, self.surrogates.history
        memo, model = history.memos.get("curves"), surrogates.model if isinstance(surrogates.model, GP) else GP()
        posterior = surrogates.observations.curves_fit.of(
            self.curves.readings, (model, memo), lambda: fit_curves(self.curves, memo, model)
        )
        surrogates.memo_updates["curves"] = posterior.memo
        running = [history.trials[number] for number in history.pending]
        if not running or not self.fantasize_pending:
            return posterior
        untils = np.array([trial.until or self._longest for trial in running])
        return posterior.fantasize(self._inputs(np.array(list(history.pending)), untils))

    @property
    def latest_scores(self) -> Array:
        """The latest score of each run."""
        return self.readings.scores[self.readings.is_latest]

    @property
    def leaders(self) -> list[int]:
        """Trial numbers, ordered by their best score at any step."""
        numbers, _, scores, _ = self.readings
        return list(dict.fromkeys(numbers[np.argsort(-scores, kind="stable")].tolist()))

    @cached_property
    def best(self) -> float:
        """The score of the best finished run; minus infinity without one."""
        best = self.surrogates.history.best
        if best is None or best.value is None:
            return -np.inf
        posterior = self.posterior
        return posterior.warps.to_target(posterior.warp, self.surrogates.history.sign * best.value)

    @property
    def unit(self) -> float:
        """The user's units in one of the model's, for gains over `best`."""
        warps, warp = self.posterior.warps, self.posterior.warp
        return warps.unit(warp, self.best if self.best > -np.inf else float(warps.targets[:, warp].max()))

    @cached_property
    def paused(self) -> Runs:
        surrogates, history = self.surrogates, self.surrogates.history
        resumable = history.paused.keys() if surrogates.request.resumable is None else surrogates.request.resumable
        trials = [history.trials[number] for number in sorted(history.paused.keys() & resumable)]
        trials = (
            [trial for trial in trials if history.space.contains(trial.params, trial.row)]
            if history.was_reshaped
            else trials
        )
        numbers, steps, step, known = (
            np.array([(t.number, t.steps, t.step, len(t.curve)) for t in trials], dtype=np.intp).reshape(-1, 4).T
        )
        _, costed, measured = surrogates.step_costs
        cost_per_work = np.full(len(history.trials), np.median(measured) if len(measured) else 0.0)
        cost_per_work[costed] = measured
        points = np.zeros((len(trials), history.space.locate([], []).shape[1]))
        return self._runs(
            numbers,
            points,
            self._inputs(numbers, steps),
            steps,
            step,
            known,
            cost_per_work[numbers],
            MULTISTAGE_TUNING.later_steps_sd,
        )

    def new(self, points: Array, cost: CostPrediction | None = None) -> Runs:
        features = self.surrogates.history.space.features(points)
        cost = cost or self.surrogates.costs.predict(points, features)
        assert self.surrogates.steps_of is not None
        steps, zeros = self.surrogates.steps_of(points), np.zeros(len(points), dtype=np.intp)
        inputs = np.column_stack([features, self._tau(steps), zeros - 1])
        known = self.surrogates.known_costs
        upfront = known.purchase_cost_at(points) if known else np.zeros(len(points))
        cost_per_work = np.maximum(cost.median - upfront, 0.0) / self.surrogates.step_costs.curve.work(steps)
        runs = self._runs(zeros - 1, points, inputs, steps, zeros, zeros, cost_per_work, cost.log.sd)
        return replace(runs, upfront=upfront, remaining_cost=runs.remaining_cost + upfront)

    @property
    def spent(self) -> float:
        """The total spend. Where times are not modelled it counts steps, so that timing noise changes no decision."""
        history = self.surrogates.history
        return history.spent if self.surrogates.cost_matters else history.steps_run * self._equal_step_cost

    @property
    def spent_since_last_result(self) -> float:
        history = self.surrogates.history
        if self.surrogates.cost_matters:
            return history.spent - history.spent_at_last_result
        return (history.steps_run - history.steps_at_last_result) * self._equal_step_cost

    @property
    def _equal_step_cost(self) -> float:
        return float(self.surrogates.step_costs.cost_per_work.max(initial=0.0))

    def rungs(self, runs: Runs) -> Indices:
        """The steps at which each run would be reconsidered, shape (m, k), padded with its last."""
        kinds, which = np.unique(runs.steps, return_inverse=True)
        schedules = [rung_steps(steps) for steps in kinds.tolist()]
        width = max(map(len, schedules), default=1)
        rungs = np.array([(*one, *one[-1:] * (width - len(one))) for one in schedules]).reshape(-1, width)[which]
        # Early scores are biased, and more short runs cannot remove the bias. So first grants grow with the spend.
        cap = MULTISTAGE_TUNING.max_first_grant_share * runs.remaining_cost[:, None] * ~runs.is_paused[:, None]
        first_grant = np.minimum(self.spent / MULTISTAGE_TUNING.first_grant_divisor, cap)
        smallest = np.maximum(first_grant, self._min_grant_cost)
        is_too_soon = (rungs <= runs.known[:, None]) | (
            round_mantissa(self.cost(runs, rungs) / self.surrogates.costs.unit)
            < round_mantissa(smallest / self.surrogates.costs.unit)
        )
        return np.sort(np.where(is_too_soon, runs.steps[:, None], rungs), axis=1)

    def next_rung(self, number: int) -> int:
        return int(self.rungs(self.paused[self.paused.numbers == number])[0, 0])

    def cost(self, runs: Runs, until: Indices) -> Array:
        """The cost of taking each run up to the steps `until`, shape (m, k)."""
        work = self.surrogates.step_costs.curve.work
        cost: Array = runs.cost_per_work[:, None] * np.maximum(work(until) - runs.work_done[:, None], 0.0)
        return cost + runs.upfront[:, None]

    def index(self, runs: Runs, multipliers: Array) -> tuple[Array, Indices]:
        """The multi-stage index of each run at its own multiplier (lambda), and the step at which it should pause next.

        That step is the first rung that reveals enough about the final score. Without this rule, runs whose first steps
        are already predictable would be started for ever, since those steps cost almost nothing.
        """
        rungs = self.rungs(runs)
        rungs = rungs[:, : (rungs < runs.steps[:, None]).sum(axis=1).max() + 1]
        revealed = np.cumsum(self.posterior.updates(runs.inputs, self._tau(rungs)) ** 2, axis=1)
        first = (revealed < self._min_variance_share * revealed[:, -1:]).sum(axis=1)
        ahead = np.minimum(first[:, None] + np.arange(rungs.shape[1] - first.min()), rungs.shape[1] - 1)
        rungs, revealed = np.take_along_axis(rungs, ahead, axis=1), np.take_along_axis(revealed, ahead, axis=1)
        costs, is_stage = np.diff(self.cost(runs, rungs), axis=1, prepend=0.0), np.diff(rungs, axis=1, prepend=0) > 0
        costs = np.maximum(costs, _MIN_STAGE_COST * self.surrogates.costs.unit * is_stage)
        costs *= (multipliers * np.exp(-runs.log_feasibility))[:, None]
        updates = np.sqrt(np.diff(revealed, axis=1, prepend=0.0))
        return runs.mean - index_offsets(updates, round_mantissa(costs), _GRID), rungs[:, 0]

    def _runs(
        self,
        numbers: Indices,
        points: Array,
        inputs: Array,
        steps: Indices,
        step: Indices,
        known: Indices,
        cost_per_work: Array,
        log_cost_sd: Array | float,
    ) -> Runs:
        cost_curve = self.surrogates.step_costs.curve
        mean, sd = self.posterior.predict(inputs)[:2] if self.has_model and len(steps) else np.ones((2, len(steps)))
        log_cost_sd = np.hypot(log_cost_sd, cost_curve.log_cost_sd(steps)) * (not self.surrogates.history.cost_is_known)
        feasibility, history = self.surrogates.feasibility, self.surrogates.history
        log_feasibility = (
            feasibility.log_feasibility(inputs[:, :-2]).values if feasibility and len(steps) else np.zeros(len(steps))
        )
        owners = [history.paused[number].owner if number >= 0 else None for number in numbers.tolist()]
        is_available = np.array([owner in (None, self.surrogates.request.owner) for owner in owners], dtype=bool)
        # A worker loads a run that nobody holds from its checkpoint, and so pays for starting up again.
        must_reload = np.array([owner is None for owner in owners], dtype=bool) & bool(self.surrogates.request.owner)
        work_done = np.maximum(cost_curve.work(step) - cost_curve.start_up * must_reload, 0.0)
        remaining_cost = cost_per_work * (cost_curve.work(steps) - work_done) * cost_curve.share_to_run(step, steps)
        no_purchases = np.zeros(len(steps))
        return Runs(
            numbers,
            points,
            inputs,
            steps,
            step,
            known,
            mean,
            sd,
            cost_per_work,
            work_done,
            remaining_cost,
            log_cost_sd,
            log_feasibility,
            no_purchases,
            is_available,
        )

    @cached_property
    def _min_variance_share(self) -> float:
        """It grows with the steps taken. Once many runs have had a short look, what is left to learn comes late."""
        full_runs = self.surrogates.history.steps_run / self._longest
        return max(MULTISTAGE_TUNING.min_variance_share, full_runs / (full_runs + MULTISTAGE_TUNING.deepening_runs))

    @cached_property
    def _min_grant_cost(self) -> float:
        history = self.surrogates.history
        return (
            MULTISTAGE_TUNING.min_grant_overheads
            * history.charged_overhead
            / max(history.grants, 1)
            * self.surrogates.cost_matters
        )

    @cached_property
    def _longest(self) -> int:
        history = self.surrogates.history
        return max(history.most_steps, history.settings.steps or 0, 2)

    def _tau(self, steps: Indices) -> Array:
        """Steps on the curve model's log scale: 0 at the first step, and 1 at the end of the longest run."""
        tau: Array = np.minimum(np.log(steps) / np.log(self._longest), _MAX_TAU)
        return tau

    def _inputs(self, numbers: Indices, steps: Indices) -> Array:
        return np.column_stack([self.surrogates.observations.features[numbers], self._tau(steps), numbers])
