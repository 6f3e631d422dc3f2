"""A snapshot of a study, with the data that the sections of its report share."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import cached_property
from typing import Protocol

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.analysis.earlier_studies import rate_earlier_studies
from boxwise.formatting import round_significant
from boxwise.history.front import pareto_front, pick
from boxwise.history.history import History
from boxwise.history.objectives import Objective
from boxwise.history.trials import CostSource, Recommendation, State, Trial
from boxwise.maths.numerics import Indices
from boxwise.report.axes import AxisScale, value_scale
from boxwise.report.fits import Effect, Fits
from boxwise.storage import Location

_GENERATED_OWNER = re.compile(r"\d+ \d{9,} ")
# A result is "nearly as good" if it is worse than the best by less than both of these shares.
_SHARE_OF_SPREAD = 0.1  # of the distance from the best result to the median
_SHARE_OF_BEST = 0.05  # of the best value
# The median nears the best as a search converges, so it is also enough to be within both of these.
_SMALL_SHARE_OF_BEST = 0.005
_SHARE_OF_RANGE = 0.5  # of the distance from the best result to the worst
CHEAPER = 0.9  # of the best trial's cost; a smaller saving may be timing noise


class Gain(Protocol):
    @property
    def mean(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


class Reportable(Protocol):
    """What a report reads from a study."""

    storage: Location | None
    name: str | None

    @property
    def history(self) -> History: ...
    @property
    def recommended(self) -> Recommendation | None: ...
    @property
    def break_even_price(self) -> float | None: ...
    def context(self) -> AbstractContextManager[Context]: ...
    def forecasts(self, extras: Sequence[float], /) -> Sequence[Gain] | None: ...
    def summary(self) -> str: ...


class View:
    """A snapshot, because other threads and processes may add to the study while its report is drawn."""

    def __init__(self, study: Reportable) -> None:
        with study.context() as context:
            self.history = history = copy(context.history)
            history.trials, history.states = list(history.trials), copy(history.states)
            history.baseline_trials = list(history.baseline_trials)
            history.pending, history.paused = dict(history.pending), dict(history.paused)
            self.fits = Fits(context, history)
            self.earlier_studies = rate_earlier_studies(context)
        self.study, self.trials, self.sign = study, history.trials, history.sign
        self.metric, _, self.threshold = history.objectives[0]
        self.has_several = history.has_several_objectives
        self.suffix = ""  # of the names of its figures
        self.best_trials = pareto_front(history) if self.has_several else [history.best] if history.best else []
        self.best = self.best_trials[0] if self.best_trials else None
        self.compromise = pick(history) if self.has_several else None
        self.in_seconds = history.cost_is_seconds
        self.values = np.array([trial.value for trial in self.trials], dtype=float)
        self.costs = np.array([None if t.cost_source == CostSource.ESTIMATED else t.cost for t in self.trials], float)
        self.kinds = np.array([self.kind_of(trial) for trial in self.trials], dtype=str)
        self.eligible = self.kinds == "complete"
        self.hover_texts = dict[int, str]()  # by trial number; many figures show the same trials
        self.by_objective = [self]
        self.by_objective += [self._about(objective) for objective in history.objectives[1:]]

    def _about(self, objective: Objective) -> "View":
        """The same study, as if this were its first objective. Call it before any property is cached."""
        view = copy(self)
        view.metric, view.sign, view.threshold = objective.name, objective.sign, objective.threshold
        values = [None if trial.value is None else trial.values[objective.name] for trial in self.trials]
        view.values, view.suffix = np.array(values, dtype=float), f":{objective.name}"
        view.best = max(self.best_trials, key=lambda trial: view.sign * view.values[trial.number], default=None)
        view.fits = self.fits.about(view.values, view.sign)
        return view

    def kind_of(self, trial: Trial) -> str:
        """The trial's state or, for a complete trial that cannot be the best, the reason."""
        if trial.state != State.COMPLETE or self.history.is_eligible(trial):
            return trial.state.value
        if self.history.is_outside(trial.number):
            return "out of range"
        if self.has_several and None in trial.values.values():
            return "incomplete"
        return "low fidelity" if trial.feasible else "infeasible"

    def cost_text(self, cost: float) -> str:
        """A cost, rounded for use in a sentence."""
        return self.history.format_cost(
            cost if self.in_seconds else round(cost) if cost >= 100 else round_significant(cost, 3)
        )

    @cached_property
    def workers(self) -> dict[str | None, str]:
        """A name to show for each owner. Generated names contain process ids, so they become "worker N"."""
        owners = dict.fromkeys(o for trial in self.trials for o in (*(s.owner for s in trial.spells), trial.owner))
        numbered = {
            owner: f"worker {n}" for n, owner in enumerate(filter(_GENERATED_OWNER.match, filter(None, owners)), 1)
        }
        return {owner: numbered.get(owner or "", owner or "") for owner in owners}

    def improvements(self, numbers: Indices) -> Indices:
        """The trials that beat all those before them in this list."""
        scores = self.sign * self.values[numbers]
        better: Indices = numbers[scores > np.append(-np.inf, np.maximum.accumulate(scores))[:-1]]
        return better

    @property
    def best_value(self) -> float | None:
        return float(self.values[self.best.number]) if self.best else None

    @cached_property
    def recommended(self) -> Recommendation | None:
        """None if the study has moved on since the snapshot."""
        found = self.study.recommended if self.best else None
        return found if found and found.number < len(self.trials) and self.eligible[found.number] else None

    @cached_property
    def baseline(self) -> Trial | None:
        """The first run of the baseline that gave a result."""
        runs = (self.trials[number] for number in self.history.baseline_trials)
        return next((run for run in runs if run.value is not None), None)

    @cached_property
    def effects(self) -> list[Effect]:
        """The largest first."""
        return sorted(self.fits.effects(), key=lambda effect: effect.size, reverse=True)

    @cached_property
    def scale(self) -> AxisScale:
        return value_scale(self.values, self.sign, self.best_value)

    @cached_property
    def zoomed_scale(self) -> AxisScale:
        """A narrower scale, for figures about the best results."""
        return value_scale(self.values, self.sign, self.best_value, bulk=0.5)

    @cached_property
    def tolerance(self) -> float:
        """How much worse than the best a result may be, and still count as nearly as good."""
        shown = self.sign * self.values[self.eligible & self.scale.contains(self.values)]
        if len(shown) == 0:
            return 0.0
        best, worst = float(shown.max()), float(np.min(self.sign * self.values[self.eligible]))
        usual = min(_SHARE_OF_SPREAD * (best - float(np.median(shown))), _SHARE_OF_BEST * abs(best))
        return max(usual, min(_SMALL_SHARE_OF_BEST * abs(best), _SHARE_OF_RANGE * (best - worst)))

    @cached_property
    def cheaper_alternative(self) -> Trial | None:
        """The cheapest trial that is nearly as good as the best, or recommended over it, if it costs clearly less."""
        if self.best is None or self.has_several:
            return None
        scores, best = self.sign * self.values, self.best.number
        is_near = scores >= scores[best] - self.tolerance
        is_near[[self.recommended.number] if self.recommended else []] = True
        near = np.flatnonzero(self.eligible & is_near & (self.costs < CHEAPER * self.costs[best]))
        return self.trials[near[np.lexsort((-scores[near], self.costs[near]))[0]]] if len(near) else None
