"""Whether to go on, in a sentence or two."""

import math

from boxwise.acquisition.context import Context
from boxwise.analysis.break_even import break_even_price
from boxwise.analysis.estimate import cost_is_seconds
from boxwise.analysis.forecast import Forecast, forecasts
from boxwise.analysis.forecast_features import MIN_RESULTS
from boxwise.analysis.remaining_trials import remaining_trials
from boxwise.analysis.what_if import without_budget
from boxwise.formatting import format_number, round_significant
from boxwise.history.history import History
from boxwise.history.trials import State
from boxwise.surrogates.metric_bounds import has_reached_limit
from boxwise.values import count_of, format_cost


def default_extra_budget(history: History) -> float:
    """What to forecast for when nobody says: the rest of the budget while the study goes on, or else as much again."""
    if history.settings.budget and history.remaining > 0 and not history.stop_reason:
        return history.remaining
    return history.spent or sum(trial.cost or 0.0 for trial in history.trials)


def advice(context: Context) -> str:
    history = context.history
    found = forecasts(without_budget(context), [default_extra_budget(history)])
    return verdict(context) + (
        f" Spending {describe_forecast(history, found[0])}." if found and found[0].chance else ""
    )


def verdict(context: Context) -> str:
    history = context.history
    reason, pending = history.stop_reason, count_of(len(history.pending), "pending trial")
    if reason and reason.kind in ("target", "flat", "infeasible"):
        return f"Stop: {reason}."
    if not history.paused and not remaining_trials(without_budget(context), unfinished=False).count:
        return f"{f'Wait for {pending}, then stop' if history.pending else 'Stop'}: nothing is left to try."
    if history.best and has_reached_limit(history):
        return f"Stop, unless a value better than {history.best.value:g} is possible."
    if (rate := break_even_price(context)) is None:
        return f"It is too early to tell whether more trials will pay: {_lack(history)}."

    price, unit = history.settings.min_gain_per_cost, "second" if cost_is_seconds(history) else "unit of cost"
    if not price:
        return f"Go on if {_trade(history, rate)}: the best next trial offers that rate."
    offer, asked = f"the best next trial offers a gain of {format_number(rate)} per {unit}", format_number(price, 6)
    if rate <= price:
        doubt = f", though {pending} could change that" if history.pending else ""
        return f"Stop: {offer}, under the {asked} that you ask{doubt}."
    is_spent = history.remaining <= 0 or (reason and reason.kind == "budget")
    return f"{'Raise the budget' if is_spent else 'Go on'}: {offer}, over the {asked} that you ask."


def describe_forecast(history: History, forecast: Forecast) -> str:
    more = f"{history.format_cost(forecast.extra)} more"
    proviso = "" if forecast.limit is None else f", if {forecast.limit:g} is the best possible"
    if not forecast.chance:
        return f"{more} would gain nothing{proviso}"
    chance = f"{min(max(forecast.chance, 0.01), 0.99):.0%}"
    low = forecast.low if forecast.low >= forecast.high / 100 else 0.0
    # Two digits are all that a forecast can claim.
    gain, least, most = (format_number(round_significant(one, 2), 2) for one in (forecast.gain, low, forecast.high))
    return f"{more} should gain about {gain} (80% interval {least} to {most}; {chance} chance of any gain){proviso}"


def _trade(history: History, rate: float) -> str:
    """A rate as a round gain and what it costs, on the scale of a few trials."""
    costs = [trial.cost for trial in history.trials if trial.cost] or [1.0]
    usual = min(max(rate * sum(costs) / len(costs), 1e-300), 1e300)
    gain = 10.0 ** math.ceil(math.log10(usual)) if rate else 0.0
    cost = round_significant(gain / rate, 2) if rate else 1.0
    paid = format_cost(cost, True) if cost_is_seconds(history) else f"a cost of {format_number(cost)}"
    return f"a gain of {format_number(gain)} in {history.settings.metric or 'the value'} is worth {paid} to you"


def _lack(history: History) -> str:
    values = [trial.value for trial in history.trials if trial.state == State.COMPLETE]
    if values and history.best is None:
        return "no result could be the answer yet"
    if history.paused:
        return "too few runs have finished"
    if len(values) > 1 and len(set(values)) == 1:
        return f"all {len(values):,} results are the same"
    return f"that takes about {MIN_RESULTS} results that differ, and it has {len(set(values))}"
