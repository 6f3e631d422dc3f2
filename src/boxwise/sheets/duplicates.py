"""Matching a file's trials with those that a study already has."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from boxwise.errors import InputError
from boxwise.formatting import round_significant
from boxwise.history.constraints import Measured
from boxwise.history.trials import State, Trial
from boxwise.sheets.cells import column_key, without_unit
from boxwise.sheets.names import names_an_outcome
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import File
from boxwise.values import finite_number, format_params, value_key

_DIGITS = 10  # significant digits that must agree; spreadsheets drop the last few


class Edit(NamedTuple):
    """A row that differs from the trial that was imported with the same parameters."""

    new: Trial
    old: Trial

    def changes(self) -> dict[str, tuple[float | None, float]]:
        """The cost and outcomes that differ, as (old, new). An empty cell changes nothing."""
        before = _measurements(self.old)
        return {
            name: (old, value)
            for key, (name, value) in _measurements(self.new).items()
            if _rounded(old := before[key][1] if key in before else None) != _rounded(value)
        }

    def outcomes(self) -> Measured:
        """The corrected outcomes. The file has an outcome among its notes if that outcome's limit was removed."""
        now = {key: value for key, (_, value) in _measurements(self.new).items()}
        return {
            name: now.get(_outcome_key(name), value) for name, value in self.old.outcomes.items()
        } | self.new.outcomes


class Comparison(NamedTuple):
    new: list[Trial]  # all that the study lacks, including those in the edits
    value_edits: list[Edit]
    detail_edits: list[Edit]  # the same value, but another cost or outcome


def additions_and_corrections(
    path: File, trials: Sequence[Trial], known: Sequence[Trial], names: Sequence[str], correct: bool | None
) -> tuple[list[Trial], list[Edit]]:
    """The file's trials to add, and those that replace a known result. If `correct` is None, an edit is an error."""
    unknown, value_edits, edits = compare_trials(trials, known, names)
    if correct is False:
        return unknown, []
    # Another value for the same parameters is a replicate, unless most of the file was imported before.
    if value_edits and (correct or 2 * (len(unknown) - len(edits)) <= len(trials)):
        if not correct:
            raise _edit_error(path, value_edits[0], *(t.state if t.value is None else t.value for t in value_edits[0]))
        edits = value_edits + edits
    if edits and not correct:
        name, (before, now) = next(iter(edits[0].changes().items()))
        raise _edit_error(path, edits[0], f"{name} {now}", f"no {name}" if before is None else before)
    corrections = {id(edit.new) for edit in edits}
    return [trial for trial in unknown if id(trial) not in corrections], edits


def _edit_error(path: File, edit: Edit, now: object, before: object) -> InputError:
    return InputError(
        f"{path} was imported before, but now has {now} at ({format_params(edit.new.params)}), where trial "
        f"{edit.old.number} has {before}; add {option('correct', True)} to replace such results, "
        f"or {option('correct', False)} to keep both as replicates"
    )


def compare_trials(trials: Sequence[Trial], known: Sequence[Trial], names: Sequence[str]) -> Comparison:
    """Each known trial matches at most one of the file's, so replicates in a file are kept.

    A trial is identified by its start time if the file has one, and otherwise by its parameters and result.
    """

    rows, stored = list(trials), list(known)

    def params(trial: Trial) -> Hashable:
        return _rounded([trial.params.get(name, ...) for name in names])

    def result(trial: Trial) -> Hashable:
        state = State.FAILED if trial.state == State.LOST else trial.state  # a correction stores both as failed
        return params(trial), state, _rounded(trial.value)

    def start(trial: Trial) -> Hashable:
        return round(trial.started, 3), params(trial)

    def take_pairs(
        key: Callable[[Trial], Hashable], accept: Callable[[Trial, Trial], bool] | None = None, is_timed: bool = False
    ) -> list[Edit]:
        """Pair trials that have the same key, and remove them from `rows` and `stored`.

        Without `accept`, any row pairs with any trial that it can correct.
        """
        nonlocal rows, stored
        groups: dict[Hashable, deque[Trial]] = {}
        news = [new for new in rows if (new.started if is_timed else accept or not new.started)]
        for old in stored if news else []:
            if accept or _is_correctable(old):
                groups.setdefault(key(old), deque()).append(old)
        pairs = []
        for new in news if groups else []:
            group = groups.get(key(new), deque())
            if (index := next((i for i, old in enumerate(group) if not accept or accept(new, old)), None)) is not None:
                pairs.append(Edit(new, group[index]))
                del group[index]
        paired_rows, paired_stored = {id(pair.new) for pair in pairs}, {id(pair.old) for pair in pairs}
        rows = [trial for trial in rows if id(trial) not in paired_rows]
        stored = [trial for trial in stored if id(trial) not in paired_stored]
        return pairs

    take_pairs(start, lambda new, old: new.value is None or old.value is not None, is_timed=True)
    take_pairs(result, lambda new, old: not (_can_correct(new, old) and Edit(new, old).changes()))
    unknown = rows
    detail_edits = take_pairs(result)
    return Comparison(unknown, take_pairs(params), detail_edits)


def _can_correct(new: Trial, old: Trial) -> bool:
    return not new.started and _is_correctable(old)


def _is_correctable(trial: Trial) -> bool:
    return trial.origin == "added" and trial.state in (State.COMPLETE, State.FAILED)


def _measurements(trial: Trial) -> dict[str, tuple[str, float]]:
    """The name and value of the cost and of each outcome. An outcome that has no limit is among the notes."""
    notes = trial.notes if isinstance(trial.notes, dict) else {}
    noted = {name: value for name, value in notes.items() if names_an_outcome(name)}
    outcomes = noted | trial.outcomes if trial.state == State.COMPLETE else {}
    keyed = {_outcome_key(name): (name, value) for name, value in outcomes.items()} | {
        "": ("cost", trial.cost),
        " ": ("stderr", trial.stderr),
    }
    return {key: (name, number) for key, (name, value) in keyed.items() if (number := finite_number(value)) is not None}


def _outcome_key(name: str) -> str:
    return column_key(without_unit(name))


def _rounded(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(_rounded, value))
    return round_significant(value, _DIGITS) if isinstance(value, float) else value_key(value)
