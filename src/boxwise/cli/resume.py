"""Opening the study of `boxwise run`. A study stores its program, and resumes only with the same one."""

import shlex
from collections.abc import Iterable

from boxwise.cli.job import Job
from boxwise.errors import InputError, one_of
from boxwise.history.constraints import parse_constraint
from boxwise.history.history import History
from boxwise.history.masking import masked
from boxwise.history.trials import State
from boxwise.lab.campaign import stored_study
from boxwise.programs.program import Program
from boxwise.spaces.parameters import Missing
from boxwise.study import Study


def open_study(job: Job, program: Program) -> Study:
    text, settings = _program_text(job, job.command), job.settings
    earlier = settings.get("storage") and stored_study(settings["storage"], settings.get("name") or "default")
    if not earlier:
        return Study(job.space, **settings, program=text)
    with earlier:
        history = earlier.history
    if history.settings.program is None and settings.get("constraints") is None and (names := unknown_limits(history)):
        raise InputError(
            f"the stored trials ran with a constraint on {', '.join(names)}, whose limit was not stored; "
            "give it again with --constraint, or go on without it with --constraint none"
        )
    if history.settings.program not in _before_new_parameters(job, program, history):
        return Study(job.space, **settings, program=text)
    study = Study(job.space, **settings)
    study.configure(program=text, comparable=True)
    return study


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
    return masked(shlex.join(["--cost-name", job.cost_name, "--", *command] if job.cost_name else command))


def _before_new_parameters(job: Job, program: Program, history: History) -> list[str]:
    """What the program could have been before new parameters were added: without their arguments, or with defaults."""
    old = {name: f"{{{name}}}" for name in job.space if name in history.space.parameters}
    if not (new := job.space.keys() - old.keys()):
        return []
    defaults = {name: default for name in new if not isinstance(default := job.space[name].default, Missing)}
    return [_program_text(job, program.arguments(params)) for params in (old, old | defaults)]
