"""Result files from other sources: Optuna's and scikit-learn's exports, and any sheet with named columns."""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from boxwise.errors import InputError, any_of
from boxwise.history.trials import State
from boxwise.sheets.cells import column_key, is_absent, normalize_text, plain_number
from boxwise.sheets.checks import check_no_summary_row, checked_parameter_columns
from boxwise.sheets.columns import COST_NAMES, ChosenParameters, are_numbers, column_values, parameter_columns, words_of
from boxwise.sheets.grids import Row
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import Sheet
from boxwise.sheets.states import state_columns, state_in

SIGNATURE_COLUMNS = ("state", "datetime_start", "params", "mean_fit_time")  # columns that identify those exports

Outcome = tuple[State, float | None, str | None]  # state, value and error

_FAILED = {"failed", "fail", "failure", "error", "crashed"}
_NOT_RUN = {"skipped", "skip", "not run", "cancelled", "canceled"}
_INTEGER_PARAM = re.compile(r"'([^']+)': (?:np\.\w+\()?(-?\d+(?:\.0)?)\)?[,}]")


def outcome_in(sheet: Sheet, row: Row, column: int) -> Outcome:
    """Read a result that a person typed. An empty cell, a failure and a result of zero are three different things."""
    if (number := sheet.number(row, column)) is not None:
        return State.COMPLETE, float(number), None
    word = normalize_text(text := row.cells[column])
    if word in _FAILED:
        return State.FAILED, None, "it failed"
    if word in _NOT_RUN:
        return State.LOST, None, "it was skipped"
    if is_absent(text):
        return State.PENDING, None, None
    remedy = "write a number (0 is a result too), failed or skipped, or leave it empty if there is no result yet"
    raise sheet.problem(row, column, f"{text!r:.60} is not a result; {remedy}")


def _metric_needed(sheet: Sheet, names: Iterable[str]) -> InputError:
    remedy = f"name it with {option('maximize')} or {option('minimize')}; {any_of(names)}"
    return InputError(f"cannot tell which column of {sheet.path} is the metric; {remedy}")


class ResultsFormat(ABC):
    kind: str
    direction: str | None = None  # if the format implies one
    cost_rule: str | None = None  # describes the format's default cost, if it has one
    has_types = False  # whether the file reliably distinguishes 1 from 1.0

    def __init__(self, sheet: Sheet, metric: str | None, cost: str | None) -> None:
        self.sheet = sheet
        self.value_column = self._value_column(metric)
        self.cost_column = None if cost is None else sheet.column(cost)

    @abstractmethod
    def _value_column(self, metric: str | None) -> int: ...

    @abstractmethod
    def outcome(self, row: Row) -> Outcome:
        """The row's result. The state PENDING means that the row has nothing to import."""

    @abstractmethod
    def find_parameters(self, rows: Sequence[Row], chosen: ChosenParameters, taken: set[int | None]) -> dict[str, int]:
        """The columns of a new study's parameters."""

    @abstractmethod
    def values(self, rows: Sequence[Row], column: int) -> list[Any]:
        """The values of a parameter that was not declared. An Ellipsis marks an empty cell."""

    @abstractmethod
    def notes(self) -> dict[str, int]:
        """The columns to keep as notes, unless they have another use."""

    def may_lack_params(self, row: Row) -> bool:
        """Whether the trial may have ended before all its parameters were sampled."""
        return self.outcome(row)[0] != State.COMPLETE

    def metric(self, given: str | None) -> str | None:
        """The metric name for a new study."""
        return given

    def find(self, name: str) -> int | None:
        return self.sheet.find(name)

    def column(self, name: str) -> int:
        return self.sheet.column(name) if (index := self.find(name)) is None else index

    def cost(self, row: Row) -> float | None:
        return self.sheet.amount(row, self.cost_column)

    def started(self, row: Row) -> float:
        """The start time in seconds since 1970, or 0 if it is unknown."""
        return 0.0

    def constraints(self, row: Row) -> dict[str, float | None]:
        return {}


class PlainFormat(ResultsFormat):
    kind = "a sheet of results"

    def __init__(
        self, sheet: Sheet, metric: str | None, cost: str | None, params: Collection[str], ignore: Collection[str]
    ) -> None:
        super().__init__(sheet, metric, cost)
        self._states = state_columns(sheet, {self.value_column, *map(sheet.find, params)})
        self._ignored = set(map(sheet.find, ignore))
        sheet.check_percentages(self.value_column)
        check_no_summary_row(sheet, self.value_column)
        if cost is None:
            found = [index for name in COST_NAMES if (index := sheet.find(name)) not in (None, self.value_column)]
            filled = (index for index in found if index is not None and any(row.cells[index] for row in sheet.rows))
            self.cost_column = next(filled, None)

    def _value_column(self, metric: str | None) -> int:
        if metric is None:
            raise _metric_needed(self.sheet, filter(None, self.sheet.header))
        return self.sheet.column(metric)

    def outcome(self, row: Row) -> Outcome:
        if unfinished := self._unfinished(row):  # its value, if it has one, is partial
            state, column = unfinished
            partial = f", at {text}" if not is_absent(text := row.cells[self.value_column]) else ""
            return state, None, f"its {self.sheet.header[column]} was {row.cells[column]}{partial}"
        state, value, error = outcome_in(self.sheet, row, self.value_column)
        return State.PENDING if state == State.LOST else state, value, error

    def may_lack_params(self, row: Row) -> bool:
        return self._unfinished(row) is not None

    def _unfinished(self, row: Row) -> tuple[State, int] | None:
        """The state of a run that did not finish, and the column that says so."""
        for column in self._states:
            state = state_in(self.sheet, row, column, strict=column not in self._ignored)
            if state and state != State.COMPLETE:
                return state, column
        return None

    def find_parameters(self, rows: Sequence[Row], chosen: ChosenParameters, taken: set[int | None]) -> dict[str, int]:
        if chosen:
            return parameter_columns(self.sheet, rows, chosen, taken)
        prices = {index for index, name in enumerate(self.sheet.header) if {"cost", "price"} & set(words_of(name))}
        columns = parameter_columns(self.sheet, rows, {}, {*taken, *prices, *self._states})
        return checked_parameter_columns(self.sheet, rows, columns, self.value_column)

    def values(self, rows: Sequence[Row], column: int) -> list[Any]:
        return column_values(self.sheet, rows, column)

    def notes(self) -> dict[str, int]:
        return {self.sheet.label(index): index for index in range(len(self.sheet.header))}


class _DataFrameFormat(ResultsFormat):
    """A DataFrame saved by pandas, where each parameter's column has a prefix."""

    prefix: str

    def _columns_with_prefix(self, prefix: str) -> dict[str, int]:
        pattern = re.compile(prefix.replace("_", "[-_ ]") + "(.+)", re.IGNORECASE)
        return {found[1]: index for index, name in enumerate(self.sheet.header) if (found := pattern.fullmatch(name))}

    def metric(self, given: str | None) -> str | None:
        """Drop generic names such as "value", which would stop a later run from naming the metric."""
        return None if given is None or column_key(given) in ("value", "score", "meantestscore") else given

    def find(self, name: str) -> int | None:
        return self.sheet.find(self.prefix + name)

    def find_parameters(self, rows: Sequence[Row], chosen: ChosenParameters, taken: set[int | None]) -> dict[str, int]:
        if chosen:
            return {name: self.column(name) for name in chosen}
        return {name: index for name, index in self._columns_with_prefix(self.prefix).items() if index not in taken}

    def values(self, rows: Sequence[Row], column: int) -> list[Any]:
        values = self.sheet.each(lambda row: self._literal(row, column), rows)
        if self.has_types or not are_numbers(numbers := [value for value in values if value is not ...]):
            return values
        if any(isinstance(number, float) for number in numbers):
            # pandas writes 5 as 5.0 in a column that has missing values.
            is_whole = ... in values and all(number == int(number) for number in numbers)
            return [value if value is ... else int(value) if is_whole else float(value) for value in values]
        return values

    def _literal(self, row: Row, column: int) -> Any:
        if (text := row.cells[column])[:1] in ("(", "[", "{"):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                if not isinstance(value := ast.literal_eval(text), set):
                    return value
        return ... if not text else None if text == "None" else self.sheet.typed(row, column)

    def _result(self, row: Row) -> Outcome:
        if (number := self.sheet.number(row, self.value_column)) is not None:
            return State.COMPLETE, float(number), None
        if is_absent(text := row.cells[self.value_column]) or text.lower() in ("inf", "-inf"):
            return State.FAILED, None, f"its value was {text or 'nan'}"
        raise self.sheet.problem(row, self.value_column, f"{text!r:.60} is not a number; correct it")

    def _single_metric_column(self, columns: list[int]) -> int:
        if len(columns) != 1:
            header = self.sheet.header
            raise _metric_needed(self.sheet, [header[index] for index in columns] or header)
        return columns[0]


class OptunaFormat(_DataFrameFormat):
    """study.trials_dataframe().to_csv(...)"""

    kind, prefix, cost_rule = "Optuna's trials", "params_", "the duration in seconds"

    def _value_column(self, metric: str | None) -> int:
        names = [f"{prefix}{metric}" for prefix in ("", "value_", "values_", "user_attrs_")] if metric else []
        if (found := self.sheet.find(*names)) is not None:
            return found
        return self._single_metric_column(
            [index for index, name in enumerate(self.sheet.header) if column_key(name).startswith("value")]
        )

    def outcome(self, row: Row) -> Outcome:
        state = row.cells[column := self.sheet.column("state")].upper().removeprefix("TRIALSTATE.")
        if state == "COMPLETE":
            return self._result(row)
        if state == "PRUNED":  # its value is that of an unfinished run
            return State.LOST, None, f"it was pruned at {row.cells[self.value_column] or 'its start'}"
        if state not in ("FAIL", "RUNNING", "WAITING"):
            states = any_of(["COMPLETE", "PRUNED", "FAIL", "RUNNING", "WAITING"])
            raise self.sheet.problem(row, column, f"{state!r:.60} is not an Optuna trial state; {states}")
        return (State.FAILED, None, "it failed") if state == "FAIL" else (State.PENDING, None, None)

    def cost(self, row: Row) -> float | None:
        if self.cost_column is not None:
            return super().cost(row)
        if (column := self.sheet.find("duration")) is None:
            return None
        if ":" not in (text := normalize_text(self.sheet.text(row, column))):
            return None if text == "nat" else self.sheet.amount(row, column)
        import pandas as pd

        with suppress(ValueError, OverflowError):
            duration = pd.Timedelta(re.sub(r",(?=\d+$)", ".", text))  # pandas would skip a decimal comma
            if (seconds := duration / pd.Timedelta(seconds=1)) >= 0:
                return seconds
        raise self.sheet.problem(
            row, column, f"{text!r:.60} is not a duration; write seconds, or a time such as 01:30:00"
        )

    def started(self, row: Row) -> float:
        if (column := self.sheet.find("datetime_start")) is not None:
            with suppress(ValueError, OverflowError, OSError):
                return datetime.fromisoformat(row.cells[column]).timestamp()
        return 0.0

    def constraints(self, row: Row) -> dict[str, float | None]:
        columns = self._columns_with_prefix("system_attrs_constraints:")
        values = {name: self.sheet.number(row, index) for name, index in columns.items() if row.cells[index]}
        if (listed := self.sheet.find("system_attrs_constraints")) is not None:  # before Optuna 5
            given = self._literal(row, listed)
            values |= {str(i): one for i, one in enumerate(given if isinstance(given, list | tuple) else [])}
        return dict(values)

    def notes(self) -> dict[str, int]:
        others = {self.sheet.header[index]: index for index in self._columns_with_prefix("values?_").values()}
        return self._columns_with_prefix("user_attrs_") | self._columns_with_prefix(self.prefix) | others


class ScikitLearnFormat(_DataFrameFormat):
    """pandas.DataFrame(search.cv_results_).to_csv(...)"""

    kind, prefix, direction = "scikit-learn's cv_results_", "param_", "maximize"
    cost_rule = "the seconds to fit and score every fold"

    def __init__(self, sheet: Sheet, metric: str | None, cost: str | None) -> None:
        super().__init__(sheet, metric, cost)
        self._folds = (
            len({found[0] for name in sheet.header if (found := re.match(r"split\d+", column_key(name)))}) or 1
        )
        self._times = [sheet.find(name) for name in ("mean_fit_time", "mean_score_time")]
        self._resources = sheet.find("n_resources")  # of a successive halving search
        if (whole := sheet.find("params")) is not None:
            self._restore_types(whole)

    def _restore_types(self, whole: int) -> None:
        """Restore integers from the `params` column.

        Next to 0.5, pandas writes 1 as 1.0, which means something else for a parameter such as max_features.
        """
        self.has_types, columns = True, self._columns_with_prefix(self.prefix)
        for row in self.sheet.rows:
            for name, written in _INTEGER_PARAM.findall(row.cells[whole]):
                if name in columns and plain_number(row.cells[columns[name]]) == float(written):
                    row.cells[columns[name]] = written

    def _value_column(self, metric: str | None) -> int:
        found = self.sheet.find(metric, f"mean_test_{metric}") if metric else None
        return (
            self._single_metric_column(list(self._columns_with_prefix("mean_test_").values()))
            if found is None
            else found
        )

    def outcome(self, row: Row) -> Outcome:
        state, value, error = self._result(row)
        if state == State.COMPLETE and (used := self.sheet.amount(row, self._resources)) and used < self._full_size:
            return State.LOST, None, f"it scored {value} on only {used:g} of {self._full_size:g} samples"
        return state, value, error

    @cached_property
    def _full_size(self) -> float:
        """The sample count in the last round of halving.

        It is 0 if the resource is a parameter, because every row is then a complete trial.
        """
        sizes = [self.sheet.amount(row, self._resources) or 0.0 for row in self.sheet.rows]
        params = (
            [self.sheet.note(row, index) for row in self.sheet.rows]
            for index in self._columns_with_prefix("param_").values()
        )
        return 0.0 if sizes in params else max(sizes)

    def cost(self, row: Row) -> float | None:
        if self.cost_column is not None:
            return super().cost(row)
        fit, score = (self.sheet.amount(row, column) for column in self._times)
        if fit is None:
            raise self.sheet.problem(row, self._times[0], "it has no time; write one, or delete the row")
        return self._folds * (fit + (score or 0.0))

    def notes(self) -> dict[str, int]:
        kept = [*self._columns_with_prefix("(?:mean|std)_(?:test|train)_").values(), self._resources]
        return self._columns_with_prefix(self.prefix) | {
            self.sheet.header[index]: index for index in kept if index is not None
        }

    def values(self, rows: Sequence[Row], column: int) -> list[Any]:
        """An empty cell is either None or a parameter of another grid. The `params` column tells which."""
        [name] = (name for name, index in self._columns_with_prefix(self.prefix).items() if index == column)
        whole, as_none = self.sheet.find("params"), column_key(f"{name!r}: None")
        return [
            None if value is ... and whole is not None and as_none in column_key(row.cells[whole]) else value
            for row, value in zip(rows, super().values(rows, column), strict=True)
        ]


def detect_format(
    sheet: Sheet, metric: str | None, cost: str | None, params: Collection[str], ignore: Collection[str]
) -> ResultsFormat:
    def has(mark: str, prefix: str) -> bool:
        return sheet.find(mark) is not None and any(
            re.match(f"{prefix}[-_ ].", normalize_text(name)) for name in sheet.header
        )

    if has("state", "params"):
        return OptunaFormat(sheet, metric, cost)
    if has("mean_fit_time", "param"):
        return ScikitLearnFormat(sheet, metric, cost)
    return PlainFormat(sheet, metric, cost, params, ignore)
