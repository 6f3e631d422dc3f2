"""Result files from other sources: Optuna's and scikit-learn's exports, and any sheet with named columns."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

from boxwise.errors import InputError, any_of
from boxwise.history.trials import State
from boxwise.sheets.cells import column_key, is_absent, literal_in, looks_numeric, normalize_text, plain_number
from boxwise.sheets.columns import ChosenParameters, are_numbers, column_values
from boxwise.sheets.grids import Row
from boxwise.sheets.names import COST_NAMES, TIME_COST_NAMES, names_a_cost
from boxwise.sheets.option_names import option
from boxwise.sheets.reading import Sheet
from boxwise.sheets.roles import ParameterColumns, check_are_parameters, chosen_columns, parameter_columns
from boxwise.sheets.states import Outcome, ResultColumns, outcome_in
from boxwise.sheets.times import is_duration, moment_in, seconds_in

SIGNATURE_COLUMNS = ("state", "datetime_start", "params", "mean_fit_time")  # columns that identify those exports

_NOT_FINITE = ("nan", "inf", "-inf", "infinity", "-infinity")
_INTEGER_PARAM = re.compile(r"'([^']+)': (?:np\.\w+\()?(-?\d+(?:\.0)?)\)?[,}]")


def literal_value(sheet: Sheet, row: Row, column: int) -> Any:
    """A parameter's value as a program printed it. An Ellipsis marks an empty cell."""
    if not isinstance(value := literal_in(text := row.cells[column]), str):
        return value
    return ... if not text else None if text == "None" else sheet.typed(row, column)


def _metric_needed(sheet: Sheet, names: Iterable[str]) -> InputError:
    remedy = f"name it with {option('maximize')} or {option('minimize')}; {any_of(names)}"
    return InputError(f"cannot tell which column of {sheet.path} is the metric; {remedy}")


class ResultsFormat(ABC):
    kind: str
    direction: str | None = None  # if the format implies one
    cost_rule: str | None = None  # describes the format's default cost, if it has one
    has_types = False  # whether the file reliably distinguishes 1 from 1.0
    is_logged = True  # whether a program wrote the results
    stderr_column: int | None = None
    remarks: Sequence[str] = ()  # decisions that the user should check

    def __init__(self, sheet: Sheet, metric: str | None, cost: str | None) -> None:
        self.sheet = sheet
        self.value_column = self._value_column(metric)
        self.cost_column = None if cost is None else sheet.column(cost)

    @abstractmethod
    def _value_column(self, metric: str | None) -> int: ...

    @abstractmethod
    def outcome(self, row: Row) -> Outcome:
        """The row's result. A row that has not run has nothing to import."""

    @abstractmethod
    def find_parameters(
        self, rows: Sequence[Row], chosen: ChosenParameters, taken: set[int | None]
    ) -> ParameterColumns:
        """The columns of a new study's parameters."""

    @abstractmethod
    def values(self, rows: Sequence[Row], column: int) -> list[Any]:
        """The values of a parameter that was not declared. An Ellipsis marks an empty cell."""

    @abstractmethod
    def notes(self) -> dict[str, int]:
        """The columns to keep as notes, unless they have another use."""

    def result_in(self, row: Row, column: int) -> Outcome:
        """The cell of one objective."""
        if self.is_logged and (text := row.cells[column]).lower() in _NOT_FINITE:  # so the run diverged
            return Outcome(State.FAILED, error=f"its value was {text}")
        return outcome_in(self.sheet, row, column)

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
        if self.cost_column is None or not self.cost_has_units:
            return self.sheet.amount(row, self.cost_column)
        if looks_numeric(text := row.cells[self.cost_column]) and self.sheet.number(row, self.cost_column):
            raise self.sheet.problem(row, self.cost_column, f"{text!r} has no unit, but other rows do; write {text}s")
        return seconds_in(self.sheet, row, self.cost_column)

    @cached_property
    def cost_has_units(self) -> bool:
        """Whether the cost column holds durations such as 2.5h, which are read as seconds."""
        column = self.cost_column
        return column is not None and any(is_duration(row.cells[column]) for row in self.sheet.rows)

    def stderr(self, row: Row) -> float | None:
        return None

    def find_result(self, name: str) -> int | None:
        """The column of an objective or a limited outcome."""
        return self.sheet.find(name)

    def finished(self, row: Row) -> float | None:
        return None

    def started(self, row: Row) -> float:
        """The start time in seconds since 1970, or 0 if it is unknown."""
        return 0.0

    def constraints(self, row: Row) -> dict[str, float | None]:
        return {}


class PlainFormat(ResultsFormat):
    kind, is_logged = "a sheet of results", False

    def __init__(
        self, sheet: Sheet, metric: str | None, cost: str | None, params: Collection[str], ignore: Collection[str]
    ) -> None:
        super().__init__(sheet, metric, cost)
        self.ignored, self._parameters = set(map(self.find, ignore)), set(map(self.find, params))
        self._results = ResultColumns(sheet, self.value_column, self._parameters, lenient=self.ignored)
        self.stderr_column = None if self._results.stderr_column in self.ignored else self._results.stderr_column
        if cost is None:
            self.cost_column = self.default_cost_column()

    def default_cost_column(self) -> int | None:
        return self.filled_column([*COST_NAMES, *TIME_COST_NAMES], self._parameters | self.ignored)

    def filled_column(self, names: Iterable[str], excluded: Collection[int | None] = ()) -> int | None:
        """The first of these columns that is not empty and is not the metric."""
        found = (index for name in names if (index := self.sheet.find(name)) not in (self.value_column, *excluded))
        return next((i for i in found if i is not None and any(row.cells[i] for row in self.sheet.rows)), None)

    def _value_column(self, metric: str | None) -> int:
        if metric is None:
            raise _metric_needed(self.sheet, filter(None, self.sheet.header))
        return self.sheet.column(metric)

    def outcome(self, row: Row) -> Outcome:
        return self._results.unfinished(row) or self.result_in(row, self.value_column)

    def stderr(self, row: Row) -> float | None:
        return None if self.stderr_column is None else self._results.stderr(row)

    def may_lack_params(self, row: Row) -> bool:
        return self._results.unfinished(row) is not None

    def non_parameters(self) -> set[int]:
        """The columns of costs and states."""
        return {*self._results.states, *(index for index, name in enumerate(self.sheet.header) if names_a_cost(name))}

    def find_parameters(
        self, rows: Sequence[Row], chosen: ChosenParameters, taken: set[int | None]
    ) -> ParameterColumns:
        if chosen:
            return chosen_columns(self.sheet, chosen, taken)
        found = parameter_columns(self.sheet, rows, taken | self.non_parameters())
        check_are_parameters(self.sheet, rows, found.columns)
        return found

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

    def find_parameters(
        self, rows: Sequence[Row], chosen: ChosenParameters, taken: set[int | None]
    ) -> ParameterColumns:
        if chosen:
            return ParameterColumns({name: self.column(name) for name in chosen}, {})
        columns = self._columns_with_prefix(self.prefix)
        return ParameterColumns({name: index for name, index in columns.items() if index not in taken}, {})

    def values(self, rows: Sequence[Row], column: int) -> list[Any]:
        values = self.sheet.each(lambda row: literal_value(self.sheet, row, column), rows)
        if self.has_types or not are_numbers(numbers := [value for value in values if value is not ...]):
            return values
        if any(isinstance(number, float) for number in numbers):
            # pandas writes 5 as 5.0 in a column that has missing values.
            is_whole = ... in values and all(number == int(number) for number in numbers)
            return [value if value is ... else int(value) if is_whole else float(value) for value in values]
        return values

    def _result(self, row: Row) -> Outcome:
        if (number := self.sheet.number(row, self.value_column)) is not None:
            return Outcome(State.COMPLETE, float(number), None)
        if is_absent(text := row.cells[self.value_column]) or text.lower() in ("inf", "-inf"):
            return Outcome(State.FAILED, None, f"its value was {text or 'nan'}")
        raise self.sheet.problem(row, self.value_column, f"{text!r:.60} is not a number; correct it")

    def _single_metric_column(self, columns: list[int]) -> int:
        if len(columns) != 1:
            header = self.sheet.header
            raise _metric_needed(self.sheet, [header[index] for index in columns] or header)
        return columns[0]


class OptunaFormat(_DataFrameFormat):
    """study.trials_dataframe().to_csv(...)"""

    kind, prefix, cost_rule = "Optuna's trials", "params_", "the duration in seconds"

    def __init__(self, sheet: Sheet, metric: str | None, cost: str | None) -> None:
        attribute = cost and sheet.find(cost) is None and sheet.find(f"user_attrs_{cost}") is not None
        super().__init__(sheet, metric, f"user_attrs_{cost}" if attribute else cost)
        self._state, self._duration = sheet.column("state"), sheet.find("duration")
        self._start, self._end = sheet.find("datetime_start"), sheet.find("datetime_complete")
        self._constraints = self._columns_with_prefix("system_attrs_constraints:")
        self._listed_constraints = sheet.find("system_attrs_constraints")  # before Optuna 5

    def find_result(self, name: str) -> int | None:
        return self.sheet.find(*(prefix + name for prefix in ("", "value_", "values_", "user_attrs_")))

    def _value_column(self, metric: str | None) -> int:
        if metric and (found := self.find_result(metric)) is not None:
            return found
        return self._single_metric_column(
            [index for index, name in enumerate(self.sheet.header) if column_key(name).startswith("value")]
        )

    def outcome(self, row: Row) -> Outcome:
        state = row.cells[column := self._state].upper().removeprefix("TRIALSTATE.")
        if state == "COMPLETE":
            return self._result(row)
        if state == "PRUNED":  # its value is that of an unfinished run
            return Outcome(State.LOST, None, f"it was pruned at {row.cells[self.value_column] or 'its start'}")
        if state not in ("FAIL", "RUNNING", "WAITING"):
            states = any_of(["COMPLETE", "PRUNED", "FAIL", "RUNNING", "WAITING"])
            raise self.sheet.problem(row, column, f"{state!r:.60} is not an Optuna trial state; {states}")
        return Outcome(State.FAILED, error="it failed") if state == "FAIL" else Outcome(State.PENDING)

    def cost(self, row: Row) -> float | None:
        if self.cost_column is not None:
            return super().cost(row)
        return None if self._duration is None else seconds_in(self.sheet, row, self._duration)

    def started(self, row: Row) -> float:
        return moment_in(row, self._start) or 0.0

    def finished(self, row: Row) -> float | None:
        return moment_in(row, self._end)

    def constraints(self, row: Row) -> dict[str, float | None]:
        columns = self._constraints
        values = {name: self.sheet.number(row, index) for name, index in columns.items() if row.cells[index]}
        if (listed := self._listed_constraints) is not None:
            given = literal_value(self.sheet, row, listed)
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

    def find_result(self, name: str) -> int | None:
        return self.sheet.find(name, f"mean_test_{name}")

    def _value_column(self, metric: str | None) -> int:
        found = self.find_result(metric) if metric else None
        return (
            self._single_metric_column(list(self._columns_with_prefix("mean_test_").values()))
            if found is None
            else found
        )

    def outcome(self, row: Row) -> Outcome:
        state, value, error = self._result(row)
        if state == State.COMPLETE and (used := self.sheet.amount(row, self._resources)) and used < self._full_size:
            return Outcome(State.LOST, None, f"it scored {value} on only {used:g} of {self._full_size:g} samples")
        return Outcome(state, value, error)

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


def dataframe_format(sheet: Sheet, metric: str | None, cost: str | None) -> ResultsFormat | None:
    def has(mark: str, prefix: str) -> bool:
        return sheet.find(mark) is not None and any(
            re.match(f"{prefix}[-_ ].", normalize_text(name)) for name in sheet.header
        )

    if has("state", "params"):
        return OptunaFormat(sheet, metric, cost)
    return ScikitLearnFormat(sheet, metric, cost) if has("mean_fit_time", "param") else None
