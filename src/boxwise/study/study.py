"""The study that users hold, and the shortcuts that make one."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from boxwise.errors import BoxwiseError, InputError, StorageError, one_of
from boxwise.execution.folders import TrialFolders
from boxwise.execution.options import Duration, parse_run_options
from boxwise.history.trials import StopReason, Trial
from boxwise.spaces import SpaceLike
from boxwise.storage import Location
from boxwise.study.queries import QueryMixin
from boxwise.study.settings import Settings
from boxwise.study.tell_events import find_trial
from boxwise.values import Params

if TYPE_CHECKING:
    from boxwise.execution.loop import UnsavedResults

Callback = Callable[["Study", Trial], object]

_CHECKPOINTS = "checkpoints"  # among the study's notes
_LISTABLE = 100_000  # points in a space that may be searched with no limit, until it is exhausted


class Study(QueryMixin):
    """A search for the best params in `space`: a dict of parameters, or a `Pool`.

    direction          "minimize" (the default) or "maximize"
    budget             the summed cost allowed: a number in your own unit, or a duration such as "90s" or "2h"
    min_gain_per_cost  the gain in value that one unit of cost is worth; the study stops when no trial offers that
    cost               a function of params, or a pool's column, if cost is known in advance; otherwise it is learned
    purchases          things bought once, on top of a known cost: {"ligand": {"XPhos": 120}}
    steps              the steps in a full run, or a function of params that gives them; runs may then be paused
    where              a function of params that says whether they may run
    constraints        limits on the `outcomes` that trials report, such as ["memory<=300"]; old trials are held to them
    notes              a dict to keep with the study
    replicates         whether a point may be suggested again
    seed               makes the suggestions repeatable
    metric             the name of the value, which a resumed study must repeat or leave out
    program            text that names what gives the results; a resumed study must repeat it or leave it out
    comparable         True goes on after a change of program, metric, steps or unit of cost, which is otherwise refused
    fidelity           for multi-fidelity policies: parameters and their values in a full trial
    cost_prior         the trials of an earlier study, for the cost model to start from
    storage, name      a SQLite file or a SQLAlchemy URL, and the study's name there; an existing study resumes
    policy, stopping, model, cost_model
                       a name, or an object from `bw.policies`, `bw.stopping` or `bw.models`
    """

    _requested_stop: StopReason | None = None
    _folders: TrialFolders | None = None

    def optimize(
        self,
        objective: Callable[[Params], Any],
        *,
        n_trials: int | None = None,
        workers: int | None = None,
        executor: Any = None,
        gpus: Sequence[int | str] | None = None,
        timeout: Duration | None = None,
        deadline: Duration | datetime | None = None,
        finish_running: bool = False,
        max_paused: int | None = None,
        checkpoints: Location | None = None,
        lease: Duration | None = None,
        callbacks: Iterable[Callback] = (),
        progress: bool = True,
        summary: bool = True,
    ) -> Self:
        """Run `objective(params)` until the study stops. An exception in it fails its trial.

        n_trials     the most trials to start
        workers      how many run at once, each in a process of its own
        executor     a concurrent.futures executor, a Dask Client or `bw.RayExecutor()` to run them on
        gpus         each worker's GPU, such as [0, 1]
        timeout      the running time after which a trial is killed, and fails
        deadline     a duration or a datetime at which the search ends, and running trials are killed
        finish_running
                     let running trials finish when a budget of time is spent; by default they are ended
        max_paused   the paused generators that each worker keeps in memory
        checkpoints  where trials have their folders; beside the storage file by default
        lease        how long after this process falls silent others may take its trials for lost
        callbacks    functions of the study and a trial, called when it finishes, or at the end if it stays paused
        progress     whether to show it on standard error, ending with the `summary`
        """
        from boxwise.execution.loop import Hooks, SearchLoop  # Rich and psutil load only if they are needed
        from boxwise.execution.progress import Progress

        callbacks = [callbacks] if callable(callbacks) else list(callbacks)
        for name, function in [("objective", objective), *(("a callback", callback) for callback in callbacks)]:
            if not callable(function):
                raise InputError(f"{name} is {function!r:.60}; give a function")
        plan = parse_run_options(
            n_trials, workers, executor, gpus, timeout, deadline, max_paused, lease, finish_running
        )
        if n_trials is None and plan.deadline == math.inf and not callbacks and not self._ends_by_itself():
            raise InputError("nothing would end this search; give a budget, min_gain_per_cost, n_trials or a deadline")

        def on_finish(trial: Trial) -> None:
            for callback in callbacks:
                callback(self, trial)

        def summarise() -> None:
            with suppress(StorageError):  # the error that ended the search says so
                if progress and summary and (self.best or not isinstance(sys.exception(), Exception)):
                    display.print("\n" + self.summary())

        self._requested_stop = None
        display = Progress(self.history, plan.n_trials, progress)
        hooks = Hooks(on_finish, lambda: self._requested_stop, summarise, self._expire_leases)
        search = SearchLoop(self, objective, plan, self._folders_at(checkpoints), self._unrecorded, display, hooks)
        try:
            with display:
                search.run()
        finally:
            summarise()
        return self

    def folder(self, trial: Trial | int) -> Path:
        """Where a trial's `checkpoint` folder and a program's logs are, if it made any."""
        history = self.history
        return self._folders_at(None).of_trial(history, find_trial(history, trial).number)

    def stop(self, reason: str = "a callback asked for it") -> None:
        """End `optimize` once the running trials have ended. A later `ask` or `optimize` goes on."""
        self._requested_stop = StopReason(reason, "requested")

    def _expire_leases(self) -> None:
        with self._lock:
            self._journal.write(self._lapsing)

    @cached_property
    def _unrecorded(self) -> "UnsavedResults":
        return deque()

    def _folders_at(self, given: Location | None) -> TrialFolders:
        """A stored study remembers a folder that it was given, since its paused runs are to be found there."""
        stored = self.history.settings.notes.get(_CHECKPOINTS)
        if given is not None or self._folders is None:
            self._folders = TrialFolders(self.storage, stored if given is None else given)
        if given is not None and stored != str(self._folders.root):
            self.configure(notes={_CHECKPOINTS: str(self._folders.root)})
        return self._folders

    def _ends_by_itself(self) -> bool:
        history = self.history
        settings = history.settings
        is_finite = (
            getattr(self._parts()["policy"], "is_finite", False) or history.space.all_points(_LISTABLE) is not None
        )
        return bool(settings.budget or self._parts().rule or (is_finite and not settings.replicates))


class _Running(TypedDict, total=False):
    n_trials: int | None
    workers: int | None
    executor: Any
    gpus: Sequence[int | str] | None
    timeout: Duration | None
    deadline: Duration | datetime | None
    finish_running: bool
    max_paused: int | None
    checkpoints: Location | None
    lease: Duration | None
    callbacks: Iterable[Callback]
    progress: bool
    summary: bool


class Options(Settings, _Running, total=False):
    storage: Location | None
    name: str | None


def minimize(objective: Callable[[Params], Any], space: SpaceLike, **options: Unpack[Options]) -> Study:
    """Search for the lowest `objective(params)`. Takes the settings of `Study` and of `Study.optimize`.

    Ctrl-C ends the search and returns the study as it stands.
    """
    return _search("minimize", objective, space, dict(options))


def maximize(objective: Callable[[Params], Any], space: SpaceLike, **options: Unpack[Options]) -> Study:
    """Like `minimize`, for the highest value."""
    return _search("maximize", objective, space, dict(options))


def load(storage: Location, name: str | None = None, **settings: Unpack[Settings]) -> Study:
    """Open a stored study. `name` is needed only where there are several. Settings given here replace stored ones."""
    return Study(None, storage=storage, name=name, **settings)


def _search(direction: str, objective: Callable[[Params], Any], space: SpaceLike, options: dict[str, Any]) -> Study:
    how = {name: options.pop(name) for name in _Running.__annotations__ if name in options}
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no setting {name!r}; {one_of(name, Options.__annotations__)}")
    study = Study(space, direction=direction, **options)
    # The caller has no other handle on the study, so its results must get out however the search ends.
    try:
        with suppress(KeyboardInterrupt):
            study.optimize(objective, **how)
    except Exception as error:
        error.study = study  # type: ignore[attr-defined]
        if not isinstance(error, BoxwiseError) and study.best:
            error.add_note("The results so far are in this error's `study` attribute.")
        raise
    return study
