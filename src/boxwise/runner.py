"""The one evaluation loop: ask, call the objective, tell."""

import os
import socket
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import psutil

from boxwise.asktell import AskTell
from boxwise.errors import InputError, NoSuccessError, TrialError
from boxwise.outcomes import read_cost
from boxwise.trials import Result, State, StopReason, Trial
from boxwise.values import Params, count_of, plain

Objective = Callable[[Params], Any]

MOST_FAILURES = 15  # in a row, in a study that has no result yet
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
    owner, count = _this_process(), 0
    error: Exception | None = None
    try:
        while count != n_trials and (trial := study.ask(owner=owner)):
            on_start(trial)
            trial, error = _evaluate(study, objective, trial)
            count += 1
            if reason := on_finish(trial):
                study.record_stop(reason)
                return
            if count >= MOST_FAILURES and study.history.best_number is None:
                break
    except KeyboardInterrupt:
        _abandon(study, owner, "it was interrupted")
        study.record_stop(StopReason("it was interrupted", "interrupted"))
        raise
    except BaseException as fatal:
        _abandon(study, owner, str(fatal) or type(fatal).__name__)
        raise
    if count and study.history.best_number is None:
        last = next(trial for trial in reversed(study.history.trials) if trial.state == State.FAILED)
        text = f"{'the only trial' if count == 1 else f'all {count} trials'} failed; the last error: {last.error}"
        study.record_stop(StopReason(text, "failed", {"trials": count}))
        raise NoSuccessError(text) from error
    if count == n_trials:
        study.record_stop(StopReason(f"it reached n_trials, {count_of(count, 'trial')}", "n_trials", {"trials": count}))


def _evaluate(study: AskTell, objective: Objective, trial: Trial) -> tuple[Trial, Exception | None]:
    try:
        outcome = objective(plain(trial.params))
        if isinstance(outcome, Generator):
            outcome = _last_step(outcome)
    except TrialError as error:
        if error.fatal:
            study.abandon(trial, error.cost, error=str(error))
            raise InputError(f"trial {trial.number}: {error}") from None
        return study.fail(trial, error.cost, error=str(error)), error
    except Exception as error:
        return study.fail(trial, error=error), error
    try:
        return study.tell(trial, outcome), None
    except KeyboardInterrupt:
        study.tell(trial, outcome)  # it is paid for, and telling twice is harmless
        raise


def _last_step(steps: Generator[Any, Any, Any]) -> Result:
    """Run a generator to its end: its last value, the sum of its costs, and its last notes."""
    with closing(steps):
        results = [step if isinstance(step, Result) else Result(step) for step in steps]
    if not results:
        raise TrialError("the objective yielded nothing")
    costs = [read_cost("a step", result.cost) for result in results if result.cost is not None]
    return Result(results[-1].value, cost=sum(costs) if costs else None, notes=results[-1].notes)


def _abandon(study: AskTell, owner: str, error: str) -> None:
    for number in [number for number, its_owner in study.history.pending.items() if its_owner == owner]:
        study.abandon(number, error=error)


def _this_process() -> str:
    return f"{os.getpid()} {psutil.Process().create_time():.0f} {socket.gethostname()}"


def _release_orphans(study: AskTell) -> None:
    """A killed run leaves its trial pending, and that trial would hold its share of the budget for ever."""
    for owner in {owner for owner in study.history.pending.values() if owner and _has_died(owner)}:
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
