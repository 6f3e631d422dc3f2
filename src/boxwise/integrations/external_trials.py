"""For libraries that run trials themselves: copies a trial's progress and result into a study."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from boxwise.history.trials import CostSource, State, Trial
from boxwise.study import Study
from boxwise.values import is_subset


def with_curve(run: Trial, reports: Sequence[float | None], steps: int | None) -> Trial:
    """`run` with its intermediate values as a learning curve. Pass a pruned run as PAUSED.

    The last step is kept for the final value, however many reports came before it.
    """
    if run.state == State.PAUSED and (steps is None or steps == 1 or not reports):
        return replace(run, state=State.LOST, value=None, steps=steps, until=steps)
    if steps is None:
        return run
    curve = list(reports[: steps - 1])
    if run.state == State.COMPLETE:
        curve = [*curve, run.value]
    step_cost = None if run.cost is None or not curve else run.cost / len(curve)
    until = max(len(curve), 1)
    return replace(run, steps=steps, until=until, curve=tuple(curve), step_costs=(step_cost,) * len(curve))


def sync_trial(study: Study, number: int | None, run: Trial) -> int:
    """Bring trial `number` up to date with `run`, whose cost is its total so far, and return its number.

    If `tell` cannot express what happened, or the study did not suggest the trial, `run` is added as a new one.
    """
    recorded = None if number is None else study.history.trials[number]
    if recorded and recorded.state in (State.PENDING, State.PAUSED):
        ran_as_suggested = is_subset(run.params, recorded.params, typed=True) and run.steps == recorded.steps
        can_replace_params = run.state == State.COMPLETE and not run.steps
        has_cost = run.cost is not None or run.state in (State.FAILED, State.LOST)  # for those, the study estimates one
        if recorded.curve or (has_cost and (ran_as_suggested or can_replace_params)):
            _tell(study, recorded, run)
            if run.notes:
                study.note(recorded.number, run.notes)
            return recorded.number
        cancel_trial(study, recorded.number)
    return study.add_trials([run])[0].number


def cancel_trial(study: Study, number: int) -> None:
    """Cancel a trial that never ran."""
    study.abandon(number, seconds=0.0, error="it was not run")


def _tell(study: Study, recorded: Trial, run: Trial) -> None:
    unit = "seconds" if run.cost is None or run.cost_source == CostSource.MEASURED else "cost"
    cost: dict[str, Any] = {unit: max((run.cost or 0.0) - (recorded.cost or 0.0), 0.0)}
    measured: dict[str, Any] = {"constraints": run.constraints, "outcomes": run.outcomes or None}
    if run.state == State.FAILED:
        study.fail(recorded, error=run.error, **cost)
    elif run.state == State.LOST:
        study.abandon(recorded, **cost)
    elif recorded.steps is None:
        study.tell(recorded, run.value, params=run.params, **measured, **cost)
    elif values := list(run.curve[recorded.step : recorded.steps]):
        reached, finished = recorded.step + len(values), run.state == State.COMPLETE
        values[-1] = run.curve[-1]
        study.tell(recorded, values, reached=reached, finished=finished, **measured, **cost)
    else:  # it ended with no new step
        study.abandon(recorded, **cost)
