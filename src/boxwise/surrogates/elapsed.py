"""What pending trials have cost so far, which is a lower bound on what they will be charged."""

import time
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from boxwise.history.history import History
from boxwise.history.trials import CostSource
from boxwise.maths.numerics import Array
from boxwise.surrogates.pending import PENDING_TUNING

_RECENT = 200  # only this many of the latest changes to trials are read


class _Span(NamedTuple):
    """A finished trial, or the steps of a run between two pauses."""

    started: float
    finished: float
    cost: float


def elapsed_costs(history: History, handed_out: Collection[int]) -> Array:
    """The cost so far of each pending trial, or NaN if nothing shows that it is running.

    Without a lease, another process's trial may have died with it. And in a loop that runs one trial at a time, a
    pending one that no worker claims has been forgotten.
    """
    spans, grants = _recent_spans(history), history.pending
    has_workers = any(later.started < span.finished for span, later in pairwise(spans))
    is_running = [bool(one.lease or (n in handed_out and (one.owner or has_workers))) for n, one in grants.items()]
    starts = np.array([grant.at for grant in grants.values()])
    is_timed = history.is_timed or (history.settings.in_seconds and not history.spent)
    elapsed = np.maximum(time.time() - starts, 0.0) if is_timed else _from_order(spans, starts)
    return np.where(is_running, elapsed, np.nan)


def _recent_spans(history: History) -> list[_Span]:
    """The spans whose cost was reported or measured, in the order in which they finished."""
    spans = []
    for trial in (history.trials[number] for number in sorted(set(history.changes[-_RECENT:]))):
        if trial.cost_source not in (CostSource.REPORTED, CostSource.MEASURED) or trial.origin == "added":
            continue
        for spell in trial.spells:
            cost = sum(one or 0.0 for one in trial.step_costs[spell.step : spell.until])
            spans.append(_Span(spell.started, spell.finished, cost))
        if not trial.spells and trial.finished is not None:
            spans.append(_Span(trial.started, trial.finished, trial.cost or 0.0))
    return sorted(spans, key=lambda span: span.finished)


def _from_order(spans: list[_Span], starts: Array) -> Array:
    """The cost so far of trials that started at these times, if all trials add cost at the same rate.

    Elapsed cost is inferred from the order of completion: each result moves a shared clock to that trial's start plus
    its cost. The bounds are scaled down by as much as earlier bounds were too high. So they vanish if the order says
    nothing about cost.
    """
    if not spans:
        return np.zeros(len(starts))
    began, finished, costs = np.array(spans).T
    clock = np.zeros(len(spans) + 1)  # after each result
    seen_at_start = np.minimum(np.searchsorted(finished, began, side="right"), np.arange(len(spans)))
    for i, seen in enumerate(seen_at_start):
        clock[i + 1] = max(clock[i], clock[seen] + costs[i])
    bounds = clock[:-1] - clock[seen_at_start]
    ratios = costs[bounds > 0] / bounds[bounds > 0]
    reliability = min(float(np.quantile(ratios, PENDING_TUNING.bound_error_rate)), 1.0) if len(ratios) else 1.0
    elapsed = clock[-1] - clock[np.searchsorted(finished, starts, side="right")]
    return np.where(starts < began.max(), reliability * elapsed, 0.0)  # only once a later trial has finished first
