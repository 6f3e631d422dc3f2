"""The Ray Tune searcher. Tune runs the trials; a boxwise study chooses them and decides when to stop."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from ray.tune.result import DEFAULT_METRIC, TIME_TOTAL_S
from ray.tune.search import Searcher
from ray.tune.utils import flatten_dict, merge_dicts
from ray.tune.utils.util import unflatten_dict  # type: ignore[attr-defined]

from boxwise.errors import InputError, one_of
from boxwise.history.objectives import split_values
from boxwise.history.outcomes import read_cost
from boxwise.history.trials import CostSource, State, Trial
from boxwise.integrations.external_trials import sync_trial, with_curve
from boxwise.integrations.ray.placeholders import PlaceholderError, guarded, has_placeholder
from boxwise.integrations.ray.reports import TrialReports
from boxwise.integrations.ray.space import ParamSpace
from boxwise.integrations.where import adapted_where
from boxwise.spaces import TreeSpace
from boxwise.spaces.where import WhereLike
from boxwise.study import Study
from boxwise.study.objectives import check_thresholds
from boxwise.study.settings import Budget, Settings, SettingsUpdate
from boxwise.study.warm_start import WarmStart, read_objects
from boxwise.values import Params, finite_number, is_subset, to_builtin

_DIRECTIONS = {"min": "minimize", "max": "maximize"}
_PROBES = 200  # configs that a cost function is tried on, to see whether it needs Tune's hidden objects
_MIN_WAIT = 600.0  # seconds for a restored trial to report again


@dataclass
class _SearcherState:
    trials: list[Trial] = field(default_factory=list)
    runs: dict[str, TrialReports] = field(default_factory=dict)


class BoxwiseSearcher(Searcher):
    """A cost-aware search algorithm for Ray Tune.

    Pass it to `tune.TuneConfig` as `search_alg`. Set `num_samples=-1` there to let `budget` or `min_gain_per_cost` end
    the run. The searcher does not stop or pause running trials; use one of Tune's schedulers for that.

    Parameters
    ----------
    space : dict, optional
        Tune's search-space objects or boxwise parameters, nested to any depth. By default, the Tuner's `param_space`.
    metric : str or list of str, optional
        The key of the reported value to optimize. By default, that of the `TuneConfig`. With two to four keys, the
        search is for their Pareto front; leave `metric` and `mode` out of the `TuneConfig` then.
    mode : {"min", "max"} or list of them, optional
        The direction of each metric. By default, that of the `TuneConfig`.
    thresholds : dict, optional
        For any of several metrics, the worst value of interest.
    budget : float, str or datetime.timedelta, optional
        The total cost of all trials, summed over workers: a number in your own unit, or a duration such as `"2h"`.
    min_gain_per_cost : float, optional
        Stop when no trial is expected to improve the metric by this much per unit of cost.
    cost : callable or str, optional
        A function of the config, or the key of a reported value that holds the trial's total cost so far. By default,
        the trial's running time in seconds.
    steps : int, optional
        The number of reports in a full trial. Give it with a scheduler that stops trials early, such as ASHA, so that
        a stopped trial's last value is not taken as final.
    seed : int, optional
        Makes the suggestions repeatable, given the same results in the same order.
    where : str, callable or list of them, optional
        Constraints between parameters: formulas such as `"a + b <= 1"`, or a function of the config that returns
        whether it may run. A nested parameter is written as `{model/depth}`.
    points_to_evaluate : list of dict, optional
        Configs to try first. They may leave out parameters.
    baseline : dict, optional
        Today's config. It runs first and as given, even outside the space, and the search starts near it. It may leave
        out parameters. `study.baseline` has the gain over it.
    warm_start : Study, optuna.Study, str, Path or list, optional
        Earlier studies to learn from, such as an earlier searcher's `study`. See `boxwise.Study`.

    Raises
    ------
    InputError
        If an argument is invalid, or the space contains a `grid_search`. During a search, if a complete trial did not
        report the key that `cost` names.

    Examples
    --------
    >>> import boxwise as bw
    >>> from boxwise.integrations.ray import BoxwiseSearcher
    >>> searcher = BoxwiseSearcher({"lr": bw.Float(1e-5, 0.1, log=True)}, "loss", "min", budget="10m")
    >>> searcher.study.budget
    600.0

    With your own function `train`, which reports `loss`:

    >>> from ray import tune  # doctest: +SKIP
    >>> config = tune.TuneConfig(search_alg=searcher, num_samples=-1)  # doctest: +SKIP
    >>> tune.Tuner(train, tune_config=config).fit()  # doctest: +SKIP
    """

    _unreported: frozenset[str] = frozenset()  # running when the state was saved, with no report since
    _restored_at = 0.0
    _is_new_experiment = False

    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        metric: str | list[str] | None = None,
        mode: str | list[str] | None = None,
        *,
        thresholds: Mapping[str, float] | None = None,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: Callable[[Params], float] | str | None = None,
        steps: int | None = None,
        seed: int | None = None,
        where: WhereLike | None = None,
        points_to_evaluate: Iterable[Mapping[str, Any]] | None = None,
        baseline: Mapping[str, Any] | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        if not isinstance(baseline, Mapping | None):
            raise InputError(f"baseline is {baseline!r:.60}; give a config, such as {{'lr': 0.1}}")
        objectives = _objectives(metric, mode)
        check_thresholds(thresholds or {}, [*objectives] or [DEFAULT_METRIC])
        super().__init__(metric, mode)  # type: ignore[arg-type]
        self._settings = Settings(budget=budget, min_gain_per_cost=min_gain_per_cost, steps=steps, seed=seed)
        self._settings |= Settings(objectives=objectives or None, thresholds=thresholds)
        SettingsUpdate(self._settings | {"cost": cost, "where": where})  # validate now, before the cluster starts
        self._space, self._has_own_space = ParamSpace(space or {}), space is not None
        self._constants: Params = {}
        self._num_samples: int | None = None  # Tune passes 1 for a restored run, whatever the user gave
        self._cost, self._points_to_evaluate = cost, list(points_to_evaluate or [])
        self._baseline, self._where = baseline, where
        self._warm_start = None if warm_start is None else read_objects(warm_start)
        self._saved = _SearcherState()
        self._evaluated: list[tuple[Params, Trial]] = []  # evaluated configs, until the space is known
        self._asked_at: dict[str, float] = {}  # of the trials that are running now

    @cached_property
    def study(self) -> Study:
        """The boxwise study behind the search, for its `summary`, `forecast` or `report`."""
        if not self._space.space:
            raise InputError("there is nothing to search; put Tune's search-space objects in param_space or in space=")
        if (mode := self.mode[0] if isinstance(self.mode, list) else self.mode) not in _DIRECTIONS:
            raise InputError(f"mode is {self.mode!r}; give the searcher a metric, and mode='min' or 'max'")
        known = self._known_cost if self._is_cost_known else None
        # Tune reports the best observed trial, which a repeat cannot improve.
        settings = self._settings | {"cost": known, "replicates": False}
        if self._baseline is not None:
            settings["baseline"] = self._space.baseline(self._baseline)
        settings["where"] = adapted_where(self._where, self._space.adapters, self._space.config)
        study = Study(self._space.space, direction=_DIRECTIONS[mode], **settings)
        if self._warm_start:
            study.configure(warm_start=self._warm_start)
            self._warm_start = study.history.earlier  # so that a saved searcher needs no files
        # The time between saving and restoring does not count as running time.
        now = time.time()
        study.add_trials([replace(t, started=now) if t.state == State.PENDING else t for t in self._saved.trials])
        for config in self._points_to_evaluate:
            study.enqueue(self._space.params(config))
        return study

    def set_search_properties(self, metric: str | None, mode: str | None, config: Params, **spec: Any) -> bool:
        """Called by Tune with the experiment's metric, mode and `param_space`."""
        if not self._settings["objectives"]:  # a scheduler may rank by one metric of several
            self._metric, self._mode = metric or self._metric, mode or self._mode
        self._constants, self._num_samples = config, spec.get("num_samples")
        if not self._has_own_space:
            self._space = ParamSpace(config)
        # A new experiment begins, which will not resume earlier trials. Tuner.restore sets the state after this call.
        self._unreported, self._asked_at, self._is_new_experiment = self._unreported.union(self._asked_at), {}, True
        return not self._has_own_space

    def suggest(self, trial_id: str) -> Any:
        """Called by Tune for the next config. None means wait, and `Searcher.FINISHED` ends the run."""
        study = self.study
        if self._num_samples == 1 and not self._saved.runs and (study.budget or self._settings["min_gain_per_cost"]):
            warnings.warn("Tune will run only one trial; give the TuneConfig num_samples=-1", stacklevel=2)
        while self._evaluated:
            config, run = self._evaluated.pop(0)
            study.add_trials([replace(run, params=self._space.params(config))], charge=False)
        if self._is_new_experiment:
            self._end_unreported_trials()
        trial = self._ask()
        if trial is None and self._unreported and not self._asked_at and self._has_waited_enough():
            self._end_unreported_trials()
            trial = self._ask()
        if trial is None:
            return None if self._asked_at or self._unreported else Searcher.FINISHED
        self._saved.runs[trial_id], self._asked_at[trial_id] = TrialReports(trial.number), time.monotonic()
        return self._config(trial.params)

    def on_trial_result(self, trial_id: str, result: Params) -> None:
        """Called by Tune with each result that a trial reports."""
        if (run := self._run(trial_id, result)) is None:
            return
        if trial_id in self._unreported:
            self._unreported -= {trial_id}
            self._asked_at[trial_id] = time.monotonic()
        cost_key = self._cost if isinstance(self._cost, str) else TIME_TOTAL_S
        run.record(trial_id, result, self._metrics, cost_key)
        if callable(self._cost) and not self._is_cost_known and (config := _config_of(result)):
            run.full_cost = read_cost(f"trial {trial_id}", self._cost(config))

    def on_trial_complete(self, trial_id: str, result: Params | None = None, error: bool = False) -> None:
        """Called by Tune when a trial ends. There is no result if it was paused or had not started."""
        if self._run(trial_id, result or {}):
            self.on_trial_result(trial_id, result or {})
            self._end(trial_id, result or {}, error=error)

    def add_evaluated_point(
        self,
        parameters: Params,
        value: float | Mapping[str, float] | Sequence[float],
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Add a result from outside this search. It does not count against the budget.

        Parameters
        ----------
        parameters : dict
            The config that was evaluated.
        value : float, dict or list
            Its metric, or a value for each of several.
        error : bool, default False
            Whether the trial failed.
        pruned : bool, default False
            Whether it was stopped early.
        intermediate_values : list of float, optional
            The metric at each report. They are used if the searcher has `steps`.
        """
        state = State.FAILED if error else State.PAUSED if pruned else State.COMPLETE
        steps = self._settings["steps"]
        assert not callable(steps)
        unseen: list[float | None] = [] if pruned or error else [None] * (steps or 0)
        reports = intermediate_values or unseen
        first, outcomes = (None, {}) if error else split_values(value, {}, self._metrics)
        self._evaluated.append((parameters, with_curve(Trial(0, {}, state, first, outcomes=outcomes), reports, steps)))

    def get_state(self) -> dict[str, Any]:
        """The trials, as JSON-safe data. Settings are left out, so a restored searcher can have a larger budget."""
        trials = self.study.history.trials if "study" in vars(self) else self._saved.trials
        state: dict[str, Any] = msgspec.to_builtins(_SearcherState(trials, self._saved.runs))
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """Replace the trials with those from `get_state`."""
        saved = self._saved = msgspec.convert(state, _SearcherState)
        self._unreported = frozenset(
            name for name, run in saved.runs.items() if saved.trials[run.number].state == State.PENDING
        )
        self._asked_at, self._restored_at, self._is_new_experiment = {}, time.monotonic(), False
        vars(self).pop("study", None)

    def save(self, checkpoint_path: str) -> None:
        """Write the state to `checkpoint_path` as JSON."""
        Path(checkpoint_path).write_bytes(msgspec.json.encode(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        """Read the state that `save` wrote to `checkpoint_path`."""
        self.set_state(msgspec.json.decode(Path(checkpoint_path).read_bytes()))

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "study"}
        return kept | {"_saved": msgspec.convert(self.get_state(), _SearcherState)}

    @property
    def _metrics(self) -> list[str]:
        return [*(self._settings["objectives"] or [self.metric or DEFAULT_METRIC])]

    def _run(self, trial_id: str, result: Params) -> TrialReports | None:
        """A trial's reports. `restart_errored` reruns a failed trial under a new id, so match that by its config."""
        if trial_id not in self._saved.runs and result:
            failed = [trial for trial in self.study.history.trials if trial.state == State.FAILED]
            matches = [trial for trial in failed if _is_result_of(result, self._config(trial.params))]
            if matches and all(is_subset(trial.params, matches[0].params) for trial in matches):
                self._saved.runs[trial_id] = TrialReports(matches[-1].number)
        return self._saved.runs.get(trial_id)

    def _ask(self) -> Trial | None:
        """Check the budget against full runs: Tune runs every step, but the study reserves only those it granted."""
        study, history = self.study, self.study.history
        running = [history.trials[number] for number in history.pending]
        full_costs = [(one.expected_cost or 0.0) * one.steps / (one.until or 1) for one in running if one.steps]
        if study.budget and full_costs:
            with_one_more = sum(full_costs) + sum(full_costs) / len(full_costs)
            if study.spent + with_one_more > study.budget * (1 + 1e-9):
                return None
        return study.ask(resume=False)

    def _has_waited_enough(self) -> bool:
        """Tune does not say whether it resumes a restored trial, and waiting for one that it skips would never end."""
        longest = max(run.seconds for run in self._saved.runs.values())
        return time.monotonic() - self._restored_at > max(_MIN_WAIT, 3 * longest)

    def _end_unreported_trials(self) -> None:
        for trial_id in sorted(self._unreported):
            self._end(trial_id, {}, interrupted=True)

    def _end(self, trial_id: str, result: Params, *, error: bool = False, interrupted: bool = False) -> None:
        run, asked_at = self._saved.runs[trial_id], self._asked_at.pop(trial_id, None)
        recorded, reports = self.study.history.trials[run.number], list(run.reports.values())
        metric, *others = self._metrics
        is_last_report = reports and (not result or (others and metric not in result))
        value = reports[-1] if is_last_report else finite_number(result.get(metric))
        if error or value is None:
            state = State.FAILED if error or result or reports else State.LOST
        elif len(reports) < (recorded.steps or 0) or (interrupted and not recorded.steps):
            state = State.PAUSED
        else:
            state = State.COMPLETE
        cost, source = self._cost_of(recorded, run, asked_at, state)
        lacks_cost = isinstance(self._cost, str) and run.cost is None and not run.totals and state == State.COMPLETE
        if recorded.state == State.PAUSED:  # it was resumed, and `sync_trial` takes the total
            cost = (cost or 0.0) + (recorded.cost or 0.0)
        outcomes = dict.fromkeys(others if state == State.COMPLETE else ()) | run.outcomes  # without one, it fails
        ended = Trial(0, recorded.params, state, value, cost, cost_source=source, outcomes=outcomes)
        run.number = sync_trial(self.study, run.number, with_curve(ended, reports, recorded.steps))
        run.mark_charged(state == State.COMPLETE)
        self._unreported -= {trial_id}
        if lacks_cost:
            raise InputError(f"cost is {self._cost!r}, which trial {trial_id} did not report; add it to tune.report")

    @cached_property
    def _is_cost_known(self) -> bool:
        """A function that reads one of Tune's placeholders is called on each result's config, and cost is learned."""
        if not callable(self._cost):
            return False
        space = TreeSpace(self._space.space)
        try:
            for params in space.decode(space.sample(np.random.default_rng(0), _PROBES)):
                if has_placeholder(config := self._full_config(params)):
                    self._cost(guarded(config))
        except PlaceholderError:
            return False
        return True

    def _config(self, params: Params) -> Params:
        is_baseline = "study" in vars(self) and self.study.history.is_baseline(params)
        return self._space.config(params, self._baseline if is_baseline else None)

    def _full_config(self, params: Params) -> Params:
        config = self._config(params)
        return merge_dicts(self._constants, config) if self._has_own_space else self._constants | config

    def _known_cost(self, params: Params) -> float:
        assert callable(self._cost)
        return self._cost(guarded(self._full_config(params)))

    def _cost_of(
        self, recorded: Trial, run: TrialReports, asked_at: float | None, state: State
    ) -> tuple[float | None, CostSource]:
        if state == State.LOST and run.cost is None:  # it never reported, and may never have started
            return None, CostSource.MEASURED
        share = max(run.iterations, 1) / max(recorded.steps or 1, len(run.reports))
        if self._is_cost_known:
            return self._known_cost(recorded.params) * share, CostSource.KNOWN
        if run.full_cost is not None:
            return run.full_cost * share, CostSource.REPORTED
        if run.cost is not None and not callable(self._cost):
            return run.cost, CostSource.REPORTED if self._cost else CostSource.MEASURED
        if self._cost or asked_at is None:
            return recorded.expected_cost, CostSource.ESTIMATED
        # It crashed before any report. The time since it was suggested includes its wait for a worker.
        return min(time.monotonic() - asked_at, recorded.expected_cost or float("inf")), CostSource.MEASURED


def _objectives(metric: Any, mode: Any) -> dict[str, str]:
    """Empty unless the metrics come as a list."""
    for one in mode if isinstance(mode, list) else [] if mode is None else [mode]:
        if one not in [*_DIRECTIONS]:
            raise InputError(f"mode is {mode!r}; {one_of(one, _DIRECTIONS)}")
    if isinstance(metric, str | None) and not isinstance(mode, list):
        return {}
    if not (isinstance(metric, list) and isinstance(mode, list) and 0 < len(set(metric)) == len(metric) == len(mode)):
        raise InputError(
            f"metric is {metric!r:.100} and mode is {mode!r:.60}; give two lists of one length, "
            "as in metric=['accuracy', 'latency'], mode=['max', 'min']"
        )
    return {name: _DIRECTIONS[one] for name, one in zip(metric, mode, strict=True)}


def _config_of(result: Params) -> Params:
    """The config that a trial ran with, objects included. Tune flattens it into each result."""
    flat = {key.removeprefix("config/"): value for key, value in result.items() if key.startswith("config/")}
    config: Params = unflatten_dict(flat)
    return config


def _is_result_of(result: Params, config: Params) -> bool:
    visible = {key: value for key, value in flatten_dict({"config": config}).items() if not has_placeholder(value)}
    return is_subset({key: result.get(key) for key in visible}, to_builtin(visible, or_text=True))
