"""The pruner, which ends a trial, and the callback, which ends a study. Both work with any sampler."""

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from boxwise.control.settings import Budget, Changes
from boxwise.errors import InputError
from boxwise.integrations.optuna.desk import Desk, HasDesk
from boxwise.integrations.optuna.ledger import Cost, Terms
from boxwise.integrations.optuna.mirror import Steps
from boxwise.integrations.optuna.sampler import BoxwiseSampler, stop
from boxwise.record.trials import StopReason


class _BesideSampler(HasDesk):
    """With no terms of its own, it shares those of a BoxwiseSampler, and its models too."""

    def __init__(
        self, *, budget: Budget | None = None, min_gain_per_cost: float | None = None, cost: Cost = None
    ) -> None:
        super().__init__(Terms(budget, min_gain_per_cost, cost), 0)

    def _desk(self, study: optuna.Study) -> Desk:
        if self._terms == Terms() and isinstance(study.sampler, BoxwiseSampler):
            self._desks = {0: study.sampler._desk(study)}
        return super()._desk(study)


class BoxwisePruner(_BesideSampler, BasePruner):
    """Prunes a trial once its next steps are worth less than a new trial, by the multi-stage Gittins index.

    `steps` is the number of reports in a full trial, or a function of params that gives it. Without it, nothing is
    pruned until a complete trial has shown the number. The other arguments are those of BoxwiseSampler.
    """

    def __init__(
        self,
        steps: Steps = None,
        *,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: Cost = None,
    ) -> None:
        Changes({"steps": steps})
        super().__init__(budget=budget, min_gain_per_cost=min_gain_per_cost, cost=cost)
        self.boxwise_steps = steps  # the sampler looks for this

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        with (desk := self._desk(study)).working(trial):
            return not desk.goes_on(trial, chooses=isinstance(study.sampler, BoxwiseSampler))


class BoxwiseStopper(_BesideSampler):
    """A callback that ends `study.optimize` when the budget is spent, or no trial is worth `min_gain_per_cost`.

    Its arguments are those of BoxwiseSampler. With ask and tell, call `should_stop`.
    """

    def __call__(self, study: optuna.Study, trial: FrozenTrial) -> None:
        if reason := self._verdict(study, trial.number):
            stop(study, reason)

    def should_stop(self, study: optuna.Study) -> bool:
        """Whether nothing is worth starting now; `stop_reason` says why. A running trial's result may change that."""
        return self._verdict(study, None) is not None

    def _verdict(self, study: optuna.Study, turn: int | None) -> StopReason | None:
        with (desk := self._desk(study)).working():
            if not desk.terms.has_limit:
                raise InputError("nothing would stop this study; give BoxwiseStopper a budget or min_gain_per_cost")
            desk.stop_reason = desk.verdict(turn)
            if desk.terms is self._terms:  # some other sampler chooses the next trial
                desk.release(turn)
            return desk.stop_reason
