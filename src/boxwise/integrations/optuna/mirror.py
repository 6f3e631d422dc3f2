"""A boxwise study in memory that follows an Optuna study, whose storage is the only lasting record.

Trials are copied as they change. The study is rebuilt only when old trials must be translated differently.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from statistics import median
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from boxwise.errors import InputError
from boxwise.history.trials import State, Trial
from boxwise.integrations.external_trials import cancel_trial, sync_trial, with_curve
from boxwise.integrations.optuna.baseline import is_marked
from boxwise.integrations.optuna.costs import (
    BUDGET_START,
    CLOCK,
    FAILURE_SEEN,
    PLAN,
    CostSettings,
    CostTracker,
    budget_start,
    has_died,
)
from boxwise.integrations.optuna.objectives import objective_settings
from boxwise.integrations.optuna.search_space import InferredSpace, with_planned_choices
from boxwise.integrations.optuna.storage import StudyStorage
from boxwise.integrations.optuna.warm_start import earlier_records, first_params
from boxwise.sheets.optuna.reading import constraints_of
from boxwise.sheets.optuna.reports import ReportScale, reports_of
from boxwise.spaces import Space
from boxwise.study import Study
from boxwise.study.settings import step_count
from boxwise.values import Params, finite_number, is_subset

_SCALE_GROWTH = 1.2  # the scale of the reports is fitted again when the complete trials have grown by this factor

Steps = int | Callable[[Params], int] | None


class StudyMirror:
    """Use it inside `locked`. Trial numbers are Optuna's; `links` maps them to those of the boxwise study."""

    def __init__(
        self, study: optuna.Study, settings: CostSettings, seed: int, warm_start: list[Any] | None = None
    ) -> None:
        self.settings, self.seed, self._objectives = settings, seed, objective_settings(study, settings.thresholds)
        self.storage, self.inferred, self.costs = StudyStorage(study), InferredSpace(), CostTracker(settings)
        self.links: dict[int, int] = {}  # of the running trials
        self.running: dict[int, FrozenTrial] = {}
        self.finished: dict[int, FrozenTrial] = {}
        # With several objectives, Optuna takes no reports.
        self._prunes = hasattr(study.pruner, "boxwise_steps") and len(study.directions) == 1
        self.given_steps: Steps = getattr(study.pruner, "boxwise_steps", None) if self._prunes else None
        self._max_reports = 0  # the most reports of a complete trial
        self._scale, self._scale_trials, self._scale_count = ReportScale(), list[FrozenTrial](), 0
        self.costs.study_attrs = self.storage.study_attrs()
        self.last_poll = datetime.max  # when an ask-and-tell loop last checked whether to stop
        self._earlier = earlier_records(study, warm_start, self._objectives.get("objectives", {}))
        self._lock, self._is_consistent = threading.RLock(), True
        self._rebuild()

    @cached_property
    def first_params(self) -> Params:
        """The values that the earlier studies suggest, for parameters that no trial has used yet."""
        return first_params(self._earlier, self.seed)

    @contextmanager
    def locked(self, trial: FrozenTrial | None = None) -> Iterator[None]:
        """Take the lock. Time spent here is subtracted from the cost of `trial`."""
        start = time.perf_counter()
        with self._lock:
            try:
                yield
            finally:
                if trial and trial.number not in self.finished:
                    own = self.costs.overhead_seconds
                    own[trial.number] = own.get(trial.number, 0.0) + time.perf_counter() - start

    def sync(self, *, skip: int | None = None) -> None:
        """Read the changes from the storage. `skip` is a trial whose params are not chosen yet."""
        trials = [trial for trial in self.storage.read() if trial.number != skip and trial.number not in self.finished]
        if failed := [trial for trial in trials if trial.state == TrialState.FAIL]:
            for trial in failed:
                if trial.datetime_start and trial.datetime_start >= self.last_poll:
                    self.confirm_failure(trial)
            self.costs.study_attrs = self.storage.study_attrs()
        self.update(trials)

    def start_budget(self, current: FrozenTrial | None) -> None:
        """Store which trials the budget covers, unless some process has done so."""
        if self.settings.budget is None or BUDGET_START in self.costs.study_attrs:
            return
        trials = self.storage.all_trials()  # first: a process that has run any under its budget has stored the start
        if BUDGET_START not in self.storage.study_attrs():
            self.storage.write_study_attr(BUDGET_START, budget_start(trials, current))
        self._reread_study_attrs()

    def confirm_failure(self, trial: FrozenTrial) -> None:
        """Store that another sampler's trial failed in a live process, so its whole duration is its cost."""
        if trial.state == TrialState.FAIL and not trial.system_attrs.keys() & {PLAN, CLOCK}:
            self.storage.write_study_attr(FAILURE_SEEN.format(trial.number), True)
            if trial.number in self.finished:  # another thread has read it already
                self._reread_study_attrs()

    def _reread_study_attrs(self) -> None:
        self.costs.study_attrs = self.storage.study_attrs()
        self._is_consistent &= not self.finished

    def update(self, trials: list[FrozenTrial]) -> None:
        trials = [with_planned_choices(trial) for trial in trials]
        replanned = [trial for trial in trials if self._has_new_plan(trial)]
        for trial in trials:
            self._observe(trial)
        was_consistent, self._is_consistent = self._is_consistent, False  # and stays so if a user's function raises
        if self._required_steps() and len(self._scale_trials) > _SCALE_GROWTH * self._scale_count:
            self._scale, self._scale_count = ReportScale.fit(self._scale_trials), len(self._scale_trials)
        if was_consistent and not self.inferred.is_stale and self._built_with == self._conversion():
            self._apply_changes(trials, replanned)
        else:
            self._rebuild()
        self._is_consistent = True

    def _apply_changes(self, trials: list[FrozenTrial], replanned: list[FrozenTrial]) -> None:
        for trial in replanned:
            self.unlink(trial.number)
        for trial in trials:
            if trial.state.is_finished():
                self._adopt_baseline(trial, sync_trial(self.study, self.links.get(trial.number), self.convert(trial)))
                self.links.pop(trial.number, None)
            elif trial.number not in self.links:
                self.link(trial)

    def _adopt_baseline(self, trial: FrozenTrial, number: int) -> None:
        """The study learns of the baseline only once it has a result, so that it never suggests it a second time."""
        if is_marked(trial) and (run := self.study.history.trials[number]).state in (State.COMPLETE, State.FAILED):
            self.study.configure(baseline=run.params)

    def link(self, trial: FrozenTrial) -> None:
        """Make a running trial pending, if anything is known of its params."""
        if trial.params or trial.system_attrs.get(PLAN):
            self.unlink(trial.number)
            if (run := self.convert(trial)).state == State.PENDING:
                self.links[trial.number] = sync_trial(self.study, None, run)

    def unlink(self, number: int) -> None:
        if number in self.links:
            cancel_trial(self.study, self.links.pop(number))

    def linked_trial(self, number: int) -> Trial | None:
        return self.study.history.trials[self.links[number]] if number in self.links else None

    def convert(self, trial: FrozenTrial, state: State | None = None) -> Trial:
        """Convert a trial. One that does not fit the space becomes LOST: it is charged, but not modelled."""
        space, state = self.study.history.space, state or _state_of(trial)
        try:
            params = self._params_of(trial, space)
        except InputError:
            params, state = space.fill({}).params, State.LOST
        steps = self._steps_of(params) if callable(self._steps) else self._steps
        if state == State.PENDING:
            expected = trial.system_attrs.get(PLAN, {}).get("cost")
            return Trial(0, params, expected_cost=expected, steps=steps, until=steps and 1)
        cost, source = self.costs.cost_of(trial, steps)
        value, *others = trial.values if state == State.COMPLETE else [None]
        charged = self.costs.is_charged(trial)
        run = Trial(
            0,
            params,
            state,
            value,
            cost,
            notes=trial.user_attrs if trial.state.is_finished() else {},
            cost_source=source,
            charged=charged,
            overhead=(trial.system_attrs.get(CLOCK) or {}).get("overhead", 0.0) if charged else 0.0,
            constraints=constraints_of(trial),
            outcomes=dict(zip(self.study.history.settings.other_objectives, others, strict=False)),
        )
        return with_curve(run, [self._scale(report) for report in reports_of(trial)] if steps else [], steps)

    def _params_of(self, trial: FrozenTrial, space: Space) -> Params:
        """A parameter that the trial did not use keeps its planned value, so the model learns that it has no effect."""
        inferred, linked = self.inferred, self.linked_trial(trial.number)
        params = inferred.to_boxwise(trial.params, trial.distributions)
        if linked and is_subset(params, linked.params, typed=True):
            return linked.params
        planned = {}
        for name, stored in trial.system_attrs.get(PLAN, {}).get("params", {}).items():
            if name not in params and name in inferred.ranges and inferred.ranges[name]._contains(stored):
                planned[name] = inferred.ranges[name].to_external_repr(stored)
        params = inferred.to_boxwise(planned, inferred.ranges) | params
        return (space.check if len(params) == len(inferred.space) else space.fill)(params).params

    def _has_new_plan(self, trial: FrozenTrial) -> bool:
        before = self.running.get(trial.number)
        return (
            before is not None
            and not trial.state.is_finished()
            and before.system_attrs.get(PLAN) != trial.system_attrs.get(PLAN)
        )

    def _observe(self, trial: FrozenTrial) -> None:
        self.inferred.observe(trial)
        self.costs.observe(trial)
        if not trial.state.is_finished():
            self.running[trial.number] = trial
            return
        self.finished[trial.number] = trial
        self.running.pop(trial.number, None)
        self._prunes |= trial.state == TrialState.PRUNED and bool(trial.intermediate_values)
        if trial.state == TrialState.COMPLETE:
            self._max_reports = max(self._max_reports, len(reports := reports_of(trial)))
            if reports and reports[-1] is not None and finite_number(trial.value) is not None:
                self._scale_trials.append(trial)

    def _conversion(self) -> object:
        """What `convert` depends on, apart from the space. If it changes, the study is rebuilt."""
        return self._required_steps(), self._scale, self.costs.unit

    def _required_steps(self) -> Steps:
        return self.given_steps or (max(self._max_reports, 2) if self._prunes and self._max_reports else None)

    def _rebuild(self) -> None:
        ended, inferred = [self.finished[number] for number in sorted(self.finished)], self.inferred
        inferred.infer([*ended, *self.running.values()])
        self._steps, self._built_with, self.links = self._required_steps(), self._conversion(), {}
        self.study = Study(
            inferred.wide_space,
            seed=self.seed,
            cost=self._known_cost(ended),
            steps=self._steps_of if callable(self._steps) else self._steps,
            replicates=False,  # Optuna reports the best observed trial, which a repeat cannot improve
            **self._objectives,
            **self.settings.limits,
        )
        self.study.add_trials([self.convert(trial) for trial in ended])
        for number, trial in enumerate(ended):
            self._adopt_baseline(trial, number)
        for trial in self.running.values():
            self.link(trial)
        if inferred.space != inferred.wide_space:
            self.study.reshape(inferred.space)
        if self._earlier:
            self.study.configure(warm_start=[record.with_params(inferred.from_earlier) for record in self._earlier])

    def _known_cost(self, ended: list[FrozenTrial]) -> Callable[[Params], float] | None:
        if not callable(cost := self.settings.cost):
            return None
        median_cost = median([paid for trial in ended if (paid := self.costs.cost_of(trial, None)[0])] or [0.0])

        def known(params: Params) -> float:
            with suppress(KeyError):  # it needs a conditional parameter that no trial has used yet
                return cost(self.inferred.with_constants(params))
            return median_cost

        return known

    def _steps_of(self, params: Params) -> int:
        assert callable(self.given_steps)
        with suppress(KeyError):
            return step_count(self.given_steps(self.inferred.with_constants(params)))
        return max(self._max_reports, 2)


def _state_of(trial: FrozenTrial) -> State:
    """Pruning before any report is how an objective rejects its params, so it counts as a failure."""
    if not trial.state.is_finished():
        return State.PENDING
    if trial.state == TrialState.COMPLETE:
        return State.COMPLETE
    if not trial.params or has_died(trial):
        return State.LOST
    return State.PAUSED if trial.state == TrialState.PRUNED and trial.intermediate_values else State.FAILED
