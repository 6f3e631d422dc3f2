"""A column that says how each run ended, as experiment trackers write it."""

from collections.abc import Collection

from boxwise.history.trials import State
from boxwise.sheets.cells import column_key, is_absent
from boxwise.sheets.columns import words_of
from boxwise.sheets.grids import Row
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import Sheet

_WORDS = {
    State.COMPLETE: "finished, complete, completed, done, success, successful, succeeded, ok, terminated",
    State.FAILED: "failed, fail, failure, error, errored, crashed, broken, oom, out of memory, timeout, timed out",
    State.LOST: "killed, stopped, early stopped, pruned, aborted, abandoned, interrupted, preempted, cancelled, "
    "canceled, incomplete, unfinished",
    State.PENDING: "running, in progress, started, paused, pending, queued, scheduled, waiting, planned, skipped",
}
_STATES = {column_key(word): state for state, words in _WORDS.items() for word in words.split(", ")}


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
        and any(_state(sheet.text(row, index)) for row in sheet.rows)
    ]


def state_in(sheet: Sheet, row: Row, column: int, strict: bool) -> State | None:
    """The row's state, or None if the cell is empty.

    With `strict`, an unknown word raises, because its run may be unfinished.
    """
    if (state := _state(text := sheet.text(row, column))) or is_absent(text) or not strict:
        return state
    name = sheet.header[column]
    raise sheet.problem(
        row,
        column,
        f"{text!r:.60} does not say whether the run finished; write finished, failed, stopped or running, "
        f"or add {option('ignore', name)} to treat such rows as finished, "
        f"or {option('params', name)} if it is a parameter",
    )


def _state(text: str) -> State | None:
    return _STATES.get(column_key(text.rpartition(".")[2]))  # also RunStatus.FAILED
