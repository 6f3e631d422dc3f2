"""The state of a study and its best result: text for people, and JSON for programs."""

import math
from collections import Counter
from dataclasses import asdict
from typing import Any

from boxwise.analysis.advice import Advice
from boxwise.analysis.baseline import Baseline, baseline_lines
from boxwise.analysis.earlier_studies import EarlierStudy, earlier_study_lines
from boxwise.analysis.front import front_lines, reference_values
from boxwise.formatting import Line, format_lines
from boxwise.history.front import best_trial, pareto_front
from boxwise.history.history import History
from boxwise.history.trials import Recommendation, State, Trial
from boxwise.values import count_of, format_cost, format_params

_MAX_LISTED_RUNS = 3
_PREDICTED = ("predicted", "low", "high")


def format_spend(history: History) -> str:
    budget = history.settings.budget
    return history.format_cost(history.spent) + (f" of {history.format_cost(budget)}" if budget else "")


def summary_text(
    history: History,
    recommended: Recommendation | None,
    advice: Advice,
    baseline: Baseline | None,
    earlier: list[EarlierStudy],
) -> str:
    if (best := history.best) is None:
        lines = _lines_without_best(history)
    elif history.has_several_objectives:
        lines = front_lines(history, recommended)
    else:
        lines = [("Best observed", f"{best.value:.6g} in trial {best.number}"), ("", format_params(best.params))]
        if history.constraints:
            met = (f"{one} with {history.measurements(best)[one.outcome]:.6g}" for one in history.constraints)
            lines += [("Meets", ", ".join(met))]
        lines += _recommendation_lines(best, recommended, is_noisy=bool(advice.noise)) if recommended else []
    lines += baseline_lines(history, baseline) + earlier_study_lines(earlier) + passed_over(history)
    lines += [("" if place else "Where", formula) for place, formula in enumerate(history.settings.where)]
    counts = ", ".join(f"{count:,} {state}" for state in State if (count := history.states[state]))
    lines += [("Trials", counts or "none"), ("Spent", _describe_spend(history))]
    if history.paused:
        lines += [("Paused", _describe_paused(history))]
    if history.stop_reason:
        lines += [("Stopped because", history.stop_reason)]
    elif history.pending:
        lines += [("Waiting for", count_of(len(history.pending), "pending trial"))]
    verdict = [("" if place else "Advice", text) for place, text in enumerate(advice.sentences)]
    return format_lines(verdict + lines)


def summary_json(history: History, recommended: Recommendation | None, advice: Advice) -> dict[str, Any]:
    def trial_json(trial: Trial | None) -> dict[str, Any] | None:
        shown = ("number", "params", "value", "stderr", "cost", "row", "outcomes", *_PREDICTED)
        if trial is None:
            return None
        fields = {name: value for name, value in asdict(trial).items() if name in shown}
        fields["values"] = trial.values
        # A prediction overflows if results are near the largest float, and JSON has no infinity.
        return fields | {name: None for name in _PREDICTED if not math.isfinite(fields.get(name, 0.0))}

    reason, budget = history.stop_reason, history.settings.budget
    partial = _leading_run(history)
    return {
        "verdict": advice.verdict.value,
        "advice": str(advice),
        "noise": advice.noise,
        "gain_so_far": advice.gain_so_far,
        "ranges_to_widen": [asdict(end) for end in advice.ranges_to_widen],
        "direction": history.direction,
        "objectives": {objective.name: objective.direction for objective in history.objectives},
        "thresholds": history.settings.thresholds,
        "reference": reference_values(history),
        "best": trial_json(best_trial(history)),
        "best_trials": [trial_json(trial) for trial in pareto_front(history)]
        if history.has_several_objectives
        else None,
        "recommended": trial_json(recommended),
        "indistinguishable": list(recommended.indistinguishable) if recommended else [],
        "partial": partial and {"number": partial.number, "params": partial.params, **progress_of(partial)},
        "infeasible": len(_infeasible(history)),
        "unmeasured": len(_unmeasured(history)),
        "better_outside": trial_json(_better_outside(history)),
        "constraints": history.settings.constraints,
        "where": history.settings.where,
        "program": history.settings.program,
        "paused": [{"number": number, **progress_of(history.trials[number])} for number in sorted(history.paused)],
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


def describe_rivals(recommended: Recommendation) -> str:
    """Empty if the best result stands out from the noise."""
    count = len(recommended.indistinguishable)
    return f"the best result is not distinguishable from {count_of(count, 'other')}, given the noise" if count else ""


def _recommendation_lines(best: Trial, recommended: Recommendation, is_noisy: bool) -> list[Line]:
    lines = [("Noise", rivals)] if (rivals := describe_rivals(recommended)) else []
    expected = f"the model expects {recommended.predicted:.6g}"
    interval = f"(80% interval {recommended.low:.4g} to {recommended.high:.4g})"
    if recommended.number == best.number:
        return [("Recommended", f"the same trial; {expected} {interval}" if is_noisy else "the same trial"), *lines]
    text = f"{expected} {interval} from trial {recommended.number}, which gave {recommended.value:.6g}"
    return [("Recommended", text), ("", format_params(recommended.params)), *lines]


def _lines_without_best(history: History) -> list[Line]:
    lines = [("Best observed", "none yet")]
    if infeasible := _infeasible(history):
        lines = [("Best observed", f"none is feasible: {count_of(len(infeasible), 'result')} broke a constraint")]
        nearest = min(infeasible, key=lambda trial: sorted(_violations(trial).values(), reverse=True))
        broken = ", ".join(_describe_violation(history, nearest, name, by) for name, by in _violations(nearest).items())
        lines += [("Nearest", f"{nearest.value:.6g} in trial {nearest.number}, where {broken}")]
        lines += [("", format_params(nearest.params))]
    if run := _leading_run(history):
        text = (
            "{value:.6g} in trial {number} after step {step} of {steps}; it has not finished, so it cannot be the best"
        )
        lines += [
            ("Partial result", text.format(number=run.number, **progress_of(run))),
            ("", format_params(run.params)),
        ]
    return lines


def _infeasible(history: History) -> list[Trial]:
    """The results that broke a constraint. A result from before the constraint was added does not count."""
    return [trial for trial in _results(history) if _violations(trial).keys() - set(history.unmeasured(trial))]


def _unmeasured(history: History) -> list[Trial]:
    return [trial for trial in _results(history) if history.unmeasured(trial)]


def _results(history: History) -> list[Trial]:
    """The complete trials that lie in the current space."""
    return [one for one in history.trials if one.state == State.COMPLETE and not history.is_outside(one.number)]


def _better_outside(history: History) -> Trial | None:
    """The result that would be the best if the space had not been narrowed, and without `where`."""
    outside = [history.trials[number] for number in sorted(history.left_out | history.ruled_out)]
    candidates = [*filter(None, [history.best]), *filter(history.meets_settings, outside)]
    winner = max(candidates, key=history.score, default=None)
    return None if winner is history.best else winner


def passed_over(history: History) -> list[Line]:
    """Lines about results that the current constraints or space exclude from being the best."""
    lines = []
    if unmeasured := _unmeasured(history):
        names = ", ".join(dict.fromkeys(name for trial in unmeasured for name in history.unmeasured(trial)))
        top = max(unmeasured, key=history.score)
        text = f"{count_of(len(unmeasured), 'result')} with no measured {names} cannot be the best"
        is_better = history.best is None or history.score(top) > history.score(history.best)
        lines += [("Not measured", text + f", such as {top.value:.6g} in trial {top.number}" * is_better)]
    if history.has_several_objectives:
        lacking = [name for one in _results(history) for name, value in one.values.items() if value is None]
        for name, count in Counter(lacking).items():
            lines += [("Not measured", f"{count_of(count, 'result')} with no {name} cannot be on the front")]
    elif better := _better_outside(history):
        why = "from before the space changed" if better.number in history.left_out else "which `where` rules out"
        lines += [("Out of range", f"{better.value:.6g} in trial {better.number}, {why}")]
        lines += [("", format_params(better.params))]
    return lines


def _describe_violation(history: History, trial: Trial, name: str, by: float) -> str:
    if by == math.inf:
        return f"{name} was not measured"
    value = history.measurements(trial).get(name)
    is_under = value is not None and any(
        one.outcome == name and one.is_floor and one.excess(value) > 0 for one in history.constraints
    )
    return f"{name} is {'under' if is_under else 'over'} by {by:.6g}"


def _violations(trial: Trial) -> dict[str, float]:
    return {name: by or math.inf for name, by in trial.constraints.items() if by is None or by > 0}


def _leading_run(history: History) -> Trial | None:
    """The unfinished run whose latest value is best. None once there is a best result."""
    numbers = () if history.best else (*history.paused, *history.pending)
    unfinished = [history.trials[number] for number in numbers if not history.is_outside(number)]
    scores = {
        run.number: history.sign * value for run in unfinished if (value := progress_of(run)["value"]) is not None
    }
    return history.trials[max(sorted(scores), key=scores.__getitem__)] if scores else None


def progress_of(run: Trial) -> dict[str, Any]:
    """A run's latest value, and the step that gave it."""
    reported = [(step, value) for step, value in enumerate(run.curve, 1) if value is not None]
    step, value = reported[-1] if reported else (run.step, None)
    return {"value": value, "step": step, "steps": run.steps}


def _describe_paused(history: History) -> str:
    runs = sorted((history.trials[number] for number in history.paused), key=lambda run: (-len(run.curve), run.number))
    text = ", ".join(f"trial {run.number} at step {len(run.curve)} of {run.steps}" for run in runs[:_MAX_LISTED_RUNS])
    return text + (f", and {len(runs) - _MAX_LISTED_RUNS:,} more" if len(runs) > _MAX_LISTED_RUNS else "")


def _describe_spend(history: History) -> str:
    text = format_spend(history)
    if history.remaining < 0:
        text += f", {history.format_cost(-history.remaining)} over"
    if history.charged_overhead:
        return f"{text}; boxwise itself used {format_cost(history.charged_overhead, True)} of that"
    return f"{text}; boxwise itself took {format_cost(history.overhead, True)}" if history.overhead else text
