"""A file of results in any layout, as checked trials for a new study or for one that exists."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from boxwise.errors import InputError
from boxwise.record.events import Configured
from boxwise.record.history import History
from boxwise.record.trials import State, Trial
from boxwise.sheets import exact, layouts
from boxwise.sheets.cells import is_absent
from boxwise.sheets.exact import Setup
from boxwise.sheets.fitting import agrees, columns_of, described, descriptors, rows_of
from boxwise.sheets.grids import Row
from boxwise.sheets.layouts import Layout, Optuna, Plain
from boxwise.sheets.reading import File, Sheet, read_sheet
from boxwise.sheets.settings import FEW, Chosen, are_numbers, distinct, suggested_by
from boxwise.spaces import Choice, Ordinal, Parameter, Pool, Space, Tree
from boxwise.spaces.parameters import ABSENT, UNSET
from boxwise.spaces.tree import is_active
from boxwise.values import Params, identity

_DIGITS = 10  # to which two numbers must agree to be the same; spreadsheets drop the last few


@dataclass(frozen=True)
class Request:
    """What the user says about a file."""

    direction: str | None = None
    metric: str | None = None
    cost: str | None = None
    params: Chosen = field(default_factory=dict)
    ignore: Sequence[str] = ()
    tab: str | None = None


@dataclass(frozen=True)
class Results:
    setup: Setup  # of the study that is to hold them
    trials: list[Trial]
    kind: str
    cost_rule: str | None = None
    kept_as_notes: Sequence[str] = ()
    left_out: Sequence[int] = ()  # the numbers of rows that have no result
    is_exact: bool = False


def read_results(file: File, history: History | None, request: Request) -> Results:
    metric = request.metric or (history.settings.metric if history else None)
    names = [*request.params, *(history.space.parameters if history else ())]
    sheet = read_sheet(file, [*filter(None, [metric, request.cost]), *exact.MARKS, *layouts.MARKS, *names], request.tab)
    if exact.is_exact(sheet):
        return _own(sheet, history, request)
    layout = layouts.layout_of(sheet, metric, request.cost)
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
        whole = [outcomes[row.number][0] == State.COMPLETE for row in rows]
        space = Tree(_parameters(layout, rows, whole, columns, request.params))
    reader = _Settings(sheet, space, columns)
    used |= set(reader.columns.values())
    noted = {
        name: place
        for name, place in layout.notes().items()
        if place not in used and any(row.cells[place] for row in rows)
    }

    def read(row: Row) -> Trial | None:
        state, value, error = outcomes[row.number]
        # A library's trial may have ended before it drew all its params.
        if (params := reader.params(row, may_lack=state != State.COMPLETE and not isinstance(layout, Plain))) is None:
            return None
        notes = {name: sheet.note(row, place) for name, place in noted.items() if not is_absent(row.cells[place])}
        trial = Trial(0, params, state, value, layout.cost(row), notes, error, constraints=layout.constraints(row))
        return replace(trial, started=layout.started(row))

    trials = {row.number: trial for row, trial in zip(rows, sheet.each(read, rows), strict=True) if trial}
    column = layout.cost_column
    return Results(
        Setup(space, direction, Configured(metric=layout.metric(request.metric))),
        list(trials.values()),
        layout.kind,
        layout.cost_rule if column is None else f"the column {sheet.header[column]!r}",
        list(noted),
        [row.number for row in sheet.rows if row.number not in trials],
    )


def unseen(trials: Sequence[Trial], known: Sequence[Trial], names: Sequence[str]) -> list[Trial]:
    """Those that are not among the `known`. Each known trial accounts for one, so replicates in a file are kept.

    A trial is known by when it started, if the file says, and otherwise by its settings and result.
    """

    def result(trial: Trial) -> Hashable:
        return _rounded([[trial.params.get(name, ...) for name in names], trial.state, trial.value])

    def start(trial: Trial) -> Hashable:
        return round(trial.started, 3), _rounded([trial.params.get(name, ...) for name in names])

    unmatched: dict[Hashable, list[Trial]] = {}
    for trial in known:
        unmatched.setdefault(start(trial), []).append(trial)
    left = []
    for trial in trials:
        twins = unmatched.get(start(trial), []) if trial.started else []
        if twins and (trial.value is None or twins[-1].value is not None):
            twins.pop()
        else:
            left.append(trial)
    counts, fresh = Counter(result(trial) for twins in unmatched.values() for trial in twins), []
    for trial in left:
        counts[its_result := result(trial)] -= 1
        if counts[its_result] < 0:
            fresh.append(trial)
    return fresh


def _rounded(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(_rounded, value))
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else identity(value)


def _direction(sheet: Sheet, given: str | None, history: History | None) -> str:
    if history and given not in (None, history.direction):
        raise InputError(
            f"the results in {sheet.path} are to {given}, but the study is to {history.direction}; "
            "import them into another study"
        )
    if (direction := history.direction if history else given) is None:
        raise InputError(f"{sheet.path} does not say which way is better; add --maximize value or --minimize value")
    return direction


def _overridden(space: Space, chosen: Chosen) -> Space:
    given = {name: parameter for name, parameter in chosen.items() if parameter}
    if not given:
        return space
    parameters = {**space.parameters, **given}
    return Pool(rows_of(space), parameters) if isinstance(space, Pool) else Tree(parameters)


def _own(sheet: Sheet, history: History | None, request: Request) -> Results:
    try:
        theirs = exact.exact_setup(sheet)
    except InputError:
        if history is None:
            raise
        theirs = Setup(history.space, history.direction, history.settings)
    _direction(sheet, theirs.direction, history)
    if request.direction not in (None, theirs.direction):
        raise InputError(f"{sheet.path} is from a study to {theirs.direction}; leave out --{request.direction}")
    space = _overridden(history.space if history else theirs.space, request.params)
    read = exact.exact_trials(sheet, columns_of(space))
    # A study may hold trials from before its space changed, so those that it exported are taken as they are.
    trusted = set(theirs.outside)
    seen = {id(trial) for _, trial in read} - {
        id(trial) for trial in unseen([t for _, t in read], history.trials if history else [], list(space.parameters))
    }
    by_row = {row.number: trial for row, trial in read}

    def check(row: Row) -> None:
        trial = by_row[row.number]
        if id(trial) in seen or (history is None and trial.number in trusted):
            return
        for name in trial.params.keys() & space.parameters.keys():
            place = exact.param_column(sheet, name)
            if place is not None and not space.parameters[name].holds(trial.params[name]):
                trial.params[name] = sheet.checked(row, place, space.parameters[name])
        with sheet.blaming(row):
            space.check(trial.params)

    sheet.each(check, [row for row, _ in read])
    return Results(theirs._replace(space=space), list(by_row.values()), "a boxwise export", is_exact=True)


class _Settings:
    """Reads the params in a row, for a space that is known."""

    def __init__(self, sheet: Sheet, space: Space, columns: dict[str, int]) -> None:
        self._sheet, self._space, self.columns = sheet, space, columns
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
            if text and not (parameter.when and is_absent(text) and not parameter.holds(text)):
                given[name] = sheet.checked(row, place, parameter)
            elif parameter.holds(None):
                given[name] = None
        for label, place in self._labels.items():
            if label not in given and agrees(label, labelled := given | {label: row.cells[place]}, self._tables):
                given = labelled
        given = {
            name: value for name, value in described(given, self._tables).items() if name in parameters or name in given
        }
        for name, parameter in parameters.items():
            if name not in given and parameter.default is UNSET and is_active(parameter, given):
                if may_lack:
                    return None
                raise sheet.problem(row, self.columns.get(name), f"{name!r} has no value; write one from {parameter}")
        with sheet.blaming(row):
            return self._space.check(given).params


def _parameters(
    layout: Layout, rows: list[Row], whole: list[bool], columns: dict[str, int], chosen: Chosen
) -> dict[str, Parameter]:
    """`whole` marks the rows of trials that surely drew all their params."""
    values = {name: layout.values(rows, place) for name, place in columns.items() if not chosen.get(name)}
    filled = {name: [value for value in column if value is not ...] for name, column in values.items()}
    parameters = {name: chosen.get(name) or suggested_by(filled[name]) for name in columns if filled.get(name) != []}
    sure = {name: [one for one, is_whole in zip(values[name], whole, strict=True) if is_whole] for name in values}
    listed = {name: sure[name] for name in sure if isinstance(parameters.get(name), Ordinal | Choice)}
    for name in (name for name in sure if ... in sure[name] and name in parameters):
        if when := _condition(sure[name], listed):
            parameters[name] = replace(parameters[name], when=when)
        elif isinstance(layout, Optuna) and not (are_numbers(filled[name]) and len(distinct(filled[name])) > FEW):
            parameters[name] = Choice(distinct([*filled[name], None]))
        else:
            parameters[name] = replace(parameters[name], default=ABSENT)
    return parameters


def _condition(column: list[Any], others: dict[str, list[Any]]) -> dict[str, list[Any]] | None:
    """Another parameter whose value says whether this one is there, with the values under which it is."""
    for parent, values in sorted(others.items(), key=lambda item: (len(distinct(item[1])), item[0])):
        present = distinct(value for value, child in zip(values, column, strict=True) if child is not ...)
        absent = {identity(value) for value, child in zip(values, column, strict=True) if child is ...}
        is_told = present and ... not in present and absent.isdisjoint(map(identity, present))
        if is_told and values.count(...) < column.count(...) and len(distinct(values)) < len(values):
            return {parent: present}
    return None
