"""The pruner, which ends a trial, and the callback, which ends a study. Both work with any sampler."""

from collections.abc import Mapping
from datetime import datetime

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from boxwise.errors import InputError
from boxwise.history.trials import StopReason
from boxwise.integrations.optuna.bridge import BridgeOwner, OptunaBridge
from boxwise.integrations.optuna.costs import Cost, CostSettings
from boxwise.integrations.optuna.mirror import Steps
from boxwise.integrations.optuna.sampler import BoxwiseSampler, stop, unwrap_sampler
from boxwise.study.settings import Budget, SettingsUpdate


class _SharesSampler(BridgeOwner):
    """With no settings of its own, it shares the settings and models of the study's BoxwiseSampler."""

    def _bridge(self, study: optuna.Study) -> OptunaBridge:
        if self._settings == CostSettings() and isinstance(sampler := unwrap_sampler(study)[0], BoxwiseSampler):
            self._bridges = {0: sampler._bridge(study)}
        return super()._bridge(study)


class BoxwisePruner(_SharesSampler, BasePruner):
    """An Optuna pruner that ends a trial when its next steps are worth less than a new trial.

    It compares them by the multi-stage Gittins index, and works with any sampler.

    Parameters
    ----------
    steps : int or callable, optional
        The number of reports in a full trial, or a function of params that gives it. Without it, nothing is pruned
        until a complete trial has shown the number.
    budget, min_gain_per_cost, cost : optional
        As for `BoxwiseSampler`. Leave them all out to share the settings and models of the study's `BoxwiseSampler`.

    Raises
    ------
    InputError
        If an argument is invalid.

    Examples
    --------
    >>> import optuna
    >>> def train(trial):
    ...     gap = abs(trial.suggest_float("x", 0, 1) - 0.3)
    ...     for epoch in range(1, 9):
    ...         trial.report(gap + 1 / epoch, epoch)
    ...         if trial.should_prune():
    ...             raise optuna.TrialPruned
    ...     return gap + 1 / 8
    >>> sampler = BoxwiseSampler(seed=0, budget=40, cost=lambda params: 8)
    >>> study = optuna.create_study(sampler=sampler, pruner=BoxwisePruner(steps=8))
    >>> study.optimize(train)
    >>> len(study.trials) > 40 / 8
    True
    """

    def __init__(
        self,
        steps: Steps = None,
        *,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: Cost = None,
    ) -> None:
        SettingsUpdate({"steps": steps})
        super().__init__(CostSettings(budget, min_gain_per_cost, cost), seed=0)
        self.boxwise_steps = steps  # the sampler looks for this

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        with (bridge := self._bridge(study)).locked(trial):
            bridge.start_budget(trial)
            return not bridge.should_continue(trial, is_sampler=isinstance(unwrap_sampler(study)[0], BoxwiseSampler))


class BoxwiseStopper(_SharesSampler):
    """An Optuna callback that ends `study.optimize` when the budget is spent, or no trial is worth its cost.

    It works with any sampler. With ask and tell, call `should_stop`.

    Parameters
    ----------
    budget, min_gain_per_cost, cost, thresholds : optional
        As for `BoxwiseSampler`. Leave them all out to share the settings and models of the study's `BoxwiseSampler`.

    Attributes
    ----------
    stop_reason : StopReason or None
        Why no more trials are worth starting.

    Raises
    ------
    InputError
        If an argument is invalid. When it is called, if neither it nor the sampler has a limit.

    Examples
    --------
    >>> import optuna
    >>> stopper = BoxwiseStopper(budget=5, cost=lambda params: 1)
    >>> study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    >>> study.optimize(lambda trial: trial.suggest_float("x", -1, 1) ** 2, callbacks=[stopper])
    >>> len(study.trials), stopper.stop_reason.kind
    (5, 'budget')
    """

    def __init__(
        self,
        *,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: Cost = None,
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(CostSettings(budget, min_gain_per_cost, cost, thresholds), seed=0)

    def __call__(self, study: optuna.Study, trial: FrozenTrial) -> None:
        if reason := self._check_stop(study, trial):
            stop(study, reason)

    def should_stop(self, study: optuna.Study) -> bool:
        """Check whether an ask-and-tell loop should end.

        Parameters
        ----------
        study : optuna.Study
            The study to check.

        Returns
        -------
        bool
            True if no trial is worth starting now; `stop_reason` says why. A running trial's result may change that.
        """
        return self._check_stop(study, None) is not None

    def _check_stop(self, study: optuna.Study, trial: FrozenTrial | None) -> StopReason | None:
        with (bridge := self._bridge(study)).locked():
            if not bridge.settings.has_limit:
                raise InputError("nothing would stop this study; give BoxwiseStopper a budget or min_gain_per_cost")
            bridge.start_budget(trial)
            if trial:
                bridge.confirm_failure(trial)
            after = trial.number if trial else None
            bridge.stop_reason = bridge.check_stop(after, unwrap_sampler(study)[1])
            if bridge.settings is self._settings:  # some other sampler chooses the next trial
                bridge.release(after)
            if not trial:
                bridge.last_poll = datetime.now()
            return bridge.stop_reason
