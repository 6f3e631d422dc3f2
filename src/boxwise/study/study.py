"""The `Study` class: the public API and its documentation. The logic is in the other modules of this folder."""

from __future__ import annotations  # so that help() shows each type by its short name

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from boxwise.acquisition.candidates import THOROUGH_EFFORT
from boxwise.acquisition.context import Context
from boxwise.analysis.baseline import Baseline, baseline_json
from boxwise.analysis.break_even import break_even_price
from boxwise.analysis.earlier_studies import EarlierStudy
from boxwise.analysis.estimate import Estimate
from boxwise.analysis.forecast import Forecast
from boxwise.analysis.prediction import Prediction, predictions
from boxwise.analysis.summary import format_spend, summary_json
from boxwise.analysis.summary_display import Summary, lines_html
from boxwise.analysis.what_if import without_budget
from boxwise.execution.options import Duration, parse_run_options
from boxwise.formatting import parse_lines, shortened
from boxwise.history.front import best_trial, pareto_front, pick
from boxwise.history.history import History
from boxwise.history.objectives import describe_objectives
from boxwise.history.trials import Recommendation, Result, State, StopReason, Trial, copy_trial
from boxwise.models import CostModel, Model
from boxwise.policies import Policy
from boxwise.policies.per_cost import NextTrialOption, next_trial_options
from boxwise.spaces import Parameter, Pool, SpaceLike, as_space
from boxwise.spaces.where import WhereLike
from boxwise.stopping import StoppingRule
from boxwise.storage import Location, open_store, without_password
from boxwise.storage.journal import Journal
from boxwise.study.ask import TrialSuggester, enqueue_events, parse_request, rewind_events, stop_events
from boxwise.study.keywords import suggest_keywords
from boxwise.study.leases import renew_leases
from boxwise.study.optimize import SearchRunner
from boxwise.study.queries import (
    estimate_cost,
    forecast_gains,
    get_advice,
    get_baseline,
    get_earlier_studies,
    rate_paused_trials,
    recommend,
    summarize,
)
from boxwise.study.raw_result import RawResult
from boxwise.study.settings import Budget, SettingsUpdate, check_direction, select_settings
from boxwise.study.state import StudyState
from boxwise.study.tell import add_result, add_trials, record_result, update_trial
from boxwise.study.tell_events import correction_events, find_trial, note_events
from boxwise.study.warm_start import WarmStart
from boxwise.surrogates.costs import CostFunction
from boxwise.values import Params

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

Callback = Callable[["Study", Trial], object]
Value = float | Mapping[str, float | None] | Result | None


class Study:
    """A search for the best params in a space, within a budget of cost.

    Let `optimize` run the trials, or run them yourself with `ask` and `tell`. Then read `best`, `recommended` or
    `summary()`. Threads can share a study, and processes can share one through `storage`. A study is also a context
    manager, which calls `close`.

    When a stored study is resumed, a setting that is left out or None keeps its stored value.

    Parameters
    ----------
    space : dict or Pool
        The search space: a dict of `Float`, `Int`, `Ordinal` and `Choice` parameters, or a `Pool` of candidates.
        None opens a stored study with its stored space, as `load` does.
    direction : {"minimize", "maximize"}, optional
        Whether lower or higher values are better. The default is `"minimize"`. It cannot change later.
    storage : str or Path, optional
        A SQLite file or a SQLAlchemy URL. A study that is already there is resumed. By default the study is kept in
        memory.
    name : str, optional
        The study's name in the storage, which can hold several.
    objectives : dict, optional
        Up to four objectives by name, each with its direction: `{"accuracy": "maximize", "latency": "minimize"}`. A
        result is then a dict with a value for each, and `best_trials` is the Pareto front. One entry is the same as
        `metric` with `direction`. All but the first can be added or removed later.
    thresholds : dict, optional
        For any of several objectives, the worst value that is of interest, such as `{"latency": 50}`. The search
        seeks only results within them, and `best_trials` has no others. `{}` removes stored thresholds.
    budget : float, str or timedelta, optional
        The total cost allowed, summed over all trials: a number in your own unit, or a duration such as `"90s"` or
        `"2h"`. `math.inf` removes a stored budget.
    min_gain_per_cost : float, optional
        The improvement in the value that one unit of cost is worth to you. The study stops when no trial is expected
        to give that much. With several objectives, it is a share of the front's hypervolume, such as 0.001. 0 removes
        a stored setting.
    cost : callable or str, optional
        The cost of a trial, if it is known in advance: a function of params, or a column of a `Pool`. By default
        cost is learned from the costs that trials report, or else from their running time in seconds.
    purchases : dict, optional
        One-time costs on top of a known `cost`, by parameter and value, such as `{"ligand": {"XPhos": 120}}`. The
        first trial that uses the value pays.
    cost_prior : list of Trial, optional
        The trials of an earlier study with the same parameters. It is a warm start from their costs alone.
    warm_start : Study, Optuna study, str, Path or list, optional
        Earlier studies to learn from: objects, the path or URL of a boxwise or Optuna storage, or sheets of results.
        They show where good params lie, what trials cost and where they fail. They are never this study's results,
        best or spend. Their scales and spaces may differ. `earlier_studies` shows how far each is trusted. What is
        needed of them is stored, and `[]` removes it.
    steps : int or callable, optional
        The number of steps, such as epochs, in a full run, or a function of params that returns it. Runs can then be
        paused and resumed. At most 1,000,000.
    best_step : bool, optional
        With `steps`, True makes a run's value that of its best step, and not of its last. Use it if you keep the best
        checkpoint or the best number of boosting rounds.
    where : str, callable or list of them, optional
        Constraints between parameters: formulas such as `"a + b + c == 100"` or `"count(a, b, c) <= 2"`, or a function
        of params that returns whether they may run. Other params are never suggested. Formulas are stored. A function
        alone keeps the stored formulas, text or a list replaces everything, and `[]` removes everything.
    constraints : str or list of str, optional
        Limits on the `outcomes` that trials report, such as `["memory<=300", "purity>=95"]`. Only a trial that meets
        them can be the best. They also apply to earlier trials. `[]` removes stored limits.
    replicates : bool, optional
        Whether the same params may be suggested again. By default, only the leaders of a noisy objective are, and never
        the rows of a `Pool`. False forbids all repeats, and True allows any.
    baseline : dict or False, optional
        Today's settings. They run first, once and exactly as given, even if they lie outside the space. The search
        starts near them, and `Study.baseline` has the gain over them. A parameter that is left out takes its `default`.
        False removes a stored baseline.
    seed : int, optional
        Makes the suggestions repeatable, if trials run one at a time and cost is known or reported.
    metric : str, optional
        A name for the value, such as `"accuracy"`. A stored study refuses to resume under another name.
    program : str, optional
        A name for what produces the results, such as `"train v2"`. A stored study refuses to resume under another.
    comparable : bool, optional
        True accepts a change of `program`, `metric`, `steps` or the unit of cost, and keeps the old results. Without
        it, such a change is refused. It is needed only once.
    notes : dict, optional
        Data to store with the study. It is merged into the stored notes.
    policy : str or Policy, optional
        What chooses the next trial: a name such as `"logei"`, or an object from `bw.policies`. The default is
        `"pbgi"`, the Pandora's Box Gittins index.
    stopping : str, StoppingRule or list, optional
        What ends the search early: a name, an object from `bw.stopping`, or a list of which any one may stop it.
        With `min_gain_per_cost`, the `"gittins"` rule is used too.
    model : str or Model, optional
        The surrogate model of the objective: `"gp"` (the default), `"forest"`, `"ensemble"`, or an object from
        `bw.models`.
    cost_model : str or CostModel, optional
        The model that learns cost: `"log-gp"` (the default), `"linear"`, or an object from `bw.models`.
    fidelity : dict, optional
        For multi-fidelity policies: the fidelity parameters and their values in a full trial, such as
        `{"epochs": 100}`. It cannot change once there are trials.

    Attributes
    ----------
    storage : str, Path or None
        Where the study is stored, without any password.
    name : str or None
        The name that was given.

    Raises
    ------
    InputError
        If the space or a setting is invalid, or does not fit the stored results. Nothing is stored then.
    StorageError
        If the storage cannot be read or written.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=20, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=2)
    >>> len(study.trials), study.spent, study.stop_reason.kind
    (10, 20.0, 'budget')
    >>> study.best.value < 0.01
    True
    """

    @suggest_keywords
    def __init__(
        self,
        space: SpaceLike | None,
        *,
        direction: str | None = None,
        storage: Location | None = None,
        name: str | None = None,
        objectives: Mapping[str, str] | None = None,
        thresholds: Mapping[str, float] | None = None,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: CostFunction | str | None = None,
        purchases: Mapping[str, Mapping[Any, float]] | None = None,
        cost_prior: Sequence[Trial] | None = None,
        warm_start: WarmStart | None = None,
        steps: int | Callable[[Params], int] | None = None,
        best_step: bool | None = None,
        where: WhereLike | None = None,
        constraints: str | Sequence[str] | None = None,
        replicates: bool | None = None,
        baseline: Mapping[str, Any] | Literal[False] | None = None,
        seed: int | None = None,
        metric: str | None = None,
        program: str | None = None,
        comparable: bool | None = None,
        notes: Mapping[str, Any] | None = None,
        policy: str | Policy | None = None,
        stopping: str | StoppingRule | Sequence[str | StoppingRule] | None = None,
        model: str | Model | None = None,
        cost_model: str | CostModel | None = None,
        fidelity: Mapping[str, Any] | None = None,
    ) -> None:
        update = SettingsUpdate(select_settings(locals()))
        check_direction(direction)
        new_space = None if space is None and storage is not None else as_space(space or {})
        update.check_where(new_space)
        self.storage, self.name = without_password(storage), name
        self._journal = Journal(
            open_store(storage, name, create=new_space is not None), new_space, direction, update.direction
        )
        self._state = StudyState(self._journal)
        self._suggester = TrialSuggester(self._state)
        self._runner = SearchRunner(self._state, self.storage)
        self._state.configure(update)

    # Running trials

    @suggest_keywords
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
        """Run `objective(params)` on one trial after another, until the study stops.

        If the objective raises an exception, or returns None, NaN or an infinity, the trial fails and the search
        continues. Durations are seconds, a `timedelta`, or text such as `"90s"` or `"1h30m"`. With several workers,
        `gpus`, `timeout` or `deadline`, the objective runs in other processes. An `async def` objective stays in this
        process, unless you give `gpus` or an `executor`: its trials share an event loop, and are ended by cancellation.

        Parameters
        ----------
        objective : callable
            Takes a dict of params, and returns a number, a dict of the `objectives`, or a `Result`. With `steps`, it
            yields one after each step.
        n_trials : int, optional
            The maximum number of trials to start in this call. A lost trial does not count.
        workers : int, optional
            How many trials run at once, each in its own process or async task. At most 256 without an `executor`.
        executor : Executor, optional
            Where to run the trials: a `concurrent.futures` executor, a Dask `Client` or `bw.RayExecutor()`.
        gpus : list, optional
            The GPU of each worker, such as `[0, 1]`. By default there is one worker for each entry.
        timeout : duration, optional
            The running time after which a trial is killed. It counts as failed.
        deadline : duration or datetime, optional
            When the search ends. Running trials are then killed, and count as lost.
        finish_running : bool, default False
            Whether running trials may finish after a budget of time is spent. By default they are ended.
        max_paused : int, optional
            How many paused runs each worker keeps in memory. The default is 8 in total, and at least 2 per worker.
        checkpoints : str or Path, optional
            The directory for the trials' folders. By default it is next to the storage file.
        lease : duration, optional
            If this process stops responding for this long, other processes mark its trials as lost. The default is
            two minutes.
        callbacks : list of callable, optional
            Each is called as `callback(study, trial)` in this process when a trial completes or fails. For a trial
            that stays paused, it is called at the end of the search.
        progress : bool, default True
            Whether to show progress on standard error.
        summary : bool, default True
            Whether the progress output ends with `summary()`.

        Returns
        -------
        Study
            This study.

        Raises
        ------
        InputError
            If an argument is invalid, if nothing would end the search, or if the objective returns an invalid result.
        NoSuccessError
            If trials keep failing. The objective's exception is its cause.
        StorageError
            If the study cannot be read or written.
        KeyboardInterrupt
            After Ctrl-C. Finished trials are kept, and running ones are marked as lost.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
        >>> _ = study.optimize(lambda params: (params["x"] - 0.3) ** 2, n_trials=3, progress=False)
        >>> len(study.trials), study.stop_reason.kind
        (3, 'n_trials')
        """
        options = parse_run_options(
            n_trials, workers, executor, gpus, timeout, deadline, max_paused, lease, finish_running
        )
        self._runner.run(self, objective, options, checkpoints, callbacks, progress, summary)
        return self

    async def optimize_async(
        self,
        objective: Callable[[Params], Any],
        *,
        n_trials: int | None = None,
        workers: int | None = None,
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
        """Like `optimize`, but awaited. The objective runs on the caller's event loop, and can use its clients.

        If the awaiting task is cancelled, the running trials are cancelled and marked as lost. Finished ones are kept.

        Parameters
        ----------
        objective : callable
            An `async def` function or async generator, or any function that returns a call of one.
        workers : int, optional
            How many trials run at once, at most 256.
        n_trials, timeout, deadline, finish_running, max_paused, checkpoints, lease : optional
            See `optimize`.
        callbacks, progress, summary : optional
            See `optimize`. An async callback runs on the event loop, and a plain one in another thread.

        Returns
        -------
        Study
            This study.

        Raises
        ------
        BoxwiseError
            As `optimize` does.

        Examples
        --------
        >>> import asyncio
        >>> import boxwise as bw
        >>> async def evaluate(params):
        ...     await asyncio.sleep(0.01)
        ...     return bw.Result(params["x"] ** 2, cost=1)
        >>> study = bw.Study({"x": bw.Float(-1, 1)}, seed=0)
        >>> _ = asyncio.run(study.optimize_async(evaluate, n_trials=4, workers=2, progress=False))
        >>> study.spent
        4.0
        """
        options = parse_run_options(n_trials, workers, None, None, timeout, deadline, max_paused, lease, finish_running)
        await self._runner.run_async(
            lambda given: self._runner.run(self, objective, given, checkpoints, callbacks, progress, summary), options
        )
        return self

    def stop(self, reason: str = "a callback asked for it") -> None:
        """End `optimize` once the running trials have finished. Call it from a callback.

        A later `ask` or `optimize` continues the search.

        Parameters
        ----------
        reason : str, optional
            The text of `stop_reason`. Its kind is `"requested"`.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> def good_enough(study, trial):
        ...     if trial.value < 2:
        ...         study.stop("good enough")
        >>> study.optimize(lambda params: params["x"], callbacks=[good_enough], progress=False).stop_reason
        'good enough'
        """
        self._runner.requested_stop = StopReason(reason, "requested")

    def ask(
        self,
        *,
        lease: float | None = None,
        fixed: Mapping[str, Any] | None = None,
        owner: str | None = None,
        new: bool = True,
        resume: bool = True,
        whole: bool = False,
        interruptible: bool = False,
    ) -> Trial | None:
        """Suggest the next trial. Run it, and report the result with `tell`.

        The trial is pending until then. It reserves its expected cost, and later suggestions keep away from it. With
        `steps`, the trial may be a paused run: run its steps after `trial.step`, up to `trial.until`.

        Parameters
        ----------
        lease : float, optional
            The trial is marked as lost unless it is told or renewed within this many seconds. By default it stays
            pending until it is told.
        fixed : dict, optional
            Values for some parameters. Only the others are chosen.
        owner : str, optional
            The name of the worker that asks. Only that worker can resume the runs that it pauses, until they are
            released by `rewind` or an expired lease.
        new : bool, default True
            With `steps`, False starts no new run, and only finishes paused runs that may still become the best.
        resume : bool, default True
            With `steps`, False only starts new runs.
        whole : bool, default False
            With `steps`, True grants all the remaining steps at once.
        interruptible : bool, default False
            True says that you end running trials when the budget is spent. Less budget is then reserved for a trial
            that runs late, so it does not delay the next one.

        Returns
        -------
        Trial or None
            None if no trial is worth starting. If the search is over, `stop_reason` says why. If `stop_reason` is
            None, wait for the pending trials and ask again.

        Raises
        ------
        InputError
            If an argument is invalid, or a stored study needs a function that was not given again.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1), "n": bw.Int(1, 8)})
        >>> trial = study.ask(fixed={"n": 4})
        >>> print(trial.number, trial.state, trial.params["n"])
        0 pending 4
        """
        return self._suggester.ask(parse_request(fixed, owner, new, resume, whole, interruptible), lease)

    def ask_batch(self, size: int, *, same: Sequence[str] = (), fixed: Mapping[str, Any] | None = None) -> list[Trial]:
        """Suggest several trials to run in parallel.

        Parameters
        ----------
        size : int
            The number of trials, at most 2,000.
        same : list of str, optional
            Parameters that must have one value for the whole batch, such as an oven's temperature. The study chooses
            the value.
        fixed : dict, optional
            Values for some parameters. Only the others are chosen.

        Returns
        -------
        list of Trial
            Fewer than `size` if the budget cannot pay for more, or no more are worth starting.

        Raises
        ------
        InputError
            If `size` is too large, or a name is not a parameter.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1), "temperature": bw.Int(20, 90)}, seed=0)
        >>> batch = study.ask_batch(3, same=["temperature"])
        >>> len(batch), len({trial.params["temperature"] for trial in batch})
        (3, 1)
        """
        return self._suggester.ask_batch(size, same, fixed)

    def tell(
        self,
        trial: Trial | int,
        value: Value | Sequence[Value],
        cost: float | Sequence[float] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        constraints: Any = None,
        outcomes: Mapping[str, float | None] | None = None,
        stderr: float | None = None,
        notes: Any = None,
        seconds: float | Sequence[float] | None = None,
        reached: int | None = None,
        finished: bool = False,
    ) -> Trial:
        """Record the result of a trial from `ask`. It is saved before this returns.

        Telling the same result twice has no effect. To replace a result, use `correct`.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        value : float, dict, Result, list or None
            The objective's value, or a dict with a value for each of the `objectives`. None, NaN or an infinity marks
            the trial as failed. With `steps`, give a list with one value for each step that ran, or only the last.
        cost : float or list of float, optional
            What the trial cost. By default the known cost is charged, or else `seconds`. With `steps`, give the cost
            of each step that ran, or their total.
        params : dict, optional
            The values that really ran, where they differ from the suggested ones.
        constraints : dict or list, optional
            Constraint values. Each is met if it is at most 0.
        outcomes : dict, optional
            Other measurements by name, such as `{"memory": 890}`. The study's `constraints` can limit them.
        stderr : float, optional
            The standard error of the value. With `steps`, it is that of the last step that ran.
        notes : optional
            Any data to store with the trial.
        seconds : float or list of float, optional
            The trial's running time. The default is the time since `ask`.
        reached : int, optional
            With `steps`, the last step that ran, if it is not `trial.until`.
        finished : bool, default False
            With `steps`, True says that the run ended by itself, as with early stopping, and is complete.

        Returns
        -------
        Trial
            The updated trial. The one that you passed is a snapshot, and does not change.

        Raises
        ------
        InputError
            If an argument is invalid, or the trial already has another result. If only the cost, the stderr, a
            constraint or an outcome is invalid, the value is saved first.
        StorageError
            If the result cannot be saved. It is kept in memory, and saved with the next write.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> trial = study.tell(study.ask(), 0.25, cost=3)
        >>> print(trial.state, trial.value, study.spent)
        complete 0.25 3.0

        With steps:

        >>> study = bw.Study({"x": bw.Float(0, 1)}, steps=3)
        >>> study.tell(study.ask(whole=True), [0.9, 0.5, 0.4], cost=[1, 1, 1]).curve
        (0.9, 0.5, 0.4)
        """
        raw = RawResult(
            State.COMPLETE,
            value,
            cost,
            seconds,
            notes=notes,
            constraints=constraints,
            outcomes=outcomes,
            stderr=stderr,
            params=params,
            reached=reached,
            finished=finished,
        )
        return record_result(self._state, trial, raw.unpacked())

    def fail(
        self,
        trial: Trial | int,
        cost: float | None = None,
        *,
        error: object = None,
        notes: Any = None,
        seconds: float | None = None,
        timed_out: bool = False,
    ) -> Trial:
        """Record that a trial failed. It is charged, and the search keeps away from its params.

        If the params were not the cause, use `abandon`.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        cost : float, optional
            What the trial cost. The default is as for `tell`, or else the trial's expected cost.
        error : Exception or str, optional
            What went wrong. It is stored as text in `trial.error`.
        notes : optional
            Any data to store with the trial.
        seconds : float, optional
            The trial's running time. The default is the time since `ask`.
        timed_out : bool, default False
            Whether the trial was cut short. The cost model then takes its cost as a lower bound.

        Returns
        -------
        Trial
            The failed trial.

        Raises
        ------
        InputError
            If the trial is unknown or already has a result, or the cost is invalid.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> trial = study.fail(study.ask(), cost=2, error=MemoryError("batch too large"))
        >>> print(trial.state, trial.error, study.spent)
        failed MemoryError: batch too large 2.0
        """
        text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else str(error or "it failed")
        raw = RawResult(State.FAILED, None, cost, seconds, error=text, notes=notes, timed_out=bool(timed_out))
        return record_result(self._state, trial, raw)

    def abandon(
        self,
        trial: Trial | int,
        cost: float | None = None,
        *,
        error: str = "it was abandoned",
        seconds: float | None = None,
        timed_out: bool = False,
    ) -> Trial:
        """Mark a pending trial as lost, and free the budget that it reserved.

        Its params may be suggested again. A run that has reported some steps becomes paused instead.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        cost : float, optional
            What the trial has cost so far. If cost is measured time, the default is `seconds`. Otherwise it is 0.
        error : str, optional
            Why it was abandoned.
        seconds : float, optional
            The trial's running time. The default is the time since `ask`.
        timed_out : bool, default False
            Whether the trial was cut short. The cost model then takes its cost as a lower bound.

        Returns
        -------
        Trial
            The updated trial. If it already has a result, nothing changes.

        Raises
        ------
        InputError
            If the trial is unknown, or the cost is invalid.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda params: 4)
        >>> trial = study.abandon(study.ask(), error="the node was shut down")
        >>> print(trial.state, study.remaining)
        lost 10.0
        """
        raw = RawResult(State.LOST, None, cost, seconds, error=str(error), timed_out=bool(timed_out))
        return record_result(self._state, trial, raw)

    def renew(self, *trials: Trial | int) -> None:
        """Restart the leases of trials from `ask(lease=...)`.

        Any thread may call this. It does not wait for an `ask` in another thread.

        Parameters
        ----------
        *trials : Trial or int
            The trials, or their numbers. A trial without a lease is ignored.

        Raises
        ------
        InputError
            If a trial is unknown.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> trial = study.ask(lease=600)
        >>> study.renew(trial)  # it now has another 600 seconds
        """
        renew_leases(self._journal, trials)

    def record_stop(self, reason: StopReason) -> None:
        """Store why your own `ask` and `tell` loop ended. `stop_reason`, the summary and the report then show it.

        Parameters
        ----------
        reason : StopReason
            Why the loop ended.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> study.record_stop(bw.StopReason("the lab has closed", "requested"))
        >>> study.stop_reason
        'the lab has closed'
        """
        self._state.write(lambda history: stop_events(history, reason))

    # Runs with steps

    def extend(self, trial: Trial | int, *, resume: bool = True, new: bool = True) -> Trial | None:
        """Decide now whether a paused run gets more steps. Use this for a run that cannot wait, as in pruning.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        resume : bool, default True
            False says that no other paused run will ever be resumed.
        new : bool, default True
            False says that this study will not choose any new runs.

        Returns
        -------
        Trial or None
            The trial with more steps granted, up to `trial.until`. None if it is not paused, or if more steps are not
            worth their cost and the run should be ended.

        Raises
        ------
        InputError
            If the trial is unknown.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, steps=8, budget=100, seed=0)
        >>> paused = study.tell(study.ask(), 0.9, cost=1, reached=1)
        >>> study.extend(paused, new=False).until > 1
        True
        """
        return self._suggester.extend(trial, resume, new)

    def rewind(self, trial: Trial | int, step: int = 0) -> Trial:
        """Set the step from which a run can continue, because it lost its state or has only an earlier checkpoint.

        Steps that run again are charged again. A paused run is also released, so that any worker can resume it.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        step : int, default 0
            The last step that does not need to run again.

        Returns
        -------
        Trial
            The updated trial.

        Raises
        ------
        InputError
            If the trial is not a pending or paused run with steps, or has not reached `step`.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, steps=8)
        >>> paused = study.tell(study.ask(), [0.9, 0.7, 0.6], cost=3, reached=3)
        >>> paused.step, study.rewind(paused, step=2).step
        (3, 2)
        """
        return update_trial(self._state, trial, lambda history: rewind_events(history, trial, step))

    def prospects(self) -> dict[int, float]:
        """Rate the paused trials, for example to decide which checkpoints to keep.

        Returns
        -------
        dict
            A score for each paused trial, by number: the model's mean for its final result plus one standard
            deviation. Larger is more promising, in either direction. Use it only to rank trials.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, steps=8)
        >>> _ = study.tell(study.ask(), 0.9, cost=1, reached=1)
        >>> list(study.prospects())
        [0]
        """
        return rate_paused_trials(self._state)

    # Changing a study

    def add(
        self,
        params: Mapping[str, Any],
        value: Value,
        cost: float | None = None,
        *,
        charge: bool = True,
        constraints: Any = None,
        outcomes: Mapping[str, float | None] | None = None,
        stderr: float | None = None,
        notes: Any = None,
    ) -> Trial:
        """Record a result that did not come from `ask`, such as an earlier experiment.

        Each call adds a trial. A script that resumes a stored study should not add the same results again.

        Parameters
        ----------
        params : dict
            A value for each parameter.
        value : float, dict, Result or None
            The objective's value, or a dict of the `objectives`. None, NaN or an infinity marks the trial as failed.
        cost : float, optional
            What the trial cost. The default is the known cost, if the study has one.
        charge : bool, default True
            Whether the cost counts against the budget.
        constraints, outcomes, stderr, notes : optional
            As for `tell`.

        Returns
        -------
        Trial
            The new trial.

        Raises
        ------
        InputError
            If the params are not in the space, or another argument is invalid. Nothing is added then.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10)
        >>> trial = study.add({"x": 0.9}, 0.36, cost=2, charge=False)
        >>> trial.origin, study.spent
        ('added', 0.0)
        """
        raw = RawResult(
            State.COMPLETE, value, cost, notes=notes, constraints=constraints, outcomes=outcomes, stderr=stderr
        )
        return add_result(self._state, params, raw.unpacked(), charge)

    def add_trials(self, trials: Iterable[Trial], *, charge: bool | None = None) -> list[Trial]:
        """Add several trials, such as those of another study. Either all are added or none.

        They count as this study's own results, and are not measured again. If the data, the code or the machine has
        changed since they ran, give that study as `warm_start` instead.

        Parameters
        ----------
        trials : iterable of Trial
            The trials, in any state. They get new numbers.
        charge : bool, optional
            Whether their costs count against the budget. By default each trial's `charged` decides.

        Returns
        -------
        list of Trial
            The new trials.

        Raises
        ------
        InputError
            If a trial is invalid or not in the space, or the study would have more than 1,000,000 trials.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> wider = bw.Study({"x": bw.Float(0, 2)})
        >>> len(wider.add_trials(study.trials, charge=False)), wider.best.value
        (2, 0.1)
        """
        return add_trials(self._state, trials, charge)

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Run these params next, unless they have already been tried.

        They wait in the queue while the budget cannot pay for them.

        Parameters
        ----------
        params : dict
            Values for some or all parameters. A missing one gets its `cheap` value, or else the middle of its range.
            In a `Pool`, the first row that matches is used.

        Raises
        ------
        InputError
            If the params are not in the space, or `where` does not allow them.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> study.enqueue({"x": 0.25})
        >>> study.ask().params
        {'x': 0.25}
        """
        self._state.write(lambda history: enqueue_events(history, params, self._state.functions()))

    def correct(
        self,
        trial: Trial | int,
        value: Value,
        cost: float | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        constraints: Any = None,
        outcomes: Mapping[str, float | None] | None = None,
        stderr: float | None = None,
        notes: Any = None,
    ) -> Trial:
        """Replace the result of a finished trial. The stored log keeps both versions.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        value : float, dict, Result or None
            The correct value, or a dict of the objectives to correct. None, NaN or an infinity marks a failure.
        cost, params, constraints, outcomes, stderr, notes : optional
            As for `tell`. What you leave out stays as it was. `constraints` and `outcomes` are replaced as a whole.

        Returns
        -------
        Trial
            The corrected trial.

        Raises
        ------
        InputError
            If the trial is pending or paused, or an argument is invalid.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.tell(study.ask(), 25.0, cost=3)
        >>> trial = study.correct(0, 0.25)
        >>> trial.value, trial.cost
        (0.25, 3.0)
        """
        raw = RawResult(
            State.COMPLETE,
            value,
            cost,
            notes=notes,
            constraints=constraints,
            params=params,
            outcomes=outcomes,
            stderr=stderr,
        )
        return update_trial(self._state, trial, lambda history: correction_events(history, trial, raw.unpacked()))

    def note(self, trial: Trial | int, notes: Any) -> None:
        """Add notes to a trial, at any time.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.
        notes : object
            A dict is merged into the trial's notes, and anything else replaces them. What JSON cannot hold is stored
            as text.

        Raises
        ------
        InputError
            If the trial is unknown.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.tell(study.ask(), 0.25, notes={"host": "gpu-2"})
        >>> study.note(0, {"checked": True})
        >>> study.trials[0].notes
        {'host': 'gpu-2', 'checked': True}
        """
        self._state.write(lambda history: note_events(find_trial(history, trial).number, notes))

    @suggest_keywords
    def configure(
        self,
        *,
        objectives: Mapping[str, str] | None = None,
        thresholds: Mapping[str, float] | None = None,
        budget: Budget | None = None,
        min_gain_per_cost: float | None = None,
        cost: CostFunction | str | None = None,
        purchases: Mapping[str, Mapping[Any, float]] | None = None,
        cost_prior: Sequence[Trial] | None = None,
        warm_start: WarmStart | None = None,
        steps: int | Callable[[Params], int] | None = None,
        best_step: bool | None = None,
        where: WhereLike | None = None,
        constraints: str | Sequence[str] | None = None,
        replicates: bool | None = None,
        baseline: Mapping[str, Any] | Literal[False] | None = None,
        seed: int | None = None,
        metric: str | None = None,
        program: str | None = None,
        comparable: bool | None = None,
        notes: Mapping[str, Any] | None = None,
        policy: str | Policy | None = None,
        stopping: str | StoppingRule | Sequence[str | StoppingRule] | None = None,
        model: str | Model | None = None,
        cost_model: str | CostModel | None = None,
        fidelity: Mapping[str, Any] | None = None,
    ) -> None:
        """Change settings for the rest of the study. A setting that is left out or None does not change.

        Parameters
        ----------
        budget : float, str or timedelta, optional
            The total cost allowed: a number in your own unit, or a duration such as `"2h"`.
        min_gain_per_cost : float, optional
            Stop when no trial is expected to improve the value by this much per unit of cost.
        objectives, thresholds : dict, optional
            Several objectives with their directions, and the worst value of interest for each. See `Study`.
        cost, purchases, cost_prior : optional
            What is known about cost in advance. See `Study`.
        warm_start : optional
            Earlier studies to learn from. See `Study`.
        baseline : dict or False, optional
            Today's settings. They run first, and the summary shows the gain over them. See `Study`.
        steps, best_step, where, constraints, replicates : optional
            The steps in a full run, which one gives its value, and which params and results are allowed. See `Study`.
        seed, metric, program, comparable, notes : optional
            The random seed, and what the study records about itself. See `Study`.
        policy, stopping, model, cost_model, fidelity : optional
            The search method. See `Study`.

        Raises
        ------
        InputError
            If a setting is invalid, or does not fit the results so far. Nothing changes then.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10)
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.configure(budget=50)  # the new total, including what is spent
        >>> study.remaining
        43.0
        """
        self._state.configure(SettingsUpdate(select_settings(locals())))

    def reshape(self, space: SpaceLike, *, keep_results: bool = False) -> None:
        """Search another space from now on.

        Every trial is kept. One that is outside the new space still informs the models, but cannot be the best.

        Parameters
        ----------
        space : dict or Pool
            The new space. A new parameter needs a `default`: the value that earlier trials ran with.
        keep_results : bool, default False
            For a `Pool`: True lets a trial be the best even if its row is gone. The pool then only lists what may
            run next.

        Raises
        ------
        InputError
            If the space is invalid, or does not fit the trials or the settings. Nothing changes then.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.reshape({"x": bw.Float(0, 0.5)})
        >>> len(study.trials), study.best.params
        (2, {'x': 0.2})
        """
        self._state.configure(SettingsUpdate({}), as_space(space), bool(keep_results))

    def close(self) -> None:
        """Release the database connection. This is optional, since every result is saved when it arrives.

        Raises
        ------
        StorageError
            If a result that could not be saved earlier still cannot be saved.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, storage="closed.db")
        >>> study.close()
        """
        self._state.close()

    # Results

    @property
    def best(self) -> Trial | None:
        """The trial with the best observed value, or None if there is none yet.

        Only complete trials count that meet the constraints and lie in the current space. If results are noisy, the
        best one is partly luck: see `recommended`. With several objectives it is `pick()`, the compromise that weights
        them equally: see `best_trials` for the others.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.best.params, study.best.value
        ({'x': 0.7}, 0.1)
        """
        best = best_trial(self.history)
        return best and copy_trial(best)

    @property
    def best_trials(self) -> list[Trial]:
        """The Pareto front: the results that no other result matches in every objective and beats in one.

        Only complete trials count that meet the constraints and the thresholds, and lie in the current space. Equal
        results are all kept. They are sorted by the first objective, best first.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, objectives={"accuracy": "maximize", "latency": "minimize"})
        >>> for x, accuracy, latency in [(0.1, 0.80, 5), (0.5, 0.78, 9), (0.9, 0.93, 40)]:
        ...     _ = study.add({"x": x}, {"accuracy": accuracy, "latency": latency}, cost=1)
        >>> [trial.values for trial in study.best_trials]
        [{'accuracy': 0.93, 'latency': 40.0}, {'accuracy': 0.8, 'latency': 5.0}]
        """
        return [copy_trial(trial) for trial in pareto_front(self.history)]

    @suggest_keywords
    def pick(
        self, *, weights: Mapping[str, float] | None = None, limits: str | Sequence[str] | None = None
    ) -> Trial | None:
        """Choose one result by weights on the objectives, by limits, or by both.

        Parameters
        ----------
        weights : dict, optional
            How much each objective counts. Each is first scaled from 0 for its worst value in `best_trials` to 1 for
            its best, so units do not matter. One that is left out has the weight 0. By default, the objectives that
            have no limit count equally.
        limits : str or list of str, optional
            Limits on objectives or outcomes, such as `"latency<=20"`.

        Returns
        -------
        Trial or None
            The result within the limits that has the highest weighted sum. None if there is none.

        Raises
        ------
        InputError
            If a name is unknown, or a weight or a limit is invalid.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, objectives={"accuracy": "maximize", "latency": "minimize"})
        >>> for x, accuracy, latency in [(0.1, 0.80, 5), (0.5, 0.91, 12), (0.9, 0.93, 40)]:
        ...     _ = study.add({"x": x}, {"accuracy": accuracy, "latency": latency}, cost=1)
        >>> study.pick(limits="latency<=20").params
        {'x': 0.5}
        >>> study.pick(weights={"accuracy": 10, "latency": 1}).params
        {'x': 0.9}
        """
        picked = pick(self.history, weights, limits)
        return picked and copy_trial(picked)

    @property
    def earlier_studies(self) -> list[EarlierStudy]:
        """The studies of the warm start, each with the trust that this study's results give it.

        Examples
        --------
        >>> import boxwise as bw
        >>> space = {"x": bw.Float(0, 1)}
        >>> earlier = bw.minimize(lambda p: (p["x"] - 0.3) ** 2, space, n_trials=8, progress=False)
        >>> [(one.trials, one.verdict) for one in bw.Study(space, warm_start=earlier).earlier_studies]
        [(8, 'untested')]
        """
        return get_earlier_studies(self._state)

    @property
    def recommended(self) -> Recommendation | None:
        """The complete trial that the model rates highest, with its `predicted` value.

        It differs from `best` only if the results are noisy. It is None while `best` is None, or if the study was
        loaded without its custom model. With several objectives it is the compromise that weights them equally once
        their noise is taken out, and `predicted` is for the first objective.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
        >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
        >>> study.recommended.params, round(study.recommended.predicted, 1)
        ({'x': 0.4}, 2.0)
        """
        return recommend(self._state)

    @property
    def baseline(self) -> Baseline | None:
        """The baseline's result, the gain over it, and whether that is more than the noise. None without `baseline`.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"l2": bw.Float(0.001, 10, log=True)}, baseline={"l2": 0}, seed=0)
        >>> study.tell(study.ask(), 0.5).params
        {'l2': 0}
        >>> _ = study.tell(study.ask(), 0.25)
        >>> study.baseline.value, study.baseline.gain
        (0.5, 0.25)
        """
        return get_baseline(self._state)

    @property
    def trials(self) -> list[Trial]:
        """A snapshot of every trial, in order of number.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> [trial.value for trial in study.trials]
        [0.5, 0.1]
        """
        return [copy_trial(trial) for trial in self.history.trials]

    @property
    def objectives(self) -> dict[str, str]:
        """The direction of each objective, by name. One that has no name is called `"value"`.

        Examples
        --------
        >>> import boxwise as bw
        >>> bw.Study({"x": bw.Float(0, 1)}, metric="accuracy", direction="maximize").objectives
        {'accuracy': 'maximize'}
        """
        return {objective.name: objective.direction for objective in self.history.objectives}

    @property
    def space(self) -> dict[str, Parameter] | Pool:
        """The current search space: a new dict of its parameters, or its `Pool`. `Study` and `reshape` accept it.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> study.reshape(study.space | {"depth": bw.Int(1, 8, default=3)})
        >>> study.space
        {'x': Float(0.0, 1.0), 'depth': Int(1, 8, default=3)}
        """
        space = self.history.space
        return space if isinstance(space, Pool) else dict(space.parameters)

    @property
    def direction(self) -> str:
        """`"minimize"` or `"maximize"`. With several objectives, it is that of the first.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> study.direction
        'minimize'
        """
        return self.history.direction

    @property
    def budget(self) -> float | None:
        """The budget in the unit of cost, or None if there is none. A duration is in seconds.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget="2h")
        >>> study.budget
        7200.0
        """
        return self.history.settings.budget

    @property
    def spent(self) -> float:
        """The total cost of all trials, including failed ones.

        If cost is measured time, this includes the time that boxwise took to choose them.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.spent
        7.0
        """
        return self.history.spent

    @property
    def remaining(self) -> float:
        """The budget that is left, in the unit of cost. It is never below 0, and infinite without a budget.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10)
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.remaining
        3.0
        """
        return max(self.history.remaining, 0.0)

    @property
    def overshoot(self) -> float:
        """How far `spent` is over the budget, in the unit of cost. It is 0 within the budget.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=5)
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.overshoot
        2.0
        """
        return max(-self.history.remaining, 0.0)

    @property
    def overhead(self) -> float:
        """The seconds that boxwise itself has taken to choose and record trials.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.ask()
        >>> study.overhead > 0
        True
        """
        return self.history.overhead

    @property
    def stop_reason(self) -> StopReason | None:
        """Why the search last stopped. It is None if it has not, or if trials or settings have changed since.

        No stop is permanent: each `ask` decides again from the results and settings.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=7)
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.ask() is None, study.stop_reason.kind
        (True, 'budget')
        """
        return self.history.stop_reason

    def summary(self) -> str:
        """Describe the study in a few lines.

        Returns
        -------
        str
            The advice, the best and the recommended trial, the spend, and why the search stopped.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> print(study.summary())
        Advice  Too early to say...
        Best observed  0.1 in trial 1
                       x=0.7
        ...
        """
        return Summary(summarize(self._state))

    def status(self) -> dict[str, Any]:
        """Return the summary as plain data, which `json.dumps` accepts.

        Returns
        -------
        dict
            With these keys:

            - Advice: `verdict` (`"continue"`, `"stop"` or `"too early"`), `advice`, `noise`, `gain_so_far`,
              `ranges_to_widen`.
            - Results: `best`, `recommended`, `indistinguishable` (trials that may really be better than the best),
              `partial` (the leading unfinished run), `better_outside` (a better trial outside the current space),
              `paused`, `baseline` (the fields of `Baseline`, with its trial's `number` and a `text`).
            - Several objectives: `objectives`, `thresholds`, `best_trials`, `reference` (the point from which
              hypervolume is measured).
            - Counts: `trials` (by state), `infeasible`, `unmeasured` (results that lack a constrained outcome).
            - Cost: `budget`, `spent`, `remaining`, `overshoot`, `overhead_seconds`.
            - Stop: `stop_reason`, `stop_kind`, `stop_evidence`.
            - Settings: `direction`, `constraints`, `program`.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10)
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> status = study.status()
        >>> status["best"]["value"], status["trials"]["complete"], status["remaining"]
        (0.1, 2, 3.0)
        """
        status = summary_json(self.history, self.recommended, get_advice(self._state))
        return status | {
            "baseline": baseline_json(self.baseline),
            "earlier_studies": [*map(asdict, self.earlier_studies)],
        }

    def to_dataframe(self) -> pd.DataFrame:
        """Return the trials as a table.

        Returns
        -------
        pandas.DataFrame
            One row for each trial, with its state, value, cost, params and outcomes. With `steps`, `step` is how far
            the run got, and `latest_value` is its value there.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.to_dataframe()["value"].tolist()
        [0.5, 0.1]
        """
        from boxwise.report import trial_frame  # Plotly and pandas load only if they are needed

        return trial_frame(self)

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write the report: one HTML file that opens offline.

        Parameters
        ----------
        path : str or Path, default "report.html"
            The file to write.

        Returns
        -------
        Path
            The file that was written. As the last line of a notebook cell, it shows the report.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> study.report("tuning.html").name
        'tuning.html'
        """
        from boxwise.report import write_report

        return write_report(self, path)

    def figures(self) -> dict[str, Figure]:
        """Return the figures of the report, for use in a notebook.

        Returns
        -------
        dict
            Plotly figures by name.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> _ = study.add({"x": 0.2}, 0.5, cost=3)
        >>> _ = study.add({"x": 0.7}, 0.1, cost=4)
        >>> {type(figure).__name__ for figure in study.figures().values()}
        {'Figure'}
        """
        from boxwise.report import figures

        return figures(self)

    def folder(self, trial: Trial | int) -> Path:
        """Return the folder with a trial's `checkpoint` folder and a program's logs.

        Parameters
        ----------
        trial : Trial or int
            The trial, or its number.

        Returns
        -------
        Path
            The folder. It exists only if the trial wrote something.

        Raises
        ------
        InputError
            If the trial is unknown.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> def objective(params):
        ...     (bw.current_trial().checkpoint / "model.txt").write_text("done")
        ...     return params["x"]
        >>> _ = study.optimize(objective, n_trials=1, checkpoints="runs", progress=False)
        >>> (study.folder(study.best) / "checkpoint" / "model.txt").read_text()
        'done'
        """
        return self._runner.folder(trial)

    # Predictions

    def advice(self) -> str:
        """Say whether the search is worth continuing.

        Returns
        -------
        str
            A verdict, followed by the reasons, such as the expected gain in the objective's units. The verdict is one
            of "Continue.", "Continue with a larger budget.", "Probably worth continuing.", "Probably not worth
            continuing.", "Stop." and "Too early to say.".

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> study.advice()
        'Too early to say...'
        """
        return str(get_advice(self._state))

    def forecast(self, extra_budget: Budget, *, limit: float | None = None) -> Forecast | None:
        """Forecast how much the best value would improve with more spending.

        With several objectives, the gain is a share of the front's hypervolume.

        Parameters
        ----------
        extra_budget : float, str or timedelta
            The cost to spend on top of `spent`: a number, or a duration such as `"2h"`.
        limit : float, optional
            The best value that is possible, or `math.inf` if there is none. By default it is inferred from the
            results, such as 0 for a loss or 100 for a percentage.

        Returns
        -------
        Forecast or None
            None if there are too few results.

        Raises
        ------
        InputError
            If `extra_budget` is not a finite amount of at least 0, or `limit` is not a number.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
        >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
        >>> forecast = study.forecast(20)
        >>> forecast.extra, 0 <= forecast.low <= forecast.gain <= forecast.high
        (20.0, True)
        """
        found = self.forecasts([extra_budget], limit=limit)
        return found[0] if found else None

    def forecasts(self, extra_budgets: Iterable[Budget], *, limit: float | None = None) -> list[Forecast] | None:
        """Make a `forecast` for each of several amounts, in about the time of one.

        Parameters
        ----------
        extra_budgets : list
            The amounts, each a number or a duration.
        limit : float, optional
            As for `forecast`.

        Returns
        -------
        list of Forecast or None
            One for each amount. None if there are too few results.

        Raises
        ------
        InputError
            If `extra_budgets` is not a list of finite amounts of at least 0, or `limit` is not a number.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
        >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
        >>> small, large = study.forecasts([5, 50])
        >>> small.gain <= large.gain
        True
        """
        return forecast_gains(self._state, extra_budgets, limit)

    @property
    def break_even_price(self) -> float | None:
        """The lowest `min_gain_per_cost` at which the study would stop now, in value per unit of cost.

        Continuing pays if one unit of cost is worth less than this to you. It is None if there are too few results,
        and 0 if nothing is left to gain.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
        >>> study.break_even_price is None
        True
        >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
        >>> study.break_even_price > 0
        True
        """
        with self.context() as context:
            return break_even_price(context)

    def estimate(self, n_trials: int, workers: int = 1) -> Estimate | None:
        """Estimate the cost and the wall-clock time of more trials.

        Parameters
        ----------
        n_trials : int
            The number of further trials.
        workers : int, default 1
            How many of them run at once.

        Returns
        -------
        Estimate or None
            None while nothing is known about cost.

        Raises
        ------
        InputError
            If an argument is not a whole number, or `workers` is 0.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, cost=lambda params: 3)
        >>> round(study.estimate(10).cost)
        30
        """
        return estimate_cost(self._state, n_trials, workers)

    def predict(self, params: Iterable[Mapping[str, Any]], objective: str | None = None) -> list[Prediction] | None:
        """Predict the value and the cost of trials without running them.

        Parameters
        ----------
        params : list of dict
            The params of each trial.
        objective : str, optional
            Which of several objectives to predict. The default is the first.

        Returns
        -------
        list of Prediction or None
            One for each trial. None if there are too few results to fit a model.

        Raises
        ------
        InputError
            If some params are not in the space.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
        >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
        >>> [prediction] = study.predict([{"x": 0.3}])
        >>> round(prediction.value, 1)
        2.0
        """
        with self.context() as context:
            return predictions(without_budget(context), params, objective)

    def next_trial_options(self) -> list[NextTrialOption]:
        """List the possible next trials with the best trade-offs between expected improvement and cost.

        Returns
        -------
        list of NextTrialOption
            Untried points that no other point beats in both, cheapest first. Each has `params`,
            `expected_improvement` (in the objective's units) and `cost`. The list is empty until there is a model.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, cost=lambda params: 1 + params["x"], seed=0)
        >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
        >>> options = study.next_trial_options()
        >>> options[0].cost <= options[-1].cost
        True
        """
        with self._state.context(THOROUGH_EFFORT, strict=True) as context:
            return next_trial_options(context)

    # For custom policies, stopping rules and models

    @property
    def history(self) -> History:
        """The study's whole state, including what other processes have written. Do not modify it.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)})
        >>> trial = study.ask()
        >>> list(study.history.pending)
        [0]
        """
        return self._state.history

    def context(self) -> AbstractContextManager[Context]:
        """Open the `Context` that a policy or stopping rule would see now, for example to test your own.

        Returns
        -------
        context manager
            It gives the `Context`, for reading only. Other threads that use the study wait while it is open.

        Examples
        --------
        >>> import boxwise as bw
        >>> study = bw.Study({"x": bw.Float(0, 1)}, seed=0)
        >>> for x in (0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        ...     _ = study.add({"x": x}, (x - 0.32) ** 2 + 2, cost=1)
        >>> with study.context() as context:
        ...     context.has_model
        True
        """
        return self._state.context()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        history = self.history
        goal = describe_objectives(self.objectives)
        space = f"{len(history.space.parameters):,}: {shortened(', '.join(history.space.parameters), 200)}"
        title = f"{self.name}, to {goal}" if self.name else f"to {goal}"
        return lines_html([("Study", title), ("Parameters", space), *parse_lines(self.summary())])

    def __repr__(self) -> str:
        history = self.history
        if history.has_several_objectives:
            goal = describe_objectives(self.objectives)
            counts = f"{len(history.trials)} trials, {len(pareto_front(history))} on the front"
            return f"<Study to {goal}: {counts}, spent {format_spend(history)}>"
        best = history.best and history.best.value
        return (
            f"<Study to {history.direction}: {len(history.trials)} trials, best {best}, spent {format_spend(history)}>"
        )
