"""Running the baseline: before any other trial, once, and to its last step."""

from boxwise.errors import InputError
from boxwise.history.events import Resumed, Started
from boxwise.history.history import History
from boxwise.history.trials import BASELINE
from boxwise.study.settings import step_count
from boxwise.study.user_functions import UserFunctions
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.request import AskRequest
from boxwise.values import is_subset


def decide_baseline(surrogates: Surrogates, functions: UserFunctions) -> Started | Resumed | None:
    """None if the baseline needs no more work, or if this request or the budget does not allow it."""
    history, request = surrogates.history, surrogates.request
    params, row = history.settings.baseline, history.settings.baseline_row
    if params is None or history.remaining <= 0 or not is_subset(request.fixed, params):
        return None
    if runs := [n for n in history.baseline_trials if not history.is_uninformative(history.trials[n])]:
        return resume_baseline(history, request, runs[0])
    if not request.new:
        return None
    params, cost = history.space.restore(params), None
    if surrogates.known_costs:
        if (column := history.settings.cost_column) and column not in params:
            raise InputError(f"the baseline is not a row of the pool, so it has no cost; give its {column!r} too")
        if (cost := float(surrogates.known_costs.of([dict(params)])[0])) > history.available:
            return None
    elif expected := surrogates.costs.expected(history.space.locate([params], [row])[0]):
        if expected > history.available and any(trial.cost for trial in history.trials if trial.value is not None):
            return None  # before the study's own first cost, the estimate is too rough to hold it back
        cost = min(expected, max(history.available, 0.0))
    steps = history.settings.steps
    if history.settings.steps_function:  # of the params themselves, since a point cannot lie outside the space
        steps = step_count(functions.function("steps")(dict(params)), "steps at the baseline")
    return Started(params, row, BASELINE, at=0.0, expected_cost=cost, steps=steps, until=steps)


def resume_baseline(history: History, request: AskRequest, number: int) -> Resumed | None:
    """All the remaining steps, if this trial is a paused run of the baseline that the request may resume."""
    if number not in history.baseline_trials or number not in history.paused or history.remaining <= 0:
        return None
    is_resumable = request.resumable is None or number in request.resumable
    if not is_resumable or history.paused[number].owner not in (None, request.owner):
        return None
    run = history.trials[number]
    steps = run.steps or 0
    cost = sum(cost or 0.0 for cost in run.step_costs) / max(len(run.curve), 1) * (steps - run.step)
    return None if history.cost_is_known and cost > history.available else Resumed(number, run.step, steps, 0.0, cost)
