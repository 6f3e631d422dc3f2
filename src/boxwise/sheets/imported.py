"""The options of an import, and the form that every source of results is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from boxwise.errors import InputError
from boxwise.history.history import History
from boxwise.history.objectives import describe_objectives
from boxwise.history.trials import Trial
from boxwise.sheets.cells import column_key
from boxwise.sheets.columns import ChosenParameters
from boxwise.sheets.export_format import StudyDefinition
from boxwise.sheets.option_names import option
from boxwise.sheets.pools import rows_of
from boxwise.spaces import Pool, Space, TreeSpace


@dataclass(frozen=True)
class Expected:
    """What the caller's own study has. It decides only what the source does not say."""

    params: Sequence[str] = ()
    metric: str | None = None
    direction: str | None = None
    other_objectives: Mapping[str, str] = field(default_factory=dict)  # each is read if the source has it


@dataclass(frozen=True)
class ImportOptions:
    """The user's options for reading a source."""

    objectives: Mapping[str, str] = field(default_factory=dict)  # the direction of each
    cost: str | None = None
    params: ChosenParameters = field(default_factory=dict)
    ignore: Sequence[str] = ()
    tab: str | None = None
    optuna_study: str | None = None
    expected: Expected = Expected()

    @property
    def metric(self) -> str | None:
        return next(iter(self.objectives), None)

    @property
    def direction(self) -> str | None:
        return next(iter(self.objectives.values()), None)


@dataclass(frozen=True)
class ImportedResults:
    definition: StudyDefinition  # of the study that is to hold them
    trials: list[Trial]  # the first objective is each one's value, and the others are among its outcomes
    kind: str
    cost_rule: str | None = None
    kept_as_notes: Sequence[str] = ()
    skipped: Sequence[int] = ()  # the numbers of the rows or trials that have no result
    is_export: bool = False
    ids: Sequence[str] = ()  # the cells of the id column
    unit: str = "row"  # what `skipped` counts
    stderr_column: str | None = None
    remarks: Sequence[str] = ()  # decisions that the user should check


def objectives_from(
    minimize: str | Sequence[str] | None, maximize: str | Sequence[str] | None, listed: Mapping[str, str] | None
) -> dict[str, str]:
    pairs = [*(listed or {}).items()]
    for direction, names in (("maximize", maximize), ("minimize", minimize)):
        pairs += [(name, direction) for name in ([names] if isinstance(names, str) else names or ()) if name]
    objectives: dict[str, str] = {}
    for name, direction in pairs:
        if not isinstance(name, str) or direction not in ("minimize", "maximize"):
            raise InputError(f"objectives has {name!r}: {direction!r}; give a name with 'minimize' or 'maximize'")
        if name.strip() in objectives:
            raise InputError(f"{name!r} is given twice as an objective; keep one {option(direction, name)}")
        objectives[name.strip()] = direction
    return objectives


def check_same_objectives(label: object, given: Mapping[str, str], stored: Mapping[str, str]) -> None:
    first, second = ({column_key(name): direction for name, direction in one.items()} for one in (given, stored))
    if first != second:
        raise InputError(
            f"the results in {label} are to {describe_objectives(given)}, but the study is to "
            f"{describe_objectives(stored)}; name the same objectives, or import into another study"
        )


def with_overrides(space: Space, chosen: ChosenParameters) -> Space:
    """The space with the ranges that the user gave."""
    given = {name: parameter for name, parameter in chosen.items() if parameter}
    if not given:
        return space
    parameters = {**space.parameters, **given}
    return Pool(rows_of(space), parameters) if isinstance(space, Pool) else TreeSpace(parameters)


def check_direction(label: object, given: str | None, history: History | None) -> None:
    if history and given not in (None, history.direction):
        raise InputError(
            f"the results in {label} are to {given}, but the study's direction is {history.direction}; "
            "import them into another study"
        )


def metric_mismatch(label: object, from_source: str, study_metric: str) -> InputError:
    return InputError(
        f"{label} would give results for {from_source!r}, but the study's are for {study_metric!r}; "
        "import into another study"
    )
