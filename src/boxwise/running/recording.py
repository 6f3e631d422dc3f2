"""Telling a study what came of a task."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

from boxwise.control.asktell import AskTell
from boxwise.errors import InputError
from boxwise.record.history import History
from boxwise.record.trials import CostSource, State, Trial
from boxwise.running.checkpoints import Checkpoint
from boxwise.running.folders import Folders
from boxwise.running.patience import Patience
from boxwise.running.work import Ending, Report, Step, merged
from boxwise.values import finite_number

Owned = Callable[[str], bool]

_WITH_A_VALUE = (Ending.PAUSED, Ending.FINISHED, Ending.RETURNED)
_BLAMED = (Ending.FAILED, Ending.TIMED_OUT)


class Recorder:
    def __init__(self, study: AskTell, folders: Folders, patiently: Patience) -> None:
        self._study, self._folders, self.patiently = study, folders, patiently

    @property
    def history(self) -> History:
        return self.patiently(lambda: self._study.history)

    def record(self, report: Report, owner: str | None) -> Trial:
        """`owner` was granted the task. If its lease has lapsed since, the result counts all the same."""
        history, number = self.history, report.task.number
        trial, grant = history.trials[number], history.pending.get(number) or history.paused.get(number)
        is_taken = grant.owner not in (owner, None) if grant else trial.state != State.LOST
        if report.value is not None and report.steps:
            report.steps[-1] = report.steps[-1]._replace(value=report.value)
        if trial.steps is None:
            return self._record_whole(trial, report)
        if is_taken:
            return self._record_late(trial, report)
        if report.ending == Ending.RETURNED:
            report.steps = _whole_run(report.steps[0], trial.steps)
        return self._record_steps(trial, report)

    def release(self, is_gone: Owned, error: str) -> bool:
        """Free the trials of owners that are gone. True if there were any."""
        history = self.history
        grants = history.pending | history.paused
        gone = {owner for owner in {grant.owner for grant in grants.values()} if owner and is_gone(owner)}
        for number in [number for number, grant in grants.items() if grant.owner in gone]:
            self.put_back(number, gone.__contains__, error)
        return bool(gone)

    def put_back(self, number: int, is_gone: Owned, error: str = "", saved: int | None = None) -> Trial:
        """Free a trial whose state is lost, unless a living owner has it. A run goes back to its checkpoint."""
        history = self.history
        trial, grant = history.trials[number], history.pending.get(number) or history.paused.get(number)
        if grant is None or (grant.owner and not is_gone(grant.owner)):
            return trial
        if trial.state == State.PENDING:
            trial = self.patiently(lambda: self._study.abandon(number, error=error or "its worker is gone"))
        if trial.state != State.PAUSED:
            return trial
        step = self.saved_step(trial) if saved is None else min(saved, len(trial.curve))
        return self.patiently(lambda: self._study.rewind(number, step))

    def folder(self, number: int) -> Path:
        return self._folders.of_trial(self.history, number)

    def saved_step(self, trial: Trial) -> int:
        return min(Checkpoint(self.folder(trial.number)).sealed().step, len(trial.curve))

    def _record_whole(self, trial: Trial, report: Report) -> Trial:
        cost = _total([*(step.cost for step in report.steps), report.cost])
        if report.ending not in _WITH_A_VALUE:
            return self._end(trial, report, cost, report.seconds)
        value = report.steps[-1].value if report.steps else None
        return self._tell(trial, report, value, cost, seconds=report.seconds)

    def _record_steps(self, trial: Trial, report: Report) -> Trial:
        steps, has_value = report.steps, report.ending in _WITH_A_VALUE
        if not has_value:  # only a run that came to a good end may be complete, or failed by its value
            while steps and (steps[-1].number == trial.steps or finite_number(steps[-1].value) is None):
                steps = steps[:-1]
        rest = max(report.seconds - sum(step.seconds for step in steps), 0.0)
        if steps:
            trial = self._tell_steps(trial, report, steps, rest if has_value else 0.0)
        elif has_value:
            trial = self._finish_without_a_step(trial, report)
        if has_value:
            return trial
        # Steps that reported their costs leave none for the study to estimate.
        is_paid = trial.state == State.PAUSED and trial.cost_source == CostSource.REPORTED
        cost = _total([*(step.cost for step in report.steps[len(steps) :]), report.cost, 0.0 if is_paid else None])
        trial = self._end(trial, report, cost, rest)
        return self.put_back(trial.number, lambda owner: False, saved=report.saved)

    def _tell_steps(self, trial: Trial, report: Report, steps: list[Step], rest: float) -> Trial:
        told = trial.curve[steps[0].number - 1 : trial.step]
        if trial.state == State.PAUSED and told == tuple(step.value for step in steps):
            return trial  # by an attempt that seemed to fail
        first = min(steps[0].number - 1, len(trial.curve))
        if first != trial.step:
            trial = self.patiently(lambda: self._study.rewind(trial, first))
        # A program may go on from a checkpoint that is ahead of what it was heard to print.
        steps = [*(Step(0, None, None, 0.0) for _ in range(steps[0].number - 1 - first)), *steps]
        if report.ending in _WITH_A_VALUE:
            steps[-1] = steps[-1]._replace(cost=_total([steps[-1].cost, report.cost]))
        costs: Any = None
        if any(step.cost is not None for step in steps):
            costs = [0.0 if step.cost is None else step.cost for step in steps]
        seconds = [*(step.seconds for step in steps[:-1]), steps[-1].seconds + rest]
        is_over = report.ending in (Ending.FINISHED, Ending.RETURNED)
        values = [step.value for step in steps]
        return self._tell(trial, report, values, costs, seconds=seconds, reached=steps[-1].number, finished=is_over)

    def _finish_without_a_step(self, trial: Trial, report: Report) -> Trial:
        """The generator had no more to yield after its pause, so its last value is final."""
        step = report.reached
        if not 0 < step <= len(trial.curve):
            return self.patiently(lambda: self._study.fail(trial, error="it yielded no value", seconds=report.seconds))
        if step != trial.step:
            trial = self.patiently(lambda: self._study.rewind(trial, step))
        cost = _total([report.cost, 0.0 if trial.cost_source == CostSource.REPORTED else None])
        ending = {"seconds": report.seconds, "reached": step, "finished": True}
        return self._tell(
            trial, report, trial.curve[step - 1] if report.value is None else report.value, cost, **ending
        )

    def _record_late(self, trial: Trial, report: Report) -> Trial:
        """Another process took the run over while this one seemed dead. What was paid for here is kept beside it."""
        steps, study = report.steps, self._study
        if report.ending in (Ending.FINISHED, Ending.RETURNED) and steps and trial.state != State.COMPLETE:
            cost = _total([step.cost for step in steps])
            cost = report.seconds if cost is None and self.history.is_timed else cost
            return self.patiently(lambda: study.add(trial.params, steps[-1].value, cost, **_extras(report)))
        if late := {step.number: step.value for step in steps}:
            self.patiently(lambda: study.note(trial, {"late_steps": late}))
        return trial

    def _tell(self, trial: Trial, report: Report, value: Any, cost: Any, **more: Any) -> Trial:
        try:
            return self.patiently(lambda: self._study.tell(trial, value, cost, **_extras(report), **more))
        except InputError as mistake:
            if trial.number in self.history.pending:
                total, error = _total(cost) if isinstance(cost, list) and trial.steps else cost, str(mistake)
                self.patiently(lambda: self._study.abandon(trial, total, error=error, seconds=report.seconds))
            raise

    def _end(self, trial: Trial, report: Report, cost: Any, seconds: float) -> Trial:
        study, error, timed_out = self._study, report.error, report.ending in (Ending.TIMED_OUT, Ending.OVER_BUDGET)
        if report.ending not in _BLAMED:
            return self.patiently(lambda: study.abandon(trial, cost, error=error, seconds=seconds, timed_out=timed_out))
        notes = _extras(report)["notes"]
        return self.patiently(
            lambda: study.fail(trial, cost, error=error, notes=notes, seconds=seconds, timed_out=timed_out)
        )


def _extras(report: Report) -> dict[str, Any]:
    notes = reduce(merged, (*(step.notes for step in report.steps), report.notes), None)
    return {"notes": notes, "constraints": report.constraints, "outcomes": report.outcomes}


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
