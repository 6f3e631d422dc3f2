"""The questions that Optuna puts to a mirrored study: what to run, whether to go on with a run, and when to stop."""

import copy
import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState

from boxwise.errors import InputError
from boxwise.integrations.optuna.ledger import CLOCK, PLAN, Terms, check_names
from boxwise.integrations.optuna.mirror import Mirror
from boxwise.integrations.relay import relay, withdraw
from boxwise.record.trials import State, StopReason, Trial, changed
from boxwise.study import Study
from boxwise.values import Params

_MOST_CLASHES = 8
_WAITING = StopReason("nothing more is worth starting beside the trials that are running", "pending")


class _Reserved(NamedTuple):
    """Finding out whether to stop takes an ask. Its trial is kept for the next that Optuna starts."""

    study: Study
    trial: Trial
    results: int


class Desk(Mirror):
    def __init__(self, study: optuna.Study, terms: Terms, seed: int) -> None:
        super().__init__(study, terms, seed)
        self.positions: dict[int, Params] = {}  # for each trial that was proposed, within the ranges that move
        self.stop_reason: StopReason | None = None
        self._reserved: dict[Hashable, _Reserved] = {}

    def propose(self, trial: FrozenTrial, *, past_limits: bool) -> Params | None:
        """Its values, which other processes can then see. None if nothing is worth starting."""
        values, clashes = None, 0
        known = min([len(self.ended), *(reserved.results for reserved in self._reserved.values())])
        while values is None or (self._clashes(trial.number, known) and (clashes := clashes + 1) <= _MOST_CLASHES):
            if clashes:
                self.seed += trial.number + 1
                self.study.configure(seed=self.seed)
            self.unlink(trial.number)
            fixed = self._fixed(trial)
            asked = self._take_reserved(fixed) if self._reserved else self._ask(fixed)
            if not (asked := asked or (self._ask_anyway(fixed) if past_limits or clashes or fixed else None)):
                return None
            values = self._publish(trial, asked)
            self.sync(but=trial.number)
        self.stop_reason = None
        return values

    def finish(self, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        """Take in a result that Optuna has yet to store."""
        ended, held = copy.copy(trial), self.held(trial.number)
        ended.state, ended.values, ended.datetime_complete = state, values, datetime.now()
        is_mine = self.positions.pop(trial.number, None) is not None
        if is_mine or state != TrialState.FAIL:
            clock = {"seconds": self.ledger.seconds(trial), "overhead": held.overhead if held else 0.0}
            ended.system_attrs = {**trial.system_attrs, CLOCK: clock}
            self.feed.write(trial, CLOCK, clock)
        self.ledger.own_seconds.pop(trial.number, None)
        if self._reserved and not is_mine:  # it was enqueued, and took a reserved trial's turn
            self.release(next(iter(self._reserved)))
        self.take([ended])
        self.ledger.check(ended)
        if callable(self.given_steps):
            check_names("steps", self.given_steps, ended)

    def verdict(self, turn: Hashable) -> StopReason | None:
        """Why no trial should start after the one numbered `turn`, or with None, now."""
        self.sync()
        for key in [key for key, one in self._reserved.items() if not self._is_fresh(one) and turn in (None, key)]:
            self.release(key)
        if turn in self._reserved or (turn is None and self._reserved):
            return None
        if trial := self._ask({}):
            self._reserved[turn] = _Reserved(self.study, trial, len(self.ended))
            return None
        return self.stop_reason

    def release(self, turn: Hashable) -> None:
        if (reserved := self._reserved.pop(turn, None)) and reserved.study is self.study:
            withdraw(self.study, reserved.trial.number)

    def goes_on(self, trial: FrozenTrial, *, chooses: bool) -> bool:
        """Whether a trial should take its next step. Only if boxwise `chooses` the trials is its next one a rival."""
        held, reports = self.held(trial.number), len(trial.intermediate_values)
        if not reports or (held and held.state == State.PENDING and reports < (held.until or 0)):
            return True
        self.sync()
        run, held = self.describe(trial, State.PAUSED), self.held(trial.number)
        if run.state != State.PAUSED or reports >= (run.steps or 0):
            return True
        if not held or (held.params != run.params and not held.curve):
            self.link(trial)
        if held := self.held(trial.number):
            if held.state in (State.PENDING, State.PAUSED) and reports > held.step:
                relay(self.study, held.number, changed(run, cost=run.cost or 0.0))
            return self.study.extend(held.number, resume=False, new=chooses) is not None
        return True

    def _ask(self, fixed: Params) -> Trial | None:
        if (trial := self.study.ask(fixed=fixed, resume=False)) is None:
            self.stop_reason = self.study.stop_reason or _WAITING
        return trial

    def _ask_anyway(self, fixed: Params) -> Trial | None:
        """Optuna has started a trial, so it needs values, whatever they cost and even if they have been tried."""
        settings = self.study.history.settings
        self.study.configure(budget=math.inf, min_gain_per_cost=0)
        try:
            if not (trial := self._ask(fixed)):
                self.study.configure(replicates=True)
                trial = self._ask(fixed)
            return trial
        finally:
            self.study.configure(budget=settings.budget, min_gain_per_cost=settings.min_gain_per_cost, replicates=False)

    def _take_reserved(self, fixed: Params) -> Trial | None:
        turn, reserved = next(iter(self._reserved.items()))
        if self._is_fresh(reserved) and not fixed:
            return self._reserved.pop(turn).trial
        self.release(turn)
        if (trial := self._ask(fixed)) or fixed or reserved.study is not self.study:
            return trial
        return self.study.add_trials([reserved.trial])[0]  # it has been promised its turn

    def _is_fresh(self, reserved: _Reserved) -> bool:
        return reserved.study is self.study and reserved.results == len(self.ended)

    def _fixed(self, trial: FrozenTrial) -> Params:
        """The values that were enqueued for it, where the space has them."""
        shape, fixed = self.shape, Params()
        for name, value in trial.system_attrs.get("fixed_params", {}).items():
            if name in shape.space and name not in shape.moving:
                with suppress(InputError):
                    fixed[name] = shape.space[name].check(name, shape.ours({name: value}, shape.ranges)[name])
        return fixed

    def _publish(self, trial: FrozenTrial, asked: Trial) -> Params:
        shape, values = self.shape, self.shape.theirs(asked.params)
        plan = {
            "params": {name: shape.ranges[name].to_internal_repr(value) for name, value in values.items()},
            "cost": asked.expected_cost and asked.expected_cost / (asked.until or 1),
        }
        self.feed.write(trial, PLAN, plan)
        planned = self.running[trial.number] = copy.copy(trial)
        planned.system_attrs = {PLAN: plan}
        self.links[trial.number] = asked.number
        self.positions[trial.number] = {name: asked.params[name] for name in shape.moving & asked.params.keys()}
        return {name: value for name, value in values.items() if name not in shape.moving}

    def _clashes(self, number: int, known: int) -> bool:
        """Whether another process chose the same values meanwhile. It may have ended since the `known` results did."""
        mine = self.running[number].system_attrs[PLAN]["params"]
        others = [trial for other, trial in self.running.items() if other not in self.positions]
        others += islice(reversed(self.ended.values()), len(self.ended) - known)
        return bool(mine) and any(trial.system_attrs.get(PLAN, {}).get("params") == mine for trial in others)


class HasDesk:
    """Keeps the desk for the study that it last served. A copy starts without one, and reads the study afresh."""

    def __init__(self, terms: Terms, seed: int) -> None:
        self._terms, self._seed = terms, seed
        self._desks: dict[int, Desk] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_desks": {}}

    @property
    def stop_reason(self) -> StopReason | None:
        """Why nothing more was worth starting, if that is so."""
        return next((desk.stop_reason for desk in self._desks.values()), None)

    def _desk(self, study: optuna.Study) -> Desk:
        if (desk := self._desks.get(0)) and not desk.feed.is_of(study):
            self._desks, desk = {}, None
        return desk or self._desks.setdefault(0, Desk(study, self._terms, self._seed))  # one wins, if threads race
