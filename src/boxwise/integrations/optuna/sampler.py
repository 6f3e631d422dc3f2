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
from boxwise.integrations.optuna.desk import HasDesk
from boxwise.integrations.optuna.ledger import Cost, Terms
from boxwise.integrations.optuna.shape import axis_of, value_at
from boxwise.study import Study

_logger = optuna.logging.get_logger("optuna.boxwise")


class BoxwiseSampler(HasDesk, BaseSampler):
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
        super().__init__(Terms(budget, min_gain_per_cost, cost), seed)

    def as_boxwise(self, study: optuna.Study) -> Study:
        """The study as boxwise sees it, for reading: its `spent`, `summary`, `forecast` or `report`."""
        with (desk := self._desk(study)).working():
            desk.sync()
            return desk.study

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        with (desk := self._desk(study)).working(trial):
            desk.sync(but=trial.number)
            return dict(desk.shape.ranges)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with (desk := self._desk(study)).working(trial):
            values = desk.propose(trial, past_limits=not self._can_stop(study))
        if values is None and self._can_stop(study):
            study.stop()
            raise optuna.TrialPruned(f"It was not run, since {desk.stop_reason}.")
        return {name: value for name, value in (values or {}).items() if name in search_space}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """For a range that moves, that has changed, or that no trial has shown yet."""
        with (desk := self._desk(study)).working(trial):
            if (position := desk.positions.get(trial.number, {}).get(param_name)) is not None:
                return value_at(param_name, param_distribution, position)
            is_first = param_name not in desk.shape.ranges and not desk.running.keys() - {trial.number}
            axis, seed = axis_of(param_name, param_distribution), f"{self._seed} {trial.number} {param_name}"
            alone = Study({"x": axis.parameter}, seed=zlib.crc32(seed.encode()), policy=None if is_first else "random")
            [asked] = alone.ask_batch(1)
            return axis.theirs(asked.params["x"])

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with (desk := self._desk(study)).working():
            desk.finish(trial, state, values)
            if self._can_stop(study) and (reason := desk.verdict(trial.number)):
                stop(study, reason)

    def _can_stop(self, study: optuna.Study) -> bool:
        return self._terms.has_limit and bool(_whole(study)._thread_local.in_optimize_loop)


def stop(study: optuna.Study, reason: str) -> None:
    if not _whole(study)._stop_flag:
        _logger.info(f"Stopping, since {reason}.")
    study.stop()


def _whole(study: optuna.Study) -> optuna.Study:
    """HyperbandPruner shows a sampler one bracket of the study."""
    return getattr(study, "_study", study)
