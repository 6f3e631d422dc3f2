"""Stop a study that gets no feasible result. The other rules wait for one, so they would never stop it."""

import math

from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import max_trials_without_signal
from boxwise.history.trials import State, StopReason

_MIN_PROBABILITY = 0.05


def check_no_feasible_result(context: Context) -> StopReason | None:
    """Only for studies without a budget. The required probability rises with each trial, so the study always ends."""
    history, max_trials = context.history, max_trials_without_signal(context)
    complete, failed = history.states[State.COMPLETE], history.states[State.FAILED]
    if history.settings.budget or complete + failed < max_trials or len(context.observations.results):
        return None
    candidates = context.thorough().candidates
    chance = math.exp(candidates.log_feasibility.values[candidates.new].max(initial=-math.inf))
    if chance >= _MIN_PROBABILITY * (complete + failed) / max_trials:
        return None
    problem, remedy = ("met the constraints", "relax them") if complete else ("gave a result", "fix the failures")
    return StopReason(
        f"none of {complete + failed} trials {problem}, and the best chance that another will is {chance:.0%}; "
        f"{remedy}, widen the space, or give a budget to keep looking",
        "infeasible",
        {"trials": complete + failed, "chance": chance},
    )
