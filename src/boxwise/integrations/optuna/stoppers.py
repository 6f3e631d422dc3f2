"""The pruner, which ends a trial, and the callback, which ends a study. Both work with any sampler."""

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from boxwise.control.settings import Budget, Changes
from boxwise.errors import InputError
from boxwise.integrations.optuna.bridge import BridgeOwner, OptunaBridge
from boxwise.integrations.optuna.costs import Cost, CostSettings
from boxwise.integrations.optuna.mirror import Steps
from boxwise.integrations.optuna.sampler import BoxwiseSampler, stop
from boxwise.record.trials import StopReason


class _SharesSampler(BridgeOwner):
    """With no settings of its own, it shares the settings and models of the study's BoxwiseSampler."""

    def __init__(
        self, *, budget: Budget | None = None, min_gain_per_cost: float | None = None, cost: Cost = None
    ) -> None:
        super().__init__(CostSettings(budget, min_gain_per_cost, cost), 0)

    def _bridge(self, study: optuna.Study) -> OptunaBridge:
        if self._settings == CostSettings() and isinstance(study.sampler, BoxwiseSampler):
            self._bridges = {0: study.sampler._bridge(study)}
        return super()._bridge(study)


class BoxwisePruner(_SharesSampler, BasePruner):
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
        with (bridge := self._bridge(study)).locked(trial):
            return not bridge.should_continue(trial, is_sampler=isinstance(study.sampler, BoxwiseSampler))


class BoxwiseStopper(_SharesSampler):
    """A callback that ends `study.optimize` when the budget is spent, or no trial is worth `min_gain_per_cost`.

    Its arguments are those of BoxwiseSampler. With ask and tell, call `should_stop`.
    """

    def __call__(self, study: optuna.Study, trial: FrozenTrial) -> None:
        if reason := self._check_stop(study, trial.number):
            stop(study, reason)

    def should_stop(self, study: optuna.Study) -> bool:
        """Whether nothing is worth starting now; `stop_reason` says why. A running trial's result may change that."""
        return self._check_stop(study, None) is not None

    def _check_stop(self, study: optuna.Study, after: int | None) -> StopReason | None:
        with (bridge := self._bridge(study)).locked():
            if not bridge.settings.has_limit:
                raise InputError("nothing would stop this study; give BoxwiseStopper a budget or min_gain_per_cost")
            bridge.stop_reason = bridge.check_stop(after)
            if bridge.settings is self._settings:  # some other sampler is_sampler the next trial
                bridge.release(after)
            return bridge.stop_reason
