"""Reads the earlier studies that `warm_start` names, and makes the event that stores what is needed of them."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwise.errors import InputError, StorageError
from boxwise.history.constraints import Measured
from boxwise.history.earlier import UNNAMED, EarlierRecord, EarlierTrial
from boxwise.history.events import Configured, Event, WarmStarted
from boxwise.history.history import History
from boxwise.history.trials import CostSource, State, Trial
from boxwise.models.gp.hyperparameters import subsample_rows
from boxwise.storage import open_store, study_names, without_password
from boxwise.storage.journal import Journal
from boxwise.surrogates.curves import rung_steps
from boxwise.surrogates.earlier import known_columns
from boxwise.values import to_builtin

logger = logging.getLogger("boxwise")

MAX_STUDIES, MAX_TRIALS, MAX_BYTES = 100, 300, 20_000_000
_MAX_WITH_INHERITED = 10  # studies in all, up to which the sources' own earlier studies are kept too

# A Study, an Optuna study, the path or URL of a storage, the path of a sheet, or a list of those.
WarmStart = Any


class _Found(NamedTuple):
    record: EarlierRecord
    identity: object = None  # see `_identity`
    is_inherited: bool = False  # it is an earlier study of a source


class Wanted(NamedTuple):
    """What the new study is about. It settles what a sheet leaves open."""

    params: Sequence[str] = ()
    metric: str | None = None
    direction: str = "minimize"
    stored: Sequence[EarlierRecord] = ()  # they stand in for a file that is gone
    other_objectives: Mapping[str, str] | None = None


def read_studies(sources: list[Any], wanted: Wanted) -> list[EarlierRecord]:
    """For an adapter, which converts their params before it passes them to a study as `warm_start`."""
    found = [one for position, source in enumerate(sources, 1) for one in _read(source, position, wanted)]
    return _selected(found)


def read_objects(given: WarmStart) -> list[Any]:
    """The sources in a form that can be pickled. Files are read later, once the direction is known."""
    sources: list[Any] = []
    for position, source in enumerate(listed(given), 1):
        is_file = isinstance(source, str | os.PathLike)
        sources += [source] if is_file else _read(source, position, Wanted())
    return [_thinned(one) if isinstance(one, _Found) else one for one in sources]


def listed(given: WarmStart) -> list[Any]:
    is_list = isinstance(given, Iterable) and not (
        isinstance(given, str | bytes | Mapping) or hasattr(given, "columns")
    )
    sources = list(islice(given, MAX_STUDIES + 1)) if is_list else [given]
    _check_count(len(sources))
    return sources


def warm_start_events(sources: list[Any], history: History, settings: Configured) -> list[Event]:
    """No event if the study already has exactly these earlier studies."""
    wanted = Wanted(
        [*history.space.parameters], settings.metric, history.direction, history.earlier, settings.other_objectives
    )
    found: list[_Found] = []
    for position, source in enumerate(sources, 1):
        read = list(_read(source, position, wanted))
        # An adapter gives records, and its space may still be growing.
        found += read if isinstance(source, EarlierRecord) else _usable(read, history)
    records = _selected(found)
    text = json.dumps([record.with_params(partial(to_builtin, or_text=True)).to_json() for record in records])
    if len(text) > MAX_BYTES:
        raise InputError(f"warm_start would store over {MAX_BYTES // 10**6} MB; give fewer earlier studies")
    stored = json.loads(text)
    return [] if stored == [record.to_json() for record in history.earlier] else [WarmStarted(stored)]


def _selected(found: list[_Found]) -> list[EarlierRecord]:
    """Each study once, in the order given. Inherited ones fill what room the others leave, the nearest first."""
    found, kept = [_thinned(one) for one in found if one.record.trials], list[int]()
    for position in sorted(range(len(found)), key=lambda position: found[position].is_inherited):
        record, _, is_inherited = found[position]
        has_room = not is_inherited or len(kept) < _MAX_WITH_INHERITED
        if has_room and all(record[1:] != found[other].record[1:] for other in kept):
            kept.append(position)
            _check_count(len(kept))
    return [found[position].record for position in sorted(kept)]


def _check_count(count: int) -> None:
    if count > MAX_STUDIES:
        raise InputError(f"warm_start has over {MAX_STUDIES} earlier studies; give the latest or the most similar ones")


def _read(source: Any, position: int, wanted: Wanted) -> Iterator[_Found]:
    if isinstance(source, EarlierRecord | _Found):
        yield source if isinstance(source, _Found) else _Found(source)
    elif isinstance(earlier := getattr(source, "history", None), History):
        yield from _from_history(_label(source.storage, source.name) or f"study {position}", earlier)
    elif isinstance(source, str | os.PathLike):
        yield from _read_location(os.fspath(source), wanted)
    elif _is_optuna(source):
        yield from _read_imported(source, None, wanted)
    else:
        raise InputError(
            f"warm_start has a {type(source).__name__}; give a Study, an Optuna study, the path or URL of their "
            "storage, the path of a sheet, or a list of those"
        )


def _read_location(location: str, wanted: Wanted) -> Iterator[_Found]:
    shown = without_password(location)
    location = location if "://" in location else str(Path(location).expanduser())
    if "://" not in location and not Path(location).is_file():
        # The command that began a study also resumes it, even if its earlier studies are gone.
        kept = [record for record in wanted.stored if record.name == shown or record.name.startswith(f"{shown} (")]
        if not kept:
            raise InputError(f"warm_start has {shown!r}, which is not a file; check the path")
        yield from map(_Found, kept)
        return
    from boxwise.sheets.databases import is_sqlite, is_url  # the readers are slow to import

    try:
        if (is_url(location) or is_sqlite(location)) and not _is_optuna(location):
            for name in study_names(location):
                with closing(open_store(location, name, create=False)) as store:
                    yield from _from_history(_label(shown, name), Journal(store, None, None).history)
        else:
            yield from _read_imported(location, shown, wanted)
    except (InputError, StorageError) as error:
        raise type(error)(f"warm_start: {error}") from None


def _is_optuna(source: Any) -> bool:
    from boxwise.sheets.sources import is_optuna_source

    return is_optuna_source(source)


def _read_imported(source: Any, location: str | None, wanted: Wanted) -> Iterator[_Found]:
    """A sheet, an Optuna study, or every study in an Optuna storage."""
    from boxwise.sheets.sources import optuna_study_names, read_earlier_results

    names: list[Any] = optuna_study_names(source) if location and _is_optuna(source) else [None]
    _check_count(len(names))
    for name in names:
        try:
            read = read_earlier_results(
                source, wanted.params, wanted.metric, wanted.direction, name, wanted.other_objectives
            )
        except InputError as error:
            if names == [None] and location and not wanted.metric:
                raise InputError(
                    f"{error}. For a warm start, the study's own metric= names the column of results"
                ) from None
            if len(names) == 1:
                raise
            logger.warning("warm_start leaves out %s: %s", _label(location, name), error)
            continue
        label = _label(location, name) if location else source.study_name
        trials = [(trial, trial.constraints) for trial in read.trials]
        yield _Found(_record(label, read.definition.direction, read.definition.settings, trials))


def _label(storage: object, name: str | None) -> str:
    if not storage:
        return name or ""
    return f"{storage} ({name})" if name not in (None, "default") else str(storage)


def _usable(found: list[_Found], history: History) -> list[_Found]:
    """A storage may also hold studies of other spaces, and this study itself. Those are left out."""
    found = [one for one in found if one.identity is None or one.identity != _identity(history)]
    records = [one.record for one in found if one.record.trials]
    if found and not records:
        logger.warning("warm_start leaves out %s, which has no results", found[0].record.name)
    related = [one for one in found if known_columns(history.space, one.record.trials).any()]
    if records and not related:
        names = ", ".join(dict.fromkeys(name for trial in records[0].trials for name in trial.params))
        raise InputError(
            f"warm_start has {records[0].name!r}, which has no parameter with values that fit this space; it has "
            f"{names:.200}; use the same names, or leave it out"
        )
    return related


def _identity(history: History) -> object:
    return (history.settings.seed, history.trials[0].started) if history.trials else None


def _thinned(found: _Found) -> _Found:
    if len((record := found.record).trials) <= MAX_TRIALS:
        return found
    name, direction = next(iter(record.objectives.items()))
    losses = np.array([trial.outcomes.get(name, np.nan) for trial in record.trials])
    ranked = np.argsort(-losses if direction == "maximize" else losses, kind="stable")
    trials = [record.trials[row] for row in subsample_rows(len(losses), MAX_TRIALS, ranked)]
    return found._replace(record=record._replace(trials=trials))


def _from_history(name: str, history: History) -> Iterator[_Found]:
    """A study, and then its own earlier studies: one that started warm is short, and says little alone."""
    trials = [
        (trial, history.reported.get(trial.number, {}))
        for trial in history.trials
        if trial.curve or not history.is_uninformative(trial)
    ]
    yield _Found(_record(name, history.direction, history.settings, trials), identity := _identity(history))
    for position, record in enumerate(history.earlier[:_MAX_WITH_INHERITED], 1):
        yield _Found(record._replace(name=f"{name} (its earlier study {position})"), identity, is_inherited=True)


def _record(name: str, direction: str, settings: Configured, trials: list[tuple[Trial, Measured]]) -> EarlierRecord:
    """Each trial comes with the constraints that its objective reported."""
    first = settings.metric or UNNAMED
    ended = [pair for pair in trials if pair[0].curve or pair[0].state in (State.COMPLETE, State.FAILED)]
    longest = max((trial.steps or len(trial.curve) for trial, _ in ended), default=0)
    kept = [_from_trial(trial, reported, first, trial.steps or longest) for trial, reported in ended]
    return EarlierRecord(name, {first: direction} | settings.other_objectives, kept)


def _from_trial(trial: Trial, reported: Measured, objective: str, steps: int) -> EarlierTrial:
    if trial.state == State.FAILED:
        return EarlierTrial(trial.params, {}, failed=True)
    outcomes = {name: value for name, value in (trial.outcomes | {objective: trial.value}).items() if value is not None}
    broke = any(excess is not None and excess > 0 for excess in reported.values())
    cost = None if trial.cost_source == CostSource.ESTIMATED else trial.cost
    if cost and trial.state != State.COMPLETE:
        cost *= steps / len(trial.curve)
    return EarlierTrial(trial.params, outcomes, cost, broke, steps if trial.curve else None, _readings(trial.curve))


def _readings(curve: Sequence[float | None]) -> tuple[tuple[int, float], ...]:
    """The last value of a learning curve, and those at a few steps that double."""
    steps = rung_steps(len(curve)) if curve else ()
    return tuple((step, value) for step in steps if (value := curve[step - 1]) is not None)
