"""How a row's run ended. The same words count in a result's cell and in a state column, for every command."""

from collections.abc import Collection
from typing import NamedTuple

from boxwise.history.trials import State
from boxwise.sheets.cells import column_key, is_absent, looks_numeric
from boxwise.sheets.grids import Row
from boxwise.sheets.names import stderr_names, words_of
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import Sheet

_SKIPPED = "skipped, skip, not run, not done"
_WORDS = {
    State.COMPLETE: "finished, complete, completed, done, success, successful, succeeded, ok, terminated",
    State.FAILED: "failed, fail, failure, error, errored, crashed, broken, oom, out of memory, timeout, timed out",
    State.LOST: "killed, stopped, early stopped, pruned, aborted, abandoned, interrupted, preempted, cancelled, "
    f"canceled, incomplete, unfinished, stale, {_SKIPPED}",
    State.PENDING: "running, in progress, started, paused, pending, queued, scheduled, waiting, planned, not run yet, "
    "not yet run, not yet, not started, tbd, tba, todo, ?, candidate, staged, stopping, new, suspended",
}
_STATES = {column_key(word): state for state, words in _WORDS.items() for word in words.split(", ")}
_SKIPPED_KEYS = set(map(column_key, _SKIPPED.split(", ")))
_AMBIGUOUS = {"new", "candidate", "stale", "suspended"}  # these may describe a sample, so they prove no state column


class Outcome(NamedTuple):
    state: State
    value: float | None = None
    error: str | None = None

    @property
    def has_run(self) -> bool:
        return self.state != State.PENDING and self != SKIPPED


SKIPPED = Outcome(State.LOST, error="it was skipped")


def outcome_in(sheet: Sheet, row: Row, column: int) -> Outcome:
    """Read a result that a person typed. An empty cell, a failure and a result of zero are three different things."""
    if (number := sheet.number(row, column)) is not None:
        return Outcome(State.COMPLETE, float(number))
    if is_absent(text := row.cells[column]):
        return Outcome(State.PENDING)
    if (state := _state(text)) and state != State.COMPLETE:
        return _unfinished(state, text, "it failed" if state == State.FAILED else f"it was {text.lower()}")
    remedy = "write a number (0 is a result too), failed or skipped, or leave it empty if there is no result yet"
    raise sheet.problem(row, column, f"{text!r:.60} is not a result; {remedy}")


def failed_objective(name: str) -> Outcome:
    """With several objectives, a run fails if any of them does."""
    return Outcome(State.FAILED, error=f"its {name} failed")


def state_columns(sheet: Sheet, excluded: Collection[int | None]) -> list[int]:
    """The columns that give a run's state.

    A column named "state" may be a parameter, such as solid or liquid, so it must hold at least one word such as
    "finished".
    """
    return [
        index
        for index, name in enumerate(sheet.header)
        if words_of(name)[-1] in ("state", "status")
        and index not in excluded
        and any(
            _state(text) and column_key(text) not in _AMBIGUOUS for text in (sheet.text(r, index) for r in sheet.rows)
        )
    ]


class ResultColumns:
    """A sheet's result, with the columns that give its standard error and say whether its run finished.

    An unknown word in a state column raises, because its run may be unfinished. In a `lenient` column it is ignored.
    """

    def __init__(
        self, sheet: Sheet, value: int, parameters: Collection[int | None], lenient: Collection[int | None]
    ) -> None:
        self._sheet, self._value, self._lenient = sheet, value, lenient
        self.states = state_columns(sheet, {value, *parameters})
        found = sheet.find(*stderr_names(sheet.header[value]))
        is_stderr = found not in (value, *parameters) and any(looks_numeric(r.cells[found or 0]) for r in sheet.rows)
        self.stderr_column = found if is_stderr else None
        sheet.check_percentages(value)

    def outcome(self, row: Row) -> Outcome:
        return self.unfinished(row) or outcome_in(self._sheet, row, self._value)

    def unfinished(self, row: Row) -> Outcome | None:
        """The outcome of a run that a state column marks as unfinished. Its value, if it has one, is partial."""
        for column in self.states:
            text, name = self._sheet.text(row, column), self._sheet.header[column]
            if (state := _state(text)) and state != State.COMPLETE:
                partial = "" if is_absent(value := row.cells[self._value]) else f", at {value}"
                return _unfinished(state, text, f"its {name} was {text}{partial}")
            if not (state or is_absent(text) or column in self._lenient):
                raise self._sheet.problem(
                    row,
                    column,
                    f"{text!r:.60} does not say whether the run finished; write finished, failed, stopped or running, "
                    f"or add {option('ignore', name)} to treat such rows as finished, "
                    f"or {option('params', name)} if it is a parameter",
                )
        return None

    def stderr(self, row: Row) -> float | None:
        return self._sheet.amount(row, self.stderr_column, "standard error")


def _unfinished(state: State, text: str, error: str) -> Outcome:
    return SKIPPED if column_key(text) in _SKIPPED_KEYS else Outcome(state, error=error)


def _state(text: str) -> State | None:
    return _STATES.get(column_key(text.rstrip(".").rpartition(".")[2]))  # also RunStatus.FAILED
