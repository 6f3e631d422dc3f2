"""`minimize`, `maximize` and `load`: the functions that create a study."""

from __future__ import annotations  # so that help() shows each type by its short name

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from boxwise.errors import BoxwiseError
from boxwise.execution.options import Duration
from boxwise.history.trials import Trial
from boxwise.models import CostModel, Model
from boxwise.policies import Policy
from boxwise.spaces import SpaceLike
from boxwise.spaces.where import WhereLike
from boxwise.stopping import StoppingRule
from boxwise.storage import Location
from boxwise.study.keywords import suggest_keywords
from boxwise.study.settings import Budget, select_settings
from boxwise.study.study import Callback, Study
from boxwise.study.warm_start import WarmStart
from boxwise.surrogates.costs import CostFunction
from boxwise.values import Params

_OPTIMIZE_ARGUMENTS = [name for name in inspect.signature(Study.optimize).parameters if name != "self"]


@suggest_keywords
def minimize(
    objective: Callable[[Params], Any],
    space: SpaceLike,
    *,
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
) -> Study:
    """Search for the params with the lowest `objective(params)`.

    This creates a `Study`, calls its `optimize` and returns it. It takes the keywords of both. Give at least one
    limit: `budget`, `min_gain_per_cost`, `n_trials` or `deadline`.

    Parameters
    ----------
    objective : callable
        Takes a dict of params, and returns a number or a `Result`. With `steps`, it yields one after each step.
    space : dict or Pool
        The search space: a dict of `Float`, `Int`, `Ordinal` and `Choice` parameters, or a `Pool` of candidates.
    storage, name : optional
        A SQLite file or a database URL, and the study's name in it. A study that is already there is resumed.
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
    n_trials : int, optional
        The maximum number of trials to start in this call.
    workers, executor, gpus : optional
        How many trials run at once, and where. See `Study.optimize`.
    timeout, deadline, finish_running : optional
        Time limits for one trial and for the search. See `Study.optimize`.
    max_paused, checkpoints, lease : optional
        How paused and interrupted trials are kept. See `Study.optimize`.
    callbacks, progress, summary : optional
        Functions to call after each trial, and what to print. See `Study.optimize`.

    Returns
    -------
    Study
        The study, with the results in `best`, `recommended` and `trials`. Ctrl-C ends the search and also returns it.

    Raises
    ------
    InputError
        If an argument is invalid, if nothing would end the search, or if the objective returns an invalid result.
    NoSuccessError
        If trials keep failing. Any error that ends the search has the results so far in its `study` attribute.
    StorageError
        If the study cannot be read or written.

    Examples
    --------
    >>> import boxwise as bw
    >>> def objective(params):
    ...     return bw.Result((params["x"] - 0.3) ** 2, cost=2)
    >>> study = bw.minimize(objective, {"x": bw.Float(0, 1)}, budget=20, seed=0, progress=False)
    >>> len(study.trials), study.spent, study.stop_reason.kind
    (10, 20.0, 'budget')
    >>> study.best.value < 0.01
    True
    """
    return _search("minimize", locals())


@suggest_keywords
def maximize(
    objective: Callable[[Params], Any],
    space: SpaceLike,
    *,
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
) -> Study:
    """Search for the params with the highest `objective(params)`.

    This creates a `Study`, calls its `optimize` and returns it. It takes the keywords of both. Give at least one
    limit: `budget`, `min_gain_per_cost`, `n_trials` or `deadline`.

    Parameters
    ----------
    objective : callable
        Takes a dict of params, and returns a number or a `Result`. With `steps`, it yields one after each step.
    space : dict or Pool
        The search space: a dict of `Float`, `Int`, `Ordinal` and `Choice` parameters, or a `Pool` of candidates.
    storage, name : optional
        A SQLite file or a database URL, and the study's name in it. A study that is already there is resumed.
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
    n_trials : int, optional
        The maximum number of trials to start in this call.
    workers, executor, gpus : optional
        How many trials run at once, and where. See `Study.optimize`.
    timeout, deadline, finish_running : optional
        Time limits for one trial and for the search. See `Study.optimize`.
    max_paused, checkpoints, lease : optional
        How paused and interrupted trials are kept. See `Study.optimize`.
    callbacks, progress, summary : optional
        Functions to call after each trial, and what to print. See `Study.optimize`.

    Returns
    -------
    Study
        The study, with the results in `best`, `recommended` and `trials`. Ctrl-C ends the search and also returns it.

    Raises
    ------
    InputError
        If an argument is invalid, if nothing would end the search, or if the objective returns an invalid result.
    NoSuccessError
        If trials keep failing. Any error that ends the search has the results so far in its `study` attribute.
    StorageError
        If the study cannot be read or written.

    Examples
    --------
    >>> import boxwise as bw
    >>> accuracy = {"small": 0.81, "medium": 0.93, "large": 0.88}
    >>> space = {"size": bw.Ordinal(["small", "medium", "large"])}
    >>> study = bw.maximize(lambda params: accuracy[params["size"]], space, n_trials=3, progress=False)
    >>> study.best.params, study.best.value
    ({'size': 'medium'}, 0.93)
    """
    return _search("maximize", locals())


@suggest_keywords
def load(
    storage: Location,
    name: str | None = None,
    *,
    direction: str | None = None,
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
) -> Study:
    """Open a stored study, with its space, settings and trials.

    A setting that you give replaces the stored one. Code is never stored. To continue a study that uses a function
    (`cost`, `steps`, `where`) or your own policy, stopping rule or model, give it again. Reading results needs none.

    Parameters
    ----------
    storage : str or Path
        The SQLite file or the database URL.
    name : str, optional
        The study's name. It is needed only if the storage holds several studies.
    direction : {"minimize", "maximize"}, optional
        If given, it must be the stored direction.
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

    Returns
    -------
    Study
        The stored study.

    Raises
    ------
    InputError
        If a setting is invalid, or does not fit the stored results.
    StorageError
        If there is no such study, or it cannot be read.

    Examples
    --------
    >>> import boxwise as bw
    >>> with bw.Study({"x": bw.Float(0, 1)}, storage="stored.db", budget=10) as study:
    ...     _ = study.add({"x": 0.2}, 0.5, cost=3)
    >>> with bw.load("stored.db", budget=50) as study:
    ...     study.best.value, study.remaining
    (0.5, 47.0)
    """
    return Study(None, direction=direction, storage=storage, name=name, **select_settings(locals()))


def _search(direction: str, arguments: Mapping[str, Any]) -> Study:
    """`arguments` are those of `minimize` or `maximize`, by name."""
    space, storage, name = arguments["space"], arguments["storage"], arguments["name"]
    study = Study(space, direction=direction, storage=storage, name=name, **select_settings(arguments))
    # The caller has no other reference to the study, so it must reach them however the search ends.
    try:
        with suppress(KeyboardInterrupt):
            study.optimize(**{keyword: arguments[keyword] for keyword in _OPTIMIZE_ARGUMENTS})
    except Exception as error:
        error.study = study  # type: ignore[attr-defined]
        if not isinstance(error, BoxwiseError) and study.best:
            error.add_note("The results so far are in this error's `study` attribute.")
        raise
    return study
