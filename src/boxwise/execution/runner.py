"""Calling the objective, and keeping its paused runs. Every pool runs its tasks through a TrialRunner."""

import gc
import inspect
import math
import os
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from boxwise.errors import TrialError
from boxwise.execution import hints
from boxwise.execution.checkpoint_steps import CheckpointStepTracker
from boxwise.execution.checkpoints import Checkpoint, CheckpointCommit
from boxwise.execution.current_trial import CurrentTrial, set_current_trial
from boxwise.execution.exceptions import is_disk_full, without_frames
from boxwise.execution.random_state import set_aside_random_state
from boxwise.execution.relay import RunDropped, Save
from boxwise.execution.run import OnStep, Run, Turn, keep_returned, next_step, plain_number, until_dropped, yielded
from boxwise.execution.run_thread import RunThread
from boxwise.execution.tasks import (
    ExternalObjective,
    KilledError,
    Objective,
    OverrunStep,
    PossibleSetupError,
    Task,
    TaskResult,
    TaskStatus,
    TrailingResult,
)
from boxwise.history.trials import Result
from boxwise.values import as_number, to_builtin

COMMIT_INTERVAL = 60.0  # seconds between commits while a run does not pause, so that a crash costs little
_COPYING_SHARE = 0.02  # of the time, at most
_FLAG_POLL = 0.01  # seconds
_LONG_RUN = 10.0  # seconds, beside which a full garbage collection is cheap


class TrialRunner:
    """`continues` says that a paused run may get another task here, and `interleaves` that others may run first."""

    def __init__(self, objective: Objective, interleaves: bool = False, continues: bool = True) -> None:
        self._objective, self._is_external = objective, isinstance(objective, ExternalObjective)
        self._interleaves = interleaves
        # A generator can wait without a thread, but a call of `report` cannot.
        self._needs_thread = interleaves or (
            continues and not self._is_external and not inspect.isgeneratorfunction(objective)
        )
        self._runs: dict[int, Run] = {}
        self._yields_extra_steps = False  # a generator has been seen to yield after its last step

    @property
    def held(self) -> set[int]:
        return set(self._runs)

    def run(self, task: Task, on_step: OnStep) -> TaskResult:
        """Steps go to `on_step` as they come, so that they survive a crash. The result omits them."""
        was_held, promotions = task.number in self._runs, _gc_promotions()
        earlier_seconds = self._runs[task.number].seconds if was_held else 0.0
        result = self._run(task, on_step)
        if result.cause:  # a model with reference cycles would keep its memory from the next trial
            # A full collection can take a second, and is needed only if the trial's objects may have grown old.
            gc.collect(2 if was_held or _gc_promotions() > promotions else 1)
        elif task.steps and task.number not in self._runs and earlier_seconds + result.seconds > _LONG_RUN:
            gc.collect()
        return result

    def _run(self, task: Task, on_step: OnStep) -> TaskResult:
        result, since = TaskResult(task, TaskStatus.FAILED), time.perf_counter()
        run = self._runs.get(task.number)
        if run and self._is_external:
            since = run.since
        try:
            if task.is_closing and (run is None or run.trial.halt()):
                result.status = TaskStatus.CLOSED
            else:
                run = run if run and task.is_closing else self._resume_or_start(task, since)
                until = (task.steps or 0) if task.is_closing else max(task.until, task.n_reported + 1)
                run.turn = Turn(task, until, on_step, run.since + task.pause_after)
                with set_current_trial(run.trial):
                    result.status = self._advance(run)
                result.cost = run.last_cost
                if run.returned:
                    result.value, result.notes = as_number(run.returned.value), run.returned.notes
        except TrialError as error:
            kinds = {PossibleSetupError: TaskStatus.POSSIBLE_SETUP_ERROR, KilledError: TaskStatus.KILLED}
            result.status = TaskStatus.FATAL if error.fatal else kinds.get(type(error), TaskStatus.FAILED)
            result.error, result.cost, result.cause = str(error), plain_number(error.cost), error
        except Exception as error:
            result.error, result.cause = f"{type(error).__name__}: {error}", error
        if result.cause:
            if result.status in (TaskStatus.FAILED, TaskStatus.POSSIBLE_SETUP_ERROR) and is_disk_full(
                result.cause, task.folder
            ):
                result.status = TaskStatus.DISK_FULL
            without_frames(result.cause)
        had_thread = run and run.thread and run.thread.is_separate
        result.hint = self._end_task(task.number, result.status, on_step)
        if run and had_thread and " thread" in result.error:
            result.hint = hints.OWN_THREAD.format(
                f"{'' if run.values else 'make it a generator and '}give max_paused=0"
            )
        result.seconds = time.perf_counter() - since
        if run:
            run.seconds += result.seconds
            result.reached, result.saved = run.step, run.saved
            result.constraints, result.outcomes, result.stderr = run.constraints, run.outcomes, run.stderr
        return result

    def run_in_worker(self, task: Task, on_step: OnStep) -> TaskResult:
        """Like `run`, but `sys.exit` only fails the trial, and the result can be pickled."""
        since = time.perf_counter()
        try:
            result = self.run(task, on_step)
        except SystemExit as error:
            self.close(task.number)
            text = f"it called sys.exit({error.code!r})"
            result = TaskResult(task, TaskStatus.FAILED, seconds=time.perf_counter() - since, error=text)
            result.cause = without_frames(error)
        return replace(result, cause=result.cause and result.cause.__cause__)

    def close(self, number: int) -> str:
        """End a run so that its cleanup happens. Returns a warning for the user if the cleanup raised."""
        run = self._runs.pop(number, None)
        if run is None or run.thread is None:
            return ""
        try:
            with set_current_trial(run.trial):
                if run.thread.is_suspended:
                    run.ending = TaskStatus.CLOSED
                    run.thread.resume()
                    return run.trial.hint
                if isinstance(run.values, Generator) and not run.thread.is_stuck:
                    run.thread.call(run.values.close)
        except Exception as error:
            return hints.CLEANUP_RAISED.format(number, type(error).__name__, error)
        finally:
            run.ending = run.ending or TaskStatus.CLOSED
            run.thread.end()
            run.trial.detach()
        return ""

    def close_all(self) -> None:
        for number in self.held:
            self.close(number)

    def _resume_or_start(self, task: Task, since: float) -> Run:
        run, checkpoint = self._runs.get(task.number), Checkpoint(task.folder)
        if run is None or run.step != task.step:
            self.close(task.number)
            attempt_id, commit = os.urandom(8).hex(), CheckpointCommit()
            if task.steps:
                checkpoint.claim(attempt_id)
                if not (commit := checkpoint.last_commit()).step:
                    checkpoint.clear()
            trial = CurrentTrial(task.number, task.slot, task.steps, task.folder, commit.step, task.direction)
            run = Run(trial, checkpoint, since, attempt_id, commit.constraints, commit.outcomes, saved=commit.step)
            self._runs[task.number] = run
            if task.steps and not self._is_external:
                checkpoint.restore(commit.step)
                run.saves = CheckpointStepTracker(checkpoint.path, commit)
        run.since = since
        self._protect(run)
        return run

    def _protect(self, run: Run) -> None:
        began = time.perf_counter()
        # A program needs no copy, since it says for itself which step it is at.
        if run.saved and not self._is_external and not run.checkpoint.protect(run.saved):
            run.saved = 0
        run.next_commit = began + max(COMMIT_INTERVAL, (time.perf_counter() - began) / _COPYING_SHARE)

    def _advance(self, run: Run) -> TaskStatus:
        task, status = run.turn.task, None
        if run.restore_random_state:
            run.restore_random_state()
        if run.thread is None:
            run.thread = RunThread(f"boxwise trial {task.number}", self._needs_thread and task.steps is not None)
            status = run.thread.call(partial(until_dropped, self._call_objective, run))
        elif run.thread.is_suspended:
            status = run.thread.resume()
        if status is None:  # it is a generator
            if not self._interleaves:
                run.thread.end()
            status = run.thread.call(partial(until_dropped, self._take_yields, run))
        if status == TaskStatus.PAUSED and self._interleaves:
            run.restore_random_state = set_aside_random_state()
        assert status
        return status

    def _call_objective(self, run: Run) -> TaskStatus | None:
        run.trial.attach(partial(self._take_report, run), threading.get_ident())
        outcome = self._objective(to_builtin(run.turn.task.params))
        if isinstance(outcome, Awaitable | AsyncIterator):
            from boxwise.execution.coroutines import as_synchronous  # a worker starts faster without asyncio

            outcome = as_synchronous(outcome)
        if isinstance(outcome, Iterator):
            run.values = outcome
            return None
        if run.ending:
            return None
        if not run.step:
            run.turn.on_step(next_step(run, outcome))
            return TaskStatus.RETURNED
        if run.trial.steps is None and run.taken > 1:
            run.trial.hint = hints.NO_STEPS
        keep_returned(run, outcome)
        return TaskStatus.FINISHED

    def _take_yields(self, run: Run) -> TaskStatus:
        run.trial.attach(partial(self._take_report, run), threading.get_ident())
        for outcome in yielded(run):
            if isinstance(outcome, TrailingResult):
                run.measure(outcome)
                run.last_cost = outcome.cost
            elif run.step == run.trial.steps:
                self._yields_extra_steps, run.trial.hint = True, hints.EXTRA_STEPS.format("yields", run.step)
                return TaskStatus.FINISHED
            elif status := self._take_step(run, outcome):
                return status
            elif run.step == run.trial.steps and self._yields_extra_steps:  # so only one run costs a spare step
                return TaskStatus.FINISHED
        if run.returned and run.returned.value is not None and not run.step:  # it never yielded
            run.turn.on_step(next_step(run, Result(run.returned.value, stderr=run.stderr)))
            return TaskStatus.RETURNED
        return TaskStatus.FINISHED

    def _take_report(self, run: Run, message: Result | TrialError, save: Save | None) -> None:
        """It runs in the thread that reports, so a step that needs no decision costs no switch of threads."""
        with run.reporting:
            if run.ending is None:
                try:
                    status = self._report(run, message, save if run.trial.resumes and run.trial.steps else None)
                    run.ending = run.ending or status
                except Exception as error:  # it must not be caught by the objective
                    run.ending = error
            if run.ending:
                raise RunDropped

    def _report(self, run: Run, message: Result | TrialError, save: Save | None) -> TaskStatus | None:
        if isinstance(message, TrialError):
            raise message
        if run.step == run.trial.steps:
            run.trial.hint = hints.EXTRA_STEPS.format("reports", run.step)
            return TaskStatus.FINISHED
        if save:
            run.saves_on_request, run.saves = True, None
        since, status = run.since, self._take_step(run, message)
        run.unsaved_seconds += run.since - since
        if message.value is None or run.step == run.trial.steps or status not in (None, TaskStatus.PAUSED):
            return status
        if save and run.unsaved_seconds > max(COMMIT_INTERVAL, run.save_after):
            self._save(run, save)
        assert run.thread
        if status and run.thread.is_separate and run.thread.suspend(status) and not run.ending:
            return None
        if status and save and run.saved != run.step:
            self._save(run, save)
        return status

    def _save(self, run: Run, save: Save) -> None:
        """A run that cannot be saved keeps its curve, and goes back to its earlier checkpoint if it is dropped."""
        began = time.perf_counter()
        try:
            if run.checkpoint.is_claimed_by(run.attempt_id):
                self._protect(run)
                save()
                run.commit()
        except Exception as error:
            run.trial.hint = f"The checkpoint of trial {run.trial.number} could not be saved: {error!r}"
        run.unsaved_seconds, run.save_after = 0.0, (time.perf_counter() - began) / _COPYING_SHARE

    def _take_step(self, run: Run, outcome: Any) -> TaskStatus | None:
        """Record what was yielded or reported. None if the run goes on."""
        turn, task = run.turn, run.turn.task
        run.trial.has_stepped = True
        may_have_saved = task.steps and run.trial.resumes and not run.saves_on_request
        if may_have_saved and not run.checkpoint.is_claimed_by(run.attempt_id):
            raise KilledError("another worker has taken over its checkpoint")
        turn.on_step(step := next_step(run, outcome))
        if run.since > turn.next_poll:
            if task.cancel and task.cancel.is_set:
                return TaskStatus.CANCELLED
            turn.pause_at = -math.inf if task.pause and task.pause.is_set else turn.pause_at
            turn.next_poll = run.since + _FLAG_POLL
        if task.steps is None:  # an objective with one step acts as a plain function
            return TaskStatus.OVER_BUDGET if run.since > turn.pause_at and run.taken > 1 else None
        run.check_saves(step.value is not None)
        if step.value is None:
            return None
        if not (isinstance(step.value, float) and math.isfinite(step.value)):
            return TaskStatus.FINISHED
        if step.number >= task.steps:  # the code after the last step may save the model
            return None
        if (step.number >= turn.until or run.since > turn.pause_at) and not isinstance(outcome, OverrunStep):
            return TaskStatus.PAUSED
        if may_have_saved and run.since > run.next_commit and run.commit():
            self._protect(run)
        return None

    def _end_task(self, number: int, status: TaskStatus, on_step: OnStep) -> str:
        if (run := self._runs.get(number)) is None:
            return ""
        hint = "" if status == TaskStatus.PAUSED and not run.ending else self.close(number) or run.trial.hint
        for outcome in run.trial.overrun:
            on_step(next_step(run, outcome))
        try:
            if (status == TaskStatus.PAUSED and not run.saves_on_request) or (
                status == TaskStatus.CLOSED and self._is_external
            ):
                if not run.commit() and run.checkpoint.is_used and run.checkpoint.is_claimed_by(run.attempt_id):
                    hint = (
                        hints.SAVES_LATE
                        if run.trial.resumes
                        else getattr(self._objective, "no_resume_hint", hints.NEVER_RESUMES)
                    )
            elif status in (TaskStatus.FINISHED, TaskStatus.FAILED) and run.saved:
                run.checkpoint.discard_commit()
        except OSError as error:
            hint = f"The checkpoint of trial {number} could not be kept: {error}"
        return hint


def _gc_promotions() -> int:
    """How many garbage collections have moved objects into the oldest generation."""
    return sum(generation["collections"] for generation in gc.get_stats()[1:])
