"""The top of the report: whether to continue, the parameters to use, the spend and why the study stopped."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from boxwise.analysis.summary import describe_rivals
from boxwise.history.trials import Recommendation, Trial
from boxwise.report.drawing import COLOURS, shortened
from boxwise.report.view import View
from boxwise.values import count_of, format_cost, typed_value_key

_MAX_VALUE_LENGTH = 200


class FeaturedTrial(NamedTuple):
    """A trial whose parameters are worth using."""

    title: str
    number: int
    value: str
    cost: str
    json: str


@dataclass(frozen=True)
class Headline:
    best: str | None
    featured: list[FeaturedTrial]
    settings: list[tuple[str, list[tuple[str, bool]]]]  # by trial: the text, and whether it differs from the first
    noise_note: str
    verdict: str
    advice: str  # the sentences that follow the verdict
    spent: str
    budget: str | None
    spent_share: float
    spend_note: str
    counts: list[tuple[str, int, str]]  # a kind of trial, how many, and its colour
    status: tuple[str, str]


def headline(view: View) -> Headline:
    history, budget = view.history, view.history.settings.budget
    featured, noise_note = list[tuple[str, Trial]](), ""
    if (best := view.best) is not None:
        featured.append(("Best observed", best))
        if (recommended := view.study.recommended) and recommended.number != best.number:
            featured.append(("Recommended", recommended))
        if recommended and (recommended.number != best.number or recommended.indistinguishable):
            noise_note = _noise_note(view, recommended)
        if view.cheaper_alternative is not None:
            featured.append(("Nearly as good", view.cheaper_alternative))
    params = [trial.params for _, trial in featured]
    verdict, _, advice = view.study.advice().partition(". ")
    return Headline(
        best=view.scale.text(best.value) if best else None,
        featured=[_feature(view, title, trial) for title, trial in featured],
        settings=[(name, _row(name, params)) for name in dict.fromkeys(name for one in params for name in one)],
        noise_note=noise_note,
        verdict=verdict,
        advice=advice,
        spent=history.format_cost(history.spent),
        budget=history.format_cost(budget) if budget else None,
        spent_share=min(history.spent / budget, 1.0) if budget else 0.0,
        spend_note=_spend_note(view),
        counts=[(kind, n, colour) for kind, colour in COLOURS.items() if (n := int((view.kinds == kind).sum()))],
        status=_status(view),
    )


def _noise_note(view: View, recommended: Recommendation) -> str:
    expected, low, high = map(view.scale.text, (recommended.predicted, recommended.low, recommended.high))
    return (
        f"The results look noisy: {describe_rivals(recommended) or 'the best one may be luck'}. The model recommends "
        f"trial {recommended.number}, and expects {expected} from running it again (80% interval for the mean: "
        f"{low} to {high})."
    )


def _feature(view: View, title: str, trial: Trial) -> FeaturedTrial:
    cost = "unknown" if trial.cost is None else view.cost_text(trial.cost)
    return FeaturedTrial(
        title, trial.number, view.scale.text(trial.value), cost, json.dumps(trial.params, ensure_ascii=False)
    )


def _row(name: str, featured: list[dict[str, Any]]) -> list[tuple[str, bool]]:
    first = typed_value_key(featured[0].get(name))
    return [
        (shortened(params.get(name, "\N{EN DASH}"), _MAX_VALUE_LENGTH), typed_value_key(params.get(name)) != first)
        for params in featured
    ]


def _spend_note(view: View) -> str:
    history, parts = view.history, []
    if history.settings.budget and history.remaining:
        parts.append(f"{history.format_cost(abs(history.remaining))} {'left' if history.remaining > 0 else 'over'}")
    if history.charged_overhead:
        parts.append(f"boxwise itself used {format_cost(history.charged_overhead, True)}")
    return "; ".join(parts)


def _status(view: View) -> tuple[str, str]:
    history = view.history
    if reason := history.stop_reason:
        return "Why it stopped", f"{reason[:1].upper()}{reason[1:]}."
    if history.pending:
        return "Status", f"The study is waiting for {count_of(len(history.pending), 'pending trial')}."
    return "Status", "The study has not stopped, and no trial is pending." if view.trials else "No trial has started."
