"""The answer at the top of the report: the settings to use, the spend, why it stopped and whether to go on."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from boxwise.history.trials import Trial
from boxwise.report.drawing import COLOURS, shortened
from boxwise.report.view import View
from boxwise.values import count_of, format_cost, typed_value_key

_LONGEST_SETTING = 200


class Pick(NamedTuple):
    """A trial whose settings are worth using."""

    title: str
    number: int
    value: str
    cost: str
    json: str


@dataclass(frozen=True)
class Headline:
    best: str | None
    picks: list[Pick]
    settings: list[tuple[str, list[tuple[str, bool]]]]  # for each pick a text, and whether it differs from the first
    doubt: str
    advice: str
    spent: str
    budget: str | None
    spent_share: float
    spend_note: str
    counts: list[tuple[str, int, str]]  # a kind of trial, how many, and its colour
    status: tuple[str, str]


def headline(view: View) -> Headline:
    history, budget = view.history, view.history.settings.budget
    picks, doubt = list[tuple[str, Trial]](), ""
    if (best := view.best) is not None:
        picks.append(("Best observed", best))
        if (believed := view.study.recommended) and believed.number != best.number:
            picks.append(("Recommended", believed))
            doubt = (
                f"The results look noisy, so the best may have been lucky. The model recommends trial "
                f"{believed.number}, and expects {view.scale.text(believed.predicted)} from running it again."
            )
        if view.bargain is not None:
            picks.append(("Nearly as good", view.bargain))
    params = [trial.params for _, trial in picks]
    return Headline(
        best=view.scale.text(best.value) if best else None,
        picks=[_pick(view, title, trial) for title, trial in picks],
        settings=[(name, _row(name, params)) for name in dict.fromkeys(name for one in params for name in one)],
        doubt=doubt,
        advice=view.study.advice(),
        spent=history.format_cost(history.spent),
        budget=history.format_cost(budget) if budget else None,
        spent_share=min(history.spent / budget, 1.0) if budget else 0.0,
        spend_note=_spend_note(view),
        counts=[(kind, n, colour) for kind, colour in COLOURS.items() if (n := int((view.kinds == kind).sum()))],
        status=_status(view),
    )


def _pick(view: View, title: str, trial: Trial) -> Pick:
    cost = "unknown" if trial.cost is None else view.cost_text(trial.cost)
    return Pick(title, trial.number, view.scale.text(trial.value), cost, json.dumps(trial.params, ensure_ascii=False))


def _row(name: str, picks: list[dict[str, Any]]) -> list[tuple[str, bool]]:
    first = typed_value_key(picks[0].get(name))
    return [
        (shortened(params.get(name, "\N{EN DASH}"), _LONGEST_SETTING), typed_value_key(params.get(name)) != first)
        for params in picks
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
        return "Status", f"It has not stopped, and is waiting for {count_of(len(history.pending), 'pending trial')}."
    return "Status", "It has not stopped, and no trial is pending." if view.trials else "No trial has started."
