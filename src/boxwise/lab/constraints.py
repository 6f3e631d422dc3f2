"""Turning --limit flags into the study's constraints on measured outcomes."""

import re
from collections.abc import Iterable

from boxwise.errors import InputError
from boxwise.history.constraints import Constraint, Measured, parse_constraint
from boxwise.history.events import Configured
from boxwise.history.history import History
from boxwise.history.trials import State, Trial
from boxwise.sheets.cells import column_key, match_names, normalize_text, read_number, without_unit
from boxwise.spaces.expressions import FUNCTIONS
from boxwise.study import Study
from boxwise.values import finite_number

_FUNCTION_WORDS = {*FUNCTIONS, "if"} - {"count", "sum"}  # an outcome may be called "cell count"


def read_limits(texts: Iterable[str], objectives: Iterable[str], history: History | None) -> list[Constraint]:
    """An outcome keeps the spelling under which the study, or an earlier flag, has it."""
    names, limits = [*objectives, *(outcome_names(history) if history else ())], []
    for text in texts:
        try:
            limit = parse_constraint(text, read_number)
        except InputError as error:
            raise InputError(f"--limit: {error}") from None
        names.append(limit.outcome)
        limits.append(
            limit._replace(outcome=next(name for name in names if column_key(name) == column_key(limit.outcome)))
        )
    return limits


def needed_outcomes(history: History) -> list[str]:
    """What a result needs beside the first objective: the other objectives, and the outcomes that have a limit."""
    limited = (limit.outcome for limit in history.constraints)
    return list(dict.fromkeys([*(one.name for one in history.objectives), *limited]))[1:]


def outcome_names(history: History) -> list[str]:
    """The outcomes that are needed now, or were when they were measured."""
    measured = (name for trial in history.trials for name in trial.outcomes if name != history.settings.metric)
    return list(dict.fromkeys([*needed_outcomes(history), *measured]))


def check_is_on_outcome(limit: Constraint, parameters: Iterable[str]) -> None:
    """Reject a limit on a parameter, or on a formula of parameters.

    It would wait for a measurement that never comes, and would not restrict the search.
    """
    names = {normalize_text(spelling) for name in parameters for spelling in (name, without_unit(name))} - {""}
    spellings = (
        "[ _-]?".join(map(re.escape, re.split("[ _-]", name))) for name in sorted(names, key=len, reverse=True)
    )
    pattern = rf"(?<!\w)(\d*)(?:{'|'.join(spellings)})(?!\w)"
    rest, count = re.subn(pattern, r"\1", normalize_text(limit.outcome))
    is_name = bool(re.fullmatch(r"[\d _]*\d[\d _]*", rest))  # such as "T 90", when T is a parameter
    if count and not is_name and set(re.findall(r"(?<![\w.])[^\W\d]\w*", rest)) <= _FUNCTION_WORDS:
        raise limit_on_parameters_error(limit.outcome)


def limit_on_parameters_error(name: str) -> InputError:
    return InputError(
        f"--limit is for measured outcomes, but {name!r} depends only on the parameters; drop that limit "
        "(--limit none removes all), and give it as --where instead"
    )


def with_noted_outcomes(trial: Trial, history: History) -> Measured:
    """The trial's outcomes, including any that were stored as notes before they had a limit or were objectives."""
    notes = trial.notes if isinstance(trial.notes, dict) else {}
    noted = {
        name: number
        for name in needed_outcomes(history)
        if (indices := match_names(name, notes))
        and (number := finite_number(list(notes.values())[indices[0]])) is not None
    }
    # A limited outcome is None until it is measured. For an objective, None would mean that the trial failed.
    unmeasured = history.settings.other_objectives if trial.state == State.COMPLETE else ()
    return noted | {name: one for name, one in trial.outcomes.items() if one is not None or name not in unmeasured}


def legacy_limits(settings: Configured) -> list[str]:
    """boxwise 0.2 kept limits in the study's notes, and gave each trial a constraint named by a limit's text."""
    lab = settings.notes.get("lab")
    return list(lab.get("limits", [])) if isinstance(lab, dict) else []


def apply_limits(study: Study) -> None:
    """Turn notes that now have a limit, or are objectives, into outcomes. This also upgrades a campaign of 0.2."""
    settings = study.history.settings
    if old := legacy_limits(settings):
        study.configure(constraints=settings.constraints or old)
    history = study.history
    for trial in [one for one in history.trials if one.state == State.COMPLETE] if needed_outcomes(history) else ():
        reported = history.reported.get(trial.number, {})
        kept = {name: excess for name, excess in reported.items() if name not in old}
        if (outcomes := with_noted_outcomes(trial, history)) != trial.outcomes or kept != reported:
            study.correct(trial, trial.value, constraints=kept, outcomes=outcomes)
    if old:  # done last, so that an interrupted upgrade runs again
        study.configure(notes={"lab": {name: one for name, one in settings.notes["lab"].items() if name != "limits"}})
