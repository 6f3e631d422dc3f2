"""The sampler."""

import secrets
import zlib
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from boxwise.control.settings import Budget, whole_number
from boxwise.integrations.optuna.bridge import BridgeOwner
from boxwise.integrations.optuna.costs import Cost, CostSettings
from boxwise.integrations.optuna.search_space import axis_of, value_at
from boxwise.study import Study

_logger = optuna.logging.get_logger("optuna.boxwise")


class BoxwiseSampler(BridgeOwner, BaseSampler):
    """Chooses each trial by the Gittins index. Given a budget or a price, it also ends `study.optimize`.

    seed               makes the suggestions repeatable, unless they depend on measured time
    budget             the summed cost allowed: a number in your own unit, or a duration such as "2h"
    min_gain_per_cost  the gain in value that one unit of cost is worth
    cost               a function of params, or the name of the user attribute in which a trial reports its cost; by
                       default the attribute "cost" if there is one and the budget is no duration, and else its seconds
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: Cost = None,
    ) -> None:
        seed = secrets.randbits(32) if seed is None else whole_number("seed", seed)
        super().__init__(CostSettings(budget, min_gain_per_cost, cost), seed)

    def as_boxwise(self, study: optuna.Study) -> Study:
        """The study as boxwise sees it, for reading: its `spent`, `summary`, `forecast` or `report`."""
        with (bridge := self._bridge(study)).locked():
            bridge.sync()
            return bridge.study

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        with (bridge := self._bridge(study)).locked(trial):
            bridge.sync(skip=trial.number)
            return dict(bridge.inferred.ranges)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with (bridge := self._bridge(study)).locked(trial):
            values = bridge.propose(trial, ignore_limits=not self._can_stop(study))
        if values is None and self._can_stop(study):
            study.stop()
            raise optuna.TrialPruned(f"It was not run, since {bridge.stop_reason}.")
        return {name: value for name, value in (values or {}).items() if name in search_space}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Sample a parameter whose range is dynamic, has changed, or is new."""
        with (bridge := self._bridge(study)).locked(trial):
            if (position := bridge.positions.get(trial.number, {}).get(param_name)) is not None:
                return value_at(param_name, param_distribution, position)
            is_first = param_name not in bridge.inferred.ranges and not bridge.running.keys() - {trial.number}
            axis, seed = axis_of(param_name, param_distribution), f"{self._seed} {trial.number} {param_name}"
            single = Study({"x": axis.parameter}, seed=zlib.crc32(seed.encode()), policy=None if is_first else "random")
            [asked] = single.ask_batch(1)
            return axis.theirs(asked.params["x"])

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with (bridge := self._bridge(study)).locked():
            bridge.finish(trial, state, values)
            if self._can_stop(study) and (reason := bridge.check_stop(trial.number)):
                stop(study, reason)

    def _can_stop(self, study: optuna.Study) -> bool:
        return self._settings.has_limit and bool(_unwrap(study)._thread_local.in_optimize_loop)


def stop(study: optuna.Study, reason: str) -> None:
    if not _unwrap(study)._stop_flag:
        _logger.info(f"Stopping, since {reason}.")
    study.stop()


def _unwrap(study: optuna.Study) -> optuna.Study:
    """HyperbandPruner shows a sampler one bracket of the study."""
    return getattr(study, "_study", study)
