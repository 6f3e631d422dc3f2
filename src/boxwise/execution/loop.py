"""The evaluation loop: give each idle worker a task, wait for the pool, and record the results."""

from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from boxwise.errors import BoxwiseError, InputError, StorageError
from boxwise.execution.backups import backup_file, read_backup, write_backups
from boxwise.execution.failures import FailurePolicy, is_short_of_memory
from boxwise.execution.folders import TrialFolders
from boxwise.execution.leases import Leases, OwnerNames, has_died
from boxwise.execution.limits import SearchLimits
from boxwise.execution.options import RunOptions
from boxwise.execution.pools.event_loop import EventLoopPool
from boxwise.execution.pools.futures import FuturesPool
from boxwise.execution.pools.inline import InlinePool
from boxwise.execution.pools.process import ProcessPool
from boxwise.execution.pools.serialization import check_not_deserializing, serialize_objective
from boxwise.execution.process_tree import GRACE_SECONDS
from boxwise.execution.progress import Progress
from boxwise.execution.recorder import Recorder
from boxwise.execution.retention import CheckpointRetention
from boxwise.execution.scheduler import CLEANUP_SECONDS, Scheduler
from boxwise.execution.signals import Signals
from boxwise.execution.study_protocol import StudyProtocol
from boxwise.execution.tasks import ExternalObjective, Objective, TaskResult, TaskStatus, WorkerPool, is_async
from boxwise.execution.time_budget import TimeBudgetMonitor
from boxwise.history.masking import masked
from boxwise.history.trials import State, StopReason, Trial, copy_trial
from boxwise.storage.retry import SearchRetry
from boxwise.storage.unsaved import UnsavedResults
from boxwise.values import count_of

_POLL_SECONDS = 0.1  # between checks of the clock and of signals
_INTERRUPTED = StopReason("it was interrupted", "interrupted")


@dataclass(frozen=True)
class Hooks:
    on_finish: Callable[[Trial], None]
    requested_stop: Callable[[], StopReason | None]
    summarize: Callable[[], None]
    expire_leases: Callable[[], object]


class SearchLoop:
    """One call of `optimize`. If the storage fails, the results that are left go to the study's `unsaved`."""

    def __init__(
        self,
        study: StudyProtocol,
        objective: Objective,
        options: RunOptions,
        folders: TrialFolders,
        unsaved: UnsavedResults,
        display: Progress,
        hooks: Hooks,
    ) -> None:
        check_not_deserializing()
        self._study, self._folders, self._display, self._hooks = study, folders, display, hooks
        self._unsaved = unsaved
        self._to_record: deque[tuple[TaskResult, str]] = deque()  # results to record next, each with its owner
        self._limits, self._signals, self._failures = SearchLimits(options), Signals(), FailurePolicy(options.timeout)
        self._leases = Leases(study, options.lease)
        self._with_retry = SearchRetry(lambda: bool(self._signals.received) or not self._limits.time_left, display.warn)
        self._recorder = Recorder(study, folders, self._with_retry)
        self._names = set(study.history.space.parameters)
        self._pool, max_paused = self._make_pool(objective, options)
        recorder, pool, owners = self._recorder, self._pool, OwnerNames()
        self._budget = TimeBudgetMonitor(
            recorder, pool, owners, folders.root, not options.finish_running, self._free_lost
        )
        # Async workers are free, so there may be many more of them than the budget pays trials for.
        starts_alone = isinstance(pool, EventLoopPool)
        self._scheduler = Scheduler(
            study, recorder, pool, self._limits, self._leases, owners, self._budget, max_paused, starts_alone
        )
        self._retention = CheckpointRetention(recorder, self._scheduler.prospects, options.max_paused)
        self._awaiting_callbacks: set[int] = set()  # trials that ran in this search

    def run(self) -> None:
        """Whatever ends the search is logged as the reason."""
        with self._signals, self._leases, closing(self._budget):
            if isinstance(self._pool, InlinePool):
                self._signals.watch(self._emergency_shutdown)
            try:
                self._recover()
                self._work()
                failure = self._conclude()
            except BaseException as error:
                is_interrupt = isinstance(error, KeyboardInterrupt) or error is self._signals.received
                if isinstance(error, StorageError):
                    with suppress(BaseException):  # the pool is stopped below, whatever happens
                        self._wait_for_running()
                elif isinstance(error, KeyboardInterrupt):
                    with suppress(BaseException):  # such as a second Ctrl-C
                        self._wait_for_executor()
                try:
                    self._shut_down(GRACE_SECONDS, _INTERRUPTED if is_interrupt else str(error) or type(error).__name__)
                except StorageError:
                    self._back_up(error)
                raise
            finally:
                self._with_retry.give_up()  # a later write by the user must not wait for minutes
                while self._to_record:
                    self._keep(*self._to_record.popleft())
            if failure:
                raise failure

    @property
    def awaiting_callbacks(self) -> list[int]:
        """Once it has ended: the trials that it lost, or left before their callbacks because of an error."""
        return sorted(self._awaiting_callbacks)

    def _make_pool(self, objective: Objective, options: RunOptions) -> tuple[WorkerPool, int | None]:
        if options.executor is not None:
            return FuturesPool(
                objective, options.executor, options.workers, bool(options.timeout), self._limits.end
            ), None
        if isinstance(objective, ExternalObjective):
            return ProcessPool(serialize_objective(objective), options.environments()), 0
        if options.caller or (is_async(objective) and not options.gpus):
            return EventLoopPool(objective, options.workers or 1, options.caller), options.max_paused
        if options.needs_processes:
            return ProcessPool(
                serialize_objective(objective), options.environments(), options.max_paused > 0
            ), options.max_paused
        return InlinePool(objective, self._signals, options.max_paused > 0), options.max_paused

    def _recover(self) -> None:
        """Record the results that an earlier search could not, and free the trials of processes that have died."""
        history, recorder = self._recorder.history, self._recorder
        trials = history.trials if self._folders.root.exists() else []
        unfinished = {trial.number for trial in trials if trial.state != State.COMPLETE}
        for number in sorted(unfinished):
            folder = self._folders.of_trial(history, number)
            if not self._unsaved.has_backup(backup_file(folder)) and (backup := read_backup(folder, number)):
                self._keep(*backup)
        if self._unsaved:
            self._with_retry(self._hooks.expire_leases)  # like any write, it saves the unsaved results first
        recorder.release(has_died, "its process died")
        for trial in trials:
            self._retention.note(trial)

    def _free_lost(self) -> None:
        self._with_retry(self._hooks.expire_leases)
        self._recorder.release(has_died, "its process died")

    def _work(self) -> None:
        scheduler = self._scheduler
        while self._limits.time_left:
            self._signals.check()
            is_halted = self._requested_stop() or self._failures.is_broken or self._retention.stop_reason
            has_more = not is_halted and scheduler.dispatch()
            self._display.follow(scheduler.running, scheduler.awaited)
            if not (has_more or scheduler.running):
                return
            self._collect(min(_POLL_SECONDS, self._limits.time_left, self._budget.time_to_act))
            while self._budget.is_spent and self._collect(0.0):  # a trial that has ended must not seem to run on
                pass
            if self._budget.enforce():
                self._collect(0.0)

    def _collect(self, seconds: float) -> bool:
        """Wait for results, and record them. False if there were none."""
        self._receive(results := self._pool.wait(seconds))
        for result in results:
            self._retention.make_room(result, self._scheduler.owners.of(result.task.slot))
        while self._to_record:
            result, trial = self._record_next()
            if result.status == TaskStatus.FATAL:
                raise InputError(f"trial {trial.number}: {result.error}")
            if trial.state in (State.COMPLETE, State.FAILED):
                self._run_callbacks(trial)
        self._retention.prune()
        return bool(results)

    def _run_callbacks(self, trial: Trial) -> None:
        if trial.number in self._awaiting_callbacks:
            self._awaiting_callbacks.remove(trial.number)
            with self._signals.allowed():
                self._hooks.on_finish(trial)
            self._recorder.forget_history()

    def _requested_stop(self) -> StopReason | None:
        if self._recorder.history.space.parameters.keys() != self._names:
            return StopReason("another process changed which parameters the study has", "reshaped")
        return self._hooks.requested_stop()

    def _wait_for_running(self) -> None:
        """The storage has failed, but the running trials are already paid for, so collect their results."""
        while self._scheduler.running and not self._with_retry.must_end():
            self._receive(self._pool.wait(_POLL_SECONDS))

    def _wait_for_executor(self) -> None:
        """An executor's trials keep running after Ctrl-C, so collect their results, until another signal arrives."""
        if not isinstance(pool := self._pool, FuturesPool):
            return
        first_signal, has_warned = self._signals.received, False
        pool.interrupt()
        while pool.elapsed() and self._signals.received is first_signal and self._limits.time_left:
            self._receive(pool.wait(_POLL_SECONDS), str(_INTERRUPTED))
            self._record_received()
            if (running := len(pool.elapsed())) and not has_warned:
                text = f"Waiting for {count_of(running, 'running trial')}. Press Ctrl-C again to leave at once."
                self._display.warn(text, always=True)
                has_warned = True

    def _record_received(self) -> None:
        while self._to_record:
            with suppress(InputError):  # the error that ended the search matters more
                self._record_next()

    def _receive(self, results: list[TaskResult], why: str = "") -> None:
        self._recorder.forget_history()
        for result in results:
            if (has_paused_runs := self._scheduler.free_slot(result)) and is_short_of_memory(result):
                self._scheduler.halve_max_paused()
            if result.status == TaskStatus.CANCELLED:
                result.error = result.error or why or "it was cancelled"
            self._failures.classify(result, has_paused_runs)
            result.error, result.hint = masked(result.error), masked(result.hint)  # they may be printed or backed up
            self._to_record.append((result, self._scheduler.owners.of(result.task.slot)))

    def _record_next(self) -> tuple[TaskResult, Trial]:
        result, owner = self._to_record[0]
        try:
            with self._unsaved.saving():
                trial = self._recorder.record(result, owner)
        except InputError:
            self._to_record.popleft()
            raise
        self._to_record.popleft()
        if result.status != TaskStatus.CLOSED:
            self._awaiting_callbacks.add(trial.number)
        self._retention.note(trial)
        self._failures.count(result, trial)
        self._scheduler.follow(result, trial)
        self._display.ended(result, trial, self._recorder.history)
        return result, trial

    def _conclude(self) -> Exception | None:
        history = self._recorder.history
        reason = self._requested_stop()
        error: Exception | None = None
        if reason is None and (reason := self._retention.stop_reason):
            error = BoxwiseError(reason)
        if reason is None:
            reason, error = self._failures.failure(history) or (self._limits.reason() or history.stop_reason, None)
        if reason is None and history.pending:
            text = f"no trial can start until there are results for {count_of(len(history.pending), 'pending trial')}"
            reason = StopReason(text, "waiting", {"trials": sorted(history.pending)})
        self._shut_down(CLEANUP_SECONDS if self._limits.time_left else GRACE_SECONDS, reason or "its search ended")
        self._retention.prune(is_final=True)
        for number in sorted(self._awaiting_callbacks):
            if (trial := self._recorder.history.trials[number]).state not in (State.LOST, State.PENDING):
                self._run_callbacks(copy_trial(trial))
        return error

    def _shut_down(self, grace: float, why: str) -> None:
        self._receive(self._pool.stop(grace), str(why))
        self._record_received()
        self._release_trials(why)

    def _release_trials(self, why: str) -> None:
        self._recorder.release(self._scheduler.owners.__contains__, str(why))
        if isinstance(why, StopReason):
            self._with_retry(lambda: self._study.record_stop(why))

    def _keep(self, result: TaskResult, owner: str) -> None:
        recorder = self._recorder

        def save() -> None:
            with suppress(InputError):  # the trial has had another result since
                recorder.record(result, owner)
            recorder.release_trial(result.task.number, owner.__eq__)

        self._unsaved.keep(save, backup_file(result.task.folder))

    def _back_up(self, error: BaseException) -> None:
        for text in write_backups(list(self._to_record)):
            error.add_note(text)
            self._display.warn(text, always=True)

    def _emergency_shutdown(self) -> None:
        assert isinstance(self._pool, InlinePool)
        self._pool.kill_children()
        self._release_trials(_INTERRUPTED)
        self._hooks.summarize()
