"""A file of results in any layout, as checked trials for a new study or for one that exists."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from boxwise.errors import InputError
from boxwise.history.events import Configured
from boxwise.history.history import History
from boxwise.history.trials import State, Trial
from boxwise.sheets import export_format, formats
from boxwise.sheets.cells import column_key, is_absent, match_names
from boxwise.sheets.columns import ChosenParameters
from boxwise.sheets.duplicates import compare_trials
from boxwise.sheets.export_format import StudyDefinition
from boxwise.sheets.formats import PlainFormat, ResultsFormat
from boxwise.sheets.grids import Row
from boxwise.sheets.infer_space import parameters_of
from boxwise.sheets.option_names import option, option_name
from boxwise.sheets.pools import columns_of, descriptors, matches_descriptors, rows_of, with_descriptors
from boxwise.sheets.reading import File, Sheet, read_sheet
from boxwise.spaces import Pool, Space, TreeSpace
from boxwise.spaces.parameters import UNSET
from boxwise.spaces.tree import is_active
from boxwise.values import Params

_IDS = ("id", "experimentid")


@dataclass(frozen=True)
class ImportOptions:
    """What the user says about a file."""

    direction: str | None = None
    metric: str | None = None
    cost: str | None = None
    params: ChosenParameters = field(default_factory=dict)
    ignore: Sequence[str] = ()
    tab: str | None = None


@dataclass(frozen=True)
class ImportedResults:
    setup: StudyDefinition  # of the study that is to hold them
    trials: list[Trial]
    kind: str
    cost_rule: str | None = None
    kept_as_notes: Sequence[str] = ()
    left_out: Sequence[int] = ()  # the numbers of rows that have no result
    is_exact: bool = False
    ids: Sequence[str] = ()  # the cells under that heading


def direction_and_metric(minimize: str | None, maximize: str | None) -> tuple[str | None, str | None]:
    if minimize and maximize:
        raise InputError(
            f"both {option('minimize', minimize)} and {option('maximize', maximize)} are given, but a study has one "
            "metric; keep one, and put a limit on the other"
        )
    metric = minimize or maximize
    return ("minimize" if minimize else "maximize", metric.strip()) if metric else (None, None)


def read_results(file: File, history: History | None, request: ImportOptions) -> ImportedResults:
    metric = request.metric or (history.settings.metric if history else None)
    names = [*request.params, *(history.space.parameters if history else ())]
    sheet = read_sheet(
        file, [*filter(None, [metric, request.cost]), *export_format.MARKS, *formats.MARKS, *names], request.tab
    )
    if export_format.is_export(sheet):
        return _own(sheet, history, request)
    layout = formats.detect_format(sheet, metric, request.cost, names, request.ignore)
    _check_metric(layout, history)
    direction = _direction(sheet, request.direction or layout.direction, history)
    outcomes = dict(zip((row.number for row in sheet.rows), sheet.each(layout.outcome), strict=True))
    if not (rows := [row for row in sheet.rows if outcomes[row.number][0] != State.PENDING]):
        raise InputError(f"{sheet.path} has no results under {sheet.label(layout.value_column)!r}; fill some in")
    ignored = {layout.column(name) for name in request.ignore}
    used = {layout.value_column, layout.cost_column, *ignored}
    if history:
        space = _overridden(history.space, request.params)
        columns = {name: place for name in space.parameters if (place := layout.find(name)) is not None}
    else:
        columns = layout.settings(rows, request.params, used)
        if isinstance(layout, PlainFormat):  # a run that crashed at once may have logged no settings
            rows = [
                row for row in rows if all(row.cells[at] for at in columns.values()) or not layout.may_lack_params(row)
            ]
        whole = [outcomes[row.number][0] == State.COMPLETE for row in rows]
        space = TreeSpace(parameters_of(layout, rows, whole, columns, request.params))
    reader = _Settings(sheet, space, columns)
    used |= set(reader.columns.values())
    others, limited = layout.notes(), [limit.outcome for limit in history.constraints] if history else []
    measured = {name: list(others.values())[found[0]] for name in limited if (found := match_names(name, others))}
    for place in measured.values():
        sheet.check_percentages(place)
    noted = {
        name: place for name, place in others.items() if place not in used and any(row.cells[place] for row in rows)
    }

    def read(row: Row) -> Trial | None:
        state, value, error = outcomes[row.number]
        if (params := reader.params(row, layout.may_lack_params(row))) is None:
            return None
        numbers = {name: number for name, place in measured.items() if (number := sheet.number(row, place)) is not None}
        notes = {name: sheet.note(row, place) for name, place in noted.items() if not is_absent(row.cells[place])}
        more: dict[str, Any] = {"outcomes": numbers, "constraints": layout.constraints(row)}
        return Trial(0, params, state, value, layout.cost(row), notes, error, started=layout.started(row), **more)

    trials = {row.number: trial for row, trial in zip(rows, sheet.each(read, rows), strict=True) if trial}
    column = layout.cost_column
    return ImportedResults(
        StudyDefinition(space, direction, Configured(metric=layout.metric(request.metric))),
        list(trials.values()),
        layout.kind,
        layout.cost_rule if column is None else f"the column {sheet.header[column]!r}",
        list(noted),
        [row.number for row in sheet.rows if row.number not in trials],
        ids=[row.cells[place] for place, name in enumerate(sheet.header) if column_key(name) in _IDS for row in rows],
    )


def _check_metric(layout: ResultsFormat, history: History | None) -> None:
    """A file may call the study's metric by another name, but not if it has that column too."""
    sheet, metric = layout.sheet, history.settings.metric if history else None
    if metric and isinstance(layout, PlainFormat) and sheet.find(metric) not in (None, layout.value_column):
        raise _other_metric(sheet, sheet.label(layout.value_column), metric)


def _other_metric(sheet: Sheet, theirs: str, ours: str) -> InputError:
    return InputError(
        f"{sheet.path} would give results for {theirs!r}, but the study's are for {ours!r}; import into another study"
    )


def _direction(sheet: Sheet, given: str | None, history: History | None) -> str:
    if history and given not in (None, history.direction):
        raise InputError(
            f"the results in {sheet.path} are to {given}, but the study is to {history.direction}; "
            "import them into another study"
        )
    if (direction := history.direction if history else given) is None:
        remedy = f"add {option('maximize', 'value')} or {option('minimize', 'value')}"
        raise InputError(f"{sheet.path} does not say whether higher or lower is better; {remedy}")
    return direction


def _overridden(space: Space, chosen: ChosenParameters) -> Space:
    given = {name: parameter for name, parameter in chosen.items() if parameter}
    if not given:
        return space
    parameters = {**space.parameters, **given}
    return Pool(rows_of(space), parameters) if isinstance(space, Pool) else TreeSpace(parameters)


def _own(sheet: Sheet, history: History | None, request: ImportOptions) -> ImportedResults:
    try:
        theirs = export_format.read_exported_definition(sheet)
    except InputError:
        if history is None:
            raise
        theirs = StudyDefinition(history.space, history.direction, history.settings)
    _direction(sheet, theirs.direction, history)
    ours, metric = history.settings.metric if history else None, theirs.settings.metric
    if ours and metric and column_key(ours) != column_key(metric):
        raise _other_metric(sheet, metric, ours)
    if request.direction and request.direction != theirs.direction:
        remedy = f"remove {option_name(request.direction)}"
        raise InputError(f"{sheet.path} is from a study with direction {theirs.direction}; {remedy}")
    is_other = request.metric and metric and column_key(request.metric) not in ("value", column_key(metric))
    if is_other or request.cost or request.ignore:
        unused = option_name(theirs.direction if is_other else "cost" if request.cost else "ignore")
        raise InputError(f"{sheet.path} is a boxwise export of {metric or 'values'}, read as it is; remove {unused}")
    space = _overridden(history.space if history else theirs.space, request.params)
    read = export_format.read_exported_trials(sheet, columns_of(space))
    # A study may hold trials from before its space changed, so those that it exported are taken as they are.
    trusted = set(theirs.outside)
    known = history.trials if history else []
    fresh = set(map(id, compare_trials([trial for _, trial in read], known, list(space.parameters)).new))
    by_row = {row.number: trial for row, trial in read}
    places = {name: export_format.param_column(sheet, name) for name in space.parameters}

    def check(row: Row) -> None:
        trial = by_row[row.number]
        if id(trial) not in fresh or (history is None and trial.number in trusted):
            return
        for name in trial.params.keys() & space.parameters.keys():
            if (place := places[name]) is not None and not space.parameters[name].holds(trial.params[name]):
                trial.params[name] = sheet.checked(row, place, space.parameters[name])
        with sheet.locate_errors(row):
            space.check(trial.params)

    sheet.each(check, [row for row, _ in read])
    return ImportedResults(theirs._replace(space=space), list(by_row.values()), "a boxwise export", is_exact=True)


class _Settings:
    """Reads the params in a row, for a space that is known."""

    def __init__(self, sheet: Sheet, space: Space, columns: dict[str, int]) -> None:
        self._sheet, self._space, self.columns = sheet, space, columns
        self._read: dict[tuple[str, str], Any] = {}  # by name and text, since most settings have few values
        self._tables = descriptors(rows_of(space)) if space.parameters.keys() - columns.keys() else {}
        self._labels = {label: place for label in self._tables if (place := sheet.find(label)) is not None}
        implied = {name for label in self._labels for values in self._tables[label].values() for name in values}
        for name, parameter in space.parameters.items():
            if name not in columns and name not in implied and parameter.default is UNSET and not parameter.when:
                raise InputError(f"{sheet.path} has no column for the study's parameter {name!r}; add or rename one")

    def params(self, row: Row, may_lack: bool) -> Params | None:
        sheet, parameters = self._sheet, self._space.parameters
        given: Params = {}
        for name, place in self.columns.items():
            parameter, text = parameters[name], row.cells[place]
            if (name, text) in self._read:
                given[name] = self._read[name, text]
            elif text and not (parameter.when and is_absent(text) and not parameter.holds(text)):
                given[name] = self._read[name, text] = sheet.checked(row, place, parameter)
            elif parameter.holds(None):
                given[name] = None
        for label, place in self._labels.items():
            if label not in given and matches_descriptors(
                label, labelled := given | {label: row.cells[place]}, self._tables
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
