"""The stop for a study that gets no usable result, which every rule waits for."""

import math

from boxwise.acquisition.context import Context
from boxwise.history.trials import State, StopReason
from boxwise.stopping.base import max_trials_without_signal

_LEAST_CHANCE = 0.05


def check_no_feasible_result(context: Context) -> StopReason | None:
    """A budget ends such a study by itself. The chance that is asked for rises with each miss, so this always ends."""
    history, patience = context.history, max_trials_without_signal(context)
    complete, failed = history.states[State.COMPLETE], history.states[State.FAILED]
    if history.settings.budget or complete + failed < patience or len(context.observations.results):
        return None
    candidates = context.thorough().candidates
    chance = math.exp(candidates.log_feasibility.values[candidates.new].max(initial=-math.inf))
    if chance >= _LEAST_CHANCE * (complete + failed) / patience:
        return None
    problem, remedy = ("met the constraints", "relax them") if complete else ("gave a result", "fix the failures")
    return StopReason(
        f"none of {complete + failed} trials {problem}, and the best chance that another will is {chance:.0%}; "
        f"{remedy}, widen the space, or give a budget to keep looking",
        "infeasible",
        {"trials": complete + failed, "chance": chance},
    )
