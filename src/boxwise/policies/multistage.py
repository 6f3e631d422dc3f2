"""Going on with a run, resuming a paused one or starting a new one: whichever has the highest multi-stage index."""

from abc import ABC, abstractmethod

import numpy as np

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.multistage import MultiStageAcquisition
from boxwise.policies.base import Proposal, Resumption
from boxwise.policies.coverage import untried_values
from boxwise.policies.initial_design import MIN_INITIAL_TRIALS, initial_design

_BENEFIT_OF_DOUBT = 0.25  # standard deviations, for a run that would lose its state if it were stopped


class MultiStagePolicy(ABC):
    """What an index policy does in a study with steps."""

    @abstractmethod
    def multistage_multiplier(self, acquisition: MultiStageAcquisition) -> float:
        """The curve model's units that a unit of the user's cost counts as."""

    def validate(self, setup: StudySpec) -> None:
        if setup.settings.has_steps and setup.model != "gp":
            raise setup.refuse(f"pauses runs by its own model of curves, not {setup.model!r}; drop model or steps")
        options = (setup.settings.parts.get("model") or {}).get("settings") or {}
        if setup.settings.has_steps and (fixed := [name for name in ("mean", "sd") if options.get(name) is not None]):
            raise setup.refuse(f"models whole curves, which have no one {fixed[0]}; drop it from model, or drop steps")

    def advance(self, context: Context) -> Proposal | Resumption | None:
        surrogates = context.runs
        if (
            not surrogates.has_model
            or len(context.history.trials) < MIN_INITIAL_TRIALS
            or (context.request.new and untried_values(context))
        ):
            opening = _opening(context)
            if opening or not surrogates.has_model:
                return opening
        acquisition = MultiStageAcquisition(context)
        if not len(runs := acquisition.runs) or not acquisition.allowed.any():
            return None
        position, _, until = acquisition.best_run(acquisition.allowed, self.multistage_multiplier(acquisition))
        if runs.is_paused[position]:
            return Resumption(int(runs.numbers[position]), until)
        return Proposal(runs.points[position], None, until)

    def extend(self, context: Context, number: int) -> int | None:
        surrogates = context.runs
        if not surrogates.has_model or context.history.best is None:
            return surrogates.next_rung(number)
        acquisition = MultiStageAcquisition(context)
        runs = acquisition.runs
        if not (is_it := runs.numbers == number).any():
            return None
        multiplier = self.multistage_multiplier(acquisition)
        position, index, until = acquisition.best_run(is_it, multiplier)
        rivals = acquisition.allowed & ~is_it
        rival = acquisition.best_run(rivals, multiplier).value if rivals.any() else -np.inf
        goes_on = acquisition.allowed[position] and index + _BENEFIT_OF_DOUBT * runs.sd[position] >= rival
        return until if goes_on else None


def _opening(context: Context) -> Proposal | Resumption | None:
    """A first look at a few runs. While their curves do not differ, the furthest run goes on, so that one ends."""
    surrogates, history = context.runs, context.history
    paused = surrogates.paused
    paused = paused[paused.is_available & (paused.remaining_cost <= context.available)]
    spendable = context.available - (paused.needed.min() if len(paused) and history.best is None else 0.0)
    relax_budget = context.with_search(relax_budget=True)
    if (
        context.request.new
        and (len(paused) < MIN_INITIAL_TRIALS or untried_values(context))
        and relax_budget.candidates.allowed.any()
    ):
        point = initial_design(relax_budget).point
        run = surrogates.new(point[None])
        until = surrogates.rungs(run)[:, :1]
        if surrogates.cost(run, until)[0, 0] * np.exp(run.log_cost_sd[0]) <= spendable:
            return Proposal(point, "design", int(until[0, 0]))
    if not len(paused) or surrogates.has_model or (history.best and not context.request.new):
        return None
    number = int(paused.numbers[paused.step.argmax()])
    return Resumption(number, surrogates.next_rung(number))
