"""The study that users hold, and the shortcuts that make one."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self, Unpack

from boxwise.control.settings import Settings, whole_number
from boxwise.errors import BoxwiseError, InputError
from boxwise.record.trials import StopReason, Trial
from boxwise.spaces import SpaceLike
from boxwise.storage import Location
from boxwise.study.answering import Answering
from boxwise.values import Params

Callback = Callable[["Study", Trial], object]

_LISTABLE = 100_000  # points in a space that may be searched with no limit, until it is exhausted


class Study(Answering):
    """A search for the best params in `space`: a dict of parameters, or a `Pool`.

    direction          "minimize" (the default) or "maximize"
    budget             the summed cost allowed: a number in your own unit, or a duration such as "90s" or "2h"
    min_gain_per_cost  the gain in value that one unit of cost is worth; the study stops when no trial offers that
    cost               a function of params, or a pool's column, if cost is known in advance; otherwise it is learned
    purchases          things bought once, on top of a known cost: {"ligand": {"XPhos": 120}}
    steps              the steps in a full run, or a function of params that gives them; runs may then be paused
    where              a function of params that says whether they may run
    notes              a dict to keep with the study
    replicates         whether a point may be suggested again
    seed               makes the suggestions repeatable
    metric             the name of the value, which a resumed study must repeat or leave out
    fidelity           for multi-fidelity policies: parameters and their values in a full trial
    cost_prior         the trials of an earlier study, for the cost model to start from
    storage, name      a SQLite file or a SQLAlchemy URL, and the study's name there; an existing study resumes
    policy, stopping, model, cost_model
                       a name, or an object from `bw.policies`, `bw.stopping` or `bw.models`
    """

    _requested_stop: StopReason | None = None

    def optimize(
        self,
        objective: Callable[[Params], Any],
        *,
        n_trials: int | None = None,
        callbacks: Iterable[Callback] = (),
        progress: bool = True,
        summary: bool = True,
    ) -> Self:
        """Run `objective(params)` until the study stops, or for at most `n_trials` more trials.

        An exception in the objective fails its trial. Each callback gets the study and the trial that just finished.
        `progress` is shown on standard error, and ends with the `summary`.
        """
        from boxwise.running.progress import Progress  # Rich and psutil load only if they are needed
        from boxwise.running.runner import run

        callbacks = [callbacks] if callable(callbacks) else list(callbacks)
        for name, function in [("objective", objective), *(("a callback", callback) for callback in callbacks)]:
            if not callable(function):
                raise InputError(f"{name} is {function!r:.60}; give a function")
        if n_trials is not None:
            n_trials = whole_number("n_trials", n_trials)
        elif not callbacks and not self._ends_by_itself():
            raise InputError("nothing would end this search; give a budget, min_gain_per_cost or n_trials")

        def on_finish(trial: Trial) -> StopReason | None:
            display.finished(trial)
            for callback in callbacks:
                callback(self, trial)
            return self._requested_stop

        self._requested_stop = None
        display = Progress(self.history, n_trials, progress)
        try:
            with display:
                run(self, objective, n_trials, display.started, on_finish)
        finally:
            if progress and summary and (self.best or sys.exception() is None):
                display.print("\n" + self.summary())
        return self

    def stop(self, reason: str = "a callback asked for it") -> None:
        """End `optimize` after the trial in hand. A later `ask` or `optimize` goes on."""
        self._requested_stop = StopReason(reason, "requested")

    def _ends_by_itself(self) -> bool:
        history = self.history
        settings = history.settings
        is_finite = (
            getattr(self._parts()["policy"], "is_finite", False) or history.space.all_points(_LISTABLE) is not None
        )
        return bool(settings.budget or self._parts().rule or (is_finite and not settings.replicates))


class Options(Settings, total=False):
    storage: Location | None
    name: str | None
    n_trials: int | None
    callbacks: Iterable[Callback]
    progress: bool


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
    how = {name: options.pop(name) for name in ("n_trials", "callbacks", "progress") if name in options}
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
