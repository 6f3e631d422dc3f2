"""Reading a results file in any supported format as validated trials, for a new or an existing study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError
from boxwise.history.events import Configured
from boxwise.history.history import History
from boxwise.history.objectives import directions_of
from boxwise.history.trials import State, Trial
from boxwise.sheets import export_format, formats, layouts
from boxwise.sheets.cells import column_key, is_absent
from boxwise.sheets.duplicates import compare_trials
from boxwise.sheets.export_format import StudyDefinition
from boxwise.sheets.formats import PlainFormat, ResultsFormat
from boxwise.sheets.grids import Row
from boxwise.sheets.imported import (
    ImportedResults,
    ImportOptions,
    check_direction,
    check_same_objectives,
    metric_mismatch,
    with_overrides,
)
from boxwise.sheets.infer_space import infer_parameters
from boxwise.sheets.names import COST_NAMES, TIME_COST_NAMES, names_an_outcome
from boxwise.sheets.option_names import option, option_name
from boxwise.sheets.pools import columns_of, descriptors, matches_descriptors, rows_of, with_descriptors
from boxwise.sheets.reading import File, Sheet, read_sheet
from boxwise.sheets.roles import are_numeric, describe_seeds, describe_ties
from boxwise.sheets.states import failed_objective
from boxwise.sheets.trackers import TrackerFormat
from boxwise.spaces import Space, TreeSpace
from boxwise.spaces.parameters import UNSET
from boxwise.spaces.tree import is_active
from boxwise.values import Params

_ID_NAMES = ("id", "experimentid")


def read_results(file: File, history: History | None, options: ImportOptions) -> ImportedResults:
    objectives = _objectives(file, history, options)
    metric = next(iter(objectives), None) or (history.settings.metric if history else options.expected.metric)
    names = [*options.params, *(history.space.parameters if history else options.expected.params)]
    signatures = [*export_format.SIGNATURE_COLUMNS, *formats.SIGNATURE_COLUMNS]
    wanted = [*filter(None, [metric, options.cost]), *objectives, *signatures, *names]
    sheet = read_sheet(file, wanted, options.tab, hints=layouts.SIGNATURE_COLUMNS)
    if export_format.is_export(sheet):
        return _read_export(sheet, history, options)
    file_format = _detect_format(sheet, metric, names, options)
    _check_metric(file_format, history)
    _check_not_reversed(file_format, options)
    given = next(iter(objectives.values()), None) or file_format.direction or options.expected.direction
    direction = _direction(sheet, given, history)
    wished = options.expected.other_objectives.items()
    if metric and (present := {name: way for name, way in wished if file_format.find_result(name) is not None}):
        objectives = {metric: direction} | present
    others = {name: _result_column(file_format, name) for name in list(objectives)[1:]}
    outcomes = dict(zip((row.number for row in sheet.rows), sheet.each(file_format.outcome), strict=True))
    if not (rows := [row for row in sheet.rows if outcomes[row.number].has_run]):
        raise InputError(f"{sheet.path} has no results under {sheet.label(file_format.value_column)!r}; fill some in")
    ignored = {file_format.column(name) for name in options.ignore}
    used = {file_format.value_column, file_format.cost_column, file_format.stderr_column, *others.values(), *ignored}
    tied: dict[str, str] = {}
    if history:
        space = with_overrides(history.space, options.params)
        columns = {name: index for name in space.parameters if (index := file_format.find(name)) is not None}
    else:
        expected = dict.fromkeys(name for name in options.expected.params if file_format.find(name) is not None)
        columns, tied = file_format.find_parameters(rows, options.params or expected, used)
        # A run that crashed at once may have logged no settings. Only an export has inactive parameters.
        has_params = all if type(file_format) is PlainFormat else any
        rows = [
            row
            for row in rows
            if has_params(row.cells[col] for col in columns.values()) or not file_format.may_lack_params(row)
        ]
        whole = [outcomes[row.number].state == State.COMPLETE for row in rows]
        space = TreeSpace(infer_parameters(file_format, rows, whole, columns, options.params))
        columns = {name: index for name, index in columns.items() if name in space.parameters}
    found = [] if history or options.params else list(columns)
    reader = _ParamsReader(sheet, space, columns)
    used |= set(reader.columns.values())
    limited = [one.outcome for one in history.constraints if one.outcome not in objectives] if history else []
    measured = {name: index for name in limited if (index := file_format.find_result(name)) is not None}
    for index in (*measured.values(), *others.values()):
        sheet.check_percentages(index)
    noted = {
        name: index
        for name, index in file_format.notes().items()
        if index not in used and any(row.cells[index] for row in rows)
    }
    objective_name = (history and history.settings.metric) or file_format.metric(options.metric) or ""
    objective_name = objective_name or (next(iter(objectives)) if others else "")

    def read(row: Row) -> Trial | None:
        state, value, error = outcomes[row.number]
        if (params := reader.params(row, file_format.may_lack_params(row))) is None:
            return None
        numbers = {name: number for name, index in measured.items() if (number := sheet.number(row, index)) is not None}
        for name, index in others.items() if state == State.COMPLETE else ():
            if (other := file_format.result_in(row, index)).value is not None:
                numbers[name] = other.value
            elif other.state == State.FAILED and value is not None:
                numbers[objective_name] = value  # as `tell` keeps it
                state, value, error = failed_objective(name)
        return Trial(
            0,
            params,
            state,
            value,
            file_format.cost(row),
            {name: sheet.note(row, index) for name, index in noted.items() if not is_absent(row.cells[index])},
            error,
            started=file_format.started(row),
            finished=file_format.finished(row),
            constraints=file_format.constraints(row),
            outcomes=dict(numbers),
            stderr=file_format.stderr(row) if state == State.COMPLETE else None,
        )

    trials = {row.number: trial for row, trial in zip(rows, sheet.each(read, rows), strict=True) if trial}
    settings = Configured(metric=objective_name or None, other_objectives={name: objectives[name] for name in others})
    return ImportedResults(
        StudyDefinition(space, direction, settings),
        list(trials.values()),
        file_format.kind,
        _cost_rule(file_format),
        list(noted),
        sorted([*sheet.remark_rows, *(row.number for row in sheet.rows if row.number not in trials)]),
        ids=[
            row.cells[index] for index, name in enumerate(sheet.header) if column_key(name) in _ID_NAMES for row in rows
        ],
        stderr_column=None if file_format.stderr_column is None else sheet.label(file_format.stderr_column),
        remarks=[*file_format.remarks, *describe_ties(tied), *describe_seeds(found)],
    )


def _objectives(file: File, history: History | None, options: ImportOptions) -> Mapping[str, str]:
    """Those that the user gave. A study that has several keeps its own, in its own order."""
    if history is None or not (history.settings.other_objectives or len(options.objectives) > 1):
        return options.objectives
    stored = directions_of(history.settings, history.direction)
    if options.objectives:
        check_same_objectives(file, options.objectives, stored)
    return stored


def _detect_format(sheet: Sheet, metric: str | None, params: Sequence[str], options: ImportOptions) -> ResultsFormat:
    cost, ignore = options.cost, options.ignore
    if layout := layouts.layout_of(sheet):
        return TrackerFormat(layout, sheet, metric, cost, params, ignore)
    if exported := formats.dataframe_format(sheet, metric, cost):
        return exported
    if metric is None and options.expected.direction:  # the caller may have no way to name it
        metric = _only_outcome(sheet, params)
    return PlainFormat(sheet, metric, cost, params, ignore)


def _only_outcome(sheet: Sheet, params: Sequence[str]) -> str | None:
    """The one column of numbers that is named like a result, and is neither a parameter nor a cost."""
    taken = {sheet.find(name) for name in (*params, *COST_NAMES, *TIME_COST_NAMES)}
    names = [
        name
        for index, name in enumerate(sheet.header)
        if index not in taken and names_an_outcome(name) and are_numeric([row.cells[index] for row in sheet.rows])
    ]
    return names[0] if len(names) == 1 else None


def _result_column(file_format: ResultsFormat, name: str) -> int:
    index = file_format.find_result(name)
    if index == file_format.value_column:
        raise InputError(f"{name!r} is given twice as an objective, in two spellings; keep one")
    return file_format.sheet.column(name) if index is None else index


def _cost_rule(file_format: ResultsFormat) -> str | None:
    if (column := file_format.cost_column) is None:
        return file_format.cost_rule
    return f"the column {file_format.sheet.header[column]!r}" + (", in seconds" if file_format.cost_has_units else "")


def _check_metric(file_format: ResultsFormat, history: History | None) -> None:
    """A file may call the study's metric by another name, but not if it has that column too."""
    sheet, metric = file_format.sheet, history.settings.metric if history else None
    if metric and file_format.find_result(metric) not in (None, file_format.value_column):
        raise metric_mismatch(sheet.path, sheet.label(file_format.value_column), metric)


def _check_not_reversed(file_format: ResultsFormat, options: ImportOptions) -> None:
    """A name that is no column only labels the format's own metric, such as a loss, so it cannot turn it around."""
    name, own, sheet = options.metric, file_format.direction, file_format.sheet
    if name and own not in (None, options.direction) and file_format.find_result(name) is None:
        raise InputError(
            f"{sheet.path} has no column {name!r}, and its {sheet.label(file_format.value_column)!r} is to {own}; "
            f"remove {option(options.direction or '', name)}, or name a column"
        )


def _direction(sheet: Sheet, given: str | None, history: History | None) -> str:
    check_direction(sheet.path, given, history)
    if (direction := history.direction if history else given) is None:
        remedy = f"add {option('maximize', 'value')} or {option('minimize', 'value')}"
        raise InputError(f"{sheet.path} does not say whether higher or lower is better; {remedy}")
    return direction


def _read_export(sheet: Sheet, history: History | None, options: ImportOptions) -> ImportedResults:
    try:
        from_file = export_format.read_exported_definition(sheet)
    except InputError:
        if history is None:
            raise
        from_file = StudyDefinition(history.space, history.direction, history.settings)
    _direction(sheet, from_file.direction, history)
    study_metric, metric = history.settings.metric if history else None, from_file.settings.metric
    if study_metric and metric and column_key(study_metric) != column_key(metric):
        raise metric_mismatch(sheet.path, metric, study_metric)
    if history and history.settings.has_steps and from_file.settings.has_steps:
        theirs, ours = ("best" if one.best_step else "last" for one in (from_file.settings, history.settings))
        if theirs != ours:
            raise InputError(
                f"{sheet.path} judges a run by its {theirs} step, but the study by its {ours}; "
                "import it into a new study, or give it as a warm start"
            )
    exported = directions_of(from_file.settings, from_file.direction)
    if history and (history.settings.other_objectives or len(exported) > 1):
        check_same_objectives(sheet.path, exported, directions_of(history.settings, history.direction))
    if len(options.objectives) > 1 or (options.objectives and len(exported) > 1):
        check_same_objectives(sheet.path, exported, options.objectives)
        options = replace(options, objectives={})
    if options.direction and options.direction != from_file.direction:
        remedy = f"remove {option_name(options.direction)}"
        raise InputError(f"{sheet.path} is from a study with direction {from_file.direction}; {remedy}")
    is_other = options.metric and metric and column_key(options.metric) not in ("value", column_key(metric))
    if is_other or options.cost or options.ignore:
        unused = option_name(from_file.direction if is_other else "cost" if options.cost else "ignore")
        raise InputError(
            f"{sheet.path} is a boxwise export of {metric or 'values'} with fixed columns; remove {unused}"
        )
    space = with_overrides(history.space if history else from_file.space, options.params)
    read = export_format.read_exported_trials(sheet, columns_of(space))
    # An export may hold trials from before its space changed. Those are not checked against the space.
    outside_space = set(from_file.outside)
    known = history.trials if history else []
    fresh = set(map(id, compare_trials([trial for _, trial in read], known, list(space.parameters)).new))
    by_row = {row.number: trial for row, trial in read}
    indices = {name: export_format.param_column(sheet, name) for name in space.parameters}

    def check(row: Row) -> None:
        trial = by_row[row.number]
        if id(trial) not in fresh or (history is None and trial.number in outside_space):
            return
        for name in trial.params.keys() & space.parameters.keys():
            if (index := indices[name]) is not None and not space.parameters[name].contains(trial.params[name]):
                trial.params[name] = sheet.checked(row, index, space.parameters[name])
        with sheet.locate_errors(row):
            space.check(trial.params)

    sheet.each(check, [row for row, _ in read])
    return ImportedResults(from_file._replace(space=space), list(by_row.values()), "a boxwise export", is_export=True)


class _ParamsReader:
    """Reads a row's parameter values for a known search space."""

    def __init__(self, sheet: Sheet, space: Space, columns: dict[str, int]) -> None:
        self._sheet, self._space, self.columns = sheet, space, columns
        self._cache: dict[tuple[str, str], Any] = {}  # by name and text, since most parameters have few values
        self._tables = descriptors(rows_of(space)) if space.parameters.keys() - columns.keys() else {}
        self._labels = {label: index for label in self._tables if (index := sheet.find(label)) is not None}
        implied = {name for label in self._labels for values in self._tables[label].values() for name in values}
        for name, parameter in space.parameters.items():
            if name not in columns and name not in implied and parameter.default is UNSET and not parameter.when:
                raise InputError(f"{sheet.path} has no column for the study's parameter {name!r}; add or rename one")

    def params(self, row: Row, may_lack: bool) -> Params | None:
        sheet, parameters = self._sheet, self._space.parameters
        given: Params = {}
        for name, index in self.columns.items():
            parameter, text = parameters[name], row.cells[index]
            if (name, text) in self._cache:
                given[name] = self._cache[name, text]
            elif text and not (parameter.when and is_absent(text) and not parameter.contains(text)):
                given[name] = self._cache[name, text] = sheet.checked(row, index, parameter)
            elif parameter.contains(None):
                given[name] = None
        for label, index in self._labels.items():
            if label not in given and matches_descriptors(
                label, labelled := given | {label: row.cells[index]}, self._tables
            ):
                given = labelled
        if self._tables:
            given |= {
                name: value for name, value in with_descriptors(given, self._tables).items() if name in parameters
            }
        for name, parameter in parameters.items():
            if name not in given and parameter.default is UNSET and is_active(parameter, given):
                if may_lack:
                    return None
                raise sheet.problem(row, self.columns.get(name), f"{name!r} has no value; write one from {parameter}")
        with sheet.locate_errors(row):
            return self._space.check(given).params
