"""A campaign's status, and advice on whether to continue, in the lab's units."""

from boxwise.analysis.earlier_studies import earlier_study_lines
from boxwise.analysis.summary import format_spend, passed_over
from boxwise.formatting import Line, format_number
from boxwise.history.history import History
from boxwise.history.trials import State
from boxwise.lab.campaign import Campaign, LabSettings
from boxwise.sheets.formatting import format_list


def status_lines(campaign: Campaign) -> list[Line]:
    """The advice, the best result and the amount spent."""
    study, history = campaign.study, campaign.study.history
    lines = [
        ("Best so far", "none meets the limits and ranges yet" if history.states[State.COMPLETE] else "no result yet")
    ]
    if best := study.best:
        lines = [("Best so far", f"{campaign.metric} {best.value:.6g} in {campaign.id_of(best.number)}")]
        lines += [("", campaign.describe_params(best))]
        if (trusted := study.recommended) and trusted.params != best.params:
            prediction_text = f"the model expects {trusted.predicted:.4g} from {campaign.id_of(trusted.number)}"
            lines += [
                ("Recommended", f"{prediction_text}, as results are noisy"),
                ("", campaign.describe_params(trusted)),
            ]
    if baseline := study.baseline:
        text = baseline.describe(campaign.id_of(baseline.trial.number) if baseline.trial else "")
        lines += [("Baseline", text if baseline.value is None else f"{campaign.metric} {text}")]
    lines += [*earlier_study_lines(study.earlier_studies), *passed_over(history), ("Spent", format_spend(history))]
    if pending := [campaign.id_of(trial.number) for trial in campaign.waiting]:
        lines += [("Waiting for", format_list(pending))]
    return [("Advice", study.advice()), *lines, *_worth_and_budget(campaign)]


def _worth_and_budget(campaign: Campaign) -> list[Line]:
    study = campaign.study
    with study.context() as context:
        history, candidates = context.history, context.candidates
        is_spent = candidates.new.any() and not candidates.allowed.any() and not history.pending
    lines = []
    if rate := study.break_even_price:
        lines += [("Break-even", break_even(history, rate))]
    if is_spent:
        lines += [("Budget", "what is left buys no experiment; to continue, raise it with suggest --budget")]
    return lines


def break_even(history: History, rate: float) -> str:
    """The break-even price, inverted into the unit of --worth: cost per unit of the metric."""
    asked, metric = history.settings.min_gain_per_cost, history.settings.metric or "value"
    yours = f"you said {1 / asked:.6g}" if asked else "say what it is worth with suggest --worth"
    unit = " experiments" if LabSettings.of(history.settings).counts else ""
    return f"continue if improving {metric} by 1 is worth more than {format_number(1 / rate)}{unit}; {yours}"
