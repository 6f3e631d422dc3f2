"""Reading an Optuna study as trials. Its storage is never written to."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState

from boxwise.errors import InputError, any_of, one_of
from boxwise.history.events import Configured
from boxwise.history.history import History
from boxwise.history.objectives import directions_of
from boxwise.history.trials import CostSource, State, Trial, replace_trial
from boxwise.sheets.cells import column_key, match_names
from boxwise.sheets.export_format import StudyDefinition
from boxwise.sheets.imported import (
    ImportedResults,
    ImportOptions,
    check_direction,
    check_same_objectives,
    metric_mismatch,
    with_overrides,
)
from boxwise.sheets.option_names import option, option_name
from boxwise.sheets.optuna.reports import ReportScale, reports_of
from boxwise.sheets.optuna.space import has_all_params, parameters_of, params_of
from boxwise.sheets.optuna.storage import DETAILS, EXPORTED, METRIC_NAMES, opened, study_names
from boxwise.spaces import Space, TreeSpace
from boxwise.spaces.parameters import UNSET
from boxwise.spaces.tree import is_active
from boxwise.storage import without_password
from boxwise.values import Params, finite_number, to_builtin


@dataclass(frozen=True)
class _Stored:
    label: str
    directions: list[str]
    names: list[str] | None  # of the objectives
    trials: list[FrozenTrial]
    setup: dict[str, Any]  # what a boxwise export stored, if it is one


class _Objective(NamedTuple):
    name: str | None
    direction: str
    source: int | str  # its position among a trial's values, or the key of a user attribute


def read_study(source: Any, history: History | None, options: ImportOptions) -> ImportedResults:
    stored = _load(source, options.optuna_study)
    objectives = _objectives(stored, history, options)
    first, others = objectives[0], objectives[1:]
    ended = [trial for trial in stored.trials if trial.state.is_finished() and trial.params]
    if not ended:
        raise InputError(f"{stored.label} has no finished trial with parameters; run some first")
    space = _space(stored, ended, history, options)
    costs, curves = _Costs(stored, options.cost), _Curves(ended, first, history)
    limited = [limit.outcome for limit in history.constraints] if history else []
    trials: dict[int, Trial] = {}
    for frozen in ended:
        try:
            params = _checked_params(frozen, space)
        except InputError as error:
            remedy = f"To widen the study's space, give the parameter's range with {option('params')}"
            raise InputError(f"{stored.label}, trial {frozen.number}: {error}. {remedy}") from None
        if params is not None:
            trials[frozen.number] = curves.add_to(_convert(frozen, params, objectives, limited, costs, stored), frozen)
    names = [one.name for one in objectives]
    settings = Configured(
        metric=first.name,
        other_objectives={one.name or "": one.direction for one in others},
        constraints=stored.setup.get("constraints", []),
        thresholds={name: one for name, one in stored.setup.get("thresholds", {}).items() if name in names},
    )
    return ImportedResults(
        StudyDefinition(space, first.direction, settings),
        list(trials.values()),
        stored.label,
        costs.rule,
        list(dict.fromkeys(name for trial in trials.values() for name in trial.notes)),
        [trial.number for trial in stored.trials if trial.number not in trials],
        unit="trial",
        remarks=curves.remarks,
    )


def constraints_of(trial: FrozenTrial) -> dict[str, float | None]:
    """Optuna 4 has only the list that a sampler's `constraints_func` leaves, but its storage may come from Optuna 5."""
    attrs = trial.system_attrs
    named = {key.removeprefix("constraints:"): one for key, one in attrs.items() if key.startswith("constraints:")}
    return {str(index): value for index, value in enumerate(attrs.get("constraints") or ())} | named


def _load(source: Any, name: str | None) -> _Stored:
    if isinstance(source, optuna.Study):
        if name not in (None, source.study_name):
            raise InputError(f"the Optuna study is named {source.study_name!r}; remove {option('optuna_study', name)}")
        return _snapshot(source._storage, source.study_name, "")
    text = os.fspath(source)
    with opened(text) as storage:
        names, place = study_names(storage), without_password(text)
        if not names:
            raise InputError(f"{place} holds no Optuna study; check the path")
        if name is None and len(names) > 1:
            raise InputError(
                f"{place} holds {len(names)} studies; choose with {option('optuna_study')}; {any_of(names)}"
            )
        if name is not None and name not in names:
            raise InputError(f"{place} has no study named {name!r}; {one_of(name, names)}")
        return _snapshot(storage, names[0] if name is None else name, f" in {place}")


def _snapshot(storage: optuna.storages.BaseStorage, name: str, place: str) -> _Stored:
    number = storage.get_study_id_from_name(name)
    attrs = storage.get_study_system_attrs(number)
    return _Stored(
        f"the Optuna study {name!r}{place}",
        [direction.name.lower() for direction in storage.get_study_directions(number)],
        attrs.get(METRIC_NAMES),
        storage.get_all_trials(number, deepcopy=False),
        attrs.get(EXPORTED, {}),
    )


def _objectives(stored: _Stored, history: History | None, options: ImportOptions) -> list[_Objective]:
    """The objectives that the user or the existing study names, or else the Optuna study's own."""
    count = len(stored.directions)
    labels = stored.names or ([f"values_{index}" for index in range(count)] if count > 1 else ["value"])
    own = [_Objective(*pair, index) for index, pair in enumerate(zip(labels, stored.directions, strict=True))]
    existing = directions_of(history.settings, history.direction) if history else {}
    wanted: Mapping[str, str] = options.objectives or existing
    attrs = list({key: 0 for trial in stored.trials for key in trial.user_attrs})
    if not wanted:
        found = own
    else:
        found, unused = [], [one for one in own if not any(match_names(name, [one.name or ""]) for name in wanted)]
        for name, direction in wanted.items():
            if indices := match_names(name, labels):
                one = own[indices[0]]
            elif indices := match_names(name, attrs):
                one = _Objective(name, direction, attrs[indices[0]])
            elif len(wanted) == count and (not stored.names or name == "value"):  # so the user's names label them
                one = next((one for one in unused if one.direction == direction), unused[0])
                unused.remove(one)
            elif stored.names and count == 1 and not options.objectives:
                raise metric_mismatch(stored.label, labels[0], name)
            else:
                raise InputError(
                    f"{stored.label} has no objective or user attribute {name!r}; "
                    f"choose with {option('maximize')} or {option('minimize')}; {any_of([*labels, *attrs])}"
                )
            if one.direction != direction:
                remedy = f"remove {option(direction, name)}" if options.objectives else "import it into another study"
                raise InputError(f"{stored.label} is to {one.direction} {one.name}, not to {direction} it; {remedy}")
            found.append(one if name == "value" and stored.names else one._replace(name=name))
    if history and history.settings.metric:
        by_key = {column_key(one.name or ""): one for one in found}
        if len(existing) > 1 or len(found) > 1:
            check_same_objectives(stored.label, {one.name or "": one.direction for one in found}, existing)
            found = [by_key[column_key(name)]._replace(name=name) for name in existing]
        elif not by_key.keys() & {"value", column_key(history.settings.metric)}:
            raise metric_mismatch(stored.label, found[0].name or "", history.settings.metric)
    check_direction(stored.label, found[0].direction, history)
    # A generic name would stop a later run from naming the metric.
    return [found[0]._replace(name=None)] if len(found) == 1 and found[0].name == "value" else found


def _space(stored: _Stored, ended: list[FrozenTrial], history: History | None, options: ImportOptions) -> Space:
    label = stored.label
    names = list(dict.fromkeys(name for trial in ended for name in trial.params))
    for name in (*options.params, *options.ignore):
        if name not in names:
            raise InputError(f"{label} has no parameter {name!r}; {one_of(name, names)}")
    if history:
        return with_overrides(history.space, options.params)
    # A name with a range changes that range. A name alone selects, as in a sheet.
    is_selection = None in options.params.values()
    dropped = {name for name in names if name in options.ignore or (is_selection and name not in options.params)}
    parameters = {
        name: one for name, one in parameters_of(ended, stored.setup.get("choices", {})).items() if name not in dropped
    }
    for name, parent in ((name, parent) for name, one in parameters.items() for parent in one.when or ()):
        if parent in dropped:
            raise InputError(f"{name!r} depends on {parent!r} in {label}; keep both, or leave out both")
    if not parameters:
        raise InputError(f"every parameter of {label} is ignored; remove {option_name('ignore')}")
    return with_overrides(TreeSpace(parameters), options.params)


def _checked_params(trial: FrozenTrial, space: Space) -> Params | None:
    """None if it ended before it had every parameter."""
    given = {name: value for name, value in params_of(trial).items() if name in space.parameters}
    if not has_all_params(trial) and any(
        name not in given and one.default is UNSET and is_active(one, given) for name, one in space.parameters.items()
    ):
        return None
    return space.check(given).params


class _Costs:
    def __init__(self, stored: _Stored, key: str | None) -> None:
        keys = list({name: 0 for trial in stored.trials for name in trial.user_attrs})
        if key is None and stored.setup:
            key = "cost"
        elif key is not None and key not in keys:
            if key != "duration":
                raise InputError(f"{stored.label} has no user attribute {key!r}; {one_of(key, ['duration', *keys])}")
            key = None
        self.key, self._label = key, stored.label
        self.rule = "the duration in seconds" if key is None else f"the user attribute {key!r}"
        self._longest = max((_seconds(one) or 0.0 for one in stored.trials if has_all_params(one)), default=math.inf)

    def of(self, trial: FrozenTrial) -> tuple[float | None, CostSource]:
        if self.key is not None:
            given = trial.user_attrs.get(self.key)
            if given is not None and ((cost := finite_number(given)) is None or cost < 0):
                raise InputError(
                    f"{self._label}, trial {trial.number}: {self.key} is {given!r:.60}, which is not a cost; "
                    f"name a user attribute with numbers of 0 or more, or give {option('cost', 'duration')}"
                )
            return finite_number(given), CostSource.REPORTED
        seconds = _seconds(trial)
        # Optuna dates a crashed trial's end from when it is found stale, which can be days after the crash.
        if trial.state == TrialState.FAIL and seconds and seconds > self._longest:
            return self._longest, CostSource.ESTIMATED
        return seconds, CostSource.REPORTED


def _seconds(trial: FrozenTrial) -> float | None:
    return None if trial.duration is None else max(trial.duration.total_seconds(), 0.0)


def _convert(
    frozen: FrozenTrial,
    params: Params,
    objectives: list[_Objective],
    limited: list[str],
    costs: _Costs,
    stored: _Stored,
) -> Trial:
    details = frozen.system_attrs.get(DETAILS, {})
    values = [
        frozen.user_attrs.get(one.source)
        if isinstance(one.source, str)
        else frozen.values and frozen.values[one.source]
        for one in objectives
    ]
    state, error = _state_of(frozen, values)
    if state != State.COMPLETE and details:
        state, error = State.FAILED if details["state"] == State.FAILED else State.LOST, details["error"] or error
    used = {one.source for one in objectives} | {costs.key}
    notes = {name: value for name, value in params_of(frozen).items() if name not in params}
    notes |= {name: to_builtin(value, or_text=True) for name, value in frozen.user_attrs.items() if name not in used}
    outcomes: dict[str, float | None] = {}
    if state == State.COMPLETE:
        for index in (index for index in range(len(stored.directions)) if index not in used):
            notes[stored.names[index] if stored.names else f"values_{index}"] = frozen.values[index]
        measured = [*limited, *details.get("outcomes", ())]
        outcomes = {name: finite_number(notes.pop(name)) for name in measured if name in notes}
        outcomes |= {
            one.name or "": finite_number(value) for one, value in zip(objectives[1:], values[1:], strict=True)
        }
    cost, source = costs.of(frozen)
    constraints = details["constraints"] if details else constraints_of(frozen)
    return Trial(
        frozen.number,
        params,
        state,
        finite_number(values[0]) if state == State.COMPLETE else None,
        cost,
        notes,
        error,
        cost_source=source,
        started=frozen.datetime_start.timestamp() if frozen.datetime_start else 0.0,
        finished=frozen.datetime_complete.timestamp() if frozen.datetime_complete else None,
        constraints=constraints,
        outcomes=outcomes,
        stderr=details.get("stderr") if objectives[0].source == 0 else None,
    )


def _state_of(trial: FrozenTrial, values: list[Any]) -> tuple[State, str | None]:
    if trial.state == TrialState.FAIL:
        return State.FAILED, trial.system_attrs.get("fail_reason") or "it failed"
    if trial.state == TrialState.PRUNED:
        if not trial.intermediate_values:  # this is how an objective rejects its params
            return State.FAILED, "it was pruned at its start"
        return State.LOST, f"it was pruned at {trial.intermediate_values[trial.last_step or 0]}"
    for value in values:
        if finite_number(value) is None:
            return State.FAILED, f"its value was {value!r:.60}"
    return State.COMPLETE, None


class _Curves:
    """Intermediate values become a learning curve if they are of the objective, and fit the study's steps."""

    def __init__(self, trials: list[FrozenTrial], objective: _Objective, history: History | None) -> None:
        complete = [one for one in trials if one.state == TrialState.COMPLETE and len(one.values) == 1]
        ends = [
            one for one in complete if math.isfinite(one.value or 0) and (reports_of(one) or [None])[-1] is not None
        ]
        longest = max(len(trial.intermediate_values) for trial in trials)
        self._resumes = bool(history and history.settings.steps)
        self._steps = (history and history.settings.steps) or longest
        problem = None
        if objective.source != 0 or ReportScale.fit(ends) != ReportScale():
            problem = "are of another metric than the objective"
        elif longest > self._steps or (history and history.settings.steps_function):
            problem = "do not fit the study's steps"
        self._is_curve = problem is None
        self.remarks = [f"the intermediate values {problem}, so they are kept as notes"] if problem and longest else []

    def add_to(self, trial: Trial, frozen: FrozenTrial) -> Trial:
        if not (curve := tuple(reports_of(frozen))):
            return trial
        if not self._is_curve:
            return replace_trial(trial, notes=trial.notes | {"intermediate_values": list(curve)})
        step_cost = None if trial.cost is None else trial.cost / len(curve)
        trial = replace_trial(trial, curve=curve, step_costs=(step_cost,) * len(curve), steps=self._steps)
        # In a study with steps, the curve model learns from paused runs, and the best of them may run again.
        if self._resumes and frozen.state == TrialState.PRUNED and len(curve) < self._steps:
            return replace_trial(trial, state=State.PAUSED, error=None, until=len(curve))
        return replace_trial(trial, until=len(curve))
