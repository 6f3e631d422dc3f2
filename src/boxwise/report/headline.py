"""The top of the report: whether to continue, the parameters to use, the spend and why the study stopped."""

import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from boxwise.analysis.advice import has_only_failures
from boxwise.analysis.summary import describe_rivals
from boxwise.formatting import parse_lines, shortened
from boxwise.history.trials import Recommendation, State, Trial
from boxwise.report.palette import COLOURS
from boxwise.report.view import View
from boxwise.values import count_of, format_cost, typed_value_key

_MAX_VALUE_LENGTH = 200


# The lines of the summary that the page shows in its own way. Every other line is shown as it is.
_SHOWN_ELSEWHERE = {
    "Advice",
    "Baseline",
    "Best observed",
    "Compromise",
    "Hypervolume",
    "Recommended",
    "Noise",
    "Trials",
    "Spent",
    "Stopped because",
    "Waiting for",
    "Warm start",
}


class FeaturedTrial(NamedTuple):
    """A trial whose parameters are worth using."""

    title: str
    number: int
    json: str


@dataclass(frozen=True)
class Headline:
    title: str
    best: str | None
    baseline: str  # its result, and the gain over it
    featured: list[FeaturedTrial]
    outcomes: list[tuple[str, list[str]]]  # each objective and the cost, by trial
    settings: list[tuple[str, list[tuple[str, bool]]]]  # by trial: the text, and whether it differs from the first
    note: str
    verdict: str
    advice: str  # the sentences that follow the verdict
    spent: str
    budget: str | None
    spent_share: float
    spend_note: str
    counts: list[tuple[str, int]]  # a kind of trial, and how many
    facts: list[tuple[str, list[str]]]  # a heading and its lines


def headline(view: View) -> Headline:
    history, budget = view.history, view.history.settings.budget
    featured, note = _featured_of_front(view) if view.has_several else _featured(view)
    if featured and view.baseline and all(trial.number != view.baseline.number for trial in featured.values()):
        featured["Baseline"] = view.baseline
    trials, summary = list(featured.values()), _by_label(view.study.summary())
    hidden = _SHOWN_ELSEWHERE | ({"Front"} if view.best_trials else set())  # or it says why there is none
    params = [trial.params for trial in trials]
    outcomes = [(one.metric, [_value_text(one, trial) for trial in trials]) for one in view.by_objective]
    outcomes.append(("cost", ["unknown" if trial.cost is None else view.cost_text(trial.cost) for trial in trials]))
    verdict, *advice = summary["Advice"]
    title, best = _title(view)
    return Headline(
        title=title,
        best=best,
        baseline=summary.get("Baseline", [""])[0],
        featured=[
            FeaturedTrial(t, one.number, json.dumps(one.params, ensure_ascii=False)) for t, one in featured.items()
        ],
        outcomes=outcomes,
        settings=[(name, _row(name, params)) for name in dict.fromkeys(name for one in params for name in one)],
        note=note,
        verdict=verdict.removesuffix("."),
        advice=" ".join(advice),
        spent=history.format_cost(history.spent),
        budget=history.format_cost(budget) if budget else None,
        spent_share=min(history.spent / budget, 1.0) if budget else 0.0,
        spend_note=_spend_note(view),
        counts=[(kind, count) for kind in COLOURS if (count := int((view.kinds == kind).sum()))],
        facts=[_status(view), *((label, lines) for label, lines in summary.items() if label not in hidden)],
    )


def _value_text(view: View, trial: Trial) -> str:
    return "unknown" if math.isnan(value := view.values[trial.number]) else view.scale.text(value)


def _by_label(summary: str) -> dict[str, list[str]]:
    """A line without a label continues the one before."""
    groups, latest = dict[str, list[str]](), ""
    for label, text in parse_lines(summary):
        groups.setdefault(latest := label or latest, []).append(text)
    return groups


def _title(view: View) -> tuple[str, str | None]:
    """The page's heading, and the figure that follows it."""
    states = view.history.states
    if view.best_trials and view.has_several:
        return "Pareto front", count_of(len(view.best_trials), "trial")
    if view.best_trials:
        return f"{'Highest' if view.sign > 0 else 'Lowest'} {view.metric}", view.scale.text(view.best_value)
    if has_only_failures(view.history):
        return f"No result: {count_of(states[State.FAILED], 'trial')} failed", None
    return "No eligible result yet" if states[State.COMPLETE] else "No result yet", None


def _featured(view: View) -> tuple[dict[str, Trial], str]:
    """The trials to show by their titles, and a note about them."""
    if (best := view.best) is None:
        return {}, ""
    featured, recommended, cheaper = {"Best observed": best}, view.recommended, view.cheaper_alternative
    if recommended and recommended.number != best.number:
        featured["Recommended"] = recommended
    if cheaper is not None and (recommended is None or cheaper.number != recommended.number):
        featured["Nearly as good"] = cheaper
    if recommended and (recommended.number != best.number or recommended.indistinguishable):
        return featured, _noise_note(view, recommended)
    return featured, ""


def _featured_of_front(view: View) -> tuple[dict[str, Trial], str]:
    if view.compromise is None:
        return {}, ""
    featured = {"Compromise": view.compromise}
    note = "The compromise weighs the objectives equally, each scaled to its range on the front."
    if view.recommended and view.recommended.number != view.compromise.number:
        featured["Recommended"] = view.recommended
        note += f" Given the noise, the model recommends trial {view.recommended.number}."
    for one in view.by_objective:
        if one.best and one.best_value != one.values[view.compromise.number]:
            featured[f"Best {shortened(one.metric, 30)}"] = one.best
    return featured, note


def _noise_note(view: View, recommended: Recommendation) -> str:
    expected, low, high = map(view.scale.text, (recommended.predicted, recommended.low, recommended.high))
    return (
        f"The results look noisy: {describe_rivals(recommended) or 'the best one may be luck'}. The model recommends "
        f"trial {recommended.number}, and expects {expected} from running it again (80% interval for the mean: "
        f"{low} to {high})."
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


def _status(view: View) -> tuple[str, list[str]]:
    history = view.history
    if reason := history.stop_reason:
        return "Why it stopped", [f"{reason[:1].upper()}{reason[1:]}."]
    if history.pending:
        return "Status", [f"The study is waiting for {count_of(len(history.pending), 'pending trial')}."]
    return "Status", ["The study has not stopped, and no trial is pending." if view.trials else "No trial has started."]
