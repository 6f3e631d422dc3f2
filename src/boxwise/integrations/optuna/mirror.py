"""A boxwise study in memory that follows an Optuna study, whose storage is the only lasting record.

Each trial is passed on as it changes. Only a change in the space or in the number of steps builds the study again.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from statistics import median

import optuna
from optuna.trial import FrozenTrial, TrialState

from boxwise.control.settings import step_count
from boxwise.errors import InputError
from boxwise.integrations.optuna.feed import Feed
from boxwise.integrations.optuna.ledger import CLOCK, PLAN, Ledger, Terms, has_died
from boxwise.integrations.optuna.shape import Shape
from boxwise.integrations.relay import relay, with_curve, withdraw
from boxwise.record.trials import State, Trial
from boxwise.spaces import Space
from boxwise.study import Study
from boxwise.values import Params, finite_number, is_subset

Steps = int | Callable[[Params], int] | None


class Mirror:
    """Hold `working` while using it. Numbers are Optuna's, except in `links`, which gives ours for each."""

    def __init__(self, study: optuna.Study, terms: Terms, seed: int) -> None:
        if len(study.directions) > 1:
            raise InputError(
                f"the study has {len(study.directions)} objectives, and boxwise optimizes one; "
                "keep one, and pass the others to trial.set_constraint"
            )
        self.terms, self.seed, self.direction = terms, seed, study.direction.name.lower()
        self.feed, self.shape, self.ledger = Feed(study), Shape(), Ledger(terms)
        self.links: dict[int, int] = {}  # of the running trials
        self.running: dict[int, FrozenTrial] = {}
        self.ended: dict[int, FrozenTrial] = {}
        self.given_steps: Steps = getattr(study.pruner, "boxwise_steps", None)
        self._prunes = hasattr(study.pruner, "boxwise_steps")
        self._longest = 0  # the most reports of a complete trial
        self._lock, self._is_sound = threading.RLock(), True
        self._rebuild()

    @contextmanager
    def working(self, trial: FrozenTrial | None = None) -> Iterator[None]:
        """The time that this takes inside a trial is not that trial's cost."""
        start = time.perf_counter()
        with self._lock:
            try:
                yield
            finally:
                if trial and trial.number not in self.ended:
                    own = self.ledger.own_seconds
                    own[trial.number] = own.get(trial.number, 0.0) + time.perf_counter() - start

    def sync(self, *, but: int | None = None) -> None:
        """Catch up with the storage, leaving out a trial that has yet to be given its params."""
        self.take([trial for trial in self.feed.read() if trial.number != but and trial.number not in self.ended])

    def take(self, trials: list[FrozenTrial]) -> None:
        replanned = [trial for trial in trials if self._has_new_plan(trial)]
        for trial in trials:
            self._see(trial)
        was_sound, self._is_sound = self._is_sound, False  # and stays so if a user's function raises
        if was_sound and not self.shape.is_stale and self._steps == self._wanted_steps():
            self._update(trials, replanned)
        else:
            self._rebuild()
        self._is_sound = True

    def _update(self, trials: list[FrozenTrial], replanned: list[FrozenTrial]) -> None:
        for trial in replanned:
            self.unlink(trial.number)
        for trial in trials:
            if trial.state.is_finished():
                relay(self.study, self.links.get(trial.number), self.describe(trial))
                self.links.pop(trial.number, None)
            elif trial.number not in self.links:
                self.link(trial)

    def link(self, trial: FrozenTrial) -> None:
        """Make a running trial pending, if anything is known of its params."""
        if trial.params or PLAN in trial.system_attrs:
            self.unlink(trial.number)
            if (run := self.describe(trial)).state == State.PENDING:
                self.links[trial.number] = relay(self.study, None, run)

    def unlink(self, number: int) -> None:
        if number in self.links:
            withdraw(self.study, self.links.pop(number))

    def held(self, number: int) -> Trial | None:
        return self.study.history.trials[self.links[number]] if number in self.links else None

    def describe(self, trial: FrozenTrial, state: State | None = None) -> Trial:
        """The trial in our terms. One that the space has no room for is lost: it is charged, and teaches nothing."""
        space, state = self.study.history.space, state or _state_of(trial)
        try:
            params = self._params_of(trial, space)
        except InputError:
            params, state = space.fill({}).params, State.LOST
        steps = self._steps_of(params) if callable(self._steps) else self._steps
        if state == State.PENDING:
            expected = trial.system_attrs.get(PLAN, {}).get("cost")
            return Trial(0, params, expected_cost=expected, steps=steps, until=steps and 1)
        cost, source = self.ledger.charge(trial, steps)
        value = trial.value if state == State.COMPLETE else None
        overhead = trial.system_attrs.get(CLOCK, {}).get("overhead", 0.0)
        run = Trial(0, params, state, value, cost, cost_source=source, overhead=overhead)
        run = replace(run, constraints=dict(trial.constraints)) if trial.constraints else run
        reports = [finite_number(value) for _, value in sorted(trial.intermediate_values.items())] if steps else []
        return with_curve(run, reports, steps)

    def _params_of(self, trial: FrozenTrial, space: Space) -> Params:
        """A parameter that the trial did not ask for keeps its planned value, so the model can learn it is idle."""
        shape, held = self.shape, self.held(trial.number)
        params = shape.ours(trial.params, trial.distributions)
        if held and is_subset(params, held.params):
            return held.params
        planned = {}
        for name, stored in trial.system_attrs.get(PLAN, {}).get("params", {}).items():
            if name not in params and name in shape.ranges and shape.ranges[name]._contains(stored):
                planned[name] = shape.ranges[name].to_external_repr(stored)
        params = shape.ours(planned, shape.ranges) | params
        return (space.check if len(params) == len(shape.space) else space.fill)(params).params

    def _has_new_plan(self, trial: FrozenTrial) -> bool:
        before = self.running.get(trial.number)
        return (
            before is not None
            and not trial.state.is_finished()
            and before.system_attrs.get(PLAN) != trial.system_attrs.get(PLAN)
        )

    def _see(self, trial: FrozenTrial) -> None:
        self.shape.see(trial)
        self.ledger.see(trial)
        if not trial.state.is_finished():
            self.running[trial.number] = trial
            return
        self.ended[trial.number] = trial
        self.running.pop(trial.number, None)
        self._prunes |= trial.state == TrialState.PRUNED and bool(trial.intermediate_values)
        if trial.state == TrialState.COMPLETE:
            self._longest = max(self._longest, len(trial.intermediate_values))

    def _wanted_steps(self) -> Steps:
        return self.given_steps or (max(self._longest, 2) if self._prunes and self._longest else None)

    def _rebuild(self) -> None:
        ended, shape = [self.ended[number] for number in sorted(self.ended)], self.shape
        shape.settle([*ended, *self.running.values()])
        self._steps, self.links = self._wanted_steps(), {}
        self.study = Study(
            shape.wide_space,
            direction=self.direction,
            seed=self.seed,
            cost=self._known_cost(ended),
            steps=self._steps_of if callable(self._steps) else self._steps,
            **self.terms.limits,
        )
        self.study.add_trials([self.describe(trial) for trial in ended])
        for trial in self.running.values():
            self.link(trial)
        if shape.space != shape.wide_space:
            self.study.reshape(shape.space)

    def _known_cost(self, ended: list[FrozenTrial]) -> Callable[[Params], float] | None:
        if not callable(cost := self.terms.cost):
            return None
        usual = median([paid for trial in ended if (paid := self.ledger.charge(trial, None)[0])] or [0.0])

        def known(params: Params) -> float:
            with suppress(KeyError):  # a parameter of a branch that no trial has been down
                return cost(self.shape.with_constants(params))
            return usual

        return known

    def _steps_of(self, params: Params) -> int:
        assert callable(self.given_steps)
        with suppress(KeyError):
            return step_count(self.given_steps(self.shape.with_constants(params)))
        return max(self._longest, 2)


def _state_of(trial: FrozenTrial) -> State:
    """Pruning before any report is how an objective turns down its params, so it counts as a failure."""
    if not trial.state.is_finished():
        return State.PENDING
    if trial.state == TrialState.COMPLETE:
        return State.COMPLETE
    if not trial.params or has_died(trial):
        return State.LOST
    return State.PAUSED if trial.state == TrialState.PRUNED and trial.intermediate_values else State.FAILED
