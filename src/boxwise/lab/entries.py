"""Reading a filled-in sheet as validated entries, each matched to its trial. Nothing here changes the study."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from boxwise.errors import InputError
from boxwise.history.constraints import Measured
from boxwise.history.trials import State, Trial
from boxwise.lab.campaign import Campaign
from boxwise.lab.constraints import outcome_names
from boxwise.sheets.cells import is_absent, looks_numeric
from boxwise.sheets.columns import are_numbers
from boxwise.sheets.formatting import cell_value
from boxwise.sheets.grids import Row
from boxwise.sheets.pools import descriptors, matches_descriptors, rows_of, with_descriptors
from boxwise.sheets.reading import Sheet, is_near
from boxwise.sheets.states import ResultColumns, failed_objective, outcome_in
from boxwise.spaces import Choice, Ordinal, Pool
from boxwise.spaces.parameters import UNSET
from boxwise.spaces.tree import is_active
from boxwise.values import Params, is_subset, value_key

ADDED_NOTE = "added to the sheet of"  # the note that links a trial to the sheet in which a person added its row
RESULT_STATES = (State.COMPLETE, State.FAILED)

_PRICE_TOLERANCE = 0.1  # relative; more than a spreadsheet's display would round
_RANGE_SLACK = 0.1  # as a share of --range: a yield of 103 is measurement error, but 850 is a typo


@dataclass(frozen=True)
class SheetEntry:
    row: Row
    trial: Trial | None  # None for a row that is new
    state: State
    value: float | None
    cost: float | None
    params: Params  # the values that were really used
    changed: Params  # the values that differ from those suggested
    notes: dict[str, Any]
    outcomes: Measured  # those that the row states
    is_repriced: bool = False
    stderr: float | None = None
    error: str | None = None  # why it has no result


class EntryReader:
    def __init__(self, campaign: Campaign, sheet: Sheet) -> None:
        self._campaign, self._sheet, self._history = campaign, sheet, campaign.study.history
        if (ids := sheet.find(campaign.heading("id"))) is None or not self._history.trials:
            raise InputError(
                f"{sheet.path} has no ids from this study's suggest; for other results, use boxwise import"
            )
        self._ids, self._results = ids, sheet.column(campaign.metric)
        self._costs, self._prices = (sheet.find(campaign.heading(name)) for name in ("actual cost", "price"))
        self._parameter_columns = {
            name: index for name in campaign.parameter_names if (index := sheet.find(name)) is not None
        }
        self._outcomes = {
            name: index for name in outcome_names(self._history) if (index := sheet.find(name)) is not None
        }
        used = {ids, self._costs, *self._parameter_columns.values(), *self._outcomes.values()}
        # The person typed each result, so it stands beside a state that boxwise does not know, such as "checked".
        self._result_columns = ResultColumns(sheet, self._results, used, lenient=range(len(sheet.header)))
        used |= {self._results, self._result_columns.stderr_column}
        used |= {self._prices, *map(sheet.find, campaign.prediction_headings)}
        self._notes = {index: sheet.label(index) for index in range(len(sheet.header)) if index not in used}
        self._descriptors = descriptors(rows_of(self._history.space))
        for index in self._outcomes.values():
            sheet.check_percentages(index)

    @property
    def missing_parameters(self) -> list[str]:
        """The parameters that the sheet has no column for."""
        return [name for name in self._campaign.parameter_names if name not in self._parameter_columns]

    def read(self) -> list[SheetEntry]:
        """A second row with the same id is a replicate. A row with no id is an experiment that a person added."""
        by_trial: dict[int | None, list[SheetEntry]] = {}
        for entry in self._sheet.each(self._entry):
            by_trial.setdefault(entry.trial.number if entry.trial else None, []).append(entry)
        extras = by_trial.pop(None, [])
        if not (numbers := sorted(number for number in by_trial if number is not None)):
            raise InputError(f"{self._sheet.path} has no ids; for results that were not suggested, use boxwise import")
        added = [trial for trial in self._history.trials if self._was_added_with(trial, numbers)]
        entries = []
        for copies in by_trial.values():
            first, *others = sorted(copies, key=lambda entry: _match_score(entry, added), reverse=True)
            entries.append(_with_earlier_result(first))
            extras += others
        extras = [replace(one, trial=None) for one in extras if one.state in RESULT_STATES]
        for matches in (_is_same, _has_same_params, _is_corrected):
            _match_added_rows(extras, added, matches)
        span = " to ".join(map(self._campaign.id_of, (numbers[0], numbers[-1])))
        extras = [one if one.trial else replace(one, notes=one.notes | {ADDED_NOTE: span}) for one in extras]
        entries.sort(key=lambda entry: entry.trial.number if entry.trial else 0)  # the order that they were priced in
        by_row = {entry.row.number: entry for entry in (*entries, *extras)}
        self._sheet.each(lambda row: self._check(by_row[row.number]), [entry.row for entry in by_row.values()])
        return list(by_row.values())

    def _was_added_with(self, trial: Trial, numbers: Sequence[int]) -> bool:
        """Whether it was added in a sheet that had any of these trials. Rows may have been deleted or added since."""
        span = str(trial.notes.get(ADDED_NOTE, "")) if isinstance(trial.notes, dict) else ""
        ends = [end for text in span.split(" to ") if text and (end := self._campaign.number_in(text)) is not None]
        return bool(ends) and any(ends[0] <= number <= ends[-1] for number in numbers)

    def _entry(self, row: Row) -> SheetEntry:
        sheet, trial = self._sheet, self._trial(row)
        state, value, error = self._result_columns.outcome(row)
        notes = {name: sheet.note(row, index) for index, name in self._notes.items() if row.cells[index]}
        outcomes: Measured = {}
        for name, index in self._outcomes.items():
            if state in (State.COMPLETE, State.PENDING) and not is_absent(row.cells[index]):
                outcome = outcome_in(sheet, row, index)
                if outcome.value is None:
                    notes[name] = row.cells[index]
                if outcome.value is not None or name not in self._campaign.objectives:
                    outcomes[name] = outcome.value
                elif outcome.state == State.FAILED and value is not None:
                    state, value, error = failed_objective(name)
        if state == State.FAILED:  # its numbers are no result, but they were paid for
            measured = {self._campaign.metric: self._results, **self._outcomes}
            notes |= {name: sheet.note(row, i) for name, i in measured.items() if looks_numeric(row.cells[i])}
            outcomes = {}
        suggested = self._history.replaced.get(trial.number, (trial.params,))[0] if trial else {}
        has_run = state in RESULT_STATES
        changed = self._earlier_changes(row, trial, suggested) | self._changed_params(row, suggested) if has_run else {}
        params = self._actual_params(row, suggested, changed) if changed or (has_run and not trial) else suggested
        cost = sheet.amount(row, self._costs)
        is_repriced = cost is None and self._price_was_edited(row, trial)
        stderr = self._result_columns.stderr(row) if state == State.COMPLETE else None
        return SheetEntry(row, trial, state, value, cost, params, changed, notes, outcomes, is_repriced, stderr, error)

    def _trial(self, row: Row) -> Trial | None:
        if is_absent(text := self._sheet.text(row, self._ids)):
            return None
        if (number := self._campaign.number_in(text)) is None:
            problem = f"{text!r:.60} is not an id of this study, whose ids look like {self._campaign.id_of(0)!r}"
            remedy = "check that the sheet belongs to it, and leave the id empty in a row that you add"
            raise self._sheet.problem(row, self._ids, f"{problem}; {remedy}")
        return self._history.trials[number]

    def _earlier_changes(self, row: Row, trial: Trial | None, suggested: Params) -> Params:
        """Parameter changes that an earlier recording stored, for the cells that this row leaves empty."""
        filled = [name for name, index in self._parameter_columns.items() if row.cells[index]]
        stated = with_descriptors({name: suggested.get(name) for name in filled}, self._descriptors)
        return {
            name: value
            for name, value in (trial.params if trial else {}).items()
            if name in self._campaign.parameter_names and name not in stated and value != suggested.get(name, ...)
        }

    def _changed_params(self, row: Row, suggested: Params) -> Params:
        sheet, changed = self._sheet, {}
        for name, index in self._parameter_columns.items():
            old, text = suggested.get(name, ...), row.cells[index]
            if not text or text == str(cell_value(old)) or (old is ... and suggested and is_absent(text)):
                continue
            if (parameter := self._history.space.parameters.get(name)) is None:  # a name that is not modelled
                parameter = Choice(list(self._descriptors.get(name, [text])))
            value = sheet.parameter_value(row, index, parameter)
            if is_near(value, old) or value_key(value) == value_key(old):
                continue
            # Any number may have been used, but a name that is not a choice is probably a typo.
            is_numeric = not isinstance(parameter, Ordinal | Choice) or are_numbers([value, *parameter.values])
            changed[name] = value if is_numeric else sheet.checked(row, index, parameter)
        return changed

    def _actual_params(self, row: Row, suggested: Params, changed: Params) -> Params:
        """The values that were really used.

        Descriptors follow a changed name. The price, and any label that no longer fits, are dropped so that they are
        looked up again.
        """
        parameters, given = self._history.space.parameters, suggested | with_descriptors(changed, self._descriptors)
        for name, parameter in parameters.items():
            if not is_active(parameter, given):
                given.pop(name, None)
            elif name not in given and parameter.default is UNSET:
                raise self._sheet.problem(
                    row, self._parameter_columns.get(name), f"{name!r} has no value; write the value that was used"
                )
        actual = {name: given[name] for name in self._campaign.parameter_names if name in given}
        return {
            name: value
            for name, value in actual.items()
            if name in parameters or matches_descriptors(name, actual, self._descriptors)
        }

    def _price_was_edited(self, row: Row, trial: Trial | None) -> bool:
        price = None if self._prices is None else self._sheet.note(row, self._prices)
        expected = trial and trial.expected_cost
        return are_numbers([price, expected]) and not is_near(price, expected, _PRICE_TOLERANCE)

    def _check(self, entry: SheetEntry) -> None:
        history, trial, row = self._history, entry.trial, entry.row
        has_result = trial is not None and trial.state in RESULT_STATES
        low, high = self._campaign.lab_settings.bounds or (-math.inf, math.inf)
        slack = _RANGE_SLACK * (high - low)
        if entry.value is not None and not low - slack <= entry.value <= high + slack:
            problem = f"{entry.value:g} is far outside {low:g} to {high:g}; correct it, or give suggest a wider --range"
            raise self._sheet.problem(row, self._results, problem)
        if entry.state == State.LOST and has_result:
            remedy = "write the right result, or failed if it cannot be trusted"
            raise self._sheet.problem(row, self._results, f"it was recorded as run, so it cannot be skipped; {remedy}")
        if entry.state in RESULT_STATES and not has_result and entry.cost is None:
            is_off_list = (
                trial is None and isinstance(history.space, Pool) and not _is_listed(history.space, entry.params)
            )
            if not history.cost_is_known or (is_off_list and self._campaign.lab_settings.price_column):
                problem = f"it has no price, so write its {self._campaign.heading('actual cost')}"
                raise self._sheet.problem(
                    row, self._costs, f"{problem}; an estimate will do, and can be corrected later"
                )


def _with_earlier_result(entry: SheetEntry) -> SheetEntry:
    """Keep the recorded result if its cell is now empty. The row's cost and other outcomes are still read."""
    if entry.state == State.PENDING and (trial := entry.trial) and trial.state in RESULT_STATES:
        return replace(entry, state=trial.state, value=trial.value, params=trial.params)
    return entry


def _is_listed(pool: Pool, params: Params) -> bool:
    return (
        all(one.contains(params[n]) for n, one in pool.parameters.items() if n in params)
        and pool.check(params).row is not None
    )


def _has_same_result(entry: SheetEntry, trial: Trial) -> bool:
    return entry.state == trial.state and (entry.value == trial.value or is_near(entry.value, trial.value, 1e-12))


def _has_same_params(entry: SheetEntry, trial: Trial) -> bool:
    return is_subset(entry.params, trial.params)


def _is_corrected(entry: SheetEntry, trial: Trial) -> bool:
    """Whether it is the same result with corrected parameters.

    Failures and zeros are common, so for those only one parameter may differ.
    """
    others = [name for name, value in entry.params.items() if not is_subset({name: value}, trial.params)]
    return _has_same_result(entry, trial) and (len(others) == 1 or bool(entry.value))


def _is_same(entry: SheetEntry, trial: Trial) -> bool:
    return _has_same_result(entry, trial) and _has_same_params(entry, trial)


def _match_score(entry: SheetEntry, added: Sequence[Trial]) -> tuple[bool, ...]:
    """Ranks rows that share an id. The highest is the suggested experiment, however the sheet is sorted."""
    assert entry.trial is not None
    is_replicate = any(_is_same(entry, trial) for trial in added)
    has_run = entry.state in RESULT_STATES
    return _is_same(entry, entry.trial), not is_replicate, not entry.changed, has_run


def _match_added_rows(
    extras: list[SheetEntry], added: list[Trial], matches: Callable[[SheetEntry, Trial], bool]
) -> None:
    """Match rows to the trials that an earlier recording added, and remove those trials from `added`."""
    for index, entry in enumerate(extras):
        if entry.trial is None and (trial := next((one for one in added if matches(entry, one)), None)):
            extras[index] = replace(entry, trial=trial)
            added.remove(trial)
