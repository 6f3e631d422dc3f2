"""Opening the study of `boxwise run`. A study stores its program, and resumes only with the same one."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from boxwise.cli.job import Job
from boxwise.errors import InputError, NoSuccessError, one_of
from boxwise.history.constraints import parse_constraint
from boxwise.history.history import History
from boxwise.history.masking import masked
from boxwise.history.trials import State
from boxwise.lab.campaign import stored_study
from boxwise.programs.program import not_printed
from boxwise.spaces.parameters import Missing
from boxwise.study import Study


def stored_history(job: Job) -> History | None:
    """The job's study as it is before this run, or None for a new one."""
    settings = job.settings
    earlier = settings.get("storage") and stored_study(settings["storage"], settings.get("name") or "default")
    if not earlier:
        return None
    with earlier:
        return earlier.history


def open_study(job: Job, history: History | None) -> Study:
    text, settings = _program_text(job, job.inputs.command.words), job.settings | _objective_settings(job, history)
    if history is None:
        return Study(job.space, **settings, program=text)
    if history.settings.program is None and settings.get("constraints") is None and (names := unknown_limits(history)):
        raise InputError(
            f"the stored trials ran with a constraint on {', '.join(names)}, whose limit was not stored; "
            "give it again with --constraint, or go on without it with --constraint none"
        )
    if history.settings.program not in _before_new_parameters(job, history):
        return Study(job.space, **settings, program=text)
    study = Study(job.space, **settings)
    study.configure(program=text, comparable=True)
    return study


def _objective_settings(job: Job, history: History | None) -> dict[str, Any]:
    """A stored study keeps its first objective, and its spelling of the others, in whatever order they are given."""
    stored = history.settings.objective_names if history else ()
    spelling = {name.lower(): name for name in stored} if len(job.objectives) > 1 else {}
    objectives = {spelling.get(name.lower(), name): direction for name, direction in job.objectives.items()}
    metric = next(name for name in [*stored[:1], *objectives] if name in objectives)
    settings = {"objectives": objectives, "metric": metric, "direction": objectives[metric]}
    if thresholds := job.settings.get("thresholds"):
        return settings | {"thresholds": {spelling.get(name.lower(), name): one for name, one in thresholds.items()}}
    return settings


@contextmanager
def undo_unprinted_limits(study: Study, before: History | None) -> Iterator[None]:
    """Restore the earlier limits if the search ends over a new one that the program never printed.

    Such a limit is probably misspelled. If it stayed, it would hide the best result and fail every later run.
    """
    earlier = before.constraints if before else []
    try:
        yield
    except (InputError, NoSuccessError) as error:
        unprinted = {limit.outcome for limit in study.history.constraints if not_printed(limit.outcome) in str(error)}
        if not unprinted or not study.storage:
            raise
        known = {limit.outcome for limit in earlier} | {name for trial in study.trials for name in trial.outcomes}
        if unprinted & known:
            outcome = "The study stores this limit; replace it with --constraint, or remove it with --constraint none"
        else:
            study.configure(constraints=list(map(str, earlier)))
            outcome = f"The new limits were not kept; the study has {', '.join(map(str, earlier)) or 'none'}"
        error.args = (f"{error}. {outcome}",)
        raise


def unknown_limits(history: History) -> list[str]:
    """The outcomes that are stored only as an excess over an unknown limit, as before storage format 3."""
    results = (trial for trial in history.trials if trial.state == State.COMPLETE)
    return sorted({name for trial in results for name in history.reported[trial.number].keys() - trial.outcomes.keys()})


def recover_outcomes(study: Study, old_constraints: Iterable[str]) -> None:
    """Convert each stored excess back into the measured outcome, given the limit that the trial ran under."""
    history, limits = study.history, [parse_constraint(text) for text in old_constraints]
    names = [limit.outcome for limit in limits]
    known = {*unknown_limits(history), *(name for trial in history.trials for name in trial.outcomes)}
    for name in names:
        if name not in known:
            remedy = one_of(name, sorted(known)) if known else "leave it out"
            raise InputError(f"--old-constraint names {name!r}, which no stored result has; {remedy}")
        if names.count(name) > 1:
            raise InputError(f"{name} had two limits, so its values cannot be recovered; leave out --old-constraint")
    for trial in [trial for trial in history.trials if trial.state == State.COMPLETE]:
        reported = history.reported[trial.number]
        found = {
            limit.outcome: None
            if (excess := reported[limit.outcome]) is None
            else limit.bound + (-excess if limit.is_floor else excess)
            for limit in limits
            if limit.outcome in reported
        }
        if found:
            others = {name: excess for name, excess in reported.items() if name not in found}
            study.correct(trial, trial.value, constraints=others, outcomes=found | trial.outcomes)


def _program_text(job: Job, command: list[str]) -> str:
    """The program as the study stores it. Secrets are masked, so a new password does not count as a new program."""
    return masked(shlex.join([*job.program_flags, "--", *command] if job.program_flags else command))


def _before_new_parameters(job: Job, history: History) -> list[str]:
    """What the program could have been before new parameters were added: without their arguments, or with defaults."""
    old = job.space.keys() & history.space.parameters.keys()
    if not (new := job.space.keys() - old):
        return []
    defaults = {name: default for name in new if not isinstance(default := job.space[name].default, Missing)}
    return [_program_text(job, job.inputs.command.fill(params, keep=old)) for params in ({}, defaults)]
