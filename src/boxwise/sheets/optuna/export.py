"""Writing a study to an Optuna database or journal, for Optuna's own tools such as optuna-dashboard."""

import json
import os
import secrets
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from boxwise.errors import InputError
from boxwise.history.history import History
from boxwise.history.objectives import directions_of
from boxwise.history.trials import State, Trial
from boxwise.sheets.databases import JOURNAL_SUFFIXES, is_url, sqlite_path
from boxwise.sheets.option_names import option
from boxwise.sheets.optuna.storage import DETAILS, EXPORTED, METRIC_NAMES, opened, study_names
from boxwise.sheets.sources import is_optuna_source
from boxwise.spaces import Choice, Float, Int, Ordinal, Parameter
from boxwise.spaces.parameters import tag_tuples
from boxwise.storage import without_password
from boxwise.values import Params, finite_number, to_builtin, typed_value_key


def write_study(history: History, target: str, name: str, overwrite: bool) -> None:
    """Add the study to `target`, or create that file. With `overwrite`, an earlier export of this name is replaced."""
    objectives = directions_of(history.settings, history.direction)
    trials = _frozen_trials(history, list(objectives)[1:])
    with _destination(target) as storage:
        if name in study_names(storage):
            _delete_earlier_export(storage, name, without_password(target), overwrite)
        number = storage.create_new_study([StudyDirection[one.upper()] for one in objectives.values()], name)
        # This comes first, so that a partial export can be replaced.
        storage.set_study_system_attr(number, EXPORTED, _setup(history))
        if history.settings.metric:
            storage.set_study_system_attr(number, METRIC_NAMES, list(objectives))
        for trial in trials:
            storage.create_new_trial(number, trial)


def _setup(history: History) -> dict[str, Any]:
    """What an import needs beside the trials."""
    lists = {name: one.values for name, one in history.space.parameters.items() if isinstance(one, Ordinal | Choice)}
    choices = {name: tag_tuples(values) for name, values in lists.items()}
    return {"constraints": history.settings.constraints, "thresholds": history.settings.thresholds, "choices": choices}


@contextmanager
def _destination(target: str) -> Iterator[BaseStorage]:
    path = sqlite_path(target)
    if path is None or path.exists():
        if path and not is_optuna_source(target):
            raise InputError(f"{path} exists and is not an Optuna database or journal; choose another name")
        with opened(target, read_only=False) as storage:
            yield storage
        return
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; check the path")
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")  # so that the file appears whole or not at all
    is_journal = not is_url(target) and path.suffix.lower() in JOURNAL_SUFFIXES
    try:
        with opened(os.fspath(draft), read_only=False, as_journal=is_journal) as storage:
            yield storage
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another name") from None
    finally:
        draft.unlink(missing_ok=True)


def _delete_earlier_export(storage: BaseStorage, name: str, place: str, overwrite: bool) -> None:
    number, another = storage.get_study_id_from_name(name), f"give another name with {option('optuna_study')}"
    attrs = storage.get_study_system_attrs(number)
    # The dashboard keeps the user's notes among the system attributes.
    is_untouched = EXPORTED in attrs and not attrs.keys() - {EXPORTED, METRIC_NAMES}
    trials = storage.get_all_trials(number, deepcopy=False)
    if (
        not is_untouched
        or storage.get_study_user_attrs(number)
        or any(DETAILS not in one.system_attrs for one in trials)
    ):
        raise InputError(f"the study {name!r} in {place} has data that boxwise did not write, so it is kept; {another}")
    if not overwrite:
        raise InputError(f"{place} already has a study named {name!r}; {another}, or add {option('overwrite', True)}")
    storage.delete_study(number)


def _frozen_trials(history: History, other_objectives: list[str]) -> list[FrozenTrial]:
    columns = {
        name: _Column(parameter, [trial.params[name] for trial in history.trials if name in trial.params])
        for name, parameter in history.space.parameters.items()
    }
    limits = list(dict.fromkeys(name for trial in history.trials for name in trial.constraints))
    return [_frozen(history, trial, columns, other_objectives, limits) for trial in history.trials]


class _Column:
    """A parameter's distribution, widened to hold the trials that ran in an earlier space."""

    def __init__(self, parameter: Parameter, values: list[Any]) -> None:
        self._labels: dict[Any, Any] = {}
        self.distribution: BaseDistribution
        if isinstance(parameter, Float | Int) and None not in map(finite_number, values):
            low, high = min([parameter.low, *values]), max([parameter.high, *values])
            log = parameter.log and low > 0
            step: Any = parameter.step if not log and all(map(parameter.contains, values)) else None
            with warnings.catch_warnings(action="ignore"):  # that `high` is not on a step
                if isinstance(parameter, Int) and all(isinstance(value, int) for value in values):
                    self.distribution = IntDistribution(int(low), int(high), log, step or 1)
                else:
                    self.distribution = FloatDistribution(low, high, log, step)
            return
        listed = parameter.values if isinstance(parameter, Ordinal | Choice) else []
        levels = {typed_value_key(value): value for value in (*listed, *values)}
        # Optuna stores only simple choices, and finds one with ==, so it would take 1.0 or True for 1.
        numbers = [value for value in levels.values() if isinstance(value, int | float)]
        as_text: Any = tuple | list | dict | int | float if len(set(numbers)) < len(numbers) else tuple | list | dict
        self._labels = {key: repr(value) if isinstance(value, as_text) else value for key, value in levels.items()}
        self.distribution = CategoricalDistribution(list(self._labels.values()))

    def value(self, value: Any) -> Any:
        return self._labels[typed_value_key(value)] if self._labels else value

    def changes(self, value: Any) -> bool:
        return bool(self.value(value) != value)


def _frozen(
    history: History, trial: Trial, columns: dict[str, _Column], other_objectives: list[str], limits: list[str]
) -> FrozenTrial:
    values = [trial.value, *map(trial.outcomes.get, other_objectives)]
    state = _state_of(trial, values)
    notes: Params = trial.notes if isinstance(trial.notes, dict) else {"notes": trial.notes}
    outcomes = {name: value for name, value in trial.outcomes.items() if name not in other_objectives}
    attrs = notes | {name: value for name, value in trial.params.items() if name not in columns}
    attrs |= trial.outcomes if state != TrialState.COMPLETE else outcomes
    attrs |= {"note:cost": attrs.pop("cost")} if "cost" in attrs else {}
    attrs |= {} if trial.cost is None else {"cost": trial.cost}
    details = {"state": trial.state, "error": trial.error, "stderr": trial.stderr, "outcomes": list(outcomes)}
    system: dict[str, Any] = {DETAILS: details | {"constraints": history.reported.get(trial.number, {})}}
    # Choices that Optuna cannot store as they are, such as a tuple
    exact = {
        name: tag_tuples(value)
        for name, value in trial.params.items()
        if name in columns and columns[name].changes(value)
    }
    system[DETAILS]["params"] = exact
    if limits:
        # The dashboard reads only this list, and Optuna 4 and 5 both do. What was not measured counts as violated.
        excesses = (trial.constraints.get(name, 0.0) for name in limits)
        system["constraints"] = [1.0 if excess is None else min(max(excess, -1e300), 1e300) for excess in excesses]
    if trial.error:
        system["fail_reason"] = trial.error
    return FrozenTrial(
        number=trial.number,
        trial_id=trial.number,
        state=state,
        value=None,
        values=values if state == TrialState.COMPLETE else None,  # type: ignore[arg-type]
        datetime_start=datetime.fromtimestamp(trial.started),
        datetime_complete=datetime.fromtimestamp(_end_of(trial)) if state.is_finished() else None,
        params={name: one.value(trial.params[name]) for name, one in columns.items() if name in trial.params},
        distributions={name: one.distribution for name, one in columns.items() if name in trial.params},
        user_attrs={name: _strict_json(value) for name, value in attrs.items()},
        system_attrs=system,
        intermediate_values={step: value for step, value in enumerate(trial.curve, 1) if value is not None},
    )


def _state_of(trial: Trial, values: list[float | None]) -> TrialState:
    if trial.state == State.PENDING:
        return TrialState.RUNNING
    if trial.state == State.COMPLETE and None not in values:
        return TrialState.COMPLETE
    has_stopped = trial.state in (State.PAUSED, State.LOST) and any(value is not None for value in trial.curve)
    return TrialState.PRUNED if has_stopped else TrialState.FAIL


def _end_of(trial: Trial) -> float:
    return trial.finished or (trial.spells[-1].finished if trial.spells else trial.started)


def _strict_json(value: Any) -> Any:
    """NaN and infinities as text, because a browser cannot parse them."""
    return json.loads(json.dumps(to_builtin(value, or_text=True)), parse_constant=str)
