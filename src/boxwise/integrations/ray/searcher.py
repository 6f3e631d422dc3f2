"""The Searcher: Tune runs the trials, and a study chooses them and says when to stop."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from ray.tune.result import DEFAULT_METRIC, TIME_TOTAL_S
from ray.tune.search import Searcher
from ray.tune.utils import flatten_dict

from boxwise.control.settings import Budget, Changes, Settings
from boxwise.errors import InputError, one_of
from boxwise.integrations.ray.space import ParamSpace
from boxwise.integrations.relay import relay, with_curve
from boxwise.record.outcomes import read_cost
from boxwise.record.trials import CostSource, State, Trial
from boxwise.study import Study
from boxwise.values import Params, finite_number, is_subset

_DIRECTIONS = {"min": "minimize", "max": "maximize"}


@dataclass
class _Run:
    number: int
    reports: dict[int, float | None] = field(default_factory=dict)  # by iteration, which a restarted trial repeats
    cost: float | None = None


@dataclass
class _Saved:
    trials: list[Trial] = field(default_factory=list)
    runs: dict[str, _Run] = field(default_factory=dict)


class BoxwiseSearcher(Searcher):
    """Pass it as `search_alg`, with `num_samples=-1` if a budget or a price is to end the run.

    space               Tune's search-space objects or boxwise parameters; by default, the Tuner's `param_space`
    metric, mode        by default, those of the TuneConfig
    budget              the summed cost allowed: a number in your own unit, or a duration such as "2h"
    min_gain_per_cost   the gain in the metric that one unit of cost is worth
    cost                a function of the config, or the key of a result that holds the trial's cost so far; by default,
                        its seconds
    steps               the reports in a full run; give it with a scheduler that stops trials early
    points_to_evaluate  configs to try first
    """

    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        metric: str | None = None,
        mode: str | None = None,
        *,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: Callable[[Params], float] | str | None = None,
        steps: int | None = None,
        seed: int | None = None,
        points_to_evaluate: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        if mode not in (None, *_DIRECTIONS):
            raise InputError(f"mode is {mode!r}; {one_of(mode, _DIRECTIONS)}")
        super().__init__(metric, mode)
        self._settings = Settings(budget=budget, min_gain_per_cost=min_gain_per_cost, steps=steps, seed=seed)
        Changes(self._settings | {"cost": cost})  # a mistake is refused now, and not once the cluster is up
        self._space, self._has_own_space = ParamSpace(space or {}), space is not None
        self._constants: Params = {}
        self._num_samples: int | None = None  # a restored run says 1, whatever it was given
        self._cost, self._first = cost, list(points_to_evaluate or [])
        self._saved = _Saved()
        self._earlier: list[tuple[Params, Trial]] = []  # evaluated configs, until the space is known
        self._asked_at: dict[str, float] = {}  # of the trials that are running now

    @cached_property
    def study(self) -> Study:
        """The boxwise study behind the search, for its `summary`, `forecast` or `report`."""
        if not self._space.space:
            raise InputError("there is nothing to search; put Tune's search-space objects in param_space or in space=")
        if self.mode not in _DIRECTIONS:
            raise InputError(f"mode is {self.mode!r}; give the searcher a metric, and mode='min' or 'max'")
        known = self._known_cost if callable(self._cost) else None
        study = Study(self._space.space, direction=_DIRECTIONS[self.mode], **self._settings | {"cost": known})
        study.add_trials(self._saved.trials)
        for config in self._first:
            study.enqueue(self._space.params(config))
        return study

    def set_search_properties(self, metric: str | None, mode: str | None, config: Params, **spec: Any) -> bool:
        self._metric, self._mode = metric or self._metric, mode or self._mode
        self._constants, self._num_samples = config, spec.get("num_samples")
        if not self._has_own_space:
            self._space = ParamSpace(config)
        return not self._has_own_space

    def suggest(self, trial_id: str) -> Any:
        study = self.study
        if self._num_samples == 1 and not self._saved.runs and (study.budget or self._settings["min_gain_per_cost"]):
            warnings.warn("Tune will run only one trial; give the TuneConfig num_samples=-1", stacklevel=2)
        while self._earlier:
            config, run = self._earlier.pop(0)
            study.add_trials([replace(run, params=self._space.params(config))], charge=False)
        if (trial := study.ask(resume=False)) is None:
            return None if self._asked_at else Searcher.FINISHED
        self._saved.runs[trial_id], self._asked_at[trial_id] = _Run(trial.number), time.monotonic()
        return self._space.config(trial.params)

    def on_trial_result(self, trial_id: str, result: Params) -> None:
        if (run := self._run(trial_id, result)) is None:
            return
        if self._settings["steps"] and (metric := self.metric or DEFAULT_METRIC) in result:
            run.reports[result.get("training_iteration", len(run.reports) + 1)] = finite_number(result[metric])
        if (key := self._cost if isinstance(self._cost, str) else TIME_TOTAL_S) in result:
            run.cost = read_cost(f"trial {trial_id}", result[key])

    def on_trial_complete(self, trial_id: str, result: Params | None = None, error: bool = False) -> None:
        if (run := self._run(trial_id, result or {})) is None:
            return
        self.on_trial_result(trial_id, result or {})
        held, asked_at = self.study.history.trials[run.number], self._asked_at.pop(trial_id, None)
        value = finite_number((result or {}).get(self.metric or DEFAULT_METRIC))
        reports = [value for _, value in sorted(run.reports.items())]
        if error or value is None:
            state = State.FAILED if error or result else State.LOST
        else:
            state = State.PAUSED if len(reports) < (held.steps or 0) else State.COMPLETE
        cost, source = self._charge(held, run, asked_at)
        ended = Trial(0, held.params, state, value, cost, cost_source=source)
        run.number = relay(self.study, run.number, with_curve(ended, reports, held.steps))
        run.reports.clear()
        if isinstance(self._cost, str) and run.cost is None and state == State.COMPLETE:
            raise InputError(f"cost is {self._cost!r}, which trial {trial_id} did not report; add it to tune.report")

    def add_evaluated_point(
        self,
        parameters: Params,
        value: float,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """A result from before. Tune gives no cost with it, so it is not charged."""
        state = State.FAILED if error else State.PAUSED if pruned else State.COMPLETE
        steps = self._settings["steps"]
        assert not callable(steps)
        unseen: list[float | None] = [] if pruned or error else [None] * (steps or 0)
        reports = intermediate_values or unseen
        self._earlier.append((parameters, with_curve(Trial(0, {}, state, None if error else value), reports, steps)))

    def get_state(self) -> dict[str, Any]:
        """The trials, as plain data. Settings are not in it, so a restored searcher can have a larger budget."""
        trials = self.study.history.trials if "study" in vars(self) else self._saved.trials
        state: dict[str, Any] = msgspec.to_builtins(_Saved(trials, self._saved.runs))
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        self._saved, self._asked_at = msgspec.convert(state, _Saved), {}
        vars(self).pop("study", None)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_bytes(msgspec.json.encode(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        self.set_state(msgspec.json.decode(Path(checkpoint_path).read_bytes()))

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "study"}
        return kept | {"_saved": msgspec.convert(self.get_state(), _Saved)}

    def _run(self, trial_id: str, result: Params) -> _Run | None:
        """`restart_errored` runs a failed trial again under a new id, so that one is known by its config."""
        if trial_id not in self._saved.runs:
            for trial in (trial for trial in self.study.history.trials if trial.state == State.FAILED):
                config = flatten_dict({"config": self._space.config(trial.params)})
                if is_subset({key: result.get(key) for key in config}, config):
                    self._saved.runs[trial_id] = _Run(trial.number)
        return self._saved.runs.get(trial_id)

    def _known_cost(self, params: Params) -> float:
        assert callable(self._cost)
        return self._cost(self._constants | self._space.config(params))

    def _charge(self, held: Trial, run: _Run, asked_at: float | None) -> tuple[float | None, CostSource]:
        share = min(max(len(run.reports), 1) / (held.steps or 1), 1.0)
        if callable(self._cost):
            return self._known_cost(held.params) * share, CostSource.KNOWN
        if run.cost is not None:
            return run.cost, CostSource.REPORTED if self._cost else CostSource.MEASURED
        if self._cost or asked_at is None:
            return held.expected_cost, CostSource.ESTIMATED
        # It crashed before any report. The time since it was suggested includes its wait for a worker.
        return min(time.monotonic() - asked_at, held.expected_cost or float("inf")), CostSource.MEASURED
