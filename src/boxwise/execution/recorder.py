"""Recording the result of a task in the study."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from boxwise.errors import InputError
from boxwise.execution.checkpoints import Checkpoint
from boxwise.execution.folders import TrialFolders
from boxwise.execution.study_protocol import StudyProtocol
from boxwise.execution.tasks import Step, TaskResult, TaskStatus, merge_updates
from boxwise.history.history import History
from boxwise.history.trials import CostSource, Result, State, Trial
from boxwise.storage.retry import SearchRetry
from boxwise.values import finite_number

Owned = Callable[[str], bool]

_WITH_A_VALUE = (TaskStatus.PAUSED, TaskStatus.FINISHED, TaskStatus.RETURNED)
_FAILED = (TaskStatus.FAILED, TaskStatus.TIMED_OUT)


class Recorder:
    def __init__(self, study: StudyProtocol, folders: TrialFolders, with_retry: SearchRetry) -> None:
        self._study, self._folders, self.with_retry = study, folders, with_retry
        self._read: tuple[int, History] | None = None  # with the number of storage calls by then

    @property
    def history(self) -> History:
        """Each read is a query, so it is repeated only after another storage call or `forget_history`."""
        if self._read is None or self._read[0] != self.with_retry.n_calls:
            history = self.with_retry(lambda: self._study.history)
            self._read = self.with_retry.n_calls, history
        return self._read[1]

    def forget_history(self) -> None:
        """Call it after waiting or running the user's code, since others may have written meanwhile."""
        self._read = None

    def record(self, result: TaskResult, owner: str | None) -> Trial:
        """`owner` is the worker that was given the task. The result counts even if its lease has expired."""
        self.forget_history()  # another process may have taken the run over
        history, number = self.history, result.task.number
        trial, grant = history.trials[number], history.pending.get(number) or history.paused.get(number)
        is_taken = grant.owner not in (owner, None) if grant else trial.state != State.LOST
        if result.value is not None and result.steps:
            result.steps[-1] = result.steps[-1]._replace(value=result.value, stderr=result.stderr)
        if trial.steps is None:
            return self._record_whole(trial, result)
        if is_taken:
            return self._record_late(trial, result)
        if result.status == TaskStatus.RETURNED:
            result = replace(result, steps=_whole_run(result.steps[0], trial.steps))  # a copy: it may be recorded again
        return self._record_steps(trial, result)

    def release(self, is_gone: Owned, error: str) -> bool:
        """Free the trials of owners that are gone. True if there were any."""
        history = self.history
        grants = history.pending | history.paused
        gone = {owner for owner in {grant.owner for grant in grants.values()} if owner and is_gone(owner)}
        for number in [number for number, grant in grants.items() if grant.owner in gone]:
            self.release_trial(number, gone.__contains__, error)
        return bool(gone)

    def release_trial(self, number: int, is_gone: Owned, error: str = "", saved: int | None = None) -> Trial:
        """Free a trial whose state is lost, unless a living owner has it. A run goes back to its checkpoint."""
        history = self.history
        trial, grant = history.trials[number], history.pending.get(number) or history.paused.get(number)
        if grant is None or (grant.owner and not is_gone(grant.owner)):
            return trial
        if trial.state == State.PENDING:
            trial = self.with_retry(lambda: self._study.abandon(number, error=error or "its worker is gone"))
        if trial.state != State.PAUSED:
            return trial
        step = self.saved_step(trial) if saved is None else min(saved, len(trial.curve))
        return self.with_retry(lambda: self._study.rewind(number, step))

    def folder(self, number: int) -> Path:
        return self._folders.of_trial(self.history, number)

    def saved_step(self, trial: Trial) -> int:
        return min(Checkpoint(self.folder(trial.number)).last_commit().step, len(trial.curve))

    def _record_whole(self, trial: Trial, result: TaskResult) -> Trial:
        cost = _total([*(step.cost for step in result.steps), result.cost])
        if result.status not in _WITH_A_VALUE:
            return self._end(trial, result, cost, result.seconds)
        value = result.steps[-1].value if result.steps else None
        return self._tell(trial, result, value, cost, seconds=result.seconds)

    def _record_steps(self, trial: Trial, result: TaskResult) -> Trial:
        steps, has_value = result.steps, result.status in _WITH_A_VALUE
        if not has_value:  # a run that did not end normally must not become complete, or fail by its value
            while steps and (steps[-1].number == trial.steps or finite_number(steps[-1].value) is None):
                steps = steps[:-1]
        rest = max(result.seconds - sum(step.seconds for step in steps), 0.0)
        if steps:
            trial = self._tell_steps(trial, result, steps, rest if has_value else 0.0)
        elif has_value:
            trial = self._finish_without_a_step(trial, result)
        if has_value:
            return trial
        # Steps that reported their costs leave none for the study to estimate.
        is_paid = trial.state == State.PAUSED and trial.cost_source == CostSource.REPORTED
        cost = _total([*(step.cost for step in result.steps[len(steps) :]), result.cost, 0.0 if is_paid else None])
        trial = self._end(trial, result, cost, rest)
        return self.release_trial(trial.number, lambda owner: False, saved=result.saved)

    def _tell_steps(self, trial: Trial, result: TaskResult, steps: list[Step], rest: float) -> Trial:
        told = trial.curve[steps[0].number - 1 : trial.step]
        if trial.state == State.PAUSED and told == tuple(step.value for step in steps):
            return trial  # by an attempt that seemed to fail
        first = min(steps[0].number - 1, len(trial.curve))
        if first != trial.step:
            trial = self.with_retry(lambda: self._study.rewind(trial, first))
        # A program may go on from a checkpoint that is ahead of the last step that it printed.
        steps = [*(Step(0, None, None, 0.0) for _ in range(steps[0].number - 1 - first)), *steps]
        if result.status in _WITH_A_VALUE:
            steps[-1] = steps[-1]._replace(cost=_total([steps[-1].cost, result.cost]))
        costs: Any = None
        if any(step.cost is not None for step in steps):
            costs = [0.0 if step.cost is None else step.cost for step in steps]
        seconds = [*(step.seconds for step in steps[:-1]), steps[-1].seconds + rest]
        is_over = result.status in (TaskStatus.FINISHED, TaskStatus.RETURNED)
        values = [step.value if step.stderr is None else Result(step.value, stderr=step.stderr) for step in steps]
        return self._tell(trial, result, values, costs, seconds=seconds, reached=steps[-1].number, finished=is_over)

    def _finish_without_a_step(self, trial: Trial, result: TaskResult) -> Trial:
        """The generator had no more to yield after its pause, so its last value is final."""
        step = result.reached
        if not 0 < step <= len(trial.curve):
            return self.with_retry(lambda: self._study.fail(trial, error="it yielded no value", seconds=result.seconds))
        if step != trial.step:
            trial = self.with_retry(lambda: self._study.rewind(trial, step))
        cost = _total([result.cost, 0.0 if trial.cost_source == CostSource.REPORTED else None])
        status = {"seconds": result.seconds, "reached": step, "finished": True}
        return self._tell(
            trial, result, trial.curve[step - 1] if result.value is None else result.value, cost, **status
        )

    def _record_late(self, trial: Trial, result: TaskResult) -> Trial:
        """Another process took the run over while this one seemed dead. Keep this result too: it is paid for."""
        steps, study = result.steps, self._study
        if result.status in (TaskStatus.FINISHED, TaskStatus.RETURNED) and steps and trial.state != State.COMPLETE:
            cost = _total([step.cost for step in steps])
            cost = result.seconds if cost is None and self.history.is_timed else cost
            return self.with_retry(lambda: study.add(trial.params, steps[-1].value, cost, **_extras(result)))
        if late := {step.number: step.value for step in steps}:
            self.with_retry(lambda: study.note(trial, {"late_steps": late}))
        return trial

    def _tell(self, trial: Trial, result: TaskResult, value: Any, cost: Any, **more: Any) -> Trial:
        try:
            return self.with_retry(lambda: self._study.tell(trial, value, cost, **_extras(result), **more))
        except InputError as mistake:
            if trial.number in self.history.pending:
                total, error = _total(cost) if isinstance(cost, list) and trial.steps else cost, str(mistake)
                self.with_retry(lambda: self._study.abandon(trial, total, error=error, seconds=result.seconds))
            raise

    def _end(self, trial: Trial, result: TaskResult, cost: Any, seconds: float) -> Trial:
        study, error, timed_out = (
            self._study,
            result.error,
            result.status in (TaskStatus.TIMED_OUT, TaskStatus.OVER_BUDGET),
        )
        if result.status not in _FAILED:
            return self.with_retry(
                lambda: study.abandon(trial, cost, error=error, seconds=seconds, timed_out=timed_out)
            )
        notes = _extras(result)["notes"]
        return self.with_retry(
            lambda: study.fail(trial, cost, error=error, notes=notes, seconds=seconds, timed_out=timed_out)
        )


def _extras(result: TaskResult) -> dict[str, Any]:
    notes = reduce(merge_updates, (*(step.notes for step in result.steps), result.notes), None)
    return {"notes": notes, "constraints": result.constraints, "outcomes": result.outcomes, "stderr": result.stderr}


def _whole_run(step: Step, count: int) -> list[Step]:
    """A plain function has run every step, and gives the last value or all of them."""
    values = step.value if isinstance(step.value, list | tuple) and len(step.value) == count else None
    share = step.cost / count if isinstance(step.cost, float) and step.cost >= 0 else step.cost
    each = [Step(n + 1, values and values[n], share, step.seconds / count) for n in range(count)]
    return [*each[:-1], each[-1]._replace(value=values[-1] if values else step.value, notes=step.notes)]


def _total(costs: list[Any]) -> Any:
    """None if none is reported. A bad cost is passed on as it is, for the study to refuse."""
    costs = [cost for cost in costs if cost is not None]
    bad = [cost for cost in costs if not isinstance(cost, float | int) or isinstance(cost, bool) or not cost >= 0]
    return bad[0] if bad else sum(costs) if costs else None
