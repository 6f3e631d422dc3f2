"""The one evaluation loop: give each idle slot a task, wait for the crew, and record what comes back."""

from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from boxwise.control.asktell import AskTell
from boxwise.control.opened import own_copy
from boxwise.errors import BoxwiseError, InputError, StorageError
from boxwise.record.masking import masked
from boxwise.record.trials import State, StopReason, Trial
from boxwise.running import unsaved
from boxwise.running.dispatch import CLEANUP, Dispatcher
from boxwise.running.executors import ExecutorCrew
from boxwise.running.folders import Folders
from boxwise.running.inline import InlineCrew
from boxwise.running.limits import Limits
from boxwise.running.overspend import BudgetWatch
from boxwise.running.owners import Leases, Owners, has_died
from boxwise.running.packing import check_not_unpacking, pack
from boxwise.running.patience import Patience
from boxwise.running.plan import Plan
from boxwise.running.processes import ProcessCrew
from boxwise.running.progress import Progress
from boxwise.running.recording import Recorder
from boxwise.running.retention import Retention
from boxwise.running.signals import Signals
from boxwise.running.trees import GRACE
from boxwise.running.verdicts import Verdicts, is_short_of_memory
from boxwise.running.work import Crew, Ending, External, Objective, Report
from boxwise.values import count_of

Inbox = deque[tuple[Report, str]]  # reports that are not yet recorded, each with its owner

_TICK = 0.1  # seconds between looks at the clock and at signals
_INTERRUPTED = StopReason("it was interrupted", "interrupted")


@dataclass(frozen=True)
class Hooks:
    on_finish: Callable[[Trial], None]
    requested_stop: Callable[[], StopReason | None]
    summarise: Callable[[], None]
    expire_leases: Callable[[], object]


class Search:
    """The `inbox` is the study's, so that it outlives a search whose storage fails."""

    def __init__(
        self,
        study: AskTell,
        objective: Objective,
        plan: Plan,
        folders: Folders,
        inbox: Inbox,
        display: Progress,
        hooks: Hooks,
    ) -> None:
        check_not_unpacking()
        self._study, self._folders, self._inbox, self._display, self._hooks = study, folders, inbox, display, hooks
        self._limits, self._signals, self._verdicts = Limits(plan), Signals(), Verdicts(plan.timeout)
        self._leases = Leases(study, plan.lease)
        self._patiently = Patience(lambda: bool(self._signals.received) or not self._limits.time_left, display.warn)
        self._recorder = Recorder(study, folders, self._patiently)
        self._names = set(study.history.space.parameters)
        self._crew, cap = self._hire(objective, plan)
        recorder, crew, owners = self._recorder, self._crew, Owners()
        self._budget = BudgetWatch(recorder, crew, owners, folders.root, not plan.finish_running, self._free_lost)
        self._dispatcher = Dispatcher(study, recorder, crew, self._limits, self._leases, owners, self._budget, cap)
        self._retention = Retention(recorder, self._dispatcher.prospects, plan.max_paused)
        self._unannounced: set[int] = set()  # trials that ran here, of which the callbacks have not heard

    def run(self) -> None:
        """Whatever ends the search is logged as the reason."""
        with self._signals, self._leases, closing(self._budget):
            if isinstance(self._crew, InlineCrew):
                self._signals.watch(self._last_words)
            try:
                self._recover()
                self._work()
                failure = self._conclude()
            except BaseException as error:
                is_interrupt = isinstance(error, KeyboardInterrupt) or error is self._signals.received
                if isinstance(error, StorageError):
                    with suppress(BaseException):  # the crew is stopped below, whatever happens
                        self._see_out()
                try:
                    self._wind_up(GRACE, _INTERRUPTED if is_interrupt else str(error) or type(error).__name__)
                except StorageError:
                    self._set_aside(error)
                raise
            if failure:
                raise failure

    def _hire(self, objective: Objective, plan: Plan) -> tuple[Crew, int | None]:
        if plan.executor is not None:
            return ExecutorCrew(objective, plan.executor, plan.workers, bool(plan.timeout), self._limits.end), None
        if isinstance(objective, External):
            return ProcessCrew(pack(objective), plan.environments()), 0
        if plan.needs_processes:
            return ProcessCrew(pack(objective), plan.environments(), plan.max_paused > 0), plan.max_paused
        return InlineCrew(objective, self._signals, plan.max_paused > 0), plan.max_paused

    def _recover(self) -> None:
        """Record the results that an earlier search could not, and free the trials of processes that have died."""
        history, recorder = self._recorder.history, self._recorder
        trials = history.trials if self._folders.root.exists() else []
        unfinished = {trial.number for trial in trials if trial.state != State.COMPLETE}
        for number in sorted(unfinished - {report.task.number for report, _ in self._inbox}):
            if left := unsaved.left_in(self._folders.of_trial(history, number), number):
                self._inbox.append(left)
        while self._inbox:
            report, owner = self._inbox[0]
            with suppress(InputError):  # the trial has had another result since
                recorder.record(report, owner)
            self._inbox.popleft()
            unsaved.forget(report)
            recorder.put_back(report.task.number, owner.__eq__)
        recorder.release(has_died, "its process died")
        for trial in trials:
            self._retention.note(trial)

    def _free_lost(self) -> None:
        self._patiently(self._hooks.expire_leases)
        self._recorder.release(has_died, "its process died")

    def _work(self) -> None:
        dispatcher = self._dispatcher
        while self._limits.time_left:
            self._signals.check()
            is_halted = self._stop_asked_for() or self._verdicts.is_broken or self._retention.stop_reason
            has_more = not is_halted and dispatcher.hand_out()
            self._display.follow(dispatcher.running, dispatcher.awaited)
            if not (has_more or dispatcher.running):
                return
            self._collect(min(_TICK, self._limits.time_left, self._budget.time_to_act))
            while self._budget.is_spent and self._collect(0.0):  # a trial that has ended must not seem to run on
                pass
            if self._budget.enforce():
                self._collect(0.0)

    def _collect(self, seconds: float) -> bool:
        """Wait for reports, and record them. False if there were none."""
        self._receive(reports := self._crew.wait(seconds))
        for report in reports:
            self._retention.make_room(report)
        while self._inbox:
            report, trial = self._record_next()
            if report.ending == Ending.FATAL:
                raise InputError(f"trial {trial.number}: {report.error}")
            if trial.state in (State.COMPLETE, State.FAILED):
                self._announce(trial)
        self._retention.prune()
        return bool(reports)

    def _announce(self, trial: Trial) -> None:
        if trial.number in self._unannounced:
            self._unannounced.remove(trial.number)
            with self._signals.allowed():
                self._hooks.on_finish(trial)

    def _stop_asked_for(self) -> StopReason | None:
        if self._recorder.history.space.parameters.keys() != self._names:
            return StopReason("another process changed which parameters the study has", "reshaped")
        return self._hooks.requested_stop()

    def _see_out(self) -> None:
        """The storage has failed, but the running trials are paid for."""
        while self._dispatcher.running and not self._patiently.must_end():
            self._receive(self._crew.wait(_TICK))

    def _receive(self, reports: list[Report], why: str = "") -> None:
        for report in reports:
            if (is_crowded := self._dispatcher.take_back(report)) and is_short_of_memory(report):
                self._dispatcher.hold_fewer()
            if report.ending == Ending.CANCELLED:
                report.error = report.error or why or "it was cancelled"
            self._verdicts.judge(report, is_crowded)
            report.error, report.hint = masked(report.error), masked(report.hint)  # they may be printed or set aside
            self._inbox.append((report, self._dispatcher.owners.of(report.task.slot)))

    def _record_next(self) -> tuple[Report, Trial]:
        report, owner = self._inbox[0]
        try:
            trial = self._recorder.record(report, owner)
        except InputError:
            self._inbox.popleft()
            raise
        self._inbox.popleft()
        if report.ending != Ending.CLOSED:
            self._unannounced.add(trial.number)
        self._retention.note(trial)
        self._verdicts.count(report, trial)
        self._dispatcher.follow(report, trial)
        self._display.ended(report, trial, self._recorder.history)
        return report, trial

    def _conclude(self) -> Exception | None:
        history = self._recorder.history
        reason = self._stop_asked_for()
        error: Exception | None = None
        if reason is None and (reason := self._retention.stop_reason):
            error = BoxwiseError(reason)
        if reason is None:
            reason, error = self._verdicts.failure(history) or (self._limits.reason() or history.stop_reason, None)
        if reason is None and history.pending:
            text = f"nothing more can start before the results of {count_of(len(history.pending), 'pending trial')}"
            reason = StopReason(text, "waiting", {"trials": sorted(history.pending)})
        self._wind_up(CLEANUP if self._limits.time_left else GRACE, reason or "its search ended")
        self._retention.prune(is_final=True)
        for number in sorted(self._unannounced):
            if (trial := self._recorder.history.trials[number]).state not in (State.LOST, State.PENDING):
                self._announce(own_copy(trial))
        return error

    def _wind_up(self, grace: float, why: str) -> None:
        self._receive(self._crew.stop(grace), str(why))
        while self._inbox:
            with suppress(InputError):  # what ended the search is the news
                self._record_next()
        self._leave(why)

    def _leave(self, why: str) -> None:
        self._recorder.release(self._dispatcher.owners.__contains__, str(why))
        if isinstance(why, StopReason):
            self._patiently(lambda: self._study.record_stop(why))

    def _set_aside(self, error: BaseException) -> None:
        results = [(report, owner) for report, owner in self._inbox if report.steps or report.ending == Ending.FAILED]
        for text in unsaved.set_aside(results):
            error.add_note(text)
            self._display.warn(text, always=True)

    def _last_words(self) -> None:
        assert isinstance(self._crew, InlineCrew)
        self._crew.kill_children()
        self._leave(_INTERRUPTED)
        self._hooks.summarise()
