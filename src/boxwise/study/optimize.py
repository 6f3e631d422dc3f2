"""Connects a study to the evaluation loop in execution/."""

import math
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxwise.errors import InputError, StorageError
from boxwise.execution.folders import TrialFolders
from boxwise.execution.options import Caller, RunOptions
from boxwise.execution.study_protocol import StudyProtocol
from boxwise.history.trials import StopReason, Trial
from boxwise.storage import Location
from boxwise.study.leases import expire_leases
from boxwise.study.queries import summarize
from boxwise.study.settings import SettingsUpdate
from boxwise.study.state import StudyState
from boxwise.study.tell_events import find_trial
from boxwise.values import Params

_CHECKPOINTS = "checkpoints"  # a key in the study's notes
_MAX_EXHAUSTIVE_POINTS = 100_000  # a space with at most this many points may be searched with no other limit


class Observer(ABC):
    """A callback that never stops a search, and that must hear of every trial however the search ends."""

    @abstractmethod
    def on_search_end(self, study: Any, trials: list[Trial]) -> None:
        """`trials` are those of this search that it has not been called with."""


class SearchRunner:
    """Implements `Study.optimize`, and holds what must last from one call to the next."""

    def __init__(self, state: StudyState, storage: Location | None) -> None:
        self._state, self._storage = state, storage
        self.requested_stop: StopReason | None = None
        self._folders: TrialFolders | None = None

    def run(
        self,
        study: StudyProtocol,
        objective: Callable[[Params], Any],
        options: RunOptions,
        checkpoints: Location | None,
        callbacks: Iterable[Callable[[Any, Trial], object]],
        progress: bool,
        summary: bool,
    ) -> None:
        from boxwise.execution.coroutines import Canceller, wait_for
        from boxwise.execution.loop import Hooks, SearchLoop  # Rich and psutil load only if they are needed
        from boxwise.execution.progress import Progress

        state = self._state
        listed: list[Any] = [callbacks] if callable(callbacks) else list(callbacks)
        for name, function in [("objective", objective), *(("a callback", callback) for callback in listed)]:
            if not callable(function):
                raise InputError(f"{name} is {function!r:.60}; give a function")
        observers: list[Observer] = [callback for callback in listed if isinstance(callback, Observer)]
        may_be_stopped = len(listed) > len(observers)
        if options.n_trials is None and options.deadline == math.inf and not (may_be_stopped or self._ends_by_itself()):
            raise InputError("nothing would end this search; give a budget, min_gain_per_cost, n_trials or a deadline")

        def on_finish(trial: Trial) -> None:
            for callback in listed:
                if isinstance(outcome := callback(study, trial), Awaitable):
                    wait_for(outcome, Canceller(options.caller.loop if options.caller else None))

        def print_summary() -> None:
            with suppress(StorageError):  # the error that ended the search already reports it
                if progress and summary and (state.history.best or not isinstance(sys.exception(), Exception)):
                    display.print("\n" + summarize(state))

        self.requested_stop = None
        display = Progress(state.history, options.n_trials, progress)
        hooks = Hooks(on_finish, lambda: self.requested_stop, print_summary, lambda: expire_leases(state))
        search = SearchLoop(
            study, objective, options, self._open_folders(checkpoints), state.journal.unsaved, display, hooks
        )
        try:
            with display:
                search.run()
        finally:
            print_summary()
            for observer in observers:
                with suppress(StorageError):
                    trials = state.history.trials
                    observer.on_search_end(study, [trials[number] for number in search.awaiting_callbacks])

    async def run_async(self, search: Callable[[RunOptions], None], options: RunOptions) -> None:
        """The search has its own thread, so that choosing a trial does not stall the caller's event loop."""
        import asyncio

        caller = Caller(asyncio.get_running_loop(), threading.Event())

        def run() -> BaseException | None:
            try:
                search(replace(options, caller=caller))
            except BaseException as error:  # raised in a task, an interrupt would stop the whole loop
                return error
            return None

        # The default executor has few threads, which the objective may need.
        with ThreadPoolExecutor(1, "boxwise search") as executor:
            ended, cancellation = caller.loop.run_in_executor(executor, copy_context().run, run), None
            while not ended.done():
                try:
                    await asyncio.shield(ended)
                except asyncio.CancelledError as error:  # the running trials must be recorded first
                    cancellation = error
                    caller.is_cancelled.set()
        failure = ended.result()
        if failure and not (cancellation and isinstance(failure, KeyboardInterrupt)):
            raise failure
        if cancellation:
            raise cancellation

    def folder(self, trial: Trial | int) -> Path:
        history = self._state.history
        return self._open_folders(None).of_trial(history, find_trial(history, trial).number)

    def _open_folders(self, checkpoints: Location | None) -> TrialFolders:
        """The study stores the `checkpoints` folder, so that it finds its paused runs when it is resumed."""
        stored = self._state.history.settings.notes.get(_CHECKPOINTS)
        if checkpoints is not None or self._folders is None:
            self._folders = TrialFolders(self._storage, stored if checkpoints is None else checkpoints)
        if checkpoints is not None and stored != str(self._folders.root):
            self._state.configure(SettingsUpdate({"notes": {_CHECKPOINTS: str(self._folders.root)}}))
        return self._folders

    def _ends_by_itself(self) -> bool:
        history, parts = self._state.history, self._state.parts()
        is_finite = (
            getattr(parts["policy"], "is_finite", False) or history.space.all_points(_MAX_EXHAUSTIVE_POINTS) is not None
        )
        return bool(history.settings.budget or parts.rule or (is_finite and not history.settings.replicates))
