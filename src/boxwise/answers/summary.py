"""The answer so far, as text for people and as JSON for programs."""

from dataclasses import asdict
from typing import Any

from boxwise.record.history import History
from boxwise.record.trials import Recommendation, State, Trial
from boxwise.values import count_of, format_cost, format_params, one_line


def spend(history: History) -> str:
    budget = history.settings.budget
    return history.format_cost(history.spent) + (f" of {history.format_cost(budget)}" if budget else "")


def as_text(history: History, recommended: Recommendation | None) -> str:
    lines = [("Best observed", "none yet")]
    if (best := history.best) is not None:
        lines = [("Best observed", f"{best.value:.6g} in trial {best.number}"), ("", format_params(best.params))]
        if recommended and recommended.number == best.number:
            lines += [("Recommended", "the same trial")]
        elif recommended:
            belief = f"the model expects {recommended.predicted:.6g} from trial {recommended.number}"
            lines += [("Recommended", f"{belief}, which gave {recommended.value:.6g}")]
            lines += [("", format_params(recommended.params))]
    counts = ", ".join(f"{count:,} {state}" for state in State if (count := history.states[state]))
    lines += [("Trials", counts or "none"), ("Spent", _spend_in_full(history))]
    if history.stop_reason:
        lines += [("Stopped because", history.stop_reason)]
    elif history.pending:
        lines += [("Waiting for", count_of(len(history.pending), "pending trial"))]
    return "\n".join(f"{label:<17}{one_line(text)}" for label, text in lines)


def as_json(history: History, recommended: Recommendation | None) -> dict[str, Any]:
    def described(trial: Trial | None) -> dict[str, Any] | None:
        shown = ("number", "params", "value", "cost", "row", "predicted")
        return None if trial is None else {name: value for name, value in asdict(trial).items() if name in shown}

    reason, budget = history.stop_reason, history.settings.budget
    return {
        "direction": history.direction,
        "best": described(history.best),
        "recommended": described(recommended),
        "trials": {state.value: history.states[state] for state in State},
        "budget": budget,
        "spent": history.spent,
        "remaining": budget and max(history.remaining, 0.0),
        "overshoot": max(-history.remaining, 0.0),
        "overhead_seconds": history.overhead,
        "stop_reason": reason,
        "stop_kind": reason and reason.kind,
        "stop_evidence": reason and reason.evidence,
    }


def _spend_in_full(history: History) -> str:
    text = spend(history)
    if history.remaining < 0:
        text += f", {history.format_cost(-history.remaining)} over"
    if history.charged_overhead:
        return f"{text}; boxwise itself used {format_cost(history.charged_overhead, True)} of that"
    return f"{text}; boxwise itself took {format_cost(history.overhead, True)}" if history.overhead else text
