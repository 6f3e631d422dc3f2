"""The price of cost at which the default stopping rule would stop now."""

from boxwise.acquisition.candidates import DEFAULT_EFFORT, FAST_EFFORT
from boxwise.acquisition.context import Context
from boxwise.analysis.what_if import with_settings, without_budget
from boxwise.stopping import Gittins
from boxwise.stopping.base import Continue

_PROHIBITIVE = 1e200
_JUST_ABOVE = 1 + 1e-6  # the rule rounds its price to 24 bits


def break_even_price(context: Context) -> float | None:
    """The rule itself is asked, so the two cannot disagree. Once the budget is used up, more is supposed."""
    reason = context.history.stop_reason
    if reason and reason.kind == "gain" and "gain_per_cost" in reason.evidence:
        return float(reason.evidence["gain_per_cost"])  # found with any code that this process lacks
    if (reason and reason.kind == "budget") or not context.candidates.allowed.any():
        context = without_budget(context)
    if not context.candidates.allowed.any():
        context = context.thorough()
    return _least_price(context) if context.candidates.allowed.any() or context.history.paused else 0.0


def _least_price(context: Context) -> float | None:
    context = (
        context.with_search(effort=FAST_EFFORT)
        if context.surrogates.fast_mode and context.search.effort is DEFAULT_EFFORT
        else context
    )
    stop = Gittins().check(with_settings(context, min_gain_per_cost=_PROHIBITIVE))
    if not stop or stop.kind != "gain":
        return 0.0 if stop and stop.kind == "limit" else None
    # That is the rate of the rule's wider search. Its first look may have chanced on a better point.
    rate = float(stop.evidence["gain_per_cost"])
    verdict = Gittins().check(with_settings(context, min_gain_per_cost=rate * _JUST_ABOVE)) if rate else None
    return verdict.gain_per_cost if isinstance(verdict, Continue) else rate
