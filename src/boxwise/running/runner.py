"""The one evaluation loop: ask, call the objective, tell."""

import os
import socket
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import psutil

from boxwise.control.asktell import AskTell
from boxwise.errors import InputError, NoSuccessError, TrialError
from boxwise.record.trials import Result, State, StopReason, Trial
from boxwise.values import Params, count_of, finite_number, plain

Objective = Callable[[Params], Any]

_MOST_FAILURES = 15  # in a row
_CLOCK_DRIFT = 30.0  # seconds by which two readings of one process's start time may differ


def run(
    study: AskTell,
    objective: Objective,
    n_trials: int | None,
    on_start: Callable[[Trial], None],
    on_finish: Callable[[Trial], StopReason | None],
) -> None:
    """Run trials until the study, `n_trials` or `on_finish` ends it. Whatever ends it is logged as the reason."""
    _release_orphans(study)
    owner, count, streak = _this_process(), 0, list[Trial]()
    error: Exception | None = None
    try:
        while count != n_trials and not _is_broken(streak, count) and (trial := study.ask(owner=owner)):
            on_start(trial)
            trial, error = _evaluate(study, objective, trial)
            count, streak = count + 1, [*streak, trial] if trial.state == State.FAILED else []
            if reason := on_finish(trial):
                study.record_stop(reason)
                return
    except KeyboardInterrupt:
        _abandon(study, owner, "it was interrupted")
        study.record_stop(StopReason("it was interrupted", "interrupted"))
        raise
    except BaseException as fatal:
        _abandon(study, owner, str(fatal) or type(fatal).__name__)
        raise
    if _is_broken(streak, count) or (streak and not study.history.states[State.COMPLETE]):
        which = (
            "the only trial" if count == 1 else f"{'all' if len(streak) == count else 'the last'} {len(streak)} trials"
        )
        text = f"{which} failed; the last error: {streak[-1].error}"
        study.record_stop(StopReason(text, "failed", {"excused": [trial.number for trial in streak]}))
        raise NoSuccessError(text) from error
    if count == n_trials:
        study.record_stop(StopReason(f"it reached n_trials, {count_of(count, 'trial')}", "n_trials", {"trials": count}))


def _is_broken(streak: list[Trial], count: int) -> bool:
    """An objective that has worked in this run gets twice the patience."""
    return len(streak) >= _MOST_FAILURES * (1 if len(streak) == count else 2)


def _evaluate(study: AskTell, objective: Objective, trial: Trial) -> tuple[Trial, Exception | None]:
    steps: list[Result] = []
    try:
        outcome = objective(plain(trial.params))
        if isinstance(outcome, Generator):
            with closing(outcome):
                for step in outcome:
                    steps.append(step if isinstance(step, Result) else Result(step))
            outcome = replace(steps[-1], cost=_total_cost(steps)) if steps else None
    except TrialError as error:
        cost = _total_cost([*steps, Result(None, cost=error.cost)])
        if error.fatal:
            study.abandon(trial, cost, error=str(error))
            raise InputError(f"trial {trial.number}: {error}") from None
        return study.fail(trial, cost, error=str(error)), error
    except Exception as error:
        return study.fail(trial, _total_cost(steps), error=error), error
    try:
        return study.tell(trial, outcome), None
    except KeyboardInterrupt:
        study.tell(trial, outcome)  # it is paid for, and telling twice is harmless
        raise
    except InputError as mistake:
        if trial.number in study.history.pending:
            study.abandon(trial, getattr(outcome, "cost", None), error=str(mistake))
        raise


def _total_cost(steps: list[Result]) -> Any:
    """None if no step reports one. A bad cost is passed on as it is, for the study to refuse."""
    costs: list[Any] = [step.cost for step in steps if step.cost is not None]
    bad = [cost for cost in costs if (number := finite_number(cost)) is None or number < 0]
    return bad[0] if bad else sum(costs) if costs else None


def _abandon(study: AskTell, owner: str, error: str) -> None:
    for number in [number for number, grant in study.history.pending.items() if grant.owner == owner]:
        study.abandon(number, error=error)


def _this_process() -> str:
    return f"{os.getpid()} {psutil.Process().create_time():.0f} {socket.gethostname()}"


def _release_orphans(study: AskTell) -> None:
    """A killed run leaves its trial pending, and that trial would hold its share of the budget for ever."""
    for owner in {owner for owner, _, _ in study.history.pending.values() if owner and _has_died(owner)}:
        _abandon(study, owner, "its process died")


def _has_died(owner: str) -> bool:
    pid, created, host = owner.split(" ", 2)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(pid))
        return abs(process.create_time() - float(created)) > _CLOCK_DRIFT or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
