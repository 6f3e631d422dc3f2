"""Whether a study is worth continuing. `advise` decides this for the summary, the status and the report."""

import math
import statistics
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import compress

from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import MIN_RESULTS, is_on_plateau
from boxwise.analysis.break_even import break_even_price
from boxwise.analysis.forecast import Forecast, forecasts
from boxwise.analysis.prediction import final_score_model, uses_curves
from boxwise.analysis.range_ends import RangeEnd, ranges_to_widen
from boxwise.analysis.remaining_trials import remaining_trials
from boxwise.analysis.what_if import without_budget
from boxwise.formatting import format_number, format_rough, round_significant
from boxwise.history.front import pareto_front
from boxwise.history.history import History
from boxwise.history.hypervolume import ObservedVolume
from boxwise.history.trials import State, StopReason
from boxwise.stopping import StoppingRule
from boxwise.surrogates.leaders import rate_leaders
from boxwise.surrogates.metric_bounds import has_reached_limit
from boxwise.values import count_of, format_params, typed_value_key

# The kinds of stop that more budget or more time would not undo.
_FINAL_STOPS = ("target", "flat", "infeasible", "gain", "limit", "converged")
_BASELINE_RESULTS = 5  # the gain so far is counted from the median of this many first results
_MAX_NAMED = 5
_HYPERVOLUME = "the front's hypervolume"
_NEGLIGIBLE = 0.001  # of the gain so far
_SMALL = 0.01  # of both the gain so far and the best value


class Action(StrEnum):
    """What the user is advised to do."""

    CONTINUE = "continue"
    STOP = "stop"
    TOO_EARLY = "too early"


@dataclass(frozen=True)
class Advice:
    """A verdict for programs, a headline for people, and the reasons. Figures are in the user's units."""

    verdict: Action
    headline: str
    reasons: tuple[str, ...]
    noise: float | None = None
    gain_so_far: float | None = None
    ranges_to_widen: tuple[RangeEnd, ...] = ()

    @property
    def sentences(self) -> list[str]:
        return [f"{self.headline}.", *self.reasons, *map(str, self.ranges_to_widen)]

    def __str__(self) -> str:
        return " ".join(self.sentences)


def advise(context: Context, rule: StoppingRule | None) -> Advice:
    """The advice for a study with this stopping rule, which includes the rule for its price if it has one."""
    try:
        return _advise(context, rule)
    except Exception as error:  # this calls the user's functions and models, and must not cost them their summary
        return _too_early(f"The forecast failed with {type(error).__name__}: {error}.")


def default_extra_budget(history: History) -> float:
    """The amount to forecast for by default: the rest of the budget while the study runs, or else as much again."""
    if history.settings.budget and history.remaining > 0 and not history.stop_reason:
        return history.remaining
    return _total_cost(history)


def format_gain(history: History, gain: float) -> str:
    return f"{format_rough(100 * gain)}%" if history.has_several_objectives else format_rough(gain)


def describe_forecast(history: History, forecast: Forecast) -> str:
    """The forecast as a sentence."""
    spending = f"Spending {history.format_cost(round_significant(forecast.extra, 3))} more"
    metric = _HYPERVOLUME if history.has_several_objectives else history.settings.metric or "the best value"
    amount = partial(format_gain, history)
    assumption = "" if forecast.limit is None else f", if {forecast.limit:g} is the best possible"
    if not forecast.chance:
        return f"{spending} would not improve {metric}{assumption}."
    chance = min(max(forecast.chance, 0.01), 0.99)
    low = forecast.low if forecast.low >= forecast.high / 100 else 0.0
    return (
        f"{spending} should improve {metric} by about {amount(forecast.mean)} "
        f"({chance:.0%} chance of any gain; 80% interval {amount(low)} to {amount(forecast.high)})"
        f"{assumption}."
    )


def describe_no_best(history: History) -> str:
    """Why a study has no best, naming only what the study has."""
    applies = {
        "constraints": history.constraints or any(history.reported.values()),
        "objectives": history.has_several_objectives
        and any(None in one.values.values() for one in history.trials if one.feasible),
        "ranges": history.left_out,
        "formulas of `where`": history.ruled_out,
        "fidelity": history.settings.fidelity,
    }
    unmet = " and ".join(compress(applies, applies.values()))
    return f"No result meets the study's {unmet} yet." if unmet else "There is no result yet."


def has_only_failures(history: History) -> bool:
    return bool(history.states[State.FAILED]) and not history.states[State.COMPLETE] and not history.paused


def _advise(context: Context, rule: StoppingRule | None) -> Advice:
    history, unlimited = context.history, without_budget(context)
    noise, gain_so_far = _noise(unlimited), _gain_so_far(unlimited)
    # The last bit of a budget buys little, which says nothing about whether the search is done.
    extra = default_extra_budget(history)
    found = forecasts(unlimited, [extra if extra >= _total_cost(history) / 2 else _total_cost(history)])
    forecast = found[0] if found else None

    if stop := _stop(context, rule):
        advice = stop
    elif has_only_failures(history):
        reason = f"There is no result yet, and {count_of(history.states[State.FAILED], 'trial')} failed."
        advice = Advice(Action.TOO_EARLY, "Check the errors before you continue", (reason,))
    elif history.settings.min_gain_per_cost:
        advice = _judge_by_price(context)
    elif forecast:
        advice = _judge_by_gain(history, forecast, noise, gain_so_far or 0.0)
    else:
        advice = _too_early(_why_too_early(context))

    if cut_short := _describe_cut_short(history):  # the forecast knows nothing about these values
        is_guess = advice.verdict == Action.STOP and not stop
        advice = _too_early(cut_short) if is_guess else replace(advice, reasons=(*advice.reasons, cut_short))
        forecast = None if is_guess else forecast

    advice = replace(advice, noise=noise, gain_so_far=gain_so_far)
    if forecast is None or gain_so_far is None:
        return advice
    figures = [describe_forecast(history, forecast)] if forecast.chance else []
    figures += [_describe_gain_so_far(history, gain_so_far, noise)]
    reasons = (*advice.reasons, *figures) if stop else (*figures, *advice.reasons)
    ends = ranges_to_widen(unlimited, _SMALL * max(gain_so_far, noise or 0.0))
    return replace(advice, reasons=reasons, ranges_to_widen=tuple(ends))


def _describe_gain_so_far(history: History, gain: float, noise: float | None) -> str:
    if history.has_several_objectives:
        return f"{format_gain(history, gain)} of the hypervolume so far came after the first five results."
    text = f"The gain so far is {format_rough(gain)} over the median of the first five results"
    return f"{text}, and the noise is about {format_rough(noise)}." if noise else f"{text}; no noise has been detected."


def _stop(context: Context, rule: StoppingRule | None) -> Advice | None:
    """The advice to stop, if that does not depend on the forecast."""
    history, reason = context.history, context.history.stop_reason
    pending = count_of(len(history.pending), "pending trial")
    if reason and (reason.kind in _FINAL_STOPS or (reason.kind == "failed" and history.best is None)):
        return Advice(Action.STOP, "Stop", (_describe_stop(history, reason),))
    if not history.paused and not remaining_trials(without_budget(context), unfinished=False).count:
        return Advice(Action.STOP, f"Stop after {pending}" if history.pending else "Stop", ("Nothing is left to try.",))
    # A study applies its rule only at the next ask, so apply it here too.
    if rule and (verdict := _apply_rule(context, rule)):
        caveat = (f"The {pending} could change that.",) if history.pending else ()
        return Advice(Action.STOP, "Stop", (_describe_stop(history, verdict), *caveat))
    if history.best and not history.settings.min_gain_per_cost and has_reached_limit(history):
        text = f"The best value is {history.best.value:g}, which looks like the best possible. Continue if it is not."
        return Advice(Action.STOP, "Stop", (text,))
    return None


def _apply_rule(context: Context, rule: StoppingRule) -> StopReason | None:
    """Check the rule as a decision does. If the budget buys nothing more, ask whether a larger one would pay."""
    context = without_budget(context) if _needs_budget(context) else context.without_fantasies()
    verdict = rule.check(context.likely_feasible()) if context.candidates.allowed.any() else None
    return verdict if isinstance(verdict, StopReason) else None


def _needs_budget(context: Context) -> bool:
    history, reason = context.history, context.history.stop_reason
    if history.remaining <= 0 or (reason and reason.kind == "budget"):
        return True
    return bool(history.settings.budget) and not history.paused and not context.candidates.allowed.any()


def _describe_stop(history: History, reason: StopReason) -> str:
    if rate := reason.evidence.get("gain_per_cost"):
        return _describe_rate(history, rate)
    return f"{reason[:1].upper()}{reason[1:]}."


def _describe_rate(history: History, rate: float) -> str:
    price, unit = history.settings.min_gain_per_cost or 0.0, history.cost_unit
    of_what = f" of {_HYPERVOLUME}" if history.has_several_objectives else ""
    return (
        f"The best next trial should gain {format_number(rate)}{of_what} per {unit}, "
        f"{'above' if rate > price else 'below'} your minimum of {format_number(price, 6)} per {unit}."
    )


def _judge_by_price(context: Context) -> Advice:
    """For a study whose stopping rule lets it continue."""
    history = context.history
    if (rate := break_even_price(context)) is None:
        return _too_early(_why_too_early(context))
    headline = "Continue with a larger budget" if _needs_budget(context) and not history.pending else "Continue"
    is_above = rate > (history.settings.min_gain_per_cost or 0.0)  # a rule other than the default may differ
    reason = _describe_rate(history, rate) if is_above else "The study's stopping rule is not met yet."
    return Advice(Action.CONTINUE, headline, (reason,))


def _judge_by_gain(history: History, forecast: Forecast, noise: float | None, gain_so_far: float) -> Advice:
    """Without a price, a gain is worth having unless it is lost in the noise or tiny beside the gain so far."""
    best = 1.0 if history.has_several_objectives else abs(history.best.value or 0.0) if history.best else 0.0
    if not forecast.chance:
        reason = describe_forecast(history, forecast)
    elif noise and forecast.mean < noise / 2:
        reason = "The expected gain is under half of the noise."
    elif forecast.mean < _NEGLIGIBLE * gain_so_far:
        reason = f"The expected gain is under {_NEGLIGIBLE:.1%} of the gain so far."
    # A first result may be very bad, so 1% of the gain so far can still be a large part of a loss.
    elif forecast.mean < _SMALL * min(gain_so_far, best):
        reason = f"The expected gain is under {_SMALL:.0%} of the gain so far."
    else:
        return Advice(Action.CONTINUE, "Probably worth continuing", ())
    return Advice(Action.STOP, "Probably not worth continuing", (reason,))


def _describe_cut_short(history: History) -> str:
    """Name the values of a Choice that have no result because their trials ran out of time. Empty if there are none."""
    layout, cut_short = history.space.layout, dict[str, None]()
    trials = [trial for trial in history.trials if not history.is_outside(trial.number)]
    for name in compress(layout.names, layout.categorical):
        tried = [(typed_value_key(trial.params[name]), trial) for trial in trials if name in trial.params]
        with_result = {key for key, trial in tried if trial.state in (State.COMPLETE, State.PAUSED)}
        for key, trial in tried:
            if trial.timed_out and key not in with_result:
                cut_short[format_params({name: trial.params[name]})] = None
    if not cut_short:
        return ""
    others = f" and {len(cut_short) - _MAX_NAMED:,} more" if len(cut_short) > _MAX_NAMED else ""
    return (
        f"There is no result for {', '.join(list(cut_short)[:_MAX_NAMED])}{others}, whose trials were ended at the "
        "budget or a timeout. Allow more time to get one."
    )


def _too_early(reason: str) -> Advice:
    return Advice(Action.TOO_EARLY, "Too early to say", (reason,))


def _why_too_early(context: Context) -> str:
    history = context.history
    values = [tuple(trial.values.values()) for trial in history.trials if trial.state == State.COMPLETE]
    if values and history.best is None:
        return describe_no_best(history)
    if history.best and history.settings.thresholds and not pareto_front(history):
        return "No result is within the thresholds yet."
    if history.paused:
        return "Too few runs have finished."
    if len(values) > 1 and len(set(values)) == 1:
        return f"All {len(values):,} results are the same."
    if is_on_plateau(context):
        return "All results are almost equal, so the search may be on a plateau."
    if len(set(values)) < MIN_RESULTS:
        return f"A forecast needs about {MIN_RESULTS} different results, and the study has {len(set(values))}."
    return "No cost is known yet, or the results are too large to forecast."


def _total_cost(history: History) -> float:
    """What was spent or, if no result was charged to the budget, what the results cost."""
    return history.spent or sum(trial.cost or 0.0 for trial in history.trials)


def _noise(context: Context) -> float | None:
    """The standard deviation of repeated results near the best, in user units. None if the model finds no noise."""
    average = None if context.history.has_several_objectives else context.surrogates.noise_average
    return average.noise if average and average.is_noisy and math.isfinite(average.noise) else None


def _gain_so_far(context: Context) -> float | None:
    """From a typical first result to the best. The median keeps one lucky or terrible start from setting the scale."""
    history = context.history
    if history.best is None:
        return None
    if history.has_several_objectives and (observed := ObservedVolume.of(history)):
        return 1 - observed.volume(slice(_BASELINE_RESULTS)) / volume if (volume := observed.volume()) else 0.0
    first = [history.score(trial) for trial in history.trials if history.is_eligible(trial)][:_BASELINE_RESULTS]
    if uses_curves(context) and (model := final_score_model(context)):  # only good runs finish, so predict the others
        features = context.observations.features[:_BASELINE_RESULTS]
        first = model.to_score(model.predict(features).mean).tolist()
    best, average = history.score(history.best), context.surrogates.noise_average
    if average and average.is_noisy and not uses_curves(context):  # the best observed value is partly luck
        numbers = [trial.number for trial in history.trials if history.is_eligible(trial)][:_BASELINE_RESULTS]
        first = average.predict(context.observations.features[numbers])[0].tolist()
        best = float(rate_leaders(context.observations, average).mean.max())
    gain = max(best - statistics.median(first), 0.0)
    return gain if math.isfinite(gain) else None
