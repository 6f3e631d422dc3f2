"""The sampler."""

import secrets
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, PartialFixedSampler
from optuna.trial import FrozenTrial, TrialState

from boxwise.errors import InputError
from boxwise.integrations.optuna.baseline import check_storable, parse_baseline
from boxwise.integrations.optuna.bridge import BridgeOwner
from boxwise.integrations.optuna.costs import PLAN, Cost, CostSettings
from boxwise.integrations.optuna.search_space import adapter_for, nearest_value, to_stored, value_at
from boxwise.spaces.parameters import UNSET
from boxwise.study import Study
from boxwise.study.settings import Budget
from boxwise.study.warm_start import WarmStart, read_objects
from boxwise.values import Params, whole_number

_logger = optuna.logging.get_logger("optuna.boxwise")


class BoxwiseSampler(BridgeOwner, BaseSampler):
    """An Optuna sampler that weighs each trial's expected gain against its cost, by the Gittins index.

    With a `budget` or a `min_gain_per_cost`, it also ends `study.optimize`. With several `directions`, it searches for
    the Pareto front, and a gain is a share of its hypervolume.

    Parameters
    ----------
    seed : int, optional
        Makes the suggestions repeatable, unless a limit makes them depend on measured time.
    budget : float, str or timedelta, optional
        The total cost allowed: a number in your own unit, or a duration such as "2h". Trials that finished before the
        study first had a budget are learned from, but not charged. A resumed study keeps what it has spent.
    min_gain_per_cost : float, optional
        The gain in value that one unit of cost is worth. The search stops when no trial is expected to give that.
    cost : callable or str, optional
        A function of params, or the name of the user attribute in which each trial reports its cost. By default a
        trial costs its seconds, or its attribute "cost" if it sets one and the limit is not a duration.
    thresholds : dict, optional
        For any of several objectives, the worst value of interest. The keys are the study's metric names, or else
        `"values_0"`, `"values_1"` and so on.
    baseline : dict, optional
        Today's settings. The first trial uses them, and the search starts near them. `as_boxwise(study).baseline` has
        the gain over them. A number may lie outside its range, if Optuna can store it.
    warm_start : optuna.Study, Study, str, Path or list, optional
        Earlier studies to learn from, as for `boxwise.Study`. They are stored in the Optuna study, and
        `as_boxwise(study).earlier_studies` shows how far each is trusted.

    Attributes
    ----------
    stop_reason : StopReason or None
        Why no more trials are worth starting.

    Raises
    ------
    InputError
        If an argument is invalid. During a search, if the study has over four objectives, or a complete trial has
        no valid cost; its value is stored first.

    Examples
    --------
    >>> import optuna
    >>> sampler = BoxwiseSampler(seed=0, budget=5, cost=lambda params: 1)
    >>> study = optuna.create_study(sampler=sampler)
    >>> study.optimize(lambda trial: trial.suggest_float("x", -1, 1) ** 2)
    >>> len(study.trials), sampler.stop_reason.kind
    (5, 'budget')
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: Cost = None,
        thresholds: Mapping[str, float] | None = None,
        baseline: Mapping[str, Any] | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        seed = secrets.randbits(32) if seed is None else whole_number("seed", seed)
        sources = None if warm_start is None else read_objects(warm_start)
        super().__init__(CostSettings(budget, min_gain_per_cost, cost, thresholds), seed, sources)
        self._baseline = parse_baseline(baseline)

    def as_boxwise(self, study: optuna.Study) -> Study:
        """Return the study as boxwise sees it, to read its `spent`, `summary`, `forecast` or `report`.

        Parameters
        ----------
        study : optuna.Study
            The study that uses this sampler.

        Returns
        -------
        Study
            For reading only. It numbers the trials in its own way, and has their user attributes as `notes`.

        Examples
        --------
        >>> import optuna
        >>> study = optuna.create_study(sampler=BoxwiseSampler(seed=0, cost=lambda params: 2))
        >>> study.optimize(lambda trial: trial.suggest_float("x", -1, 1) ** 2, n_trials=3)
        >>> study.sampler.as_boxwise(study).spent
        6.0
        """
        with (bridge := self._bridge(study)).locked():
            bridge.sync()
            return bridge.study

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        try:
            bridge = self._bridge(study)
        except InputError:
            return  # it is raised again at the first `suggest`, where Optuna fails the trial properly
        with bridge.locked(trial):
            bridge.start(trial, self._baseline)

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        with (bridge := self._bridge(study)).locked(trial):
            bridge.inferred.set_fixed(unwrap_sampler(study)[1])
            bridge.sync(skip=trial.number)
            return {} if trial.number == bridge.own_baseline else dict(bridge.inferred.ranges)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with (bridge := self._bridge(study)).locked(trial):
            if trial.number == bridge.own_baseline:
                return {}
            values = bridge.propose(trial, unwrap_sampler(study)[1], ignore_limits=not self._can_stop(study))
        if values is None and self._can_stop(study):
            study.stop()
            raise optuna.TrialPruned(
                f"It was not run, since {bridge.stop_reason}. To go on, raise budget or lower min_gain_per_cost."
            )
        return {name: value for name, value in (values or {}).items() if name in search_space}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Sample a parameter whose range is dynamic, has changed, or is new."""
        with (bridge := self._bridge(study)).locked(trial):
            is_baseline = trial.number == bridge.own_baseline
            if is_baseline and self._baseline and param_name in self._baseline:
                check_storable(bridge.storage, trial, param_name, self._baseline[param_name], param_distribution)
                return self._baseline[param_name]
            if (position := bridge.positions.get(trial.number, {}).get(param_name)) is not None:
                return value_at(param_name, param_distribution, position)
            is_first = param_name not in bridge.inferred.ranges and not bridge.running.keys() - {trial.number}
            adapter, seed = adapter_for(param_name, param_distribution), f"{self._seed} {trial.number} {param_name}"
            if is_first and not is_baseline and param_name in bridge.first_params:
                nearest = nearest_value(adapter.parameter, adapter.to_internal(bridge.first_params[param_name]))
                if nearest is not UNSET:
                    return adapter.to_external(nearest)
            single = Study(
                {"x": adapter.parameter}, seed=zlib.crc32(seed.encode()), policy=None if is_first else "random"
            )
            [asked] = single.ask_batch(1)
            value = adapter.to_external((single.history.space.fill({}) if is_baseline else asked).params["x"])
            if (stored := to_stored(param_distribution, value)) != param_distribution.to_internal_repr(value):
                plan = trial.system_attrs.get(PLAN, {})
                bridge.storage.write(trial, PLAN, plan | {"params": plan.get("params", {}) | {param_name: stored}})
            return value

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with (bridge := self._bridge(study)).locked():
            has_run_baseline = trial.number == bridge.own_baseline and state == TrialState.COMPLETE
            if has_run_baseline and (unused := sorted((self._baseline or {}).keys() - trial.params.keys())):
                _logger.warning(f"The baseline has {', '.join(unused)}, which its trial did not use; check the names.")
            bridge.finish(trial, state, values)
            if self._can_stop(study) and (reason := bridge.check_stop(trial.number, unwrap_sampler(study)[1])):
                stop(study, reason)

    def _can_stop(self, study: optuna.Study) -> bool:
        return self._settings.has_limit and bool(_unwrap(study)._thread_local.in_optimize_loop)


def unwrap_sampler(study: optuna.Study) -> tuple[BaseSampler, Params]:
    """The sampler inside any PartialFixedSampler, and the params that are fixed around it."""
    sampler, fixed = study.sampler, Params()
    while isinstance(sampler, PartialFixedSampler):
        fixed = sampler._fixed_params | fixed
        sampler = sampler._base_sampler
    return sampler, fixed


def stop(study: optuna.Study, reason: str) -> None:
    if not _unwrap(study)._stop_flag:
        _logger.info(f"Stopping, since {reason}.")
    study.stop()


def _unwrap(study: optuna.Study) -> optuna.Study:
    """HyperbandPruner shows a sampler one bracket of the study."""
    return getattr(study, "_study", study)
