"""Reading the export of a tuner or tracker by its `Layout`."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from boxwise.errors import InputError
from boxwise.history.trials import State
from boxwise.sheets.cells import NumericCell, column_key, is_absent, match_names
from boxwise.sheets.columns import ChosenParameters, unify_number_types
from boxwise.sheets.formats import PlainFormat, literal_value
from boxwise.sheets.grids import Row
from boxwise.sheets.layouts import HYPEROPT, NEPTUNE, RAY, Layout, expand_nested, sorted_runs
from boxwise.sheets.names import names_a_parameter, names_an_outcome, names_bookkeeping
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import Sheet
from boxwise.sheets.roles import ParameterColumns, are_numeric, check_are_parameters, parameter_columns
from boxwise.sheets.states import Outcome
from boxwise.sheets.times import moment_in, seconds_in


class TrackerFormat(PlainFormat):
    is_logged = True

    def __init__(
        self,
        layout: Layout,
        sheet: Sheet,
        metric: str | None,
        cost: str | None,
        params: Collection[str],
        ignore: Collection[str],
    ) -> None:
        self._layout, self.kind, self.direction = layout, layout.kind, layout.direction
        expand_nested(sheet, layout.nested)
        self._prefixed = _prefixed_columns(sheet, layout.parameter_prefix)
        _clean_cells(sheet, self._prefixed.values() if layout is HYPEROPT else ())
        super().__init__(sheet, metric, cost, params, ignore)
        if layout.direction and self.value_column != sheet.find(layout.metric or ""):
            self.direction = None
        self._full_fidelity = self._find_full_fidelity()
        if layout.may_run and not self._results.states:
            self.remarks = ["the file has no state column, so runs that crashed or are still running count as finished"]
        self._start, self._end = layout.find(sheet, *layout.start), layout.find(sheet, *layout.end)
        durations = ((layout.find(sheet, name), unit) for name, unit in layout.durations.items())
        filled = (one for one in durations if one[0] is not None and any(row.cells[one[0]] for row in sheet.rows))
        self._duration, self._unit = next(filled, (None, 1.0))
        self._is_timed = self.cost_column is None
        if self._duration is not None:
            self.cost_rule = f"the column {sheet.header[self._duration]!r}, in seconds"
        elif self._start is not None and self._end is not None:
            self.cost_rule = "the seconds from start to end"

    def default_cost_column(self) -> int | None:
        """A logged `cost` is often a loss, so the tracker's own time comes first."""
        return None if self._layout.durations or self._layout.end else super().default_cost_column()

    def _value_column(self, metric: str | None) -> int:
        found = None if metric is None else self.find_result(metric)
        if found is None and self._layout.metric:
            return self.sheet.column(self._layout.metric)
        return super()._value_column(metric) if found is None else found

    def find_result(self, name: str) -> int | None:
        return self.sheet.find(*(prefix + name for prefix in self._layout.metric_prefixes), name)

    def metric(self, given: str | None) -> str | None:
        if given is None or column_key(given) in ("value", "finalobjectivevalue"):
            return None
        return next((given.removeprefix(one) for one in self._layout.metric_prefixes if given.startswith(one)), given)

    def find(self, name: str) -> int | None:
        found = match_names(name, self._prefixed)
        return list(self._prefixed.values())[found[0]] if found else self.sheet.find(name)

    def outcome(self, row: Row) -> Outcome:
        return self._unfinished(row) or super().outcome(row)

    def may_lack_params(self, row: Row) -> bool:
        return self.outcome(row).state != State.COMPLETE

    def _unfinished(self, row: Row) -> Outcome | None:
        if self._layout.fidelity:
            return self._stopped_early(row)
        for column, word, state in self._flags:
            if row.cells[column].lower() == word:
                return Outcome(state, error=f"its {self.sheet.header[column]} was {row.cells[column]}")
        return None

    @cached_property
    def _flags(self) -> list[tuple[int, str, State]]:
        """Columns that give a state in other words than the usual ones."""
        neptune = [("sys/failed", "true", State.FAILED), ("sys/state", "active", State.PENDING)]
        flags = neptune if self._layout is NEPTUNE else [("running", "true", State.PENDING)]
        return [(index, word, state) for name, word, state in flags if (index := self.sheet.find(name)) is not None]

    def _stopped_early(self, row: Row) -> Outcome | None:
        if self._full_fidelity is None or is_absent(value := row.cells[self.value_column]):
            return None
        column, done, most = self._full_fidelity
        is_cut = done is None or row.cells[done].lower() == "true"  # Ray Tune sets it when a scheduler stops a trial
        if not is_cut or (count := self.sheet.amount(row, column) or most) == most:
            return None
        return Outcome(State.LOST, error=f"it scored {value} at {self._layout.fidelity} {count:,g} of {most:,g}")

    def _find_full_fidelity(self) -> tuple[int, int | None, float] | None:
        """The fidelity's column, Ray Tune's `done`, and a full run's fidelity. None if trials may differ in it."""
        sheet, name = self.sheet, self._layout.fidelity
        column, done = sheet.find(name) if name else None, sheet.find("done")
        if column is None or column in self.ignored or (done is None and self._layout is RAY):
            return None
        counts = [sheet.amount(row, column) or 0.0 for row in sheet.rows]
        ran = [(row, count) for row, count in zip(sheet.rows, counts, strict=True) if count]
        if not ran or any(all(sheet.note(row, i) == count for row, count in ran) for i in self._prefixed.values()):
            return None
        if min(count for _, count in ran) < max(counts):
            remedy = f"{option('ignore', name)} counts them as complete"
            self.remarks = [f"trials that were stopped below a {name} of {max(counts):,g} are lost; {remedy}"]
        return column, done, max(counts)

    def cost(self, row: Row) -> float | None:
        return self._seconds(row) if self._is_timed else super().cost(row)

    def _seconds(self, row: Row) -> float | None:
        if self._duration is not None:
            seconds = seconds_in(self.sheet, row, self._duration)
            return seconds and seconds * self._unit
        start, end = moment_in(row, self._start), moment_in(row, self._end)
        if start is not None and end is not None:
            return max(round(end - start, 6), 0.0)
        for column in (self._start, self._end):
            if column is not None and not is_absent(text := row.cells[column]) and moment_in(row, column) is None:
                remedy = f"write it as 2024-01-31 14:05:09, or name a cost column with {option('cost')}"
                raise self.sheet.problem(row, column, f"{text!r:.60} is not a date and time; {remedy}")
        return None

    def started(self, row: Row) -> float:
        return moment_in(row, self._start) or 0.0

    def finished(self, row: Row) -> float | None:
        start = self.started(row)
        return start + (self._seconds(row) or 0.0) if start and self._is_timed else moment_in(row, self._end)

    def find_parameters(
        self, rows: Sequence[Row], chosen: ChosenParameters, taken: set[int | None]
    ) -> ParameterColumns:
        if chosen:
            return ParameterColumns({name: self.column(name) for name in chosen}, {})
        sheet = self.sheet
        own = self._layout.bookkeeping_columns(sheet)
        columns = [index for index in range(len(sheet.header)) if index not in own and sheet.header[index]]
        sure, others = self._known_roles(rows, columns)
        unused = {*taken, *own, *others, *(self.non_parameters() - sure)}
        # A tracker records every option of a program. Those that never changed are no part of the search.
        fixed = {index for index in columns if len({row.cells[index] for row in rows} - {""}) < 2}
        fixed -= {
            i for i in fixed if self._prefixed and not all(r.cells[i] for r in rows if not self.may_lack_params(r))
        }
        found = parameter_columns(sheet, rows, unused | fixed if set(columns) - unused - fixed else unused, sure)
        short = {index: name for name, index in self._prefixed.items()}
        named = {short.get(index, name): index for name, index in found.columns.items()}
        check_are_parameters(sheet, rows, named, sure)
        return found._replace(columns=named)

    def _known_roles(self, rows: Sequence[Row], columns: list[int]) -> tuple[set[int], set[int]]:
        """The columns that the layout shows to be parameters, and those that it shows to be none."""
        sheet, layout, value = self.sheet, self._layout, self.value_column
        if self._prefixed:
            return set(self._prefixed.values()), set(columns) - set(self._prefixed.values())
        if layout.order == "parameters only":
            return set(columns), set()

        def is_clear(index: int) -> bool:
            name = sheet.header[index]
            is_text = not are_numeric([row.cells[index] for row in rows]) and not names_bookkeeping(name)
            return is_text or (names_a_parameter(name) and not names_an_outcome(name))

        before, after = [i for i in columns if i < value], [i for i in columns if i > value]
        if (mark := layout.find(sheet, layout.order_mark)) is None or not columns or mark > columns[0]:
            return set(), set()
        if layout.order == "metrics first" and after:
            first = next((index for index in after if is_clear(index)), after[-1])
            return {index for index in after if index >= first}, set(before)
        if layout.order == "sorted" and before:
            # Parameters, metrics and tags follow each other, and each group is sorted by name.
            runs = sorted_runs(sheet, [*before, value])
            if len(runs) == 2:
                return set(runs[0]), {*after, *(index for index in runs[1] if not is_clear(index))}
            if len(runs) == 1:
                last = max((index for index in before if is_clear(index)), default=before[0])
                return {i for i in before if i <= last and not names_an_outcome(sheet.header[i])}, set(after)
        return set(), set()

    def values(self, rows: Sequence[Row], column: int) -> list[Any]:
        return unify_number_types(self.sheet.each(lambda row: literal_value(self.sheet, row, column), rows))

    def notes(self) -> dict[str, int]:
        notes = super().notes()
        for prefix in self._layout.metric_prefixes:  # so that a later limit finds the metric by its own name
            notes = {
                name if name.removeprefix(prefix) in notes else name.removeprefix(prefix): index
                for name, index in notes.items()
            }
        return notes


def _prefixed_columns(sheet: Sheet, pattern: str | None) -> dict[str, int]:
    found = {index: re.match(pattern, name, re.I) for index, name in enumerate(sheet.header)} if pattern else {}
    columns: dict[str, int] = {}
    for index, prefix in found.items():
        if prefix and columns.setdefault(name := sheet.header[index][prefix.end() :], index) != index:
            raise InputError(f"{sheet.path} has two columns for the parameter {name!r}; rename or delete one")
    return columns


def _clean_cells(sheet: Sheet, listed: Collection[int]) -> None:
    """Weights & Biases writes - for no value, SageMaker quotes its choices, and Hyperopt has each value in a list."""
    for row in sheet.rows:
        for index, text in enumerate(row.cells):
            if text == "-":
                row.cells[index] = ""
            elif index in listed:
                row.cells[index] = NumericCell(text[1:-1])
            elif len(text) > 2 and text[0] == text[-1] == '"' and text.count('"') == 2:
                row.cells[index] = text[1:-1]
