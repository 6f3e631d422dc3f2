"""How far each earlier study of a warm start is trusted."""

from dataclasses import dataclass

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.formatting import Line
from boxwise.values import count_of, one_line

_MIN_RESULTS = 3
_TRUSTED, _IGNORED, _REVERSED = 0.75, 0.25, 0.6  # probabilities
_MAX_LISTED = 5


@dataclass(frozen=True)
class EarlierStudy:
    """One study of a warm start, and what the new results say about it. `Study.earlier_studies` lists them.

    Attributes
    ----------
    name : str
        Its storage and its name, or its position in `warm_start`.
    trials : int
        The number of its trials that were kept.
    trust : float
        The probability that it ranks params much as this study does, given the results so far. It starts at 0.5.
    weight : float
        Its share of the surrogate's prior mean, from -1 to 1. A negative weight uses it upside down.
    verdict : str
        `"untested"` before 3 results, and then `"trusted"`, `"unclear"`, `"ignored"` or `"reversed"`.
    missing : tuple of str
        The parameters of this study that it says nothing about.

    Examples
    --------
    >>> import boxwise as bw
    >>> space, options = {"x": bw.Float(0, 1)}, {"n_trials": 10, "seed": 0, "progress": False}
    >>> last_week = bw.minimize(lambda p: (p["x"] - 0.30) ** 2, space, **options)
    >>> this_week = bw.minimize(lambda p: (p["x"] - 0.32) ** 2, space, warm_start=last_week, **options)
    >>> this_week.earlier_studies[0].verdict
    'trusted'
    """

    name: str
    trials: int
    trust: float
    weight: float
    verdict: str
    missing: tuple[str, ...]


def rate_earlier_studies(context: Context) -> list[EarlierStudy]:
    history, earlier = context.history, context.observations.earlier
    if not history.earlier:
        return []
    # With several objectives, a study is rated by the first one that it has results for.
    rated: dict[int, tuple[float, float, str]] = {}
    for place, objective in enumerate(history.objectives):
        numbers, scores = context.observations.scored(place)
        features = context.observations.features[numbers]
        if context.surrogates.is_multistage and context.runs.has_model:  # paused runs count too, and few ever finish
            features, scores = context.runs.curves.runs.features, context.runs.curves.runs.values
        key = (objective.name, objective.sign) if place else None
        if belief := earlier.belief(features, scores, key):
            for i, trust, reversal, weight in zip(
                earlier.sources(key)[0], belief.trust.tolist(), belief.reversal, belief.shares.tolist(), strict=True
            ):
                rated.setdefault(
                    i, (trust, weight, "untested" if len(scores) < _MIN_RESULTS else _verdict(trust, reversal))
                )
    names = np.array(history.space.layout.names)
    return [
        EarlierStudy(
            record.name,
            len(record.trials),
            *rated.get(i, (0.0, 0.0, "ignored")),
            tuple(names[~earlier.known[i]].tolist()),
        )
        for i, record in enumerate(history.earlier)
    ]


def _verdict(trust: float, reversal: float) -> str:
    if trust >= _TRUSTED:
        return "trusted"
    if reversal >= _REVERSED:
        return "reversed"
    return "ignored" if trust <= _IGNORED else "unclear"


def earlier_study_lines(studies: list[EarlierStudy]) -> list[Line]:
    """A line for each of those with the most weight, for the summary."""
    ranked = sorted(studies, key=lambda study: -abs(study.weight))
    lines = [
        f"{study.name}, {count_of(study.trials, 'trial')}: {study.verdict}"
        + (study.verdict != "untested") * f" ({study.trust:.0%} likely to rank params as this study does)"
        for study in ranked[:_MAX_LISTED]
    ]
    lines += [f"and {len(ranked) - _MAX_LISTED} more"] * (len(ranked) > _MAX_LISTED)
    return [("" if place else "Warm start", one_line(text)) for place, text in enumerate(lines)]
