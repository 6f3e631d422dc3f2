"""Answers Optuna's three questions from the mirrored study: what to run, whether to prune, and when to stop."""

import copy
import math
import time
from collections.abc import Hashable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState

from boxwise.history.trials import State, StopReason, Trial, replace_trial
from boxwise.integrations.external_trials import cancel_trial, sync_trial
from boxwise.integrations.optuna.baseline import claim_baseline, is_marked
from boxwise.integrations.optuna.costs import CLOCK, PLAN, CostSettings, check_names
from boxwise.integrations.optuna.mirror import StudyMirror
from boxwise.integrations.optuna.search_space import to_stored, with_planned_choices
from boxwise.study import Study
from boxwise.values import Params

_MAX_RETRIES = 8
_MAX_RESERVED_SECONDS = 1.0
_WAITING = StopReason("no more trials are worth starting while the current ones run", "pending")

_FIXED = StopReason("no more trials with the fixed params are worth starting", "fixed")


class _Reserved(NamedTuple):
    """The stop check calls `ask`. The trial that it returns is kept for the next Optuna trial, to save a second fit."""

    study: Study
    trial: Trial
    fixed: Params
    n_finished: int


class OptunaBridge(StudyMirror):
    def __init__(
        self, study: optuna.Study, settings: CostSettings, seed: int, warm_start: list[Any] | None = None
    ) -> None:
        super().__init__(study, settings, seed, warm_start)
        self.positions: dict[int, Params] = {}  # by trial: each dynamic range's suggested position, 0 to 1
        self.stop_reason: StopReason | None = None
        self._reserved: dict[Hashable, _Reserved] = {}
        self.own_baseline: int | None = None  # the trial in which this process runs the baseline
        self._baseline_has_run = False  # so that the storage need not be searched at every trial
        self._started: set[int] = set()  # the running trials that this process started

    def start(self, trial: FrozenTrial, baseline: Params | None = None) -> None:
        self.start_budget(trial)
        is_chosen = bool(trial.params) or "fixed_params" in trial.system_attrs
        if baseline is not None and not (is_chosen or self._baseline_has_run) and self.study.history.remaining > 0:
            if claim_baseline(self.storage, trial, baseline):
                self.own_baseline = trial.number
            else:
                self._baseline_has_run = bool(self.study.history.baseline_trials)
        self._started.add(trial.number)
        if self.study.history.is_timed:  # a trial that was reserved long ago would seem to have run ever since
            for after, reserved in list(self._reserved.items()):
                if time.time() - reserved.trial.started > _MAX_RESERVED_SECONDS:
                    self.release(after)
        if is_chosen or trial.number == self.own_baseline:  # it may never get a plan
            self.storage.write(trial, CLOCK, None)

    def propose(self, trial: FrozenTrial, fixed: Params, *, ignore_limits: bool) -> Params | None:
        """Choose params and store them for other processes to see. None if no trial is worth starting."""
        enqueued = trial.system_attrs.get("fixed_params", {})
        ignore_limits |= bool(enqueued)  # pruning it would lose the user's request
        n_seen = min([len(self.finished), *(reserved.n_finished for reserved in self._reserved.values())])
        for attempt in range(_MAX_RETRIES + 1):
            if attempt:
                self.seed += trial.number + 1
                self.study.configure(seed=self.seed)
            self.unlink(trial.number)
            params = self.inferred.nearest(fixed | enqueued)
            asked = self._take_reserved(params) if self._reserved else self._ask(params)
            if not (asked := asked or (self._ask_without_limits(params) if ignore_limits else None)):
                return None
            values = self._publish(trial, asked)
            self.sync(skip=trial.number)
            # Another process may have taken the same point, or the rest of the budget, in the meantime.
            if not ignore_limits and self.study.history.available < 0:
                self._retract(trial)
            elif attempt == _MAX_RETRIES or not self._is_duplicate(trial.number, n_seen):
                self.stop_reason = None
                return values
        self.stop_reason = _WAITING
        return None

    def finish(self, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        """Record a result that Optuna has not stored yet."""
        ended, linked = copy.copy(trial), self.linked_trial(trial.number)
        ended.state, ended.values, ended.datetime_complete = state, values, datetime.now()
        was_suggested = self.positions.pop(trial.number, None) is not None
        if trial.number in self._started or state != TrialState.FAIL:
            clock = {
                "seconds": self.costs.seconds(trial),
                "overhead": linked.overhead if linked else 0.0,
                "has_budget": self.settings.budget is not None,
            }
            ended.system_attrs = {**trial.system_attrs, CLOCK: clock}
            self.storage.write(trial, CLOCK, clock)
        self._started.discard(trial.number)
        self.costs.overhead_seconds.pop(trial.number, None)
        if self._reserved and not was_suggested:  # an enqueued trial ran in place of the reserved one
            self.release(next(iter(self._reserved)))
        self.update([ended])
        self.costs.check(ended)
        if callable(self.given_steps):
            check_names("steps", self.given_steps, ended)

    def check_stop(self, after: Hashable, fixed: Params) -> StopReason | None:
        """The reason to start no more trials, if any. `after` is the trial that just finished, or None."""
        self.sync()
        for key in [key for key, one in self._reserved.items() if not self._is_current(one) and after in (None, key)]:
            self.release(key)
        if after in self._reserved or (after is None and self._reserved):
            return None
        if trial := self._ask(params := self.inferred.nearest(fixed)):
            self._reserved[after] = _Reserved(self.study, trial, params, len(self.finished))
            return None
        return self.stop_reason

    def release(self, after: Hashable) -> None:
        if (reserved := self._reserved.pop(after, None)) and reserved.study is self.study:
            cancel_trial(self.study, reserved.trial.number)

    def should_continue(self, trial: FrozenTrial, *, is_sampler: bool) -> bool:
        """Whether to run the next step. It competes with a new trial only if boxwise is the sampler."""
        linked, reports = self.linked_trial(trial.number), len(trial.intermediate_values)
        if (
            not reports
            or is_marked(trial)
            or (linked and linked.state == State.PENDING and reports < (linked.until or 0))
        ):
            return True
        self.sync()
        trial = with_planned_choices(trial)
        run, linked = self.convert(trial, State.PAUSED), self.linked_trial(trial.number)
        if run.state != State.PAUSED or reports >= (run.steps or 0):
            return True
        if not linked or (linked.params != run.params and not linked.curve):
            self.link(trial)
        if linked := self.linked_trial(trial.number):
            if linked.state in (State.PENDING, State.PAUSED) and reports > linked.step:
                sync_trial(self.study, linked.number, replace_trial(run, cost=run.cost or 0.0))
            return self.study.extend(linked.number, resume=False, new=is_sampler) is not None
        return True

    def _ask(self, fixed: Params) -> Trial | None:
        if (trial := self.study.ask(fixed=fixed, resume=False)) is None:
            self.stop_reason = self.study.stop_reason or (_WAITING if self.study.history.pending else _FIXED)
        return trial

    def _ask_without_limits(self, fixed: Params) -> Trial | None:
        """For a trial that must run: ignore the limits, and repeat a point if all have been tried."""
        self.study.configure(budget=math.inf, min_gain_per_cost=0)
        try:
            if not (trial := self._ask(fixed)):
                self.study.configure(replicates=True)
                trial = self._ask(fixed)
            return trial
        finally:
            self.study.configure(**self.settings.limits, replicates=False)

    def _take_reserved(self, fixed: Params) -> Trial | None:
        after, reserved = next(iter(self._reserved.items()))
        if self._is_current(reserved) and fixed == reserved.fixed:
            return self._reserved.pop(after).trial
        self.release(after)
        if (trial := self._ask(fixed)) or fixed != reserved.fixed or reserved.study is not self.study:
            return trial
        return self.study.add_trials([reserved.trial])[0]  # the stop check already allowed this trial

    def _is_current(self, reserved: _Reserved) -> bool:
        return reserved.study is self.study and reserved.n_finished == len(self.finished)

    def _publish(self, trial: FrozenTrial, asked: Trial) -> Params:
        inferred, values = self.inferred, self.inferred.to_optuna(asked.params)
        plan = {
            "params": {name: to_stored(inferred.ranges[name], value) for name, value in values.items()},
            "cost": asked.expected_cost and asked.expected_cost / (asked.until or 1),
        }
        self.storage.write(trial, PLAN, plan)
        planned = self.running[trial.number] = copy.copy(trial)
        planned.system_attrs = {PLAN: plan}
        self.links[trial.number] = asked.number
        self.positions[trial.number] = {name: asked.params[name] for name in inferred.dynamic & asked.params.keys()}
        return {name: value for name, value in values.items() if name not in inferred.dynamic}

    def _retract(self, trial: FrozenTrial) -> None:
        """Free the budget that a published plan reserves, and see whether other processes did the same."""
        self.storage.write(trial, PLAN, {})
        self.running.pop(trial.number)
        self.unlink(trial.number)
        self.sync(skip=trial.number)

    def _is_duplicate(self, number: int, n_seen: int) -> bool:
        """Whether another process chose the same params. Its trial may have finished after the first `n_seen`."""
        mine = self.running[number].system_attrs[PLAN]["params"]
        others = [trial for other, trial in self.running.items() if other not in self.positions]
        others += islice(reversed(self.finished.values()), len(self.finished) - n_seen)
        return bool(mine) and any(trial.system_attrs.get(PLAN, {}).get("params") == mine for trial in others)


class BridgeOwner:
    """Keeps the bridge to the study that it last served. A pickled copy has none, and reads the study again."""

    def __init__(self, settings: CostSettings, seed: int, warm_start: list[Any] | None = None) -> None:
        self._settings, self._seed, self._warm_start = settings, seed, warm_start
        self._bridges: dict[int, OptunaBridge] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_bridges": {}}

    @property
    def stop_reason(self) -> StopReason | None:
        """Why no more trials are worth starting, or None while the search goes on."""
        return next((bridge.stop_reason for bridge in self._bridges.values()), None)

    def _bridge(self, study: optuna.Study) -> OptunaBridge:
        if (bridge := self._bridges.get(0)) and not bridge.storage.is_of(study):
            self._bridges, bridge = {}, None
        # If threads race to make one, setdefault gives them all the same.
        return bridge or self._bridges.setdefault(0, OptunaBridge(study, self._settings, self._seed, self._warm_start))
