"""Where a campaign stands, and whether to go on, in the lab's own units."""

from boxwise.answers.summary import passed_over, spend
from boxwise.answers.wording import Line, number_text
from boxwise.control.parts import Parts
from boxwise.lab.campaign import Campaign, Memory
from boxwise.lab.wording import some_of
from boxwise.record.history import History
from boxwise.record.trials import State


def standing(campaign: Campaign) -> list[Line]:
    """The best so far, the spend, and whether to go on."""
    study, history = campaign.study, campaign.study.history
    lines = [
        ("Best so far", "none meets the limits and ranges yet" if history.states[State.COMPLETE] else "no result yet")
    ]
    if best := study.best:
        lines = [("Best so far", f"{campaign.metric} {best.value:.6g} in {campaign.id_of(best.number)}")]
        lines += [("", campaign.settings_of(best))]
        if (trusted := study.recommended) and trusted.params != best.params:
            belief = f"the model expects {trusted.predicted:.4g} from {campaign.id_of(trusted.number)}"
            lines += [("Recommended", f"{belief}, as results are noisy"), ("", campaign.settings_of(trusted))]
    lines += [*passed_over(history), ("Spent", spend(history))]
    if pending := [campaign.id_of(trial.number) for trial in campaign.waiting]:
        lines += [("Waiting for", some_of(pending))]
    return [*lines, *_advice(campaign)]


def _advice(campaign: Campaign) -> list[Line]:
    study = campaign.study
    with study.context() as context:
        # A study learns that a rule or the budget has stopped it only when it is next asked, which is too late here.
        history, candidates = context.history, context.candidates
        rule = Parts(history.settings, {}).readable()["stopping"]
        if rule and (reason := rule.check(context.on_results_alone())):
            return [("Advice", f"Stop: {reason}.")]
        is_spent = candidates.new.any() and not candidates.allowed.any() and not history.pending
    lines = [("Advice", study.advice())]
    if rate := study.break_even_price:
        lines += [("Break-even", break_even(history, rate))]
    if is_spent:
        lines += [("Budget", "what is left buys no experiment; to go on, raise it with suggest --budget")]
    return lines


def break_even(history: History, rate: float) -> str:
    """The break-even price, turned over into the terms of --worth."""
    asked, metric = history.settings.min_gain_per_cost, history.settings.metric or "value"
    yours = f"you said {1 / asked:.6g}" if asked else "say what it is worth with suggest --worth"
    unit = " experiments" if Memory.of(history.settings).counts else ""
    return f"going on pays if one point of {metric} is worth over {number_text(1 / rate)}{unit}; {yours}"
