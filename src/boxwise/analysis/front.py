"""The Pareto front in the summary and the progress output."""

import numpy as np

from boxwise.formatting import Line
from boxwise.history.front import pareto_front, pick
from boxwise.history.history import History
from boxwise.history.hypervolume import ObservedVolume
from boxwise.history.trials import Recommendation, Trial
from boxwise.values import count_of, format_params

_MAX_LISTED = 7


def format_values(trial: Trial) -> str:
    return ", ".join(f"{name} {value:.6g}" for name, value in trial.values.items() if value is not None)


def reference_values(history: History) -> dict[str, float] | None:
    """The point from which hypervolume is measured, in the user's units."""
    if not history.has_several_objectives or (observed := ObservedVolume.of(history)) is None:
        return None
    scores = np.nan_to_num(observed.reference).tolist()
    return {one.name: one.sign * score + 0.0 for one, score in zip(history.objectives, scores, strict=True)}


def front_lines(history: History, recommended: Recommendation | None) -> list[Line]:
    """For a study with several objectives and a result."""
    front, compromise = pareto_front(history), pick(history)
    if compromise is None:
        return [("Front", f"no result is within the thresholds: {describe_thresholds(history)}")]
    evenly = np.linspace(0, len(front) - 1, min(len(front), _MAX_LISTED)).round().astype(int)
    shown = f", of which {len(evenly)} are shown; best_trials has them all" if len(evenly) < len(front) else ""
    lines = [("Front", f"{count_of(len(front), 'result')} that no other beats in every objective{shown}")]
    lines += [("", f"{format_values(front[place])} in trial {front[place].number}") for place in evenly]
    lines += [("Compromise", f"{format_values(compromise)} in trial {compromise.number}")]
    lines += [("", format_params(compromise.params))]
    if recommended and recommended.number != compromise.number:
        lines += [
            ("Recommended", f"given the noise, trial {recommended.number}, which gave {format_values(recommended)}")
        ]
        lines += [("", format_params(recommended.params))]
    if history.settings.thresholds:
        lines += [("Thresholds", describe_thresholds(history))]
    reference = ", ".join(f"{name} {value:.4g}" for name, value in (reference_values(history) or {}).items())
    return [*lines, ("Hypervolume", f"measured from {reference}")]


def describe_thresholds(history: History) -> str:
    limited = (one for one in history.objectives if one.threshold is not None)
    return ", ".join(f"{one.name} {'>=' if one.sign > 0 else '<='} {one.threshold:g}" for one in limited)
