"""Writing results to the journal. tell_events.py and add_events.py check them and build the events."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError, StorageError
from boxwise.history.events import Event
from boxwise.history.history import History
from boxwise.history.masking import masked
from boxwise.history.objectives import missing_objective, remedy
from boxwise.history.trials import Trial, copy_trial, replace_trial
from boxwise.storage.journal import EventBuilder
from boxwise.study.add_events import add_events
from boxwise.study.raw_result import RawResult
from boxwise.study.state import StudyState
from boxwise.study.tell_events import find_trial, tell_events
from boxwise.values import finite_number


def record_result(state: StudyState, trial: Trial | int, raw: RawResult) -> Trial:
    """Implements `Study.tell`, `Study.fail` and `Study.abandon`."""
    number = getattr(trial, "number", trial)
    if raw.seconds is None and isinstance(number, int):
        raw = replace(raw, seconds=state.stopwatch.elapsed(number))
    deferred_error: InputError | None = None

    def build_events(history: History) -> list[Event]:
        nonlocal deferred_error
        events, deferred_error = tell_events(history, trial, raw, state.ledger)
        return events

    with state.lock, state.stopwatch:
        try:
            updated = update_trial(state, trial, build_events, keep=True)
        except StorageError as failure:
            outcome = f"trial {number} gave {masked(str(raw.error if raw.value is None else raw.value)):.2000}"
            raise StorageError(
                f"{failure}. Not saved yet; tell it again, or continue and the next write will save it: {outcome}"
            ) from failure
        state.stopwatch.stop_trial(updated.number)
    if deferred_error:
        raise deferred_error
    return updated


def update_trial(state: StudyState, trial: Trial | int, build_events: EventBuilder, *, keep: bool = False) -> Trial:
    """Write events about one trial, and return the updated trial. `keep` is as for `Journal.write`."""
    with state.lock:
        state.journal.write(build_events, keep=keep)
        return copy_trial(find_trial(state.journal.history, trial))


def add_result(state: StudyState, params: Any, raw: RawResult, charge: bool) -> Trial:
    given, names = raw.value, state.history.settings.objective_names
    raw = raw.with_one_value("the added trial", names, has_steps=False)
    missing = missing_objective(raw.outcomes if isinstance(raw.outcomes, Mapping) else {}, names)
    if missing and finite_number(raw.value) is not None:
        raise InputError(f"the added result is {given!r:.200}, with no {missing!r}; {remedy(names)}")
    measured = {"constraints": raw.constraints, "outcomes": raw.outcomes, "stderr": raw.stderr}
    trial = Trial(0, params, raw.state, raw.value, raw.cost, raw.notes, **measured)
    return add_trials(state, [trial], bool(charge))[0]


def add_trials(state: StudyState, trials: Iterable[Trial], charge: bool | None) -> list[Trial]:
    added = list(trials)
    for trial in added:
        if not isinstance(trial, Trial):
            raise InputError(f"trials contains {trial!r:.60}; give bw.Trial objects, or use add()")
    if charge is not None:
        added = [replace_trial(trial, charged=charge) for trial in added]
    with state.lock:
        state.journal.write(lambda history: add_events(history, added, state.ledger))
        stored = state.journal.history.trials
        return [copy_trial(trial) for trial in stored[len(stored) - len(added) :]]
