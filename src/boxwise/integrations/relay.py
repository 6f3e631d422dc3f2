"""For libraries that run trials themselves: passing on to a study what has become of one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from boxwise.record.trials import CostSource, State, Trial
from boxwise.study import Study
from boxwise.values import is_subset


def with_curve(run: Trial, reports: Sequence[float | None], steps: int | None) -> Trial:
    """`run` with the values that it reported on its way. It is PAUSED if it was cut short, and COMPLETE if not.

    The last step is kept for the final value, however many reports came before it.
    """
    if run.state == State.PAUSED and (steps is None or steps == 1 or not reports):
        return replace(run, state=State.LOST, value=None, steps=steps, until=steps)
    if steps is None:
        return run
    curve = list(reports[: steps - 1])
    if run.state == State.COMPLETE:
        curve = [*curve, run.value]
    share = None if run.cost is None or not curve else run.cost / len(curve)
    until = max(len(curve), 1)
    return replace(run, steps=steps, until=until, curve=tuple(curve), step_costs=(share,) * len(curve))


def relay(study: Study, number: int | None, run: Trial) -> int:
    """Bring trial `number` up to date with `run`, whose cost is its total so far, and return its number.

    Where `tell` cannot say what happened, or the study never handed the trial out, `run` is added as a new one.
    """
    held = None if number is None else study.history.trials[number]
    if held and held.state in (State.PENDING, State.PAUSED):
        is_as_asked = is_subset(run.params, held.params) and run.steps == held.steps
        can_differ = run.state == State.COMPLETE and not run.steps
        has_cost = run.cost is not None or run.state in (State.FAILED, State.LOST)  # for those, the study estimates one
        if held.curve or (has_cost and (is_as_asked or can_differ)):
            _tell(study, held, run)
            return held.number
        withdraw(study, held.number)
    return study.add_trials([run])[0].number


def withdraw(study: Study, number: int) -> None:
    """Take back a trial that never ran."""
    study.abandon(number, seconds=0.0, error="it was not run")


def _tell(study: Study, held: Trial, run: Trial) -> None:
    unit = "seconds" if run.cost is None or run.cost_source == CostSource.MEASURED else "cost"
    paid: dict[str, Any] = {unit: max((run.cost or 0.0) - (held.cost or 0.0), 0.0)}
    if run.state == State.FAILED:
        study.fail(held, error=run.error, **paid)
    elif run.state == State.LOST:
        study.abandon(held, **paid)
    elif held.steps is None:
        study.tell(held, run.value, params=run.params, constraints=run.constraints, **paid)
    elif values := list(run.curve[held.step : held.steps]):
        reached, finished = held.step + len(values), run.state == State.COMPLETE
        values[-1] = run.curve[-1]
        study.tell(held, values, reached=reached, finished=finished, constraints=run.constraints, **paid)
    else:  # it ended with no new step
        study.abandon(held, **paid)
