"""The price of cost at which the default stopping rule would stop now."""

from boxwise.acquisition.candidates import DEFAULT_EFFORT, FAST_EFFORT
from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import MIN_RESULTS, GainEstimate, estimate_gain, is_too_early
from boxwise.analysis.what_if import without_budget
from boxwise.history.trials import State
from boxwise.surrogates.metric_bounds import has_reached_limit


def break_even_price(context: Context) -> float | None:
    """None while it is too early to say. Once the budget is used up, it assumes that there is more."""
    history, reason = context.history, context.history.stop_reason
    if reason and reason.kind == "gain" and "gain_per_cost" in reason.evidence:
        return float(reason.evidence["gain_per_cost"])  # it was found with user functions that this process may lack
    if history.best and history.states[State.COMPLETE] >= MIN_RESULTS and has_reached_limit(history):
        return 0.0
    if (reason and reason.kind == "budget") or not context.candidates.allowed.any():
        context = without_budget(context)
    if not context.candidates.allowed.any():
        context = context.thorough()
    if not context.candidates.allowed.any() and not history.paused:
        return 0.0
    estimate = None if is_too_early(context) else gain_as_the_stop_sees_it(context)
    return estimate.rate if estimate else None


def gain_as_the_stop_sees_it(context: Context) -> GainEstimate | None:
    """From real results alone, and among the same candidates."""
    if context.surrogates.fast_mode and context.search.effort is DEFAULT_EFFORT:
        context = context.with_search(effort=FAST_EFFORT)
    return estimate_gain(context.without_fantasies().likely_feasible())
