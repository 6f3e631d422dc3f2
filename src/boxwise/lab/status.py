"""A campaign's status, and advice on whether to continue, in the lab's units."""

from boxwise.analysis.earlier_studies import earlier_study_lines
from boxwise.analysis.front import format_values
from boxwise.analysis.summary import format_spend, passed_over
from boxwise.formatting import Line
from boxwise.history.front import pareto_front
from boxwise.history.trials import State
from boxwise.lab.campaign import Campaign
from boxwise.lab.goal import break_even
from boxwise.sheets.formatting import format_list
from boxwise.values import count_of

_MAX_LISTED = 8  # results of a front


def status_lines(campaign: Campaign) -> list[Line]:
    """The advice, the best result and the amount spent."""
    study, history = campaign.study, campaign.study.history
    lines = [
        ("Best so far", "none meets the limits and ranges yet" if history.states[State.COMPLETE] else "no result yet")
    ]
    if best := study.best:
        lines = _front_lines(campaign) if history.has_several_objectives else []
        lines += [("Compromise" if lines else "Best so far", f"{format_values(best)} in {campaign.id_of(best.number)}")]
        lines += [("", campaign.describe_params(best))]
        if (trusted := study.recommended) and trusted.params != best.params:
            expected = (f"{campaign.metric} " if history.has_several_objectives else "") + f"{trusted.predicted:.4g}"
            prediction_text = f"the model expects {expected} from {campaign.id_of(trusted.number)}"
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


def _front_lines(campaign: Campaign) -> list[Line]:
    front = pareto_front(campaign.study.history)
    text = f"{count_of(len(front), 'result')} that no other beats in every objective"
    if len(front) > _MAX_LISTED:
        return [("Front", f"{text}; boxwise status --front lists them")]
    listed = (f"{format_values(one)} in {campaign.id_of(one.number)}: {campaign.describe_params(one)}" for one in front)
    return [("Front", text), *(("", line) for line in listed)]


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
